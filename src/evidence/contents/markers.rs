//! Finds the markers that git leaves in a file with an unresolved conflict.

/// The number of the first line with a marker that `original` does not have.
pub fn first_added(path: &str, content: &str, original: &str) -> Option<usize> {
    if !content.contains("<<<<<<<") && !content.contains(">>>>>>>") {
        return None;
    }

    let markers = find(path, content);
    let old_markers = find(path, original);
    if markers.len() <= old_markers.len() {
        return None;
    }

    let is_new = |marker: &&(usize, &str)| old_markers.iter().all(|old| old.1 != marker.1);
    let (number, _) = markers.iter().take(100).find(is_new).or(markers.last())?;
    Some(*number)
}

/// The lines that open or close a conflict. `=======` says nothing, since it underlines headings.
fn find<'a>(path: &str, content: &'a str) -> Vec<(usize, &'a str)> {
    let path = path.to_lowercase();
    if path.contains("conflict") {
        return Vec::new();
    }

    // A real conflict can lie in a code block too.
    let is_markdown = [".md", ".mdx", ".markdown"]
        .iter()
        .any(|end| path.ends_with(end));
    let has_examples = is_markdown && content.to_lowercase().contains("conflict");

    let mut markers = Vec::new();
    let mut is_in_code_block = false;
    for (index, line) in content.lines().enumerate() {
        if line.starts_with("```") || line.starts_with("~~~") {
            is_in_code_block = !is_in_code_block;
        }

        let is_example = is_in_code_block && has_examples;
        if is_marker(line) && !is_example {
            markers.push((index + 1, line));
        }
    }
    markers
}

fn is_marker(line: &str) -> bool {
    if let Some(label) = line.strip_prefix("<<<<<<< ") {
        // Prompts for coding models write their edits between `SEARCH` and `REPLACE`.
        return !matches!(label.trim(), "" | "SEARCH") && !label.contains(">>>");
    }

    // A deeply quoted mail starts so too, but goes on with a sentence and not with a git name.
    let Some(label) = line.strip_prefix(">>>>>>> ") else {
        return false;
    };
    match label.split_whitespace().collect::<Vec<_>>()[..] {
        [] | ["REPLACE"] => false,
        [_] | ["Stashed", "changes"] => true,
        [first, ..] => first.len() >= 7 && first.chars().all(|c| c.is_ascii_hexdigit()),
    }
}
