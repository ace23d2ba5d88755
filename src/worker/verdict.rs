//! Makes the verdicts with which a stage ends an attempt early.

use crate::base::error::Error;
use crate::model::stored::{Outage, PausedUntil, Verdict};

/// The task fails at once: another attempt would end the same way, or pay for the same work again.
pub fn fatal(cause: impl Into<String>) -> Verdict {
    Verdict::Fatal {
        cause: cause.into(),
    }
}

/// The worker cannot work until `cause` is fixed or has passed. The item is not to blame.
pub fn worker_unavailable(cause: String) -> Verdict {
    Verdict::Unavailable(Outage::new(cause, PausedUntil::UserResumes))
}

/// The worker cannot be started because of `error`, which any other item would meet too.
pub fn cannot_launch(error: Error) -> Verdict {
    if error.is_disk_unwritable() {
        error.into()
    } else {
        worker_unavailable(error.to_string())
    }
}

/// Judges an error from before the worker ran. A full disk is nobody's fault, and may pass.
impl From<Error> for Verdict {
    fn from(error: Error) -> Self {
        let cause = error.to_string();
        if error.is_disk_unwritable() {
            Self::Unavailable(Outage::new(cause, PausedUntil::Unknown))
        } else {
            Self::failed(cause)
        }
    }
}
