//! real_repositories
