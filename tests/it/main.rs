//! The program as its users meet it: real files, processes and git.
#![allow(clippy::unwrap_used)]

mod agents;
mod analysis;
mod budgets;
mod chat;
#[cfg(feature = "cluster")]
mod cluster;
#[cfg(feature = "cluster")]
mod cluster_access;
#[cfg(feature = "cluster")]
mod cluster_faults;
#[cfg(feature = "cluster")]
mod cluster_hub;
#[cfg(feature = "cluster")]
mod cluster_recipes;
mod commands;
#[cfg(target_os = "linux")]
mod crashes;
mod disk;
mod doctor;
mod each;
mod git;
mod hours;
mod identity;
mod interfaces;
mod iterations;
mod mcp;
#[cfg(target_os = "linux")]
mod model;
mod morning;
mod night;
mod notifications;
#[cfg(target_os = "linux")]
mod processes;
mod recipes;
mod scenario;
mod stand_in;
mod state;
mod text;
mod watch;
mod worktrees;
