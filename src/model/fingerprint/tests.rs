use proptest::prelude::*;

use super::*;

#[test]
fn markup_and_markers_do_not_count() {
    for (one, other) in [
        ("Do *not* touch the API", "Do _not_ touch\nthe API"),
        ("See __init__.py", "See **init**.py"),
        ("a_b [[c]] &copy; 2 * 3", "a\\_b \\[[c]\\] © 2 \\* 3"),
        ("One  \ntwo", "One\\\ntwo"),
        ("T\n+ a\n    1) b\n    2) c", "T\n\n- a\n\n  1. b\n  1. c"),
        ("T\n\nSub\n---\ntext\n***", "T\n\n## Sub\n\ntext\n\n______"),
        ("T\n~~~sh\nls  *\n~~~", "T\n\n````sh\nls  *\n````"),
        ("T\n\n    a  b", "T\n\n```\na  b\n```"),
        (
            "T\n\na|b\n-|:-:\n1|2",
            "T\n\n| a | b |\n|---|:-:|\n| 1 | 2 |",
        ),
        ("At http://a.b/c_d, ok", "At <http://a.b/c_d>, ok"),
        ("[a](<b> 'c')", "[a][r]\n\n[r]: b \"c\""),
        ("T\n> a\nb", "T\n\n> a b"),
        ("Fix it.\nNow", "Fix it\nNow"),
        ("地図に潮汐を", "地図に\n潮汐を"),
        ("T a - b in 1999. C:\\d", "T a\n\\- b in\n1999\\. C:\\\\d"),
        ("T\n- [X] a", "T\n- [x] a"),
        ("Sweep", "Sweep ^abc123"),
        ("Sweep ^abc123", "Sweep ^def456"),
        ("Sweep", "Sweep ^my-block"),
        ("Sweep\nit", "Sweep ^id-good-3\nit"),
        ("T\n- `a`\n- b", "T\n- `a` ^first\n- b"),
        ("Find ^import now", "Find ^import now ^note"),
        ("Find ^import now", "Find ^import\nnow"),
        ("Sweep\nid:: a\nit", "Sweep id:: a it"),
        ("T\na|b\n-|-\n1|2", "T\n| a | b |\n|---|---|\n| 1 | 2 |"),
        ("T\n\n[//]: # (a)\n\n* b", "T\n\n[//]: <#> \"a\"\n\n- b"),
        ("Sweep", "Sweep ➕ 2026-01-02 🆔 x1y2z3"),
        ("Sweep", "Sweep [created:: 2026-01-02]  [id:: x1y2z3]"),
        ("Sweep\nit", "Sweep\nid:: 6650-aa\ncollapsed:: true\nit"),
        ("T\n\n- a", "T <!-- x -->\n\n<!-- prettier-ignore -->\n- a"),
    ] {
        let [first, second] = [one, other].map(Fingerprint::of_markdown);
        assert!(
            first.matches(second) && second.matches(first),
            "{one:?} and {other:?}"
        );
    }
}

#[test]
fn words_code_and_targets_count() {
    for (one, other) in [
        ("Do touch", "Do not touch"),
        ("Log in", "Login"),
        ("Paint it", "paint it"),
        ("Run `a*b*`", "Run `a_b_`"),
        ("Run `a b`", "Run `a  b`"),
        ("T\n```sh\nrm a b\n```", "T\n```sh\nrm a\nb\n```"),
        ("T\n```sh\n a\n```", "T\n```sh\na\n```"),
        ("T\n```sh\na\n```", "T\n```text\na\n```"),
        ("T\n```\n<!-- a -->\n```", "T\n```\n<!-- b -->\n```"),
        ("[a](b)", "[a](c)"),
        ("![a](b)", "![a](c)"),
        ("T\n- a\n- b", "T\n- a\n  - b"),
        ("Use ^18", "Use ^19"),
        ("Find ^import", "Find ^export"),
        ("Match ^2024-01", "Match ^2025-07"),
        ("Match ^202401", "Match ^202507"),
        ("Find ^import now", "Find now"),
        ("Find ^import `now`", "Find `now`"),
        ("Add a ➕ button", "Add a ➕ shortcut"),
        ("Add a 🆔 badge", "Add a 🆔 field"),
        ("Set id:: a", "Set"),
        ("Compute x - y", "Compute x y"),
        ("git checkout -- main", "git checkout main"),
        ("Pipe ls | wc", "Pipe ls wc"),
        ("ls | wc\n\na|b\n-|-", "ls wc\n\na|b\n-|-"),
        ("T\n\na|b\n-|-\n1|2|3", "T\n\na|b\n-|-\n1|2|4"),
        ("T\n\na|b\n-|-\nx - y|2", "T\n\na|b\n-|-\nx y|2"),
        ("T\n\n[spec]: a/v1", "T\n\n[spec]: a/v2"),
        ("T\n\n[//]: # (a)", "T\n\n[//]: # (a)\n[//]: # (b)"),
        ("T\n- a\n\n  [b]: c\n- d", "T\n- a\n- d"),
        ("Find foo.bar", "Find foo\\.bar"),
        ("Open C:\\proj.cache", "Open C:\\proj\\.cache"),
        ("Find a|b (c)", "Find a\\|b (c)"),
        ("Set x = 5", "Set x = 5!"),
        ("Press [X]", "Press [x]"),
        ("Go to .", "Go to .."),
        ("Due 📅 2026-01-02", "Due 📅 2026-01-03"),
        ("T\n\n<div>a</div>", "T\n\n<div>b</div>"),
    ] {
        let [first, second] = [one, other].map(Fingerprint::of_markdown);
        assert!(
            !first.matches(second) && !second.matches(first),
            "{one:?} and {other:?}"
        );
    }
}

proptest! {
    #![proptest_config(crate::seeded(500))]

    #[test]
    fn plain_text_is_read_as_the_parser_reads_it(text in "([a-cé地][a1 \t.:!#>~=^)\\]-]{0,8}\n{1,2}){1,4}") {
        prop_assert!(is_plain(&text));
        prop_assert_eq!(Fingerprint::of_content(&Content::parse(&text)), Fingerprint::of_markdown(&text));
    }

    #[test]
    fn changing_any_word_or_symbol_changes_it(
        mut words in prop::collection::vec(word(), 1..8),
        position in any::<prop::sample::Index>(),
        replacement in word(),
        (before, after) in prop::sample::select(&SURROUNDINGS[..]),
    ) {
        let fingerprint = |words: &[String]| Fingerprint::of_markdown(&format!("{before}{}{after}", words.join(" ")));
        let original = fingerprint(&words);
        let position = position.index(words.len());
        prop_assume!(words[position] != replacement);

        words[position] = replacement;

        prop_assert!(!original.matches(fingerprint(&words)));
    }
}

/// What may stand before and after some words.
const SURROUNDINGS: [(&str, &str); 7] = [
    ("Title ", ""),
    ("Title *a* ", " b\nc"),
    ("Title `", "`"),
    ("Title\n- a ", "\n- b"),
    ("Title\n> a ", ""),
    ("Title\n\na|b\n-|-\n\nc ", ""),
    ("Title\n\n[//]: # (a)\n[//]: # (", ")"),
];

fn word() -> impl Strategy<Value = String> {
    r"[a-z]{1,6}|[0-9]{1,4}|\^[a-z0-9-]{1,5}|[-:|+=#~^!.?/&%$@*_]|--|➕|🆔|id::|collapsed::|地"
}
