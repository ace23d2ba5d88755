//! The pages in a job's own folder: `STATUS.json`, `REPORT.md` and each iteration's `metadata.json`.
//!
//! They are made anew from the ledger and the artifacts. A worker's words reach them only as text.

use std::fmt::Write as _;
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use crate::base::error::{IoContext, Result};
use crate::base::{limits, text, time};
use crate::fs::{document, lock, replace};
use crate::model::history::{Job, TaskState};
use crate::model::layout::{METADATA, OUTPUT};
use crate::model::project::Project;
use crate::model::stored::JobSetup;
use crate::project::each_files::{Matched, exists_without_links};
use crate::recipe::compare::{self, Comparison, Point};
use crate::recipe::iterations::{self, SYNTHESIS_TASK, Status};
use crate::recipe::steps::{self, StepSequence};
use crate::recipe::{Plan, REPORT_FILE, each};
use crate::report::describe::Spend;
use crate::schedule::budget::dollars;

const POINTS_SHOWN: usize = 30;
const UNIQUE_SHOWN: usize = 10;
/// With more iterations than this, a table of all pairs cannot be read.
const PAIRS_SHOWN: usize = 12;

/// Brings the `STATUS.json` of a job with iterations up to date.
pub fn write_status(project: &Project, job: &Job) -> Result<()> {
    let Some(place) = job
        .setup
        .as_ref()
        .filter(|place| place.plan.iterations.is_some())
    else {
        return Ok(());
    };
    let lanes = iterations::sequences(job, &place.plan);
    let status = Status::new(
        job,
        &place.plan,
        &lanes,
        project.config.concurrency,
        Timestamp::now(),
    );
    put_json(project, place, "STATUS.json", &status)
}

/// Writes the pages of a job that has ended, in whatever way.
pub fn write_final(project: &Project, job: &Job) -> Result<()> {
    let Some(place) = &job.setup else {
        return Ok(());
    };
    let report = match &place.plan.each {
        Some(matched) => files_report(job, &place.plan, matched),
        None if place.plan.iterations.is_some() => iterations_report(project, job, place)?,
        None => return Ok(()),
    };
    put(project, place, REPORT_FILE, &report)?;
    write_status(project, job)
}

fn put_json(project: &Project, place: &JobSetup, name: &str, value: &impl Serialize) -> Result<()> {
    put(
        project,
        place,
        name,
        &(serde_json::to_string_pretty(value).context("write", Path::new(name))? + "\n"),
    )
}

fn put(project: &Project, place: &JobSetup, name: &str, content: &str) -> Result<()> {
    lock::private_folder(&project.path(&project.run_dir(&place.run)))?;
    let path = project.path(&place.folder).join(name);
    // A worker may have left a link in place of its folder.
    if let Some(folder) = path.parent().filter(|folder| folder.is_symlink()) {
        std::fs::remove_file(folder).context("replace", folder)?;
    }
    replace::write(&project.state_dir(), &path, content.as_bytes()).map(drop)
}

/// The text of a file in `folder`; empty if it is absent, no text, or behind a link.
pub fn read(folder: &Path, name: &str) -> String {
    let text = exists_without_links(folder, name)
        .then(|| document::read(folder, name, limits::MAX_INBOX_BYTES).ok()?);
    text.flatten().unwrap_or_default()
}

/// The files of an iteration, from the job's folder.
fn files(folder: &Path, iteration: u32) -> Vec<String> {
    let own = folder.join(steps::iteration_dir(iteration));
    let walk = walkdir::WalkDir::new(&own)
        .follow_root_links(false)
        .sort_by_file_name()
        .into_iter()
        .flatten();
    let walk = walk.filter(|entry| entry.file_type().is_file());
    let walk = walk.filter(|entry| {
        [OUTPUT, METADATA]
            .iter()
            .all(|name| entry.path() != own.join(name))
    });
    walk.filter_map(|entry| Some(entry.path().strip_prefix(folder).ok()?.to_str()?.to_owned()))
        .collect()
}

/// What an iteration wrote for reading, as markdown: its documents, or else its answer. Drafts are left out.
pub fn documents(folder: &Path, iteration: u32, lane: &StepSequence) -> Vec<String> {
    let is_final =
        |name: &String| !name.contains("/round-") && !name.ends_with(&format!("/{OUTPUT}"));
    let markdown = |name: String| match name.rsplit_once('.')?.1 {
        "md" | "markdown" => Some(read(folder, &name)),
        "ipynb" => markdown_cells(&read(folder, &name)),
        _ => None,
    };
    let found: Vec<_> = files(folder, iteration)
        .into_iter()
        .filter(is_final)
        .filter_map(markdown)
        .take(50)
        .collect();
    let page = lane
        .outcome()
        .and_then(|outcome| outcome.page.as_ref())
        .filter(|_| found.is_empty());
    page.map_or(found, |page| vec![read(folder, page)])
}

fn markdown_cells(notebook: &str) -> Option<String> {
    let notebook: Value = serde_json::from_str(notebook).ok()?;
    let source = |cell: &Value| match &cell["source"] {
        Value::Array(lines) => lines.iter().filter_map(Value::as_str).collect(),
        whole => whole.as_str().unwrap_or_default().to_owned(),
    };
    let cells = notebook["cells"]
        .as_array()?
        .iter()
        .filter(|cell| cell["cell_type"] == "markdown");
    Some(cells.map(source).collect::<Vec<String>>().join("\n\n"))
}

fn link(label: &str, path: &str) -> String {
    format!(
        "[{}]({})",
        text::escape_markdown(label),
        text::link_target(path)
    )
}

fn heading(job: &Job) -> String {
    let cause = job
        .outcome()
        .map(|outcome| text::escape_markdown_keeping_code(&outcome.cause))
        .filter(|cause| !cause.is_empty());
    let cause = cause
        .map(|cause| format!("**It did not complete:** {cause}\n\n"))
        .unwrap_or_default();
    format!("# {}\n\n{cause}", text::escape_markdown(&job.item.title))
}

/// Also writes each iteration's `metadata.json`.
fn iterations_report(project: &Project, job: &Job, place: &JobSetup) -> Result<String> {
    let folder = project.path(&place.folder);
    let lanes = iterations::sequences(job, &place.plan);
    let status = Status::new(
        job,
        &place.plan,
        &lanes,
        project.config.concurrency,
        Timestamp::now(),
    );
    let mut out = heading(job);
    let done = status.progress.states.completed;
    let _ = writeln!(
        out,
        "{done} of {} completed, in run {}.\n",
        text::pluralize(lanes.len(), "iteration"),
        place.run
    );
    out += "| Iteration | Status | Time | Cost | Artifacts |\n|---|---|---|---|---|\n";
    for ((number, lane), row) in (1..).zip(&lanes).zip(&status.iterations_status) {
        let name = steps::iteration_dir(number);
        let files = files(&folder, number);
        let spend = Spend::of(lane.attempts.iter().copied());
        let short = |path: &'_ String| path[name.len() + 1..].to_owned();
        let metadata = json!({
            "iteration": number, "topic": job.item.title, "timestamp": row.timestamp, "status": row.status,
            "message": row.message, "artifacts": files.len(), "files": files.iter().map(short).collect::<Vec<_>>(),
            "elapsed_s": lane.elapsed().as_secs_f64(), "cost_usd": spend.usd(),
            "attempts": lane.attempts.iter().filter(|attempt| !attempt.start.builtin_step).count(),
        });
        put_json(project, place, &format!("{name}/{METADATA}"), &metadata)?;
        let page = lane.outcome().and_then(|outcome| outcome.page.as_ref());
        let _ = writeln!(
            out,
            "| {} | {} | {} | {} | {} |",
            link(&number.to_string(), page.unwrap_or(&name)),
            text::escape_markdown(&crate::recipe::join_non_empty(
                &[&row.status, &text::truncate(&row.message, 200)],
                ": "
            )),
            time::format_duration(lane.elapsed()),
            spend
                .describe()
                .unwrap_or_else(|| "none reported".to_owned()),
            text::list_up_to(files.iter().map(|path| link(&short(path), path)), 6),
        );
    }
    let completed: Vec<(u32, &StepSequence)> = (1..)
        .zip(&lanes)
        .filter(|(_, lane)| lane.is_completed())
        .collect();
    if completed.len() < 2 {
        return Ok(out + "\nA comparison needs two completed iterations.\n");
    }
    let points = |(number, lane): &(u32, &StepSequence)| {
        documents(&folder, *number, lane)
            .iter()
            .flat_map(|markdown| compare::sentences(markdown))
            .collect()
    };
    let comparison = Comparison::new(&completed.iter().map(points).collect::<Vec<_>>());
    if comparison.points.is_empty() {
        out += "\nThe iterations wrote no sentences to compare.\n";
    } else {
        out += &compared(
            &comparison,
            &completed
                .iter()
                .map(|(number, _)| *number)
                .collect::<Vec<_>>(),
        );
    }
    out += &spread(&completed);
    if matches!(job.task_state(SYNTHESIS_TASK), TaskState::Done(_)) {
        let path = format!("{SYNTHESIS_TASK}/{OUTPUT}");
        let words = text::code_block(&text::truncate(&read(&folder, &path), 20_000), 2);
        let _ = write!(
            out,
            "\n## Synthesis\n\nIn the worker's words, from {}:\n\n{words}",
            link(&path, &path)
        );
    }
    Ok(out + &format!("\n## Method\n\n{}\n", compare::METHOD))
}

/// `numbers` are the iterations that were compared.
fn compared(comparison: &Comparison, numbers: &[u32]) -> String {
    let list = |points: &[&Point], most: usize| {
        let line = |point: &&Point| match point.authors.len() {
            1 => format!("- {}\n", text::escape_markdown(&point.text)),
            makers => format!(
                "- {} ({makers} of {})\n",
                text::escape_markdown(&point.text),
                numbers.len()
            ),
        };
        let more = (points.len() > most).then(|| format!("- and {} more\n", points.len() - most));
        Some(
            points
                .iter()
                .take(most)
                .map(line)
                .chain(more)
                .collect::<String>(),
        )
        .filter(|list| !list.is_empty())
    };
    let mut out = String::new();
    let shared = comparison.shared_points();
    let percent = |share: f64| format!("{:.0}%", share * 100.0);
    if let Some((first, makes)) = comparison.most_representative() {
        let _ = write!(
            out,
            "\n## Read first\n\n{}. It makes {makes} of {}, and its mean similarity to the others is {}.\n",
            link(
                &format!("Iteration {}", numbers[first]),
                &steps::iteration_dir(numbers[first])
            ),
            text::pluralize(shared.len(), "shared point"),
            percent(comparison.mean_similarity(first)),
        );
    }
    out += "\n## Points that most iterations share\n\n";
    out += list(&shared, POINTS_SHOWN).as_deref().unwrap_or("None.\n");
    let unique = numbers.iter().enumerate().filter_map(|(place, number)| {
        Some(format!(
            "\n### Iteration {number}\n\n{}",
            list(&comparison.unique_points(place), UNIQUE_SHOWN)?
        ))
    });
    out += "\n## Points unique to one\n";
    out += &unique
        .reduce(|all, one| all + &one)
        .unwrap_or_else(|| "\nNone.\n".to_owned());
    let columns = if numbers.len() <= PAIRS_SHOWN {
        numbers
    } else {
        &[]
    };
    let head: String = columns
        .iter()
        .map(|number| format!(" {number} |"))
        .collect();
    let _ = writeln!(
        out,
        "\n## Similarity\n\n| Iteration |{head} Mean |\n|{}",
        "---|".repeat(columns.len() + 2)
    );
    for (one, number) in numbers.iter().enumerate() {
        let cell = |other| {
            if one == other {
                " |".to_owned()
            } else {
                format!(" {} |", percent(comparison.similarity(one, other)))
            }
        };
        let cells: String = (0..columns.len()).map(cell).collect();
        let _ = writeln!(
            out,
            "| {number} |{cells} {} |",
            percent(comparison.mean_similarity(one))
        );
    }
    out
}

fn spread(completed: &[(u32, &StepSequence)]) -> String {
    let row = |name: &str, mut values: Vec<f64>, show: &dyn Fn(f64) -> String| {
        values.sort_by(f64::total_cmp);
        let least = *values.first()?;
        let most = *values.last()?;
        let median = f64::midpoint(values[(values.len() - 1) / 2], values[values.len() / 2]);
        Some(format!(
            "| {name} | {} | {} | {} |\n",
            show(least),
            show(median),
            show(most)
        ))
    };
    let times = completed
        .iter()
        .map(|(_, lane)| lane.elapsed().as_secs_f64())
        .collect();
    let costs = completed
        .iter()
        .filter_map(|(_, lane)| Spend::of(lane.attempts.iter().copied()).usd())
        .collect();
    let rows = [
        row("Time", times, &|time| {
            time::format_duration(Duration::from_secs_f64(time))
        }),
        row("Cost", costs, &dollars),
    ];
    let head = "\n## Spread\n\n| Of those completed | Least | Median | Most |\n|---|---|---|---|\n";
    head.to_owned() + &rows.into_iter().flatten().collect::<String>()
}

fn files_report(job: &Job, plan: &Plan, matched: &Matched) -> String {
    let tally = each::file_progress(job, plan, matched);
    let uncommitted = each::uncommitted_files(job);
    let mut out = heading(job);
    for fact in each::facts(job, &tally, matched.files.len()) {
        let _ = writeln!(out, "- {}", text::escape_markdown_keeping_code(&fact));
    }
    let mut changes = std::collections::BTreeMap::<&str, Vec<&str>>::new();
    for change in job.results().flat_map(|ending| &ending.report.changes) {
        changes
            .entry(&change.file)
            .or_default()
            .push(&change.change);
    }
    let mut rows: Vec<(&str, String)> = Vec::new();
    for (file, name) in matched.files.iter().enumerate() {
        let result = match tally.failed.get(&file) {
            Some(why) => format!("not processed: {why}"),
            None if tally.processed.contains(&file) => "processed".to_owned(),
            None => "not reached".to_owned(),
        };
        rows.push((name, result));
    }
    let others = changes.keys().filter(|name| {
        matched
            .files
            .binary_search_by(|file| file.as_str().cmp(name))
            .is_err()
    });
    rows.extend(others.map(|name| (*name, "not among those that matched".to_owned())));
    out += "\n| File | Result | Changes, in the worker's words |\n|---|---|---|\n";
    for (name, result) in rows {
        let result = uncommitted
            .get(name)
            .map(|why| format!("{result}; not committed, as {why}"))
            .unwrap_or(result);
        let changes = text::truncate(
            &changes
                .get(name)
                .map(|all| all.join("; "))
                .unwrap_or_default(),
            600,
        );
        let _ = writeln!(
            out,
            "| {} | {} | {} |",
            text::escape_markdown(name),
            text::escape_markdown(&result),
            text::escape_markdown(&changes)
        );
    }
    out
}
