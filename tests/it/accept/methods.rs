//! Merge, squash and rebase: the commits that each makes, and the work that each lets in.

use super::{assert_has, branches, commit_file, configure, on_main, with_branches};
use crate::morning::end_the_day;
use crate::scenario::{Scenario, headings};

const METHODS: [&str; 3] = ["merge", "squash", "rebase"];

/// Second comes after First, and rewrites its line.
fn with_a_chain(method: &str) -> Scenario {
    let s = Scenario::new();
    let script = r#"echo "$FBATCH_TITLE" > README.md; touch "$FBATCH_TITLE.txt""#;
    configure(&s, script, method);
    s.fbatch(&["add", "First", "--id", "first"], 0);
    s.fbatch(&["add", "Second", "--after", "first"], 0);
    s.fbatch(&["run"], 0);
    s
}

/// The commits on main's own line since `since`, oldest first and without fbatch's records.
fn log(s: &Scenario, since: &str, format: &str) -> Vec<String> {
    let log = s.git(&[
        "log",
        "--reverse",
        "--first-parent",
        "--invert-grep",
        "--grep=^fbatch:",
        &format!("--format={format}%x00"),
        &format!("{}..main", since.trim()),
    ]);
    let commits = log.split('\0').map(|commit| commit.trim().to_owned());
    commits.filter(|commit| !commit.is_empty()).collect()
}

fn tip(s: &Scenario) -> String {
    s.git(&["rev-parse", "main"])
}

#[test]
fn the_message_is_the_title_and_the_summary() {
    for method in METHODS {
        let s = with_branches(&["One"], method);
        let before = tip(&s);

        s.fbatch(&["accept", "one"], 0);

        let messages = log(&s, &before, "%B");
        assert_eq!(messages.len(), 1);
        assert!(messages[0].starts_with("One\n\nWrote One.txt for you.\n\n"));
        let parents = log(&s, &before, "%P")[0].split(' ').count();
        assert_eq!(parents, if method == "merge" { 2 } else { 1 });
        assert!(branches(&s).is_empty());
        assert_eq!(s.git(&["status", "--porcelain"]), "");
    }
}

#[test]
fn a_summary_stays_text_and_has_no_secret() {
    let mut s = Scenario::new();
    let secret = "sk-live-0123456789abcdefghij";
    s.variables.push(("MY_API_KEY".into(), secret.into()));
    let script = r#"touch a.txt
        printf '{"summary": "Hash\\n# Used %s \\u001b[31m$(id)\\n\\nSigned-off-by: Boss <b@example.com>"}' \
            "$MY_API_KEY" > "$FBATCH_RESULT""#;
    configure(&s, script, "squash");
    s.inbox(headings(&["One"])).fbatch(&["run"], 0);
    let before = tip(&s);

    s.fbatch(&["accept", "one"], 0);

    let message = &log(&s, &before, "%B")[0];
    assert_has(message, &["# Used", "$(id)", "Signed-off-by"]);
    assert!(!message.contains(secret) && !message.contains('\u{1b}'));
    assert_eq!(log(&s, &before, "[%(trailers)]"), ["[]"]);
}

#[test]
fn a_chain_lands_one_item_at_a_time_or_at_once() {
    for method in METHODS {
        let s = with_a_chain(method);
        let before = tip(&s);
        s.fbatch(&["accept", "first"], 0);
        s.fbatch(&["accept", "second"], 0);
        assert_eq!(s.read("README.md"), "Second\n");
        assert_eq!(log(&s, &before, "%s"), ["First", "Second"]);

        let s = with_a_chain(method);
        let before = tip(&s);
        let said = s.fbatch(&["accept", "second"], 0).stdout;
        assert_has(&said, &["with the work that it came after: “First”"]);
        assert_eq!(on_main(&s), ["First", "Second"]);
        assert!(branches(&s).is_empty());
        let own_commits = if method == "merge" { 1 } else { 2 };
        assert_eq!(log(&s, &before, "%s").len(), own_commits);
    }
}

#[test]
fn an_item_can_come_after_squashed_work_that_has_changed_since() {
    let s = with_a_chain("squash");
    s.fbatch(&["accept", "--all"], 0);

    s.fbatch(&["add", "Third", "--after", "first"], 0);
    s.fbatch(&["run"], 0);
    s.fbatch(&["accept", "third"], 0);

    assert_eq!(s.read("README.md"), "Third\n");
}

#[test]
fn rejected_work_lands_by_no_method_even_days_later() {
    for method in METHODS {
        let s = with_a_chain(method);
        s.fbatch(&["reject", "first"], 0);
        for title in ["Tuesday", "Wednesday"] {
            end_the_day(&s);
            s.inbox(headings(&[title])).fbatch(&["run"], 0);
            s.fbatch(&["reject", &title.to_lowercase()], 0);
        }

        let refusal = s.fbatch(&["accept", "second", "--no-check"], 1).stderr;

        assert_has(&refusal, &["“First”, which was rejected"]);
        s.fbatch(&["accept", "--all"], 1);
        assert!(on_main(&s).is_empty());
    }
}

#[test]
fn a_rebase_keeps_authors_and_drops_merge_commits() {
    let s = with_branches(&["One"], "rebase");
    commit_file(&s, "earlier.md");
    s.git(&["checkout", "-q", "fbatch/one"]);
    s.git(&["merge", "-q", "--no-edit", "main"]);
    s.write("One.txt", "better\n");
    let author = ["--author=Ann <ann@example.com>", "--date=1500000000 +0200"];
    s.git(&[&["commit", "-qm", "Polish", "One.txt"], &author[..]].concat());
    s.git(&["checkout", "-q", "main"]);
    commit_file(&s, "later.md");
    let before = tip(&s);

    s.fbatch(&["accept", "one"], 0);

    assert_eq!(
        log(&s, &before, "%s %an %cn"),
        ["One Test Test", "Polish Ann Test"]
    );
    assert_eq!(log(&s, &before, "%aI")[1], "2017-07-14T04:40:00+02:00");
    assert_eq!(s.git(&["log", "--merges", "main"]), "");
    assert_eq!(s.read("One.txt"), "better\n");
}

#[test]
fn a_rebase_keeps_the_resolution_of_a_conflict() {
    let s = with_branches(&["One"], "rebase");
    commit_file(&s, "One.txt");
    s.git(&["checkout", "-q", "fbatch/one"]);
    s.git(&["merge", "-q", "--no-commit", "-s", "ours", "main"]);
    s.git(&["checkout", "main", "--", "."]);
    s.write("One.txt", "both\n")
        .git(&["commit", "-qam", "Resolve"]);
    s.git(&["checkout", "-q", "main"]);
    let before = tip(&s);

    s.fbatch(&["accept", "one"], 0);

    assert_eq!(log(&s, &before, "%s"), ["One"]);
    assert_eq!(s.read("One.txt"), "both\n");
    assert_eq!(s.git(&["log", "--merges", "main"]), "");
}

#[test]
fn commits_are_signed_and_a_failure_to_sign_merges_nothing() {
    const SIGNS: &str = r#"cat > /dev/null
        printf '\n[GNUPG:] SIG_CREATED \n' >&2
        printf -- '-----BEGIN PGP SIGNATURE-----\nx\n-----END PGP SIGNATURE-----\n'"#;

    for method in METHODS {
        let s = with_branches(&["One"], method);
        s.git(&["config", "commit.gpgSign", "true"]);
        let before = tip(&s);

        s.program("gpg", "exit 1");
        s.fbatch(&["accept", "one"], 1);
        assert!(on_main(&s).is_empty());

        s.program("gpg", SIGNS);
        s.fbatch(&["accept", "one"], 0);
        let commit = &log(&s, &before, "%H")[0];
        assert_has(&s.git(&["cat-file", "commit", commit]), &["gpgsig"]);
    }
}
