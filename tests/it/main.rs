//! The program as its users meet it: real files, processes and git.
#![allow(clippy::unwrap_used)]

mod commands;
mod night;
mod scenario;
mod watch;
