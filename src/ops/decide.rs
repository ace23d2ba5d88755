//! Verdicts on branches, and promoted lessons.

use jiff::Timestamp;

use super::{receipt, refused};
use crate::base::error::{Error, Result};
use crate::base::{limits, text, time};
use crate::fs::lock::FileLock;
use crate::git::MergeOutcome;
use crate::model::history::Job;
use crate::model::stored::{Branch, Decision, Event, Key};
use crate::publish::{COMMIT_LOCK, Publisher};
use crate::report::{describe, lessons};
use crate::worker::merge;

fn job<'a>(records: &'a Publisher, key: &Key, round: u32) -> Result<&'a Job> {
    let found = records
        .ledger
        .history()
        .jobs()
        .find(|job| job.item.key == *key && job.number == round);
    found.ok_or_else(|| Error::Refused(format!("{key} has nothing left to decide")))
}

/// Accepts or rejects a branch. Returns the receipt, and whether it was done: a merge can be stopped.
pub fn decide(
    records: &mut Publisher,
    key: &Key,
    round: u32,
    branch: &Branch,
    accept: bool,
) -> Result<(String, bool)> {
    let project = &*records.project;
    let title = job(records, key, round)?.item.title.clone();
    let repo = records
        .repo()?
        .ok_or_else(|| Error::Refused("the project is no longer in a git repository".to_owned()))?;
    let history = records.ledger.history();
    let holds = |tip: &str, work: &Branch| repo.descends_from(tip, &work.tip).unwrap_or(false);
    let in_target = |work: &Branch| {
        holds(
            &branch
                .target
                .as_ref()
                .map_or("HEAD".to_owned(), |name| format!("refs/heads/{name}")),
            work,
        )
    };
    // A branch that started from other items' work brings that work along.
    let follows = !job(records, key, round)?.item.options.after.is_empty();
    let others = history
        .jobs()
        .filter(|other| follows && other.item.key != *key);
    let others =
        others.flat_map(|other| other.branches().into_iter().map(move |work| (other, work)));
    let carried: Vec<_> = others
        .filter(|(_, work)| holds(&branch.tip, work) && !in_target(work))
        .collect();
    let rejected = carried
        .iter()
        .find(|(other, work)| matches!(other.decision(work), Some(Decision::Rejected { .. })));
    let decision = match rejected {
        Some((other, _)) if accept => Decision::Stopped {
            reason: format!(
                "it holds the work of “{}”, which was rejected; reject it too, and `fbatch retry {key}` does it without",
                other.item.title
            ),
        },
        _ if accept || in_target(branch) => {
            let _turn = FileLock::wait(&project.state_dir(), COMMIT_LOCK)?;
            let merged = repo.merge(branch, &merge::merge_message(&title), None);
            merge::to_decision(
                merged.unwrap_or_else(|error| MergeOutcome::Stopped(error.to_string())),
            )
        }
        _ => Decision::Rejected {
            kept_as: repo.reject(branch)?,
            until: time::saturating_add(Timestamp::now(), project.config.disk.keep.0),
        },
    };
    let mut words = format!(
        "“{title}” was {}",
        describe::branch_decision(branch, &decision, project)
    );
    if matches!(decision, Decision::Merged { .. }) && !carried.is_empty() {
        let titles = carried
            .iter()
            .map(|(other, _)| format!("“{}”", other.item.title));
        words += &format!(
            ", with the work that it came after: {}",
            text::list_up_to(titles, 5)
        );
    }
    // A branch that is merged already cannot be rejected.
    let done = matches!(
        (&decision, accept),
        (Decision::Merged { .. }, true) | (Decision::Rejected { .. }, false)
    );
    let decided = Event::Decided {
        key: key.clone(),
        job_number: round,
        branch: branch.name.clone(),
        decision,
    };
    Ok((receipt(records, vec![decided], words)?, done))
}

pub fn dismiss(records: &mut Publisher, key: &Key, round: u32) -> Result<String> {
    let words = format!("Dismissed “{}”", job(records, key, round)?.item.title);
    receipt(
        records,
        vec![Event::Dismissed {
            key: key.clone(),
            job_number: round,
        }],
        words,
    )
}

/// Copies a lesson to the rules. `id` may be the start of its id.
pub fn promote(records: &mut Publisher, id: &str) -> Result<String> {
    let mut found = lessons::of_jobs(records.ledger.history().jobs());
    found.retain(|lesson| lesson.id.starts_with(id));
    let [lesson] = found.as_slice() else {
        return refused(format!(
            "no one lesson has the id `{id}`; `fbatch promote` lists them"
        ));
    };
    let rule = format!("- {}", text::escape_markdown_keeping_code(&lesson.text));
    let path = records.project.rules_file();
    let mut add = |old: &str| {
        let newline = if old.contains("\r\n") { "\r\n" } else { "\n" };
        let start = match old.trim_start_matches('\u{feff}') {
            "" => format!("# Rules{newline}{newline}"),
            text if text.ends_with('\n') => String::new(),
            _ => newline.to_owned(),
        };
        Ok(old
            .lines()
            .all(|line| line.trim() != rule)
            .then(|| format!("{old}{start}{rule}{newline}")))
    };
    records
        .rewriter
        .edit_generated(&path, limits::MAX_DESIGN_BYTES, &mut add)?;
    let words = format!("Promoted to {path}: {}", text::truncate(&lesson.text, 200));
    let promoted = Event::Promoted {
        lesson: lesson.id.clone(),
    };
    receipt(records, vec![promoted], words)
}
