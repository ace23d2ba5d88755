//! Holds the user's files open during an attempt, and restores them if the worker deletes them.
//!
//! Files are restored only if the attempt's output directory was deleted too, which suggests
//! `git clean`. Otherwise the user deleted the file, or switched to another branch.

use std::fs::{self, File};
use std::io::{self, Seek};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use crate::base::error::{IfFound, IoContext, LogErr};
use crate::fs::atomic::{AtomicWrite, Durability};
use crate::fs::{dir, lock};
use crate::git;
use crate::ledger::file::LockedLedgerFile;
use crate::model::assignment::Assignment;
use crate::model::stored::Event;
use crate::sys::files;

/// The files that an assignment protects, such as the inbox.
pub struct ProtectedFiles<'a> {
    root: PathBuf,
    files: Vec<ProtectedFile<'a>>,
    assignment: &'a Assignment,
    /// `None` if another worker's `git clean` deleted the directory before it could be opened.
    output_dir_handle: Option<File>,
}

struct ProtectedFile<'a> {
    /// Relative to the project root.
    name: &'a str,
    /// The file as it was when the attempt began. It stays open, so that no other gets its inode.
    original: Option<Rc<File>>,
    latest: Option<OpenVersion>,
}

struct OpenVersion {
    file: Rc<File>,
    /// The ledger's position from before the file was opened.
    ledger_position: u64,
}

impl<'a> ProtectedFiles<'a> {
    /// Opens those of the assignment's files that exist.
    pub fn open(root: &Path, assignment: &'a Assignment) -> Self {
        let output_dir_handle = File::open(root.join(&assignment.output_dir)).log_debug();

        let mut files = Vec::new();
        for name in &assignment.protected_files {
            let latest = OpenVersion::open(&root.join(name), assignment.ledger_position);
            let original = latest.as_ref().map(|version| Rc::clone(&version.file));
            files.push(ProtectedFile {
                name,
                original,
                latest,
            });
        }

        Self {
            root: root.to_owned(),
            files,
            assignment,
            output_dir_handle,
        }
    }

    /// Goes on with the project at `root`, to which it has been moved.
    pub fn move_to(&mut self, root: PathBuf) {
        self.root = root;
    }

    /// Opens the files again, since the user's editor may have replaced them.
    pub fn reopen(&mut self, ledger_position: u64) {
        for file in &mut self.files {
            if let Some(version) = OpenVersion::open(&self.root.join(file.name), ledger_position) {
                file.latest = Some(version);
            }
        }
    }

    /// Whether a cleanup has deleted the output directory, and so perhaps the files.
    pub fn were_deleted(&self) -> bool {
        match &self.output_dir_handle {
            Some(handle) => !lock::is_linked(handle, &self.root.join(&self.assignment.output_dir)),
            None => true,
        }
    }

    /// Returns the event that lists which files a cleanup may have deleted, if there was one. It is
    /// needed because a file that was created and deleted between two ticks was never opened.
    pub fn deletion_event(&self) -> Option<Event> {
        if !self.were_deleted() {
            return None;
        }

        let paths = self
            .files
            .iter()
            .filter(|file| !self.is_original(file))
            .map(|file| file.name.to_owned())
            .collect();
        Some(Event::FilesDeleted { paths })
    }

    fn is_original(&self, file: &ProtectedFile) -> bool {
        let path = self.root.join(file.name);
        file.original
            .as_ref()
            .is_some_and(|original| lock::is_linked(original, &path))
    }

    /// Restores what a cleanup has deleted, and returns the events to append under the same lock.
    pub fn restore(&self, _ledger: &LockedLedgerFile) -> Vec<Event> {
        // On another branch, a file that was put back would keep the user from switching back.
        if !self.were_deleted() || git::checkout_hold(&self.root, &self.assignment.git).is_some() {
            return Vec::new();
        }

        let mut events = Vec::new();
        for file in &self.files {
            let path = self.root.join(file.name);
            if let Some(latest) = &file.latest
                && fs::symlink_metadata(&path).is_err()
                && write_copy(&latest.file, &path)
                    .context("restore", &path)
                    .log_err()
                    .is_some()
            {
                events.push(Event::Restored {
                    path: file.name.to_owned(),
                    since: latest.ledger_position,
                });
            }
        }
        events
    }
}

impl OpenVersion {
    fn open(path: &Path, ledger_position: u64) -> Option<Self> {
        if !path.is_file() {
            return None;
        }
        let file = files::open_nonblocking(path)
            .if_found()
            .context("open", path)
            .log_err()??;
        Some(Self {
            file: Rc::new(file),
            ledger_position,
        })
    }
}

/// Writes the content of a deleted file to `path`, unless something else gets there first.
fn write_copy(mut deleted: &File, path: &Path) -> io::Result<()> {
    dir::create_all(dir::parent(path))?;
    deleted.rewind()?;

    AtomicWrite::new(path)
        .permissions(deleted.metadata()?.permissions())
        .durability(Durability::Full)
        .no_clobber()
        .write_with(|copy| io::copy(&mut deleted, copy).map(drop))?;
    Ok(())
}
