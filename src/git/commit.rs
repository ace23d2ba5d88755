//! Commits chosen paths on top of HEAD. The commit holds nothing else, and no other entry of the index changes.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;

use super::plumbing::{Entries, clean_message};
use super::refs::{Identity, RefUpdate};
use super::select::{Selection, Tracked};
use super::subprocess::{GitCommand, fields};
use super::temp_index::TempIndex;
use super::{Name, Repo, libgit2};
use crate::base::error::{Error, IoContext, Result};

/// The hooks that `git commit` runs.
pub(super) const HOOKS: [&str; 4] = [
    "pre-commit",
    "prepare-commit-msg",
    "commit-msg",
    "post-commit",
];
/// How often to start again because someone else moved HEAD or wrote the index.
const TRIES: usize = 5;

#[derive(Clone, Debug)]
pub struct CommitRequest {
    /// Files and folders, relative to the project.
    pub paths: Vec<String>,
    /// A larger file is left out, unless `paths` names it.
    pub max_file_bytes: u64,
    pub message: String,
}

/// `ignored` holds the requested paths that git's ignore rules kept out.
#[derive(Clone, Debug, PartialEq)]
pub enum CommitOutcome {
    Done {
        id: String,
        ignored: Vec<String>,
    },
    Unchanged {
        ignored: Vec<String>,
    },
    /// The repository is busy or elsewhere. Nothing has changed.
    Deferred(String),
    Failed(String),
}

/// A commit that exists, but is on no branch yet.
pub(super) struct Prepared {
    /// `None` if HEAD already holds it all.
    pub commit: Option<String>,
    pub ignored: Vec<String>,
    pub by: Identity,
    pub index: NewIndex,
}

pub(super) enum NewIndex {
    Ready(Box<TempIndex>),
    /// To be put in the index as it is then: hooks are slow, and editors rewrite the index often.
    Entries(Entries),
}

impl Repo {
    #[deprecated(note = "use Committer::commit")]
    pub fn commit(&self, request: &CommitRequest) -> CommitOutcome {
        for _ in 0..TRIES {
            match self.try_commit(request) {
                Ok(Some(outcome)) => return outcome,
                Ok(None) => {}
                Err(error) => return CommitOutcome::Failed(error.to_string()),
            }
        }
        CommitOutcome::Deferred("another git command keeps changing the repository".to_owned())
    }

    /// The housekeeping that `git commit` starts. Git decides whether any is due, and does it in the background.
    #[deprecated(note = "use Committer::run_maintenance")]
    pub fn maintain(&self) -> Result<()> {
        let call = || {
            GitCommand::with_maintenance(&self.top, self.settings.timeout.0)
                .env("GIT_DIR", &self.gitdir)
        };
        if call()
            .args(["config", "--type=bool", "maintenance.auto"])
            .answer()?
            .as_deref()
            == Some("false")
        {
            return Ok(());
        }
        let call = if self.settings.hooks {
            call()
        } else {
            call().setting("core.hooksPath=/dev/null")
        };
        call.args(["gc", "--auto", "--quiet"]).run().map(drop)
    }

    /// `None` if the repository changed meanwhile.
    fn try_commit(&self, request: &CommitRequest) -> Result<Option<CommitOutcome>> {
        let head = self.head_ref();
        if let Some(why) = self.commit_blocker() {
            return Ok(Some(CommitOutcome::Deferred(why)));
        }
        let Some(head) = head else { return Ok(None) };
        let parent = self.read_ref(&head)?;
        let Prepared {
            commit,
            ignored,
            by,
            index,
        } = match libgit2::prepare_commit(self, request, parent.as_deref())? {
            Some(prepared) => prepared,
            None => self.prepare_with_program(request, parent.as_deref())?,
        };
        let by_program = matches!(index, NewIndex::Entries(_));
        let draft = match index {
            NewIndex::Ready(draft) => *draft,
            NewIndex::Entries(entries) => self.draft_with(entries)?,
        };
        let why = format!("commit: {}", request.message.trim());
        let change = RefUpdate {
            name: &head,
            from: parent.as_deref(),
            to: commit.as_deref(),
            by: &by,
            why: &why,
        };

        let mut locks = self.locks()?;
        let mut taken = locks.take(&self.gitdir.join("index"))?;
        if taken.is_ok() && commit.is_some() {
            taken = self.lock_ref(&mut locks, &change)?;
        }
        if let Err(why) = taken {
            return Ok(Some(CommitOutcome::Deferred(why)));
        }
        let same_head = self.head_ref().as_ref() == Some(&head) && self.read_ref(&head)? == parent;
        if !same_head || !draft.is_current() || self.operation().is_some() {
            return Ok(None);
        }
        // The index goes first. Stopping here leaves our files staged; the other order would stage their reversal.
        draft.publish(&locks)?;
        let Some(id) = commit.clone() else {
            return Ok(Some(CommitOutcome::Unchanged { ignored }));
        };
        self.write_ref(&locks, &change)?;
        drop(locks);
        if by_program {
            // As in git, this hook cannot undo the commit.
            let _ = self.hook("post-commit", None, &[]);
        }
        Ok(Some(CommitOutcome::Done { id, ignored }))
    }

    fn draft_with(&self, mut entries: Entries) -> Result<TempIndex> {
        let draft = self.draft()?;
        let listed = self.list(&draft)?;
        entries.retain(|name, entry| listed.get(name).map(|old| &old.entry) != entry.as_ref());
        if !entries.is_empty() {
            self.put(&draft, &entries)?;
            self.refresh(&draft)?;
        }
        Ok(draft)
    }

    /// The steps of `git commit --only`, which itself would hold the real index's lock while hooks run.
    fn prepare_with_program(
        &self,
        request: &CommitRequest,
        parent: Option<&str>,
    ) -> Result<Prepared> {
        let draft = self.draft()?;
        let listed = self.list(&draft)?;
        let mut selection = Selection::new(self, request, |start| {
            let under = listed
                .range(start.to_vec()..)
                .take_while(|(name, _)| name.starts_with(start));
            under
                .map(|(name, old)| Tracked {
                    name: name.clone(),
                    hands_off: old.unwatched || old.entry.starts_with("16"),
                })
                .collect()
        })?;
        let ignored = self.ignored(selection.untracked())?;
        let ignored = selection.leave_out(&ignored);
        let names = || selection.files.keys();
        let ours = || -> Result<Entries> {
            let mut listed = self.list(&draft)?;
            Ok(names()
                .map(|name| (name.clone(), listed.remove(name).map(|new| new.entry)))
                .collect())
        };

        self.load(&draft, parent)?;
        let base = self.write_tree(&draft)?;
        // Git gives up on a file that shrinks while it reads.
        self.stage(&draft, names())
            .or_else(|_| self.stage(&draft, names()))?;
        let mut tree = self.write_tree(&draft)?;
        if tree != base {
            self.hook("pre-commit", Some(&draft), &[])?;
            if self.write_tree(&draft)? != tree {
                // A hook may reformat our files, but whatever else it has staged is the person's.
                let kept = ours()?;
                self.load(&draft, parent)?;
                self.put(&draft, &kept)?;
                tree = self.write_tree(&draft)?;
            }
        }
        let index = NewIndex::Entries(ours()?);
        let mut commit = None;
        if tree != base {
            let file = draft.path.with_file_name("COMMIT_EDITMSG");
            fs::write(&file, clean_message(&request.message)).context("write", &file)?;
            self.hook(
                "prepare-commit-msg",
                Some(&draft),
                &[file.as_ref(), "message".as_ref()],
            )?;
            self.hook("commit-msg", Some(&draft), &[file.as_ref()])?;
            let message = fs::read(&file).context("read", &file)?;
            commit = Some(self.commit_tree(
                &tree,
                parent.as_slice(),
                &String::from_utf8_lossy(&message),
                true,
            )?);
        }
        Ok(Prepared {
            commit,
            ignored,
            by: self.identity("COMMITTER"),
            index,
        })
    }

    fn ignored<'a>(&self, names: impl Iterator<Item = &'a Name>) -> Result<BTreeSet<Name>> {
        // This command refuses literal pathspecs. A leading `./` keeps a colon from meaning anything.
        let call = self
            .git(["check-ignore", "--no-index", "-z", "--stdin"])
            .env("GIT_LITERAL_PATHSPECS", "0");
        let output = call
            .names(names.map(|name| [b"./", &name[..]].concat()))
            .output()?;
        if !matches!(output.code, Some(0 | 1)) {
            return Err(output.failure("check-ignore"));
        }
        Ok(fields(&output.stdout)
            .iter()
            .map(|name| name.strip_prefix(b"./").unwrap_or(name).to_vec())
            .collect())
    }

    fn hook(&self, name: &str, draft: Option<&TempIndex>, args: &[&OsStr]) -> Result<()> {
        if !self.settings.hooks {
            return Ok(());
        }
        // Hooks use globs, and run git in other repositories.
        let call =
            GitCommand::new(&self.top, self.settings.timeout.0).env("GIT_LITERAL_PATHSPECS", "0");
        let index = draft.map_or_else(|| self.gitdir.join("index"), |draft| draft.path.clone());
        let output = call
            .env("GIT_INDEX_FILE", index)
            .args(["hook", "run", "--ignore-missing", name, "--"])
            .args(args)
            .output()?;
        if output.code == Some(0) {
            return Ok(());
        }
        Err(Error::Refused(format!(
            "the {name} hook failed: {}",
            output.complaint
        )))
    }
}
