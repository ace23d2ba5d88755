//! Edits the index's cache of tree ids, which git trusts when it makes the user's next commit.
//!
//! It lists each directory before its subdirectories, as `<name> NUL <entries> <subtrees> LF <id>`.
//! A directory whose id is unknown has -1 entries and no id.

use super::format::ID_BYTES;

pub const SIGNATURE: [u8; 4] = *b"TREE";

/// Removes from `cache` the id of each directory for which `may_change` is true. That is given the
/// path with a final slash, and is not asked about the root or within an unchanged directory.
///
/// Returns `None` if the cache is malformed.
pub fn invalidate(mut cache: Vec<u8>, may_change: impl Fn(&[u8]) -> bool) -> Option<Vec<u8>> {
    // No node grows, so the cache is rewritten in place. It may be megabytes long.
    let mut read = 0;
    let mut written = 0;
    let mut parents: Vec<Parent> = Vec::new();

    while read < cache.len() {
        let node = Node::parse(&cache[read..])?;
        let changed_path = match parents.last_mut() {
            None => Some(Vec::new()),
            Some(parent) => {
                parent.subtrees_left -= 1;
                let path = parent.changed_path.as_deref();
                path.map(|path| [path, node.name, b"/"].concat())
                    .filter(|path| may_change(path))
            }
        };

        let Node {
            length, subtrees, ..
        } = node;
        if changed_path.is_some() && node.has_id {
            let invalid = [node.name, format!("\0-1 {subtrees}\n").as_bytes()].concat();
            cache[written..][..invalid.len()].copy_from_slice(&invalid);
            written += invalid.len();
        } else {
            cache.copy_within(read..read + length, written);
            written += length;
        }
        read += length;

        parents.push(Parent {
            changed_path,
            subtrees_left: subtrees,
        });
        while parents.pop_if(|last| last.subtrees_left == 0).is_some() {}
    }

    cache.truncate(written);
    Some(cache)
}

/// A directory whose subdirectories are still to come.
struct Parent {
    /// `None` if nothing in it changes.
    changed_path: Option<Vec<u8>>,
    subtrees_left: usize,
}

/// The record of one directory.
struct Node<'a> {
    name: &'a [u8],
    subtrees: usize,
    has_id: bool,
    length: usize,
}

impl<'a> Node<'a> {
    fn parse(bytes: &'a [u8]) -> Option<Self> {
        let (name, rest) = split_at_byte(bytes, 0)?;
        let (entries, rest) = split_at_byte(rest, b' ')?;
        let (subtrees, rest) = split_at_byte(rest, b'\n')?;
        let has_id = !entries.starts_with(b"-");
        let rest = if has_id { rest.get(ID_BYTES..)? } else { rest };

        Some(Self {
            name,
            subtrees: str::from_utf8(subtrees).ok()?.parse().ok()?,
            has_id,
            length: bytes.len() - rest.len(),
        })
    }
}

fn split_at_byte(bytes: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let at = bytes.iter().position(|byte| *byte == separator)?;
    Some((&bytes[..at], &bytes[at + 1..]))
}
