//! Each mistake in a configuration gets its line and its fix, and the manual has every key.

use std::fs;

use proptest::prelude::*;

use super::{find_root, load, parse};
use crate::model::config::*;

const MANUAL: &str = include_str!("../../../docs/configuration.md");

fn assert_refused(cases: &[(&str, usize, &str)]) {
    for (text, line, expected) in cases {
        let error = parse(text).unwrap_err();
        assert_eq!(error.line, *line, "{text:?}: {error}");
        assert!(error.to_string().contains(expected), "{text:?}: {error}");
        assert!(error.source_line.is_some(), "{text:?}");
    }
}

#[test]
fn text_that_is_not_toml() {
    assert_refused(&[
        ("\ntimeout = “4h”\n", 2, "curly quote"),
        ("timeout = \"4h”\n", 1, "curly quote"),
        (
            "\u{feff}# é\r\nconcurrency\u{a0}= 3\r\n",
            2,
            "non-breaking space",
        ),
        ("timeout = 4h\n", 1, "timeout = \"4h\""),
        ("keep_awake = True\n", 1, "write true or false"),
        ("inbox = \"a\n", 1, "close the quotes"),
        ("attempts = 1\nattempts = 2\n", 2, "only one"),
        ("inbox = \"a\\x\"\n", 1, "double each backslash"),
        ("budget_usd = $5\n", 1, "plain number"),
        ("```toml\nattempts = 1\n```\n", 1, "markdown fence"),
        ("<<<<<<< HEAD\n", 1, "conflict marker"),
        ("designs = [\"a\",\n\n", 1, "key = [\"a\", \"b\"]"),
    ]);
}

#[test]
fn keys_and_values_that_do_not_exist() {
    assert_refused(&[
        ("\nconcurency = 3\n", 2, "did you mean `concurrency`?"),
        (
            "[workers.a]\ncomand = []\n",
            2,
            "`comand` in [workers.a]; did you mean `command`?",
        ),
        ("[git]\n\nsettle = \"1s\"\n", 3, "top-level key"),
        ("command = [\"x\"]\n", 1, "under [workers.NAME]"),
        ("[worker.a]\ncommand = [\"x\"]\n", 1, "[workers.NAME]"),
        ("[workers]\ncommand = \"x\"\n", 2, "[workers.NAME]"),
        ("[workers]\ncommand = [\"x\"]\n", 2, "[workers.NAME]"),
        (
            "[workers.a]\ncommand = \"do 'it now'\"\n",
            2,
            r#"command = ["do", "it now"]"#,
        ),
        (
            "[workers.a]\ncheck = \"a && b\"\n",
            2,
            r#"check = ["sh", "-c", "a && b"]"#,
        ),
        (
            "[workers.a]\nkind = \"Claude\"\n",
            2,
            "did you mean \"claude\"?",
        ),
        (
            "concurrency = \"3\"\n",
            1,
            "`concurrency` takes a whole number",
        ),
        ("concurrency = -1\n", 1, "whole number"),
        ("timeout = 30\n", 1, "like \"90s\""),
        ("timeout = \"soon\"\n", 1, "not a duration"),
        ("designs = [\n\"a\",\n3]\n", 3, "`designs` takes text"),
        ("[workers]\nkind = [\"shell\"]\n", 2, "[workers.NAME]"),
        ("git = true\n", 1, "write [git]"),
    ]);
}

#[test]
fn settings_that_cannot_work() {
    assert_refused(&[
        (
            "\nworker = \"mien\"\n[workers.mine]\nkind = \"shell\"\n",
            2,
            "did you mean \"mine\"?",
        ),
        (
            "worker = \"MINE\"\n[workers.mine]\nkind = \"shell\"\n",
            1,
            "did you mean \"mine\"?",
        ),
        ("worker = \"\"\n", 1, "is empty"),
        ("\n[workers.a]\n", 2, "`command` is needed"),
        (
            "[workers.a]\nkind = \"shell\"\nfallback = \"b\"\n",
            3,
            "not a worker",
        ),
        (
            "[workers]\na = {kind = \"shell\", fallback = \"b\"}\nb = {kind = \"shell\", fallback = \"a\"}\n",
            2,
            "a -> b -> a",
        ),
        (
            "[workers.a]\nkind = \"openai\"\nmodel = \"m\"\n",
            1,
            "`url` is needed",
        ),
        (
            "[workers.a]\nkind = \"openai\"\nurl = \"http://localhost/v1\"\n",
            1,
            "`model` is needed",
        ),
        (
            "[workers.a]\ncommand = [\"x\"]\nmodel = \"m\"\n",
            3,
            "means nothing",
        ),
        (
            "[workers.a]\nkind = \"claude\"\nmerge = \"auto\"\n",
            3,
            "needs a `check`",
        ),
        (
            "[workers.a]\nkind = \"shell\"\ncheck = [\"x\"]\nmerge = \"auto\"\n",
            4,
            "needs a worktree",
        ),
        ("\nconcurrency = 0\n", 2, "limit of 1024"),
        ("attempts = 1001\n", 1, "limit of 1000"),
        ("timeout = \"0s\"\n", 1, "above zero"),
        ("budget_usd = nan\n", 1, "finite"),
        ("item_budget_usd = -1\n", 1, "zero or more"),
        ("inbox = \"../x.md\"\n", 1, "inside the project"),
        ("inbox = \"ideas/summary.md\"\n", 1, "something else"),
        ("designs = [\"/x/*.md\"]\n", 1, "inside the project"),
        ("designs = [\"a/{b\"]\n", 1, "bad glob"),
    ]);
}

#[test]
fn a_project_is_found_from_below_however_its_file_was_saved() {
    let root = tempfile::tempdir().unwrap();
    let below = root.path().join("a/b");
    assert_eq!(load(root.path()).unwrap(), Config::default());
    let text = "\u{feff}# “fine”\u{a0}here\r\nconcurrency = 7\r\n";
    for bytes in [
        text.as_bytes().to_vec(),
        text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ] {
        fs::write(root.path().join(FILE_NAME), bytes).unwrap();
        assert_eq!(
            load(&find_root(&below)).unwrap(),
            Config {
                concurrency: 7,
                ..Config::default()
            }
        );
    }
}

#[test]
fn the_manual_has_every_key_and_valid_examples() {
    let tables = [
        serde_json::to_value(Config::default()),
        serde_json::to_value(Worker::default()),
        serde_json::to_value(Git::default()),
        serde_json::to_value(Disk::default()),
    ];
    for table in tables {
        for key in table.unwrap().as_object().unwrap().keys() {
            assert!(
                MANUAL.contains(&format!("| `{key}` |")) || MANUAL.contains(&format!("`[{key}")),
                "{key}"
            );
        }
    }
    for example in MANUAL.split("```toml\n").skip(1) {
        parse(example.split_once("```").unwrap().0).unwrap();
    }
}

proptest! {
    #![proptest_config(crate::seeded(512))]

    #[test]
    fn any_error_is_on_a_line_of_the_file(text in "(\\[workers.a\\]|kind|git|designs| = |[\"'\\[\\]{}#.,1é“\r\n\u{a0}]){1,12}") {
        if let Err(error) = parse(&text) {
            prop_assert!((1..=text.lines().count()).contains(&error.line));
            prop_assert!(!error.help.is_empty());
        }
    }
}
