//! The state of the user's checkout and refs, read before and after an attempt to compare them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::error::Result;
use super::lock_files::LockFiles;
use super::repo::Repo;
use super::status;
use crate::base::{paths, text};
use crate::evidence::outside::RefState;
use crate::fs::{dir, fingerprint};

const STASH: &str = "refs/stash";

/// A file's size and time of modification. `None` if there is no such file.
type Stamp = Option<(u64, Timestamp)>;

/// The uncommitted files of the user's checkout at one moment, by their paths from its top.
#[derive(Serialize, Deserialize)]
pub struct UncommittedFiles(BTreeMap<String, Stamp>);

impl UncommittedFiles {
    pub fn read(repo: &Repo) -> Result<Self> {
        // A merge of fbatch's writes the files before the index, under this lock.
        let _lock = LockFiles::acquire(repo)?;

        let mut paths = with_submodules_opened(repo)?;
        paths.extend(env_files(repo)?);

        let mut stamps = BTreeMap::new();
        for path in paths {
            let stamp = stamp(repo, &path);
            stamps.insert(path, stamp);
        }
        Ok(Self(stamps))
    }

    /// The files that have been written, deleted or reverted by `now`, by their paths from the
    /// project. A file that was only committed is not among them.
    pub fn changes_to(&self, now: &Self, repo: &Repo) -> Vec<String> {
        let mut changed = BTreeSet::new();
        for (path, old) in &self.0 {
            if stamp(repo, path) != *old {
                changed.insert(path);
            }
        }
        changed.extend(now.0.keys().filter(|path| !self.0.contains_key(*path)));

        let project = repo.prefix.to_string_lossy();
        changed
            .into_iter()
            .map(|path| paths::relative(&project, path))
            .collect()
    }
}

/// The project's ignored `.env` files. Other ignored files change all the time, but these are
/// written by hand, and no commit can bring them back.
fn env_files(repo: &Repo) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in dir::list(&repo.project_in(&repo.top_dir))? {
        let name = entry.file_name();
        if name.as_encoded_bytes().starts_with(b".env") && entry.path().is_file() {
            names.push(repo.prefix.join(name));
        }
    }
    if names.is_empty() {
        return Ok(Vec::new());
    }

    let untracked = repo
        .git(["ls-files", "-z", "--others", "--"])
        .args(names)
        .run_paths()?;
    Ok(untracked.iter().map(ToString::to_string).collect())
}

/// The checkout's uncommitted files, with those inside a submodule in place of the submodule. One
/// that is only at another commit, as after a merge, has none.
fn with_submodules_opened(repo: &Repo) -> Result<Vec<String>> {
    let mut files = Vec::new();
    for path in status::uncommitted(repo)? {
        let path = path.to_string();
        let dir = repo.top_dir.join(&path);
        if dir.is_symlink() || !dir.join(".git").is_file() {
            files.push(path);
        } else if let Ok(Some(submodule)) = Repo::discover(&dir, &repo.settings)
            && submodule.top_dir != repo.top_dir
        {
            let inside = with_submodules_opened(&submodule)?;
            files.extend(inside.iter().map(|file| paths::join(&path, file)));
        } else {
            files.push(path);
        }
    }
    Ok(files)
}

/// Reads the settings that all checkouts share: a digest for each key of the repository's
/// configuration, and for each of its hooks and files of rules.
pub fn read_settings(repo: &Repo) -> Result<BTreeMap<String, String>> {
    let mut settings: BTreeMap<String, String> = BTreeMap::new();

    let listing = repo.git(["config", "--local", "--list", "-z"]).run_text()?;
    for entry in listing.split_terminator('\0') {
        let (key, value) = entry.split_once('\n').unwrap_or((entry, ""));
        *settings.entry(key.to_owned()).or_default() += &text::digest(&[value]);
    }

    let mut files = vec!["info/attributes".to_owned(), "info/exclude".to_owned()];
    for hook in dir::list(&repo.common_dir.join("hooks"))? {
        files.push(format!("hooks/{}", hook.file_name().display()));
    }
    for file in files.iter().filter(|file| !file.ends_with(".sample")) {
        if let Some(digest) = fingerprint::of_file(&repo.common_dir.join(file)) {
            settings.insert(format!(".git/{file}"), digest);
        }
    }
    Ok(settings)
}

fn stamp(repo: &Repo, path: &str) -> Stamp {
    let metadata = repo.top_dir.join(path).symlink_metadata().ok()?;
    let modified = Timestamp::try_from(metadata.modified().ok()?).ok()?;
    Some((metadata.len(), modified))
}

/// Reads the repository's branches, tags and stash.
pub fn read_refs(repo: &Repo) -> Result<RefState> {
    let listing = repo
        .git(["for-each-ref", "--format=%(refname) %(objectname)"])
        .args(["refs/heads", "refs/tags", STASH])
        .run_text()?;
    let mut refs: BTreeMap<String, String> = listing
        .lines()
        .filter_map(|line| line.split_once(' '))
        .map(|(name, object)| (name.to_owned(), object.to_owned()))
        .collect();

    let mut stash = BTreeSet::new();
    if refs.remove(STASH).is_some() {
        let entries = repo.git(["rev-list", "--walk-reflogs", STASH]).run_text()?;
        stash.extend(entries.lines().map(str::to_owned));
    }

    Ok(RefState {
        refs,
        checked_out: repo.refs().head_target(),
        stash,
    })
}

/// The top of the user's checkout, and that of the worktree whose project is at `project_dir`.
pub fn top_dirs<'a>(repo: &'a Repo, project_dir: &'a Path) -> (&'a Path, &'a Path) {
    let depth = repo.prefix.components().count();
    let worktree = project_dir.ancestors().nth(depth).unwrap_or(project_dir);
    (&repo.top_dir, worktree)
}
