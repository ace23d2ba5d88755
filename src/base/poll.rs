//! Polling with a timeout, for conditions that send no notification.
//!
//! Each function checks at once, then every `interval`, and a last time when `timeout` is up.
//! A timeout of [`Duration::MAX`] waits for ever.

use std::convert::Infallible;
use std::thread;
use std::time::{Duration, Instant};

/// Waits until `condition` holds. Returns `false` on timeout.
pub fn until(timeout: Duration, interval: Duration, mut condition: impl FnMut() -> bool) -> bool {
    until_some(timeout, interval, || condition().then_some(())).is_some()
}

/// Waits until `check` gives a value. Returns `None` on timeout.
pub fn until_some<T>(
    timeout: Duration,
    interval: Duration,
    mut check: impl FnMut() -> Option<T>,
) -> Option<T> {
    let Ok(value) = try_until_some(timeout, interval, || Ok::<_, Infallible>(check()));
    value
}

/// Waits until `check` gives a value or fails. Returns `Ok(None)` on timeout.
pub fn try_until_some<T, E>(
    timeout: Duration,
    interval: Duration,
    mut check: impl FnMut() -> Result<Option<T>, E>,
) -> Result<Option<T>, E> {
    let start = Instant::now();
    loop {
        if let Some(value) = check()? {
            return Ok(Some(value));
        }

        let remaining = timeout.saturating_sub(start.elapsed());
        if remaining.is_zero() {
            return Ok(None);
        }
        thread::sleep(interval.min(remaining));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const INTERVAL: Duration = Duration::from_millis(1);

    #[test]
    fn a_zero_timeout_still_checks_once() {
        assert!(until(Duration::ZERO, INTERVAL, || true));
        assert!(!until(Duration::ZERO, INTERVAL, || false));
    }

    #[test]
    fn polling_ends_at_the_first_value_or_error() {
        let mut values = [None, None, Some(1), Some(2)].into_iter();
        let value = until_some(Duration::MAX, INTERVAL, || values.next().unwrap());
        assert_eq!(value, Some(1));

        let mut results = [Ok(None), Err("failed"), Ok(Some(1))].into_iter();
        let result = try_until_some(Duration::MAX, INTERVAL, || results.next().unwrap());
        assert_eq!(result, Err("failed"));
    }
}
