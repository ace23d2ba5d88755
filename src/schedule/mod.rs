//! Items, history and a clock to what starts next. Pure.

pub mod budget;
pub mod conclude;
mod names;
mod queue;
mod standing;

pub use self::names::resolve;
pub use self::queue::{Flaw, Queue, Review, Sighting};
pub use self::standing::{Hold, Situation, Standing};
