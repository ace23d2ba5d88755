//! `fbatch takeover`.

use super::{Context, ExitStatus};
use crate::base::error::Result;
use crate::ops;

/// Open an item's session in its agent, in its worktree, and go on by hand
#[derive(clap::Args)]
pub struct Args {
    /// An id, a unique start of one, or a slug; or one of the item's branches
    id: String,
}

pub fn run(context: &Context, args: &Args) -> Result<ExitStatus> {
    let receipt = ops::take_over(&context.active_project()?, &args.id)?;
    context.output.receipt(Some(receipt.item.id()), &receipt);

    Ok(if receipt.agent_status.success() {
        ExitStatus::Success
    } else {
        ExitStatus::Failed
    })
}
