//! The one way in which waiting branches reach the user's own.
//!
//! A [`Stack`] merges each [`Candidate`] in turn, on no branch, so that the result can be checked.
//! A [`Landing`] has it checked, leaves out what fails, and moves the user's branch once.

mod candidate;
mod intent;
mod known_branches;
mod land;
mod locks;
mod message;
mod plan;
mod stack;
mod update;

pub use self::candidate::{Candidate, Mode, Outcome, Request};
pub use self::known_branches::KnownBranches;
pub use self::land::{CheckResult, Checks, Landing};
pub use self::locks::{DecisionLock, is_under_way};
pub use self::stack::Stack;
pub use self::update::update_for;
pub use crate::git::Pushed;
