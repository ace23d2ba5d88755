//! What each kind of file queues, and what is said about it.

use super::*;
use crate::base::time::Period;
use crate::model::stored::ItemOptions;
use crate::source::option_line;

#[test]
fn plain_files_read_without_a_warning() {
    let cases: &[(&str, &[&str])] = &[
        ("", &[]),
        ("# Pending\n\n<!-- Write here. -->\n", &[]),
        (
            "A note.\n\n# A\n\nText.\n\n## Risks\n\n- [ ] none\n\n# B #\n# C#",
            &["A", "B", "C#"],
        ),
        (
            "- a\n* [ ] b\n+ [] c\n\n3. d\n4) e\n  more\n",
            &["a", "b", "c", "d", "e"],
        ),
        (
            "- [x] a\n- [X] b\n- [-] c\n- ~~d~~\n- [ ] ~~e~~.\n- <!-- f -->\n- [ ]\n- [x](url)\n- [1] g",
            &["[x](url)", "[1] g"],
        ),
        ("- a\n  - [ ] b\n\n  c\n- [x] d\n  - [ ] e\n", &["a"]),
        (
            "# Pending\n<!-- fbatch: entry -->\n- [ ] a\n# B\n\n<!-- fbatch: section -->\ntext\n- c\n",
            &["Pending", "c"],
        ),
        (
            "# 📥 Ideas INBOX!\n\nA note.\n\n- a\n\n# To-do:\n- b\n# In progress\n# Pending review of the map\n",
            &["a", "b", "Pending review of the map"],
        ),
        ("# Harbour\n- [x] a\n- b\n# Tides\n- [ ] c\n", &["b", "c"]),
        (
            "# Harbour\n\n## Map\n\n- a\n\n## Tides\n\nText:\n- b\n\n### More\n",
            &["a", "Tides"],
        ),
        ("## Asked Sam\n## Map\n- a\n## Asked Kim\n", &["a"]),
        ("## A\n## B\n", &["A", "B"]),
        (
            "## Map\n- a\n## ✅ Done\n- b\n### Old\ntext\n## On hold\n- [ ] c\n## D\ntext\n",
            &["a", "D"],
        ),
        ("# ~~A~~\n\n- a\n\n# [x] B\n\n# [ ] C\n", &["C"]),
        (
            "---\ntags:\n- a\n---\n- b\n\n```\n- c\n%%\n```\n<!--\n- d\n-->\n%%\n\n- e\n%%\n- f\n",
            &["b", "f"],
        ),
        ("# A\ntext\n---\n# B\n---\n", &["A", "B"]),
        ("# A\n- priority: 1\n", &["A"]),
        (
            "# Pending\n\nWrite below.\n\n# A\n\n# Later\n<!-- fbatch: section -->\nA note.\n",
            &["A"],
        ),
        (
            "\u{feff}#\u{a0}Pending\r\n-\u{a0}[\u{a0}]\u{a0}a\r\n-\u{3000}［\u{3000}］地図\r\n-\t[ ]\tb",
            &["a", "地図", "b"],
        ),
    ];

    for (text, expected) in cases {
        assert_eq!(titles(text), *expected, "{text:?}");
        assert_eq!(parse(text).problems, [], "{text:?}");
    }
}

#[test]
fn a_style_replaces_the_guesses() {
    let text = "# Pending\n- [ ] a\n# B\n## C\ntext\n# D\n<!-- fbatch: section -->\n- e\n";
    for (style, expected) in [
        (Style::Headings, &["Pending", "B", "e"][..]),
        (Style::List, &["a", "e"]),
    ] {
        let items = read(
            "",
            text,
            &Config {
                style,
                ..Config::default()
            },
        )
        .items;
        assert_eq!(
            items.iter().map(|item| &item.title).collect::<Vec<_>>(),
            expected
        );
    }
}

#[test]
fn each_diagnostic_names_its_line() {
    // The text, what runs, how many entries cannot, and the one diagnostic's line and message.
    let cases: &[(&str, &[&str], usize, usize, &str)] = &[
        ("# Harbour\n\n- a\n", &["a"], 0, 1, "read as a section"),
        (
            "# A\n\n# B\n\n- c\n",
            &["A", "B"],
            0,
            3,
            "bullets as its text",
        ),
        ("# A\n\nText.\n\n- b\n", &["A"], 0, 1, "list as its text"),
        (
            "# A\n\nText.\n\n# Later\n\nAsk again in May.\n",
            &["A"],
            0,
            5,
            "names a list",
        ),
        (
            "# Later\n\nAsk again in May.\n\n# A\n",
            &["A"],
            0,
            1,
            "names a list",
        ),
        (
            "# A\n\n# Backlog\n\nSort it by age.\n",
            &["A"],
            0,
            3,
            "names a list",
        ),
        ("\nplease tidy up\n", &[], 0, 2, "no entries"),
        ("# A\n\n# B\n\n```\n\n# C\n", &["A"], 2, 5, "unclosed fence"),
        ("- a\n<!--\n- b\n", &["a"], 1, 2, "unclosed comment"),
        ("- a\n\n%%\n- b\n", &["a"], 1, 3, "unclosed comment"),
        (
            "- a\n  ```\n  x\n- b\n  ```\n  ```\n",
            &["b"],
            1,
            2,
            "unclosed fence",
        ),
        ("# A\n```\n# B\n```sh\n```\n", &["A"], 0, 4, "opens inside"),
        ("# A\n<br>\n# B\n", &["A"], 0, 3, "HTML"),
        (
            "- a\n\n> [!todo]\n> - [ ] b\n> - [x] c\n",
            &["a"],
            0,
            4,
            "quote or callout",
        ),
        ("    - [ ] a\n", &[], 0, 1, "read as code"),
        ("- [?] a\n", &[], 0, 1, "neither open nor ticked"),
        ("- ~~a~~ b\n", &["~~a~~ b"], 0, 1, "only part"),
        ("#\ntext\n", &[], 0, 1, "no title"),
        ("- a\n- a\n", &["a"], 0, 2, "line 1"),
        ("# A\nid: a\npriorty: 1\n", &["A"], 0, 3, "`priorty`"),
        (
            "- a\n  id: a\n\n  after: b, c\n",
            &["a"],
            0,
            4,
            "not as an option",
        ),
        (
            "# A\nAnd.\nAfter: lunch\nid: my own\n```\nid: 1\n```\ntimeout: 5m\n",
            &["A"],
            0,
            8,
            "not as an option",
        ),
        (
            "- a\n<!-- fbatch: entyr -->\n",
            &["a"],
            0,
            2,
            "unknown marker",
        ),
        ("＃ 地図\n", &[], 0, 1, "full-width number sign"),
        ("- a\n－ b\n", &["a"], 0, 2, "full-width bullet"),
        ("-[ ] a\n", &[], 0, 1, "no space"),
        ("---\n- a\n---\n- b\n", &["b"], 0, 2, "frontmatter"),
        (
            "- a\n<<<<<<< x\n- b\n=======\n- c\n>>>>>>> y\n- d\n",
            &["a", "d"],
            2,
            2,
            "conflict",
        ),
        (
            "- a\n<<<<<<< x\n  b\n=======\n>>>>>>> y\n- d\n",
            &["d"],
            1,
            2,
            "conflict",
        ),
        (
            "# A\n\n<<<<<<< x\n# B\n=======\n# C\n>>>>>>> y\n\n# D\n",
            &["A", "D"],
            2,
            3,
            "conflict",
        ),
        (
            "# A\n```sh\n<<<<<<< x\nb\n=======\nc\n>>>>>>> y\n```\n# D\n",
            &["D"],
            1,
            3,
            "conflict",
        ),
        ("- a\n  priority: soon\n- b\n", &["b"], 1, 2, "`soon`"),
        ("# A\nid: a\nID: b\n", &[], 1, 3, "twice"),
    ];

    for (text, expected, not_running, line, message) in cases {
        let found = parse(text);
        assert_eq!(titles(text), *expected, "{text:?}");
        assert_eq!(
            found.unreadable.len() + found.invalid.len(),
            *not_running,
            "{text:?}"
        );

        let [diagnostic] = &found.problems[..] else {
            panic!("{text:?}: {:#?}", found.problems)
        };
        assert_eq!(diagnostic.line, *line, "{text:?}: {diagnostic}");
        assert!(
            diagnostic.message.contains(message),
            "{text:?}: {diagnostic}"
        );
        assert_eq!(
            diagnostic.is_error(),
            ["conflict", "`soon`", "twice"].contains(message),
            "{diagnostic}"
        );
    }
}

#[test]
fn entries_below_an_unclosed_fence_keep_their_keys() {
    let key = parse("# B\n").items.remove(0).key;
    assert!(parse("# A\n```\n# B\n").unreadable.contains(&key));
}

#[test]
fn every_option_is_read() {
    let text = "\
- a
  <!-- fbatch: entry -->

  - ID: a-1.x
  - Priority: High
  after: b, c d
  repeat: yes
  worker: w
  recipe: r
  timeout: 90s
  attempts: 2
  iterations: 3
  synthesis: no
  each: `src/*.rs`
  skills: [s, t]
  budget_usd: $1.5
  concurrency: 4
  note: kept
  id: text
";
    let item = parse(text).items.remove(0);
    let names = |names: &str| names.split(' ').map(String::from).collect();
    let expected = ItemOptions {
        id: Some("a-1.x".into()),
        priority: Some(1),
        after: names("b c d"),
        repeat: true,
        worker: Some("w".into()),
        recipe: Some("r".into()),
        timeout: Some(Period::seconds(90)),
        attempts: Some(2),
        iterations: Some(3),
        synthesis: Some(false),
        each: Some("src/*.rs".into()),
        skills: names("s t"),
        budget_usd: Some(1.5),
        concurrency: Some(4),
    };
    assert_eq!(
        (&item.options, item.body.as_str()),
        (&expected, "note: kept\nid: text")
    );
    assert_eq!(
        ["id", "worker", "note"].map(|key| option_line(text, &item, key)),
        [4, 8, 1]
    );

    let far = "- [x] done\n".repeat(100) + text;
    assert_eq!(option_line(&far, &parse(&far).items[0], "worker"), 108);
}

#[test]
fn a_bad_value_makes_its_entry_invalid() {
    let bad_options = [
        "id: a b",
        "id: ..",
        "priority: 1.5",
        "after:",
        "repeat: often",
        "worker:",
        "timeout: 0s",
        "timeout: 5",
        "attempts: 0",
        "iterations: 101",
        "each: /etc",
        "each: ../x",
        "budget_usd: NaN",
        "budget_usd: -1",
        "concurrency: 0",
    ];

    for option in bad_options {
        let found = parse(&format!("# A\n{option}\n"));
        assert!(found.items.is_empty(), "{option}");
        assert_eq!(found.invalid.len(), 1, "{option}");
        assert!(found.problems[0].is_error(), "{option}");
    }
}

#[test]
fn a_key_is_made_of_the_title_the_text_and_the_section() {
    let key = |text: &str| parse(text).items.remove(0).key;
    let same = [
        "# A\r\n<!-- fbatch: entry -->\r\n\r\nx\r\n  y\r\n\r\n---\r\n\r\n",
        "- [ ] A\n\tx\n\t  y",
        "1. A\n   x\n     y\n---\n",
        "\n# A\n\n*Processed: 2025-08-01 10:00:00*\n\nx\n  y\n\n**Error:** Analyst failed\nbadly\n",
        "# A\n\n*Processed: 2025-08-01 10:00:00*\n\nx\n  y\n\n**Result:** [output](a)\n\n<!-- fbatch: filed 0123456789ab -->\n",
    ];

    for text in same {
        assert_eq!(key(text), Key::of_entry("", "A", "x\n  y"), "{text:?}");
    }

    // What editors change by themselves on saving.
    assert_eq!(
        key("# Cafe\u{301} \n\nx  \n \ny\t\n"),
        key("# Café\n\nx\n\ny\n")
    );
    assert_eq!(
        key("# Pending\n## Map\n- A\n"),
        Key::of_entry("Map", "A", "")
    );
    assert_eq!(
        key("# A\n\n**Error:** mine\n"),
        Key::of_entry("", "A", "**Error:** mine")
    );

    let noted = "# A\n*Processed: 2025-08-01 10:00:00*\nx\n**Error:** no\n<!-- fbatch: filed 0123456789ab -->\nnote\n";
    assert_eq!(key(noted), Key::of_entry("", "A", "x\nnote"));
}

#[test]
fn limits_are_named() {
    let deep = |marker: &str| format!("- a\n  {}x\n- b\n", marker.repeat(20_000));
    let large = format!("- a\n  {}\n- b\n", "x".repeat(limits::MAX_ENTRY_BYTES));
    for (text, running) in [
        (deep("> "), 1),
        (deep("- "), 1),
        (large, 1),
        ("- a\n".repeat(limits::MAX_ENTRIES + 1), 0),
    ] {
        let found = parse(&text);
        assert_eq!((found.items.len(), found.problems.len()), (running, 1));
        assert!(found.problems[0].is_error());
        assert!(found.problems[0].message.contains("limit"));
    }
}

#[test]
fn only_shell_fences_are_scripts() {
    let body = "```sh\na\n```\n```python\nb\n```\n- then\n  ~~~Bash x\n  c\n  ~~~\n\n````\n```sh\nd\n```\n````\n```shell\ne\n```";
    assert_eq!(shell_blocks(body), ["a\n", "c\n", "e\n"]);
}
