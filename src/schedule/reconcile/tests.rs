use super::*;
use crate::model::stored::Verdict;
use crate::schedule::fixture::*;

/// Replaces the fixture's queue with one of `items`, and tells `mismatches`.
fn save(fixture: &mut Fixture, mismatches: &mut Mismatches, items: Vec<Item>) {
    let previous = fixture.queue.clone();
    fixture.read_sources(items);
    mismatches.update(fixture.context(), &previous);
}

fn check(fixture: &Fixture, mismatches: &Mismatches, title: &str) -> MissingText {
    mismatches.check_missing(fixture.context(), &key(title), |_| true)
}

fn withdrawal(fixture: &Fixture, mismatches: &Mismatches, title: &str) -> Withdrawal {
    match check(fixture, mismatches, title) {
        MissingText::Withdraw(withdrawal) => withdrawal,
        other => panic!("{title} is not withdrawn: {other:?}"),
    }
}

/// The outcome of an added entry "A" with the text "red sail", once the inbox holds `items`.
fn outcome_of_added_entry(items: Vec<Item>) -> Outcome {
    let added = Item {
        text: "red sail".to_owned(),
        ..entry("A")
    };
    let mut fixture = Fixture::new("settle = \"0s\"", vec![added]);
    let mut mismatches = Mismatches::new(false);
    fixture.enqueue("A");
    save(&mut fixture, &mut mismatches, items);
    fixture.advance(2);

    let events = withdrawal(&fixture, &mismatches, "A").events(fixture.context(), no_dir_exists);
    fixture.record_all(events);
    fixture.job("A").outcome().unwrap().clone()
}

fn rewritten(text: &str) -> Item {
    Item {
        key: key(text),
        text: text.to_owned(),
        ..entry("A")
    }
}

#[test]
fn a_job_is_withdrawn_once_its_text_has_been_gone_for_the_settle_time() {
    let mut fixture = Fixture::new(
        &format!("settle = \"10s\"\n{METERED_WORKER}"),
        entries(&["A"]),
    );
    let mut mismatches = Mismatches::new(false);
    fixture.start("A");
    save(&mut fixture, &mut mismatches, Vec::new());

    // Another save does not restart the wait.
    fixture.advance(9);
    save(&mut fixture, &mut mismatches, entries(&["B"]));
    assert_eq!(
        check(&fixture, &mismatches, "A"),
        MissingText::WaitUntil(at("22:00:10"))
    );

    fixture.advance(1);
    let events = withdrawal(&fixture, &mismatches, "A").events(fixture.context(), no_dir_exists);
    assert_eq!(
        events,
        [Event::Stopping {
            key: key("A"),
            cause: StopCause::Withdrawn
        }]
    );

    fixture.record_all(events);
    assert_eq!(check(&fixture, &mismatches, "A"), MissingText::Resolved);
}

#[test]
fn text_that_is_back_or_cannot_be_read_is_not_missing() {
    let mut fixture = Fixture::new("", entries(&["A"]));
    let mut mismatches = Mismatches::new(false);
    fixture.open("A");

    save(&mut fixture, &mut mismatches, Vec::new());
    assert_eq!(mismatches.missing_keys(), [key("A")]);

    fixture.queue.unreadable.insert(entry("A").source);
    mismatches.update(fixture.context(), &Queue::default());
    assert_eq!(mismatches.missing_keys(), []);

    save(&mut fixture, &mut mismatches, entries(&["A"]));
    assert_eq!(mismatches.missing_keys(), []);
}

#[test]
fn a_running_command_may_finish() {
    let mut fixture = Fixture::new("", entries(&["A"]));
    let mut mismatches = Mismatches::new(false);
    fixture.start("A");
    save(&mut fixture, &mut mismatches, Vec::new());

    assert_eq!(check(&fixture, &mismatches, "A"), MissingText::LetFinish);
}

#[test]
fn a_running_agent_may_finish_if_the_whole_inbox_is_gone() {
    let mut fixture = Fixture::new(METERED_WORKER, entries(&["A"]));
    let mut mismatches = Mismatches::new(false);
    fixture.start("A");
    save(&mut fixture, &mut mismatches, Vec::new());

    let action = mismatches.check_missing(fixture.context(), &key("A"), |_| false);
    assert_eq!(action, MissingText::LetFinish);
}

#[test]
fn text_that_went_while_no_runner_was_alive_is_not_waited_for() {
    let mut fixture = Fixture::new("", entries(&["A"]));
    fixture.open("A");
    fixture.advance(60);

    let mut mismatches = Mismatches::new(true);
    save(&mut fixture, &mut mismatches, Vec::new());
    assert!(matches!(
        check(&fixture, &mismatches, "A"),
        MissingText::Withdraw(_)
    ));
}

#[test]
fn a_job_that_was_queued_after_the_sources_were_read_stays() {
    let mut fixture = Fixture::new("", entries(&["A"]));
    let item = Arc::clone(fixture.item("A"));
    let mut mismatches = Mismatches::new(false);
    fixture.enqueue("A");
    save(&mut fixture, &mut mismatches, Vec::new());
    fixture.advance(3600);
    let withdrawal = withdrawal(&fixture, &mismatches, "A");

    fixture.record(Event::Queued {
        item,
        note: String::new(),
        lessons: Vec::new(),
        done: Vec::new(),
    });
    assert_eq!(withdrawal.events(fixture.context(), no_dir_exists), []);
}

#[test]
fn an_added_entry_needs_attention_if_any_of_its_text_is_lost() {
    assert_eq!(
        outcome_of_added_entry(vec![rewritten("big red sail")]).attention,
        None
    );
    assert!(
        outcome_of_added_entry(vec![rewritten("red hull")])
            .attention
            .is_some()
    );
    assert!(outcome_of_added_entry(Vec::new()).attention.is_some());
}

#[test]
fn an_inbox_that_is_emptied_may_be_in_the_middle_of_a_save() {
    let mut fixture = Fixture::new("", entries(&["A"]));
    let mut mismatches = Mismatches::new(true);

    save(&mut fixture, &mut mismatches, Vec::new());
    fixture.advance(1);
    // A runner reads the sources once more before it exits.
    save(&mut fixture, &mut mismatches, Vec::new());
    assert_eq!(
        mismatches.awaited_save(fixture.context(), &Scope::All),
        Some(at("22:00:02"))
    );

    fixture.advance(1);
    assert_eq!(
        mismatches.awaited_save(fixture.context(), &Scope::All),
        None
    );
}

#[test]
fn an_inbox_that_is_drained_is_not_waited_for() {
    let mut fixture = Fixture::new("", entries(&["A"]));
    let mut mismatches = Mismatches::new(true);
    fixture.attempt("A", Verdict::Succeeded);
    fixture.archive("A");

    save(&mut fixture, &mut mismatches, Vec::new());
    assert_eq!(
        mismatches.awaited_save(fixture.context(), &Scope::All),
        None
    );
}

#[test]
fn a_reappeared_entry_is_archived_again_once_it_has_settled() {
    let mut fixture = Fixture::new("", entries(&["A"]));
    let mut mismatches = Mismatches::new(false);
    fixture.attempt("A", Verdict::Succeeded);
    fixture.archive("A");
    save(&mut fixture, &mut mismatches, entries(&["A"]));
    fixture.settle_at("A", at("22:00:05"));

    assert_eq!(mismatches.take_settled(fixture.context()), []);
    assert_eq!(
        mismatches.next_settled(fixture.context()),
        Some(at("22:00:05"))
    );

    fixture.advance(5);
    let settled = mismatches.take_settled(fixture.context());
    let events = closed_or_reappeared_events(fixture.context(), &settled[0], no_dir_exists);
    assert_eq!(events, [Event::Reappeared { key: key("A") }]);

    // On a later day the user may mean it, so it stays in the inbox.
    fixture.advance(24 * 3600);
    assert_eq!(
        closed_or_reappeared_events(fixture.context(), &settled[0], no_dir_exists),
        []
    );
}

#[test]
fn a_closed_design_is_skipped() {
    let mut fixture = Fixture::new("", Vec::new());
    let mut mismatches = Mismatches::new(false);
    save(&mut fixture, &mut mismatches, vec![closed_design("A")]);

    let settled = mismatches.take_settled(fixture.context());
    fixture.record_all(closed_or_reappeared_events(
        fixture.context(),
        &settled[0],
        no_dir_exists,
    ));
    assert_eq!(fixture.history.final_state(&key("A")), Some(State::Skipped));
}
