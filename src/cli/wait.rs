//! `fbatch wait`.

use std::time::Duration;

use super::{Context, ExitStatus, show};
use crate::base::error::Result;
use crate::base::time::Period;
use crate::model::stored::State;
use crate::ops::follow::Waiter;

const EXIT_STATUS_HELP: &str = "Exit status: 0 completed or skipped; 1 failed or cancelled; \
    3 it cannot go on by itself (a question, a blocked item, a pause, the budget, no runner); \
    124 the timeout passed.";

/// Wait until an item has ended or cannot go on, and show it
#[derive(clap::Args)]
#[command(after_help = EXIT_STATUS_HELP)]
pub struct Args {
    /// An id, a unique start of one, or a slug
    id: String,
    /// Stop waiting after this long, such as 90s; the work goes on
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Period>,
}

pub fn run(context: &Context, args: &Args) -> Result<ExitStatus> {
    let timeout = args.timeout.map_or(Duration::MAX, |period| period.0);
    let waited = Waiter::for_name(context.active_project()?, &args.id)?.wait(timeout)?;
    context
        .output
        .report(&waited, || show::format_detail(&waited.shown.item));

    if waited.timed_out {
        return Ok(ExitStatus::TimedOut);
    }
    Ok(match waited.shown.item.state {
        State::Completed | State::Skipped => ExitStatus::Success,
        State::Failed | State::Cancelled => ExitStatus::Failed,
        State::Queued | State::Blocked | State::Running | State::Waiting => ExitStatus::WorkRemains,
    })
}
