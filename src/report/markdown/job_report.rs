//! A job's `REPORT.md`: a comparison of its iterations, or what became of each of its files.

use std::collections::BTreeMap;
use std::time::Duration;

use super::writer::{Writer, escape, link};
use crate::base::{text, time};
use crate::model::history::Job;
use crate::model::stored::{JobSetup, Matched, Plan};
use crate::recipe::compare::{self, Comparison, Point};
use crate::recipe::each;
use crate::report::iterations::IterationState;
use crate::schedule::budget::dollars;

const MIN_COMPARED: usize = 2;
const MAX_SHARED_POINTS: usize = 30;
const MAX_UNIQUE_POINTS: usize = 10;
/// With more iterations than this, a table of all pairs cannot be read.
const MAX_SIMILARITY_COLUMNS: usize = 12;
const MAX_FILES_LINKED: usize = 6;
const MAX_MESSAGE_CHARS: usize = 200;
const MAX_CHANGES_CHARS: usize = 600;
const MAX_SYNTHESIS_CHARS: usize = 20_000;

/// An iteration, with what was found in its directory.
pub struct IterationOutput<'a> {
    pub iteration: IterationState<'a>,
    /// Its files, from its own directory.
    pub files: Vec<String>,
    /// The sentences of its documents. Only those of a completed iteration are compared.
    pub sentences: Vec<String>,
}

/// What a worker wrote to sum up all iterations.
pub struct Synthesis {
    /// From the job's directory.
    pub path: String,
    pub text: String,
}

/// Renders the report of a job with iterations.
pub fn iterations_report(
    job: &Job,
    setup: &JobSetup,
    outputs: &[IterationOutput],
    synthesis: Option<&Synthesis>,
) -> String {
    let completed: Vec<_> = outputs
        .iter()
        .filter(|output| output.iteration.steps.is_completed())
        .collect();

    let mut out = start_report(job);
    let total = text::pluralize(outputs.len(), "iteration");
    out.block(&format!(
        "{} of {total} completed, in run {}.",
        completed.len(),
        setup.run
    ));
    out.line("| Iteration | Status | Time | Cost | Artifacts |");
    out.line("|---|---|---|---|---|");
    for output in outputs {
        out.line(&iteration_row(output));
    }

    if completed.len() < MIN_COMPARED {
        out.block("A comparison needs two completed iterations.");
        return out.take();
    }

    write_comparison(&mut out, &completed);
    write_spread(&mut out, &completed);
    if let Some(Synthesis { path, text }) = synthesis {
        out.block("## Synthesis");
        out.block(&format!(
            "In the worker's words, from {}:",
            link(path, path)
        ));
        out.block(&text::code_block(
            &text::truncate(text, MAX_SYNTHESIS_CHARS),
            2,
        ));
    }
    out.block("## Method");
    out.block(compare::METHOD);
    out.take()
}

fn start_report(job: &Job) -> Writer {
    let mut out = Writer::keeping_comments();
    out.block(&format!("# {}", text::escape_markdown(&job.item.title)));

    let cause = job
        .outcome()
        .map_or_else(String::new, |outcome| escape(&outcome.cause));
    if !cause.is_empty() {
        out.block(&format!("**It did not complete:** {cause}"));
    }
    out
}

fn iteration_row(output: &IterationOutput) -> String {
    let iteration = &output.iteration;
    let dir = iteration.dir();
    let page = iteration
        .steps
        .outcome()
        .and_then(|outcome| outcome.page.as_ref());
    let number = link(&iteration.number.to_string(), page.unwrap_or(&dir));

    let mut status = iteration.status();
    if !iteration.message.is_empty() {
        status += ": ";
        status += &text::truncate(&iteration.message, MAX_MESSAGE_CHARS);
    }
    let status = text::escape_markdown(&status);

    let time = time::format_duration(iteration.steps.elapsed());
    let cost = iteration.spend().table_cell();
    let links = output
        .files
        .iter()
        .map(|file| link(file, &format!("{dir}/{file}")));
    let files = text::list_up_to(links, MAX_FILES_LINKED);
    format!("| {number} | {status} | {time} | {cost} | {files} |")
}

fn write_comparison(out: &mut Writer, completed: &[&IterationOutput]) {
    let sentences: Vec<_> = completed
        .iter()
        .map(|output| output.sentences.clone())
        .collect();
    let comparison = Comparison::new(&sentences);
    if comparison.points.is_empty() {
        out.block("The iterations wrote no sentences to compare.");
        return;
    }

    let shared = comparison.shared_points();
    if let Some((index, points_made)) = comparison.most_representative() {
        let iteration = &completed[index].iteration;
        let link = link(&format!("Iteration {}", iteration.number), &iteration.dir());
        let points = text::pluralize(shared.len(), "shared point");
        let similarity = percent(comparison.mean_similarity(index));
        out.block("## Read first");
        out.block(&format!(
            "{link}. It makes {points_made} of {points}, and its mean similarity to the others is \
             {similarity}."
        ));
    }

    out.block("## Points that most iterations share");
    if shared.is_empty() {
        out.block("None.");
    }
    write_points(out, &shared, MAX_SHARED_POINTS, completed.len());

    let numbers: Vec<_> = completed
        .iter()
        .map(|output| output.iteration.number)
        .collect();
    write_unique_points(out, &comparison, &numbers);
    write_similarity(out, &comparison, &numbers);
}

/// Lists up to `max` points, each with how many of the `compared` iterations make it.
fn write_points(out: &mut Writer, points: &[&Point], max: usize, compared: usize) {
    for point in points.iter().take(max) {
        let text = text::escape_markdown(&point.text);
        match point.authors.len() {
            1 => out.bullet(&text),
            authors => out.bullet(&format!("{text} ({authors} of {compared})")),
        }
    }
    if points.len() > max {
        out.bullet(&format!("and {} more", points.len() - max));
    }
}

/// `numbers` are those of the iterations that were compared.
fn write_unique_points(out: &mut Writer, comparison: &Comparison, numbers: &[u32]) {
    out.block("## Points unique to one");

    let mut found_any = false;
    for (index, number) in numbers.iter().enumerate() {
        let points = comparison.unique_points(index);
        if !points.is_empty() {
            out.heading(&format!("Iteration {number}"));
            write_points(out, &points, MAX_UNIQUE_POINTS, numbers.len());
            found_any = true;
        }
    }
    if !found_any {
        out.block("None.");
    }
}

/// `numbers` are those of the iterations that were compared.
fn write_similarity(out: &mut Writer, comparison: &Comparison, numbers: &[u32]) {
    let columns = if numbers.len() <= MAX_SIMILARITY_COLUMNS {
        numbers
    } else {
        &[]
    };
    let headers: String = columns
        .iter()
        .map(|number| format!(" {number} |"))
        .collect();
    out.block("## Similarity");
    out.line(&format!("| Iteration |{headers} Mean |"));
    out.line(&format!("|{}", "---|".repeat(columns.len() + 2)));

    for (row, number) in numbers.iter().enumerate() {
        let mut line = format!("| {number} |");
        for column in 0..columns.len() {
            if column != row {
                line += &format!(" {}", percent(comparison.similarity(row, column)));
            }
            line += " |";
        }
        out.line(&format!(
            "{line} {} |",
            percent(comparison.mean_similarity(row))
        ));
    }
}

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

fn write_spread(out: &mut Writer, completed: &[&IterationOutput]) {
    let iterations = || completed.iter().map(|output| &output.iteration);
    let seconds = iterations().map(|iteration| iteration.steps.elapsed().as_secs_f64());
    let costs = iterations().filter_map(|iteration| iteration.spend().usd());

    out.block("## Spread");
    out.line("| Of those completed | Least | Median | Most |");
    out.line("|---|---|---|---|");
    if let Some(spread) = min_median_max(seconds.collect()) {
        let cells = spread.map(|seconds| time::format_duration(Duration::from_secs_f64(seconds)));
        out.line(&format!("| Time | {} |", cells.join(" | ")));
    }
    if let Some(spread) = min_median_max(costs.collect()) {
        out.line(&format!("| Cost | {} |", spread.map(dollars).join(" | ")));
    }
}

fn min_median_max(mut values: Vec<f64>) -> Option<[f64; 3]> {
    values.sort_by(f64::total_cmp);
    let min = *values.first()?;
    let max = *values.last()?;
    let median = f64::midpoint(values[(values.len() - 1) / 2], values[values.len() / 2]);
    Some([min, median, max])
}

/// Renders the report of a job with the `each` option, which has a row for every file.
pub fn files_report(job: &Job, plan: &Plan, matched: &Matched) -> String {
    let progress = each::file_progress(job, plan, matched);
    let mut out = start_report(job);
    for fact in each::facts(job, &progress, matched.files.len()) {
        out.bullet(&escape(&fact));
    }

    let mut changes = BTreeMap::<&str, Vec<&str>>::new();
    for change in job.results().flat_map(|result| &result.report.changes) {
        changes
            .entry(&change.file)
            .or_default()
            .push(&change.change);
    }

    let mut rows = Vec::new();
    for (index, file) in matched.files.iter().enumerate() {
        let result = match progress.failed.get(&index) {
            Some(reason) => format!("not processed: {reason}"),
            None if progress.processed.contains(&index) => "processed".to_owned(),
            None => "not reached".to_owned(),
        };
        rows.push((file.as_str(), result));
    }
    for file in changes.keys() {
        if matched
            .files
            .binary_search_by(|other| other.as_str().cmp(file))
            .is_err()
        {
            rows.push((file, "not among those that matched".to_owned()));
        }
    }

    let uncommitted = each::uncommitted_files(job);
    out.end_block();
    out.line("| File | Result | Changes, in the worker's words |");
    out.line("|---|---|---|");
    for (file, mut result) in rows {
        if let Some(reason) = uncommitted.get(file) {
            result += &format!("; not committed, as {reason}");
        }
        let changes = changes
            .get(file)
            .map_or_else(String::new, |all| all.join("; "));
        let changes = text::truncate(&changes, MAX_CHANGES_CHARS);
        let cells = [file, &result, &changes].map(text::escape_markdown);
        out.line(&format!("| {} |", cells.join(" | ")));
    }
    out.take()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_of_an_even_count_is_between_the_middle_two() {
        assert_eq!(
            min_median_max(vec![9.0, 1.0, 2.0, 4.0]),
            Some([1.0, 3.0, 9.0])
        );
        assert_eq!(min_median_max(vec![5.0]), Some([5.0, 5.0, 5.0]));
        assert_eq!(min_median_max(Vec::new()), None);
    }
}
