use super::*;
use crate::model::stored::{AttemptResult, Event, PausedUntil, Question, StopCause, Verdict};
use crate::schedule::fixture::*;

fn ready_worker<'a>(fixture: &'a Fixture, title: &str) -> &'a str {
    match fixture.readiness(title) {
        Readiness::Ready { worker, .. } => worker,
        other => panic!("{title} is not ready: {other:?}"),
    }
}

fn wait_reason<'a>(fixture: &'a Fixture, title: &str) -> WaitReason<'a> {
    match fixture.readiness(title) {
        Readiness::Waiting(reason) => reason,
        other => panic!("{title} is not waiting: {other:?}"),
    }
}

#[test]
fn an_item_goes_from_ready_through_running_to_done() {
    let mut fixture = Fixture::new("", entries(&["A"]));
    assert_eq!(ready_worker(&fixture, "A"), "test");

    fixture.start("A");
    assert_eq!(fixture.readiness("A"), Readiness::Running);

    fixture.end("A", Verdict::Succeeded);
    assert_eq!(fixture.readiness("A"), Readiness::Done);

    // The queue was read before the item was archived, so it still shows it.
    fixture.finish_jobs();
    fixture.archive("A");
    assert_eq!(fixture.readiness("A"), Readiness::Done);
}

#[test]
fn new_text_settles_unless_a_command_queued_it() {
    let mut fixture = Fixture::new("", entries(&["Typed", "Added"]));
    fixture.settle_at("Typed", at("22:00:10"));
    fixture.settle_at("Added", at("22:00:10"));
    fixture.enqueue("Added");

    assert_eq!(
        wait_reason(&fixture, "Typed"),
        WaitReason::Settling(at("22:00:10"))
    );
    assert_eq!(ready_worker(&fixture, "Added"), "test");

    fixture.advance(10);
    assert_eq!(ready_worker(&fixture, "Typed"), "test");
}

#[test]
fn only_a_failed_or_repeating_entry_is_new_work_when_it_comes_back() {
    let items = vec![
        entry("Once"),
        entry("Failed"),
        entry_with("Again", |options| options.repeat = true),
    ];
    let mut fixture = Fixture::new("attempts = 1", items.clone());
    fixture.attempt("Once", Verdict::Succeeded);
    fixture.attempt("Failed", failure("it broke"));
    fixture.attempt("Again", Verdict::Succeeded);
    for title in ["Once", "Failed", "Again"] {
        fixture.archive(title);
    }
    fixture.read_sources(items);

    assert_eq!(
        fixture.readiness("Once"),
        Readiness::Reappeared { take_out: true }
    );
    assert_eq!(ready_worker(&fixture, "Failed"), "test");
    assert_eq!(ready_worker(&fixture, "Again"), "test");

    fixture.advance(24 * 3600);
    assert_eq!(
        fixture.readiness("Once"),
        Readiness::Reappeared { take_out: false }
    );
}

#[test]
fn a_closed_design_does_not_run() {
    let fixture = Fixture::new("", vec![closed_design("A")]);
    assert_eq!(fixture.readiness("A"), Readiness::Closed("supported"));
}

#[test]
fn after_waits_for_success_and_is_blocked_by_failure() {
    let items = vec![
        entry("Good"),
        entry("Bad"),
        entry_after("B", "Good"),
        entry_after("C", "Bad"),
    ];
    let mut fixture = Fixture::new("attempts = 1", items);
    assert_eq!(wait_reason(&fixture, "B"), WaitReason::After("good"));

    fixture.attempt("Good", Verdict::Succeeded);
    fixture.attempt("Bad", failure("it broke"));
    assert_eq!(ready_worker(&fixture, "B"), "test");
    assert_eq!(
        wait_reason(&fixture, "C"),
        WaitReason::Blocked("bad", "failed")
    );
}

#[test]
fn a_failed_item_that_is_back_in_the_inbox_blocks_nothing() {
    let items = vec![entry("Bad"), entry_after("B", "Bad")];
    let mut fixture = Fixture::new("attempts = 1", items.clone());
    fixture.attempt("Bad", failure("it broke"));
    fixture.archive("Bad");
    fixture.read_sources(items);

    assert_eq!(wait_reason(&fixture, "B"), WaitReason::After("bad"));
}

#[test]
fn edited_text_waits_for_its_earlier_version() {
    let mut fixture = Fixture::new("", entries(&["A"]));
    fixture.start("A");
    fixture.read_sources(vec![
        Item {
            key: key("A, edited"),
            ..entry("A")
        },
        entry("B"),
    ]);

    assert_eq!(wait_reason(&fixture, "A"), WaitReason::EarlierTextRunning);
    assert_eq!(ready_worker(&fixture, "B"), "test");
}

#[test]
fn the_retry_delay_doubles() {
    let mut fixture = Fixture::new("retry_delay = \"10s\"", entries(&["A"]));
    fixture.attempt("A", failure("it broke"));
    assert_eq!(
        wait_reason(&fixture, "A"),
        WaitReason::RetryDelay(at("22:00:10"))
    );

    fixture.advance(10);
    assert_eq!(ready_worker(&fixture, "A"), "test");

    fixture.attempt("A", failure("it broke"));
    assert_eq!(
        wait_reason(&fixture, "A"),
        WaitReason::RetryDelay(at("22:00:30"))
    );
}

#[test]
fn a_question_holds_the_item_until_it_is_answered() {
    let mut fixture = Fixture::new("", entries(&["A"]));
    let question = Question {
        question: "Which one?".to_owned(),
        ..Question::default()
    };
    let mut result = AttemptResult::from(Verdict::Succeeded);
    result.report.questions.push(question.clone());
    fixture.attempt("A", result);
    assert_eq!(wait_reason(&fixture, "A"), WaitReason::Question);

    fixture.record(Event::Answered {
        question: question.id(),
        answer: "Both".to_owned(),
    });
    assert_eq!(ready_worker(&fixture, "A"), "test");
}

#[test]
fn a_job_that_is_being_stopped_starts_nothing() {
    let mut fixture = Fixture::new("", entries(&["A"]));
    fixture.open("A");
    fixture.record(Event::Stopping {
        key: key("A"),
        cause: StopCause::Cancelled,
    });

    assert_eq!(fixture.readiness("A"), Readiness::Done);
}

#[test]
fn work_waits_for_the_hours() {
    let mut fixture = Fixture::new("hours = \"23:00-23:30\"", entries(&["A"]));
    assert_eq!(
        wait_reason(&fixture, "A"),
        WaitReason::OutsideHours(at("23:00:00"))
    );

    fixture.now = at("23:00:00");
    assert_eq!(ready_worker(&fixture, "A"), "test");

    fixture.now = at("23:30:00");
    assert!(matches!(
        wait_reason(&fixture, "A"),
        WaitReason::OutsideHours(_)
    ));
}

#[test]
fn a_limit_ends_by_itself_at_its_reset() {
    let mut fixture = Fixture::new("", entries(&["A"]));
    fixture.attempt("A", outage(PausedUntil::Time(at("23:00:00"))));
    assert_eq!(wait_reason(&fixture, "A").until(), Some(at("23:00:00")));

    fixture.now = at("23:00:00");
    assert_eq!(ready_worker(&fixture, "A"), "test");
}

#[test]
fn a_fallback_stands_in_and_the_shorter_pause_is_waited_for() {
    let mut fixture = Fixture::new(WORKER_WITH_FALLBACK, entries(&["A"]));
    fixture.attempt("A", outage(PausedUntil::Time(at("23:00:00"))));
    assert_eq!(ready_worker(&fixture, "A"), "spare");

    fixture.start_with("A", fixture.local_start("spare", None));
    fixture.end("A", outage(PausedUntil::Time(at("22:30:00"))));
    assert!(matches!(
        wait_reason(&fixture, "A"),
        WaitReason::WorkerPaused("spare", _)
    ));
}

#[test]
fn a_fallback_is_no_way_around_the_budget() {
    let settings = format!(
        "budget_usd = 2\nworker = \"test\"\n{METERED_WORKER}\nfallback = \"spare\"\n\
         [workers.spare]\ncommand = [\"true\"]"
    );
    let mut fixture = Fixture::new(&settings, entries(&["A", "B"]));
    fixture.attempt("A", paid_failure(2.0));

    assert!(matches!(
        wait_reason(&fixture, "B"),
        WaitReason::BudgetSpent(_)
    ));
}

#[test]
fn only_the_users_pause_holds_on_other_machines() {
    let mut fixture = Fixture::new("", entries(&["A"]));
    let no_pauses = BTreeMap::new();

    fixture.attempt("A", outage(PausedUntil::Time(at("23:00:00"))));
    let elsewhere = fixture
        .context()
        .with_pauses(&no_pauses)
        .readiness(fixture.item("A"));
    assert!(matches!(elsewhere, Readiness::Ready { .. }));

    fixture.record(Event::Paused {
        worker: Some("test".to_owned()),
    });
    let elsewhere = fixture
        .context()
        .with_pauses(&no_pauses)
        .readiness(fixture.item("A"));
    assert!(matches!(
        elsewhere,
        Readiness::Waiting(WaitReason::WorkerPaused(..))
    ));
}

#[test]
fn a_job_without_a_branch_passes_on_its_own_dependencies() {
    let mut fixture = Fixture::new(
        "",
        vec![entry("A"), entry_after("B", "A"), entry_after("C", "B")],
    );
    fixture.attempt("A", Verdict::Succeeded);
    fixture.attempt("B", Verdict::Succeeded);

    let jobs = fixture.context().dependencies(fixture.item("C"));
    let titles: Vec<_> = jobs.iter().map(|job| job.item.title.as_str()).collect();
    assert_eq!(titles, ["B", "A"]);
}
