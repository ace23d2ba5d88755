//! How a job is split into tasks.
