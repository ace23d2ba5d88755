//! Reads back which items an archive holds, also after a formatter has gone over it.

use super::entry_text::{self, EntryText};
use super::markers::{self, ArchiveMarker};
use super::title::Title;
use crate::base::text;
use crate::model::fingerprint::Fingerprint;
use crate::model::stored::{ImportedEntry, Key};
use crate::source::lines::is_blank;
use crate::source::options;

/// An entry of an archive.
#[derive(Debug, PartialEq)]
pub struct ArchivedItem {
    pub key: Key,
    pub title: String,
    /// The item's `id` option.
    pub id: Option<String>,
    pub entry: ImportedEntry,
}

/// The entries of `archive` whose keys are wanted. Each ends in an [`ArchiveMarker`].
pub fn archived_items(archive: &str, is_wanted: impl Fn(&Key) -> bool) -> Vec<ArchivedItem> {
    let mut items = Vec::new();
    let mut lines = Vec::new();

    for line in archive.lines() {
        lines.push(line);
        if let Some(marker) = ArchiveMarker::parse(line) {
            if is_wanted(&marker.key) {
                items.push(read_entry(&lines, marker));
            }
            lines.clear();
        }
    }
    items
}

/// Reads the entry with which `lines` end.
fn read_entry(lines: &[&str], marker: ArchiveMarker) -> ArchivedItem {
    let processed = lines
        .iter()
        .rposition(|line| markers::is_processed_line(line));
    let heading = lines[..processed.unwrap_or(0)]
        .iter()
        .rposition(|line| !is_blank(line));
    let (title, below_title) = match heading {
        Some(line) => (Title::of_heading(lines[line]).text, &lines[line + 1..]),
        None => ("".into(), &[][..]),
    };

    let (raw_text, _) = entry_text::extract(below_title);
    let parts = EntryText::split(&raw_text);
    let text = parts.canonical();
    let is_entry = heading.is_some() && marker.content_key.is_some();
    let fingerprint =
        is_entry.then(|| Fingerprint::of_entry(&title, &text, entry_text::is_indented_code(&text)));

    ArchivedItem {
        key: marker.key,
        title: title.to_string(),
        id: id_among(parts.options),
        entry: ImportedEntry {
            slug: text::slug(&title),
            fingerprint,
        },
    }
}

/// The value of `id`. A formatter may have joined its line with those around it.
fn id_among(option_lines: &str) -> Option<String> {
    option_lines.lines().find_map(|line| {
        let (key, value) = options::parse_line(line)?;
        let value = match key {
            "id" => value,
            _ => value.split_once(" id: ")?.1,
        };
        let id = value.split_whitespace().next()?;
        Some(id.trim_matches(['"', '\'', '`']).to_owned())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(title: &str, text: &str) -> ArchivedItem {
        let archive = format!(
            "# Mine\n\n# {title}\n\n_Processed: 2026-01-02 03:04:05_\n\n{text}\n\n\
             **Result:** [output](a)\n\n<!-- fbatch: filed 0123456789ab -->\n"
        );
        assert_eq!(archived_items(&archive, |_| false), []);
        archived_items(&archive, |_| true).remove(0)
    }

    #[test]
    fn an_id_counts_only_among_its_entrys_options() {
        for (text, id) in [
            ("id: one", Some("one")),
            ("priority: 1 id: one Some text.", Some("one")),
            ("Some text.\nid: two", None),
        ] {
            assert_eq!(read("First", text).id.as_deref(), id, "{text}");
        }
    }

    #[test]
    fn an_entry_has_the_fingerprint_that_it_had_in_the_inbox() {
        let entry = read("Add tides", "Use _metres_.").entry;

        let in_inbox = Fingerprint::of_entry("Add", "tides\n\nUse *metres*.", false);
        assert_eq!(entry.fingerprint, Some(in_inbox));
        assert_eq!(entry.slug, "add-tides");
    }
}
