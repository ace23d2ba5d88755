//! `fbatch revise`.

use super::{Context, ExitStatus};
use crate::base::error::{Error, Result};
use crate::ops::{self, OpsError, Requester};

/// Go on with a finished item, on the same branch and in the same session
#[derive(clap::Args)]
pub struct Args {
    /// An item, or one of its branches
    id: String,
    /// What to change, or a question. Work that failed or was cancelled needs none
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
    let project = context.active_project()?;
    let receipt = match ops::revise(&project, &args.id, &args.note, Requester::User) {
        Err(error @ OpsError::EmptyNote { .. }) => {
            return Err(Error::usage(format!("{error}; give it with `--note TEXT`")));
        }
        result => result?,
    };

    context.output.receipt(Some(receipt.item.id()), &receipt);
    Ok(ExitStatus::Success)
}
