//! The report in an answer.

use super::*;
use crate::model::stored::{Change, Question};

fn judge(text: &str) -> Conclusion {
    TestCall::of(Kind::Claude).judge(&[result(text, json!({}))])
}

#[test]
fn the_report_is_taken_out_and_the_answer_is_kept_whole() {
    let answer = "    indented\n\n```json\n{\"summary\": \"data\"}\n```";
    let report = json!({"finished": true, "summary": "Use ```", "lessons": ["a"], "cost_usd": 99,
        "score": 3,
        "processed": ["x.rs"], "changes": [{"file": "x.rs", "change": "c"}]});
    let conclusion = judge(&(with_report(answer, report) + "\nA last word."));

    assert_eq!(conclusion.answer, format!("{answer}\n\nA last word.\n"));

    let expected = Report {
        summary: "Use ```".to_owned(),
        lessons: vec!["a".to_owned()],
        processed: vec!["x.rs".to_owned()],
        changes: vec![Change {
            file: "x.rs".to_owned(),
            change: "c".to_owned(),
        }],
        extra: [("score".to_owned(), json!(3))].into(),
        ..Report::default()
    };
    assert_eq!(conclusion.verdict, Verdict::Succeeded);
    assert_eq!(conclusion.report, expected);
}

#[test]
fn a_plain_answer_counts_and_an_empty_one_does_not() {
    for text in [
        "Just words.\n",
        "```json\n{\"summary\": \"data\"}\n```\n",
        "Words.\n```fbatch-report\n{broken\n```\n",
    ] {
        let conclusion = judge(text);
        assert_eq!(conclusion.verdict, Verdict::Succeeded);
        assert_eq!(conclusion.report, Report::default());
        assert_eq!(conclusion.answer, text);
    }

    assert_eq!(classify(&judge(" \n").verdict), "failed");
}

#[test]
fn an_answer_before_a_separate_report_is_not_lost() {
    let agent_message = json!({"type": "assistant", "message": {"content": [{"type": "text",
        "text": "The long answer."}]}});
    let report = with_report("", json!({"summary": "Short."}));

    assert_eq!(
        TestCall::of(Kind::Claude)
            .judge(&[agent_message, result(&report, json!({}))])
            .answer,
        "The long answer.\n"
    );
    assert_eq!(judge(&report).answer, "Short.\n");
}

#[test]
fn structured_output_and_a_json_block_serve_too() {
    let structured = result("Long.", json!({"structured_output": {"summary": "Short."}}));
    let conclusion = TestCall::of(Kind::Claude).judge(&[structured]);

    assert_eq!(conclusion.answer, "Long.\n");
    assert_eq!(conclusion.report.summary, "Short.");
    assert_eq!(
        judge("Long.\n```json\n{\"finished\": true, \"summary\": \"Short.\"}\n```")
            .report
            .summary,
        "Short."
    );
}

#[test]
fn unfinished_work_is_not_done() {
    let conclusion = judge(&with_report(
        "Sorry.",
        json!({"finished": false, "summary": "No database."}),
    ));
    assert_eq!(
        conclusion.verdict.failure(),
        Some("the agent says that it did not finish: No database.")
    );
}

#[test]
fn a_question_survives_mistakes_and_is_never_dropped() {
    let sloppy = json!({"summary": null, "lessons": "one", "questions": [{"question": "Port?",
        "options": [80]}, {"question": ""}]});
    let report = judge(&with_report("", sloppy)).report;

    assert_eq!(report.lessons, ["one"]);
    assert_eq!(
        report.questions,
        [Question {
            question: "Port?".into(),
            options: vec!["80".into()],
            file: "".into()
        }]
    );
    assert_eq!(
        classify(
            &judge("Hm.\n```fbatch-report\n{\"questions\": [{\"question\": \"Port?\",}]}\n```")
                .verdict
        ),
        "failed"
    );
    assert_eq!(
        classify(
            &judge(&with_report(
                "Hm.",
                json!({"questions": [{"ask": "Port?"}]})
            ))
            .verdict
        ),
        "failed"
    );
}

#[test]
fn the_prompt_asks_for_what_the_call_needs() {
    let mut call = TestCall::of(Kind::Codex);
    let plain = call.launch().stdin;

    assert!(plain.starts_with("Fix the map\n\n## How to report"));
    assert!(!plain.contains("processed"));

    call.lists_files = true;
    call.extra_schema = Some(json!({"properties": {"score": {}}}));
    let full = call.launch().stdin;

    assert!(full.contains("\"processed\""));
    assert!(full.contains("\"score\""));
}
