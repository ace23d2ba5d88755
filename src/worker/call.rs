//! The call of the worker itself, of any kind, and the judging of how it ended.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::attempt::{AttemptObserver, AttemptRun, megabytes, worker_unavailable};
use super::kinds::{self, CallRequest, Conclusion, EventReader};
use super::protocol;
use crate::base::error::{IoContext, Result};
use crate::base::{limits, text};
use crate::model::assignment::WorkerRequest;
use crate::model::stored::{Kind, Report, Session, Verdict};
use crate::process::capture::{self, AttemptLog, OutputSpool, TailBuffer};
use crate::process::child::{self, KillReason, OutputListener, OutputStream, ProcessExit};
use crate::process::program;

const TAIL: usize = 8 * 1024;
const HEAD: usize = 4 * 1024;
/// Enough of an event to tell its type.
const OPENING: usize = 200;

/// A worker's process that has ended, and all that was heard from it.
pub struct Called {
    exit: ProcessExit,
    heard: Heard,
}

struct Heard {
    /// Reads the events of a worker that prints them.
    agent: Option<Box<dyn EventReader>>,
    /// The unfinished line of events; `None` while one that is too long is skipped.
    line: Option<Vec<u8>>,
    /// How many lines were too long.
    skipped: usize,
    answer: OutputSpool,
    head: Vec<u8>,
    out: TailBuffer,
    err: TailBuffer,
}

struct Ear<'a> {
    heard: &'a mut Heard,
    log: &'a mut AttemptLog,
    witness: &'a mut dyn AttemptObserver,
}

impl OutputListener for Ear<'_> {
    fn on_output(&mut self, stream: OutputStream, bytes: &[u8]) {
        self.log.write(bytes);
        let heard = &mut *self.heard;
        match (stream, &mut heard.agent) {
            (OutputStream::Stderr, _) => heard.err.push(bytes),
            (OutputStream::Stdout, None) => {
                heard
                    .head
                    .extend(bytes.iter().take(HEAD - heard.head.len()));
                heard.out.push(bytes);
                heard.answer.write(bytes);
            }
            (OutputStream::Stdout, Some(agent)) => {
                for part in bytes.split_inclusive(|byte| *byte == b'\n') {
                    if let Some(line) = heard
                        .line
                        .take_if(|line| line.len() + part.len() > limits::MAX_EVENT_BYTES)
                    {
                        agent.skip_line(&String::from_utf8_lossy(&line[..line.len().min(OPENING)]));
                        heard.skipped += 1;
                    }
                    heard.line.iter_mut().for_each(|line| line.extend(part));
                    if part.ends_with(b"\n")
                        && let Some(line) = heard.line.replace(Vec::new())
                    {
                        agent.read_line(String::from_utf8_lossy(&line).trim_end());
                    }
                }
                agent
                    .session()
                    .into_iter()
                    .for_each(|session| self.witness.on_session(session));
                agent
                    .activity()
                    .into_iter()
                    .for_each(|activity| self.witness.on_activity(activity));
            }
        }
    }

    fn is_finished(&self) -> bool {
        self.heard
            .agent
            .as_ref()
            .is_some_and(|agent| agent.is_finished())
    }

    fn should_kill(&self) -> bool {
        self.heard
            .agent
            .as_ref()
            .is_some_and(|agent| agent.should_kill())
    }

    fn tick(&mut self) {
        self.witness.on_tick();
        if self.heard.agent.is_none() {
            let said = Some(self.heard.err.text()).filter(|said| !said.is_empty());
            self.witness.on_activity(&capture::last_lines(
                &said.unwrap_or_else(|| self.heard.out.text()),
                1,
            ));
        }
    }
}

impl Called {
    fn conclude(&mut self, produced: bool) -> Option<Conclusion> {
        let end = kinds::CallEnd {
            status: self.exit.code(),
            stderr_tail: &self.heard.err.text(),
            produced_files: produced,
            now: Timestamp::now(),
            zone: &TimeZone::system(),
        };
        Some(self.heard.agent.as_ref()?.conclude(&end))
    }
}

impl AttemptRun<'_> {
    pub fn call(&mut self, summons: &WorkerRequest, workspace: &Path) -> Result<Called, Verdict> {
        if let Some((session, follow_up)) = &summons.resume {
            let mut called = self.call_once(summons, follow_up, Some(session), workspace)?;
            if called.exit.kill_reason.is_some()
                || !called
                    .conclude(true)
                    .is_some_and(|conclusion| conclusion.session_lost)
            {
                return Ok(called);
            }
            self.log.note("the session is gone, so a new one starts");
        }
        self.call_once(summons, &summons.input, None, workspace)
    }

    fn call_once(
        &mut self,
        summons: &WorkerRequest,
        input: &str,
        resume: Option<&Session>,
        workspace: &Path,
    ) -> Result<Called, Verdict> {
        let post = self.post;
        let worker = &self.assignment.worker;
        post.scratch.recreate_if_deleted()?;
        if let Some(files) = &summons.requirements.files {
            let list: String = files.names.iter().flat_map(|name| [name, "\n"]).collect();
            self.variables = vec![("FBATCH_FILES", self.scratch_file("files", &list)?)];
        }
        let roots = if workspace == post.root {
            &[workspace][..]
        } else {
            &[workspace, &post.root]
        };
        let protected = roots
            .iter()
            .flat_map(|root| summons.read_only_paths.iter().map(|path| root.join(path)));
        let launch = kinds::launch(&CallRequest {
            worker,
            prompt: input,
            is_slash_command: summons.is_slash_command && resume.is_none(),
            scripts: &summons.scripts,
            project_root: &post.root,
            workspace,
            output_dir: &self.out,
            scratch: &post.scratch,
            read_only_paths: &protected.collect::<Vec<_>>(),
            resume,
            budget_usd: self.assignment.cap_usd,
            extra_schema: summons.requirements.schema.as_ref(),
            lists_files: summons.requirements.files.is_some(),
        })?;
        let mut command = launch.process;
        let stdin = self.scratch_file("input", &launch.stdin)?;
        let agent = match launch.protocol {
            kinds::Protocol::Events(reader) => Some(reader),
            kinds::Protocol::ExitStatus => None,
        };
        let result = self.result_path();
        post.scratch.remove("result.json");
        self.situate(
            command
                .stdin(File::open(&stdin).context("read", &stdin)?)
                .env("FBATCH_RESULT", result),
            workspace,
        );
        let mut heard = Heard {
            agent,
            line: Some(Vec::new()),
            skipped: 0,
            answer: OutputSpool::new(&post.state_dir, megabytes(self.assignment.disk.max_log_mb)),
            head: Vec::new(),
            out: TailBuffer::new(TAIL),
            err: TailBuffer::new(TAIL),
        };
        let name = command.get_program().to_string_lossy().into_owned();
        let limits = self.limits();
        let mut ear = Ear {
            heard: &mut heard,
            log: &mut self.log,
            witness: self.witness,
        };
        let exit = child::run(command, limits, &post.signals, &mut ear).map_err(|error| {
            worker_unavailable(format!("cannot start `{name}`: {error}; install it, or fix the worker's `command` in fbatch.toml"))
        })?;
        // The last event may lack its newline.
        if ear.heard.agent.is_some() && ear.heard.line.as_ref().is_some_and(|line| !line.is_empty())
        {
            ear.on_output(OutputStream::Stdout, b"\n");
        }
        self.account(&exit);
        Ok(Called { exit, heard })
    }

    /// A file that was written just before the worker started.
    pub fn input_path(&self) -> PathBuf {
        self.post.scratch.file("input")
    }

    pub fn scratch_file(&self, name: &str, content: &str) -> Result<PathBuf> {
        self.post.scratch.write(name, content)
    }

    fn result_path(&self) -> PathBuf {
        self.post.scratch.file("result.json")
    }

    /// Fills in the verdict, report and cost, and returns what becomes `output.md`.
    pub fn judge(&mut self, mut called: Called, produced: bool) -> OutputSpool {
        let secrets = &self.post.secrets;
        let conclusion = called.conclude(produced);
        let Called { exit, heard } = called;
        let said = [&heard.err, &heard.out]
            .map(|tail| capture::last_lines(&secrets.mask(&tail.text()), 12));
        let last_words = said
            .into_iter()
            .find(|words| !words.is_empty())
            .unwrap_or_default();
        let filed = protocol::read_report(&self.result_path()).map(protocol::tidy);
        let (opening, answer) = if let Some(conclusion) = conclusion {
            let Conclusion {
                verdict,
                answer,
                report,
                cost,
                pause,
                ..
            } = conclusion;
            let report = Some(protocol::tidy(report)).filter(|report| *report != Report::default());
            self.ending.report = report.or(filed.ok()).unwrap_or_default();
            (self.ending.verdict, self.ending.cost, self.ending.pause) = (verdict, cost, pause);
            self.ending.version = heard.agent.as_ref().and_then(|agent| agent.version());
            heard
                .agent
                .and_then(|agent| agent.session())
                .into_iter()
                .for_each(|session| self.witness.on_session(session));
            (
                capture::first_lines(&secrets.mask(&answer)),
                OutputSpool::from_text(&self.post.state_dir, answer),
            )
        } else {
            self.ending.report = filed.clone().unwrap_or_default();
            self.ending.cost.usd = self.ending.report.cost_usd;
            self.ending.verdict = match (
                protocol::verdict(&exit, &self.ending.report, &last_words, Timestamp::now()),
                filed,
            ) {
                (Verdict::Succeeded, Err(reason)) => self.reject_result(&reason),
                (verdict, _) => verdict,
            };
            (
                capture::first_lines(&secrets.mask(&String::from_utf8_lossy(&heard.head))),
                heard.answer,
            )
        };
        match exit.kill_reason {
            Some(KillReason::StopSignal) => self.ending.verdict = Verdict::Stopped,
            // An agent that sat out its time in the face of an outage did not fail the item.
            Some(KillReason::Timeout(_) | KillReason::IdleTimeout(_))
                if !matches!(self.ending.verdict, Verdict::Unavailable(_)) =>
            {
                self.ending.verdict = Verdict::failed(exit.describe());
            }
            _ => {}
        }
        if heard.skipped > 0 {
            self.tell_of_skipped(heard.skipped, exit.code());
        }
        let succeeded = self.ending.verdict == Verdict::Succeeded;
        self.ending.excerpt = if succeeded || last_words.is_empty() {
            opening
        } else {
            last_words
        };
        answer
    }

    fn tell_of_skipped(&mut self, events: usize, status: Option<i32>) {
        let events = text::pluralize(events, "event");
        let limit = limits::MAX_EVENT_BYTES >> 20;
        let words = format!("{events} over the limit of {limit} MiB went unread");
        self.log.note(&words);
        let Some(cause) = self.ending.verdict.failure() else {
            return;
        };
        let cause = format!("{cause}; {words}");
        // The agent thinks that it is done, so another attempt could pay for finished work.
        let is_final = status == Some(0) || matches!(self.ending.verdict, Verdict::Fatal { .. });
        self.ending.verdict = if is_final {
            Verdict::Fatal { cause }
        } else {
            Verdict::Failed { cause }
        };
    }

    /// The work may be done or may hold a question, so it is neither called done nor paid for again.
    fn reject_result(&mut self, reason: &str) -> Verdict {
        let kept = format!(
            "{}.result.json",
            self.assignment.log_file.trim_end_matches(".log")
        );
        self.log.note("its result file cannot be read");
        let copied = self.result_path().is_file()
            && fs::copy(self.result_path(), self.post.root.join(&kept)).is_ok();
        let place = if copied {
            format!("it is kept as {kept}; ")
        } else {
            String::new()
        };
        let reason = text::truncate(reason, 200);
        Verdict::Fatal {
            cause: format!(
                "the worker exited 0, but its FBATCH_RESULT file cannot be read: {reason}; {place}fix the JSON that the worker writes"
            ),
        }
    }
}
