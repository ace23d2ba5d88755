//! The one way in which waiting branches reach the user's own.
//!
//! A [`Stack`] merges each [`Candidate`] in turn, on no branch, so that the result can be checked.

mod candidate;
mod known_branches;
mod message;
mod stack;
mod update;

pub use self::candidate::Candidate;
pub use self::known_branches::KnownBranches;
pub use self::stack::Stack;
pub use self::update::update_for;
pub use crate::git::Pushed;
