//! Where attempts run.

pub mod local_pool;
