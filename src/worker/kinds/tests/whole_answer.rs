//! An answer that spans several messages, and one that ends at a cap.

use super::*;

fn says(text: &str) -> Value {
    json!({"type": "assistant", "message": {"content": [{"type": "text", "text": text}]}})
}

fn runs_command() -> Value {
    json!({"type": "assistant", "message": {"content": [{"type": "tool_use", "name": "Bash",
        "id": "t1"}]}})
}

fn judge(events: &[Value]) -> Conclusion {
    TestCall::of(Kind::Claude).judge(events)
}

#[test]
fn remarks_on_the_way_are_kept_apart_from_the_answer() {
    let events = [
        says("Let me look."),
        runs_command(),
        says("It is 42."),
        result("It is 42.", json!({})),
    ];
    assert_eq!(judge(&events).answer, "It is 42.\n");
    assert_eq!(judge(&events).remarks, "Let me look.\n");
}

#[test]
fn an_answer_before_a_tool_call_is_kept_if_it_is_long_or_the_only_one() {
    let long = "A finding. ".repeat(60);
    let events = [says(&long), runs_command(), result("See above.", json!({}))];
    assert_eq!(
        judge(&events).answer,
        format!("{}\n\nSee above.\n", long.trim_end())
    );

    let report = with_report("", json!({"summary": "Short."}));
    let events = [
        says("It is 42."),
        runs_command(),
        result(&report, json!({})),
    ];
    assert_eq!(judge(&events).answer, "It is 42.\n");
}

#[test]
fn a_later_report_has_the_last_word_and_drops_no_question_or_lesson() {
    let first = json!({"finished": false, "summary": "Stuck.", "lessons": ["a"],
        "questions": ["Which bank?"]});
    let second = json!({"finished": true, "summary": "Linted.", "lessons": ["a", "b"],
        "questions": []});

    let conclusion = judge(&[
        says(&with_report("The analysis.", first)),
        runs_command(),
        result(
            &with_report("The analysis. It is linted.", second),
            json!({}),
        ),
    ]);

    assert_eq!(conclusion.answer, "The analysis. It is linted.\n");
    assert_eq!(conclusion.report.summary, "Linted.");
    assert_eq!(conclusion.report.lessons, ["a", "b"]);
    assert_eq!(conclusion.report.questions[0].question, "Which bank?");
}

#[test]
fn an_earlier_report_of_unfinished_work_stands_until_another_replaces_it() {
    let unfinished = says(&with_report("No database.", json!({"finished": false})));
    let verdict_after = |last: &str| judge(&[unfinished.clone(), result(last, json!({}))]).verdict;

    assert_eq!(classify(&verdict_after("The linter passes.")), "failed");
    assert_eq!(
        verdict_after(&with_report("Found it.", json!({"finished": true}))),
        Verdict::Succeeded
    );
}

#[test]
fn a_question_in_broken_json_stands_until_a_later_report_asks() {
    for questions in [r#"[{"question": "Use "A" or B?"}]"#, r#"["Use "A" or B?"]"#] {
        let broken = says(&format!(
            "```fbatch-report\n{{\"questions\": {questions}}}\n```"
        ));
        let verdict_after = |questions: Value| {
            let last = with_report("Linted.", json!({"finished": true, "questions": questions}));
            judge(&[broken.clone(), result(&last, json!({}))]).verdict
        };

        assert_eq!(classify(&verdict_after(json!([]))), "failed");
        assert_eq!(verdict_after(json!(["Use A or B?"])), Verdict::Succeeded);
    }
}

#[test]
fn every_long_part_of_an_answer_is_kept() {
    let (first, second) = ("a".repeat(3000), "b".repeat(2500));
    let conclusion = judge(&[
        says(&first),
        runs_command(),
        says(&second),
        runs_command(),
        result("Both parts are above.", json!({})),
    ]);

    assert_eq!(
        conclusion.answer,
        format!("{first}\n\n{second}\n\nBoth parts are above.\n")
    );
}

#[test]
fn a_subagents_message_and_a_withdrawn_one_are_left_out() {
    let asks = with_report("Hm.", json!({"questions": ["Which bank?"]}));
    let conclusion = judge(&[
        with_fields(says(&asks), json!({"parent_tool_use_id": "t1"})),
        with_fields(says("A false start."), json!({"uuid": "m1"})),
        with_fields(says("It is 42."), json!({"supersedes": ["m1"]})),
        result("It is 42.", json!({})),
    ]);

    assert_eq!(conclusion.answer, "It is 42.\n");
    assert_eq!(conclusion.report, Report::default());
}

#[test]
fn only_work_that_had_ended_is_done_at_a_cap() {
    let done = says(&with_report("Done.", json!({"finished": true})));
    let stuck = says(&with_report("No.", json!({"finished": false})));
    let asks = says(&with_report("Hm.", json!({"questions": ["Which bank?"]})));
    let cases = [
        (vec![done.clone()], "end_turn", true),
        (vec![says("It is 42.")], "end_turn", true),
        (vec![asks, runs_command()], "tool_use", true),
        (vec![done.clone(), runs_command()], "tool_use", false),
        (
            vec![done.clone(), runs_command(), says(" ")],
            "tool_use",
            false,
        ),
        (
            vec![done.clone(), runs_command(), says("Three fail. Let me")],
            "tool_use",
            false,
        ),
        (
            vec![done.clone(), runs_command(), says("Three fail. Let me")],
            "max_tokens",
            false,
        ),
        (vec![runs_command(), done], "tool_use", true),
        (vec![says("The first ha")], "max_tokens", false),
        (vec![stuck], "end_turn", false),
        (vec![], "end_turn", false),
    ];

    for (subtype, otherwise) in [
        ("error_max_budget_usd", "overbudget"),
        ("error_max_turns", "failed"),
    ] {
        for (mut events, stop_reason, is_done) in cases.clone() {
            events.push(
                json!({"type": "result", "subtype": subtype, "is_error": true,
                "stop_reason": stop_reason}),
            );
            let expected = if is_done { "succeeded" } else { otherwise };
            assert_eq!(classify(&judge(&events).verdict), expected, "{events:?}");
        }
    }
}
