//! Which files a request covers. Links are never followed while walking, and nothing outside the request is chosen.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::{CommitRequest, Name, Repo, as_name, as_path};
use crate::base::error::{IoContext, Result};

pub const GITLINK: u32 = 0o160_000;

/// What the choice needs to know of an entry in the index.
pub struct Tracked {
    pub name: Name,
    /// A submodule, or a file that the person has told git not to look at.
    pub hands_off: bool,
}

pub struct Selection {
    /// `None` for a file that is gone.
    pub files: BTreeMap<Name, Option<Metadata>>,
    tracked: BTreeSet<Name>,
    named: Vec<(String, Name)>,
}

impl Selection {
    /// `index` gives the entries whose names start with some bytes.
    pub fn new(
        repo: &Repo,
        request: &CommitRequest,
        index: impl Fn(&[u8]) -> Vec<Tracked>,
    ) -> Result<Self> {
        let mut excluded = BTreeSet::<PathBuf>::new();
        let mut chosen = Self {
            files: BTreeMap::new(),
            tracked: BTreeSet::new(),
            named: Vec::new(),
        };
        for path in &request.paths {
            for name in repo.resolve(path) {
                let mut known = index(&name);
                known.retain(|entry| as_path(&entry.name).starts_with(as_path(&name)));
                excluded.extend(
                    known
                        .iter()
                        .filter(|entry| entry.hands_off)
                        .map(|entry| as_path(&entry.name).into()),
                );
                let wanted = |name: &Name| {
                    !as_path(name)
                        .ancestors()
                        .any(|folder| excluded.contains(folder))
                };
                if !wanted(&name) {
                    continue;
                }
                match look(&repo.top.join(as_path(&name)))? {
                    Some(meta) if meta.is_dir() => {
                        chosen.walk(repo, as_path(&name), &excluded, request.max_file_bytes)?
                    }
                    Some(meta) if !meta.is_file() && !meta.is_symlink() => {}
                    found => drop(chosen.files.insert(name.clone(), found)),
                }
                for Tracked { name, .. } in known.into_iter().filter(|entry| wanted(&entry.name)) {
                    if !chosen.files.contains_key(&name)
                        && look(&repo.top.join(as_path(&name)))?.is_none()
                    {
                        chosen.files.insert(name.clone(), None);
                    }
                    chosen.tracked.insert(name);
                }
                chosen.named.push((path.clone(), name));
            }
        }
        Ok(chosen)
    }

    fn walk(
        &mut self,
        repo: &Repo,
        start: &Path,
        excluded: &BTreeSet<PathBuf>,
        most: u64,
    ) -> Result<()> {
        let mut folders = vec![start.to_owned()];
        while let Some(folder) = folders.pop() {
            let full = repo.top.join(&folder);
            let entries = match fs::read_dir(&full) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                entries => entries.context("read", &full)?,
            };
            for entry in entries {
                let entry = entry.context("read", &full)?;
                let path = folder.join(entry.file_name());
                if entry.file_name().eq_ignore_ascii_case(".git") || excluded.contains(&path) {
                    continue;
                }
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    folders.push(path);
                } else if let Ok(meta) = entry.metadata()
                    && (meta.is_symlink() || (meta.is_file() && meta.len() <= most))
                {
                    self.files.insert(as_name(&path), Some(meta));
                }
            }
        }
        Ok(())
    }

    /// The files that exist and are not in the index.
    pub fn untracked(&self) -> impl Iterator<Item = &Name> {
        self.files
            .iter()
            .filter(|(name, meta)| meta.is_some() && !self.tracked.contains(*name))
            .map(|(name, _)| name)
    }

    /// Leaves out `ignored`, and returns the requested paths of which nothing is left for that reason.
    pub fn leave_out(&mut self, ignored: &BTreeSet<Name>) -> Vec<String> {
        self.files.retain(|name, _| !ignored.contains(name));
        let emptied = |name: &Name| {
            let folder = [name, &b"/"[..]].concat();
            let holds = |next: Option<&Name>| next.is_some_and(|next| next.starts_with(&folder));
            ignored.contains(name)
                || (holds(ignored.range(folder.clone()..).next())
                    && !holds(
                        self.files
                            .range(folder.clone()..)
                            .next()
                            .map(|(name, _)| name),
                    ))
        };
        let mut paths: Vec<_> = self
            .named
            .iter()
            .filter(|(_, name)| emptied(name))
            .map(|(path, _)| path.clone())
            .collect();
        paths.dedup();
        paths
    }
}

/// What is at `path`, without following a link there.
pub fn look(path: &Path) -> Result<Option<Metadata>> {
    match fs::symlink_metadata(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        found => found.map(Some).context("read", path),
    }
}
