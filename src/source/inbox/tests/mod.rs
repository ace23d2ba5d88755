//! The inbox's rules as tables, and its invariants on generated files.

mod editing;
mod reading;

use proptest::prelude::*;
use proptest::sample::select;

use super::*;
use crate::base::limits;
use crate::model::config::Style;
use crate::source::invariants;

fn parse(text: &str) -> ParsedInbox {
    read("pending.md", text, &Config::default())
}

fn titles(text: &str) -> Vec<String> {
    parse(text)
        .items
        .into_iter()
        .map(|item| item.title)
        .collect()
}

/// The lines from which files are generated. Repeats make a line more likely.
const LINES: &[&str] = &[
    "",
    "",
    "",
    "",
    "",
    "",
    "  ",
    "# A",
    "# B",
    "# Pending",
    "# Done",
    "## C",
    "## D",
    "## Backlog",
    "## Someday",
    "### E",
    "#",
    "# ~~F~~",
    "- a",
    "- b",
    "- [ ] c",
    "* [ ] d",
    "- [x] e",
    "1. f",
    "2. g",
    "10) h",
    " - i",
    "  - j",
    "   k",
    "    l",
    "\tm",
    "-",
    "-\u{a0}n",
    "prose",
    "more prose",
    "---",
    "---",
    "***",
    "===",
    "```",
    "```sh",
    "  ```",
    "~~~",
    "<!--",
    "-->",
    "<!-- note -->",
    "<!-- -->",
    "<!-- fbatch: entry -->",
    "<!-- fbatch: section -->",
    "<!-- fbatch: verbatim -->",
    "<!-- fbatch: filed 0123456789ab -->",
    "*Processed: 2026-01-02 03:04:05*",
    "**Error:** no",
    "<div>",
    "<pre>",
    "%%",
    "%% x %%",
    "> - [ ] q",
    "priority: 1",
    "  priority: 2",
    "- priority: 3",
    "priorty: 1",
    "attempts: many",
    "<<<<<<< ours",
    "=======",
    ">>>>>>> theirs",
    "[ref]: url",
];

const TRICKY_TITLE: &str = r"(~~|\[x\]|\[ \]|<!--|-->|```|Done|[-#\\ a\[>]){1,5}";

fn any_file(max_lines: usize) -> impl Strategy<Value = String> {
    let lines = prop::collection::vec(select(LINES), 0..max_lines);
    (
        lines,
        select(&["\n", "\n", "\r\n"][..]),
        select(&["", "", "\u{feff}"][..]),
        any::<bool>(),
    )
        .prop_map(|(lines, ending, bom, ended)| {
            [bom, &lines.join(ending), if ended { ending } else { "" }].concat()
        })
}

fn any_config() -> impl Strategy<Value = Config> {
    let styles = &[
        Style::Auto,
        Style::Auto,
        Style::Auto,
        Style::Headings,
        Style::List,
    ][..];
    select(styles).prop_map(|style| Config {
        style,
        ..Config::default()
    })
}

proptest! {
    #![proptest_config(crate::seeded(600))]

    #[test]
    fn removing_entries_leaves_the_rest(
        text in any_file(14),
        choices: u8,
        config in any_config(),
    ) {
        invariants::check_remove(&text, choices, &config);
    }

    #[test]
    fn any_body_can_be_added_to_any_file(
        text in any_file(10),
        body in any_file(5),
        config in any_config(),
    ) {
        invariants::check_append(&text, "New", &body, &config);
    }

    #[test]
    fn any_title_reads_back(
        text in select(&["", "- a\n", "1. [ ] a\n"][..]),
        title in TRICKY_TITLE,
    ) {
        invariants::check_append(text, &title, "", &Config::default());
    }

    #[test]
    fn any_entry_can_be_archived_and_queued_again(text in any_file(10), config in any_config()) {
        for item in read("", &text, &config).items {
            invariants::check_archive(&item, &config);

            let (_, again) = append("", &NewEntry::from_item(&item), &config).unwrap();
            prop_assert_eq!(again.title, item.title);
            prop_assert_eq!(again.text, item.text);
            prop_assert_eq!(again.body, item.body);
            prop_assert_eq!(again.options, item.options);
        }
    }
}
