//! Conflict copies: a save that cannot be merged is kept whole, where the person will see it, over no other file.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::system;
use crate::base::error::{IoContext, Result};
use crate::sys::files;

const MARK: &str = ".conflict-";

/// `ideas/pending.md` as `ideas/`, `pending` and `.md`.
fn parts(path: &str) -> (&str, &str, &str) {
    let (folder, name) = path.split_at(path.rfind('/').map_or(0, |at| at + 1));
    let (stem, extension) =
        name.split_at(name.rfind('.').filter(|at| *at > 0).unwrap_or(name.len()));
    (folder, stem, extension)
}

/// The name of the file that `name` is a conflict copy of.
fn original(name: &str) -> Option<String> {
    let (stem, rest) = name.rsplit_once(MARK)?;
    let (time, extension) = rest.split_at(rest.find('.').unwrap_or(rest.len()));
    let is_time = time.len() >= 15
        && time
            .bytes()
            .all(|byte| byte.is_ascii_digit() || byte == b'-');
    is_time.then(|| format!("{stem}{extension}"))
}

pub fn is_conflict_copy(name: &str) -> bool {
    original(name).is_some()
}

/// The conflict copies beside `path`, oldest first, relative to the root.
pub fn conflict_copies(root: &Path, path: &str) -> Vec<String> {
    let (folder, ..) = parts(path);
    let names = fs::read_dir(root.join(folder))
        .into_iter()
        .flatten()
        .flatten();
    let mut copies: Vec<String> = names
        .filter_map(|entry| entry.file_name().into_string().ok())
        .filter(|name| original(name).as_deref() == Some(&path[folder.len()..]))
        .map(|name| format!("{folder}{name}"))
        .collect();
    copies.sort_by(|one, other| parts(one).1.cmp(parts(other).1));
    copies
}

/// Copies `version` to a new name beside `path`, unless an earlier try did.
pub fn keep(root: &Path, path: &str, version: &Path) -> Result<String> {
    let size = |path: &Path| fs::metadata(path).map(|metadata| metadata.len()).ok();
    let same =
        |copy: &Path| size(copy) == size(version) && fs::read(copy).ok() == fs::read(version).ok();
    if let Some(copy) = conflict_copies(root, path)
        .into_iter()
        .find(|copy| same(&root.join(copy)))
    {
        return Ok(copy);
    }
    let (folder, stem, extension) = parts(path);
    let time = TimeZone::system()
        .to_datetime(Timestamp::now())
        .strftime("%Y%m%d-%H%M%S")
        .to_string();
    let write = || -> io::Result<String> {
        let parent = root.join(folder);
        fs::create_dir_all(&parent)?;
        let mut source = File::open(version)?;
        let mut copy = tempfile::Builder::new()
            .prefix(".fbatch-")
            .tempfile_in(&parent)?;
        io::copy(&mut source, &mut copy)?;
        files::copy_attributes(&source, &source.metadata()?, copy.as_file())?;
        copy.as_file().sync_all()?;
        let mut number = 1;
        loop {
            let suffix = if number == 1 {
                String::new()
            } else {
                format!("-{number}")
            };
            let name = format!("{folder}{stem}{MARK}{time}{suffix}{extension}");
            match copy.persist_noclobber(root.join(&name)) {
                Ok(_) => return files::sync_dir(&parent).map(|()| name),
                Err(taken) if taken.error.kind() == io::ErrorKind::AlreadyExists => {
                    copy = taken.file
                }
                Err(failed) => return Err(failed.error),
            }
            number += 1;
        }
    };
    let name = write().context("keep a conflict copy of", &root.join(path))?;
    system::point("rewrite: conflict copy");
    Ok(name)
}
