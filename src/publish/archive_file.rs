//! `completed.md` and `failed.md`: only ever appended to, each entry exactly once, whatever crashes.

use std::cell::LazyCell;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, Instant};

use crate::base::encoding;
use crate::base::error::{IoContext, Result};
use crate::fs::rewrite::Rewriter;
use crate::model::stored::Key;
use crate::source::inbox::ArchiveMarker;
use crate::source::options;
use crate::sys::crash;

const MARKER: &str = "<!-- fbatch: filed ";
/// A supervisor looks for a sweep once a second.
const PATIENCE: Duration = Duration::from_secs(3);

pub struct ArchiveEntry {
    /// Ends with its [`Seal`].
    pub text: String,
    /// Words in `text` that no other entry has.
    pub signature: String,
    /// An earlier try may have written some or all of it.
    pub may_be_written: bool,
}

/// The items in an archive, each with its `id` option.
pub fn archived_items(path: &Path) -> Vec<(Key, Option<String>)> {
    let bytes = fs::read(path).unwrap_or_default();
    let text = encoding::decode(&bytes).map_or_else(
        |_| String::from_utf8_lossy(&bytes),
        |decoded| decoded.text.into(),
    );
    let mut filed = Vec::new();
    let mut id = None;
    let mut in_options = false;
    for line in text.lines().filter(|line| !line.trim().is_empty()) {
        if let Some(seal) = ArchiveMarker::parse(line) {
            filed.push((seal.key, id.take()));
        }
        let option = options::parse_line(line).filter(|_| in_options);
        id = option
            .filter(|(name, _)| *name == "id")
            .map(|(_, value)| value.to_owned())
            .or(id);
        in_options = option.is_some() || line.starts_with("*Processed: ");
    }
    filed
}

/// If the archive is missing, `may_come_back` says whether a supervisor could be about to put it back.
pub fn append(
    root: &Path,
    relative: &str,
    entries: &[ArchiveEntry],
    rewriter: &Rewriter,
    may_come_back: impl FnOnce() -> bool,
) -> Result<()> {
    if entries.is_empty() {
        return Ok(());
    }
    let path = root.join(relative);
    let folder = path.parent().unwrap_or(root);
    let mut file = open(&path, folder, may_come_back)?;
    let length = file.metadata().context("read", &path)?.len();
    if !is_utf8(&file).context("read", &path)?
        && encoding::decode(&fs::read(&path).context("read", &path)?).is_ok()
    {
        // Saved as UTF-16 or Windows-1252, which plain appending would garble.
        let mut add = |old: &str| Ok(Some(old.to_owned() + &addition(old, entries, true)));
        return rewriter
            .edit_generated(relative, u64::MAX, &mut add)
            .map(drop);
    }
    let doubtful = entries.iter().any(|entry| entry.may_be_written);
    let from = if doubtful {
        0
    } else {
        length.saturating_sub(2)
    };
    let mut old = vec![0; (length - from) as usize];
    file.read_exact_at(&mut old, from).context("read", &path)?;
    let new = addition(&String::from_utf8_lossy(&old), entries, doubtful);
    write(&mut file, length, &new).context("append to", &path)?;
    if length == 0 {
        File::open(folder)
            .and_then(|folder| folder.sync_all())
            .context("sync", folder)?;
    }
    crash::point("archived");
    Ok(())
}

fn open(path: &Path, folder: &Path, may_come_back: impl FnOnce() -> bool) -> Result<File> {
    let open = |create| {
        OpenOptions::new()
            .read(true)
            .append(true)
            .create(create)
            .open(path)
    };
    let began = Instant::now();
    let patient = LazyCell::new(may_come_back);
    loop {
        match open(false) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            opened => return opened.context("open", path),
        }
        // A new file would stand in the way of the old one.
        if !*patient || began.elapsed() > PATIENCE {
            fs::create_dir_all(folder).context("create", folder)?;
            return open(true).context("open", path);
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// A piece at a time, since an archive only grows.
fn is_utf8(file: &File) -> io::Result<bool> {
    let mut piece = Vec::new();
    while file.take(1 << 16).read_to_end(&mut piece)? > 0 {
        match str::from_utf8(&piece) {
            Ok(_) => piece.clear(),
            Err(error) if error.error_len().is_none() => drop(piece.drain(..error.valid_up_to())),
            Err(_) => return Ok(false),
        }
    }
    Ok(true)
}

fn write(file: &mut File, length: u64, text: &str) -> io::Result<()> {
    // On a full disk, half an entry is taken back.
    file.write_all(text.as_bytes())
        .inspect_err(|_| drop(file.set_len(length)))?;
    file.sync_data()
}

/// What must follow `old` for it to hold every entry. With `search`, `old` is the whole archive.
fn addition(old: &str, entries: &[ArchiveEntry], search: bool) -> String {
    let closed = |rest: &str| {
        rest.split_once(MARKER)
            .is_some_and(|(_, line)| line.contains('\n'))
    };
    let whole = |entry: &&ArchiveEntry| {
        search
            && old
                .rfind(&entry.signature)
                .is_some_and(|at| closed(&old[at..]))
    };
    let new: String = entries
        .iter()
        .filter(|entry| !whole(entry))
        .map(|entry| entry.text.as_str())
        .collect();
    let ending = if old.rfind('\n').is_some_and(|at| old[..at].ends_with('\r')) {
        "\r\n"
    } else {
        "\n"
    };
    let new = new.replace('\n', ending);
    let torn = (ending.len() + 1..=new.len().min(old.len()))
        .rev()
        .find(|&n| new.get(..n).is_some_and(|start| old.ends_with(start)));
    match torn {
        Some(written) => new[written..].to_owned(),
        None if new.is_empty() || old.is_empty() || old.ends_with('\n') => new,
        None => format!("{ending}{new}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_append_cut_at_any_byte_is_completed_without_a_repeat() {
        let entry = |name: &str| ArchiveEntry {
            text: format!(
                "\n# {name}\n\n**Result:** [output](runs/1/{name}/)\n{MARKER}{} -->\n",
                Key::of_design(name, "")
            ),
            signature: format!("(runs/1/{name}/"),
            may_be_written: true,
        };
        let entries = [entry("one"), entry("two")];
        let before = "# Mine\n";
        let whole = before.to_owned() + &addition(before, &entries, true);
        for cut in before.len()..=whole.len() {
            let fixed = whole[..cut].to_owned() + &addition(&whole[..cut], &entries, true);
            assert_eq!(fixed.replace("\n\n\n", "\n\n"), whole, "cut at {cut}");
        }
    }
}
