//! `fbatch logs`.

use std::collections::HashMap;
use std::io::{self, IsTerminal};
use std::path::PathBuf;

use serde_json::json;

use super::output::{self, LineWriter};
use super::{Context, ExitStatus};
use crate::base::error::Result;
use crate::ops::follow::{FollowState, LogContent, LogFollower, LogUpdate};
use crate::terminal::Transcript;

/// Print what an item's attempts did
#[derive(clap::Args)]
pub struct Args {
    /// An id, a unique start of one, or a slug
    id: String,
    /// Go on printing until the item ends or asks a question
    #[arg(short, long)]
    follow: bool,
    /// Print an agent's events as it wrote them, which is the default in a pipe
    #[arg(long, conflicts_with = "transcript")]
    raw: bool,
    /// Print an agent's events as a transcript, which is the default on a terminal
    #[arg(long)]
    transcript: bool,
}

pub fn run(context: &Context, args: &Args) -> Result<ExitStatus> {
    let project = context.active_project()?;
    let json = context.output.json;
    let mut printer = Printer {
        json,
        shows_transcripts: args.transcript || (!args.raw && !json && io::stdout().is_terminal()),
        project_root: project.root.clone(),
        transcripts: HashMap::new(),
        current_log: None,
    };
    let mut follower = LogFollower::new(project, &args.id)?;
    let mut log_is_remote = false;

    output::stream(|out| {
        for machine in follower.take_remote_machines() {
            tracing::info!(
                "it is running on {machine}, and that log arrives when the attempt ends"
            );
            log_is_remote = true;
        }
        if args.follow {
            follower.poll(|update| printer.print(out, &update))
        } else {
            follower.read(|update| printer.print(out, &update))?;
            Ok(FollowState::Finished)
        }
    })?;

    if printer.current_log.is_none() && (args.follow || !log_is_remote) {
        if follower.has_started() {
            tracing::info!("it has printed nothing, or its logs were pruned");
        } else {
            tracing::info!("it has not started");
        }
    }
    Ok(ExitStatus::Success)
}

/// Prints lines, with a heading wherever one of several logs begins.
struct Printer {
    json: bool,
    shows_transcripts: bool,
    project_root: PathBuf,
    /// By log. One that is printed as it is has `None`.
    transcripts: HashMap<String, Option<Transcript>>,
    /// The log that the last line came from.
    current_log: Option<String>,
}

impl Printer {
    fn print(&mut self, out: &mut LineWriter, update: &LogUpdate) {
        for line in self.lines_for(update) {
            self.print_line(out, update, &line);
        }
    }

    fn lines_for(&mut self, update: &LogUpdate) -> Vec<String> {
        let start = &update.attempt.start;
        let transcript = self
            .transcripts
            .entry(start.log.clone())
            .or_insert_with(|| {
                Transcript::new(start.kind, &self.project_root).filter(|_| self.shows_transcripts)
            });

        match (update.content, transcript) {
            (LogContent::Line(line), Some(transcript)) => transcript.read_line(line),
            (LogContent::PartOfLine(part), Some(transcript)) => {
                transcript.read_part(part);
                Vec::new()
            }
            (LogContent::End(result), Some(transcript)) => transcript.finish(result),
            (LogContent::Line(line) | LogContent::PartOfLine(line), None) => vec![line.to_owned()],
            (LogContent::End(_), None) => Vec::new(),
        }
    }

    fn print_line(&mut self, out: &mut LineWriter, update: &LogUpdate, line: &str) {
        let log = &update.attempt.start.log;
        if self.current_log.as_ref() != Some(log) {
            self.current_log = Some(log.clone());
            if update.has_other_logs && !self.json {
                out.line(&format!("==> {log} <=="));
            }
        }

        if self.json {
            out.json(&json!({"log": log, "line": line}));
        } else {
            out.line(line);
        }
    }
}
