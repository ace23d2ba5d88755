//! Items, history and a clock to what starts next. Pure.

pub mod budget;
pub mod conclude;
mod names;
mod queue;
mod readiness;
pub mod ready_queue;
pub mod start_events;

pub use self::names::{NameError, NameIndex, resolve};
pub use self::queue::{Debounce, OptionIssue, Queue, ReviewRequest};
pub use self::readiness::{Readiness, ScheduleContext, WaitReason};
