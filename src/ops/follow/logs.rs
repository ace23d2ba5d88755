//! Follows what an item's attempts write.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use super::{FollowState, LedgerMonitor};
use crate::base::error::{IfFound, IoContext, Result};
use crate::base::text;
use crate::ledger::Ledger;
use crate::model::history::{Attempt, Job};
use crate::model::project::Project;
use crate::model::stored::{AttemptResult, Key};
use crate::project::snapshot::Snapshot;
use crate::schedule::conclude;

/// A longer line is given in parts.
const MAX_LINE_BYTES: u64 = 1 << 20;

/// The next piece of an attempt's log.
pub struct LogUpdate<'a> {
    pub attempt: &'a Attempt,
    pub content: LogContent<'a>,
    /// The item has other attempts, each with a log of its own.
    pub has_other_logs: bool,
}

/// Text comes without its line ending and control characters.
#[derive(Clone, Copy)]
pub enum LogContent<'a> {
    /// A line, or the last part of a long one.
    Line(&'a str),
    /// Any other part of a long line.
    PartOfLine(&'a str),
    /// The attempt has ended. This follows the last line, if there was any.
    End(&'a AttemptResult),
}

/// Gives each line of an item's logs once. It finishes when the item ends or asks a question.
pub struct LogFollower {
    project: Project,
    key: Key,
    job: Option<Job>,
    monitor: LedgerMonitor,
    /// For each log, the offset up to which its lines have been given.
    delivered: HashMap<String, u64>,
    /// The logs whose end has been given.
    ended_logs: HashSet<String>,
    reported_executions: HashSet<String>,
}

impl LogFollower {
    /// Follows the newest job of the item `name`.
    pub fn new(project: Project, name: &str) -> Result<Self> {
        let snapshot = Snapshot::take(project)?;
        let key = snapshot.resolve(name)?;

        Ok(Self {
            job: snapshot.job(&key)?,
            key,
            monitor: LedgerMonitor::new(&snapshot.project),
            project: snapshot.project,
            delivered: HashMap::new(),
            ended_logs: HashSet::new(),
            reported_executions: HashSet::new(),
        })
    }

    /// Whether any attempt has been made.
    pub fn has_started(&self) -> bool {
        self.job.as_ref().is_some_and(|job| !job.tasks.is_empty())
    }

    /// The other machines that have started an attempt since the last call.
    ///
    /// The log of such an attempt arrives only when it ends.
    pub fn take_remote_machines(&mut self) -> Vec<String> {
        let mut machines = Vec::new();
        for (_, attempt) in self.job.iter().flat_map(Job::running) {
            if let Some(remote) = &attempt.start.remote
                && self.reported_executions.insert(remote.execution_id.clone())
            {
                machines.push(remote.machine.clone());
            }
        }
        machines
    }

    /// Calls `visit` with all that has not been given yet, even an unfinished line.
    pub fn read(&mut self, visit: impl FnMut(LogUpdate)) -> Result<()> {
        self.read_logs(FollowState::Finished, visit)
    }

    /// Like [`Self::read`], for a caller that goes on until the follower has finished.
    pub fn poll(&mut self, visit: impl FnMut(LogUpdate)) -> Result<FollowState> {
        if !self.is_finished()
            && let Some(history) = self
                .monitor
                .read_if_due(|| Ledger::read_only(&self.project))?
        {
            self.job = history.job(&self.key).cloned();
        }

        let progress = if self.is_finished() {
            FollowState::Finished
        } else {
            FollowState::Ongoing
        };
        self.read_logs(progress, visit)?;
        Ok(progress)
    }

    fn is_finished(&self) -> bool {
        let Some(job) = &self.job else {
            return false;
        };
        // With no runner alive, nobody records the end of a job whose last attempt is over.
        let has_outcome =
            job.setup.is_some() && conclude::outcome(job, &self.project.config).is_some();
        let awaits_answer = !job.is_running() && job.open_questions().next().is_some();
        job.end.is_some() || has_outcome || awaits_answer
    }

    fn read_logs(&mut self, progress: FollowState, mut visit: impl FnMut(LogUpdate)) -> Result<()> {
        let mut attempts: Vec<_> = self.job.iter().flat_map(Job::attempts).collect();
        attempts.sort_by_key(|attempt| attempt.started);
        let has_other_logs = attempts.len() > 1;

        for attempt in attempts {
            let log = &attempt.start.log;
            let path = self.project.path(log);
            let offset = self.delivered.entry(log.clone()).or_default();
            let progress = if attempt.end.is_some() {
                FollowState::Finished
            } else {
                progress
            };

            let mut visit = |content: LogContent| {
                visit(LogUpdate {
                    attempt,
                    content,
                    has_other_logs,
                })
            };

            // A log is missing until its first line, and after it is pruned.
            read_lines(&path, offset, progress, &mut visit)
                .if_found()
                .context("read", &path)?;
            if let Some(result) = attempt.result()
                && *offset > 0
                && self.ended_logs.insert(log.clone())
            {
                visit(LogContent::End(result));
            }
        }
        Ok(())
    }
}

/// Calls `visit` with each line from `offset` on, and moves `offset` past them.
fn read_lines(
    path: &Path,
    offset: &mut u64,
    progress: FollowState,
    mut visit: impl FnMut(LogContent),
) -> io::Result<()> {
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(*offset))?;
    let mut reader = BufReader::new(file);

    let mut line = Vec::new();
    while (&mut reader)
        .take(MAX_LINE_BYTES)
        .read_until(b'\n', &mut line)?
        > 0
    {
        // Half a line may end in half a character or half an escape code.
        let is_partial = !line.ends_with(b"\n") && (line.len() as u64) < MAX_LINE_BYTES;
        if is_partial && progress == FollowState::Ongoing {
            break;
        }

        let text = text::strip_control(&String::from_utf8_lossy(&line));
        if line.ends_with(b"\n") || is_partial {
            visit(LogContent::Line(text.strip_suffix('\n').unwrap_or(&text)));
        } else {
            visit(LogContent::PartOfLine(&text));
        }
        *offset += line.len() as u64;
        line.clear();
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text_of(content: LogContent) -> String {
        let LogContent::Line(line) = content else {
            panic!("not a whole line");
        };
        line.to_owned()
    }

    #[test]
    fn an_unfinished_line_waits_for_the_last_read() {
        let log = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(log.path(), "one\ntw").unwrap();
        let mut offset = 0;
        let mut lines = Vec::new();

        read_lines(log.path(), &mut offset, FollowState::Ongoing, |line| {
            lines.push(text_of(line))
        })
        .unwrap();
        assert_eq!(lines, ["one"]);

        read_lines(log.path(), &mut offset, FollowState::Finished, |line| {
            lines.push(text_of(line))
        })
        .unwrap();
        assert_eq!(lines, ["one", "tw"]);
    }
}
