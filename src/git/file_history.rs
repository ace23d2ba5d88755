//! What git has kept of one of the project's files.

use jiff::Timestamp;

use super::error::Result;
use super::{Repo, lock_files};

const MAX_BYTES: usize = 1 << 30;
const STASH_REF: &str = "refs/stash";

/// The commit that wrote a line.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct LineOrigin {
    pub commit: String,
    /// The author's time, which a rebase keeps.
    pub at: Timestamp,
}

/// An entry of `git stash list`.
pub struct Stash {
    pub at: Timestamp,
    /// The commit that HEAD was at.
    pub base: String,
    /// The commits that hold the tracked files and, if they were stashed too, the untracked ones.
    pub contents: Vec<String>,
}

impl Repo {
    /// Whether a git command may be writing the checkout's files.
    pub fn is_index_locked(&self) -> bool {
        lock_files::lock_path(&self.index_path()).exists()
    }

    /// The content of the project's file `path` at HEAD, as a checkout would write it.
    pub fn committed_content(&self, path: &str) -> Result<Option<Vec<u8>>> {
        let Some(path) = self.resolve(path).pop() else {
            return Ok(None);
        };
        let name = format!("HEAD:{}", path.as_path().display());
        let blob = self.git(["rev-parse", "--quiet", "--verify", &name]);
        if blob.query()?.is_none() {
            return Ok(None);
        }

        let content = self.git(["cat-file", "--filters", &name]);
        Ok(Some(content.max_stdout_bytes(MAX_BYTES).run()?))
    }

    /// The text that `commit` has for the project's file `path`.
    pub fn text_at(&self, commit: &str, path: &str, max_bytes: usize) -> Result<Option<String>> {
        match self.resolve(path).pop() {
            Some(path) => self
                .objects()
                .read_text(&format!("{commit}:{path}"), max_bytes),
            None => Ok(None),
        }
    }

    /// Whether the project's file `path` is a version that git has stored, in the index, a stash or
    /// any commit.
    pub fn is_stored_version(&self, path: &str) -> Result<bool> {
        let Some(path) = self.resolve(path).pop() else {
            return Ok(false);
        };
        let hash = self.git(["hash-object", "--"]).arg(path.as_path());
        let blob = self.git(["cat-file", "-e", &hash.run_text()?]);
        Ok(blob.query()?.is_some())
    }

    /// The stashes, newest first.
    pub fn stashes(&self) -> Result<Vec<Stash>> {
        if self.refs().read(STASH_REF)?.is_none() {
            return Ok(Vec::new());
        }
        let log = self
            .git(["log", "--walk-reflogs", "--no-show-signature"])
            .args(["--format=%ct %H %P", STASH_REF, "--"])
            .run_text()?;
        Ok(log.lines().filter_map(parse_stash).collect())
    }

    /// The origin of each line that HEAD has for the project's file `path`.
    pub fn blame(&self, path: &str) -> Result<Vec<LineOrigin>> {
        let Some(path) = self.resolve(path).pop() else {
            return Ok(Vec::new());
        };
        let blame = self
            .git([
                "blame",
                "--line-porcelain",
                "--ignore-revs-file=",
                "HEAD",
                "--",
            ])
            .arg(path.as_path())
            .max_stdout_bytes(MAX_BYTES)
            .run()?;
        Ok(parse_blame(&String::from_utf8_lossy(&blame)))
    }

    /// The lines that commits on any branch have added to `path` or removed, as one patch.
    pub fn changes_since(&self, path: &str, since: Timestamp) -> Result<String> {
        let Some(path) = self.resolve(path).pop() else {
            return Ok(String::new());
        };
        let patch = self
            .git(["log", "--branches", "--full-history", "--format="])
            .args(["--patch", "--unified=0", "--text", "--no-color"])
            .args(["--no-ext-diff", "--no-show-signature"])
            .arg(format!("--max-age={}", since.as_second()))
            .arg("--")
            .arg(path.as_path())
            .max_stdout_bytes(MAX_BYTES)
            .run()?;
        Ok(String::from_utf8_lossy(&patch).into_owned())
    }
}

/// A stash's parents are HEAD, the index, and then any untracked files.
fn parse_stash(line: &str) -> Option<Stash> {
    let fields: Vec<_> = line.split(' ').collect();
    let [second, commit, base, _index, untracked @ ..] = fields.as_slice() else {
        return None;
    };
    let contents = [commit].into_iter().chain(untracked);

    Some(Stash {
        at: Timestamp::from_second(second.parse().ok()?).ok()?,
        base: (*base).to_owned(),
        contents: contents.map(|commit| (*commit).to_owned()).collect(),
    })
}

/// Each line's record starts with its commit, and ends with its text after a tab.
fn parse_blame(blame: &str) -> Vec<LineOrigin> {
    let mut origins = Vec::new();
    let mut commit = None;
    for line in blame.lines() {
        if line.starts_with('\t') {
            commit = None;
            continue;
        }

        let (field, value) = line.split_once(' ').unwrap_or((line, ""));
        let commit = *commit.get_or_insert(field);
        if field == "author-time" {
            let second = value.parse().unwrap_or_default();
            origins.push(LineOrigin {
                commit: commit.to_owned(),
                at: Timestamp::from_second(second).unwrap_or_default(),
            });
        }
    }
    origins
}
