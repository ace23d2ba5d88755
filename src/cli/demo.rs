//! `fbatch demo`.

use std::env;
use std::path::PathBuf;

use serde_json::json;

use super::{Context, ExitStatus};
use crate::base::error::{IoContext, Result};
use crate::ops;
use crate::project::snapshot::Snapshot;
use crate::runner::{self, RunOptions};

/// Set up a scratch project, and really run it with the shell worker
#[derive(clap::Args)]
pub struct Args {
    /// A new or empty folder; a temporary one if left out
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
}

pub fn run(context: &Context, args: Args) -> Result<ExitStatus> {
    let root = match args.folder {
        Some(dir) => context.directory.join(dir),
        None => create_temp_dir()?,
    };
    let mut project = ops::create_demo(&root)?;
    runner::run(&mut project, RunOptions::default())?;

    let snapshot = Snapshot::take(project)?;
    let status = ops::status(&snapshot);
    let summary = ops::summary_markdown(&snapshot)?;
    let root = snapshot.project.root.display();
    context.output.report(
        &json!({"folder": root.to_string(), "status": status}),
        || {
            format!(
                "
{summary}
One entry fails on purpose. To look around:

    cd {root}
    less ideas/summary.md ideas/completed.md ideas/failed.md
    git log --stat
    fbatch watch    # and tick a box in ideas/summary.md, or write into ideas/pending.md"
            )
        },
    );

    if status.progress.completed > 0 && status.progress.failed == 1 {
        Ok(ExitStatus::Success)
    } else {
        Ok(ExitStatus::Failed)
    }
}

/// Creates a directory that is kept, for the user to explore.
fn create_temp_dir() -> Result<PathBuf> {
    let dir = tempfile::Builder::new()
        .prefix("fbatch-demo-")
        .tempdir()
        .context("create a folder in", &env::temp_dir())?;
    Ok(dir.keep())
}
