//! Cuts a thread's wait short. A ring is only a hint, so every wait also has an end.

use std::sync::{Arc, Condvar, Mutex, Weak};
use std::time::Duration;

use crate::cluster::locked;

#[derive(Default)]
pub struct Bell {
    rung: Mutex<bool>,
    ringing: Condvar,
}

impl Bell {
    pub fn ring(&self) {
        *locked(&self.rung) = true;
        self.ringing.notify_all();
    }

    /// Whether it has rung since the last wait.
    pub fn wait(&self, longest: Duration) -> bool {
        let waited = self
            .ringing
            .wait_timeout_while(locked(&self.rung), longest, |rung| !*rung);
        waited.is_ok_and(|(mut rung, _)| std::mem::take(&mut *rung))
    }
}

/// Bells, by the topic that rings them.
#[derive(Default)]
pub struct Belfry(Mutex<Vec<(String, Weak<Bell>)>>);

impl Belfry {
    pub fn hang(&self, topic: &str) -> Arc<Bell> {
        let bell = Arc::default();
        let mut bells = locked(&self.0);
        bells.retain(|(_, bell)| bell.strong_count() > 0);
        bells.push((topic.to_owned(), Arc::downgrade(&bell)));
        bell
    }

    pub fn ring(&self, topic: &str) {
        let bells = locked(&self.0);
        bells
            .iter()
            .filter(|(own, _)| own == topic)
            .filter_map(|(_, bell)| bell.upgrade())
            .for_each(|bell| bell.ring());
    }
}
