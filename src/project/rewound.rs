//! Finds the items that are in their source only because git has brought an old version back.
//!
//! A failed entry, a `repeat` entry and a design's `next_action` run again when the user puts them
//! back. A checkout, a stash or a reset puts them back too. The two differ in their history: what
//! git brings back is in HEAD, from a commit that was made before the item was archived, or was
//! [in a stash](super::stashed) at that time.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::slice;
use std::sync::Arc;
use std::time::Duration;

use super::sources;
use crate::base::diagnostic::Diagnostic;
use crate::base::error::{LogErr, Result};
use crate::base::time;
use crate::fs::document;
use crate::git::{LineOrigin, Repo};
use crate::ledger::Ledger;
use crate::model::history::{History, Job};
use crate::model::project::Project;
use crate::model::stored::{Item, Key, State};
use crate::report::markdown;
use crate::schedule::Queue;

/// A commit holds its files as they were up to this long before its time.
const COMMIT_LAG: Duration = Duration::from_secs(2);
const MAX_ARCHIVE_BYTES: usize = 1 << 30;

/// What git said of each item that has returned, for as long as it stays in its source.
#[derive(Default)]
pub struct RewoundItems {
    is_rewound: HashMap<Key, bool>,
    /// It has seen an earlier queue, so it sees each return as it happens.
    is_watching: bool,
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
            let found = find_rewound(&unknown, project, history, self.is_watching).log_err();
            let found = found.unwrap_or_default();

            // Git has answered for the files as they are now, and so not for an item that has gone.
            let gone = gone_since_read(&unknown, project);
            queue.items.retain(|item| !gone.contains(&item.key));
            for item in unknown.iter().filter(|item| !gone.contains(&item.key)) {
                let is_rewound = found.contains(&item.key);
                self.is_rewound.insert(item.key.clone(), is_rewound);
            }
        }

        self.is_watching = true;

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

fn find_rewound(
    items: &[Arc<Item>],
    project: &Project,
    history: &History,
    is_watching: bool,
) -> Result<HashSet<Key>> {
    let mut rewound = HashSet::new();
    let Some(repo) = Repo::discover(&project.root, &project.config.git)? else {
        return Ok(rewound);
    };
    repo.wait_for_command();

    let mut committed_files = HashMap::new();
    for item in items {
        let Some(job) = Ledger::load_job(&project.state_dir(), history, &item.key)? else {
            continue;
        };
        if job.was_stashed {
            rewound.insert(item.key.clone());
            continue;
        }

        if !committed_files.contains_key(&item.source) {
            committed_files.insert(&item.source, CommittedFile::read(&repo, project, item)?);
        }

        let Some(file) = &committed_files[&item.source] else {
            continue;
        };
        let origins = file.origins_of(item);
        if origins.is_empty() {
            continue;
        }

        // Until the removal is committed, HEAD also holds an item that the user has typed again.
        let is_removal_uncommitted =
            !project.config.git.commit || item.is_design() || (is_watching && !job.committed);
        let is_typed = file.is_modified && is_removal_uncommitted;
        if !is_typed && !is_any_after_archiving(&origins, &job, &repo, project)? {
            rewound.insert(item.key.clone());
        }
    }
    Ok(rewound)
}

fn gone_since_read(items: &[Arc<Item>], project: &Project) -> HashSet<Key> {
    let mut present_by_file = HashMap::new();
    let mut gone = HashSet::new();
    for item in items {
        let present = present_by_file
            .entry(&item.source)
            .or_insert_with(|| written_keys(project, item));
        if !present.contains(&item.written_key()) {
            gone.insert(item.key.clone());
        }
    }
    gone
}

/// The written keys of the items that the file of `item` now holds.
fn written_keys(project: &Project, item: &Item) -> HashSet<Key> {
    let source = sources::source_of(item);
    let text = document::read(&project.root, &item.source, source.max_bytes());
    let text = text.log_debug().flatten().unwrap_or_default();

    let items = source.read(project, &item.source, &text).items;
    items.iter().map(|item| item.written_key()).collect()
}

/// A source's file as HEAD has it.
struct CommittedFile {
    items: Vec<Arc<Item>>,
    origins: Vec<LineOrigin>,
    /// The file on disk is not as HEAD has it.
    is_modified: bool,
}

impl CommittedFile {
    /// Reads the file that holds `item`. Returns `None` if HEAD lacks it.
    fn read(repo: &Repo, project: &Project, item: &Item) -> Result<Option<Self>> {
        let source = sources::source_of(item);
        let path = &item.source;
        let Some(text) = repo.text_at("HEAD", path, source.max_bytes() as usize)? else {
            return Ok(None);
        };

        Ok(Some(Self {
            items: source.read(project, path, &text).items,
            origins: repo.blame(path)?,
            is_modified: !repo.uncommitted_among(slice::from_ref(path))?.is_empty(),
        }))
    }

    /// The commit that wrote an entry's title, or those that wrote a design. Empty if HEAD lacks
    /// the item.
    fn origins_of(&self, item: &Item) -> BTreeSet<&LineOrigin> {
        // A reworded item keeps its earlier key, so the words are compared.
        let is_same = |other: &&Arc<Item>| other.title == item.title && other.text == item.text;

        match self.items.iter().find(is_same) {
            None => BTreeSet::new(),
            Some(_) if item.is_design() => self.origins.iter().collect(),
            Some(entry) => self.origins.get(entry.line - 1).into_iter().collect(),
        }
    }
}

/// Whether any of these commits was made after `job` had left its source.
fn is_any_after_archiving(
    origins: &BTreeSet<&LineOrigin>,
    job: &Job,
    repo: &Repo,
    project: &Project,
) -> Result<bool> {
    let Some(first) = job.rounds().into_iter().next() else {
        return Ok(true);
    };
    let Some(entry) = markdown::archive_entry(job, &first, project) else {
        return Ok(true);
    };
    let archived_at = time::saturating_add(job.archived_at.unwrap_or(first.finished), COMMIT_LAG);
    if origins.iter().any(|origin| origin.at > archived_at) {
        return Ok(true);
    }

    // The times may be too close to tell, or from a wrong clock.
    let archive = match first.outcome.state {
        State::Completed => project.completed_file(),
        _ => project.failed_file(),
    };
    for origin in origins {
        let parent = format!("{}^", origin.commit);
        let archived_before = repo.text_at(&parent, &archive, MAX_ARCHIVE_BYTES)?;
        if archived_before.is_some_and(|text| text.contains(&entry.signature)) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn warning(item: Arc<Item>) -> Diagnostic {
    Diagnostic::warning(
        &item.source,
        item.line,
        format!(
            "“{}” has run already, and is back only because git has put an older version there",
            item.title
        ),
        format!("`fbatch retry {}` runs it again", item.id()),
    )
}
