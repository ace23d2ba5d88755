//! `fbatch retry`.

use super::{Context, ExitStatus};
use crate::base::error::Result;
use crate::ops;

/// Queue a finished item again
#[derive(clap::Args)]
pub struct Args {
    /// An id, a unique start of one, or a slug
    id: String,
    /// Text for the worker, after the item's own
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
    let receipt = ops::retry(&context.active_project()?, &args.id, &args.note)?;
    context.output.receipt(Some(receipt.item.id()), &receipt);
    Ok(ExitStatus::Success)
}
