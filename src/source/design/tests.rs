//! The rules for designs as tables, and their laws on generated files.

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

/// Ways to write a request, each with what stands there after a reset.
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
fn values_say_what_happens() {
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
    for text in [
        "[broken",
        "---\ntitle: a\n---\nnext_action: prose\n",
        "next_action: prose\n",
    ] {
        assert_eq!(read("a.md", text), (Design::Idle, vec![]), "{text}");
    }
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
    let found = item(
        "a.md",
        "---\nnext_action: {type: batch_execute, instruction: go}\n---\n```\n# no\n```\n## The `map`\n",
    );
    assert_eq!(
        (found.title.as_str(), found.body.as_str()),
        ("The map", "go")
    );
}

#[test]
fn each_problem_names_its_line() {
    let bomb: String = (1..30)
        .map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1))
        .collect();
    let wide = format!(
        "a: &a {}\nb: [{}]\nnext_action: go",
        "x".repeat(100_000),
        "*a, ".repeat(1000)
    );
    let cases: &[(&str, &str, bool, &str)] = &[
        (
            "a.md",
            "---\na: 1\nnext_action: fix: the thing\n---\n",
            true,
            "a.md:3: the YAML cannot be read",
        ),
        (
            "a.md",
            "---\nnext_action: go\n",
            true,
            ":1: the frontmatter is not closed",
        ),
        (
            "a.md",
            "\n---\nnext_action: go\n---\n",
            false,
            ":2: this is not read as frontmatter",
        ),
        (
            "a.md",
            "---\nnext_action: go\n---\n<<<<<<< a\n",
            true,
            ":4: git conflict",
        ),
        ("a.yaml", "next_action: {}\na: b: c\n", true, ":2: the YAML"),
        (
            "a.yaml",
            "next_action: {}\nnext_action: go\n",
            true,
            "twice",
        ),
        (
            "a.yaml",
            "next_action:\n\ttype: batch_execute\n",
            true,
            "no tab",
        ),
        (
            "a.yaml",
            "next_action:\u{a0}go\n",
            true,
            ":1: a non-breaking space",
        ),
        (
            "a.yaml",
            "next_action:\n\u{a0}\u{a0}type: batch_execute\n",
            true,
            ":2: a non-breaking space",
        ),
        (
            "a.yaml",
            "a: 1\nnext_action：go\n",
            true,
            ":2: a full-width colon",
        ),
        (
            "a.yaml",
            "next_action: fix #12 now\n",
            false,
            "for a comment",
        ),
        (
            "a.yaml",
            "next_action: {type: batch}\n",
            false,
            "`batch` is no type",
        ),
        (
            "a.yaml",
            "next_action: true\n",
            false,
            "neither text nor a mapping",
        ),
        (
            "a.yaml",
            "next_action:\n  type: batch_execute\n  attempts: 0\n",
            true,
            ":3: `attempts` cannot be `0`",
        ),
        (
            "a.yaml",
            "next_action:\n  type: batch_execute\n  priorty: 1\n",
            false,
            ":3: `priorty`",
        ),
        (
            "a.yaml",
            "next_action: &a go\nb: *a\n",
            true,
            "cannot be changed on its own",
        ),
        (
            "a.yaml",
            &format!("a0: &a0 x\n{bomb}next_action: go\n"),
            true,
            "limit",
        ),
        ("a.yaml", &wide, true, "limit"),
        (
            "a.yaml",
            &format!("next_action: {}", "[".repeat(200_000)),
            true,
            "limit",
        ),
        (
            "a.yaml",
            &format!("next_action:\n{}a", "- ".repeat(10_000)),
            true,
            "limit",
        ),
    ];
    for (path, text, is_error, words) in cases {
        let (design, problems) = read(path, text);
        let [problem] = &problems[..] else {
            panic!("{words}: {problems:?}")
        };
        assert!(problem.to_string().contains(words), "{words}: {problem}");
        assert!(problem.is_error() == *is_error, "{words}: {problem}");
        assert!(!is_error || matches!(design, Design::Idle | Design::Invalid(_)));
    }
}

#[test]
fn a_changed_value_is_the_persons() {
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
fn the_usual_design_is_not_parsed() {
    let text = "id: T-H01\ntitle: 気温 and sales\nmetrics:\n- target: a\n  tier: 1\nmethodology:\n  method: 'OLS: plain'\n\
        tags: [a, b]\nnext_action: null\ncreated_at: '2026-01-01T00:00:00+09:00'\n";
    assert!(matches!(plain::read(text), Some(Plain::Idle)));
    assert!(matches!(
        plain::read(&text.replace("null", "write it")),
        Some(Plain::Queued(_, 8))
    ));
}

#[rustfmt::skip]
const NEIGHBOURS: &[&str] = &[
    "", "\n", "# note\n", "\n# note\n\n", "KEY:   'é'  # note\n", "KEY: [a,  b]\n", "KEY:\n- a\n-   b\n", "KEY:\n",
    "KEY:\n  next_action: inner\n", "KEY: |\n  next_action: text\n\n", "KEY: \"a\n  next_action: b\"\n",
];

#[rustfmt::skip]
const SCRAPS: &[&str] = &[
    "a:", "b:", "a: x", "b: x: y", "c: 'x", "c: [x, y]", "c: [x # y]", "- x", "- a: x", "- a:", "-", "x", "# x", "",
    "next_action:", "next_action: {}", "type: batch_execute", "next_action: go on", "next_action: 'go'",
    "next_action: {type: batch_execute}", "next_action: True", "next_action: fix #1", "next_action: inf", "title: Null",
    "title: \"a b\"", "title: 1.0", "title:", "status: Supported", "next_action: a, [b]", "next_action: \"\"",
];

proptest! {
    #![proptest_config(crate::seeded(250))]

    #[test]
    fn a_reset_changes_nothing_else(
        (action, idle) in select(ACTIONS),
        (above, below) in (select(NEIGHBOURS), select(NEIGHBOURS)),
        (path, start, end) in select(&[("a.yaml", "", ""), ("a.yaml", "---\n", "...\n"), ("a.md", "---\n", "---\n\nnext_action: x")][..]),
        ending in select(&["\n", "\r\n"][..]),
        bom in select(&["", "\u{feff}"][..]),
    ) {
let above = above.replace("KEY", "a");
let below = below.replace("KEY", "b");
        let file = |action| [bom, start, &above, action, "\n", &below, end].concat().replace('\n', ending);
        let text = file(action);
        prop_assert_eq!(reset(path, &text, &item(path, &text).key), Ok(Some(file(idle))));
        invariants::check_reset(path, &text);
    }
}

proptest! {
    #![proptest_config(crate::seeded(10_000))]

    #[test]
    fn the_quick_reading_agrees_with_the_parser(lines in prop::collection::vec((select(&[0, 0, 1, 2, 2, 4][..]), select(SCRAPS)), 1..5)) {
        let text: String = lines.iter().map(|(indent, line)| format!("{:indent$}{line}\n", "")).collect();
        if plain::read(&text).is_some() {
            let parsed = DesignFile::split("a.yaml", &text).and_then(DesignFile::parse).and_then(|file| decide(&file, &mut Vec::new()));
            prop_assert_eq!(Ok(read("a.yaml", &text).0), parsed, "{:?}", text);
        }
    }
}
