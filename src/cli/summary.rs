//! `fbatch summary`.

use std::path::Path;
use std::process::Command;

use serde_json::json;

use super::{Context, ExitStatus};
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::fs::{document, replace};
use crate::project::snapshot::Snapshot;
use crate::publish;
use crate::report::summary::{self, SummaryContext};
use crate::report::{checkboxes, html, lessons, timeline};

/// Print the summary as it stands now
#[derive(clap::Args)]
pub struct Args {
    /// As one self-contained web page, with the timeline, outputs and diffs
    #[arg(long)]
    html: bool,
    /// Show that page in a browser
    #[arg(long)]
    open: bool,
}

pub fn run(context: &Context, args: &Args) -> Result<ExitStatus> {
    let snapshot = Snapshot::take(context.active_project()?)?;
    let project = &snapshot.project;
    let markdown = markdown(&snapshot);
    if !args.html && !args.open {
        context.output.report(
            &json!({"path": project.summary_file(), "markdown": markdown}),
            || markdown.clone(),
        );
        return Ok(ExitStatus::Success);
    }
    let view = snapshot.view();
    let (exhibits, left_out) = publish::read_attachments(&view);
    let page = html::render(
        project,
        &markdown,
        timeline::render(&view).as_deref(),
        &exhibits,
        left_out,
    );
    if args.open {
        let path = project.state_dir().join("summary.html");
        replace::write(&project.state_dir(), &path, page.as_bytes())?;
        context
            .output
            .report(&json!({"path": path.to_string_lossy()}), || {
                path.display().to_string()
            });
        browse(&path)?;
    } else {
        context.output.report(
            &json!({"path": project.summary_file(), "html": page}),
            || page.clone(),
        );
    }
    Ok(ExitStatus::Success)
}

fn browse(page: &Path) -> Result<()> {
    let chosen = std::env::var("BROWSER")
        .ok()
        .and_then(|words| shlex::split(&words))
        .unwrap_or_default();
    let system = if cfg!(target_os = "macos") {
        "open"
    } else {
        "xdg-open"
    };
    let program = chosen.first().map_or(system, String::as_str);
    let why = match Command::new(program)
        .args(chosen.iter().skip(1))
        .arg(page)
        .stdout(std::io::stderr())
        .status()
    {
        Ok(status) if status.success() => return Ok(()),
        Ok(status) => status.to_string(),
        Err(error) => error.to_string(),
    };
    Err(Error::Refused(format!(
        "`{program}` did not show the page ({why}); set BROWSER, or open {}",
        page.display()
    )))
}

/// Made anew from the ledger, so it is true even if no runner lived to write it.
pub fn markdown(snapshot: &Snapshot) -> String {
    let project = &snapshot.project;
    let view = snapshot.view();
    let saved = document::read(
        &project.root,
        &project.summary_file(),
        limits::MAX_INBOX_BYTES,
    )
    .ok()
    .flatten();
    let page = match saved {
        // In a fresh clone, the file is all there is.
        Some(saved) if snapshot.history.run.is_none() => saved,
        saved => {
            let doubts =
                checkboxes::read_ticks(&saved.unwrap_or_default(), &snapshot.history).warnings;
            let around = SummaryContext {
                tick_warnings: doubts,
                is_copy: true,
                ..publish::summary_context(project, &snapshot.history)
            };
            summary::render(&view, &lessons::of_run(&view), Some(&around))
        }
    };
    let lines = page.lines().map(|line| {
        line.split_once("<!-- fbatch:")
            .map_or(line, |(words, _)| words.trim_end())
    });
    lines.fold(String::new(), |all, line| all + line + "\n")
}
