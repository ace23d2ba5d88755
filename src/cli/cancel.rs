//! `fbatch cancel`.

use super::{Context, ExitStatus};
use crate::base::error::Result;
use crate::ops;

/// Stop an item, and move it to failed.md
#[derive(clap::Args)]
pub struct Args {
    /// An id, a unique start of one, or a slug
    id: String,
}

pub fn run(context: &Context, args: &Args) -> Result<ExitStatus> {
    let receipt = ops::cancel(&context.active_project()?, &args.id)?;
    context.output.receipt(Some(receipt.item.id()), &receipt);
    Ok(ExitStatus::Success)
}
