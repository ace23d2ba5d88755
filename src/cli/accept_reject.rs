//! `fbatch accept` and `fbatch reject`.

use super::{Context, ExitStatus};
use crate::base::error::{Error, Result};
use crate::ops::{self, Choice};

#[derive(clap::Args)]
pub struct Args {
    /// An item, or one of its branches
    id: String,
}

pub fn run(context: &Context, args: &Args, choice: Choice) -> Result<ExitStatus> {
    let receipt = ops::decide(&context.active_project()?, &args.id, choice)?;
    if !receipt.is_as_chosen() {
        return Err(Error::refused(receipt));
    }

    context.output.receipt(Some(receipt.item.id()), &receipt);
    Ok(ExitStatus::Success)
}
