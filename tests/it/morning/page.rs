//! How the page reads: on a good night, a bad one, an empty one and a long one.

use std::path::Path;

use pulldown_cmark::{Event, Parser, Tag};
use regex_lite::Regex;

use super::{ASKS, WORKTREE, assert_has, end_the_day, section};
use crate::scenario::{Scenario, headings, until};

/// The summary without what differs from run to run.
pub fn redacted_summary(s: &Scenario) -> String {
    let redactions = [
        (r"\d{8}_\d{6}", "RUN"),
        (r"The run of [^.]*", "The run of DATE"),
        (r"\b\d\d:\d\d\b", "HH:MM"),
        (r"(?m)(^|[·|] )(\d+m \d\ds|\d+ms|[\d.]+s)\b", "${1}TIME"),
        (r" ?<!-- fbatch:.*-->", ""),
        (r"\b[0-9a-f]{12}\b", "ID"),
    ];

    let mut summary = s.summary();
    for (pattern, replacement) in redactions {
        let pattern = Regex::new(pattern).unwrap();
        summary = pattern.replace_all(&summary, replacement).into_owned();
    }
    summary
}

/// Asserts that every link of a page leads to a file, and returns how many there are.
#[track_caller]
fn assert_links_work(page: &Path) -> usize {
    let text = std::fs::read_to_string(page).unwrap();
    let mut count = 0;

    for event in Parser::new(&text) {
        if let Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) = event
            && &*dest_url != "#failed"
        {
            let path = page.with_file_name(percent_decode(&dest_url));
            assert!(path.exists(), "{page:?} has a dead link to {path:?}");
            count += 1;
        }
    }
    count
}

/// Decodes the `%20` escapes of ASCII characters.
fn percent_decode(url: &str) -> String {
    let escape = Regex::new("%([0-9A-F]{2})").unwrap();
    let decoded = escape.replace_all(url, |found: &regex_lite::Captures| {
        char::from(u8::from_str_radix(&found[1], 16).unwrap()).to_string()
    });
    decoded.into_owned()
}

#[test]
fn a_good_night() {
    let s = Scenario::new();
    let script = r#"case $FBATCH_TITLE in
        Fix*) echo fixed >> README.md; echo done
            echo '{"summary": "The map is fixed.", "cost_usd": 0.4, "lessons": ["North is up."]}' \
                > "$FBATCH_RESULT";;
        Draw*) echo 'Three charts, by month.'; echo 1 > "$FBATCH_OUT/chart (1) #2.txt";;
        Flaky*) [ "$FBATCH_ATTEMPT" = 2 ] || { echo 'connection reset' >&2; exit 1; };;
        esac"#;
    s.configure(
        script,
        "attempts = 2",
        &format!("{WORKTREE}\ncheck = [\"test\", \"-e\", \"README.md\"]"),
    );
    s.inbox(headings(&[
        "Fix the map",
        "Draw the tides",
        "Flaky download",
    ]))
    .fbatch(&["run"], 0);

    insta::assert_snapshot!(redacted_summary(&s));
    assert!(assert_links_work(&s.root.join("ideas/summary.md")) >= 5);
    assert!(assert_links_work(&s.runs()[0].join("summary.md")) >= 5);
    assert_has(&s.git(&["ls-files"]), &["timeline.svg"]);
    assert_has(
        &s.fbatch(&["show", "fix-the-map"], 0).stdout.to_lowercase(),
        &["cpu", "mib"],
    );
}

#[test]
fn a_bad_night() {
    let s = Scenario::new();
    let script = format!(
        r#"case $FBATCH_TITLE in
        Crash*) printf 'reading\nrow %s is empty\n' "$FBATCH_ATTEMPT" >&2; exit 4;;
        Unsound*) touch bad;;
        Storage) {ASKS};;
        Costly*) echo '{{"cost_usd": 3}}' > "$FBATCH_RESULT";;
        esac"#
    );
    let check = s.program(
        "check",
        "[ ! -e bad ] || { rm bad; echo '2 tests failed'; exit 1; }",
    );
    s.configure(
        &script,
        "attempts = 2\nbudget_usd = 2",
        &format!("check = [{:?}]", check.file_name().unwrap()),
    );
    s.inbox(
        "- [ ] Crash early\n  id: crash\n- [ ] Follow up\n  after: crash\n- [ ] Unsound fix\n\
         - [ ] Storage\n- [ ] Misspelt\n  timeout: soon\n- [ ] Costly survey\n- [ ] Too late\n",
    );
    s.fbatch(&["run"], 1);

    insta::assert_snapshot!(redacted_summary(&s));
    assert_links_work(&s.root.join("ideas/summary.md"));

    let head = s.git(&["rev-parse", "HEAD"]);
    s.fbatch(&["run"], 1);
    assert_eq!(s.git(&["rev-parse", "HEAD"]), head);
    assert_eq!(s.git(&["diff", "HEAD"]), "");
}

#[test]
fn an_empty_night() {
    let s = Scenario::new();
    s.worker("").inbox("").fbatch(&["run"], 0);

    insta::assert_snapshot!(redacted_summary(&s));
    assert_eq!(assert_links_work(&s.root.join("ideas/summary.md")), 1);
    assert_has(
        &s.fbatch(&["summary", "--html"], 0).stdout,
        &["<h1>Nothing has run</h1>"],
    );
}

#[test]
fn two_hundred_items_take_few_lines_each_and_the_failure_is_not_buried() {
    let s = Scenario::new();
    s.configure(
        r#"echo "did $FBATCH_TITLE"; [ "$FBATCH_TITLE" != 'Item 77' ]"#,
        "concurrency = 4",
        "",
    );
    s.inbox(
        (0..200)
            .map(|n| format!("- [ ] Item {n}\n"))
            .collect::<String>(),
    )
    .fbatch(&["run"], 1);

    let summary = s.summary();
    assert!(
        summary.starts_with("# 199 completed, 1 failed"),
        "{summary}"
    );
    assert_eq!(section(&s, "Completed").lines().count(), 4 * 199 - 1);
    assert_has(
        &summary.lines().take(8).collect::<String>(),
        &["| Item 77 ", "| [failed](#failed) |"],
    );
    assert_has(&summary, &["\nNot in the table: 160 completed.\n"]);
    assert!(assert_links_work(&s.root.join("ideas/summary.md")) > 200);
    assert!(s.run_file("timeline.svg").contains("200 attempts in "));
}

#[test]
fn earlier_links_to_the_last_seven_runs() {
    let s = Scenario::new();
    s.worker("echo done");

    for night in 0..9 {
        s.inbox(format!("- [ ] Night {night}\n"))
            .fbatch(&["run"], 0);
        end_the_day(&s);
    }

    let earlier = section(&s, "Earlier");
    let runs = s.runs();
    let lines: Vec<_> = earlier
        .lines()
        .filter(|line| line.starts_with("- ["))
        .collect();
    assert_eq!(lines.len(), 7);

    for (line, run) in lines.iter().zip(runs.iter().rev().skip(1)) {
        assert_has(
            line,
            &[run.file_name().unwrap().to_str().unwrap(), "): 1 completed"],
        );
        assert_links_work(&run.join("summary.md"));
    }

    assert_links_work(&s.root.join("ideas/summary.md"));
}

#[test]
#[cfg(target_os = "linux")]
fn waits_and_restarts_are_listed_and_drawn() {
    let s = Scenario::new();
    s.worker(
        r#"[ -e "$T/waited" ] || { touch "$T/waited"; echo 'over the limit' >&2
            echo '{"retry_after_s": 3600}' > "$FBATCH_RESULT"; exit 75; }
        hold go"#,
    );
    s.inbox(headings(&["Long"]));
    let first = s.spawn(&["run"]);
    until("the pause", || first.stderr().contains("is paused until"));
    s.fbatch(&["resume"], 0);
    until("the second attempt", || {
        s.started().len() == 2
            && s.read_or_empty(s.runs()[0].join("timeline.svg"))
                .contains("> running<")
    });
    s.power_cut();
    s.release("go");
    s.fbatch(&["run"], 0);

    let events = [
        "Worker test was paused until",
        "over the limit",
        "fbatch was restarted",
        "power cut, and was repeated",
    ];
    assert_has(&section(&s, "Cost and time"), &events);
    assert_has(
        &s.run_file("timeline.svg"),
        &[
            ">slot 1<",
            ">waits<",
            "> waiting<",
            "> cut short<",
            "> succeeded<",
        ],
    );
}

#[test]
fn the_delay_before_another_attempt_is_drawn_as_a_wait() {
    let s = Scenario::new();
    s.configure("exit 1", "attempts = 2\nretry_delay = \"1s\"", "")
        .inbox(headings(&["Kiln"]))
        .fbatch(&["run"], 1);

    assert_has(
        &s.run_file("timeline.svg"),
        &[
            "2 attempts in 1 slot",
            "<title>Kiln: waiting, ",
            "> failed<",
        ],
    );
}

#[test]
fn the_example_in_the_manual_has_no_dead_link() {
    let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/example/summary.md");
    assert!(assert_links_work(&example) > 3);
}
