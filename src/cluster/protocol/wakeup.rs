//! Wakes a waiting thread early. A wake-up is only a hint, so every wait also has a timeout.

use std::sync::{Arc, Condvar, Mutex, Weak};
use std::time::Duration;

use crate::cluster::locked;

/// Lets one thread end another's wait. A notification before the wait is not lost.
#[derive(Default)]
pub struct WakeSignal {
    is_notified: Mutex<bool>,
    condvar: Condvar,
}

impl WakeSignal {
    pub fn notify(&self) {
        *locked(&self.is_notified) = true;
        self.condvar.notify_all();
    }

    /// Waits at most `timeout`. Returns whether there was a notification since the last wait.
    pub fn wait(&self, timeout: Duration) -> bool {
        let guard = locked(&self.is_notified);
        let waited = self
            .condvar
            .wait_timeout_while(guard, timeout, |is_notified| !*is_notified);
        waited.is_ok_and(|(mut is_notified, _)| std::mem::take(&mut *is_notified))
    }
}

/// Wake-ups by topic. A subscription ends when its [`WakeSignal`] is dropped.
#[derive(Default)]
pub struct Subscriptions(Mutex<Vec<Subscription>>);

struct Subscription {
    topic: String,
    wakeup: Weak<WakeSignal>,
}

impl Subscriptions {
    pub fn subscribe(&self, topic: &str) -> Arc<WakeSignal> {
        let wakeup = Arc::default();

        let mut subscriptions = locked(&self.0);
        subscriptions.retain(|subscription| subscription.wakeup.strong_count() > 0);
        subscriptions.push(Subscription {
            topic: topic.to_owned(),
            wakeup: Arc::downgrade(&wakeup),
        });
        wakeup
    }

    /// Wakes every subscriber to `topic`.
    pub fn notify(&self, topic: &str) {
        for subscription in locked(&self.0).iter() {
            if subscription.topic == topic
                && let Some(wakeup) = subscription.wakeup.upgrade()
            {
                wakeup.notify();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_notification_reaches_only_its_topic_and_is_seen_once() {
        let subscriptions = Subscriptions::default();
        let one = subscriptions.subscribe("one");
        let other = subscriptions.subscribe("other");

        subscriptions.notify("one");

        assert!(one.wait(Duration::ZERO));
        assert!(!one.wait(Duration::ZERO));
        assert!(!other.wait(Duration::ZERO));
    }
}
