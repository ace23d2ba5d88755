//! Reads and updates refs. A ref moves only from the value that the caller saw.
//!
//! Refs that are plain files are written here, since neither git nor libgit2 takes a lock that
//! could be recognised as stale after a kill.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::error::{GitError, Result};
use super::identity::{CommitRole, Identity};
use super::lock_files::{self, LockFiles};
use super::objects::is_object_id;
use super::repo::Repo;
use crate::base::error::{IfFound, IoContext, LogErr};
use crate::base::text;
use crate::fs::dir;
use crate::sys::crash;

/// How the file of a symbolic ref starts.
const SYMBOLIC_PREFIX: &str = "ref:";

/// A change of one ref. `None` means that the ref does not exist.
pub(super) struct RefUpdate<'a> {
    pub name: &'a str,
    pub old: Option<&'a str>,
    pub new: Option<&'a str>,
    pub committer: &'a Identity,
    /// Its first line goes into the reflog.
    pub message: &'a str,
}

impl RefUpdate<'_> {
    fn reflog_message(&self) -> String {
        text::one_line(self.message.lines().next().unwrap_or("fbatch"))
    }
}

/// The full name of a branch's ref. It fails on a name that a command could take for an option.
pub(super) fn branch_ref(branch: &str) -> Result<String> {
    let name = format!("refs/heads/{branch}");
    if branch.starts_with('-') || branch.contains('\0') || !git2::Reference::is_valid_name(&name) {
        return Err(GitError::InvalidBranchName(branch.to_owned()));
    }
    Ok(name)
}

/// The refs of a repository, and the HEAD of one checkout.
pub(super) struct Refs<'a> {
    repo: &'a Repo,
}

impl<'a> Refs<'a> {
    pub fn new(repo: &'a Repo) -> Self {
        Self { repo }
    }

    /// Whether the refs are in the reftable format, which only `git` can read.
    pub fn is_reftable(&self) -> bool {
        self.repo.common_dir.join("reftable").is_dir()
    }

    /// The ref that HEAD points to, which need not exist. `None` if HEAD is detached or unreadable.
    pub fn head_target(&self) -> Option<String> {
        let path = self.repo.git_dir.join("HEAD");
        if self.is_reftable() || path.is_symlink() {
            return self
                .repo
                .git(["symbolic-ref", "-q", "HEAD"])
                .query()
                .log_debug()?;
        }

        let content = fs::read_to_string(&path)
            .context("read", &path)
            .log_debug()?;
        Some(content.strip_prefix(SYMBOLIC_PREFIX)?.trim().to_owned())
    }

    pub fn is_head_target(&self, name: &str) -> bool {
        self.head_target().as_deref() == Some(name)
    }

    /// The object id that a ref or another revision names, if any.
    pub fn read(&self, name: &str) -> Result<Option<String>> {
        // HEAD is read several times for each item, and starting git takes milliseconds.
        if name == "HEAD"
            && !self.is_reftable()
            && let Some(target) = self
                .head_target()
                .filter(|target| target.starts_with("refs/heads/"))
        {
            return self.read(&target);
        }
        if !name.starts_with("refs/") || self.is_reftable() {
            return self.rev_parse(name);
        }

        let path = self.loose_path(name);
        let content = match fs::read_to_string(&path) {
            Err(error) if means_no_file(&error) => return self.read_packed(name),
            result => result.context("read", &path)?,
        };

        if is_object_id(content.trim()) {
            Ok(Some(content.trim().to_owned()))
        } else if content.starts_with(SYMBOLIC_PREFIX) {
            self.rev_parse(name)
        } else {
            Err(GitError::DamagedRef(path))
        }
    }

    pub fn is_at_old_value(&self, update: &RefUpdate) -> Result<bool> {
        Ok(self.read(update.name)?.as_deref() == update.old)
    }

    /// Updates a ref, leaving any checkout that is on it as it is.
    pub fn update(&self, update: &RefUpdate) -> Result<()> {
        if !self.try_update(update)? {
            return Err(GitError::RefChanged(update.name.to_owned()));
        }
        Ok(())
    }

    /// As [`Self::update`], but returns `false` if the ref is not at its old value.
    pub fn try_update(&self, update: &RefUpdate) -> Result<bool> {
        let mut locks = LockFiles::acquire(self.repo)?;
        self.lock(&mut locks, update)?;
        if !self.is_at_old_value(update)? {
            return Ok(false);
        }

        self.write(&locks, update)?;
        Ok(true)
    }

    /// Sets or deletes one of fbatch's own refs, whatever its value is.
    pub fn force(&self, name: &str, new: Option<&str>) -> Result<()> {
        let old = self.read(name)?;
        if old.as_deref() == new {
            return Ok(());
        }

        self.update(&RefUpdate {
            name,
            old: old.as_deref(),
            new,
            committer: &Identity::fallback(),
            message: "cluster",
        })
    }

    /// Takes the lock files that `update` needs.
    pub fn lock(&self, locks: &mut LockFiles, update: &RefUpdate) -> Result<()> {
        if self.needs_subprocess(update)? {
            // `git` takes its own locks, so only check that it will be able to.
            let tables = self.repo.common_dir.join("reftable/tables.list");
            return match lock_files::foreign_lock(&tables) {
                Some(blocker) => Err(blocker.into()),
                None => Ok(()),
            };
        }

        if self.is_head_target(update.name) {
            locks.lock(&self.repo.git_dir.join("HEAD"))?;
        }
        locks.lock(&self.loose_path(update.name))
    }

    /// Makes an update, with the `locks` that [`Self::lock`] has taken for it.
    pub fn write(&self, locks: &LockFiles, update: &RefUpdate) -> Result<()> {
        if self.needs_subprocess(update)? {
            self.write_with_subprocess(update)?;
        } else if let Some(new) = update.new {
            self.write_loose(locks, update, new)?;
        } else {
            self.delete_loose(update.name)?;
        }

        crash::point("git ref moved");
        Ok(())
    }

    /// Whether `update` takes more than a change to one plain file, and so is left to `git`.
    fn needs_subprocess(&self, update: &RefUpdate) -> Result<bool> {
        if self.is_reftable() || (update.new.is_none() && self.read_packed(update.name)?.is_some())
        {
            return Ok(true);
        }

        let content = fs::read_to_string(self.loose_path(update.name));
        Ok(content.is_ok_and(|content| content.starts_with(SYMBOLIC_PREFIX)))
    }

    fn write_with_subprocess(&self, update: &RefUpdate) -> Result<()> {
        let action = match update.new {
            Some(new) => [update.name, new],
            None => ["-d", update.name],
        };
        let command = self
            .repo
            .git(["update-ref", "-m", &update.reflog_message()])
            .args(action)
            .arg(update.old.unwrap_or(""));

        update
            .committer
            .apply_to(command, CommitRole::Committer)
            .run()?;
        Ok(())
    }

    fn write_loose(&self, locks: &LockFiles, update: &RefUpdate, new: &str) -> Result<()> {
        // Deleting the ref `a/b` leaves an empty directory where the ref `a` would go.
        let path = self.loose_path(update.name);
        if path.is_dir() {
            fs::remove_dir(&path).context("write", &path)?;
        }
        locks.replace(&path, format!("{new}\n").as_bytes())?;

        let mut reflogs = Vec::new();
        if update.name.starts_with("refs/heads/") {
            reflogs.push(self.reflog_path(update.name));
        }
        if self.is_head_target(update.name) {
            reflogs.push(self.repo.git_dir.join("logs/HEAD"));
        }

        // The ref has moved, so a reflog that cannot be written is no failure.
        let line = reflog_line(update, new);
        for reflog in reflogs {
            append(&reflog, &line).context("write", &reflog).log_debug();
        }
        Ok(())
    }

    fn delete_loose(&self, name: &str) -> Result<()> {
        let path = self.loose_path(name);
        fs::remove_file(&path).context("remove", &path)?;
        dir::remove_file(&self.reflog_path(name)).log_debug();
        Ok(())
    }

    fn rev_parse(&self, revision: &str) -> Result<Option<String>> {
        self.repo
            .git(["rev-parse", "-q", "--verify", revision])
            .query()
    }

    fn read_packed(&self, name: &str) -> Result<Option<String>> {
        let path = self.repo.common_dir.join("packed-refs");
        let Some(file) = File::open(&path).if_found().context("read", &path)? else {
            return Ok(None);
        };

        let suffix = format!(" {name}");
        for line in BufReader::new(file).split(b'\n') {
            if let Some(id) = line.context("read", &path)?.strip_suffix(suffix.as_bytes()) {
                return Ok(Some(String::from_utf8_lossy(id).into_owned()));
            }
        }
        Ok(None)
    }

    fn loose_path(&self, name: &str) -> PathBuf {
        self.repo.common_dir.join(name)
    }

    fn reflog_path(&self, name: &str) -> PathBuf {
        self.repo.common_dir.join("logs").join(name)
    }
}

/// After any other error the ref may well exist, and must not be taken for deleted.
fn means_no_file(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::NotFound
            | ErrorKind::NotADirectory
            | ErrorKind::IsADirectory
            | ErrorKind::InvalidFilename
    )
}

fn reflog_line(update: &RefUpdate, new: &str) -> String {
    let zero_id = "0".repeat(new.len());
    let old = update.old.unwrap_or(&zero_id);
    let Identity { name, email } = update.committer;
    let unix_time = Timestamp::now().as_second();

    format!(
        "{old} {new} {name} <{email}> {unix_time} +0000\t{}\n",
        update.reflog_message()
    )
}

fn append(path: &Path, line: &str) -> io::Result<()> {
    dir::create_all(dir::parent(path))?;
    File::options()
        .append(true)
        .create(true)
        .open(path)?
        .write_all(line.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_branch_name_must_be_valid_and_not_look_like_an_option() {
        assert_eq!(branch_ref("fbatch/one").unwrap(), "refs/heads/fbatch/one");

        for name in ["--force", "a..b", "a b", "a\0b", "a.lock", ""] {
            assert!(
                matches!(branch_ref(name), Err(GitError::InvalidBranchName(_))),
                "{name:?}"
            );
        }
    }
}
