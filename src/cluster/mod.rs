//! Runs the attempts of one inbox on several machines, through a NATS server with JetStream.
//!
//! - [`coordinator`] is the runner's side. For each remote attempt it writes a claim file and
//!   starts a thread, which uploads the inputs and records the attempt's progress in the ledger.
//! - [`executor`] decides which tasks to hand to the coordinator.
//! - [`node`] is `fbatch work`. It takes a job from the server, holds it under a lease while a
//!   supervisor runs it in a temporary workspace, and uploads the result.
//! - [`protocol`] has the messages of both sides, and the client that carries them.
//!
//! A *job* on the server is one task of a job in the ledger, and an *execution* is one start of it
//! by one machine. The server only carries: whatever it loses can be made again from the files.

pub mod coordinator;
mod error;
pub mod executor;
pub mod node;
mod protocol;

use std::hash::{BuildHasher, RandomState};
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use self::coordinator::{Coordinator, JobHandle, list_machines, status_text, stop_orphans};
pub use self::protocol::messages::MachineInfo;

/// Locks a mutex, even a poisoned one: no value here is left half changed by a panic.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// An id that no other call, process or machine makes.
fn unique_id() -> String {
    let hash = RandomState::new().hash_one((std::process::id(), jiff::Timestamp::now()));
    format!("{hash:016x}")
}
