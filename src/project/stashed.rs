//! Finds the finished items that a git stash holds.
//!
//! `git stash pop` puts such an item back, which looks like the user's request to run it again. By
//! then git has dropped the stash, so the fact is established when the item is archived.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use super::sources;
use crate::base::error::Result;
use crate::base::time;
use crate::git::{Repo, Stash};
use crate::model::fingerprint::Fingerprint;
use crate::model::history::Job;
use crate::model::project::Project;
use crate::model::stored::{Item, Key, State};

/// A job may be opened for this long after a stash has taken its item away.
const OPENING_LAG: Duration = Duration::from_secs(10);

/// The keys of those `jobs` that would run again, and that a stash would bring back.
pub fn find(project: &Project, jobs: &[Arc<Job>]) -> Result<Vec<Key>> {
    let jobs: Vec<_> = jobs.iter().filter(|job| runs_on_return(job)).collect();
    if jobs.is_empty() {
        return Ok(Vec::new());
    }
    let Some(repo) = Repo::discover(&project.root, &project.config.git)? else {
        return Ok(Vec::new());
    };

    let mut keys = Vec::new();
    for stash in repo.stashes()? {
        let mut added_by_file = HashMap::new();
        for job in &jobs {
            let item = &job.item;
            if time::saturating_add(stash.at, OPENING_LAG) < job.created {
                continue;
            }

            if !added_by_file.contains_key(&item.source) {
                added_by_file.insert(&item.source, added_items(&repo, project, &stash, item)?);
            }
            if added_by_file[&item.source].contains(&identity(item)) {
                keys.push(item.key.clone());
            }
        }
    }
    Ok(keys)
}

/// A job that was withdrawn has no result, so it is right that it runs when its text is back.
fn runs_on_return(job: &Job) -> bool {
    job.outcome().is_some_and(|outcome| {
        !outcome.unarchived && (outcome.state != State::Completed || job.item.repeats())
    })
}

/// What tells an item from the others of its file, however the file is formatted.
#[derive(PartialEq)]
enum Identity {
    Entry(Fingerprint),
    Design(Key),
}

fn identity(item: &Item) -> Identity {
    if item.is_design() {
        Identity::Design(item.written_key())
    } else {
        Identity::Entry(Fingerprint::of(item))
    }
}

/// The items that `stash` adds to the file that holds `item`.
fn added_items(
    repo: &Repo,
    project: &Project,
    stash: &Stash,
    item: &Item,
) -> Result<Vec<Identity>> {
    let source = sources::source_of(item);
    let read = |commit: &str| -> Result<Vec<Identity>> {
        let text = repo.text_at(commit, &item.source, source.max_bytes() as usize)?;
        let contents = source.read(project, &item.source, &text.unwrap_or_default());
        Ok(contents.items.iter().map(|item| identity(item)).collect())
    };

    let before = read(&stash.base)?;
    let mut added = Vec::new();
    for commit in &stash.contents {
        added.extend(read(commit)?);
    }
    added.retain(|identity| !before.contains(identity));
    Ok(added)
}
