//! `fbatch status`.

use std::collections::HashMap;

use super::{Context, ExitStatus, output};
use crate::base::error::Result;
use crate::base::{text, time};
use crate::ops::{self, LiveStatus};
use crate::project::snapshot::Snapshot;
use crate::publish;
use crate::report::json::review::ReviewState;
use crate::report::summary::Headline;
use crate::report::{Row, View, describe};

/// Items of one state beyond this many are counted, not listed.
const MAX_ROWS_PER_STATE: usize = 20;
const MAX_TITLE_CHARS: usize = 80;
const MAX_NOTES_CHARS: usize = 120;

/// Show the newest run: what has finished, what is running and what is left
#[derive(clap::Args)]
pub struct Args {}

pub fn run(context: &Context) -> Result<ExitStatus> {
    let snapshot = Snapshot::take(context.active_project()?)?;
    if context.output.json {
        output::print_json(&ops::status(&snapshot));
    } else {
        let view = snapshot.view();
        let live = ops::live_status(&snapshot);
        let mut overview = overview_lines(&view, &live);
        if let Some(reason) = &snapshot.checkout_hold {
            overview.push(format!("Nothing runs or is written while {reason}."));
        }
        let overview = overview.join("\n");
        output::print(&format!("{overview}\n\n{}", item_table(&view, &live)));
    }
    Ok(ExitStatus::Success)
}

fn overview_lines(view: &View, live: &LiveStatus) -> Vec<String> {
    let history = view.context.history;
    let mut lines = vec![Headline::new(view).to_string()];

    if live.runner_pids.is_empty() {
        lines.push("No runner is alive.".to_owned());
    } else {
        let pids: Vec<_> = live.runner_pids.iter().map(u32::to_string).collect();
        lines.push(format!("Runner: process {}", pids.join(", ")));
    }
    lines.extend(live.cluster.clone());
    if let Some(eta) = view.eta() {
        lines.push(format!("About {} to go.", time::format_duration(eta)));
    }

    // Those of earlier runs have no row below.
    match history.waiting_branches().count() {
        0 => {}
        1 => lines.push("1 branch waits for you.".to_owned()),
        count => lines.push(format!("{count} branches wait for you.")),
    }

    if history.paused {
        lines.push("The queue is paused; `fbatch resume` goes on.".to_owned());
    }
    for (name, state) in &history.workers {
        let awaits_user = state.pause_for_user().filter(|pause| pause.until.is_none());
        if let Some(pause) = awaits_user.or(state.pause_at(view.context.now)) {
            let until = match pause.until {
                Some(until) => view.local_time(until),
                None => "`fbatch resume`".to_owned(),
            };
            let cause = text::one_line(&pause.cause);
            lines.push(format!("Worker {name} is paused until {until}: {cause}"));
        }
        lines.extend(view.describe_probe(name));
    }

    if let Some(error) = &history.commits.error {
        lines.push(format!("Not committed yet: {}", text::one_line(error)));
    }
    let copies = publish::conflict_copies(view.context.project, history);
    lines.extend(copies.iter().map(ToString::to_string));
    lines
}

fn item_table(view: &View, live: &LiveStatus) -> String {
    let mut count_by_state = HashMap::new();
    let mut rows = Vec::new();
    for row in &view.rows {
        let state = row.state.to_string();
        let count = count_by_state.entry(state.clone()).or_insert(0);
        *count += 1;
        if *count <= MAX_ROWS_PER_STATE {
            rows.push([
                row.item.id().to_owned(),
                state,
                describe_row(view, live, row),
            ]);
        }
    }

    let mut table = output::table(&rows);
    let unlisted = view.rows.len() - rows.len();
    if unlisted > 0 {
        table += &format!("and {unlisted} more; `--json` has them all");
    }
    table
}

fn describe_row(view: &View, live: &LiveStatus, row: &Row) -> String {
    let mut notes = Vec::new();
    if let Some(job) = row.job {
        if row.state.is_final() {
            notes.extend(ReviewState::of(job).map(|review| review.to_string()));
            notes.extend(describe::effort(job));
        }
        for (task, attempt) in job.running() {
            notes.push(time::format_duration(time::between(
                attempt.started,
                view.context.now,
            )));
            if let Some(remote) = &attempt.start.remote {
                notes.push(format!("on {}", remote.machine));
            }
            notes.extend(
                live.activities
                    .get(&(row.item.key.clone(), task.clone()))
                    .cloned(),
            );
        }
    }
    notes.extend(view.reason(row));

    let title = text::truncate(&text::one_line(&row.item.title), MAX_TITLE_CHARS);
    if notes.is_empty() {
        return title;
    }
    let notes = text::truncate(&text::one_line(&notes.join("; ")), MAX_NOTES_CHARS);
    format!("{title} ({notes})")
}
