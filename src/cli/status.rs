//! `fbatch status`.

use super::{Context, ExitStatus, output};
use crate::base::error::Result;
use crate::base::{text, time};
use crate::ledger::{claim, runner_lock};
use crate::project::snapshot::Snapshot;
use crate::report::status::Status;
use crate::report::{Row, View, describe, summary};

/// Rows of one state beyond this many are counted, not listed.
const LISTED: usize = 20;

/// Show the newest run: what has finished, what is running and what is left
#[derive(clap::Args)]
pub struct Args {}

pub fn run(context: &Context) -> Result<ExitStatus> {
    let snapshot = Snapshot::take(context.active_project()?)?;
    let view = snapshot.view();
    context.output.report(&Status::of(&view), || words(&view));
    Ok(ExitStatus::Success)
}

fn words(view: &View) -> String {
    let history = view.context.history;
    let now = view.context.now;
    let mut lines = vec![summary::headline(view, 0)];
    let runners = runner_lock::live_runners(&view.context.project.state_dir());
    lines.push(match runners.as_slice() {
        [] => "No runner is alive.".to_owned(),
        all => format!(
            "Runner: process {}",
            all.iter()
                .map(|runner| runner.pid.to_string())
                .collect::<Vec<_>>()
                .join(", ")
        ),
    });
    #[cfg(feature = "cluster")]
    if view.has_live_runner && view.context.project.config.cluster.is_some() {
        lines.extend(crate::cluster::status_text(
            &view.context.project.state_dir(),
        ));
    }
    lines.extend(
        view.eta()
            .map(|eta| format!("About {} to go.", time::format_duration(eta))),
    );
    lines.extend(
        history
            .paused
            .then(|| "The queue is paused; `fbatch resume` goes on.".to_owned()),
    );
    for (name, pause) in history
        .workers
        .keys()
        .filter_map(|name| Some((name, history.pause_of(name, now)?)))
    {
        let until = pause.until.map_or_else(
            || "`fbatch resume`".to_owned(),
            |until| view.local_time(until),
        );
        lines.push(format!(
            "Worker {name} is paused until {until}: {}",
            text::one_line(&pause.cause)
        ));
    }
    lines.extend(
        history
            .commits
            .error
            .as_ref()
            .map(|reason| format!("Not committed yet: {}", text::one_line(reason))),
    );
    let mut counts = std::collections::HashMap::<_, usize>::new();
    let few = |row: &&Row| {
        *counts
            .entry(row.state.to_string())
            .and_modify(|count| *count += 1)
            .or_insert(1)
            <= LISTED
    };
    let rows: Vec<_> = view
        .rows
        .iter()
        .filter(few)
        .map(|row| {
            [
                row.item.id().to_owned(),
                row.state.to_string(),
                about(view, row),
            ]
        })
        .collect();
    let more = view.rows.len() - rows.len();
    let more = if more > 0 {
        format!("and {more} more; `--json` has them all")
    } else {
        String::new()
    };
    format!("{}\n\n{}{more}", lines.join("\n"), output::table(&rows))
}

fn about(view: &View, row: &Row) -> String {
    let mut notes = row
        .job
        .filter(|_| row.state.is_final())
        .map(describe::effort)
        .unwrap_or_default();
    for (task, attempt) in row.job.iter().flat_map(|job| job.running()) {
        notes.push(time::format_duration(time::between(
            attempt.started,
            view.context.now,
        )));
        notes.extend(
            attempt
                .start
                .remote
                .as_ref()
                .map(|remote| format!("on {}", remote.machine)),
        );
        notes.extend(
            claim::activity(&view.context.project.state_dir(), &row.item.key, task)
                .filter(|doing| !doing.is_empty()),
        );
    }
    notes.extend(view.reason(row));
    let notes = if notes.is_empty() {
        String::new()
    } else {
        format!(
            " ({})",
            text::truncate(&text::one_line(&notes.join("; ")), 120)
        )
    };
    text::truncate(&text::one_line(&row.item.title), 80) + &notes
}
