//! Appends to an archive, and puts back what git has taken out of it.
//!
//! While the file has the stamp with which fbatch left it, nothing is read. After another program
//! has changed it, the entries of its [journal](super::archive_journal) are looked for. Git can
//! only put an earlier version in its place. So a missing entry is *lost* if no later one is there,
//! the file is gone or is a version that git has stored, and no branch has ever held the entry. Any
//! other was pruned by the user, or is safe on another branch.

use std::collections::{HashMap, HashSet};
use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::Duration;

use jiff::SignedDuration;

use super::archive_journal::{ArchiveJournal, JournalEntry, KnownState};
use super::{Publisher, archive_file};
use crate::base::error::{Error, IoContext, LogErr, Result};
use crate::base::{encoding, poll, text};
use crate::fs::atomic::{AtomicWrite, Durability};
use crate::fs::stamp::FileStamp;
use crate::fs::{dir, document};
use crate::git::Repo;
use crate::model::layout;
use crate::report::markdown::ArchiveEntry;

/// How long to wait for a missing archive. A supervisor checks for deletions once a second.
const RESTORE_TIMEOUT: Duration = Duration::from_secs(3);
const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// How much older than an entry its commit may seem, if a clock was wrong.
const CLOCK_MARGIN: SignedDuration = SignedDuration::from_hours(48);
const MAX_TRIES: usize = 5;
/// Older ones hold nothing that the journal remembers.
const MAX_ROLLED_ARCHIVES: usize = 16;

/// One archive. Its user must hold the records lock.
pub(super) struct ArchiveGuard<'a> {
    publisher: &'a Publisher,
    /// Relative to the project root.
    name: &'a str,
    path: PathBuf,
    journal: ArchiveJournal,
    /// What has been repaired, for the summary.
    repairs: Vec<String>,
}

impl<'a> ArchiveGuard<'a> {
    pub fn new(publisher: &'a Publisher, name: &'a str) -> Self {
        let project = publisher.project();
        Self {
            publisher,
            name,
            path: project.path(name),
            journal: ArchiveJournal::new(project, name),
            repairs: Vec::new(),
        }
    }

    /// A sentence for each repair that was made.
    pub fn repairs(self) -> impl Iterator<Item = String> {
        self.repairs.into_iter()
    }

    /// Repairs the archive if need be, and appends those of `entries` that it lacks.
    ///
    /// If it is missing, `may_be_restored` says whether to wait for a supervisor to put it back. A
    /// new file would prevent that.
    pub fn append(
        &mut self,
        entries: &[ArchiveEntry],
        may_be_restored: impl FnOnce() -> bool,
    ) -> Result<()> {
        if entries.is_empty() && !self.path.is_file() && self.path.exists() {
            // Whatever is in the archive's place is refused once there is something to append.
            return Ok(());
        }
        let is_deleted = !self.path.exists() && self.known_state().is_none();
        if is_deleted && may_be_restored() {
            poll::until(RESTORE_TIMEOUT, POLL_INTERVAL, || self.path.exists());
        }

        for _ in 0..MAX_TRIES {
            let state = match self.known_state() {
                Some(state) => Some(state),
                None => self.repair()?,
            };
            if entries.is_empty() {
                return Ok(());
            }
            let Some(state) = state else { continue };

            let entries = self.without_old_entries(entries)?;
            if self.try_append(state, &entries)? {
                return self.journal.add(&entries);
            }
        }
        Err(Error::refused(format!(
            "{} is being changed by git or another program; fbatch will try again",
            self.name
        )))
    }

    /// Leaves out the entries that were archived before and are still there. The journal must have
    /// the file's order, or it would take a lost entry for a pruned one.
    fn without_old_entries(&self, entries: &[ArchiveEntry]) -> Result<Vec<ArchiveEntry>> {
        let mut entries = entries.to_vec();
        if entries.iter().any(|entry| entry.was_archived) {
            let text = encoding::decode_lossy(&self.read(self.name)?.unwrap_or_default());
            entries.retain(|entry| {
                !(entry.was_archived && archive_file::contains_whole_entry(&text, entry))
            });
        }
        Ok(entries)
    }

    /// The file's state, unless another program has changed it.
    fn known_state(&self) -> Option<KnownState> {
        let known = self.journal.known_state()?;
        (known.stamp == FileStamp::of(&self.path)).then_some(known)
    }

    /// Returns `false`, with nothing written, if the file is no longer in `state`.
    fn try_append(&self, state: KnownState, entries: &[ArchiveEntry]) -> Result<bool> {
        let rewriter = self.publisher.rewriter();
        if state.has_other_encoding {
            // The new stamp is not noted, since the rewrite may have made the file UTF-8.
            archive_file::append_by_rewrite(rewriter, self.name, entries)?;
            return Ok(true);
        }

        let Some(stamp) = archive_file::append(&self.path, state.stamp, entries)? else {
            return Ok(false);
        };
        self.journal.set_known_state(KnownState {
            stamp: Some(stamp),
            ..state
        })?;
        Ok(true)
    }

    /// Undoes the harm of another program's change. Returns the state that the file is then in, or
    /// `None` if that program is still at work.
    fn repair(&mut self) -> Result<Option<KnownState>> {
        // A repository that does not work must not hold up the archive.
        let repo = self.publisher.repo().log_debug().flatten();
        if let Some(repo) = &repo
            && !self.path.exists()
            && !self.restore_committed_file(repo)?
        {
            return Ok(None);
        }

        let stamp = FileStamp::of(&self.path);
        let bytes = self.read(self.name)?;
        let state = KnownState {
            stamp,
            has_other_encoding: bytes.as_deref().is_some_and(has_other_encoding),
        };
        let text = encoding::decode_lossy(bytes.as_deref().unwrap_or_default());

        let entries = self.journal.entries()?;
        let counts = link_counts(&text);
        let count = |entry: &JournalEntry| counts.get(entry.signature.as_str()).copied();
        let missing = entries.iter().filter(|entry| count(entry).is_none());
        let last_present = entries.iter().rposition(|entry| count(entry).is_some());
        let missing_at_end = &entries[last_present.map_or(0, |index| index + 1)..];
        let lost = match &repo {
            Some(repo) => self.lost_among(missing_at_end, bytes.is_some(), repo)?,
            None => Vec::new(),
        };
        if FileStamp::of(&self.path) != stamp {
            return Ok(None);
        }

        if lost.len() < missing.count() {
            let lost: HashSet<&str> = lost.iter().map(|entry| &*entry.signature).collect();
            let mut kept = entries.clone();
            kept.retain(|entry| count(entry).is_some() || lost.contains(&*entry.signature));
            self.journal.keep_only(&kept)?;
        }

        if !lost.is_empty() {
            if !self.try_append(state, &lost)? {
                return Ok(None);
            }
            let items = text::pluralize(lost.len(), "item");
            self.repairs.push(format!(
                "Put {items} back that git had taken out of {}",
                self.name
            ));
            return Ok(self.known_state());
        }

        // A stash that is applied may bring an entry that was put back meanwhile.
        let repeated: Vec<&str> = entries
            .iter()
            .filter(|entry| count(entry) > Some(1))
            .map(|entry| entry.text.as_str())
            .collect();
        if archive_file::remove_repeats(self.publisher.rewriter(), self.name, &repeated)? {
            self.repairs
                .push(format!("Removed repeated entries from {}", self.name));
            return Ok(None);
        }

        self.journal.set_known_state(state)?;
        Ok(Some(state))
    }

    /// Writes a missing archive as HEAD has it. Returns `false` if git may be about to do so.
    fn restore_committed_file(&mut self, repo: &Repo) -> Result<bool> {
        let Some(content) = repo.committed_content(self.name).log_debug().flatten() else {
            return Ok(true);
        };

        let text = encoding::decode_lossy(&content);
        let committed = link_counts(&text);
        for rolled in self.rolled_archives()? {
            let rolled = encoding::decode_lossy(&self.read(&rolled)?.unwrap_or_default());
            let links = link_counts(&rolled);
            if rolled == text || links.keys().any(|link| committed.contains_key(link)) {
                return Ok(true);
            }
        }

        // A checkout unlinks a file before it writes it, and holds the index's lock meanwhile.
        let is_settled = || self.path.exists() || !repo.is_index_locked();
        if !poll::until(
            RESTORE_TIMEOUT / MAX_TRIES as u32,
            POLL_INTERVAL,
            is_settled,
        ) {
            return Ok(false);
        }

        let dir = dir::parent(&self.path);
        dir::create_all(dir).context("create", dir)?;
        let written = AtomicWrite::new(&self.path)
            .no_clobber()
            .durability(Durability::Full)
            .write(&content);
        match written {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            result => result.context("restore", &self.path)?,
        }
        Ok(true)
    }

    /// Those of the `missing` entries that are lost.
    ///
    /// Where git cannot say, an entry is lost, since it harms less to put back a pruned one.
    fn lost_among(
        &self,
        missing: &[JournalEntry],
        file_exists: bool,
        repo: &Repo,
    ) -> Result<Vec<ArchiveEntry>> {
        let Some(oldest) = missing.iter().map(|entry| entry.at).min() else {
            return Ok(Vec::new());
        };
        if file_exists && repo.is_stored_version(self.name).log_debug() == Some(false) {
            return Ok(Vec::new());
        }

        let mut lost: Vec<&JournalEntry> = missing.iter().collect();
        let mut drop_held = |text: &str| {
            let held = link_counts(text);
            lost.retain(|entry| !held.contains_key(entry.signature.as_str()));
        };
        let changes = repo.changes_since(self.name, oldest - CLOCK_MARGIN);
        drop_held(&changes.log_err().unwrap_or_default());
        for rolled in self.rolled_archives()? {
            drop_held(&encoding::decode_lossy(
                &self.read(&rolled)?.unwrap_or_default(),
            ));
        }
        Ok(lost.iter().map(|entry| entry.to_archive_entry()).collect())
    }

    /// The full files that this archive has been rolled over into, newest first.
    fn rolled_archives(&self) -> Result<Vec<String>> {
        let own_name = self.name.rsplit('/').next().unwrap_or(self.name);
        Ok(dir::names(dir::parent(&self.path))?
            .iter()
            .rev()
            .filter(|name| layout::is_rolled_archive(own_name, name))
            .take(MAX_ROLLED_ARCHIVES)
            .map(|name| self.publisher.project().inbox_sibling(name))
            .collect())
    }

    fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        document::read_bytes(&self.publisher.project().root, name, u64::MAX).map_err(Error::refused)
    }
}

fn has_other_encoding(bytes: &[u8]) -> bool {
    str::from_utf8(bytes).is_err() && encoding::decode(bytes).is_ok()
}

/// How often each entry's signature, the link to its page, is in an archive or in a patch of one.
fn link_counts(text: &str) -> HashMap<&str, usize> {
    let outcomes = text
        .lines()
        .map(|line| line.trim_start_matches(['+', '-']))
        .filter(|line| line.starts_with("**Result:**") || line.starts_with("**Error:**"));

    let mut counts = HashMap::new();
    for part in outcomes.flat_map(|line| line.split(" · ")) {
        let part = part.trim_start_matches("**Result:** ").trim_end();
        if part.starts_with('[') {
            *counts.entry(part).or_default() += 1;
        }
    }
    counts
}
