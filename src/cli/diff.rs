//! `fbatch diff`.

use std::io::{self, IsTerminal};
use std::path::Path;

use super::{Context, ExitStatus, output};
use crate::base::error::{IoContext, Result};
use crate::base::text;
use crate::git::DiffFormat;
use crate::model::stored::Decision;
use crate::ops::{self, Change, DiffScope};
use crate::project::snapshot::Snapshot;
use crate::report::describe;
use crate::sys;

const MAX_JSON_PATCH_BYTES: usize = 16 << 20;
const MAX_NAMED: usize = 5;

/// Show what Accept would merge, in git's pager; in a pipe, a plain patch
#[derive(clap::Args)]
pub struct Args {
    /// An id, a unique start of one, a slug, or the name of a branch
    id: String,
    /// Show only what the last revision changed
    #[arg(long)]
    last: bool,
    /// Show a line for each file, and no patch
    #[arg(long)]
    stat: bool,
}

pub fn run(context: &Context, args: &Args) -> Result<ExitStatus> {
    let snapshot = Snapshot::take(context.active_project()?)?;
    let scope = if args.last {
        DiffScope::LastRevision
    } else {
        DiffScope::Whole
    };
    let (format, max_bytes) = if args.stat {
        (DiffFormat::Stat, 0)
    } else {
        (DiffFormat::Patch, MAX_JSON_PATCH_BYTES)
    };

    if context.output.json {
        output::print_json(&ops::diff(&snapshot, &args.id, scope, max_bytes)?);
        return Ok(ExitStatus::Success);
    }

    let change = ops::find_change(&snapshot, &args.id, scope)?;
    for note in notes(&snapshot, &change)? {
        tracing::info!("{}", text::one_line(&note));
    }

    if io::stdout().is_terminal() {
        // Git takes this process's place, so that Ctrl-C in the pager works as it always does.
        let error = sys::process::exec(&mut change.repo.diff_command(&change.range, format));
        return Err(error).context("run", Path::new("git"));
    }
    output::print_raw(&change.repo.plain_diff(&change.range, format, usize::MAX)?);
    Ok(ExitStatus::Success)
}

/// What the patch itself does not tell.
fn notes(snapshot: &Snapshot, change: &Change) -> Result<Vec<String>> {
    let Change { job, branch, .. } = change;
    let mut notes = Vec::new();

    match job.decision(branch) {
        None if job.outcome().is_none() => {
            notes.push("it has not finished, so this is its work so far".to_owned());
        }
        None | Some(Decision::Stopped { .. }) => {}
        Some(decision) => {
            let description = describe::branch_decision(branch, decision, &snapshot.project);
            notes.push(format!("it was {description}"));
        }
    }
    if change.shows_update {
        notes.push("this is the work as its worker has updated it".to_owned());
    }
    if !change.builds_on.is_empty() {
        let titles = change.builds_on.iter().map(|title| format!("“{title}”"));
        let titles = text::list_up_to(titles, MAX_NAMED);
        let shown = if change.shows_update {
            ""
        } else {
            ", so it is included"
        };
        notes.push(format!(
            "it builds on {titles}; Accept would merge that work too{shown}"
        ));
    }
    if !change.conflicts.is_empty() {
        let target = branch.target.as_deref().unwrap_or("HEAD");
        let paths = text::list_up_to(change.conflicts.iter().cloned(), MAX_NAMED);
        notes.push(format!("it conflicts with {target} in {paths}"));
    }
    if change.repo.changed_files(&change.range)?.is_empty() {
        notes.push("no file is changed".to_owned());
    }
    Ok(notes)
}
