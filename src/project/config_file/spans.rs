//! Maps between byte offsets in a TOML file and paths of keys, such as `workers.mine.command`.

use toml::de::DeTable;

/// Whether the file has the key at `path`.
pub fn is_set(table: &DeTable<'_>, path: &[&str]) -> bool {
    key_offsets(table, path).len() == path.len()
}

/// Where the key at `path` is written, or else the innermost table that would hold it.
pub fn offset_of(table: &DeTable<'_>, path: &[String]) -> usize {
    key_offsets(table, path).last().copied().unwrap_or(0)
}

/// The path of the key or value at `offset`.
pub fn path_at<'a>(table: &'a DeTable<'_>, offset: usize) -> Vec<&'a str> {
    for (key, value) in table {
        let mut path = match value.get_ref().as_table() {
            Some(inner) => path_at(inner, offset),
            None => Vec::new(),
        };
        if !path.is_empty() || key.span().contains(&offset) || value.span().contains(&offset) {
            path.insert(0, key.get_ref());
            return path;
        }
    }
    Vec::new()
}

/// The offset of each key along `path`, as far as the file has them.
fn key_offsets(table: &DeTable<'_>, path: &[impl AsRef<str>]) -> Vec<usize> {
    let mut offsets = Vec::new();
    let mut current = Some(table);

    for name in path {
        let Some(table) = current else { break };
        let Some((key, value)) = table.iter().find(|(key, _)| key.get_ref() == name.as_ref())
        else {
            break;
        };
        offsets.push(key.span().start);
        current = value.get_ref().as_table();
    }
    offsets
}
