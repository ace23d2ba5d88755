//! A worktree beside the user's checkout, and which path in one stands for which in the other.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, Path, PathBuf};

use crate::base::error::{IoContext, Result};
use crate::base::text;
use crate::evidence::check_target::paths;
use crate::fs::atomic::AtomicWrite;
use crate::fs::{dir, state_dir};
use crate::git::queries;
use crate::model::layout::STATE_DIR;
use crate::process::program;

/// In the state directory. It holds the files that variables name.
const SUPPORT_DIR: &str = "environment";

/// Two checkouts of the project. No path here holds a symbolic link.
pub struct Checkouts {
    /// The top of the user's checkout.
    pub(super) user_top: PathBuf,
    pub(super) worktree_top: PathBuf,
    /// The project's directory in the user's checkout.
    pub(super) project_root: PathBuf,
    /// The project's directory in the worktree.
    pub(super) working_dir: PathBuf,
    /// Git's answers so far to whether the user has committed a path.
    committed: RefCell<BTreeMap<PathBuf, bool>>,
}

impl Checkouts {
    /// Returns `None` unless `working_dir` is the project's directory in another checkout.
    pub fn find(project_root: &Path, working_dir: &Path) -> Option<Self> {
        if working_dir == project_root {
            return None;
        }

        let project_root = resolve_links(project_root);
        let working_dir = resolve_links(working_dir);
        let user_top = project_root.ancestors().find(|dir| is_top(dir))?;
        let depth = project_root.iter().count() - user_top.iter().count();
        let worktree_top = working_dir.ancestors().nth(depth)?;
        if worktree_top == user_top || !is_top(worktree_top) {
            return None;
        }

        Some(Self {
            user_top: user_top.to_owned(),
            worktree_top: worktree_top.to_owned(),
            project_root,
            working_dir,
            committed: RefCell::default(),
        })
    }

    /// If the absolute `path` leads into the user's own files, returns it from their top.
    pub(super) fn user_path(&self, path: &Path) -> Option<PathBuf> {
        if !path.is_absolute() {
            return None;
        }

        // A link in the checkout, such as a virtualenv's `python`, counts for where it is.
        let is_direct = path.starts_with(&self.user_top)
            && !path.components().any(|part| part == Component::ParentDir);
        let path = if is_direct {
            path.to_owned()
        } else {
            resolve_links(path)
        };
        if path.starts_with(&self.worktree_top) {
            return None;
        }

        let relative = path.strip_prefix(&self.user_top).ok()?;
        let is_internal = relative
            .iter()
            .any(|part| part == STATE_DIR || part == ".git");
        (!is_internal).then(|| relative.to_owned())
    }

    /// The worktree's path for `relative`, whether it exists or not.
    pub(super) fn in_worktree(&self, relative: &Path) -> PathBuf {
        // Joining an empty path would add a slash.
        self.worktree_top.iter().chain(relative).collect()
    }

    /// Whether the user's `relative` holds installed packages, which any checkout may use.
    pub(super) fn is_dependency(&self, relative: &Path) -> Result<bool> {
        let is_environment = |dir: &Path| {
            let dir = self.user_top.join(dir);
            dir.join("pyvenv.cfg").exists() || dir.join("conda-meta").exists()
        };
        if relative.ancestors().any(is_environment) || self.is_in_installed_dir(relative)? {
            return Ok(true);
        }
        if paths::package_dir(relative).is_none() {
            return Ok(false);
        }

        // A directory such as `vendor` can hold both the project's code and installed packages.
        let source = paths::build_dir(relative).map_or(relative, dir::parent);
        Ok(!self.is_committed(source)?)
    }

    /// Whether `relative` lies in a directory for packages of which nothing is committed.
    pub(super) fn is_in_installed_dir(&self, relative: &Path) -> Result<bool> {
        match paths::package_dir(relative) {
            Some(dir) => Ok(!self.is_committed(dir)?),
            None => Ok(false),
        }
    }

    fn is_committed(&self, relative: &Path) -> Result<bool> {
        let mut answers = self.committed.borrow_mut();
        if let Some(&answer) = answers.get(relative) {
            return Ok(answer);
        }

        let answer = queries::is_committed(&self.user_top, relative)?;
        answers.insert(relative.to_owned(), answer);
        Ok(answer)
    }

    /// Whether `relative` is the project's source or is built from it, so that the user's version
    /// must not stand in for the branch's.
    pub(super) fn is_project_code(&self, relative: &Path) -> Result<bool> {
        if self.is_dependency(relative)? {
            return Ok(false);
        }
        if relative.as_os_str().is_empty() || paths::is_build_output(relative) {
            return Ok(true);
        }
        self.is_committed(relative)
    }

    /// The path to use in place of `path`, unless that is one which the worktree has to share.
    pub(super) fn redirect_path(&self, path: &Path) -> Result<Option<PathBuf>> {
        let Some(relative) = self.user_path(path) else {
            return Ok(None);
        };

        let own = self.in_worktree(&relative);
        Ok((own.exists() || self.is_project_code(&relative)?).then_some(own))
    }

    /// Returns a check's command as it is run. Only a program that is not the project's own code
    /// may come from the user's checkout.
    pub fn redirect_check(&self, argv: &[String]) -> Result<Vec<String>> {
        let mut argv = argv.to_vec();
        if let Some(name) = argv.first_mut() {
            *name = program::resolve(name, &[&self.working_dir, &self.project_root]);
        }
        argv.iter().map(|word| self.redirect_text(word)).collect()
    }

    /// Redirects each absolute path in a variable's value or a command's argument.
    pub(super) fn redirect_text(&self, text: &str) -> Result<String> {
        let mut redirected = text.to_owned();

        for range in self.path_ranges(text).into_iter().rev() {
            let old = &text[range.clone()];
            if let Some(path) = self.redirect_path(Path::new(old))? {
                let slash = if old.ends_with('/') { "/" } else { "" };
                redirected.replace_range(range, &format!("{}{slash}", path.display()));
            }
        }
        Ok(redirected)
    }

    /// Finds the absolute paths in `text`.
    pub(super) fn path_ranges(&self, text: &str) -> Vec<std::ops::Range<usize>> {
        if text.starts_with('/') && Path::new(text).exists() {
            return std::iter::once(0..text.len()).collect();
        }

        let worktree_top = self.worktree_top.to_string_lossy();
        if text.contains(&*worktree_top) {
            return paths::find_absolute(text, &worktree_top);
        }
        paths::find_absolute(text, &self.user_top.to_string_lossy())
    }

    /// The directories above the worktree that belong to the user's checkout, nearest first.
    pub(super) fn enclosing_dirs(&self) -> impl Iterator<Item = &Path> {
        let parents = self.worktree_top.ancestors().skip(1);
        parents.take_while(|dir| dir.starts_with(&self.user_top))
    }

    /// The working directory and its parents, up to the top of the worktree.
    pub(super) fn own_dirs(&self) -> impl Iterator<Item = &Path> {
        let dirs = self.working_dir.ancestors();
        dirs.take_while(|dir| dir.starts_with(&self.worktree_top))
    }

    pub(super) fn support_dir(&self) -> PathBuf {
        self.project_root.join(STATE_DIR).join(SUPPORT_DIR)
    }

    /// A path in the support directory that no other worktree uses.
    pub(super) fn support_file(&self, extension: &str) -> PathBuf {
        let name = text::digest(&[&self.worktree_top.to_string_lossy()]);
        self.support_dir().join(name).with_extension(extension)
    }

    /// Writes a file in the support directory, unless it has that content already.
    pub(super) fn write_support_file(&self, path: &Path, content: &str) -> Result<()> {
        if fs::read(path).is_ok_and(|old| old == content.as_bytes()) {
            return Ok(());
        }

        state_dir::retry_if_deleted(|| {
            state_dir::prepare(&self.project_root.join(STATE_DIR))?;
            dir::create_private(dir::parent(path))?;
            AtomicWrite::new(path)
                .write(content.as_bytes())
                .context("write", path)
        })
    }
}

fn is_top(dir: &Path) -> bool {
    dir.join(".git").exists()
}

/// Follows the links in as much of `path` as exists.
pub(super) fn resolve_links(path: &Path) -> PathBuf {
    let resolved = path.ancestors().find_map(|existing| {
        let real = existing.canonicalize().ok()?;
        let rest = path.strip_prefix(existing).ok()?;
        Some(real.iter().chain(rest).collect())
    });
    resolved.unwrap_or_else(|| path.to_owned())
}
