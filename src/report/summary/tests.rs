//! What a summary holds, for queues and ledgers that exist only in memory.

use super::*;
use crate::model::stored::{PausedUntil, Verdict};
use crate::report::checkboxes::CheckboxAction;
use crate::report::lessons::LessonOrigin;
use crate::report::markdown::{self, Edition};
use crate::schedule::fixture::{Fixture, entries, failure, key, outage};

#[test]
fn items_are_sorted_by_state_and_counted_in_the_headline() {
    let mut fixture = Fixture::new("attempts = 1", entries(&["Map", "Kiln", "Tides", "Chart"]));
    fixture.attempt("Map", Verdict::Succeeded);
    fixture.attempt("Kiln", failure("cold"));
    fixture.start("Tides");

    let view = View::current(fixture.context(), true);
    let summary = Summary::new(&view, SummaryContext::default());

    assert_eq!(
        summary.headline.counts.to_string(),
        "1 completed, 1 failed, 1 running, 1 not started"
    );
    assert_eq!(summary.completed[0].job.item.title, "Map");
    assert_eq!(summary.failed[0].outcome.cause, "cold");
    assert_eq!(summary.running[0].item.title, "Tides");
    assert_eq!(summary.not_started[0].item.title, "Chart");

    let retry = summary.retry_checkbox(summary.failed[0].job).unwrap();
    assert_eq!(retry.action, CheckboxAction::Retry(key("Kiln")));
}

#[test]
fn a_paused_worker_is_a_need_with_an_action_in_all_but_the_runs_own_copy() {
    let mut fixture = Fixture::new("", entries(&["Map", "Kiln"]));
    fixture.attempt("Map", outage(PausedUntil::UserResumes));

    let view = View::current(fixture.context(), true);
    let summary = Summary::new(&view, SummaryContext::default());

    let [need @ Need::WorkerPaused { waiting_items, .. }] = &summary.needs[..] else {
        panic!("the pause should be the only need");
    };
    assert_eq!(*waiting_items, 2);
    assert_eq!(
        need.checkboxes()[0].action,
        CheckboxAction::Resume("test".to_owned())
    );

    let editable = markdown::summary(&summary, Edition::Editable);
    assert!(
        editable.contains("- [ ] Resume: it is fixed <!-- fbatch:box "),
        "{editable}"
    );
    let printed = markdown::summary(&summary, Edition::Printed);
    assert!(printed.contains("- [ ] Resume: it is fixed\n"), "{printed}");
    let run_record = markdown::summary(&summary, Edition::RunRecord);
    assert!(!run_record.contains("needs you"), "{run_record}");
    assert!(!run_record.contains("- [ ]"), "{run_record}");
}

#[test]
fn a_new_context_replaces_the_needs_that_came_from_the_old() {
    let fixture = Fixture::new("", Vec::new());
    let view = View::current(fixture.context(), false);
    let context = SummaryContext {
        errors: vec!["the disk is full".to_owned()],
        ..SummaryContext::default()
    };

    let mut summary = Summary::new(&view, context);
    assert_eq!(summary.headline.needs, 1);
    assert_eq!(
        summary.needs[0].text(),
        "fbatch is held up: the disk is full"
    );

    summary.set_context(SummaryContext::default());
    assert_eq!(summary.headline.needs, 0);
    assert!(summary.needs.is_empty());
}

#[test]
fn a_lessons_origin_does_not_depend_on_its_wording() {
    let mut fixture = Fixture::new("attempts = 2", entries(&["Map", "Kiln"]));
    fixture.attempt("Map", failure("and never passed"));
    fixture.attempt("Map", Verdict::Succeeded);
    fixture.attempt("Kiln", failure("then passed"));
    fixture.attempt("Kiln", failure("then passed"));

    let view = View::current(fixture.context(), false);
    let origins: Vec<_> = lessons::of_run(&view)
        .iter()
        .map(|lesson| lesson.origin)
        .collect();
    assert_eq!(
        origins,
        [LessonOrigin::PassedAfterFailure, LessonOrigin::NeverPassed]
    );
}
