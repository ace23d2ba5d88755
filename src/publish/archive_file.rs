//! Appends to `completed.md` and `failed.md`: each entry exactly once, whatever crashes.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use crate::base::error::{IfFound, IoContext, Result};
use crate::fs::dir;
use crate::fs::rewrite::Rewriter;
use crate::fs::stamp::FileStamp;
use crate::report::markdown::ArchiveEntry;
use crate::sys::{crash, files};

/// Starts the last line of every entry.
const END_MARKER: &str = "<!-- fbatch: filed ";

/// Appends those of `entries` that the UTF-8 archive at `path` lacks, and returns its new stamp.
///
/// Returns `None`, with nothing written, unless the file has the `expected` stamp.
pub(super) fn append(
    path: &Path,
    expected: Option<FileStamp>,
    entries: &[ArchiveEntry],
) -> Result<Option<FileStamp>> {
    let dir = dir::parent(path);
    if expected.is_none() {
        dir::create_all(dir).context("create", dir)?;
    }
    let mut options = File::options();
    options.read(true).append(true).create(expected.is_none());
    let Some(mut file) = options.open(path).if_found().context("open", path)? else {
        return Ok(None);
    };

    let metadata = file.metadata().context("read", path)?;
    let length = metadata.len();
    let is_expected = match expected {
        Some(stamp) => stamp == FileStamp::from(&metadata),
        None => length == 0,
    };
    if !is_expected || !metadata.is_file() {
        return Ok(None);
    }

    // On a first try only the last line ending matters, and the archive may be large.
    let is_repeat = entries.iter().any(|entry| entry.may_be_written);
    let start = if is_repeat {
        0
    } else {
        length.saturating_sub(2)
    };
    let old = read_range(&mut file, start, length).context("read", path)?;
    let new = text_to_append(&String::from_utf8_lossy(&old), entries);

    append_durably(&mut file, length, &new).context("append to", path)?;
    if length == 0 {
        files::sync_dir(dir).context("sync", dir)?;
    }
    crash::point("archived");
    Ok(Some(FileStamp::from(
        &file.metadata().context("read", path)?,
    )))
}

/// Like [`append`], for an archive that was saved as UTF-16 or Windows-1252, for example.
pub(super) fn append_by_rewrite(
    rewriter: &Rewriter,
    name: &str,
    entries: &[ArchiveEntry],
) -> Result<()> {
    rewriter.edit_generated(name, u64::MAX, &mut |old| {
        Ok(Some(old.to_owned() + &text_to_append(old, entries)))
    })?;
    Ok(())
}

/// Leaves only the first of each of these `entries` in an archive. Returns whether it changed.
pub(super) fn remove_repeats(rewriter: &Rewriter, name: &str, entries: &[&str]) -> Result<bool> {
    if entries.is_empty() {
        return Ok(false);
    }

    let outcome = rewriter.edit_generated(name, u64::MAX, &mut |old| {
        let mut text = old.to_owned();
        for entry in entries {
            let entry = entry.replace('\n', line_ending(old));
            if let Some((before, after)) = text.split_once(&entry) {
                text = [before, &entry, &after.replace(&entry, "")].concat();
            }
        }
        Ok((text != old).then_some(text))
    })?;
    Ok(outcome.changed)
}

fn line_ending(text: &str) -> &'static str {
    let uses_crlf = text
        .rfind('\n')
        .is_some_and(|at| text[..at].ends_with('\r'));
    if uses_crlf { "\r\n" } else { "\n" }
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
    let newline = line_ending(old);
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

pub(super) fn contains_whole_entry(archive: &str, entry: &ArchiveEntry) -> bool {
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
            was_archived: false,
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
