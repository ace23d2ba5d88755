//! Everything that fbatch reports: the summary, lessons, the timeline and the public JSON.
//!
//! Reports are made in three steps, none of which does I/O:
//!
//! 1. A [`View`] gives each item of a run its state.
//! 2. [`summary::Summary`] and the types in [`json`] select what a report holds.
//! 3. [`markdown`], [`html`] and [`timeline`] render it.
//!
//! The user acts on the summary by editing it. [`checkboxes`] defines what can be ticked,
//! [`ticks`] reads the ticks back, and [`preserve_edits`] carries edits over to the next version.
//!
//! Text from a worker or an item is escaped by [`crate::base::text`] on its way to a page.

pub mod checkboxes;
pub mod describe;
pub mod html;
pub mod iterations;
pub mod json;
pub mod lessons;
pub mod markdown;
pub mod preserve_edits;
mod questions;
mod spend;
pub mod summary;
pub mod ticks;
pub mod timeline;
mod view;

pub use self::questions::{SharedQuestion, shared_questions};
pub use self::spend::Spend;
pub use self::view::{Row, RowStatus, View};
