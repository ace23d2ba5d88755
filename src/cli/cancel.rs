//! `fbatch cancel`.

use super::{Context, ExitStatus};
use crate::base::error::Result;
use crate::model::stored::State;
use crate::ops;
use crate::project::snapshot::Snapshot;

/// Stop an item, and move it to failed.md
#[derive(clap::Args)]
pub struct Args {
    /// An id, a unique start of one, or a slug
    id: String,
}

pub fn run(context: &Context, args: &Args) -> Result<ExitStatus> {
    let snapshot = Snapshot::take(context.active_project()?)?;
    let (item, state) = ops::cancel(&snapshot, &snapshot.resolve(&args.id)?)?;
    let words = match state {
        State::Cancelled if snapshot.queue.invalid.contains(&item) => {
            format!("Cancelled “{}”.", item.title)
        }
        State::Cancelled => format!(
            "Cancelled “{}”. `fbatch retry {}` queues it again.",
            item.title,
            item.id()
        ),
        State::Running => format!("“{}” is being stopped.", item.title),
        state => format!("“{}” was {state} before it could be stopped.", item.title),
    };
    context.output.receipt(Some(item.id()), &words);
    Ok(ExitStatus::Success)
}
