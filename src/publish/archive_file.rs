//! Appends to `completed.md` and `failed.md`: each entry exactly once, whatever crashes.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::time::Duration;

use crate::base::error::{IfFound, IoContext, Result};
use crate::base::{encoding, poll};
use crate::fs::rewrite::Rewriter;
use crate::report::markdown::ArchiveEntry;
use crate::sys::{crash, files};

/// Starts the last line of every entry.
const END_MARKER: &str = "<!-- fbatch: filed ";
/// How long to wait for a deleted archive. A supervisor checks for deletions once a second.
const RESTORE_TIMEOUT: Duration = Duration::from_secs(3);
const RESTORE_POLL_INTERVAL: Duration = Duration::from_millis(20);
const UTF8_CHUNK_BYTES: u64 = 1 << 16;

/// Appends those of `entries` that the archive at `relative_path` does not have yet.
///
/// If the archive is missing, `may_be_restored` says whether to wait for a supervisor to put it
/// back. A new file would prevent that.
pub(super) fn append(
    root: &Path,
    relative_path: &str,
    entries: &[ArchiveEntry],
    rewriter: &Rewriter,
    may_be_restored: impl FnOnce() -> bool,
) -> Result<()> {
    if entries.is_empty() {
        return Ok(());
    }

    let path = root.join(relative_path);
    let dir = path.parent().unwrap_or(root);
    let mut file = open_or_create(&path, dir, may_be_restored)?;
    let length = file.metadata().context("read", &path)?.len();

    // A plain append would garble an archive that was saved as UTF-16 or Windows-1252.
    if has_other_encoding(&file, &path).context("read", &path)? {
        rewriter.edit_generated(relative_path, u64::MAX, &mut |old| {
            Ok(Some(old.to_owned() + &text_to_append(old, entries)))
        })?;
        return Ok(());
    }

    // On a first try only the last line ending matters, and the archive may be large.
    let is_repeat = entries.iter().any(|entry| entry.may_be_written);
    let start = if is_repeat {
        0
    } else {
        length.saturating_sub(2)
    };
    let old = read_range(&mut file, start, length).context("read", &path)?;
    let new = text_to_append(&String::from_utf8_lossy(&old), entries);

    append_durably(&mut file, length, &new).context("append to", &path)?;
    if length == 0 {
        files::sync_dir(dir).context("sync", dir)?;
    }
    crash::point("archived");
    Ok(())
}

fn open_or_create(path: &Path, dir: &Path, may_be_restored: impl FnOnce() -> bool) -> Result<File> {
    let mut options = OpenOptions::new();
    options.read(true).append(true);
    if let Some(file) = options.open(path).if_found().context("open", path)? {
        return Ok(file);
    }

    if may_be_restored() {
        poll::until(RESTORE_TIMEOUT, RESTORE_POLL_INTERVAL, || path.exists());
    }

    fs::create_dir_all(dir).context("create", dir)?;
    options.create(true).open(path).context("open", path)
}

/// Whether the file is valid text in an encoding other than UTF-8.
fn has_other_encoding(file: &File, path: &Path) -> io::Result<bool> {
    Ok(!is_utf8(file)? && encoding::decode(&fs::read(path)?).is_ok())
}

/// Checks the file a chunk at a time, since an archive only grows.
fn is_utf8(file: &File) -> io::Result<bool> {
    let mut chunk = Vec::new();
    while file.take(UTF8_CHUNK_BYTES).read_to_end(&mut chunk)? > 0 {
        match str::from_utf8(&chunk) {
            Ok(_) => chunk.clear(),
            // The chunk ends in the middle of a character.
            Err(error) if error.error_len().is_none() => {
                chunk.drain(..error.valid_up_to());
            }
            Err(_) => return Ok(false),
        }
    }
    Ok(true)
}

fn read_range(file: &mut File, start: u64, end: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; (end - start) as usize];
    file.seek(SeekFrom::Start(start))?;
    file.read_exact(&mut bytes)?;
    Ok(bytes)
}

fn append_durably(file: &mut File, old_length: u64, text: &str) -> io::Result<()> {
    if let Err(error) = file.write_all(text.as_bytes()) {
        // Take back half an entry. If that fails too, the next try completes it.
        let _ = file.set_len(old_length);
        return Err(error);
    }
    file.sync_data()
}

/// The text that must follow `old` for the archive to hold every entry once.
fn text_to_append(old: &str, entries: &[ArchiveEntry]) -> String {
    let uses_crlf = old.rfind('\n').is_some_and(|at| old[..at].ends_with('\r'));
    let newline = if uses_crlf { "\r\n" } else { "\n" };
    let new = entries
        .iter()
        .filter(|entry| !contains_whole_entry(old, entry))
        .map(|entry| entry.text.as_str())
        .collect::<String>()
        .replace('\n', newline);

    // A crash may have left the start of the new text behind.
    let already_written = (newline.len() + 1..=new.len().min(old.len()))
        .rev()
        .find(|&length| new.get(..length).is_some_and(|start| old.ends_with(start)));

    match already_written {
        Some(length) => new[length..].to_owned(),
        None if new.is_empty() || old.is_empty() || old.ends_with('\n') => new,
        None => format!("{newline}{new}"),
    }
}

fn contains_whole_entry(archive: &str, entry: &ArchiveEntry) -> bool {
    let Some(start) = archive.rfind(&entry.signature) else {
        return false;
    };
    archive[start..]
        .split_once(END_MARKER)
        .is_some_and(|(_, rest)| rest.contains('\n'))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::stored::Key;

    fn entry(name: &str) -> ArchiveEntry {
        let key = Key::of_design(name, "");
        ArchiveEntry {
            text: format!(
                "\n# {name}\n\n**Result:** [output](runs/1/{name}/)\n{END_MARKER}{key} -->\n"
            ),
            signature: format!("(runs/1/{name}/"),
            may_be_written: true,
        }
    }

    #[test]
    fn an_append_cut_at_any_byte_is_completed_without_a_repeat() {
        let entries = [entry("one"), entry("two")];
        let before = "# Mine\n";
        let whole = before.to_owned() + &text_to_append(before, &entries);

        for cut in before.len()..=whole.len() {
            let completed = whole[..cut].to_owned() + &text_to_append(&whole[..cut], &entries);
            assert_eq!(completed.replace("\n\n\n", "\n\n"), whole, "cut at {cut}");
        }
    }

    #[test]
    fn an_entry_takes_the_line_endings_of_its_archive() {
        let new = text_to_append("# Mine\r\n", &[entry("one")]);

        assert_eq!(new, entry("one").text.replace('\n', "\r\n"));
    }
}
