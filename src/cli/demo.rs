//! `fbatch demo`.

use std::path::PathBuf;

use serde_json::json;

use super::{Context, ExitStatus, init, summary};
use crate::base::error::{Error, IoContext, Result};
use crate::model::project::Project;
use crate::project::snapshot::Snapshot;
use crate::report::status::Status;
use crate::{git, runner};

/// The repository's own sample, as a project.
const FILES: [(&str, &str); 4] = [
    ("fbatch.toml", include_str!("../../ideas/demo/fbatch.toml")),
    ("ideas/pending.md", include_str!("../../ideas/pending.md")),
    (
        "designs/tide-chart.md",
        include_str!("../../ideas/demo/tide-chart.md"),
    ),
    ("data/tides.csv", include_str!("../../ideas/demo/tides.csv")),
];

/// Set up a scratch project, and really run it with the shell worker
#[derive(clap::Args)]
pub struct Args {
    /// A new or empty folder; a temporary one if left out
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
}

pub fn run(context: &Context, args: Args) -> Result<ExitStatus> {
    let temporary = || {
        tempfile::Builder::new()
            .prefix("fbatch-demo-")
            .tempdir()
            .context("create a folder in", &std::env::temp_dir())
    };
    let root = match args.folder {
        Some(folder) => context.directory.join(folder),
        None => temporary()?.keep(),
    };
    if root
        .read_dir()
        .is_ok_and(|mut entries| entries.next().is_some())
    {
        return Err(Error::Usage(format!(
            "{} is not empty; give the demo a new folder",
            root.display()
        )));
    }
    for (path, text) in FILES {
        init::create(&root.join(path), text)?;
    }
    git::init_demo_repo(&root)?;
    let project = Project::find(&root)?;
    runner::run(project.clone(), runner::RunOptions::default())?;
    let snapshot = Snapshot::take(project)?;
    let view = snapshot.view();
    let root = snapshot.project.root.display();
    let status = Status::of(&view);
    context.output.report(
        &json!({"folder": root.to_string(), "status": status}),
        || {
            format!(
                "\n{}\nOne entry fails on purpose. To look around:\n\n    cd {root}\n    \
             less ideas/summary.md ideas/completed.md ideas/failed.md\n    git log --stat\n    \
             fbatch watch    # and tick a box in ideas/summary.md, or write into ideas/pending.md",
                summary::markdown(&snapshot)
            )
        },
    );
    Ok(
        if status.progress.completed > 0 && status.progress.failed == 1 {
            ExitStatus::Success
        } else {
            ExitStatus::Failed
        },
    )
}
