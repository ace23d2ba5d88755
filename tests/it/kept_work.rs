//! kept_work
