//! Copies private files into a worktree, so that they work there as in the user's checkout and do
//! not lead back to it.

use std::fs::{self, Metadata};
use std::io;
use std::path::{Component, Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::CopyTimes;
use crate::base::error::{IfFound, IoContext};
use crate::fs::dir;
use crate::git::error::Result;
use crate::git::path::{RepoPath, canonicalize_existing, is_behind_symlink, metadata_if_exists};
use crate::git::repo::Repo;
use crate::model::layout::STATE_DIR;
use crate::sys::files;
use crate::sys::metadata::FileTime;

/// A larger file is a program, and no script.
const MAX_LAUNCHER_BYTES: u64 = 256 << 10;

/// Copies `paths`, with all that is in them, from `source` to the worktree at `top_dir`. It never
/// writes through a symlink there, which could lead out of it.
///
/// With `earlier`, what has changed in the worktree since then stays. Returns what was written.
pub(super) fn copy_all(
    source: &Repo,
    top_dir: &Path,
    paths: &[RepoPath],
    earlier: Option<&CopyTimes>,
) -> Result<Vec<PathBuf>> {
    let mut relocation = Relocation {
        from: &source.top_dir,
        to: top_dir,
        earlier,
        written: Vec::new(),
    };

    let mut paths = paths.to_vec();
    paths.retain(|path| !is_behind_symlink(&top_dir.join(path)));
    for path in &paths {
        relocation.copy_tree(path.as_path())?;
    }
    for path in &paths {
        relocation.fill_broken_link(path.as_path())?;
    }
    Ok(relocation.written)
}

/// The tops of the user's checkout and of a worktree.
struct Relocation<'a> {
    from: &'a Path,
    to: &'a Path,
    earlier: Option<&'a CopyTimes>,
    written: Vec<PathBuf>,
}

impl Relocation<'_> {
    fn copy_tree(&mut self, path: &Path) -> Result<()> {
        let root = self.from.join(path);
        let parent = dir::parent(&self.to.join(path)).to_owned();
        dir::create_all(&parent).context("create", &parent)?;

        let mut walk = WalkDir::new(&root).follow_root_links(false).into_iter();
        while let Some(entry) = walk.next() {
            // The user's tools may be deleting files meanwhile.
            let entry = entry.map_err(io::Error::from).if_found();
            let Some(entry) = entry.context("read", &root)? else {
                continue;
            };
            let Ok(path) = entry.path().strip_prefix(self.from) else {
                continue;
            };

            let is_dir = entry.file_type().is_dir();
            if !self.is_left_behind(&entry) && !self.is_changed(path, is_dir)? {
                self.copy_entry(path)?;
            } else if is_dir {
                walk.skip_current_dir();
            }
        }
        Ok(())
    }

    /// Whether the worktree has something at `path` that a copy would destroy.
    fn is_changed(&self, path: &Path, is_dir: bool) -> Result<bool> {
        let Some(earlier) = self.earlier else {
            return Ok(false);
        };
        let Some(copy) = metadata_if_exists(&self.to.join(path))? else {
            return Ok(false);
        };
        let are_both_dirs = is_dir && copy.is_dir();
        Ok(!are_both_dirs && !earlier.is_untouched(path, &copy))
    }

    /// A `.git` file would let the worker commit in the user's repository, and fbatch's own
    /// directories hold the worktrees.
    fn is_left_behind(&self, entry: &DirEntry) -> bool {
        (entry.file_name() == ".git" && !entry.file_type().is_dir())
            || entry.file_name() == STATE_DIR
            || self.to.starts_with(entry.path())
    }

    /// Copies a file, a link or an empty directory. Sockets and pipes are passed over.
    fn copy_entry(&mut self, path: &Path) -> Result<()> {
        let from = self.from.join(path);
        let to = self.to.join(path);
        let Some(original) = metadata_if_exists(&from)? else {
            return Ok(());
        };

        match metadata_if_exists(&to)? {
            Some(copy) if is_up_to_date(&copy, &original) => return Ok(()),
            Some(copy) if copy.is_dir() => fs::remove_dir_all(&to).context("remove", &to)?,
            Some(_) => dir::remove_file(&to)?,
            None => {}
        }

        if original.is_dir() {
            fs::create_dir(&to).context("create", &to)?;
        } else if original.is_symlink() {
            let target = fs::read_link(&from).context("read", &from)?;
            files::symlink(&self.link_target(&from, target), &to).context("create", &to)?;
        } else if original.is_file() {
            self.copy_file(&from, &to, &original)
                .if_found()
                .context("copy", &from)?;
        }
        self.written.push(path.to_owned());
        Ok(())
    }

    fn copy_file(&self, from: &Path, to: &Path, original: &Metadata) -> io::Result<()> {
        if original.len() <= MAX_LAUNCHER_BYTES
            && is_launcher(from)
            && let Ok(text) = String::from_utf8(fs::read(from)?)
            && let (Some(old_top), Some(new_top)) = (self.from.to_str(), self.to.to_str())
        {
            fs::write(to, replace_dir(&text, old_top, new_top))?;
            return fs::set_permissions(to, original.permissions());
        }
        fs::copy(from, to).map(drop)
    }

    /// Where the copy of `link` must lead: to the worktree's own version of a file of the checkout,
    /// and to the same file otherwise.
    fn link_target(&self, link: &Path, target: PathBuf) -> PathBuf {
        if target.is_relative() && self.stays_inside(link, &target) {
            return target;
        }

        // The last component may be a link too, which must stay one.
        let joined = dir::parent(link).join(&target);
        let resolved = match joined.file_name() {
            Some(name) => canonicalize_existing(dir::parent(&joined)).join(name),
            None => canonicalize_existing(&joined),
        };

        let inside = [&resolved, &target]
            .into_iter()
            .filter_map(|path| path.strip_prefix(self.from).ok())
            .find(|path| !path.components().any(|part| part == Component::ParentDir));
        match inside {
            Some(path) => self.to.join(path),
            None if target.is_absolute() => target,
            None => resolved,
        }
    }

    /// Whether the relative `target` of `link` never climbs out of the checkout.
    fn stays_inside(&self, link: &Path, target: &Path) -> bool {
        let mut path = dir::parent(link).to_owned();
        target.components().all(|component| {
            match component {
                Component::ParentDir => drop(path.pop()),
                other => path.push(other),
            }
            path.starts_with(self.from)
        })
    }

    /// Replaces a link to a file that the worktree lacks with that file, as for a `.env` that leads
    /// to another ignored file.
    fn fill_broken_link(&self, path: &Path) -> Result<()> {
        let from = self.from.join(path);
        let to = self.to.join(path);
        if to.is_symlink()
            && !to.exists()
            && from.is_file()
            && self.written.iter().any(|written| written == path)
        {
            dir::remove_file(&to)?;
            fs::copy(&from, &to).context("copy", &from)?;
        }
        Ok(())
    }
}

/// Whether `copy` is whole, and was made after the last change to `original`.
fn is_up_to_date(copy: &Metadata, original: &Metadata) -> bool {
    if copy.is_dir() || original.is_dir() {
        return copy.is_dir() && original.is_dir();
    }
    copy.is_file()
        && original.is_file()
        && copy.len() == original.len()
        && FileTime::modified(copy) > FileTime::changed(original)
}

/// Whether a package manager wrote the file with absolute paths in it: a virtualenv's scripts and
/// editable installs, and pnpm's scripts.
fn is_launcher(path: &Path) -> bool {
    let parent = dir::parent(path);
    let name = path.file_name().unwrap_or_default().to_string_lossy();

    if parent.ends_with("site-packages") {
        name.ends_with(".pth") || name.ends_with(".egg-link") || name.starts_with("__editable__")
    } else if parent.ends_with("bin") {
        parent.with_file_name("pyvenv.cfg").exists()
    } else {
        parent.ends_with("node_modules/.bin")
    }
}

/// Replaces the directory `old` wherever it begins a path in `text`.
fn replace_dir(text: &str, old: &str, new: &str) -> String {
    let is_name_char = |c: char| c.is_alphanumeric() || "._-".contains(c);

    let mut replaced = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once(old) {
        let is_whole = !before.ends_with(is_name_char) && !after.starts_with(is_name_char);
        replaced.push_str(before);
        replaced.push_str(if is_whole { new } else { old });
        rest = after;
    }
    replaced + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_whole_directory_is_replaced() {
        assert_eq!(
            replace_dir("#!/app/bin:/app-old:/srv/app:'/app'", "/app", "/new"),
            "#!/new/bin:/app-old:/srv/app:'/new'"
        );
    }
}
