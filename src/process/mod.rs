//! Runs child processes.

pub mod capture;
pub mod child;
pub mod program;
