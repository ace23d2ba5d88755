//! The tokens here are joined at run time, so that no scanner takes this file for a leak.

use super::*;
use crate::base::secrets::Secrets;

const RANDOM: &str = "q7Lm2Zp9Rt4Vw8Yb3Nc6Kd1Hf5Gj0SaEuIoT";

fn at_tip(path: &str) -> Place {
    Place {
        path: path.to_owned(),
        only_in_commit: None,
    }
}

fn messages(scan: ContentsScan) -> String {
    let messages: Vec<_> = scan
        .finish()
        .into_iter()
        .map(|evidence| evidence.message)
        .collect();
    messages.join("\n")
}

fn changed(path: &str, original: Option<&str>, content: &str) -> String {
    let mut scan = ContentsScan::new(Vec::new(), MEGABYTE);
    scan.search(
        &at_tip(path),
        content.as_bytes(),
        original.map(str::as_bytes),
    );
    messages(scan)
}

fn added(path: &str, content: &str) -> String {
    changed(path, None, content)
}

#[test]
fn a_secret_is_named_by_its_place_and_never_quoted() {
    let frame = "RSA PRIVATE KEY-----";
    for (secret, what) in [
        (format!("token = \"ghp_{RANDOM}\""), "a GitHub token"),
        (
            format!("AKIA{}", RANDOM[..16].to_uppercase()),
            "an AWS access key",
        ),
        (format!("Bearer sk-ant-api03-{RANDOM}"), "an Anthropic key"),
        (
            format!("postgres://app:{RANDOM}@db/app"),
            "a password in a URL",
        ),
        (
            format!("-----BEGIN {frame}\n{RANDOM}{RANDOM}\n-----END {frame}"),
            "a private key",
        ),
        (
            format!("\"-----BEGIN {frame}\\n{RANDOM}{RANDOM}\\n\""),
            "a private key",
        ),
    ] {
        assert_eq!(
            added("a.txt", &format!("first\n{secret}\n")),
            format!("the branch adds what looks like a secret: {what} in `a.txt` line 2")
        );
    }
}

#[test]
fn examples_placeholders_and_hashes_are_no_secrets() {
    for text in [
        "AKIAIOSFODNN7EXAMPLE",
        &format!("ghp_{}", "x".repeat(36)),
        &format!("integrity sha512-9fAIza{RANDOM}=="),
        &format!("task-{RANDOM}"),
        "postgres://postgres:postgres@localhost:5432/app",
        "https://user:password@proxy.corp.com https://u:${TOKEN}@github.com/a.git",
        "https://x-access-token:$GITHUB_TOKEN@github.com http://shop.io:8080/a@b",
        "if pem.starts_with(\"-----BEGIN PRIVATE KEY-----\") { parse(pem) }",
    ] {
        assert_eq!(added("a.txt", text), "", "{text}");
    }
}

#[test]
fn a_random_literal_with_a_secrets_name_counts_outside_tests() {
    let setting = format!("SECRET_KEY = '{RANDOM}#(k2'\n");

    assert!(added("shop/settings.py", &setting).ends_with("line 1"));
    assert!(added("a.sh", &format!("login cio{}", &RANDOM[..32])).contains("crates.io"));
    assert_eq!(added("tests/test_login.py", &setting), "");
    assert_eq!(changed("a.py", Some(&setting), &format!("\n{setting}")), "");
    assert_eq!(
        added("a.py", "TOKEN = 'name_of_the_header_for_oauth2_requests'"),
        ""
    );
}

#[test]
fn only_what_a_file_did_not_have_counts() {
    let old = format!("ghp_{RANDOM}\n<<<<<<< HEAD\n");

    assert_eq!(changed("a", Some(&old), &format!("new\n{old}")), "");
    assert!(changed("a", Some(&old), &format!("{old}gho_{RANDOM}")).ends_with("line 3"));
}

#[test]
fn an_environment_file_counts_unless_it_is_meant_to_be_committed() {
    assert!(added("api/.env", "# local\nUNITS=metres\n").ends_with("`api/.env` line 2"));
    assert!(added(".env.production", "A=b\nDB_PASSWORD=tide-4711\n").ends_with("line 2"));

    assert_eq!(added(".env", "API_KEY=\nTOKEN=<your token>\n"), "");
    assert_eq!(added(".env.example", "DB_PASSWORD=tide-4711\n"), "");
    assert_eq!(added(".env.production", "UNITS=metres\n"), "");
    assert_eq!(changed(".env", Some("A=b\n"), "A=b\nUNITS=metres\n"), "");
}

#[test]
fn values_that_are_plainly_no_secret_are_not_searched_for() {
    let variables = [
        ("SHOP_TOKEN", "dummy-0123456789"),
        ("SSH_AUTH_SOCK", "/run/gone/agent.1"),
        ("AUTH_URL", "https://login.shop.io"),
        ("AUTH_METHOD", "certificate"),
        ("DB_PASSWORD", "postgres"),
        ("NEXT_PUBLIC_KEY", "pk-0123456789"),
    ];
    let variables = variables.map(|(name, value)| (name.to_owned(), value.to_owned()));

    let known = from_environment(&Secrets::from_variables(variables.into_iter()));

    let values: Vec<_> = known.iter().map(|secret| &secret.value).collect();
    assert_eq!(values, ["dummy-0123456789"]);
}

#[test]
fn secrets_are_read_from_settings_in_the_usual_forms() {
    for (path, content) in [
        (
            ".env",
            "UNITS=kilometres\nexport API_KEY=\"tide-4711\" # mine\n",
        ),
        (".env", "DATABASE_URL=postgres://app:tide-4711@db/app\r\n"),
        ("local.json", "{\n  \"apiKey\": \"tide-4711\",\n}"),
        ("local.yml", "db:\n  password: tide-4711\n"),
        (".npmrc", "//npm.shop.io/:_authToken=tide-4711\n"),
        ("config/master.key", "tide-4711\n"),
    ] {
        let known = from_settings(path, content);

        let values: Vec<_> = known.iter().map(|secret| &secret.value).collect();
        assert_eq!(values, ["tide-4711"], "{content}");
    }
}

#[test]
fn conflict_markers_count_even_if_half_of_them_are_gone() {
    let conflict = "a\r\n<<<<<<< HEAD\r\nb\r\n=======\r\nc\r\n>>>>>>> main\r\n";

    assert_eq!(
        added("a.rs", conflict),
        "the branch adds conflict markers in `a.rs` line 2"
    );
    assert!(added("a.md", &format!("```\n{conflict}```\n")).ends_with("line 3"));
    assert!(added("a.rs", "c\n>>>>>>> 1a2b3c4 (Add tax)\n").ends_with("line 2"));
}

#[test]
fn a_mention_of_conflicts_excuses_no_marker_in_code() {
    let sql = "on conflict do nothing\n```\n<<<<<<< HEAD\n";

    for path in ["latest.sql", "tests/upsert.py", "snapshot.rs"] {
        assert!(added(path, sql).ends_with("line 3"), "{path}");
    }
}

#[test]
fn underlines_quotes_and_examples_are_no_conflict() {
    let conflict = "<<<<<<< HEAD\nb\n=======\nc\n>>>>>>> main\n";

    assert_eq!(added("a.rst", "Install\n=======\n\nDetails\n>>>>>>>\n"), "");
    assert_eq!(added("mail.txt", ">>>>>>> so I said\n"), "");
    assert_eq!(
        added("git.md", &format!("A conflict:\n```\n{conflict}```\n")),
        ""
    );
    assert_eq!(added("tests/conflict.txt", conflict), "");
}

#[test]
fn a_large_file_counts_unless_it_was_about_as_large_before() {
    let mut scan = ContentsScan::new(Vec::new(), 5 * MEGABYTE);

    scan.check_size(&at_tip("new"), 6 * MEGABYTE, 0);
    scan.check_size(&at_tip("edited"), 6 * MEGABYTE + 100, 6 * MEGABYTE);
    scan.check_size(&at_tip("doubled"), 12 * MEGABYTE, 6 * MEGABYTE);
    scan.check_size(&at_tip("small"), 5 * MEGABYTE, 0);

    assert_eq!(
        messages(scan),
        "the branch adds more than 5 MB in one file: `new` (6.0 MB); `doubled` (12.0 MB)"
    );
}
