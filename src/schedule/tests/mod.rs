//! What the unit tests of the schedule and the runner share.

pub mod fixture;
