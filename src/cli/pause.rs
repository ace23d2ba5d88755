//! `fbatch pause` and `fbatch resume`.

use super::{Context, ExitStatus};
use crate::base::error::Result;
use crate::ops::{self, PauseTarget};

#[derive(clap::Args)]
pub struct Args {
    /// Only this worker
    worker: Option<String>,
}

impl Args {
    fn scope(self) -> PauseTarget {
        self.worker.map_or(PauseTarget::Queue, PauseTarget::Worker)
    }
}

pub fn pause(context: &Context, args: Args) -> Result<ExitStatus> {
    let receipt = ops::pause(&context.active_project()?, args.scope())?;
    context.output.receipt(None, &receipt);
    Ok(ExitStatus::Success)
}

pub fn resume(context: &Context, args: Args) -> Result<ExitStatus> {
    // Runners are about to load the configuration file, so it must be valid.
    let receipt = ops::resume(&context.project()?, args.scope())?;
    context.output.receipt(None, &format!("{receipt}."));
    Ok(ExitStatus::Success)
}
