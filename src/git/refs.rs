//! Reads and moves refs. A ref moves only from the value that the caller saw.
//!
//! Refs that are plain files are written here, since neither git nor libgit2 takes a lock that could be recognised
//! after a kill.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::Path;

use super::Repo;
use super::locks::Locks;
use crate::base::error::{Error, IoContext, Result};
use crate::base::text;
use crate::sys::crash;

/// Who a commit or a move is by.
#[derive(Clone)]
pub struct Identity {
    pub name: String,
    pub email: String,
}

impl Identity {
    pub fn fallback() -> Self {
        Self {
            name: "fbatch".to_owned(),
            email: "fbatch@localhost".to_owned(),
        }
    }
}

/// A change of one ref. `None` means that the ref does not exist.
pub struct RefUpdate<'a> {
    pub name: &'a str,
    pub from: Option<&'a str>,
    pub to: Option<&'a str>,
    pub by: &'a Identity,
    /// For the reflog.
    pub why: &'a str,
}

/// The full name of a branch, which no command can take for an option.
pub fn branch_ref(branch: &str) -> Result<String> {
    let name = format!("refs/heads/{branch}");
    if branch.starts_with('-') || branch.contains('\0') || !git2::Reference::is_valid_name(&name) {
        return Err(Error::Refused(format!(
            "{branch:?} cannot be the name of a git branch"
        )));
    }
    Ok(name)
}

impl Repo {
    pub fn branch_exists(&self, name: &str) -> bool {
        matches!(
            branch_ref(name).and_then(|name| self.read_ref(&name)),
            Ok(Some(_))
        )
    }

    pub(super) fn has_reftable(&self) -> bool {
        self.common.join("reftable").is_dir()
    }

    /// The ref that HEAD names, born or not.
    pub(super) fn head_ref(&self) -> Option<String> {
        let head = self.gitdir.join("HEAD");
        if self.has_reftable() || head.is_symlink() {
            return self.git(["symbolic-ref", "-q", "HEAD"]).answer().ok()?;
        }
        Some(
            fs::read_to_string(head)
                .ok()?
                .strip_prefix("ref:")?
                .trim()
                .to_owned(),
        )
    }

    pub(super) fn read_ref(&self, name: &str) -> Result<Option<String>> {
        if name.starts_with("refs/") && !self.has_reftable() {
            let path = self.common.join(name);
            match fs::read_to_string(&path) {
                Ok(held) if is_id(held.trim()) => return Ok(Some(held.trim().to_owned())),
                Ok(held) if held.starts_with("ref:") => {}
                Ok(_) => {
                    return Err(Error::Refused(format!(
                        "{} is damaged; run `git fsck`",
                        path.display()
                    )));
                }
                Err(error) if path.is_file() && error.kind() != std::io::ErrorKind::NotFound => {
                    return Err(error).context("read", &path);
                }
                Err(_) => return self.packed_ref(name),
            }
        }
        self.git(["rev-parse", "-q", "--verify", name]).answer()
    }

    fn packed_ref(&self, name: &str) -> Result<Option<String>> {
        let path = self.common.join("packed-refs");
        if !path.exists() {
            return Ok(None);
        }
        let ending = format!(" {name}");
        for line in BufReader::new(File::open(&path).context("read", &path)?).split(b'\n') {
            if let Some(id) = line.context("read", &path)?.strip_suffix(ending.as_bytes()) {
                return Ok(Some(String::from_utf8_lossy(id).into_owned()));
            }
        }
        Ok(None)
    }

    /// Moves a ref that no checkout depends on.
    pub(super) fn move_ref(&self, change: &RefUpdate) -> Result<()> {
        let mut locks = self.locks()?;
        self.lock_ref(&mut locks, change)?.map_err(Error::Refused)?;
        if self.read_ref(change.name)?.as_deref() != change.from {
            return Err(Error::Refused(format!(
                "{} was changed meanwhile; try again",
                change.name
            )));
        }
        self.write_ref(&locks, change)
    }

    /// Whether only the program can make this change. It then takes the locks itself.
    fn needs_program(&self, change: &RefUpdate) -> Result<bool> {
        Ok(self.has_reftable()
            || (change.to.is_none() && self.packed_ref(change.name)?.is_some())
            || fs::read(self.common.join(change.name)).is_ok_and(|held| held.starts_with(b"ref:")))
    }

    pub(super) fn lock_ref(
        &self,
        locks: &mut Locks,
        change: &RefUpdate,
    ) -> Result<Result<(), String>> {
        if self.needs_program(change)? {
            return Ok(self
                .foreign_lock(&self.common.join("reftable/tables.list"))
                .map_or(Ok(()), Err));
        }
        if self.head_ref().as_deref() == Some(change.name)
            && let Err(why) = locks.take(&self.gitdir.join("HEAD"))?
        {
            return Ok(Err(why));
        }
        locks.take(&self.common.join(change.name))
    }

    /// Makes a change for which [`Self::lock_ref`] has been called.
    pub(super) fn write_ref(&self, locks: &Locks, change: &RefUpdate) -> Result<()> {
        let why = text::one_line(change.why.lines().next().unwrap_or("fbatch"));
        let path = self.common.join(change.name);
        let log = self.common.join("logs").join(change.name);
        if self.needs_program(change)? {
            let what = change
                .to
                .map_or(["-d", change.name], |to| [change.name, to]);
            let call = self
                .git(["update-ref", "-m", &why])
                .args(what)
                .args([change.from.unwrap_or("")]);
            call.env("GIT_COMMITTER_NAME", &change.by.name)
                .env("GIT_COMMITTER_EMAIL", &change.by.email)
                .run()?;
        } else if let Some(to) = change.to {
            // A deleted `a/b` leaves an empty folder where the ref `a` would go.
            let _ = fs::remove_dir(&path);
            locks.replace(&path, format!("{to}\n").as_bytes())?;
            let from = change
                .from
                .map_or_else(|| "0".repeat(to.len()), str::to_owned);
            let now = jiff::Timestamp::now();
            let Identity { name, email } = change.by;
            let line = format!(
                "{from} {to} {name} <{email}> {} +0000\t{why}\n",
                now.as_second()
            );
            if change.name.starts_with("refs/heads/") {
                append(&log, &line);
            }
            if self.head_ref().as_deref() == Some(change.name) {
                append(&self.gitdir.join("logs/HEAD"), &line);
            }
        } else {
            fs::remove_file(&path).context("remove", &path)?;
            let _ = fs::remove_file(log);
        }
        crash::point("git ref moved");
        Ok(())
    }
}

pub fn is_id(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// The ref has moved by now, so a reflog that cannot be written is no failure.
fn append(log: &Path, line: &str) {
    let _ = log.parent().map(fs::create_dir_all);
    let _ = File::options()
        .append(true)
        .create(true)
        .open(log)
        .and_then(|mut file| file.write_all(line.as_bytes()));
}
