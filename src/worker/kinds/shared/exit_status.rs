//! Judges a worker that prints no events, by its exit status.

use std::time::Duration;

use jiff::Timestamp;

use crate::base::time;
use crate::model::stored::{Outage, PausedUntil, Report, Verdict};
use crate::process::ProcessExit;
use crate::worker::verdict::with_last_line;

/// The status by which a worker says that it is unavailable, as in `sysexits.h`.
const EX_TEMPFAIL: i32 = 75;

/// Judges a call. `last_output` is the end of its standard error, or else of its standard output.
pub fn judge_exit_status(
    exit: &ProcessExit,
    report: &Report,
    last_output: &str,
    now: Timestamp,
) -> Verdict {
    match exit.code() {
        Some(0) => Verdict::Succeeded,
        Some(EX_TEMPFAIL) => {
            let cause = format!("it is unavailable (exit status {EX_TEMPFAIL})");
            Verdict::Unavailable(Outage {
                cause: with_last_line(cause, last_output),
                until: pause_end(report, now),
            })
        }
        _ => Verdict::failed(with_last_line(exit.describe(), last_output)),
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
