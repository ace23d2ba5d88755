//! Judges a worker that prints no events, by its exit status.

use std::time::Duration;

use jiff::Timestamp;

use crate::base::time;
use crate::evidence::failure::Failure;
use crate::model::stored::{Outage, PausedUntil, Report, Verdict};
use crate::process::ProcessExit;

/// The status by which a worker says that it is unavailable, as in `sysexits.h`.
const EX_TEMPFAIL: i32 = 75;

/// Judges a call. `failure` is what its output says, in case it failed.
pub fn judge_exit_status(
    exit: &ProcessExit,
    report: &Report,
    failure: &Failure,
    now: Timestamp,
) -> Verdict {
    match exit.code() {
        Some(0) => Verdict::Succeeded,
        Some(EX_TEMPFAIL) => {
            let cause = format!("it is unavailable (exit status {EX_TEMPFAIL})");
            Verdict::Unavailable(Outage::new(failure.cause(cause), pause_end(report, now)))
        }
        _ => Verdict::failed(failure.cause(exit.describe())),
    }
}

fn pause_end(report: &Report, now: Timestamp) -> PausedUntil {
    match report.retry_after_s {
        Some(seconds) if seconds > 0.0 => {
            let wait = Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
            PausedUntil::Time(time::saturating_add(now, wait))
        }
        _ => PausedUntil::Unknown,
    }
}
