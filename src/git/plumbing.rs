//! Steps made of git's low-level commands. They touch objects and draft indexes only, so they take no shared lock.

use std::collections::BTreeMap;

use super::refs::{Identity, is_id};
use super::subprocess::{GitCommand, fields};
use super::temp_index::TempIndex;
use super::{Name, Repo};
use crate::base::error::{Error, Result};

/// A file in a tree or an index: `<mode> <id>`.
pub type Entry = String;
/// Files, with `None` for one that is absent.
pub type Entries = BTreeMap<Name, Option<Entry>>;

pub struct Change {
    pub name: Name,
    pub old: Option<Entry>,
    pub new: Option<Entry>,
}

pub struct Listed {
    pub entry: Entry,
    /// Marked skip-worktree or assume-unchanged.
    pub unwatched: bool,
    pub conflicted: bool,
}

/// Splits a line of git's output at the tab before the name.
fn split(line: &[u8]) -> Option<(String, Name)> {
    let tab = line.iter().position(|&byte| byte == b'\t')?;
    Some((
        String::from_utf8_lossy(&line[..tab]).into_owned(),
        line[tab + 1..].to_vec(),
    ))
}

impl Repo {
    pub(super) fn git_on<'a>(
        &self,
        draft: &TempIndex,
        args: impl IntoIterator<Item = &'a str>,
    ) -> GitCommand {
        self.git(args).env("GIT_INDEX_FILE", &draft.path)
    }

    pub(super) fn list(&self, draft: &TempIndex) -> Result<BTreeMap<Name, Listed>> {
        let parse = |line: &Name| {
            let (head, name) = split(line)?;
            let [tag, mode, id, stage] = head.split(' ').collect::<Vec<_>>()[..] else {
                return None;
            };
            Some((
                name,
                Listed {
                    entry: format!("{mode} {id}"),
                    unwatched: !"HM".contains(tag),
                    conflicted: stage != "0",
                },
            ))
        };
        Ok(self
            .git_on(draft, ["ls-files", "-z", "-v", "--stage"])
            .fields()?
            .iter()
            .filter_map(parse)
            .collect())
    }

    /// Fills the draft from a commit, keeping what it knows of files that are the same.
    pub(super) fn load(&self, draft: &TempIndex, commit: Option<&str>) -> Result<()> {
        let source = commit.map_or(vec!["--empty"], |commit| vec!["--reset", commit]);
        self.git_on(draft, ["read-tree"])
            .args(source)
            .run()
            .map(drop)
    }

    /// Makes the draft's entries for `names` match the working tree.
    pub(super) fn stage<'a>(
        &self,
        draft: &TempIndex,
        names: impl IntoIterator<Item = &'a Name>,
    ) -> Result<()> {
        let update = [
            "update-index",
            "--add",
            "--remove",
            "--replace",
            "--ignore-skip-worktree-entries",
            "-z",
            "--stdin",
        ];
        self.git_on(draft, update).names(names).run().map(drop)
    }

    pub(super) fn put(&self, draft: &TempIndex, entries: &Entries) -> Result<()> {
        let gone = entries
            .iter()
            .filter(|(_, entry)| entry.is_none())
            .map(|(name, _)| name);
        if gone.clone().next().is_some() {
            self.git_on(draft, ["update-index", "--force-remove", "-z", "--stdin"])
                .names(gone)
                .run()?;
        }
        let lines = entries
            .iter()
            .filter_map(|(name, entry)| Some([entry.as_ref()?.as_bytes(), b"\t", name].concat()));
        if lines.clone().next().is_some() {
            self.git_on(draft, ["update-index", "-z", "--index-info"])
                .names(lines)
                .run()?;
        }
        Ok(())
    }

    /// Records the times of files that match their entries, so that `git status` need not read them.
    pub(super) fn refresh(&self, draft: &TempIndex) -> Result<()> {
        self.git_on(draft, ["update-index", "-q", "--unmerged", "--refresh"])
            .output()
            .map(drop)
    }

    pub(super) fn write_tree(&self, draft: &TempIndex) -> Result<String> {
        self.git_on(draft, ["write-tree"]).line()
    }

    pub(super) fn tree_of(&self, commit: &str) -> Result<String> {
        self.git(["rev-parse", "--verify", &format!("{commit}^{{tree}}")])
            .line()
    }

    pub(super) fn changes(&self, from: &str, to: &str) -> Result<Vec<Change>> {
        let parse = |pair: &[Name]| {
            let head = String::from_utf8_lossy(&pair[0]);
            let [old_mode, new_mode, old, new, _] =
                head.get(1..)?.split(' ').collect::<Vec<_>>()[..]
            else {
                return None;
            };
            let entry = |mode, id| (mode != "000000").then(|| format!("{mode} {id}"));
            Some(Change {
                name: pair[1].clone(),
                old: entry(old_mode, old),
                new: entry(new_mode, new),
            })
        };
        let lines = self
            .git([
                "diff-tree",
                "-r",
                "-z",
                "--no-renames",
                "--ignore-submodules=none",
                from,
                to,
                "--",
            ])
            .fields()?;
        Ok(lines.chunks_exact(2).filter_map(parse).collect())
    }

    /// Whether `id` is a full id, and names a commit that is still there.
    pub(super) fn has_commit(&self, id: &str) -> Result<bool> {
        Ok(is_id(id) && self.read_ref(&format!("{id}^{{commit}}"))?.is_some())
    }

    pub fn descends_from(&self, tip: &str, ancestor: &str) -> Result<bool, super::GitError> {
        Ok(tip == ancestor
            || self
                .git(["merge-base", "--is-ancestor", ancestor, tip])
                .answer()?
                .is_some())
    }

    /// The merged tree, or the files that conflict.
    pub(super) fn merge_trees(
        &self,
        ours: &str,
        theirs: &str,
    ) -> Result<Result<String, Vec<Name>>> {
        let output = self
            .git([
                "merge-tree",
                "--write-tree",
                "-z",
                "--name-only",
                "--no-messages",
                ours,
                theirs,
            ])
            .output()?;
        match (output.code, fields(&output.stdout).split_first()) {
            (Some(0), Some((tree, _))) => Ok(Ok(String::from_utf8_lossy(tree).into_owned())),
            (Some(1), Some((_, names))) => Ok(Err(names.to_vec())),
            (Some(129), _) => Err(Error::Refused(
                "merging needs git 2.38 or newer; upgrade git".to_owned(),
            )),
            _ => Err(output.failure("merge-tree")),
        }
    }

    /// The `AUTHOR` or the `COMMITTER`. Git's guess from the host's name is not wanted.
    pub(super) fn identity(&self, role: &str) -> Identity {
        let line = self
            .call()
            .setting("user.useConfigOnly=true")
            .args(["var", &format!("GIT_{role}_IDENT")])
            .line();
        let parse = |line: String| {
            let (name, rest) = line.split_once(" <")?;
            Some(Identity {
                name: name.to_owned(),
                email: rest.split_once('>')?.0.to_owned(),
            })
        };
        line.ok().and_then(parse).unwrap_or_else(Identity::fallback)
    }

    /// Makes a commit object, signed if the repository asks for that and `sign` allows it.
    pub(super) fn commit_tree(
        &self,
        tree: &str,
        parents: &[&str],
        message: &str,
        sign: bool,
    ) -> Result<String> {
        let signed = sign
            && self
                .git(["config", "--type=bool", "commit.gpgSign"])
                .answer()?
                .as_deref()
                == Some("true");
        let mut call = self.git([
            "commit-tree",
            if signed { "-S" } else { "--no-gpg-sign" },
            tree,
        ]);
        for role in ["AUTHOR", "COMMITTER"] {
            let Identity { name, email } = self.identity(role);
            call = call
                .env(&format!("GIT_{role}_NAME"), name)
                .env(&format!("GIT_{role}_EMAIL"), email);
        }
        call.args(parents.iter().flat_map(|parent| ["-p", parent]))
            .input(clean_message(message))
            .line()
    }

    /// For work that must not be lost: unsigned if signing fails.
    pub(super) fn commit_anyway(
        &self,
        tree: &str,
        parents: &[&str],
        message: &str,
    ) -> Result<String> {
        self.commit_tree(tree, parents, message, true)
            .or_else(|_| self.commit_tree(tree, parents, message, false))
    }
}

pub fn clean_message(message: &str) -> String {
    let message = crate::base::text::strip_control(message);
    format!(
        "{}\n",
        if message.trim().is_empty() {
            "fbatch"
        } else {
            message.trim()
        }
    )
}
