//! A checkout for one item. Its work outlives it: on the item's branch, and in a record beside the repository.
//!
//! The record says whether the folder is whole, so a half-made or half-removed one is never taken for work.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::locks::{lock_of, write_synced};
use super::plumbing::Entry;
use super::refs::{RefUpdate, branch_ref};
use super::repo::real_so_far;
use super::{Repo, as_name, as_path, listed};
use crate::base::error::{Error, IoContext, Result};
use crate::base::text;
use crate::sys::crash;

/// A lock in an item's own worktree that has lasted this long was left by a killed worker.
const STALE: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub struct WorktreeSpec {
    pub path: PathBuf,
    pub branch: String,
    /// Commits to start from, beside HEAD.
    pub after: Vec<String>,
    /// Files of the project that are copied in, committed or not.
    pub inputs: Vec<String>,
    /// Globs of untracked files that are copied in and never committed.
    pub copy: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Worktree {
    /// The project's folder inside the worktree.
    #[deprecated(note = "use project_dir()")]
    pub dir: PathBuf,
    #[deprecated(note = "use needs_setup()")]
    pub needs_setup: bool,
    pub(super) main: Repo,
    pub(super) path: PathBuf,
    pub(super) branch: String,
}

/// What is kept between attempts.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Record {
    /// HEAD when the branch was made.
    pub start: String,
    /// `start` with the work of earlier items.
    pub base: String,
    pub target: Option<String>,
    /// The branch when it was last saved.
    pub tip: String,
    pub path: PathBuf,
    pub whole: bool,
    pub set_up: bool,
    /// Files that fbatch or `setup` wrote, as they left them. While unchanged, they are not the worker's.
    pub given: BTreeMap<String, Option<Entry>>,
    /// Inputs that differ from `base`, as they were copied in. That difference is the person's.
    pub lent: BTreeMap<String, Entry>,
    /// Files that are never committed.
    pub private: BTreeSet<String>,
}

impl Repo {
    #[deprecated(note = "use Worktrees::open")]
    pub fn open_worktree(&self, spec: &WorktreeSpec) -> Result<Worktree> {
        let mut worktree = self.worktree(&spec.path, &spec.branch);
        let name = branch_ref(&spec.branch)?;
        let _turn = worktree.turn()?;
        let tip = self.read_ref(&name)?;
        let mut record = match worktree.record()? {
            Some(record) if tip.is_some() || worktree.is_whole(&record) => record,
            _ => self.start(spec, tip.as_deref())?,
        };
        if !worktree.is_whole(&record) {
            (record.whole, record.set_up) = (false, false);
            (record.given, record.lent, record.private) = Default::default();
            record.path.clone_from(&worktree.path);
            record.tip = tip.clone().unwrap_or_else(|| record.base.clone());
            worktree.keep(&record)?;
            self.remove_checkout(&worktree.path)?;
            worktree.clear_stale_locks(None)?;
            if tip.is_none() {
                let by = self.identity("COMMITTER");
                self.move_ref(&RefUpdate {
                    name: &name,
                    from: None,
                    to: Some(&record.base),
                    by: &by,
                    why: "branch: Created",
                })?;
            }
            self.add_checkout(&worktree.path, &spec.branch)?;
            record.whole = true;
            worktree.keep(&record)?;
        }
        worktree.supply(spec, &mut record)?;
        fs::create_dir_all(&worktree.dir).context("create", &worktree.dir)?;
        worktree.needs_setup = !record.set_up;
        Ok(worktree)
    }

    /// Saves anything unsaved, removes the worktree, and deletes the branch if it holds no change.
    #[deprecated(note = "use Worktrees::close")]
    pub fn close_worktree(&self, path: &Path, branch: &str) -> Result<()> {
        let worktree = self.worktree(path, branch);
        let name = branch_ref(branch)?;
        let _turn = worktree.turn()?;
        let Some(mut record) = worktree.record()? else {
            return Ok(());
        };
        if worktree.is_whole(&record) {
            worktree.save_files(&mut record, "Save unfinished work")?;
        }
        record.whole = false;
        worktree.keep(&record)?;
        self.remove_checkout(&worktree.path)?;
        match self.read_ref(&name)? {
            Some(tip) if self.tree_of(&tip)? != self.tree_of(&record.base)? => Ok(()),
            tip => self.delete_branch(branch, tip.as_deref()),
        }
    }

    pub(super) fn worktree(&self, path: &Path, branch: &str) -> Worktree {
        let path = real_so_far(&self.top.join(&self.prefix).join(path));
        let dir = path.join(&self.prefix).components().collect();
        Worktree {
            dir,
            needs_setup: false,
            main: self.clone(),
            path,
            branch: branch.to_owned(),
        }
    }

    /// Deletes a branch, if it is at `tip`, and its record.
    pub(super) fn delete_branch(&self, branch: &str, tip: Option<&str>) -> Result<()> {
        if tip.is_some() {
            let by = self.identity("COMMITTER");
            self.move_ref(&RefUpdate {
                name: &branch_ref(branch)?,
                from: tip,
                to: None,
                by: &by,
                why: "branch: Deleted",
            })?;
        }
        let _ = fs::remove_file(self.record_path(branch));
        Ok(())
    }

    pub(super) fn record_path(&self, branch: &str) -> PathBuf {
        self.common
            .join("fbatch/branches")
            .join(format!("{}.json", text::digest(&[branch])))
    }

    /// The record of a new branch, or of one at `tip` that has lost its record.
    pub(super) fn start(&self, spec: &WorktreeSpec, tip: Option<&str>) -> Result<Record> {
        let unborn = "a worktree needs a commit to start from; make a first commit, or set `workspace = \"in-place\"`";
        let mut start = self
            .read_ref("HEAD")?
            .ok_or_else(|| Error::Refused(unborn.to_owned()))?;
        if let Some(tip) = tip {
            start = self
                .git(["merge-base", &start, tip])
                .answer()?
                .unwrap_or_else(|| tip.to_owned());
        }
        let mut base = start.clone();
        for earlier in spec.after.iter().filter(|_| tip.is_none()) {
            if !self.has_commit(earlier)? {
                return Err(Error::Refused(format!(
                    "the work that this item comes after ({earlier}) is gone; run that item again"
                )));
            }
            if self.descends_from(earlier, &base)? {
                base.clone_from(earlier);
            } else if !self.descends_from(&base, earlier)? {
                let tree = self.merge_trees(&base, earlier)?.map_err(|names| {
                    let names = listed(&names);
                    Error::Refused(format!(
                        "the work that this item comes after conflicts in {names}; merge it by hand, then retry"
                    ))
                })?;
                base = self.commit_anyway(
                    &tree,
                    &[&base, earlier],
                    "Merge the work of an earlier item",
                )?;
            }
        }
        // A folder that is being made or removed always has a record, so one without may hold work.
        let path = self.worktree(&spec.path, &spec.branch).path;
        let whole = tip.is_some() && self.registration(&path).is_some();
        let tip = tip.unwrap_or(&base).to_owned();
        Ok(Record {
            start,
            base,
            tip,
            target: self.current_branch(),
            path,
            whole,
            ..Record::default()
        })
    }

    /// Checks out a branch, or a commit by its id, in a new folder.
    pub(super) fn add_checkout(&self, path: &Path, what: &str) -> Result<()> {
        self.register(path, what)?;
        crash::point("git worktree registered");
        let gitdir = self.registration(path).ok_or_else(|| unregistered(path))?;
        self.checkout_at(path, gitdir)
            .git(["read-tree", "--reset", "-u", "HEAD"])
            .run()
            .map(drop)
    }

    fn register(&self, path: &Path, what: &str) -> Result<()> {
        // Git fails on another worktree's half-written registration.
        let _turn = self.turn("registry")?;
        let call = super::subprocess::GitCommand::new(&self.top, self.settings.timeout.0)
            .setting("core.hooksPath=/dev/null");
        call.args(["worktree", "add", "--quiet", "--no-checkout", "--"])
            .args([path])
            .args([what])
            .run()
            .map(drop)
    }

    /// Removes a worktree of ours. `git worktree prune` would also drop the person's that are on an unmounted disk.
    pub(super) fn remove_checkout(&self, path: &Path) -> Result<()> {
        if self.top.starts_with(path) {
            return Err(Error::Refused(format!(
                "{} holds the project, so it cannot be a worktree",
                path.display()
            )));
        }
        remove_folder(path)?;
        crash::point("git worktree removed");
        let _turn = self.turn("registry")?;
        let usual = self
            .common
            .join("worktrees")
            .join(path.file_name().unwrap_or_default());
        let half_made = path.file_name().is_some()
            && !fs::metadata(usual.join("gitdir")).is_ok_and(|meta| meta.len() > 0);
        self.registration(path)
            .into_iter()
            .chain(half_made.then_some(usual))
            .try_for_each(|gitdir| remove_folder(&gitdir))
    }

    /// The git folder of the worktree at `path`.
    fn registration(&self, path: &Path) -> Option<PathBuf> {
        self.linked()
            .into_iter()
            .find(|(top, _)| top == path)
            .map(|(_, gitdir)| gitdir)
    }

    /// The top and the git folder of each linked worktree.
    pub(super) fn linked(&self) -> Vec<(PathBuf, PathBuf)> {
        let read = |gitdir: PathBuf| {
            let link = fs::read(gitdir.join("gitdir"))
                .ok()
                .filter(|link| !link.is_empty())?;
            Some((
                real_so_far(gitdir.join(as_path(link.trim_ascii_end())).parent()?),
                gitdir,
            ))
        };
        fs::read_dir(self.common.join("worktrees"))
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|entry| read(entry.path()))
            .collect()
    }

    pub(super) fn checkout_at(&self, top: &Path, gitdir: PathBuf) -> Self {
        Self {
            top: top.to_owned(),
            gitdir,
            ..self.clone()
        }
    }
}

impl Worktree {
    /// Waits for any other process that is working on this branch's worktree.
    pub(super) fn turn(&self) -> Result<File> {
        // A fixed set of flocks, since one for each branch could never be deleted.
        self.main.own_folder("turns")?;
        self.main
            .turn(&format!("turns/{:.1}", text::digest(&[&self.branch])))
    }

    pub(super) fn record(&self) -> Result<Option<Record>> {
        let path = self.main.record_path(&self.branch);
        match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => serde_json::from_slice(&read.context("read", &path)?).context("read", &path),
        }
    }

    pub(super) fn keep(&self, record: &Record) -> Result<()> {
        self.main.own_folder("branches")?;
        let path = self.main.record_path(&self.branch);
        let next = path.with_extension("next");
        let json = serde_json::to_vec(record).context("write", &path)?;
        write_synced(&next, &json)
            .and_then(|()| fs::rename(&next, &path))
            .context("write", &path)?;
        crash::point("git worktree recorded");
        Ok(())
    }

    pub(super) fn is_whole(&self, record: &Record) -> bool {
        record.whole && self.path.is_dir()
    }

    /// The worktree as a repository, with its ties to the main one fixed.
    pub(super) fn checkout(&self, record: &Record) -> Result<Repo> {
        let link = self.path.join(".git");
        let gitdir = if let Some(gitdir) = self.main.registration(&self.path) {
            gitdir
        } else {
            // It was pruned, or the project was moved. Git registers only an empty folder, so lend it one.
            let folder = self.main.temporary()?;
            let stand_in = folder
                .path()
                .join(self.path.file_name().unwrap_or_default());
            self.main.register(&stand_in, &record.tip)?;
            let gitdir = self
                .main
                .registration(&stand_in)
                .ok_or_else(|| unregistered(&self.path))?;
            self.main
                .checkout_at(&stand_in, gitdir.clone())
                .git(["read-tree", "HEAD"])
                .run()?;
            fs::write(
                gitdir.join("gitdir"),
                [&as_name(&link), &b"\n"[..]].concat(),
            )
            .context("write in", &gitdir)?;
            gitdir
        };
        let wanted = [b"gitdir: ", &as_name(&gitdir)[..], b"\n"].concat();
        if !link.is_dir() && !fs::read(&link).is_ok_and(|held| held == wanted) {
            fs::write(&link, wanted).context("write", &link)?;
        }
        self.clear_stale_locks(Some(&gitdir))?;
        Ok(self.main.checkout_at(&self.path, gitdir))
    }

    /// No worker runs while fbatch works here, so a lasting lock on this worktree or its branch has no owner.
    fn clear_stale_locks(&self, gitdir: Option<&Path>) -> Result<()> {
        self.main.recover();
        let own = gitdir.into_iter().flat_map(|gitdir| {
            ["index", "HEAD", "reftable/tables.list"].map(|file| gitdir.join(file))
        });
        for lock in own
            .chain([self.main.common.join(branch_ref(&self.branch)?)])
            .map(|target| lock_of(&target))
        {
            let age = || {
                Some(
                    fs::metadata(&lock)
                        .ok()?
                        .modified()
                        .ok()?
                        .elapsed()
                        .unwrap_or(STALE),
                )
            };
            while let Some(age) = age() {
                if age >= STALE {
                    fs::remove_file(&lock).context("remove", &lock)?;
                } else {
                    std::thread::sleep(STALE / 100);
                }
            }
        }
        Ok(())
    }
}

fn unregistered(path: &Path) -> Error {
    Error::Refused(format!(
        "git did not register the worktree {}; see `git worktree list`",
        path.display()
    ))
}

/// Some tools leave folders that even their owner cannot write to.
fn remove_folder(path: &Path) -> Result<()> {
    use std::os::unix::fs::PermissionsExt;
    if fs::remove_dir_all(path).is_ok() || !path.exists() {
        return Ok(());
    }
    let mut folders = vec![path.to_owned()];
    while let Some(folder) = folders.pop() {
        let _ = fs::set_permissions(&folder, fs::Permissions::from_mode(0o700));
        let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
        folders.extend(
            entries
                .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
                .map(|entry| entry.path()),
        );
    }
    fs::remove_dir_all(path).context("remove", path)
}
