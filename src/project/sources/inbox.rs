//! The inbox as a source: one markdown file with an entry for each item.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use super::{FileContents, FileFinder, FoundFiles, Removal, Source, SourceEditor, is_unarchived};
use crate::base::error::{Error, Result};
use crate::base::limits::MAX_INBOX_BYTES;
use crate::fs::rewrite::{IfMissing, Rewriter};
use crate::model::history::{History, Job};
use crate::model::project::Project;
use crate::model::stored::{Item, Key, Origin};
use crate::schedule::identity::{self, Identity};
use crate::source::inbox::{self as markdown, NewEntry};
use crate::source::size_guard;

pub(super) struct Inbox;

impl Source for Inbox {
    fn max_bytes(&self) -> u64 {
        MAX_INBOX_BYTES
    }

    fn item_is_whole_file(&self) -> bool {
        false
    }

    fn finder(&self, project: &Project) -> Result<Box<dyn FileFinder>> {
        let path = project.config.inbox.clone();
        Ok(Box::new(InboxFinder { path }))
    }

    fn read(&self, project: &Project, path: &str, text: &str) -> FileContents {
        let parsed = markdown::read(path, text, &project.config);
        FileContents {
            items: parsed.items.into_iter().map(Arc::new).collect(),
            invalid: parsed.invalid.into_iter().map(Arc::new).collect(),
            malformed: parsed.unreadable,
            sections: parsed.sections,
            diagnostics: parsed.problems,
            is_incomplete: parsed.is_refused || parsed.has_conflict,
            ..FileContents::default()
        }
    }

    fn remove(
        &self,
        project: &Project,
        jobs: &[Arc<Job>],
        editor: &mut dyn SourceEditor,
    ) -> Removal {
        let mut removal = Removal::default();
        let mut to_remove = HashSet::new();

        for job in jobs.iter().filter(|job| job.item.origin == Origin::Entry) {
            if is_unarchived(job) {
                // The entry was already deleted. If it is back, the user has queued it again.
                removal.keys.push(job.item.key.clone());
            } else {
                to_remove.insert(job.item.key.clone());
            }
        }
        if to_remove.is_empty() {
            return removal;
        }

        match remove_entries(project, editor, &to_remove) {
            Ok(()) => removal.keys.extend(to_remove),
            Err(error) => removal.errors.push(Error::refused(format!(
                "finished entries cannot be taken out of the inbox: {error}"
            ))),
        }
        removal
    }

    fn restore(
        &self,
        project: &Project,
        history: &History,
        rewriter: &Rewriter,
        old: &Item,
        must_wait: &dyn Fn(&Key) -> bool,
    ) -> Result<Option<Arc<Item>>> {
        let entry = NewEntry::from_item(old);
        if let Err(error) = entry.validated() {
            return Err(Error::refused(format!(
                "“{}” must be pasted into the inbox and fixed there: {error}",
                old.title
            )));
        }
        if must_wait(&old.key) {
            return Ok(None);
        }

        let appended = append(project, history, rewriter, &entry, must_wait)?;
        Ok(appended.map(|appended| appended.item))
    }
}

/// The result of [`append`].
pub struct Appended {
    pub item: Arc<Item>,
    /// It is false if the inbox already had the entry.
    pub changed: bool,
}

/// Appends `entry` to the inbox, unless one that says the same is there.
///
/// Returns `None`, and changes nothing, if `must_wait` is true of the entry's key.
pub fn append(
    project: &Project,
    history: &History,
    rewriter: &Rewriter,
    entry: &NewEntry,
    must_wait: &dyn Fn(&Key) -> bool,
) -> Result<Option<Appended>> {
    let config = &project.config;

    // The rewriter calls this again if the user saves meanwhile, and the last call counts.
    let mut appended_item = None;
    let mut change = |text: &str| {
        size_guard::check(&config.inbox, text).map_err(Error::refused)?;
        let (new_text, item) = markdown::append(text, entry, config).map_err(Error::refused)?;
        let (item, is_duplicate) = identify_appended(project, history, &new_text, item);
        if must_wait(&item.key) {
            appended_item = None;
            return Ok(None);
        }
        appended_item = Some(item);
        Ok((new_text != text && !is_duplicate).then_some(new_text))
    };
    let outcome = rewriter.edit(
        &config.inbox,
        MAX_INBOX_BYTES,
        IfMissing::Create,
        &mut change,
    )?;

    Ok(appended_item.map(|item| Appended {
        item,
        changed: outcome.changed,
    }))
}

/// The item that `appended` is in the inbox `text`, and whether another entry is that item too.
fn identify_appended(
    project: &Project,
    history: &History,
    text: &str,
    appended: Item,
) -> (Arc<Item>, bool) {
    let identities = identify_entries(project, history, text);
    let Some((_, identity)) = identities
        .iter()
        .find(|(written, _)| written.line == appended.line)
    else {
        let source = project.config.inbox.clone();
        return (Arc::new(Item { source, ..appended }), false);
    };

    let mut same = identities
        .iter()
        .filter(|(_, other)| other.item.key == identity.item.key);
    (Arc::clone(&identity.item), same.nth(1).is_some())
}

/// Each entry of the inbox `text` as it is written, with the item that it is.
fn identify_entries(
    project: &Project,
    history: &History,
    text: &str,
) -> Vec<(Arc<Item>, Identity)> {
    let contents = Inbox.read(project, &project.config.inbox, text);
    let items: Vec<_> = contents.all_items().cloned().collect();
    let identities = identity::identify(&items, &contents.sections, &|_| false, history);
    items.into_iter().zip(identities).collect()
}

fn remove_entries(project: &Project, editor: &dyn SourceEditor, keys: &HashSet<Key>) -> Result<()> {
    let config = &project.config;
    let mut change = |text: &str| {
        size_guard::check(&config.inbox, text).map_err(Error::refused)?;
        let written_keys = identify_entries(project, editor.history(), text)
            .into_iter()
            .filter(|(_, identity)| keys.contains(&identity.item.key))
            // Words that were saved since the job was archived are in no archive.
            .filter(|(_, identity)| !identity.has_new_words)
            .map(|(written, _)| written.key.clone())
            .collect();
        let new_text = markdown::remove(text, &written_keys, config);
        Ok((new_text != text).then_some(new_text))
    };
    editor
        .rewriter()
        .edit(&config.inbox, MAX_INBOX_BYTES, IfMissing::Skip, &mut change)?;
    Ok(())
}

/// Finds the one configured file, whether or not it exists.
struct InboxFinder {
    path: String,
}

impl FileFinder for InboxFinder {
    fn find(&self) -> FoundFiles {
        FoundFiles {
            paths: [self.path.clone()].into(),
            unreadable_dirs: Vec::new(),
        }
    }

    fn matches(&self, path: &str) -> bool {
        path == self.path
    }

    fn dirs(&self) -> Vec<PathBuf> {
        Vec::new()
    }
}
