//! What fbatch saw of a result, in phrases that are put on one line.

use super::writer::{Writer, escape};
use super::{Edition, evidence};
use crate::base::text;
use crate::model::history::{Attempt, Job};
use crate::model::layout::OUTPUT;
use crate::model::project::Project;
use crate::model::stored::{Artifact, Branch, Decision};
use crate::report::summary::{ItemResult, Summary};
use crate::report::{Spend, describe};

const MAX_ARTIFACTS_LINKED: usize = 6;
const MAX_EARLIER_ATTEMPTS_NAMED: usize = 4;

/// A result's counts, files, branches, effort and evidence, without what the page says elsewhere.
pub fn of(out: &Writer, result: &ItemResult, summary: &Summary, edition: Edition) -> Vec<String> {
    let ItemResult { job, outcome } = result;
    let is_record = edition == Edition::RunRecord;
    let has_row = !is_record && summary.overview.lists(job);

    let mut facts: Vec<_> = outcome.facts.iter().map(|fact| escape(fact)).collect();
    facts.extend(file_links(out, result));

    // A Review's boxes name the branches that wait.
    let waiting = job.undecided_branches();
    let branches = job.branches();
    let shows_size = !has_row || branches.len() > 1;
    for branch in branches {
        if is_record || !waiting.contains(&branch) {
            let project = summary.view.context.project;
            facts.push(describe_branch(job, branch, shows_size, project));
        }
    }

    let cost_in_row = Spend::of(job.attempts()).describe().filter(|_| has_row);
    let effort = describe::effort(job).into_iter();
    facts.extend(effort.filter(|phrase| Some(phrase) != cost_in_row.as_ref()));
    facts.extend(evidence::phrases(result));

    if !outcome.cause.is_empty()
        && let Some(attempts) = describe_attempts(&describe::worker_calls(job), &outcome.cause)
    {
        facts.push(attempts);
        facts.push(format!("`fbatch logs {}`", job.item.key));
    }
    facts
}

/// Says how often a failed job's worker was called, and how the calls ended. The page already has
/// the job's `cause`, so that is not repeated.
fn describe_attempts(calls: &[&Attempt], cause: &str) -> Option<String> {
    let (last, earlier) = calls.split_last()?;
    let worker = text::escape_markdown(&last.start.worker);
    let attempts = format!("{} with {worker}", text::pluralize(calls.len(), "attempt"));
    if earlier.is_empty() {
        return Some(attempts);
    }

    // The cause of a failed revision starts with its number.
    let ends_alike = |call: &Attempt| {
        let failure = call.result().and_then(|result| result.verdict.failure());
        failure.is_some_and(|failure| cause == failure || cause.ends_with(&format!(": {failure}")))
    };
    if calls.iter().all(|call| ends_alike(call)) {
        return Some(format!("{attempts}, all ending alike"));
    }

    let (which, listed) = if ends_alike(last) {
        ("earlier", earlier)
    } else {
        ("of those", calls)
    };
    let endings = listed.iter().map(|call| {
        if ends_alike(call) {
            "failed alike".to_owned()
        } else {
            escape(&describe::attempt_end(call))
        }
    });
    Some(format!("{attempts}; {which}, {}", count_endings(endings)))
}

/// Names each distinct ending once, with how often it came.
fn count_endings(endings: impl Iterator<Item = String>) -> String {
    let mut counts: Vec<(String, usize)> = Vec::new();
    for ending in endings {
        match counts.iter_mut().find(|(known, _)| *known == ending) {
            Some((_, count)) => *count += 1,
            None => counts.push((ending, 1)),
        }
    }

    let phrases = counts.into_iter().map(|(ending, count)| match count {
        1 => format!("one {ending}"),
        _ => format!("{count} {ending}"),
    });
    text::list_up_to(phrases, MAX_EARLIER_ATTEMPTS_NAMED)
}

/// Links to a job's main page and its artifacts.
fn file_links(out: &Writer, result: &ItemResult) -> Vec<String> {
    let ItemResult { job, outcome } = result;
    let Some(setup) = &job.setup else {
        return Vec::new();
    };
    let dir = &setup.folder;
    let artifacts = job.artifacts();
    let mut links = Vec::new();

    if let Some(page) = &outcome.page {
        let is_artifact = artifacts.iter().any(|artifact| artifact.path == *page);
        let is_empty = page == OUTPUT
            && job
                .results()
                .last()
                .is_some_and(|last| last.output_is_empty);
        if !is_artifact && !is_empty {
            links.push(out.link(page, &format!("{dir}/{page}")));
        }
    }

    // The oversized ones come first, and all are named, since no commit holds them.
    let oversized = artifacts
        .iter()
        .filter(|artifact| artifact.oversized)
        .count();
    let max_linked = oversized.max(MAX_ARTIFACTS_LINKED);
    for artifact in artifacts.iter().take(max_linked) {
        links.push(artifact_link(out, dir, artifact));
    }
    if artifacts.len() > max_linked {
        links.push(out.link("more files", dir));
    }
    links
}

fn artifact_link(out: &Writer, job_dir: &str, artifact: &Artifact) -> String {
    let link = out.link(&artifact.path, &format!("{job_dir}/{}", artifact.path));
    if !artifact.oversized {
        return link;
    }

    let megabytes = artifact.bytes as f64 / f64::from(1 << 20);
    format!("{link} ({megabytes:.1} MB, too large to commit)")
}

/// A branch, its size and what has become of it.
fn describe_branch(job: &Job, branch: &Branch, shows_size: bool, project: &Project) -> String {
    let mut description = format!("branch {}", text::code_span(&branch.name));
    if shows_size {
        description += &format!(" ({})", describe::diffstat(branch));
    }

    match job.decision(branch) {
        None | Some(Decision::Stopped { .. }) => description,
        Some(decision) => {
            let decision = describe::branch_decision(branch, decision, project);
            format!("{description}, {}", escape(&decision))
        }
    }
}
