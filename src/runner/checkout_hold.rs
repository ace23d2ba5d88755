//! Keeps a runner's hands off the checkout while the user has it on another branch, or in the
//! middle of a rebase or a bisect.

use std::time::{Duration, Instant};

use crate::git::Repo;
use crate::schedule::{Queue, ScheduleContext};

/// How long `run` waits for a hold that began under it, as that of a quick `git pull --rebase`.
const GRACE: Duration = Duration::from_secs(5);

/// Whether the checkout was on hold at the last look, and why.
#[derive(Default)]
pub struct CheckoutHold {
    reason: Option<String>,
    last_free: Option<Instant>,
}

impl CheckoutHold {
    /// Looks at the checkout again.
    pub fn refresh(&mut self, repo: Option<&Repo>, now: Instant) {
        let was_free = self.reason.is_none() && self.last_free.is_some();
        self.reason = repo.and_then(Repo::hold).map(|hold| hold.to_string());
        if was_free || self.reason.is_none() {
            self.last_free = Some(now);
        }
    }

    pub fn reason(&self) -> Option<&str> {
        self.reason.as_deref()
    }

    /// Whether a hold has only just begun, and may be over in a moment.
    pub fn may_end_soon(&self, now: Instant) -> bool {
        self.reason.is_some() && self.last_free.is_some_and(|last| now < last + GRACE)
    }
}

/// Whether the queue has gained an item that no command queued, and so git may have written.
pub fn has_new_text(context: ScheduleContext, previous: &Queue) -> bool {
    context.queue.items.iter().any(|item| {
        !previous.present.contains_key(&item.key) && context.history.unfinished(&item.key).is_none()
    })
}
