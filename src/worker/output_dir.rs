//! Makes a task's folder fit to commit: no link that leads out, no secret, and all of it on the disk.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::base::error::{IoContext, Result};
use crate::base::secrets::Secrets;
use crate::fs::lock;
use crate::model::layout::{METADATA, OUTPUT};
use crate::model::stored::Artifact;
use crate::process::capture::OutputSpool;

/// More are kept and committed, but not listed in the ledger.
const LISTED: usize = 200;

pub struct OutputDir<'a> {
    pub path: &'a Path,
    pub secrets: &'a Secrets,
    pub max_bytes: u64,
}

/// Does for a folder what its dead supervisor could not: masks its secrets and removes its links.
pub fn sanitize_output_dir(path: &Path, max_bytes: u64) {
    let folder = OutputDir {
        path,
        secrets: &Secrets::from_environment(),
        max_bytes,
    };
    let walk = walkdir::WalkDir::new(path)
        .follow_root_links(false)
        .min_depth(1)
        .into_iter();
    walk.filter_entry(|entry| entry.file_name() != ".git")
        .flatten()
        .for_each(|entry| drop(folder.admit(&entry, path)));
}

impl OutputDir<'_> {
    /// Makes the folder, in a run folder that is private. A link in its place is removed.
    pub fn prepare(&self) -> Result<()> {
        lock::retry_if_deleted(|| self.make())
    }

    fn make(&self) -> Result<()> {
        match fs::symlink_metadata(self.path) {
            Ok(found) if found.is_dir() => return Ok(()),
            Ok(_) => fs::remove_file(self.path).context("replace", self.path)?,
            Err(_) if fs::create_dir(self.path).is_ok() => return Ok(()),
            Err(_) => {}
        }
        let is_run = |folder: &&Path| {
            folder
                .parent()
                .and_then(Path::file_name)
                .is_some_and(|name| name == "runs")
        };
        self.path
            .ancestors()
            .skip(1)
            .find(is_run)
            .map(lock::private_folder)
            .transpose()?;
        fs::create_dir_all(self.path).context("create", self.path)
    }

    /// Removes an earlier attempt's answer, which its log still has.
    pub fn clear_output(&self) {
        let _ = fs::remove_file(self.path.join(OUTPUT));
    }

    pub fn has_files(&self) -> bool {
        fs::read_dir(self.path).is_ok_and(|mut entries| entries.next().is_some())
    }

    /// Writes `output.md` and lists the artifacts. Safe to repeat. `note` hears of what was removed.
    pub fn collect(
        &self,
        answer: &mut OutputSpool,
        workspace: &Path,
        note: &mut dyn FnMut(&str),
    ) -> Result<Vec<Artifact>> {
        self.make()?;
        let output = self.path.join(OUTPUT);
        // A worker's file of one of fbatch's names is kept under another.
        for (name, other) in [
            (METADATA, "metadata.worker.json"),
            (OUTPUT, "output.worker.md"),
        ] {
            if name != OUTPUT || !answer.is_empty() {
                let _ = fs::rename(self.path.join(name), self.path.join(other));
            }
        }
        let mut artifacts = Vec::new();
        let mut has_output = false;
        let walk = walkdir::WalkDir::new(self.path)
            .min_depth(1)
            .sort_by_file_name()
            .into_iter();
        for entry in walk
            .filter_entry(|entry| entry.file_name() != ".git")
            .flatten()
        {
            let path = entry.path();
            let name = path
                .strip_prefix(self.path)
                .unwrap_or(path)
                .to_string_lossy()
                .into_owned();
            match self.admit(&entry, workspace) {
                Ok(Some(bytes)) if path == output && bytes <= self.max_bytes => has_output = true,
                Ok(Some(bytes)) => {
                    has_output |= path == output;
                    artifacts.push(Artifact {
                        path: name,
                        bytes,
                        oversized: bytes > self.max_bytes,
                    });
                }
                Ok(None) => {}
                Err(error) if crate::base::error::is_disk_unwritable(&error) => {
                    return Err(error).context("collect", path);
                }
                Err(error) => note(&format!("left out the artifact {name}: {error}")),
            }
        }
        if !has_output && answer.is_empty() {
            File::create(&output).context("write", &output)?;
        } else if !has_output {
            let bytes = answer
                .reader()
                .and_then(|answer| self.put(answer, &output, 0o666))
                .context("write", &output)?;
            artifacts.extend((bytes > self.max_bytes).then(|| Artifact {
                path: OUTPUT.to_owned(),
                bytes,
                oversized: true,
            }));
        }
        if has_output || !answer.is_empty() || !artifacts.is_empty() {
            File::open(self.path)
                .and_then(|folder| folder.sync_all())
                .context("sync", self.path)?;
        }
        artifacts.sort_by_key(|artifact| !artifact.oversized);
        artifacts.truncate(LISTED);
        Ok(artifacts)
    }

    /// Writes a masked copy of `content` as `name`. A link on the way there is removed, never followed.
    pub fn add(&self, name: &str, content: impl Read) -> io::Result<Artifact> {
        let path = self.path.join(name);
        let folders: Vec<_> = path
            .ancestors()
            .skip(1)
            .take_while(|folder| folder.starts_with(self.path))
            .collect();
        for folder in folders.iter().rev() {
            if folder.is_symlink() {
                fs::remove_file(folder)?;
            }
            fs::create_dir_all(folder)?;
        }
        let bytes = self.put(content, &path, 0o666)?;
        folders
            .into_iter()
            .try_for_each(|folder| File::open(folder)?.sync_all())?;
        Ok(Artifact {
            path: name.to_owned(),
            bytes,
            oversized: bytes > self.max_bytes,
        })
    }

    /// Returns the size of a file that stays.
    fn admit(&self, entry: &walkdir::DirEntry, workspace: &Path) -> io::Result<Option<u64>> {
        let path = entry.path();
        if entry.file_type().is_dir() {
            return File::open(path)?.sync_all().map(|()| None);
        }
        if !entry.file_type().is_file() {
            let inside = |target: &Path, folder: &Path| {
                folder
                    .canonicalize()
                    .is_ok_and(|real| target.starts_with(real))
            };
            let target = path
                .canonicalize()
                .ok()
                .filter(|target| entry.path_is_symlink() && target.is_file());
            // A copy, since a worktree will be gone by the morning.
            return match target
                .filter(|target| inside(target, self.path) || inside(target, workspace))
            {
                Some(target) => self.put(File::open(target)?, path, 0o666).map(Some),
                None => fs::remove_file(path)
                    .and(Err(io::Error::other("it is no file inside the workspace"))),
            };
        }
        let found = fs::metadata(path)?;
        if found.len() <= self.max_bytes && self.secrets.appear_in(|| File::open(path))? {
            return self
                .put(File::open(path)?, path, found.permissions().mode())
                .map(Some);
        }
        File::open(path)?.sync_data()?;
        Ok(Some(found.len()))
    }

    /// Puts a masked copy of `content` at `path`, and never writes through a link.
    fn put(&self, content: impl Read, path: &Path, mode: u32) -> io::Result<u64> {
        let file = tempfile::Builder::new()
            .permissions(PermissionsExt::from_mode(mode))
            .tempfile_in(self.path)?;
        let mut writer = BufWriter::new(file.as_file());
        self.secrets.copy_masked(content, &mut writer)?;
        writer.into_inner()?.sync_data()?;
        Ok(file.persist(path)?.metadata()?.len())
    }
}
