//! Guesses whether a new line is an edit of one that has gone.
//!
//! Two entries may differ in one digit, so only a tick and the slips of typing count as certain.

/// The share of their characters that similar lines have in common.
const MIN_SIMILARITY: f64 = 0.6;
/// Comparing takes quadratic time, so only this much of a line counts.
const MAX_COMPARED_CHARS: usize = 200;

/// Whether `new` is `old` with its box changed, or with one slip of typing corrected.
pub fn is_correction(old: &str, new: &str) -> bool {
    let old: Vec<char> = label(old).chars().collect();
    let new: Vec<char> = label(new).chars().collect();

    let start = old.iter().zip(&new).take_while(|(a, b)| a == b).count();
    let from_end = old[start..].iter().rev().zip(new[start..].iter().rev());
    let end = from_end.take_while(|(a, b)| a == b).count();
    let is_inside_word = start > 0
        && end > 0
        && old[start - 1].is_alphabetic()
        && old[old.len() - end].is_alphabetic();

    match (&old[start..old.len() - end], &new[start..new.len() - end]) {
        ([], []) => true,
        ([letter], []) | ([], [letter]) => letter.is_lowercase() && is_inside_word,
        ([a, b], [c, d]) => a == d && b == c && a.is_lowercase() && b.is_lowercase(),
        _ => false,
    }
}

/// Whether `new` may be an edit of `old`. It may also be another entry.
pub fn is_similar(old: &str, new: &str) -> bool {
    let [old, new] = [old, new].map(|line| {
        let start: String = label(line).chars().take(MAX_COMPARED_CHARS).collect();
        start.to_lowercase()
    });
    if old.is_empty() || new.is_empty() {
        return false;
    }
    old.contains(&new)
        || new.contains(&old)
        || strsim::normalized_levenshtein(&old, &new) >= MIN_SIMILARITY
}

/// A line without its bullet or heading marks, and without its box.
fn label(line: &str) -> &str {
    let line = line.trim().trim_start_matches(['-', '*', '+', '#', ' ']);
    match line
        .strip_prefix('[')
        .and_then(|rest| rest.split_once("] "))
    {
        Some((content, rest)) if content.chars().count() == 1 => rest.trim_start(),
        _ => line,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tick_or_a_slip_is_a_correction() {
        for (old, new) in [
            ("- [ ] Deploy", "- [x] Deploy"),
            ("- [ ] Deploy", "* [-] Deploy"),
            ("Drop teh table", "Drop the table"),
            ("Drop the tble", "Drop the table"),
            ("Drop the tabble", "Drop the table"),
        ] {
            assert!(is_correction(old, new), "{new}");
        }
    }

    #[test]
    fn what_may_be_another_entry_is_only_similar() {
        for (old, new) in [
            ("- [ ] Fix issue 1", "- [ ] Fix issue 12"),
            ("Fix issue 12", "Fix issue 21"),
            ("line17x", "line18x"),
            ("line1x", "line18x"),
            ("Try plan a", "Try plan b"),
            ("- Deploy", "- Deploy the documentation"),
            ("- Deploy", "<!-- - Deploy -->"),
        ] {
            assert!(is_similar(old, new) && !is_correction(old, new), "{new}");
        }
    }

    #[test]
    fn a_shared_box_makes_no_lines_similar() {
        assert!(!is_similar("- [ ] Ask", "- [ ] Buy"));
        assert!(!is_similar("- [ ] Ask", "-"));
    }
}
