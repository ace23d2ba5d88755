//! The types that are written to the ledger.

mod attempt;
mod event;
mod item;
mod job;
mod kind;
mod plan;
mod recipe;

pub use self::attempt::*;
pub use self::event::*;
pub use self::item::*;
pub use self::job::*;
pub use self::kind::*;
pub use self::plan::*;
pub use self::recipe::*;
