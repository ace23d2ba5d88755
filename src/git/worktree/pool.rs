//! A project's reusable checkouts: which are idle, who gets which, and when they are removed.
//!
//! A checkout is *held* by a branch, from the branch's first attempt until its worktree is closed,
//! or else it is *idle*. Its [`Label`] says which. An idle one is only changed under its lock, which
//! a kill releases, and is cleaned by whoever takes it next.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::label::Label;
use super::registry::{self, Registry};
use super::{CheckoutSpec, fill, park, place};
use crate::base::error::{IoContext, LogErr};
use crate::fs::dir;
use crate::fs::lock::FileLock;
use crate::git::error::Result;
use crate::git::lock_files;
use crate::git::repo::Repo;

/// A number follows it.
const NAME_PREFIX: &str = "checkout-";
/// A checkout that is given back is removed if this many are idle already.
const MAX_IDLE: usize = 8;

/// The reusable checkouts of one project.
pub(super) struct Pool<'a> {
    repo: &'a Repo,
}

/// A checkout that no other process can take or remove, for as long as this lives.
pub(super) struct LockedCheckout {
    pub top_dir: PathBuf,
    pub label: Label,
    _lock: FileLock,
}

impl<'a> Pool<'a> {
    pub fn new(repo: &'a Repo) -> Self {
        Self { repo }
    }

    /// The project's checkouts, including those in a place that it no longer uses.
    pub fn list(&self) -> Result<Vec<(PathBuf, Label)>> {
        let mut top_dirs = BTreeSet::new();
        for checkout in Registry::new(self.repo).list()? {
            top_dirs.insert(checkout.top_dir);
        }

        // A place that cannot be used is reported by whoever needs a checkout.
        let current_place = place::current_dir(self.repo).log_debug();
        for place in current_place.iter().chain([&place::default_dir(self.repo)]) {
            for entry in dir::list(place).log_debug().unwrap_or_default() {
                top_dirs.extend(Label::checkout_of(&entry.path()));
            }
        }

        let mut checkouts = Vec::new();
        for top_dir in top_dirs.into_iter().filter(|path| has_pool_name(path)) {
            if let Some(label) = Label::read(&top_dir).log_debug().flatten()
                && label.is_of_project(self.repo, &top_dir)
            {
                checkouts.push((top_dir, label));
            }
        }
        Ok(checkouts)
    }

    pub fn find_held_by(&self, branch: &str) -> Result<Option<PathBuf>> {
        let mut checkouts = self.list()?.into_iter();
        let held = checkouts.find(|(_, label)| label.is_held_by(branch));
        Ok(held.map(|(top_dir, _)| top_dir))
    }

    /// Whether whatever is at `top_dir` is the worktree of `branch`, and so may be changed for it.
    pub fn belongs_to(&self, top_dir: &Path, branch: &str) -> bool {
        // This comes first, since a new checkout gets its label before its folder.
        let exists = top_dir.symlink_metadata().is_ok();

        match Label::read(top_dir).log_debug().flatten() {
            Some(label) => {
                label.is_held_by(branch) && !label.is_of_other_repository(self.repo, top_dir)
            }
            None if has_pool_name(top_dir) && !exists => false,
            None => {
                top_dir.starts_with(place::default_dir(self.repo))
                    || registry::linked_git_dir(top_dir).is_none_or(|git_dir| {
                        git_dir.starts_with(&self.repo.common_dir) || !git_dir.exists()
                    })
            }
        }
    }

    /// Takes a checkout, and makes it a clean one of `commit`, on a detached HEAD.
    ///
    /// It is the one at `preferred` if that is free: a branch asks for the one that it had before,
    /// since an agent's session is tied to its directory.
    pub fn take(
        &self,
        commit: &str,
        spec: &CheckoutSpec,
        preferred: Option<&Path>,
    ) -> Result<LockedCheckout> {
        let place = place::create(self.repo)?;
        let mut checkout = match preferred {
            Some(top_dir) => self.lock_if_free(&place, top_dir)?,
            None => None,
        };
        if checkout.is_none() {
            checkout = self.lock_idle(&place, spec)?;
        }
        let mut checkout = match checkout {
            Some(checkout) => checkout,
            None => self.lock_new(&place)?,
        };

        let old_label = checkout.label.clone();
        checkout.label = Label::new(self.repo);
        checkout.label.cache_key = spec.cache_key(&checkout.top_dir);
        checkout.label.settings_key = fill::settings_key(self.repo)?;

        let reuse = fill::Reuse {
            files: old_label.settings_key == checkout.label.settings_key,
            cache: if old_label.cache_key == checkout.label.cache_key {
                &spec.cache
            } else {
                &[]
            },
        };
        // What a kill leaves half removed must not be taken for a cache.
        Label::new(self.repo).write(&checkout.top_dir)?;
        checkout.label.has_old_cache = fill::run(self.repo, &checkout.top_dir, commit, reuse)?;
        Ok(checkout)
    }

    /// Gives back a checkout that a branch holds, leaving its HEAD detached at `commit`. One that is
    /// not worth keeping is removed.
    pub fn give_back(&self, top_dir: &Path, commit: &str) -> Result<()> {
        let Some(label) = Label::read(top_dir).log_debug().flatten() else {
            return self.remove(top_dir);
        };
        let _lock = self.lock(top_dir)?;

        let checkouts = self.list()?;
        let idle = checkouts.iter().filter(|(_, label)| label.branch.is_none());
        let is_wanted = idle.count() < MAX_IDLE && self.is_in_current_place(top_dir);
        if !is_wanted || self.detach(top_dir, commit).log_debug() != Some(true) {
            Label::new(self.repo).write(top_dir)?;
            return self.remove(top_dir);
        }

        let idle_label = Label {
            repository: self.repo.common_dir.clone(),
            branch: None,
            ..label
        };
        idle_label.write(top_dir)
    }

    /// Removes a checkout, unless it has been taken meanwhile.
    pub fn remove_if_idle(&self, top_dir: &Path) -> Result<()> {
        if let Some(checkout) = self.try_lock_idle(top_dir)? {
            Label::new(self.repo).write(&checkout.top_dir)?;
            self.remove(&checkout.top_dir)?;
        }
        Ok(())
    }

    /// Takes a checkout out of the user's sight, unless it has been taken meanwhile: it is parked if
    /// it is worth keeping, and otherwise removed.
    pub fn put_away_if_idle(&self, top_dir: &Path) -> Result<()> {
        let Some(_checkout) = self.try_lock_idle(top_dir)? else {
            return Ok(());
        };

        // Parking fails if the repository is on another filesystem.
        let is_parked = self.is_in_current_place(top_dir)
            && (park::is_parked(self.repo, top_dir)
                || park::park(self.repo, top_dir).log_debug() == Some(true));
        if is_parked {
            return Ok(());
        }
        Label::new(self.repo).write(top_dir)?;
        self.remove(top_dir)
    }

    pub fn is_in_current_place(&self, top_dir: &Path) -> bool {
        place::current_dir(self.repo).is_ok_and(|place| dir::parent(top_dir) == place)
    }

    /// Brings git's list of worktrees up to date, if the project has been moved or copied.
    pub fn follow_project(&self) -> Result<()> {
        let registry = Registry::new(self.repo);
        for checkout in registry.list()? {
            let top_dir = &checkout.top_dir;
            let located = place::locate(self.repo, top_dir);
            let has_moved = located != *top_dir
                && registry::linked_git_dir(&located)
                    .is_some_and(|git_dir| git_dir.file_name() == checkout.git_dir.file_name());

            if has_moved {
                registry.redirect(&checkout, &located)?;
            } else if has_pool_name(top_dir) {
                self.adopt_or_forget(top_dir)?;
            }
        }
        Ok(())
    }

    /// A moved repository takes its checkouts along, and a copy leaves them to the original.
    fn adopt_or_forget(&self, top_dir: &Path) -> Result<()> {
        let read_label = || {
            let label = Label::read(top_dir).log_debug().flatten();
            label.filter(|label| label.repository != self.repo.common_dir)
        };
        let Some(label) = read_label() else {
            return Ok(());
        };

        if label.is_of_other_repository(self.repo, top_dir) {
            Registry::new(self.repo).unregister(top_dir)?;
        } else if let Some(_lock) = self.try_lock(top_dir)?
            && let Some(mut label) = read_label()
        {
            label.repository.clone_from(&self.repo.common_dir);
            label.write(top_dir)?;
        }
        Ok(())
    }

    fn lock_if_free(&self, place: &Path, top_dir: &Path) -> Result<Option<LockedCheckout>> {
        if !has_pool_name(top_dir) || dir::parent(top_dir) != place {
            Ok(None)
        } else if Label::exists(top_dir) {
            self.try_lock_idle(top_dir)
        } else {
            self.try_lock_unused(top_dir)
        }
    }

    /// Prefers a checkout with this worker's cache, and never takes one with another's.
    fn lock_idle(&self, place: &Path, spec: &CheckoutSpec) -> Result<Option<LockedCheckout>> {
        let mut candidates = self.list()?;
        candidates.retain(|(top_dir, label)| {
            label.branch.is_none()
                && dir::parent(top_dir) == place
                && (label.cache_key.is_none() || label.cache_key == spec.cache_key(top_dir))
        });
        candidates.sort_by_key(|(_, label)| label.cache_key.is_none());

        for (top_dir, _) in candidates {
            if let Some(checkout) = self.try_lock_idle(&top_dir)? {
                return Ok(Some(checkout));
            }
        }
        Ok(None)
    }

    fn lock_new(&self, place: &Path) -> Result<LockedCheckout> {
        let mut number = 1;
        loop {
            let top_dir = place.join(format!("{NAME_PREFIX}{number}"));
            if let Some(checkout) = self.try_lock_unused(&top_dir)? {
                return Ok(checkout);
            }
            number += 1;
        }
    }

    fn try_lock_idle(&self, top_dir: &Path) -> Result<Option<LockedCheckout>> {
        let Some(lock) = self.try_lock(top_dir)? else {
            return Ok(None);
        };

        let idle_label = Label::read(top_dir)
            .log_debug()
            .flatten()
            .filter(|label| label.branch.is_none() && label.is_of_project(self.repo, top_dir));
        Ok(idle_label.map(|label| LockedCheckout {
            top_dir: top_dir.to_owned(),
            label,
            _lock: lock,
        }))
    }

    /// Locks a path at which there is neither a checkout nor a label.
    fn try_lock_unused(&self, top_dir: &Path) -> Result<Option<LockedCheckout>> {
        let is_unused = || top_dir.symlink_metadata().is_err() && !Label::exists(top_dir);
        if !is_unused() {
            return Ok(None);
        }

        let lock = self.try_lock(top_dir)?.filter(|_| is_unused());
        Ok(lock.map(|lock| LockedCheckout {
            top_dir: top_dir.to_owned(),
            label: Label::new(self.repo),
            _lock: lock,
        }))
    }

    /// Returns `false` if there is no checkout left to detach.
    fn detach(&self, top_dir: &Path, commit: &str) -> Result<bool> {
        let found = Registry::new(self.repo).find(top_dir)?;
        let Some(checkout) = found.filter(|_| top_dir.is_dir()) else {
            return Ok(false);
        };

        checkout
            .git(["update-ref", "--no-deref", "HEAD", commit])
            .run()?;
        Ok(true)
    }

    fn remove(&self, top_dir: &Path) -> Result<()> {
        fill::remove(self.repo, top_dir)?;
        Label::delete(top_dir)
    }

    fn lock(&self, top_dir: &Path) -> Result<FileLock> {
        lock_files::advisory_lock(self.repo, &lock_name(top_dir))
    }

    fn try_lock(&self, top_dir: &Path) -> Result<Option<FileLock>> {
        lock_files::try_advisory_lock(self.repo, &lock_name(top_dir))
    }
}

/// Moves what a worker left in place of its checkout out of the way, unless that is nothing.
pub(super) fn set_aside(top_dir: &Path, branch: &str) -> Result<()> {
    let is_empty = dir::list(top_dir).is_ok_and(|entries| entries.is_empty());
    if is_empty || top_dir.is_symlink() {
        return Ok(());
    }

    let name = place::name_for(branch);
    let now = jiff::Timestamp::now().as_millisecond();
    let kept = top_dir.with_file_name(format!("left-by-{name}-{now}"));
    fs::rename(top_dir, &kept).context("move", top_dir)?;
    tracing::warn!(
        "the worktree of {branch} was replaced; what was there is now in {}",
        kept.display()
    );
    Ok(())
}

/// Whether `top_dir` is named as a reusable checkout is. Any other serves only one branch.
pub(super) fn has_pool_name(top_dir: &Path) -> bool {
    top_dir
        .file_name()
        .and_then(|name| name.to_str()?.strip_prefix(NAME_PREFIX))
        .is_some_and(|number| number.parse::<u32>().is_ok())
}

fn lock_name(top_dir: &Path) -> String {
    lock_name_of(&fill::private_name(top_dir))
}

/// The lock of the checkout whose folder in the repository is `private_name`.
pub(super) fn lock_name_of(private_name: &str) -> String {
    format!("{private_name}.use")
}
