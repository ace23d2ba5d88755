//! `fbatch retry`.

use super::{Context, ExitStatus};
use crate::base::error::Result;
use crate::ops;
use crate::project::snapshot::Snapshot;

/// Queue a finished item again
#[derive(clap::Args)]
pub struct Args {
    /// An id, a unique start of one, or a slug
    id: String,
    /// Words for the worker, after the item's own
    #[arg(
        long,
        value_name = "TEXT",
        default_value = "",
        hide_default_value = true,
        allow_hyphen_values = true
    )]
    note: String,
}

pub fn run(context: &Context, args: &Args) -> Result<ExitStatus> {
    let snapshot = Snapshot::take(context.active_project()?)?;
    let key = snapshot.resolve(&args.id)?;
    let (receipt, item) = context.steer(snapshot.project, |records| {
        ops::retry(records, &key, args.note.trim())
    })?;
    context.output.receipt(Some(item.id()), &receipt);
    Ok(ExitStatus::Success)
}
