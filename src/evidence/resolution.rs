//! Judges how a worker has finished a merge.

use crate::model::stored::{Evidence, EvidenceKind};

/// How each kind of marker line starts. A project may have git write longer ones.
const MARKERS: [&str; 4] = ["<<<<<<<", "|||||||", "=======", ">>>>>>>"];

/// How a finished merge compares with its two sides: the existing work, and the incoming work that
/// was merged into it. The lists hold only files that conflicted, or that the worker edited.
#[derive(Debug, Default, PartialEq)]
pub struct Findings {
    /// It has none of the incoming work.
    pub is_unchanged: bool,
    pub with_markers: Vec<String>,
    /// The files that are as the existing work has them, wholly or in each conflict.
    pub without_incoming: Vec<String>,
    /// Likewise, for the incoming work.
    pub without_existing: Vec<String>,
    /// The files that the worker changed while it resolved a conflict, although they neither
    /// conflicted nor belong to the incoming work.
    pub unrelated: Vec<String>,
}

/// One side of a merge.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Side {
    Existing,
    Incoming,
}

impl Findings {
    /// Notes that `file` has only the changes of `side`.
    pub fn add_one_sided(&mut self, side: Side, file: String) {
        match side {
            Side::Existing => self.without_incoming.push(file),
            Side::Incoming => self.without_existing.push(file),
        }
    }

    /// Why the merge does not count as finished.
    pub fn failure(&self) -> Option<String> {
        if !self.with_markers.is_empty() {
            let files = file_list(&self.with_markers);
            return Some(format!("conflict markers remain in {files}"));
        }
        self.is_unchanged
            .then(|| "nothing is left of the work that was to be merged in".to_owned())
    }

    /// The warnings about a finished merge. Taking one side may be right, and is the only way with
    /// a binary or a deleted file, but only the user can tell.
    pub fn warnings(&self, incoming: &str) -> Vec<Evidence> {
        let dropped = [
            (incoming, &self.without_incoming),
            ("other work", &self.without_existing),
        ];
        let unrelated = (!self.unrelated.is_empty()).then(|| {
            let files = file_list(&self.unrelated);
            let message = format!("its update also changes {files}, outside the conflict");
            Evidence::warning(EvidenceKind::UnrelatedChange, message)
        });
        dropped
            .into_iter()
            .filter(|(_, files)| !files.is_empty())
            .map(|(side, files)| {
                let message = format!("its update drops what {side} did to {}", file_list(files));
                Evidence::warning(EvidenceKind::OneSided, message)
            })
            .chain(unrelated)
            .collect()
    }
}

/// Names the first few of `files`.
pub fn file_list(files: &[String]) -> String {
    super::list_paths(files.iter().map(String::as_str))
}

/// Whether `result` has more marker lines of some kind than `sides`, which is the text of both
/// sides. Those may have such lines of their own, as under a heading.
pub fn has_new_markers(result: &str, sides: &str) -> bool {
    MARKERS
        .iter()
        .any(|marker| count_lines(result, marker) > count_lines(sides, marker))
}

/// The side that `result` has taken in every conflict, if it differs in nothing else from
/// `conflicted`, which is the file with git's markers.
pub fn side_taken(conflicted: &str, result: &str) -> Option<Side> {
    let is_taken = |side| lines_with_side(conflicted, side) == Vec::from_iter(result.lines());
    match (is_taken(Side::Existing), is_taken(Side::Incoming)) {
        (true, false) => Some(Side::Existing),
        (false, true) => Some(Side::Incoming),
        _ => None,
    }
}

fn lines_with_side(conflicted: &str, side: Side) -> Vec<&str> {
    let [start, base, middle, end] = MARKERS;
    let mut lines = Vec::new();
    let mut in_conflict = false;
    let mut is_kept = true;
    for line in conflicted.lines() {
        if line.starts_with(start) {
            in_conflict = true;
            is_kept = side == Side::Existing;
        } else if in_conflict && line.starts_with(base) {
            is_kept = false;
        } else if in_conflict && line.starts_with(middle) {
            is_kept = side == Side::Incoming;
        } else if in_conflict && line.starts_with(end) {
            in_conflict = false;
            is_kept = true;
        } else if is_kept {
            lines.push(line);
        }
    }
    lines
}

fn count_lines(text: &str, marker: &str) -> usize {
    text.lines().filter(|line| line.starts_with(marker)).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_marker_that_is_left_is_enough() {
        assert!(has_new_markers("a\n=======\r\nb\n", "a\nb\n"));
        assert!(has_new_markers("a\nb\n>>>>>>> 1234\n", "a\nb\n"));
        assert!(!has_new_markers("a\nb\n", "a\nb\n"));
    }

    #[test]
    fn a_side_is_taken_only_if_the_other_is_gone_from_every_conflict() {
        let conflicted = "Top\n=======\n<<<<<<< x\na\n||||||| y\nold\n=======\nb\n>>>>>>> z\nend\n";
        let taken = |middle| side_taken(conflicted, &format!("Top\n=======\n{middle}\nend\n"));

        assert_eq!(taken("a"), Some(Side::Existing));
        assert_eq!(taken("b"), Some(Side::Incoming));
        assert_eq!(taken("a\nb"), None);
        assert_eq!(side_taken("no conflict\n", "no conflict\n"), None);
    }

    #[test]
    fn the_underline_of_a_heading_is_no_marker() {
        let sides = "Title\n=======\na\nTitle\n=======\nb\n";

        assert!(!has_new_markers("Title\n=======\na\nb\n", sides));
        assert!(has_new_markers("Title\n=======\n<<<<<<< x\na\nb\n", sides));
    }
}
