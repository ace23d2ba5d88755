//! What goes into a worktree and what comes out. The branch gets what the worker changed, and nothing it was given.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use globset::{GlobBuilder, GlobSetBuilder};

use super::plumbing::Entries;
use super::refs::{RefUpdate, branch_ref};
use super::repo::{OPERATIONS, real_so_far};
use super::temp_index::TempIndex;
use super::worktree::Record;
use super::{Name, Repo, Worktree, WorktreeSpec, as_name, as_path, listed};
use crate::base::error::{Error, IoContext, Result};
use crate::model::stored::Branch;

/// A name as the record keeps it.
fn key(name: &[u8]) -> String {
    String::from_utf8_lossy(name).into_owned()
}

fn is_gone(checkout: &Repo, name: &Name) -> bool {
    fs::symlink_metadata(checkout.top.join(as_path(name))).is_err()
}

impl Worktree {
    /// Notes that `setup` has run. What it wrote is not the worker's change.
    #[deprecated(note = "use record_setup")]
    pub fn mark_set_up(&self) -> Result<()> {
        let _turn = self.turn()?;
        let mut record = self.expect_record()?;
        let checkout = self.checkout(&record)?;
        let tree = checkout.write_tree(&snapshot(&checkout, &record)?)?;
        let changes = checkout.changes("HEAD", &tree)?;
        let written = changes
            .into_iter()
            .map(|change| (key(&change.name), change.new));
        record
            .given
            .extend(written.filter(|(name, _)| !record.lent.contains_key(name)));
        record.set_up = true;
        self.keep(&record)
    }

    /// Commits all that the worker changed. `None` if the branch does not differ from its base.
    #[deprecated(note = "use commit_changes")]
    pub fn save(&self, message: &str) -> Result<Option<Branch>> {
        let _turn = self.turn()?;
        let mut record = self.expect_record()?;
        if self.is_whole(&record) {
            self.save_files(&mut record, message)?;
        }
        let Some(tip) = self.main.read_ref(&branch_ref(&self.branch)?)? else {
            return Ok(None);
        };
        let stat = self
            .main
            .git([
                "diff-tree",
                "-r",
                "-M",
                "--numstat",
                &record.base,
                &tip,
                "--",
            ])
            .line()?;
        let column = |at| {
            stat.lines()
                .filter_map(|line| line.split('\t').nth(at)?.parse::<usize>().ok())
                .sum()
        };
        let files = stat.lines().count();
        let insertions = column(0);
        let deletions = column(1);
        let Record { base, target, .. } = record;
        Ok((files > 0).then(|| Branch {
            name: self.branch.clone(),
            target,
            base,
            tip,
            files,
            insertions,
            deletions,
        }))
    }

    /// The files, from the project's folder, whose changes cannot be committed without the person's own.
    #[deprecated(note = "use uncommittable_files")]
    pub fn unsaved_files(&self) -> Result<Vec<String>> {
        let _turn = self.turn()?;
        let record = self.expect_record()?;
        if record.lent.is_empty() || !self.is_whole(&record) {
            return Ok(Vec::new());
        }
        let checkout = self.checkout(&record)?;
        let (_, names) = without_lent(&checkout, work(&checkout, &record)?, &record)?;
        let inside = names
            .iter()
            .filter_map(|name| as_path(name).strip_prefix(&self.main.prefix).ok());
        Ok(inside
            .map(|path| path.to_string_lossy().into_owned())
            .collect())
    }

    fn expect_record(&self) -> Result<Record> {
        self.record()?.ok_or_else(|| {
            Error::Refused(format!("the worktree of {} has been closed", self.branch))
        })
    }

    /// Commits the folder as it is, and leaves it on its branch with no operation under way. No hook runs.
    pub(super) fn save_files(&self, record: &mut Record, message: &str) -> Result<()> {
        let checkout = self.checkout(record)?;
        let name = branch_ref(&self.branch)?;
        let current = checkout.read_ref(&name)?;
        let ours = current.clone().unwrap_or_else(|| record.tip.clone());
        let head = checkout.read_ref("HEAD")?.unwrap_or_else(|| ours.clone());
        let (tree, tangled) = without_lent(&checkout, work(&checkout, record)?, record)?;
        let mut tip = head.clone();
        if tree != checkout.tree_of(&head)? {
            tip = checkout.commit_anyway(&tree, &[&head], message)?;
        }
        let mut merged = tree.clone();
        if !checkout.descends_from(&tip, &ours)? {
            // The worker left the branch. Keep both lines of work; where they clash, the folder wins.
            if let Ok(Ok(both)) = checkout.merge_trees(&ours, &tip) {
                let draft = checkout.draft()?;
                checkout.load(&draft, Some(&both))?;
                (merged, _) =
                    without_lent(&checkout, without_given(&checkout, &draft, record)?, record)?;
            }
            tip = checkout.commit_anyway(&merged, &[&ours, &tip], message)?;
        }
        if !record.private.is_empty() || !record.lent.is_empty() {
            let since = format!("^{}", record.tip);
            let touching = checkout.git([
                "rev-list",
                "-1",
                "--full-history",
                &head,
                &ours,
                &since,
                "--",
            ]);
            let touching = touching.args(record.private.iter().chain(record.lent.keys()));
            if !touching
                .args(tangled.iter().map(|name| as_path(name)))
                .line()?
                .is_empty()
            {
                // The worker committed a private file or the person's work, so its commits cannot be kept.
                tip = checkout.commit_anyway(&merged, &[&record.tip], message)?;
            }
        }
        if merged != tree {
            let draft = checkout.draft()?;
            checkout.load(&draft, Some(&tree))?;
            checkout.refresh(&draft)?;
            checkout
                .git_on(&draft, ["read-tree", "--reset", "-u", &merged])
                .run()?;
        }
        if current.as_ref() != Some(&tip) {
            let by = checkout.identity("COMMITTER");
            let why = format!("commit: {message}");
            checkout.move_ref(&RefUpdate {
                name: &name,
                from: current.as_deref(),
                to: Some(&tip),
                by: &by,
                why: &why,
            })?;
        }
        record.tip.clone_from(&tip);
        self.keep(record)?;
        if checkout.head_ref().as_ref() != Some(&name) {
            checkout.git(["symbolic-ref", "HEAD", &name]).run()?;
        }
        if checkout.operation().is_some() {
            checkout.git(["cherry-pick", "--quit"]).output()?;
            for path in OPERATIONS.map(|(file, _)| checkout.gitdir.join(file)) {
                let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
            }
        }
        checkout.load_index(&tip)
    }

    /// Copies in the item's inputs and private files, except those that this or an earlier item has changed.
    pub(super) fn supply(&self, spec: &WorktreeSpec, record: &mut Record) -> Result<()> {
        let checkout = self.checkout(record)?;
        let private = self.main.untracked_matching(&spec.copy)?;
        record.private.extend(private.iter().map(|name| key(name)));
        self.keep(record)?;
        for name in &private {
            self.copy(name)?;
        }
        if spec.inputs.is_empty() {
            return Ok(());
        }
        let changes = checkout.changes(&record.start, &work(&checkout, record)?)?;
        // That an untracked file was taken away is no change to any commit.
        let taken = record
            .lent
            .keys()
            .map(|name| name.clone().into_bytes())
            .filter(|name| is_gone(&checkout, name));
        let changed: BTreeSet<Name> = changes
            .into_iter()
            .map(|change| change.name)
            .chain(taken)
            .collect();
        let mut copied = Vec::new();
        for name in spec
            .inputs
            .iter()
            .flat_map(|path| self.main.resolve(path))
            .filter(|name| !changed.contains(name))
        {
            if self.copy(&name)? {
                copied.push(name);
            }
        }
        let draft = checkout.draft()?;
        checkout.stage(
            &draft,
            copied
                .iter()
                .filter(|name| !record.private.contains(&key(name))),
        )?;
        let mut staged = checkout.list(&draft)?;
        let differing = checkout
            .changes(&record.base, &checkout.write_tree(&draft)?)?
            .into_iter();
        record
            .lent
            .retain(|lent, _| copied.iter().all(|name| key(name) != *lent));
        let lent = differing.filter(|change| copied.contains(&change.name));
        record
            .lent
            .extend(lent.filter_map(|change| Some((key(&change.name), change.new?))));
        record.given.extend(
            copied
                .iter()
                .map(|name| (key(name), staged.remove(name).map(|new| new.entry))),
        );
        self.keep(record)
    }

    /// Copies a file's content, never through a link that leads out of the worktree. False if there is none to copy.
    pub(super) fn copy(&self, name: &Name) -> Result<bool> {
        let from = self.main.top.join(as_path(name));
        let to = self.path.join(as_path(name));
        let Some(folder) = to.parent().filter(|folder| real_so_far(folder) == *folder) else {
            return Ok(false);
        };
        if !from.is_file()
            || fs::read_link(&from)
                .is_ok_and(|link| fs::read_link(&to).is_ok_and(|same| same == link) && to.exists())
        {
            return Ok(false);
        }
        fs::create_dir_all(folder).context("create", folder)?;
        let _ = fs::remove_file(&to);
        fs::copy(&from, &to).context("copy", &from)?;
        Ok(true)
    }
}

impl Repo {
    /// Makes the index match a commit. Only for a worktree of ours.
    fn load_index(&self, commit: &str) -> Result<()> {
        let draft = self.draft()?;
        self.load(&draft, Some(commit))?;
        self.refresh(&draft)?;
        let mut locks = self.locks()?;
        locks
            .take(&self.gitdir.join("index"))?
            .map_err(Error::Refused)?;
        draft.publish(&locks)
    }

    /// Untracked files of the project that match a glob, or lie in a folder that does.
    pub(super) fn untracked_matching(&self, globs: &[String]) -> Result<Vec<Name>> {
        if globs.is_empty() {
            return Ok(Vec::new());
        }
        let bad = |error: globset::Error| {
            Error::Refused(format!("{error}; fix the worker's `copy` setting"))
        };
        let mut set = GlobSetBuilder::new();
        let mut roots = Vec::new();
        for glob in globs
            .iter()
            .map(|glob| glob.trim_start_matches("./").trim_matches('/'))
        {
            set.add(
                GlobBuilder::new(glob)
                    .literal_separator(true)
                    .build()
                    .map_err(bad)?,
            );
            let fixed = glob
                .split('/')
                .take_while(|part| !part.contains(['*', '?', '[', '{', '\\']) && *part != "..");
            roots.push(
                Path::new(".")
                    .join(&self.prefix)
                    .join(fixed.collect::<Vec<_>>().join("/")),
            );
        }
        let set = set.build().map_err(bad)?;
        let wanted = |name: &Name| {
            let inside = as_path(name).strip_prefix(&self.prefix);
            inside.is_ok_and(|path| {
                !path.starts_with(".fbatch") && path.ancestors().any(|part| set.is_match(part))
            })
        };
        Ok(self
            .git(["ls-files", "-z", "--others", "--"])
            .args(roots)
            .fields()?
            .into_iter()
            .filter(wanted)
            .collect())
    }
}

/// An index of the folder as it is. Private files are not even read.
fn snapshot(checkout: &Repo, record: &Record) -> Result<TempIndex> {
    let draft = checkout.draft()?;
    let found = checkout
        .git_on(
            &draft,
            [
                "ls-files",
                "-z",
                "--modified",
                "--others",
                "--exclude-standard",
            ],
        )
        .fields()?;
    let mut gone = Entries::new();
    let mut names = BTreeSet::new();
    for name in found {
        let path = checkout.top.join(as_path(&name));
        if name.ends_with(b"/") {
            // A repository that the worker made or cloned. Its own history goes with the worktree, so take its files.
            let walk = ignore::WalkBuilder::new(&path)
                .hidden(false)
                .git_global(false)
                .ignore(false)
                .filter_entry(|entry| entry.file_name() != ".git")
                .build();
            let files = walk.flatten().filter(|entry| {
                entry
                    .file_type()
                    .is_some_and(|kind| kind.is_file() || kind.is_symlink())
            });
            names
                .extend(files.filter_map(|entry| {
                    entry.path().strip_prefix(&checkout.top).ok().map(as_name)
                }));
        } else if record.private.contains(&key(&name))
            || path
                .parent()
                .is_some_and(|folder| real_so_far(folder) != folder)
        {
            gone.insert(name, None);
        } else {
            names.insert(name);
        }
    }
    checkout.put(&draft, &gone)?;
    checkout.stage(&draft, &names)?;
    Ok(draft)
}

/// `tree` less the person's uncommitted work in the files that were lent, and the files where the worker's change cannot
/// be parted from that. These are as in the base.
fn without_lent(checkout: &Repo, tree: String, record: &Record) -> Result<(String, Vec<Name>)> {
    if record.lent.is_empty() {
        return Ok((tree, Vec::new()));
    }
    let changes = checkout.changes(&record.base, &tree)?;
    let lent = record
        .lent
        .iter()
        .map(|(name, entry)| (name.clone().into_bytes(), Some(entry.clone())));
    let lent: Entries = lent
        .filter(|(name, _)| {
            is_gone(checkout, name) || changes.iter().any(|change| change.name == *name)
        })
        .collect();
    if lent.is_empty() {
        return Ok((tree, Vec::new()));
    }
    let with = |tree: &str, entries: &Entries| {
        let draft = checkout.draft()?;
        checkout.load(&draft, Some(tree))?;
        checkout.put(&draft, entries)?;
        checkout.write_tree(&draft)
    };
    // A merge of two lines from what the worker was given: one takes the person's work back, and one is the worker's.
    let commit = |tree: &str, parents: &[&str]| checkout.commit_tree(tree, parents, "", false);
    let given = commit(&with(&record.base, &lent)?, &[])?;
    let taken_back = commit(&checkout.tree_of(&record.base)?, &[&given])?;
    let as_given = |name: &Name| {
        let old = || {
            Some(
                changes
                    .iter()
                    .find(|change| change.name == *name)?
                    .old
                    .clone(),
            )
        };
        Some((name.clone(), lent.get(name).cloned().or_else(old)?))
    };
    let mut undone = Entries::new();
    // Undoing where a file was moved to makes a conflict where it came from, so a move is undone whole.
    loop {
        let names =
            match checkout.merge_trees(&taken_back, &commit(&with(&tree, &undone)?, &[&given])?)? {
                Ok(parted) => return Ok((parted, undone.into_keys().collect())),
                Err(names) => names,
            };
        let before = undone.len();
        undone.extend(names.iter().filter_map(as_given));
        if undone.len() == before {
            let names = listed(&names);
            return Err(Error::Refused(format!(
                "it is mixed with your uncommitted work in {names}; commit that first"
            )));
        }
    }
}

/// The tree of the worker's work, which still holds the person's in a lent file that was changed.
fn work(checkout: &Repo, record: &Record) -> Result<String> {
    without_given(checkout, &snapshot(checkout, record)?, record)
}

/// The draft's tree, with what the worker was given and left alone put back as it was last saved.
fn without_given(checkout: &Repo, draft: &TempIndex, record: &Record) -> Result<String> {
    let tree = checkout.write_tree(draft)?;
    if record.given.is_empty() && record.private.is_empty() {
        return Ok(tree);
    }
    let mut changes = checkout.changes(&record.tip, &tree)?;
    changes.retain(|change| {
        let key = key(&change.name);
        record.private.contains(&key) || record.given.get(&key) == Some(&change.new)
    });
    checkout.put(
        draft,
        &changes
            .into_iter()
            .map(|change| (change.name, change.old))
            .collect(),
    )?;
    checkout.write_tree(draft)
}
