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
    /// The files that are wholly as the existing work has them.
    pub without_incoming: Vec<String>,
    /// The files that are wholly as the incoming work has them.
    pub without_existing: Vec<String>,
}

impl Findings {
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
        dropped
            .into_iter()
            .filter(|(_, files)| !files.is_empty())
            .map(|(side, files)| {
                let message = format!("its update drops what {side} did to {}", file_list(files));
                Evidence::warning(EvidenceKind::OneSided, message)
            })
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
    fn the_underline_of_a_heading_is_no_marker() {
        let sides = "Title\n=======\na\nTitle\n=======\nb\n";

        assert!(!has_new_markers("Title\n=======\na\nb\n", sides));
        assert!(has_new_markers("Title\n=======\n<<<<<<< x\na\nb\n", sides));
    }
}
