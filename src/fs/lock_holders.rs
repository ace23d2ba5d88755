//! Counts the locks that other processes may be waiting for, so that this process can put off being
//! suspended until it holds none.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

static COUNT: Mutex<usize> = Mutex::new(0);
static NONE_HELD: Condvar = Condvar::new();

/// Counts as one lock until it is dropped.
#[derive(Debug)]
pub(super) struct Holder(());

impl Holder {
    pub fn new() -> Self {
        *count() += 1;
        Self(())
    }
}

impl Drop for Holder {
    fn drop(&mut self) {
        let mut count = count();
        *count -= 1;
        if *count == 0 {
            NONE_HELD.notify_all();
        }
    }
}

/// Calls `action` once no thread holds a lock, or after `timeout`. No lock is taken meanwhile.
pub fn when_none(timeout: Duration, action: impl FnOnce()) {
    let _count = NONE_HELD.wait_timeout_while(count(), timeout, |count| *count > 0);
    action();
}

fn count() -> MutexGuard<'static, usize> {
    COUNT.lock().unwrap_or_else(PoisonError::into_inner)
}
