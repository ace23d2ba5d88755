//! Makes a directory a clean checkout of a commit, rewriting only the files that it must.
//!
//! Nothing that the last user could have changed is trusted. The checkout gets a new git directory,
//! and its files are compared with the *baseline*: a copy of the index as it was when they had just
//! been written. A file that stays keeps its time, so a build tool's cache stays valid, and every
//! other file is newer than anything in that cache.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::clean::{Baseline, Cleaner};
use super::registry::{Registry, force_remove_dir};
use super::{park, prepare};
use crate::base::error::{IfFound, IoContext, LogErr};
use crate::base::text;
use crate::fs::dir;
use crate::git::error::Result;
use crate::git::path::RepoPath;
use crate::git::repo::Repo;
use crate::git::temp_index::copy_with_mtime;
use crate::sys::crash;
use crate::sys::metadata::FileTime;

/// In fbatch's directory in the repository, it holds a folder for each checkout.
pub(super) const PRIVATE_DIRS: &str = "checkouts";

/// Half of a split index would be lost with the git directory.
const NO_SPLIT_INDEX: &str = "core.splitIndex=false";

/// What may stay of a directory's contents.
#[derive(Clone, Copy, Default)]
pub(super) struct Reuse<'a> {
    /// The tracked files that nothing has touched.
    pub files: bool,
    /// Globs for ignored folders.
    pub cache: &'a [String],
}

/// Checks out `commit` at `top_dir`, on a detached HEAD. A checkout that cannot be cleaned is
/// replaced. Returns whether a cache has stayed.
pub(super) fn run(repo: &Repo, top_dir: &Path, commit: &str, reuse: Reuse) -> Result<bool> {
    let has_files = top_dir.symlink_metadata().is_ok_and(|entry| entry.is_dir());
    if (has_files || park::is_parked(repo, top_dir))
        && let Some(has_cache) = refill(repo, top_dir, commit, reuse).log_debug()
    {
        return Ok(has_cache);
    }

    remove(repo, top_dir)?;
    dir::create_all(top_dir).context("create", top_dir)?;
    let checkout = register(repo, top_dir, commit)?;
    write_files(&checkout)?;
    finish(repo, &checkout)?;
    Ok(false)
}

/// Removes a checkout, with all that the repository holds about it.
pub(super) fn remove(repo: &Repo, top_dir: &Path) -> Result<()> {
    let registry = Registry::new(repo);
    registry.remove(top_dir)?;
    registry.remove(&placeholder(repo, top_dir))?;
    force_remove_dir(&private_dir(repo, top_dir))
}

/// Identifies the git settings that decide what is written for a tracked file.
pub(super) fn settings_key(repo: &Repo) -> Result<String> {
    let config = repo
        .git(["config", "--get-regexp", r"^(core|filter)\."])
        .query()?;
    let path = repo.common_dir.join("info/attributes");
    let attributes = fs::read(&path).if_found().context("read", &path)?;

    Ok(text::digest(&[
        &config.unwrap_or_default(),
        &String::from_utf8_lossy(&attributes.unwrap_or_default()),
    ]))
}

/// The name, in fbatch's directory in the repository, of the folder for a checkout's baseline.
pub(super) fn private_name(top_dir: &Path) -> String {
    format!(
        "{PRIVATE_DIRS}/{}",
        text::digest(&[&top_dir.to_string_lossy()])
    )
}

fn refill(repo: &Repo, top_dir: &Path, commit: &str, reuse: Reuse) -> Result<bool> {
    let started = SystemTime::now();
    let has_same_settings = if park::is_parked(repo, top_dir) {
        park::restore(repo, top_dir)?
    } else {
        let old = Registry::new(repo).find(top_dir)?;
        old.is_some_and(|old| prepare::can_reuse(repo, &old))
    };

    let cleaner = Cleaner::new(repo, top_dir, reuse.cache)?;
    cleaner.remove_git_link()?;
    let checkout = register(repo, top_dir, commit)?;

    let mut baseline = None;
    if reuse.files && has_same_settings {
        baseline = restore_baseline(&checkout)?;
    }
    let remains = cleaner.run(baseline.as_ref())?;
    crash::point("git checkout cleaned");

    let writes_files =
        !remains.missing.is_empty() || baseline.as_ref().is_none_or(|old| old.is_outdated);
    if remains.has_cache && writes_files {
        wait_for_next_second(started);
    }

    // Git refuses the short way if, say, a cache is where a new file goes.
    let can_trust_files = baseline.is_some() && !remains.has_doubtful_file;
    if !can_trust_files
        || write_differences(&checkout, &remains.missing)
            .log_debug()
            .is_none()
    {
        write_files(&checkout)?;
    }

    if remains.has_cache {
        // A cache that git does not ignore would be committed as the next item's work.
        checkout.git(["clean", "-ffdq"]).run()?;
    }
    finish(repo, &checkout)?;
    Ok(remains.has_cache)
}

/// Gives the directory a new git directory, which has no index yet.
fn register(repo: &Repo, top_dir: &Path, commit: &str) -> Result<Repo> {
    let checkout =
        Registry::new(repo).register_anew(top_dir, &placeholder(repo, top_dir), commit)?;
    crash::point("git worktree registered");

    prepare::before_checkout(repo, &checkout)?;
    Ok(checkout)
}

/// Makes the baseline the checkout's index. Returns `None` if there is none that is of use.
fn restore_baseline(checkout: &Repo) -> Result<Option<Baseline>> {
    let path = baseline_path(checkout);
    let Some(metadata) = fs::metadata(&path).if_found().context("read", &path)? else {
        return Ok(None);
    };
    copy_index(&path, &checkout.index_path())?;

    // Attributes decide how other files are written, but git rewrites none for their sake.
    let changed = checkout
        .git(["diff-index", "--cached", "--name-only", "-z", "HEAD", "--"])
        .run_paths()?;
    if changed
        .iter()
        .any(|path| path.as_path().ends_with(".gitattributes"))
    {
        dir::remove_file(&checkout.index_path())?;
        return Ok(None);
    }

    Ok(Some(Baseline {
        files: checked_out_files(checkout)?,
        written: FileTime::modified(&metadata),
        is_outdated: !changed.is_empty(),
    }))
}

/// The index's entries, without what a sparse checkout leaves out.
fn checked_out_files(checkout: &Repo) -> Result<BTreeSet<Vec<u8>>> {
    let entries = checkout
        .git(["ls-files", "-z", "-t", "--stage"])
        .run_paths()?;
    Ok(entries.iter().filter_map(checked_out_path).collect())
}

/// Parses `<tag> <mode> <id> <stage> TAB <path>`.
fn checked_out_path(entry: &RepoPath) -> Option<Vec<u8>> {
    let fields = entry.as_bytes().strip_prefix(b"H ")?;
    let tab = fields.iter().position(|&byte| byte == b'\t')?;
    Some(fields[tab + 1..].to_vec())
}

/// Writes the files of HEAD that are missing or different.
fn write_files(checkout: &Repo) -> Result<()> {
    read_head(checkout, "--reset")
}

/// As [`write_files`], if all the index's files but the `missing` are known to be untouched. Git
/// then need not look at each of them a second time.
fn write_differences(checkout: &Repo, missing: &BTreeSet<Vec<u8>>) -> Result<()> {
    // Git would read again each file that is as new as the index, since it compares whole seconds.
    let index = checkout.index_path();
    File::open(&index)
        .and_then(|file| file.set_modified(SystemTime::now()))
        .context("write", &index)?;

    if !missing.is_empty() {
        checkout
            .git(["update-index", "--force-remove", "-z", "--stdin"])
            .config(NO_SPLIT_INDEX)
            .stdin_records(missing)
            .run()?;
    }
    read_head(checkout, "-m")
}

fn read_head(checkout: &Repo, mode: &str) -> Result<()> {
    let read_tree = checkout
        .git(["read-tree", mode, "-u", "HEAD"])
        // Zero means one for each processor.
        .config("checkout.workers=0")
        .config(NO_SPLIT_INDEX);
    prepare::without_downloads(read_tree).run()?;
    crash::point("git checkout written");
    Ok(())
}

/// Adds what git leaves out, and keeps the index as the baseline.
fn finish(repo: &Repo, checkout: &Repo) -> Result<()> {
    prepare::after_checkout(repo, checkout)?;

    let baseline = baseline_path(checkout);
    let next = baseline.with_added_extension("next");
    copy_index(&checkout.index_path(), &next)?;
    Ok(fs::rename(&next, &baseline).context("write", &baseline)?)
}

fn copy_index(from: &Path, to: &Path) -> Result<()> {
    let file = File::open(from).context("read", from)?;
    let metadata = file.metadata().context("read", from)?;
    Ok(copy_with_mtime(&file, &metadata, to).context("write", to)?)
}

/// Python and some versions of make compare times in whole seconds. To them, a file that is written
/// in the same second as their cache has not changed.
fn wait_for_next_second(since: SystemTime) {
    // The clock that stamps files lags by up to one tick.
    const MARGIN: Duration = Duration::from_millis(20);

    let seconds = since.duration_since(UNIX_EPOCH).unwrap_or_default();
    let next_second = UNIX_EPOCH + Duration::from_secs(seconds.as_secs() + 1) + MARGIN;
    if let Ok(remaining) = next_second.duration_since(SystemTime::now()) {
        thread::sleep(remaining.min(Duration::from_secs(1) + MARGIN));
    }
}

pub(super) fn private_dir(repo: &Repo, top_dir: &Path) -> PathBuf {
    repo.fbatch_dir().join(private_name(top_dir))
}

fn baseline_path(checkout: &Repo) -> PathBuf {
    private_dir(checkout, &checkout.top_dir).join("baseline.index")
}

/// The empty directory that is registered in the checkout's stead. Git names its entry after it.
fn placeholder(repo: &Repo, top_dir: &Path) -> PathBuf {
    private_dir(repo, top_dir).join(top_dir.file_name().unwrap_or_default())
}
