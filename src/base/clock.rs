//! The source of the current time, as a trait, so that tests can set it.

use std::time::Instant;

use jiff::Timestamp;

/// Reads the current time.
pub trait Clock: Send + Sync {
    /// The wall-clock time, which can jump in either direction.
    fn now(&self) -> Timestamp;

    /// The monotonic time, for measuring intervals.
    fn instant(&self) -> Instant;
}

/// The operating system's clock.
#[derive(Clone, Copy, Debug)]
pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    fn instant(&self) -> Instant {
        Instant::now()
    }
}

#[cfg(test)]
pub use self::manual::ManualClock;

#[cfg(test)]
mod manual {
    use std::sync::Mutex;
    use std::time::Duration;

    use super::*;

    /// A clock that moves only when a test moves it.
    #[derive(Debug)]
    pub struct ManualClock {
        start: Timestamp,
        start_instant: Instant,
        elapsed: Mutex<Duration>,
    }

    impl ManualClock {
        pub fn new(start: Timestamp) -> Self {
            Self {
                start,
                start_instant: Instant::now(),
                elapsed: Mutex::default(),
            }
        }

        pub fn advance(&self, duration: Duration) {
            *self.elapsed.lock().unwrap() += duration;
        }
    }

    impl Clock for ManualClock {
        fn now(&self) -> Timestamp {
            self.start + *self.elapsed.lock().unwrap()
        }

        fn instant(&self) -> Instant {
            self.start_instant + *self.elapsed.lock().unwrap()
        }
    }
}
