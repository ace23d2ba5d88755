//! Decides what starts, waits or ends. Nothing here does I/O or reads a clock.
//!
//! - [`identity`] says which item each entry or design is.
//! - [`Queue`] is what the sources hold, in starting order.
//! - [`ScheduleContext::readiness`] says whether one item can start, for runner and reports.
//! - [`dispatch`] turns that and the free [`slots`] into the actions that the runner carries out.
//! - [`conclude`] and [`reconcile`] say when a job is over.
//! - [`rehearsal`] says which waiting branches fit together, and which go back to their workers.

pub mod bisect;
pub mod budget;
pub mod conclude;
pub mod dispatch;
pub mod identity;
mod names;
mod probe;
mod queue;
mod readiness;
pub mod ready_queue;
pub mod reconcile;
pub mod rehearsal;
pub mod remote;
mod scope;
pub mod slots;
pub mod start_events;
#[cfg(test)]
mod tests;
mod wait_reason;

pub use self::names::NameIndex;
pub use self::queue::{Debounce, OptionIssue, Queue, ReviewRequest, SAVE_GRACE};
pub use self::readiness::{Readiness, ScheduleContext};
pub use self::scope::{Phase, Scope};
#[cfg(test)]
pub use self::tests::fixture;
pub use self::wait_reason::WaitReason;

use jiff::Timestamp;

/// Returns the earlier of `known`, if there is one, and `other`.
pub fn earliest(known: Option<Timestamp>, other: Timestamp) -> Option<Timestamp> {
    Some(known.map_or(other, |known| known.min(other)))
}
