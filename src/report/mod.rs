//! History to summary, lessons and status, and ticked boxes to actions. Pure.
//!
//! Every word from a worker or an item goes through [`crate::base::text`] on its way to a page.

pub mod archive;
pub mod checkboxes;
pub mod cost_and_time;
pub mod describe;
pub mod detail;
pub mod events;
pub mod html;
mod iterations;
pub mod lessons;
pub mod needs;
mod page;
pub mod preserve_edits;
pub mod status;
pub mod summary;
pub mod timeline;
mod view;

pub use self::view::{Row, RowStatus, View, open_questions};
