//! Seeds a new ledger with the items that `completed.md` already holds.
//!
//! Once the state directory is gone, that file is the only guard against paying for an item twice.

use std::fs;
use std::io::ErrorKind;

use crate::base::encoding;
use crate::base::error::{IoContext, Result};
use crate::model::project::Project;
use crate::model::stored::{Event, Key};
use crate::source::inbox::ArchiveMarker;
use crate::source::options;

#[derive(Debug, PartialEq)]
struct ArchivedItem {
    key: Key,
    /// The item's `id` option.
    id: Option<String>,
}

/// The events that a new ledger starts with. Fails if `completed.md` exists and cannot be read.
pub fn first_events(project: &Project) -> Result<Vec<Event>> {
    let path = project.path(&project.completed_file());
    let bytes = match fs::read(&path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(Vec::new());
        }
        result => result.context("read", &path)?,
    };

    let items = match encoding::decode(&bytes) {
        Ok(decoded) => archived_items(&decoded.text),
        // The markers are ASCII, so a stray byte elsewhere does not hide them.
        Err(_) => archived_items(&String::from_utf8_lossy(&bytes)),
    };
    if items.is_empty() {
        return Ok(Vec::new());
    }

    let keys = items.iter().map(|item| item.key.clone()).collect();
    let ids = items
        .into_iter()
        .filter_map(|item| Some((item.key, item.id?)))
        .collect();
    Ok(vec![Event::Imported { keys, ids }])
}

/// Finds the entries in an archive. Each has its options after `*Processed: ` and ends in a marker.
fn archived_items(archive: &str) -> Vec<ArchivedItem> {
    let mut items = Vec::new();
    let mut id = None;
    let mut in_options = false;

    for line in archive.lines().filter(|line| !line.trim().is_empty()) {
        if let Some(marker) = ArchiveMarker::parse(line) {
            items.push(ArchivedItem {
                key: marker.key,
                id: id.take(),
            });
        }

        let option = if in_options {
            options::parse_line(line)
        } else {
            None
        };
        if let Some(("id", value)) = option {
            id = Some(value.to_owned());
        }
        in_options = option.is_some() || line.starts_with("*Processed: ");
    }
    items
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_counts_only_among_its_entrys_options() {
        let first = Key::of_design("first", "");
        let second = Key::of_design("second", "");
        let archive = format!(
            "# First\n*Processed: today*\n\nid: one\n<!-- fbatch: filed {first} -->\n\
             # Second\n*Processed: today*\nSome text.\nid: two\n<!-- fbatch: filed {second} -->\n"
        );

        assert_eq!(
            archived_items(&archive),
            [
                ArchivedItem {
                    key: first,
                    id: Some("one".to_owned())
                },
                ArchivedItem {
                    key: second,
                    id: None
                }
            ]
        );
    }
}
