//! A task's directory of results.
//!
//! It is made safe to commit: no symbolic link leads out of it, it holds no secret, and all of it
//! is on the disk.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use crate::base::error::{self, IfFound, IoContext, LogErr, Result};
use crate::base::secrets::Secrets;
use crate::fs::atomic::{AtomicWrite, Durability};
use crate::fs::{dir, state_dir};
use crate::model::layout::{LEFT_OUT, METADATA, OUTPUT, RUNS_DIR};
use crate::model::stored::Artifact;
use crate::process::capture::OutputSpool;
use crate::sys::files;

/// Any further artifacts are kept and committed, but not listed in the ledger.
const MAX_LISTED_ARTIFACTS: usize = 200;

/// A directory into which results are written, with any secrets masked.
#[derive(Clone)]
pub struct OutputDir<'a> {
    path: PathBuf,
    secrets: &'a Secrets,
    /// A larger file is kept out of git, so it is not searched for secrets.
    max_file_bytes: u64,
}

/// Masks the secrets and removes the symbolic links in a directory that its attempt may not have
/// finished.
pub fn sanitize_output_dir(path: &Path, max_file_bytes: u64) -> Result<()> {
    if path.is_symlink() {
        return Ok(());
    }

    let secrets = Secrets::from_environment();
    let output_dir = OutputDir::new(path.to_owned(), &secrets, max_file_bytes);
    output_dir.sanitize(path, &mut Vec::new()).map(drop)
}

impl<'a> OutputDir<'a> {
    pub fn new(path: PathBuf, secrets: &'a Secrets, max_file_bytes: u64) -> Self {
        Self {
            path,
            secrets,
            max_file_bytes,
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Creates the directory, inside a run's directory that is private. A file or symbolic link in
    /// its place is removed.
    pub fn create(&self) -> Result<()> {
        state_dir::retry_if_deleted(|| self.try_create())
    }

    fn try_create(&self) -> Result<()> {
        match fs::symlink_metadata(&self.path) {
            Ok(metadata) if metadata.is_dir() => return Ok(()),
            Ok(_) => fs::remove_file(&self.path).context("replace", &self.path)?,
            // Usually the parent exists. If not, the slower way below reports any error.
            Err(_) if fs::create_dir(&self.path).is_ok() => return Ok(()),
            Err(_) => {}
        }

        let mut ancestors = self.path.ancestors().skip(1);
        if let Some(run_dir) = ancestors.find(|path| dir::parent(path).ends_with(RUNS_DIR)) {
            dir::create_private(run_dir)?;
        }
        dir::create_all(&self.path).context("create", &self.path)
    }

    /// Removes an earlier attempt's answer, which that attempt's log still has.
    pub fn remove_old_answer(&self) {
        dir::remove_file(&self.path.join(OUTPUT)).log_err();
    }

    /// Reads an earlier attempt's answer, if there is one and it is text of a size that is kept.
    pub fn read_old_answer(&self) -> Option<String> {
        let path = self.path.join(OUTPUT);
        fs::symlink_metadata(&path)
            .ok()
            .filter(|metadata| metadata.is_file() && metadata.len() <= self.max_file_bytes)?;
        fs::read_to_string(&path).context("read", &path).log_err()
    }

    /// Whether it holds anything but `output.md`.
    pub fn has_artifacts(&self) -> bool {
        fs::read_dir(&self.path)
            .is_ok_and(|entries| entries.flatten().any(|entry| entry.file_name() != OUTPUT))
    }

    pub fn has_files(&self) -> bool {
        fs::read_dir(&self.path).is_ok_and(|mut entries| entries.next().is_some())
    }

    /// Whether `output.md` exists and is empty.
    pub fn answer_is_empty(&self) -> bool {
        self.path
            .join(OUTPUT)
            .metadata()
            .is_ok_and(|metadata| metadata.len() == 0)
    }

    /// Writes a masked copy of `content` as `name`, durably. A symbolic link on the way there is
    /// removed, never followed.
    pub fn write(&self, name: &str, content: impl Read) -> io::Result<Artifact> {
        let path = self.path.join(name);
        let parents: Vec<&Path> = path
            .ancestors()
            .skip(1)
            .take_while(|parent| parent.starts_with(&self.path))
            .collect();

        for parent in parents.iter().rev() {
            if parent.is_symlink() {
                fs::remove_file(parent)?;
            }
            dir::create_all(parent)?;
        }

        let bytes = self.write_masked(AtomicWrite::new(&path), content)?;
        for parent in parents {
            files::sync_dir(parent)?;
        }
        Ok(self.artifact(name, bytes))
    }

    /// Sanitizes what the worker left, writes `answer` as `output.md`, and lists the artifacts,
    /// oversized ones first. What had to be left out is added to `notes`. It is safe to repeat.
    pub fn finish(
        &self,
        answer: &mut OutputSpool,
        workspace: &Path,
        notes: &mut Vec<String>,
    ) -> Result<Vec<Artifact>> {
        self.try_create()?;
        self.rename_worker_file(METADATA, "metadata.worker.json");
        if !answer.is_empty() {
            self.rename_worker_file(OUTPUT, "output.worker.md");
        }

        let mut artifacts = self.sanitize(workspace, notes)?;

        if !artifacts.iter().any(|artifact| artifact.path == OUTPUT) {
            let output = self.path.join(OUTPUT);
            if answer.is_empty() {
                File::create(&output).context("write", &output)?;
            } else {
                let bytes = answer
                    .reader()
                    .and_then(|answer| self.write_masked(AtomicWrite::new(&output), answer))
                    .context("write", &output)?;
                artifacts.push(self.artifact(OUTPUT, bytes));
            }
        }

        // An empty answer alone is not worth a sync.
        if !artifacts.is_empty() {
            files::sync_dir(&self.path).context("sync", &self.path)?;
        }

        artifacts.retain(|artifact| artifact.path != OUTPUT || artifact.oversized);
        artifacts.sort_by_key(|artifact| !artifact.oversized);
        artifacts.truncate(MAX_LISTED_ARTIFACTS);
        Ok(artifacts)
    }

    /// Moves a worker's file out of the way of one of fbatch's own names.
    fn rename_worker_file(&self, name: &str, new_name: &str) {
        let path = self.path.join(name);
        fs::rename(&path, self.path.join(new_name))
            .if_found()
            .context("rename", &path)
            .log_err();
    }

    /// Sanitizes every entry, and returns the files that stay.
    fn sanitize(&self, workspace: &Path, notes: &mut Vec<String>) -> Result<Vec<Artifact>> {
        let mut artifacts = Vec::new();
        let mut unmasked = Vec::new();

        for entry in entries(WalkDir::new(&self.path).sort_by_file_name()) {
            let path = entry.path();
            let name = path
                .strip_prefix(&self.path)
                .unwrap_or(path)
                .to_string_lossy();

            match self.sanitize_entry(&entry, workspace) {
                Ok(Some(bytes)) => artifacts.push(self.artifact(&name, bytes)),
                Ok(None) => {}
                Err(error) if error::is_disk_unwritable(&error) => {
                    return Err(error).context("collect", path);
                }
                Err(error) => {
                    if !entry.file_type().is_dir() && path.exists() {
                        unmasked.push(name.to_string());
                    }
                    notes.push(format!("left out the artifact {name}: {error}"));
                }
            }
        }

        self.keep_out_of_git(&unmasked)?;
        Ok(artifacts)
    }

    /// Has git ignore files that could not be masked. What cannot be rewritten often cannot be moved
    /// either, as in a directory that a container has made.
    fn keep_out_of_git(&self, names: &[String]) -> Result<()> {
        if names.is_empty() {
            return Ok(());
        }

        let path = self.path.join(".gitignore");
        let earlier = fs::read(&path).if_found().context("read", &path)?;
        let mut rules = String::from_utf8_lossy(&earlier.unwrap_or_default()).into_owned();
        for name in names {
            // A wildcard stands for each character that might mean something in a rule.
            let is_plain =
                |character: char| character.is_ascii_alphanumeric() || "/._-".contains(character);
            let rule = format!("/{}", name.replace(|character| !is_plain(character), "*"));
            if !rules.lines().any(|line| line == rule) {
                rules += &format!("\n# fbatch could not mask the secrets in this file.\n{rule}\n");
            }
        }

        self.write_masked(AtomicWrite::new(&path), rules.as_bytes())
            .context("write", &path)?;
        Ok(())
    }

    /// Makes one entry safe to commit, and syncs it. Returns its size, unless it is a directory.
    fn sanitize_entry(&self, entry: &DirEntry, workspace: &Path) -> io::Result<Option<u64>> {
        let path = entry.path();

        if entry.file_type().is_dir() {
            files::sync_dir(path)?;
            Ok(None)
        } else if entry.file_type().is_file() {
            self.mask_file(path).map(Some)
        } else if entry.path_is_symlink()
            && let Some(target) = self.resolve_link(path, workspace)
        {
            // A link becomes a copy, since a worktree is removed later.
            self.write_masked(AtomicWrite::new(path), File::open(target)?)
                .map(Some)
        } else {
            fs::remove_file(path)?;
            Err(io::Error::other("it is not a file inside the workspace"))
        }
    }

    /// Returns the file that `link` leads to, if that is in this directory or in the workspace.
    fn resolve_link(&self, link: &Path, workspace: &Path) -> Option<PathBuf> {
        // A link that cannot be resolved leads to no file.
        let target = link.canonicalize().ok()?;
        let is_inside = [&self.path, workspace]
            .iter()
            .any(|dir| dir.canonicalize().is_ok_and(|dir| target.starts_with(dir)));

        (is_inside && target.is_file()).then_some(target)
    }

    /// Masks the secrets in a regular file, and syncs it. Returns its size.
    pub fn mask_file(&self, path: &Path) -> io::Result<u64> {
        let metadata = fs::metadata(path)?;

        if metadata.len() <= self.max_file_bytes && self.secrets.appear_in(|| File::open(path))? {
            let target = AtomicWrite::new(path).permissions(metadata.permissions());
            return self.write_masked(target, File::open(path)?);
        }

        File::open(path)?.sync_data()?;
        Ok(metadata.len())
    }

    /// Writes a masked copy of `content`, and returns its size.
    fn write_masked(&self, target: AtomicWrite, content: impl Read) -> io::Result<u64> {
        let file = target
            .temp_dir(&self.path)
            .durability(Durability::Content)
            .write_with(|writer| self.secrets.copy_masked(content, writer).map(drop))?;
        Ok(file.metadata()?.len())
    }

    fn artifact(&self, name: &str, bytes: u64) -> Artifact {
        Artifact {
            path: name.to_owned(),
            bytes,
            oversized: bytes > self.max_file_bytes,
        }
    }
}

/// Lists everything below the root of `walk`, but for git's own directories and the kept files.
fn entries(walk: WalkDir) -> impl Iterator<Item = DirEntry> {
    walk.min_depth(1)
        .into_iter()
        .filter_entry(|entry| entry.file_name() != ".git" && !holds_kept_files(entry))
        .filter_map(readable_entry)
}

/// Kept files are never committed, so they stay exactly as the worker wrote them.
fn holds_kept_files(entry: &DirEntry) -> bool {
    entry.file_name() == LEFT_OUT
        && entry.file_type().is_dir()
        && fs::read(entry.path().join(".gitignore")).is_ok_and(|rules| rules == b"*\n")
}

/// Skips an entry that cannot be read, with a warning unless it has only been deleted.
pub fn readable_entry(entry: walkdir::Result<DirEntry>) -> Option<DirEntry> {
    entry
        .map_err(io::Error::from)
        .if_found()
        .log_err()
        .flatten()
}
