//! The types that are written to the ledger.
//!
//! Their serialized form is frozen, because every later release must read it. Add variants and
//! defaulted fields only, and keep the stored spelling with `#[serde(rename)]` when you rename one.
//! A release that meets an unknown variant refuses to write, while it ignores an unknown field.
//!
//! State that is derived from the events belongs in [`super::history`], which is free to change.

mod attempt;
mod event;
mod evidence;
mod follow_up;
mod item;
mod job;
mod kind;
mod merge_intent;
mod plan;
mod recipe;
mod rehearsal;
mod report;
#[cfg(test)]
mod tests;

pub use self::attempt::*;
pub use self::event::*;
pub use self::evidence::*;
pub use self::follow_up::*;
pub use self::item::*;
pub use self::job::*;
pub use self::kind::*;
pub use self::merge_intent::*;
pub use self::plan::*;
pub use self::recipe::*;
pub use self::rehearsal::*;
pub use self::report::*;

/// For `skip_serializing_if`, which keeps records short.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
