//! Conflict copies: a save that cannot be merged is kept whole, where the user will see it.
//!
//! The copy of `pending.md` is named like `pending.conflict-20260101-031500.md`.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::system;
use crate::base::error::{IoContext, LogErr, Result};
use crate::fs::atomic::{AtomicWrite, Durability};
use crate::fs::dir;
use crate::sys::permissions;

const INFIX: &str = ".conflict-";
const TIME_FORMAT: &str = "%Y%m%d-%H%M%S";
const TIME_LENGTH: usize = "20260101-031500".len();

/// Whether `name` is the file name of a conflict copy.
pub fn is_conflict_copy(name: &str) -> bool {
    original_name(name).is_some()
}

/// Lists the conflict copies of `path`, oldest first, relative to the root.
pub fn conflict_copies(root: &Path, path: &str) -> Vec<String> {
    let parts = PathParts::of(path);
    let name = &path[parts.dir.len()..];
    let entries = dir::list(&root.join(parts.dir)).log_err();

    let mut copies: Vec<String> = entries
        .iter()
        .flatten()
        .filter_map(|entry| entry.file_name().into_string().ok())
        .filter(|candidate| original_name(candidate).as_deref() == Some(name))
        .map(|copy| format!("{}{copy}", parts.dir))
        .collect();
    copies.sort_by(|one, other| PathParts::of(one).stem.cmp(PathParts::of(other).stem));
    copies
}

/// Keeps the file `version` as a conflict copy of `path`, and returns the copy's path.
///
/// If an earlier try already made such a copy, that one is returned.
pub fn keep_copy(root: &Path, path: &str, version: &Path) -> Result<String> {
    for copy in conflict_copies(root, path) {
        // A copy that cannot be compared costs only a duplicate.
        if has_same_content(&root.join(&copy), version).unwrap_or(false) {
            return Ok(copy);
        }
    }

    let copy =
        write_new_copy(root, path, version).context("keep a conflict copy of", &root.join(path))?;
    system::point("rewrite: conflict copy");
    Ok(copy)
}

/// Like [`keep_copy`], for a version that is in memory. `scratch_dir` holds it meanwhile.
pub fn keep_text(root: &Path, path: &str, text: &str, scratch_dir: &Path) -> Result<String> {
    let version = tempfile::NamedTempFile::new_in(scratch_dir).context("write in", scratch_dir)?;
    fs::write(&version, text).context("write", version.path())?;
    keep_copy(root, path, version.path())
}

fn write_new_copy(root: &Path, path: &str, version: &Path) -> io::Result<String> {
    let PathParts {
        dir,
        stem,
        extension,
    } = PathParts::of(path);
    let now = TimeZone::system().to_datetime(Timestamp::now());
    let prefix = format!("{dir}{stem}{INFIX}{}", now.strftime(TIME_FORMAT));
    dir::create_all(root.join(dir))?;

    let mut copy = format!("{prefix}{extension}");
    let mut number = 1;
    loop {
        match copy_no_clobber(version, &root.join(&copy)) {
            Ok(()) => return Ok(copy),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                number += 1;
                copy = format!("{prefix}-{number}{extension}");
            }
            Err(error) => return Err(error),
        }
    }
}

fn copy_no_clobber(from: &Path, to: &Path) -> io::Result<()> {
    let mut source = File::open(from)?;
    AtomicWrite::new(to)
        .private()
        .no_clobber()
        .durability(Durability::Full)
        .write_with(|writer| {
            io::copy(&mut source, writer)?;
            permissions::copy_attributes(&source, &source.metadata()?, writer.get_ref())
        })?;
    Ok(())
}

fn has_same_content(one: &Path, other: &Path) -> io::Result<bool> {
    if fs::metadata(one)?.len() != fs::metadata(other)?.len() {
        return Ok(false);
    }
    Ok(fs::read(one)? == fs::read(other)?)
}

/// The name of the file that `name` is a conflict copy of.
fn original_name(name: &str) -> Option<String> {
    let (stem, rest) = name.rsplit_once(INFIX)?;
    let (time, extension) = rest.split_at(rest.find('.').unwrap_or(rest.len()));
    let is_time = time.len() >= TIME_LENGTH
        && time
            .bytes()
            .all(|byte| byte.is_ascii_digit() || byte == b'-');
    is_time.then(|| format!("{stem}{extension}"))
}

/// A path in three parts that concatenate to it: `ideas/`, `pending` and `.md`.
struct PathParts<'a> {
    dir: &'a str,
    stem: &'a str,
    extension: &'a str,
}

impl<'a> PathParts<'a> {
    fn of(path: &'a str) -> Self {
        let (dir, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
        let dot = name.rfind('.').filter(|dot| *dot > 0);
        let (stem, extension) = name.split_at(dot.unwrap_or(name.len()));
        Self {
            dir,
            stem,
            extension,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_distinct_version_gets_one_copy() {
        let temp = tempfile::tempdir().unwrap();
        let root = temp.path();
        let version = root.join("version");

        let copies = ["one", "two", "one"].map(|text| {
            fs::write(&version, text).unwrap();
            keep_copy(root, "ideas/pending.md", &version).unwrap()
        });

        assert_eq!(copies[2], copies[0]);
        assert_eq!(conflict_copies(root, "ideas/pending.md"), copies[..2]);
        assert_eq!(fs::read_to_string(root.join(&copies[1])).unwrap(), "two");
    }

    #[test]
    fn only_a_name_with_a_time_is_a_conflict_copy() {
        assert!(is_conflict_copy("plan.conflict-20260101-031500-2.md"));
        assert!(!is_conflict_copy("plan.conflict-resolution.md"));
    }
}
