//! A question parks only its item, and is asked once.

use rustix::process::Signal;
use serde_json::json;

use super::{ASKS, agent, assert_has, end_the_day, section};
use crate::scenario::{Scenario, headings, until};

/// A project in which each of these items has run, and asked its question.
fn with_questions(titles: &[&str]) -> Scenario {
    let s = Scenario::new();
    s.worker(ASKS).inbox(headings(titles)).fbatch(&["run"], 3);
    s
}

#[test]
fn one_question_from_several_items_outlasts_restarts_and_the_day_and_one_tick_answers_all() {
    let s = with_questions(&["Orders", "Plain", "Stock"]);
    s.fbatch(&["run"], 3);
    end_the_day(&s);
    s.inbox(s.pending() + &headings(&["Plain too"]))
        .fbatch(&["run"], 3);
    assert_eq!(s.runs().len(), 2);
    assert_eq!(s.started().len(), 4);
    assert_eq!(s.summary().matches("Which database?").count(), 1);
    assert_has(&section(&s, "Needs you"), &["Asked by: Orders; Stock"]);
    assert_has(
        &section(&s, "Earlier"),
        &["): 1 completed, 2 carried over · "],
    );

    s.tick("Postgres", "version 16");
    // `attempts` is 1, so these could not run again if asking had spent an attempt.
    s.fbatch(&["run"], 0);
    assert_eq!(s.completed(), ["Plain", "Plain too", "Orders", "Stock"]);

    for call in [4, 5] {
        assert_has(
            &s.input(call),
            &["Question: Which database?\nAnswer: Postgres: version 16\n"],
        );
    }
    assert_has(
        &s.summary(),
        &["Answered “Which database?” with: Postgres: version 16"],
    );
    assert_eq!(section(&s, "Needs you"), "");
    assert_eq!(section(&s, "Your notes"), "");
}

#[test]
fn one_question_about_several_files_is_asked_once() {
    let s = Scenario::new();
    s.worker(
        r#"case $input in *Answer:*) ;; *) echo '{"questions": [{"question": "Tabs?", "file": "a.c"},
        {"question": "tabs?", "file": "b.c"}]}' > "$FBATCH_RESULT";; esac"#,
    );
    s.inbox(headings(&["Style"])).fbatch(&["run"], 3);
    assert_eq!(s.summary().matches("### Question").count(), 1);
    assert_has(&s.summary(), &["`a.c`", "`b.c`"]);

    s.tick("Other", "no");
    s.fbatch(&["run"], 0);
    assert_eq!(s.input(1).matches("Answer: no").count(), 2);
}

#[test]
fn two_ticks_are_reported_and_not_guessed_at() {
    let s = with_questions(&["Orders"]);
    s.tick("SQLite", "");
    s.tick("Postgres", "");
    let stderr = s.fbatch(&["run"], 3).stderr;
    for text in [stderr, s.summary(), s.fbatch(&["summary"], 0).stdout] {
        assert_eq!(
            text.matches("More than one box is ticked: “SQLite” and “Postgres”")
                .count(),
            1,
            "{text}"
        );
    }
    assert_eq!(s.started().len(), 1);
    assert_eq!(s.summary().matches("- [x]").count(), 2);

    s.write(
        "ideas/summary.md",
        s.summary().replace("[x] Postgres", "[ ] Postgres"),
    )
    .fbatch(&["run"], 0);
    assert_has(&s.input(1), &["Answer: SQLite\n"]);
    assert!(!s.summary().contains("More than one"));
}

#[test]
fn a_box_with_another_sign_is_reported_unless_that_is_plainly_a_tick() {
    let s = with_questions(&["Orders"]);
    s.write(
        "ideas/summary.md",
        s.summary().replace("[ ] SQLite", "[y] SQLite"),
    )
    .fbatch(&["run"], 3);
    assert_has(
        &section(&s, "Needs you"),
        &["The box of “SQLite” holds `y`"],
    );

    s.write(
        "ideas/summary.md",
        s.summary().replace("[y] SQLite", "[✔\u{fe0f}] SQLite"),
    )
    .fbatch(&["run"], 0);
    assert_has(&s.input(1), &["Answer: SQLite\n"]);
}

#[test]
fn other_needs_both_a_tick_and_text() {
    let s = with_questions(&["Orders"]);
    let untouched = s.summary();
    s.tick("Other", "");
    s.fbatch(&["run"], 3);
    assert_has(&s.summary(), &["“Other” is ticked with no answer"]);

    s.write(
        "ideas/summary.md",
        untouched.replace("Other: ", "Other: flat *files* "),
    )
    .fbatch(&["run"], 3);
    assert_eq!(s.started().len(), 1);

    s.tick("Other: flat *files*", "");
    s.fbatch(&["run"], 0);
    assert_has(&s.input(1), &["Answer: flat *files*\n"]);
}

#[test]
fn a_half_made_tick_is_left_alone_until_it_has_settled() {
    let s = Scenario::new();
    s.configure(ASKS, "settle = \"1h\"", "");
    s.fbatch(&["add", "Orders"], 0);
    let mut watch = s.spawn(&["watch"]);
    until("the question", || {
        s.summary_or_empty().contains("- [ ] Other")
    });
    s.tick("Other", "");
    s.fbatch(&["add", "Plain"], 0);
    until("a later page", || {
        s.summary_or_empty().starts_with("# 1 completed")
    });
    assert!(s.summary().contains("- [x] Other"), "{}", s.summary());
    assert!(!s.summary().contains("unclear"), "{}", s.summary());

    watch.signal(Signal::TERM);
    watch.wait();
}

#[test]
fn an_old_tick_does_not_answer_the_same_question_when_it_comes_again() {
    let s = with_questions(&["Orders"]);
    s.tick("SQLite", "");
    let old_buffer = s.summary();
    s.fbatch(&["run"], 0);
    s.inbox(headings(&["Stock"])).fbatch(&["run"], 3);
    s.write("ideas/summary.md", old_buffer).fbatch(&["run"], 3);
    assert_eq!(s.started(), ["Orders", "Orders", "Stock"]);
    assert_has(&s.summary(), &["- [ ] SQLite"]);
}

#[test]
fn flags_answer_once() {
    let s = with_questions(&["Orders"]);
    assert_has(
        &s.fbatch(&["answer"], 0).stdout,
        &["Which database?", "asked by: Orders", "2) Postgres"],
    );
    assert_has(
        &s.fbatch(&["answer", "orders", "--option", "3"], 2).stderr,
        &["SQLite; Postgres"],
    );

    s.fbatch(&["answer", "orders", "--text", " "], 2);
    s.fbatch(
        &["answer", "orders", "--option", "2", "--text", "managed"],
        0,
    );
    assert_has(
        &s.fbatch(&["answer", "orders", "--option", "1"], 2).stderr,
        &["no open question"],
    );

    s.fbatch(&["run"], 0);
    assert_has(&s.input(1), &["Answer: Postgres: managed\n"]);
}

#[test]
fn an_agent_gets_the_answer_in_the_session_that_asked() {
    let s = Scenario::new();
    let question = json!({"finished": false, "questions": [{"question": "Which port?", "options": ["80", "443"]}]});
    agent(&s, &[question, json!({"finished": true})]);
    s.inbox(headings(&["Serve"])).fbatch(&["run"], 3);
    s.tick("443", "");
    s.fbatch(&["run"], 0);
    assert!(!s.read(s.trace.join("call.1")).contains("--resume"));
    assert_has(
        &s.read(s.trace.join("call.2")),
        &["--resume session-7", "Answer: 443"],
    );
}
