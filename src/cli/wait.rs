//! `fbatch wait`.

use std::time::Instant;

use super::{Context, ExitStatus, show};
use crate::base::error::Result;
use crate::base::time::Period;
use crate::model::stored::State;
use crate::ops::wait::{self, Waiter};
use crate::project::snapshot::Snapshot;

const EXIT_STATUS: &str = "Exit status: 0 completed or skipped; 1 failed or cancelled; 3 it cannot go on by itself \
                           (a question, a blocked item, a pause, the budget, no runner); 124 the timeout passed.";

/// Wait until an item has ended or cannot go on, and show it
#[derive(clap::Args)]
#[command(after_help = EXIT_STATUS)]
pub struct Args {
    /// An id, a unique start of one, or a slug
    id: String,
    /// Stop waiting after this long, such as 90s; the work goes on
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Period>,
}

pub fn run(context: &Context, args: &Args) -> Result<ExitStatus> {
    let began = Instant::now();
    let project = context.active_project()?;
    let key = Snapshot::take(project.clone())?.resolve(&args.id)?;
    let mut waiter = Waiter::new(project, key);
    let waited = loop {
        if let Some(waited) = waiter.look()? {
            break waited;
        }
        if args
            .timeout
            .is_some_and(|timeout| began.elapsed() >= timeout.0)
        {
            break waiter.meanwhile()?;
        }
        std::thread::sleep(wait::POLL);
    };
    context
        .output
        .report(&waited, || show::words(&waited.shown.item));
    Ok(match waited.shown.item.state {
        _ if waited.timed_out => ExitStatus::TimedOut,
        State::Completed | State::Skipped => ExitStatus::Success,
        State::Failed | State::Cancelled => ExitStatus::Failed,
        State::Queued | State::Blocked | State::Running | State::Waiting => ExitStatus::WorkRemains,
    })
}
