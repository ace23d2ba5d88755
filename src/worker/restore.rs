//! Holds the person's files open during an attempt, and puts them back if a sweep such as `git clean` deletes them.
//!
//! A sweep takes the attempt's own folder too. A file that goes alone was deleted on purpose, or left with its branch.

use std::fs::{self, File};
use std::io::{self, Seek};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use crate::fs::lock;
use crate::model::stored::Event;
use crate::sys::files;

pub struct ProtectedFiles<'a> {
    root: &'a Path,
    kept: Vec<Kept<'a>>,
    /// The attempt's folder.
    sentinel: Option<(File, PathBuf)>,
}

struct Kept<'a> {
    name: &'a str,
    /// As last seen, and the ledger's position before that.
    seen: Option<(Rc<File>, u64)>,
    /// As it was when the attempt began. It is held open, so that no other file gets its inode.
    first: Option<Rc<File>>,
}

impl<'a> ProtectedFiles<'a> {
    /// `names` are from `root`, and `position` is the ledger's.
    pub fn new(root: &'a Path, names: &'a [String], folder: PathBuf, position: u64) -> Self {
        let kept = names
            .iter()
            .map(|name| Kept {
                name,
                seen: None,
                first: None,
            })
            .collect();
        let mut keepsakes = Self {
            root,
            kept,
            sentinel: File::open(&folder).ok().map(|file| (file, folder)),
        };
        keepsakes.follow(position);
        for kept in &mut keepsakes.kept {
            kept.first = kept.seen.as_ref().map(|(file, _)| Rc::clone(file));
        }
        keepsakes
    }

    /// Takes hold of the files as they are now, since a save may have replaced them.
    pub fn follow(&mut self, position: u64) {
        for kept in &mut self.kept {
            let path = self.root.join(kept.name);
            if let Some(file) = path
                .is_file()
                .then(|| files::open_nonblocking(&path).ok())
                .flatten()
            {
                kept.seen = Some((Rc::new(file), position));
            }
        }
    }

    pub fn were_deleted(&self) -> bool {
        // Another worker's sweep can take the folder before it is opened.
        self.sentinel
            .as_ref()
            .is_none_or(|(file, path)| !lock::is_linked(file, path))
    }

    /// For the attempt's end. A file that was made and swept between two looks was never held, so the ledger is told.
    pub fn report(&self) -> Option<Event> {
        let stands = |kept: &&Kept| {
            kept.first
                .as_ref()
                .is_some_and(|file| lock::is_linked(file, &self.root.join(kept.name)))
        };
        let paths = || {
            self.kept
                .iter()
                .filter(|kept| !stands(kept))
                .map(|kept| kept.name.to_owned())
                .collect()
        };
        self.were_deleted()
            .then(|| Event::FilesDeleted { paths: paths() })
    }

    /// Puts back what a sweep has taken, and returns the events that say so. Call it under the ledger's lock.
    pub fn restore(&self) -> Vec<Event> {
        if !self.were_deleted() {
            return Vec::new();
        }
        let restore = |kept: &Kept| {
            let (path, (file, since)) = (self.root.join(kept.name), kept.seen.as_ref()?);
            let gone = fs::symlink_metadata(&path).is_err();
            (gone && put_back(file, &path).is_ok()).then(|| Event::Restored {
                path: kept.name.to_owned(),
                since: *since,
            })
        };
        self.kept.iter().filter_map(restore).collect()
    }
}

fn put_back(mut file: &File, path: &Path) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let mut copy = tempfile::Builder::new()
        .permissions(file.metadata()?.permissions())
        .tempfile_in(folder)?;
    file.rewind()?;
    io::copy(&mut file, &mut copy)?;
    copy.as_file().sync_all()?;
    copy.persist_noclobber(path)?;
    files::sync_dir(folder)
}
