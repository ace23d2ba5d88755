//! The protocol of the `command` and `shell` workers: an exit status and a result file make a verdict.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use crate::base::{limits, text, time};
use crate::model::stored::{Outage, PausedUntil, Report, Verdict};
use crate::process::child::ProcessExit;

/// `EX_TEMPFAIL`.
const UNAVAILABLE: i32 = 75;

/// The worker's report; an empty one if it wrote none. An error is the reason why it cannot be used.
pub fn read_report(path: &Path) -> Result<Report, String> {
    match fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Report::default()),
        Ok(found) if !found.is_file() => return Err("it is not a regular file".to_owned()),
        _ => {}
    }
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| {
            file.take(limits::MAX_RESULT_BYTES + 1)
                .read_to_end(&mut bytes)
        })
        .map_err(|e| e.to_string())?;
    if bytes.len() as u64 > limits::MAX_RESULT_BYTES {
        return Err(format!(
            "it is over the limit of {} MiB",
            limits::MAX_RESULT_BYTES >> 20
        ));
    }
    let text = String::from_utf8_lossy(&bytes);
    let text = text.trim_start_matches('\u{feff}');
    if text.trim().is_empty() {
        return Ok(Report::default());
    }
    let mut value: Value = serde_json::from_str(text).map_err(|error| error.to_string())?;
    if !value.is_object() {
        return Err("it must hold one JSON object".to_owned());
    }
    if depth(&value) > limits::MAX_NESTING {
        return Err(format!(
            "it is nested beyond the limit of {} levels",
            limits::MAX_NESTING
        ));
    }
    drop_nulls(&mut value);
    // Reading the text again gives the line of a wrong field.
    let located = |error: serde_json::Error| {
        serde_json::from_str::<Report>(text)
            .err()
            .unwrap_or(error)
            .to_string()
    };
    let report: Report = serde_json::from_value(value).map_err(located)?;
    match [report.cost_usd, report.retry_after_s]
        .into_iter()
        .flatten()
        .find(|number| *number < 0.0)
    {
        Some(negative) => Err(format!(
            "`cost_usd` and `retry_after_s` cannot be negative, as {negative} is"
        )),
        None => Ok(report),
    }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// A field that is null is as good as absent.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// Drops the blank entries that a template leaves.
pub fn tidy(mut report: Report) -> Report {
    let said = |text: &String| !text.trim().is_empty();
    // The ledger could not read back the record of this end, and the work would be paid for again.
    report
        .extra
        .retain(|_, value| depth(value) <= limits::MAX_NESTING);
    report.lessons.retain(said);
    report.processed.retain(said);
    report.changes.retain(|change| said(&change.file));
    report
        .errors
        .retain(|error| said(&error.file) || said(&error.error));
    report.questions.retain(|question| said(&question.question));
    report
        .questions
        .iter_mut()
        .for_each(|question| question.options.retain(said));
    report
}

/// `last_words` is the end of its standard error, or else of its output.
pub fn verdict(exit: &ProcessExit, report: &Report, last_words: &str, now: Timestamp) -> Verdict {
    let said = |what: String| match last_words.lines().next_back().map(text::one_line) {
        Some(words) => format!("{what}: {}", text::truncate(&words, 200)),
        None => what,
    };
    match exit.code() {
        Some(0) => Verdict::Succeeded,
        Some(UNAVAILABLE) => {
            let wait = report.retry_after_s.filter(|seconds| *seconds > 0.0);
            let wait =
                wait.map(|seconds| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX));
            Verdict::Unavailable(Outage {
                cause: said(format!("it is unavailable (exit status {UNAVAILABLE})")),
                until: wait.map_or(PausedUntil::Unknown, |wait| {
                    PausedUntil::Time(time::saturating_add(now, wait))
                }),
            })
        }
        _ => Verdict::failed(said(exit.describe())),
    }
}
