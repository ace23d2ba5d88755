//! The exact bytes that removing and adding leave.

use super::*;

fn without(text: &str, title: &str) -> String {
    let keys = parse(text)
        .items
        .into_iter()
        .filter(|item| item.title.starts_with(title))
        .map(|item| item.key);
    remove(text, &keys.collect(), &Config::default())
}

#[test]
fn removing_changes_no_more_than_it_must() {
    let cases = [
        ("# X\n\ntext\n\n---\n\n# X2\n", ""),
        (
            "\u{feff}* [x] a  \r\n* [ ] X\r\n    + detail\r\n* [x] b",
            "\u{feff}* [x] a  \r\n* [x] b",
        ),
        ("- X\n- a\n- X\n\n## B\ntext\n", "- a\n\n## B\ntext\n"),
        ("- a\n- X", "- a\n"),
        ("1. X\n2. a\n", "2. a\n"),
        ("- a\n\n---\n\n- X\n\n---\n\n- b\n", "- a\n\n---\n\n- b\n"),
        ("- a\n- X\n\n---\n\nnote\n", "- a\n\n---\n\nnote\n"),
        ("# Pending\n\n- X\n", "# Pending\n\n"),
        (
            "# Harbour app\n\n- X\n",
            "# Harbour app\n<!-- fbatch: section -->\n\n",
        ),
        (
            "# X\n\n# A\r\n\n- b\n",
            "# A\r\n<!-- fbatch: entry -->\r\n\n- b\n",
        ),
        (
            "## Backlog\n- X\n## Asked",
            "## Backlog\n## Asked\n<!-- fbatch: section -->\n",
        ),
        ("Tonight:\n1. X\n2. a\n", "Tonight:\n<!-- -->\n2. a\n"),
        ("- a\n10.  X\n\n   note\n", "- a\n<!-- -->\n\n   note\n"),
        ("- X\n---\n---\n- a\n---\n", "<!-- -->\n---\n- a\n---\n"),
        ("- X\n\n```\n- X\n", "```\n- X\n"),
    ];

    for (text, expected) in cases {
        assert_eq!(without(text, "X"), expected, "{text:?}");
    }
}

#[test]
fn a_drained_list_takes_appended_lines() {
    for text in [
        "- X",
        "# Harbour app\n\n- X",
        "# Pending\n<p>\n\n- X\n",
        "Tonight:\n1. X\n",
    ] {
        assert_eq!(
            titles(&(without(text, "X") + "- [ ] a\n")),
            ["a"],
            "{text:?}"
        );
    }
}

#[test]
fn thousands_of_entries_are_removed_at_once() {
    let lines = |step| {
        (0..5000)
            .step_by(step)
            .map(|n| format!("- {}{n}\n", if n % 2 == 0 { "" } else { "X" }))
    };
    assert_eq!(
        without(&lines(1).collect::<String>(), "X"),
        lines(2).collect::<String>()
    );
}

#[test]
fn adding_follows_the_file() {
    let cases = [
        ("", "", "Body", "# N\n\nBody\n"),
        ("# A", "", "", "# A\n\n# N\n"),
        ("# Pending\n", "", "Body", "# Pending\n\n- [ ] N\n  Body\n"),
        ("* a\r\n", "", "x\ny", "* a\r\n* N\r\n  x\r\n  y\r\n"),
        ("8. a\n\n9. b\n", "", "x", "8. a\n\n9. b\n\n10. N\n    x\n"),
        (
            "## Now\n- [ ] a\n\n## Done\n- b\n",
            "Done",
            "",
            "## Now\n- [ ] a\n- [ ] N\n\n## Done\n- b\n",
        ),
        (
            "## Map\n- a\n## Tides\n- b\n",
            "Map",
            "",
            "## Map\n- a\n- N\n## Tides\n- b\n",
        ),
        (
            "# Ideas\n\n## A\n\nx\n",
            "",
            "y",
            "# Ideas\n\n## A\n\nx\n\n## N\n\ny\n",
        ),
        ("# Done\n- a\n", "", "", "# Done\n- a\n\n# N\n"),
        ("# A\n\n# B\n```\n", "", "", "# A\n\n# N\n\n# B\n```\n"),
        ("# N\n\nx\n", "", "x", "# N\n\nx\n"),
        (
            "",
            "",
            "- [ ] x",
            "# N\n<!-- fbatch: entry -->\n\n- [ ] x\n",
        ),
        (
            "",
            "",
            "# x\n\n```",
            "# N\n\n<!-- fbatch: verbatim -->\n  ````\n  # x\n\n  ```\n  ````\n",
        ),
        (
            "",
            "",
            "priority: high",
            "# N\n\n<!-- fbatch: verbatim -->\n  ```\n  priority: high\n  ```\n",
        ),
    ];

    for (text, section, body, expected) in cases {
        let entry = NewEntry {
            section: section.into(),
            ..NewEntry::new("N", &[], body).unwrap()
        };
        let (new, item) = append(text, &entry, &Config::default()).unwrap();
        assert_eq!(
            (new.as_str(), item.body.as_str()),
            (expected, body),
            "{text:?}"
        );
    }
}

#[test]
fn a_bad_entry_is_refused() {
    let refusal =
        |title, options: &[_], body| NewEntry::new(title, options, body).unwrap_err().to_string();
    let large = "x".repeat(limits::MAX_ENTRY_BYTES);

    assert!(refusal("a\nb", &[], "").contains("one line"));
    assert!(refusal("a", &[("priority", "soon".into())], "").contains("`soon`"));
    assert!(refusal("a", &[("worker", "w\nid: x".into())], "").contains("one line"));
    assert!(refusal("a", &[], &large).contains("limit"));
}

#[test]
fn a_retried_entry_keeps_its_key() {
    for text in [
        "# Pending\n\n## Map\n\n- X\n  - id: x\n\n  text\n\n## Tides\n\n- a\n",
        "# X\nid: x\ntext\n\n# A\n",
    ] {
        let item = parse(text).items.remove(0);
        let entry = NewEntry::from_item(&item);

        let (_, retried) = append(&without(text, "X"), &entry, &Config::default()).unwrap();
        assert_eq!(retried.key, item.key);
    }
}

#[test]
fn an_archive_wraps_only_what_could_mislead() {
    let archived = |text: &str| archive_text(&parse(text).items[0]);
    assert_eq!(
        archived("# A\nid: a\n\nx\n\n## Risks\n"),
        "id: a\n\nx\n\n## Risks"
    );
    assert_eq!(
        archived("- A\n  id: a\n  # x\n"),
        "id: a\n<!-- fbatch: verbatim -->\n  ```\n  # x\n  ```"
    );
    assert_eq!(archive_title(&parse("- a #").items[0]), "# a \\#");
}
