//! The rules for designs as tables, and their invariants on generated files.

use proptest::prelude::*;
use proptest::sample::select;

use super::*;
use crate::source::{invariants, option_line};

fn item(path: &str, text: &str) -> Item {
    match read(path, text) {
        (Design::Queued(item), _) => *item,
        other => panic!("{text:?}: {other:?}"),
    }
}

/// Ways to write a `next_action`, each with what a reset leaves of it.
const ACTIONS: &[(&str, &str)] = &[
    ("next_action: write it", "next_action: {}"),
    (
        "next_action:   'it''s # so'   # why",
        "next_action:   {}   # why",
    ),
    ("\"next_action\" : \"a\\nb\"", "\"next_action\" : {}"),
    ("next_action: write\n  the rest", "next_action: {}"),
    (
        "next_action: {type: batch_execute, after: [a, b]} # why",
        "next_action: {} # why",
    ),
    (
        "next_action: {\n  type: batch_execute,\n  }",
        "next_action: {}",
    ),
    (
        "next_action:\n  type: batch_execute\n  after:\n  - a",
        "next_action: {}",
    ),
    (
        "next_action:  # why\n  # how\n  type: batch_execute # so\n  id: a # last",
        "next_action: {}  # why\n  # how\n # so\n # last",
    ),
    ("next_action: >-\n  fold\n\n  気温", "next_action: {}"),
    (
        "next_action: | # why\n  a: [\n  # text",
        "next_action: {} # why",
    ),
    (
        "next_action:\n  type: batch_execute\n  instruction: |\n    # text\n    more",
        "next_action: {}",
    ),
    ("next_action: !!str do it", "next_action: {}"),
];

#[test]
fn an_empty_value_or_notes_leave_a_design_idle() {
    for idle in [
        "",
        "null",
        "{}",
        "''",
        "None",
        "done",
        "[]",
        "{if_supported: ship}",
        "\n  if_rejected: {pivot: a}",
    ] {
        assert_eq!(
            read("a.yaml", &format!("next_action: {idle}\n")),
            (Design::Idle, vec![]),
            "{idle}"
        );
    }
}

#[test]
fn only_the_frontmatter_of_a_markdown_file_counts() {
    for text in [
        "[broken",
        "---\ntitle: a\n---\nnext_action: prose\n",
        "next_action: prose\n",
    ] {
        assert_eq!(read("a.md", text), (Design::Idle, vec![]), "{text}");
    }
}

#[test]
fn a_review_is_asked_for_by_text_or_by_type() {
    for review in ["human_review", "{type: human_review}"] {
        let expected = Design::Review {
            title: "T".into(),
            line: 2,
        };
        assert_eq!(
            read("a.yml", &format!("title: T\nnext_action: {review}\n")),
            (expected, vec![])
        );
    }
}

#[test]
fn a_mapping_gives_the_options_and_the_key() {
    let text = "\u{feff}---\r\nstatus: rejected\r\nnext_action:\r\n  type: batch_execute\r\n  Priority: low\r\n  after: [a, 1]\r\n...\r\n";
    let found = item("d/plan.md", text);
    assert_eq!(
        (found.title.as_str(), found.line, found.body.as_str()),
        ("plan", 3, "")
    );
    assert_eq!(
        (found.options.priority, option_line(text, &found, "after")),
        (Some(3), 6)
    );

    let action = r#"{"Priority":"low","after":["a",1],"type":"batch_execute"}"#.to_owned();
    assert_eq!(found.key, Key::of_design("d/plan.md", &action));
    assert_eq!(
        found.origin,
        Origin::Design {
            action,
            closed: Some("rejected".into())
        }
    );
}

#[test]
fn the_first_heading_is_the_default_title() {
    let found = item(
        "a.md",
        "---\nnext_action: {type: batch_execute, instruction: go}\n---\n```\n# no\n```\n## The `map`\n",
    );
    assert_eq!(
        (found.title.as_str(), found.body.as_str()),
        ("The map", "go")
    );
}

/// Reads a design that has exactly one diagnostic, whose text holds `expected`.
#[track_caller]
fn read_with_diagnostic(path: &str, text: &str, expected: &str) -> (Design, Diagnostic) {
    let (design, mut diagnostics) = read(path, text);
    assert_eq!(diagnostics.len(), 1, "{diagnostics:?}");

    let diagnostic = diagnostics.remove(0);
    assert!(diagnostic.to_string().contains(expected), "{diagnostic}");
    (design, diagnostic)
}

#[track_caller]
fn assert_error(path: &str, text: &str, expected: &str) {
    let (design, diagnostic) = read_with_diagnostic(path, text, expected);
    assert!(diagnostic.is_error(), "{diagnostic}");
    assert!(matches!(design, Design::Idle | Design::Invalid(_)));
}

#[track_caller]
fn assert_warning(path: &str, text: &str, expected: &str) {
    let (_, diagnostic) = read_with_diagnostic(path, text, expected);
    assert!(!diagnostic.is_error(), "{diagnostic}");
}

#[test]
fn each_error_names_its_line() {
    assert_error(
        "a.md",
        "---\na: 1\nnext_action: fix: the thing\n---\n",
        "a.md:3: the YAML cannot be read",
    );
    assert_error(
        "a.md",
        "---\nnext_action: go\n",
        ":1: the frontmatter is not closed",
    );
    assert_error(
        "a.md",
        "---\nnext_action: go\n---\n<<<<<<< a\n",
        ":4: git conflict",
    );
    assert_error("a.yaml", "next_action: {}\na: b: c\n", ":2: the YAML");
    assert_error("a.yaml", "next_action: {}\nnext_action: go\n", "twice");
    assert_error("a.yaml", "next_action:\n\ttype: batch_execute\n", "no tab");
    assert_error(
        "a.yaml",
        "next_action:\u{a0}go\n",
        ":1: a non-breaking space",
    );
    assert_error(
        "a.yaml",
        "next_action:\n\u{a0}\u{a0}type: batch_execute\n",
        ":2: a non-breaking space",
    );
    assert_error(
        "a.yaml",
        "a: 1\nnext_action：go\n",
        ":2: a full-width colon",
    );
    assert_error(
        "a.yaml",
        "next_action:\n  type: batch_execute\n  attempts: 0\n",
        ":3: `attempts` cannot be `0`",
    );
    assert_error(
        "a.yaml",
        "next_action: &a go\nb: *a\n",
        "cannot be changed on its own",
    );
}

#[test]
fn each_warning_names_its_line() {
    assert_warning(
        "a.md",
        "\n---\nnext_action: go\n---\n",
        ":2: this is not read as frontmatter",
    );
    assert_warning("a.yaml", "next_action: fix #12 now\n", "for a comment");
    assert_warning(
        "a.yaml",
        "next_action: {type: batch}\n",
        "`batch` is no type",
    );
    assert_warning(
        "a.yaml",
        "next_action: true\n",
        "neither text nor a mapping",
    );
    assert_warning(
        "a.yaml",
        "next_action:\n  type: batch_execute\n  priorty: 1\n",
        ":3: `priorty`",
    );
}

#[test]
fn yaml_beyond_a_limit_is_refused() {
    let bomb: String = (1..30)
        .map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1))
        .collect();
    let wide = format!(
        "a: &a {}\nb: [{}]\nnext_action: go",
        "x".repeat(100_000),
        "*a, ".repeat(1000)
    );

    assert_error(
        "a.yaml",
        &format!("a0: &a0 x\n{bomb}next_action: go\n"),
        "limit",
    );
    assert_error("a.yaml", &wide, "limit");
    assert_error(
        "a.yaml",
        &format!("next_action: {}", "[".repeat(200_000)),
        "limit",
    );
    assert_error(
        "a.yaml",
        &format!("next_action:\n{}a", "- ".repeat(10_000)),
        "limit",
    );
}

#[test]
fn only_an_error_about_size_advises_to_make_the_file_smaller() {
    let help = |text: &str| read("a.yaml", text).1.remove(0).help;

    let deep = format!("next_action:\n{}a", "- ".repeat(100));
    assert_eq!(help(&deep), "make it smaller");

    let duplicate_key = "limit: 1\nlimit: 2\nnext_action: go\n";
    assert!(help(duplicate_key).starts_with("fix it here"));
}

#[test]
fn a_value_that_the_user_changed_is_left_alone() {
    let key = item("a.yaml", "next_action: one\n").key;
    assert_eq!(reset("a.yaml", "next_action: two\n", &key), Ok(None));
    assert_eq!(
        reset("a.yaml", "{a: 1, next_action: 'one', b: 2}", &key),
        Ok(Some("{a: 1, next_action: {}, b: 2}".into()))
    );
    assert_eq!(restore("a.yaml", "next_action: two\n", "\"one\""), Ok(None));
    assert!(restore("a.yaml", "next_action: {if_supported: ship}\n", "\"one\"").is_err());
}

#[test]
fn a_retry_writes_the_value_back() {
    let cases = [
        (
            "next_action: {} # why\n",
            r#"{"id":"a","type":"batch_execute"}"#,
            "next_action: {type: batch_execute, id: a} # why\n",
        ),
        (
            "next_action:\nb: 1\n",
            r#""go on""#,
            "next_action: go on\nb: 1\n",
        ),
        ("b: 1\r\n", r#""12""#, "b: 1\r\nnext_action: \"12\"\r\n"),
    ];
    for (text, action, expected) in cases {
        assert_eq!(restore("a.yaml", text, action), Ok(Some(expected.into())));
    }
}

#[test]
fn only_the_expected_status_advances() {
    let advance = |text| advance_status("a.yaml", text, "in_review", "analyzing");
    assert_eq!(
        advance("status: in_review # a\n"),
        Ok(Some("status: analyzing # a\n".into()))
    );
    assert_eq!(advance("status: supported\n"), Ok(None));
}

#[test]
fn the_usual_design_takes_the_fast_path() {
    let text = "\
id: T-H01
title: 気温 and sales
metrics:
- target: a
  tier: 1
methodology:
  method: 'OLS: plain'
tags: [a, b]
next_action: null
created_at: '2026-01-01T00:00:00+09:00'
";
    assert!(matches!(fast_path::read(text), Some(SimpleDesign::Idle)));
    assert!(matches!(
        fast_path::read(&text.replace("null", "write it")),
        Some(SimpleDesign::Active { action_line: 8, .. })
    ));
}

/// What may come above or below `next_action`.
const NEIGHBOURS: &[&str] = &[
    "",
    "\n",
    "# note\n",
    "\n# note\n\n",
    "KEY:   'é'  # note\n",
    "KEY: [a,  b]\n",
    "KEY:\n- a\n-   b\n",
    "KEY:\n",
    "KEY:\n  next_action: inner\n",
    "KEY: |\n  next_action: text\n\n",
    "KEY: \"a\n  next_action: b\"\n",
];

/// Lines, valid and not, from which to make YAML for the fast path.
const YAML_LINES: &[&str] = &[
    "a:",
    "b:",
    "a: x",
    "b: x: y",
    "c: 'x",
    "c: [x, y]",
    "c: [x # y]",
    "- x",
    "- a: x",
    "- a:",
    "-",
    "x",
    "# x",
    "",
    "next_action:",
    "next_action: {}",
    "type: batch_execute",
    "next_action: go on",
    "next_action: 'go'",
    "next_action: {type: batch_execute}",
    "next_action: True",
    "next_action: fix #1",
    "next_action: inf",
    "title: Null",
    "title: \"a b\"",
    "title: 1.0",
    "title:",
    "status: Supported",
    "next_action: a, [b]",
    "next_action: \"\"",
];

/// A path, and the text before and after the YAML in such a file.
const FILE_FORMS: &[(&str, &str, &str)] = &[
    ("a.yaml", "", ""),
    ("a.yaml", "---\n", "...\n"),
    ("a.md", "---\n", "---\n\nnext_action: x"),
];

fn any_short_yaml() -> impl Strategy<Value = String> {
    let indents = select(&[0, 0, 1, 2, 2, 4][..]);
    let line =
        (indents, select(YAML_LINES)).prop_map(|(indent, line)| format!("{:indent$}{line}\n", ""));
    prop::collection::vec(line, 1..5).prop_map(|lines| lines.concat())
}

fn read_with_parser(path: &str, text: &str) -> Result<Design, Diagnostic> {
    interpret(&DesignFile::parse(path, text)?, &mut Vec::new())
}

proptest! {
    #![proptest_config(crate::seeded(250))]

    #[test]
    fn a_reset_changes_nothing_else(
        (action, idle) in select(ACTIONS),
        above in select(NEIGHBOURS),
        below in select(NEIGHBOURS),
        (path, start, end) in select(FILE_FORMS),
        ending in select(&["\n", "\r\n"][..]),
        bom in select(&["", "\u{feff}"][..]),
    ) {
        let above = above.replace("KEY", "a");
        let below = below.replace("KEY", "b");
        let file_with = |action| {
            [bom, start, &above, action, "\n", &below, end].concat().replace('\n', ending)
        };

        let text = file_with(action);
        prop_assert_eq!(reset(path, &text, &item(path, &text).key), Ok(Some(file_with(idle))));
        invariants::check_reset(path, &text);
    }
}

proptest! {
    #![proptest_config(crate::seeded(10_000))]

    #[test]
    fn the_fast_path_agrees_with_the_parser(text in any_short_yaml()) {
        if fast_path::read(&text).is_some() {
            let (design, _) = read("a.yaml", &text);
            prop_assert_eq!(Ok(design), read_with_parser("a.yaml", &text), "{:?}", text);
        }
    }
}
