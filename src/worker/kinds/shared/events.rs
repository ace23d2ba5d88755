//! The interface for reading a worker that prints events.
//!
//! Success needs a good final event. An exit status of 0 proves nothing.

use std::path::Path;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::reply::Denial;
use crate::base::text;
use crate::model::stored::{Cost, Outage, Report, Session, Verdict};

/// Far more than is ever shown, so that a secret is masked before the text is cut short.
const MAX_ACTION_CHARS: usize = 4000;

/// Follows the events of one process, and judges them when it has ended.
pub trait EventReader {
    /// Takes one line of standard output. A line that is not an event is ignored.
    fn read_line(&mut self, line: &str);

    /// Takes the start of a line that is too long to read.
    fn skip_line(&mut self, _start: &str) {}

    /// Returns the session as soon as it is known. After the last event it has the final totals.
    fn session(&self) -> Option<Session> {
        None
    }

    /// Returns what the worker is doing, such as `Edit src/x.rs`.
    fn activity(&self) -> Option<&str> {
        None
    }

    /// Whether the final event has come. An agent that takes up work again is not finished.
    fn is_finished(&self) -> bool;

    /// Whether it waits for a command of its own, during which it may print nothing.
    fn is_waiting(&self) -> bool {
        false
    }

    /// Whether it is spending money that its worker may not spend. Its session can be resumed.
    fn should_kill(&self) -> bool {
        false
    }

    /// Returns the version of the worker's program, if its events give it.
    fn version(&self) -> Option<String> {
        None
    }

    /// Judges the call from its events and from how its process ended.
    fn conclude(&self, end: &CallEnd) -> Conclusion;
}

/// What fbatch itself knows about a call that has ended.
pub struct CallEnd<'a> {
    /// The exit status, or `None` if the process was killed.
    pub status: Option<i32>,
    pub stderr_tail: &'a str,
    /// fbatch saw changed files or artifacts.
    pub produced_files: bool,
    pub now: Timestamp,
    /// The zone of any time that a message gives without one.
    pub zone: &'a TimeZone,
}

/// What a call's events amount to.
#[derive(Debug)]
pub struct Conclusion {
    pub verdict: Verdict,
    /// Becomes `output.md`.
    pub answer: String,
    /// What the model said before its tool calls. It follows the answer there.
    pub remarks: String,
    pub report: Report,
    /// The model ended with a report, even an empty one.
    pub has_report: bool,
    /// The summary of a report of unfinished work that a later report called finished.
    pub unfinished_before: Option<String>,
    /// What its permissions kept it from doing.
    pub denials: Vec<Denial>,
    /// What the user can do about the denials, if the agent has said why they happened.
    pub denial_advice: Option<&'static str>,
    pub cost: Cost,
    /// A pause that the worker needs, whatever the verdict.
    pub pause: Option<Outage>,
    /// The session cannot be resumed and nothing was spent, so a new one should be started.
    pub session_lost: bool,
}

/// As [`format_action`], but short enough for a line of the live view.
pub fn format_activity(verb: &str, object: &str, workspace: &Path) -> String {
    to_activity(&format_action(verb, object, workspace))
}

/// Shortens an action to fit a line of the live view.
pub fn to_activity(action: &str) -> String {
    text::truncate(action, 80)
}

/// Formats what an agent does as one line. A path is shown relative to the workspace.
pub fn format_action(verb: &str, object: &str, workspace: &Path) -> String {
    let object = match Path::new(object).strip_prefix(workspace) {
        Ok(relative) => relative.to_str().unwrap_or(object),
        Err(_) => object,
    };
    text::one_line(&format!(
        "{verb} {}",
        text::truncate(object, MAX_ACTION_CHARS)
    ))
}

/// Returns what this process added to a session's running total. A total that is below the earlier
/// one has been counted from zero again.
pub fn added_since<T: PartialOrd + std::ops::Sub<Output = T>>(earlier: T, total: T) -> T {
    if total >= earlier {
        total - earlier
    } else {
        total
    }
}
