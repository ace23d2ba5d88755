//! Finds the items that are in their source only because git has brought an old version back.
//!
//! A failed entry, a `repeat` entry and a design's `next_action` run again when the user puts them
//! back. Checking out an older branch puts them back too. The two differ in their history: after
//! a checkout, the commit that archived the item is in the repository, but not behind HEAD.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::sources;
use crate::base::diagnostic::Diagnostic;
use crate::base::error::{LogErr, Result};
use crate::git::{Commits, Repo};
use crate::ledger::Ledger;
use crate::model::history::History;
use crate::model::project::Project;
use crate::model::stored::{Item, Key, State};
use crate::report::markdown;
use crate::schedule::Queue;

/// How much earlier than its job's end a commit may be dated, by another machine's clock.
const MAX_CLOCK_SKEW: Duration = Duration::from_secs(24 * 3600);

/// What git said of each item that has returned, for as long as it stays in its source.
#[derive(Default)]
pub struct RewoundItems {
    is_rewound: HashMap<Key, bool>,
}

impl RewoundItems {
    /// Takes the items that git has brought back out of `queue`, and adds a warning for each.
    pub fn hold_back(&mut self, queue: &mut Queue, project: &Project, history: &History) {
        let mut known = std::mem::take(&mut self.is_rewound);
        let mut unknown = Vec::new();
        for item in &queue.items {
            if would_run_again(item, queue, history) {
                match known.remove_entry(&item.key) {
                    Some(entry) => self.is_rewound.extend([entry]),
                    None => unknown.push(Arc::clone(item)),
                }
            }
        }

        if !unknown.is_empty() {
            let found = find_rewound(&unknown, project, history).log_err();
            let found = found.unwrap_or_default();
            for item in unknown {
                let is_rewound = found.contains(&item.key);
                self.is_rewound.insert(item.key.clone(), is_rewound);
            }
        }

        let is_rewound = |item: &mut Arc<Item>| self.is_rewound.get(&item.key) == Some(&true);
        let warnings = queue.items.extract_if(.., is_rewound).map(warning);
        queue.diagnostics.extend(warnings);
    }
}

fn would_run_again(item: &Item, queue: &Queue, history: &History) -> bool {
    let Some(state) = history.final_state(&item.key) else {
        return false;
    };
    let job = history.job(&item.key);
    (state != State::Completed || item.repeats())
        && !job.is_some_and(|job| queue.is_being_archived(job))
}

fn find_rewound(items: &[Arc<Item>], project: &Project, history: &History) -> Result<HashSet<Key>> {
    let mut rewound = HashSet::new();
    let Some(repo) = Repo::discover(&project.root, &project.config.git)? else {
        return Ok(rewound);
    };
    repo.wait_for_command();

    let archives = [project.completed_file(), project.failed_file()];
    let elsewhere = repo.patches(Commits::OutsideHead, &archives)?;
    if elsewhere.is_empty() {
        return Ok(rewound);
    }

    let mut suspects = Vec::new();
    let mut first_end = Timestamp::MAX;
    for item in items {
        if let Some(job) = Ledger::load_job(&project.state_dir(), history, &item.key)?
            && let Some(end) = &job.end
            && let Some(entry) = markdown::archive_entry(&job, project)
            && elsewhere.contains(&entry.signature)
        {
            first_end = first_end.min(end.at);
            suspects.push((item, entry.signature));
        }
    }
    if suspects.is_empty() {
        return Ok(rewound);
    }

    // A rebase leaves one copy of a commit in the reflog, and another behind HEAD.
    let since = first_end.min(Timestamp::now()) - MAX_CLOCK_SKEW;
    let in_head = repo.patches(Commits::InHeadSince(since), &archives)?;
    suspects.retain(|(_, signature)| !in_head.contains(signature));

    // What HEAD does not hold, the user has typed since.
    let mut committed = HashMap::new();
    for (item, _) in suspects {
        if !committed.contains_key(&item.source) {
            committed.insert(&item.source, committed_items(&repo, project, item)?);
        }
        // A reworded item keeps its earlier key, so the words are compared.
        let is_same = |other: &Arc<Item>| other.title == item.title && other.text == item.text;
        if committed[&item.source].iter().any(is_same) {
            rewound.insert(item.key.clone());
        }
    }
    Ok(rewound)
}

/// The items in HEAD's version of the file that holds `item`.
fn committed_items(repo: &Repo, project: &Project, item: &Item) -> Result<Vec<Arc<Item>>> {
    let source = sources::source_of(item);
    let text = repo.committed_text(&item.source, source.max_bytes() as usize)?;
    let contents = source.read(project, &item.source, &text.unwrap_or_default());
    Ok(contents.items)
}

fn warning(item: Arc<Item>) -> Diagnostic {
    Diagnostic::warning(
        &item.source,
        item.line,
        format!(
            "“{}” has run already, and is back only because git has an older version checked out",
            item.title
        ),
        format!("`fbatch retry {}` runs it again", item.id()),
    )
}
