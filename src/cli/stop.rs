//! `fbatch stop`.

use serde_json::json;

use super::{Context, ExitStatus};
use crate::base::error::Result;
use crate::ops::{self, StopMode};
use crate::project;

/// Have every runner start nothing new, and exit when its running work has finished
#[derive(clap::Args)]
pub struct Args {
    /// Stop running work too; it stays queued, and the attempt does not count
    #[arg(long)]
    now: bool,
}

pub fn run(context: &Context, args: &Args) -> Result<ExitStatus> {
    // Stopping must work even if the configuration is broken and no runner is alive.
    let project = project::find_with_any_config(&context.directory)?;
    let mode = if args.now {
        StopMode::Now
    } else {
        StopMode::AfterRunningWork
    };
    let receipt = ops::stop(&project, mode)?;

    let report = json!({"runners": receipt.live_runners, "running": receipt.running_attempts});
    context.output.report(&report, || receipt.to_string());
    Ok(ExitStatus::Success)
}
