//! The program as its users meet it: real files, processes and git.
#![allow(clippy::unwrap_used)]

mod accept;
mod agents;
mod analysis;
mod archives;
mod branch_contents;
mod budgets;
mod changes;
mod chat;
mod check_target;
mod checkouts;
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
mod conflict_copies;
#[cfg(target_os = "linux")]
mod crashes;
mod disk;
mod doctor;
mod each;
mod evidence;
mod failures;
mod git;
mod hours;
mod identity;
mod interfaces;
mod iterations;
mod kept_work;
mod masking;
mod mcp;
#[cfg(target_os = "linux")]
mod model;
mod morning;
mod network;
mod night;
mod notifications;
mod other_branches;
mod outages;
mod outside;
mod place;
#[cfg(target_os = "linux")]
mod processes;
mod real_repositories;
mod recipes;
mod rehearsal;
mod revise;
mod scenario;
mod stand_in;
mod state;
mod takeover;
mod test_evidence;
mod text;
mod updates;
mod watch;
mod worktrees;
mod wrong_clock;
mod years;
