//! The rules of a rehearsal, which finds the waiting branches that can be accepted together.
//!
//! [`participants`] says which branches take part, and [`plan_pass`] what becomes of each. A pass
//! either sends some back to their workers, after which another follows, or gives the result.

mod participants;
mod pass;
#[cfg(test)]
mod tests;

pub use self::participants::{
    Participant, Status, is_configured, is_settled, participants, reason_to_exclude,
};
pub use self::pass::{CheckFailure, Fit, PassPlan, SendBack, Trial, Verdicts, plan_pass};
