//! `fbatch logs`.

use serde_json::json;

use super::output::{self, LineWriter};
use super::{Context, ExitStatus};
use crate::base::error::Result;
use crate::ops::follow::{FollowState, LogFollower, LogLine};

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
    let mut follower = LogFollower::new(context.active_project()?, &args.id)?;
    let mut printer = Printer {
        json: context.output.json,
        current_log: None,
    };
    let mut log_is_remote = false;

    output::stream(|out| {
        for machine in follower.take_remote_machines() {
            tracing::info!(
                "it is running on {machine}, and that log arrives when the attempt ends"
            );
            log_is_remote = true;
        }
        if args.follow {
            follower.poll(|line| printer.print(out, &line))
        } else {
            follower.read(|line| printer.print(out, &line))?;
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
    /// The log that the last line came from.
    current_log: Option<String>,
}

impl Printer {
    fn print(&mut self, out: &mut LineWriter, line: &LogLine) {
        if self.current_log.as_deref() != Some(line.log) {
            self.current_log = Some(line.log.to_owned());
            if line.has_other_logs && !self.json {
                out.line(&format!("==> {} <==", line.log));
            }
        }

        if self.json {
            out.json(&json!({"log": line.log, "line": line.text}));
        } else {
            out.line(line.text);
        }
    }
}
