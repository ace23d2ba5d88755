//! `fbatch logs`.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::time::Duration;

use serde_json::json;

use super::{Context, ExitStatus};
use crate::base::error::Result;
use crate::base::text;
use crate::ledger::Ledger;
use crate::model::history::Job;
use crate::model::project::Project;
use crate::project::snapshot::Snapshot;

const POLL: Duration = Duration::from_millis(200);
/// A longer line is printed in parts.
const LINE_BYTES: u64 = 1 << 20;

/// Print what an item's attempts wrote
#[derive(clap::Args)]
pub struct Args {
    /// An id, a unique start of one, or a slug
    id: String,
    /// Go on printing until the item ends or asks a question
    #[arg(short, long)]
    follow: bool,
}

pub fn run(context: &Context, args: &Args) -> Result<ExitStatus> {
    let snapshot = Snapshot::take(context.active_project()?)?;
    let key = snapshot.resolve(&args.id)?;
    let mut printer = Printer {
        project: &snapshot.project,
        json: context.output.json,
        done: HashMap::new(),
        last: None,
    };
    let mut job = snapshot.job(&key)?;
    let mut announced = HashSet::new();
    loop {
        let afar = job
            .iter()
            .flat_map(Job::running)
            .filter_map(|(_, attempt)| attempt.start.remote.as_ref());
        for remote in afar.filter(|remote| announced.insert(remote.execution_id.clone())) {
            tracing::info!(
                "it is running on {}, and that log arrives when the attempt ends",
                remote.machine
            );
        }
        let over = |job: &Job| {
            let concluded = job.setup.is_some()
                && crate::schedule::conclude::outcome(job, &snapshot.project.config).is_some();
            job.end.is_some()
                || concluded
                || (!job.is_running() && job.open_questions().next().is_some())
        };
        let last_look = !args.follow || job.as_ref().is_some_and(over);
        // The reader has gone.
        if job
            .as_ref()
            .is_some_and(|job| printer.print(job, last_look).is_err())
            || last_look
        {
            break;
        }
        std::thread::sleep(POLL);
        job = Ledger::read_only(&snapshot.project)?.job(&key).cloned();
    }
    if printer.last.is_none() && (args.follow || announced.is_empty()) {
        let ran = job.is_some_and(|job| !job.tasks.is_empty());
        tracing::info!(
            "{}",
            if ran {
                "it has printed nothing, or its logs were pruned"
            } else {
                "it has not started"
            }
        );
    }
    Ok(ExitStatus::Success)
}

struct Printer<'a> {
    project: &'a Project,
    json: bool,
    /// How much of each log is printed.
    done: HashMap<String, u64>,
    last: Option<String>,
}

impl Printer<'_> {
    fn print(&mut self, job: &Job, last_look: bool) -> io::Result<()> {
        let mut attempts: Vec<_> = job.attempts().collect();
        attempts.sort_by_key(|attempt| attempt.started);
        let mut out = io::BufWriter::new(io::stdout().lock());
        for attempt in &attempts {
            let log = &attempt.start.log;
            let Ok(mut file) = File::open(self.project.path(log)) else {
                continue;
            };
            let done = self.done.entry(log.clone()).or_default();
            file.seek(SeekFrom::Start(*done))?;
            let mut reader = BufReader::new(file);
            let mut line = Vec::new();
            while (&mut reader)
                .take(LINE_BYTES)
                .read_until(b'\n', &mut line)?
                > 0
            {
                // Half a line may be half a character or half an escape code.
                if !line.ends_with(b"\n")
                    && (line.len() as u64) < LINE_BYTES
                    && attempt.end.is_none()
                    && !last_look
                {
                    break;
                }
                let words = text::strip_control(&String::from_utf8_lossy(&line));
                let words = words.strip_suffix('\n').unwrap_or(&words);
                if self.last.replace(log.clone()).as_ref() != Some(log)
                    && attempts.len() > 1
                    && !self.json
                {
                    writeln!(out, "==> {log} <==")?;
                }
                if self.json {
                    writeln!(out, "{}", json!({"log": log, "line": words}))
                } else {
                    writeln!(out, "{words}")
                }?;
                *done += line.len() as u64;
                line.clear();
            }
        }
        out.flush()
    }
}
