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
mod doctor;
mod each;
mod hours;
mod iterations;
mod morning;
mod night;
mod notifications;
mod recipes;
mod scenario;
mod stand_in;
mod watch;
mod worktrees;
