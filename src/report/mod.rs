//! History to summary, lessons and status, and ticked boxes to actions. Pure.
//!
//! Every word from a worker or an item goes through [`crate::text`] on its way to a page.

pub mod archive;
pub mod boxes;
pub mod detail;
pub mod events;
pub mod facts;
pub mod html;
mod iterations;
pub mod keep;
pub mod lessons;
pub mod needs;
pub mod night;
mod page;
pub mod status;
pub mod summary;
pub mod timeline;
mod view;

pub use self::view::{Place, Row, View, questions};
