//! What editors add to an entry: Obsidian's block ids, Logseq's properties, and the creation date
//! and the id of Obsidian Tasks in both of its formats.

use jiff::civil::Date;

/// The length of the ids that Obsidian and its Tasks plugin make up.
const GENERATED_ID_BYTES: usize = 6;
const UUID_BYTES: usize = 36;

#[derive(Clone, Copy, PartialEq)]
pub enum Marker {
    /// An editor made it up, so it says nothing.
    Generated,
    /// An id that the user may have chosen.
    Label,
    /// It looks like a label, but stands where no editor puts one, unless lines were joined.
    InlineLabel,
}

/// The marker with which `words` begin, and how many words it has. `is_first` and `is_last` say
/// whether the first of them begins and ends its line.
pub fn at_start(words: &[&str], is_first: bool, is_last: bool) -> Option<(Marker, usize)> {
    let marker = match *words {
        [word, ..] if is_block_id(word) => return Some((block_id(&word[1..], is_last), 1)),
        ["➕", date, ..] if is_date(date) => Marker::Generated,
        ["[created::", date, ..] if is_date(date.strip_suffix(']')?) => Marker::Generated,
        ["🆔", id, ..] => task_id(id)?,
        ["[id::", id, ..] => task_id(id.strip_suffix(']')?)?,
        ["collapsed::", "true" | "false", ..] if is_first => Marker::Generated,
        ["id::", id, ..] if is_id(id) => logseq_id(id, is_first),
        _ => return None,
    };
    Some((marker, 2))
}

/// Whether Obsidian would take `word` for a block id at the end of a line.
pub fn is_block_id(word: &str) -> bool {
    word.strip_prefix('^')
        .is_some_and(|id| is_id(id) && !id.contains('_'))
}

fn block_id(id: &str, is_last: bool) -> Marker {
    if is_generated(id, 16) {
        Marker::Generated
    } else if is_last {
        Marker::Label
    } else {
        Marker::InlineLabel
    }
}

fn task_id(id: &str) -> Option<Marker> {
    if is_generated(id, 36) {
        Some(Marker::Generated)
    } else {
        is_id(id).then_some(Marker::Label)
    }
}

fn logseq_id(id: &str, is_first: bool) -> Marker {
    if !is_first {
        Marker::InlineLabel
    } else if id.len() == UUID_BYTES {
        Marker::Generated
    } else {
        Marker::Label
    }
}

fn is_id(id: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
    !id.is_empty() && id.chars().all(is_allowed)
}

/// One without both letters and digits may be a word or a number.
fn is_generated(id: &str, radix: u32) -> bool {
    id.len() == GENERATED_ID_BYTES
        && id.chars().all(|c| c.is_digit(radix))
        && id.contains(|c: char| c.is_ascii_digit())
        && id.contains(|c: char| c.is_ascii_lowercase())
}

fn is_date(word: &str) -> bool {
    Date::strptime("%Y-%m-%d", word).is_ok()
}
