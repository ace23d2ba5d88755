//! One inbox, several machines. The server only carries: whatever it loses can be made again from the files.
//!
//! A runner writes a `ticket` for an attempt, and its `courier` gives each ticket an `escort`, who sends the `freight`
//! and keeps the ledger's `account` of it. On a `machine`, each delivery is held under a `lease` while a `hand`
//! does the attempt in a `berth` and leaves its result in the `outbox`. Both sides speak the words of `wire`, through
//! `server`.

pub mod coordinator;
pub mod executor;
pub mod node;
mod protocol;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use self::coordinator::job_monitor::JobHandle;
pub use self::coordinator::{Coordinator, list_machines, status_text, stop_orphans};
pub use self::protocol::messages::MachineInfo;

/// Every value behind a lock here is whole between two statements, so another thread's panic does not spoil it.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn host_name() -> String {
    rustix::system::uname()
        .nodename()
        .to_string_lossy()
        .into_owned()
}

/// A word that no other call, process or machine makes.
fn fresh_id() -> String {
    use std::hash::{BuildHasher, RandomState};
    format!(
        "{:016x}",
        RandomState::new().hash_one((std::process::id(), jiff::Timestamp::now()))
    )
}
