//! `fbatch summary`.

use serde_json::json;

use super::{Context, Exit};
use crate::error::Result;
use crate::records;
use crate::report::{lessons, summary};
use crate::snapshot::Snapshot;

/// Print the summary as it stands now
#[derive(clap::Args)]
pub struct Args {}

pub fn run(context: &Context, _args: &Args) -> Result<Exit> {
    let snapshot = Snapshot::take(context.project()?)?;
    let markdown = markdown(&snapshot);
    context.output.report(&json!({"path": snapshot.project.summary(), "markdown": markdown}), || markdown.clone());
    Ok(Exit::Well)
}

/// Made anew from the ledger, so it is true even if no runner lived to write it.
pub fn markdown(snapshot: &Snapshot) -> String {
    let (project, view) = (&snapshot.project, snapshot.view());
    // In a fresh clone, the file is all there is.
    let saved = snapshot.history.run.is_none().then(|| std::fs::read_to_string(project.path(&project.summary())).ok());
    let page = saved.flatten().unwrap_or_else(|| {
        summary::render(&view, &lessons::of_run(&view), Some(&records::surroundings(project, &snapshot.history)))
    });
    page.lines()
        .map(|line| line.split_once("<!-- fbatch:").map_or(line, |(words, _)| words.trim_end()))
        .fold(String::new(), |all, line| all + line + "\n")
}
