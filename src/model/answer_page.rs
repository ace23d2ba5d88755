//! The layout of an agent's `output.md`: the answer of each call of its session, then its remarks,
//! and last the links to any revisions.

const CALL_SEPARATOR: &str = "\n---\n\n";
const REMARKS_HEADING: &str = "\n## The agent's remarks as it worked\n\n";
const REVISION_MARKER_START: &str = "\n<!-- fbatch: revision ";

/// Adds one call's `answer` and `remarks` to the `page` that the session's earlier calls left.
pub fn extend(page: &str, answer: &str, remarks: &str) -> String {
    let (earlier_answer, earlier_remarks) = split(page);
    let answer = join(earlier_answer, CALL_SEPARATOR, answer);
    let remarks = join(earlier_remarks, "\n", remarks);

    if remarks.is_empty() {
        answer
    } else {
        answer + REMARKS_HEADING + &remarks
    }
}

/// Returns the answer alone.
pub fn without_remarks(page: &str) -> &str {
    split(page).0
}

/// The line that starts a page's part about the revision `number`.
pub fn revision_marker(number: usize) -> String {
    format!("{REVISION_MARKER_START}{number} -->\n")
}

/// Returns the page as its worker left it.
pub fn without_revisions(page: &str) -> &str {
    page.split_once(REVISION_MARKER_START)
        .map_or(page, |(own, _)| own)
}

fn split(page: &str) -> (&str, &str) {
    page.rsplit_once(REMARKS_HEADING).unwrap_or((page, ""))
}

/// Leaves out an earlier text that the later one repeats.
fn join(earlier: &str, separator: &str, later: &str) -> String {
    if later.contains(earlier.trim()) {
        later.to_owned()
    } else if later.is_empty() {
        earlier.to_owned()
    } else {
        format!("{earlier}{separator}{later}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn answers_come_in_order_and_remarks_after_them() {
        let first = extend("", "One.\n", "Looking.\n");
        let page = extend(&first, "Two.\n", "Linting.\n");

        assert_eq!(without_remarks(&page), "One.\n\n---\n\nTwo.\n");
        assert_eq!(split(&page).1, "Looking.\n\nLinting.\n");
    }

    #[test]
    fn a_call_that_says_nothing_or_repeats_the_answer_adds_no_part() {
        assert_eq!(extend("One.\n", "", ""), "One.\n");
        assert_eq!(extend("One.\n", "One. Two.\n", ""), "One. Two.\n");
    }
}
