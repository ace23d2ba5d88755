//! What is tried after an outage, and who is blamed.

use super::*;
use crate::model::history::{Stage, WorkerState};
use crate::model::stored::{AttemptResult, Event, PausedUntil, State, Verdict};
use crate::schedule::fixture::*;
use crate::schedule::{Readiness, Scope, WaitReason};

const LONGEST_BACK_OFF: u64 = 30 * 60;

fn down() -> AttemptResult {
    outage(PausedUntil::Unknown)
}

fn success() -> AttemptResult {
    Verdict::Succeeded.into()
}

fn paid(mut result: AttemptResult) -> AttemptResult {
    result.cost.usd = Some(0.01);
    result
}

/// Makes up to `rounds` passes, half an hour apart unless a control is due. What a pass starts runs
/// at the same time, and ends as `result` says, given its title and those of the whole round.
/// Returns the rounds.
fn play(
    runner: &mut Simulation,
    rounds: usize,
    mut result: impl FnMut(&str, &[String]) -> AttemptResult,
) -> Vec<String> {
    let mut played = Vec::new();
    for _ in 0..rounds {
        let mut titles = runner.dispatch().actions;
        titles.retain(|action| action != "open a run");
        let tasks = std::mem::take(&mut runner.slots.local);

        for task in &tasks {
            runner.record([Event::Started {
                key: task.key.clone(),
                task: task.task.clone(),
                start: runner.fixture.local_start("test", None),
            }]);
        }
        runner.fixture.advance(10);
        for (task, title) in tasks.into_iter().zip(&titles) {
            runner.record([Event::Ended {
                key: task.key,
                task: task.task,
                result: Box::new(result(title, &titles)),
            }]);
        }
        runner.conclude();

        played.extend((!titles.is_empty()).then(|| titles.concat()));
        if !awaits_control(runner) {
            runner.fixture.advance(LONGEST_BACK_OFF);
        }
    }
    played
}

fn awaits_control(runner: &Simulation) -> bool {
    let workers = runner.fixture.history.workers.values();
    workers
        .flat_map(WorkerState::suspects)
        .any(|suspect| suspect.stage == Stage::AwaitsControl)
}

fn state(runner: &Simulation, title: &str) -> Option<State> {
    runner.fixture.history.final_state(&key(title))
}

#[test]
fn after_a_pause_one_other_item_is_tried_and_then_all_slots_are_used() {
    let mut runner = Simulation::new("concurrency = 3", entries(&["A", "B", "C", "D", "E"]));
    assert_eq!(
        play(&mut runner, 5, |_, _| down()),
        ["ABC", "D", "E", "A", "B"]
    );
    assert_eq!(play(&mut runner, 5, |_, _| success()), ["C", "ABD", "E"]);
}

#[test]
fn prompts_that_collide_only_when_run_together_all_finish() {
    let titles = ["A", "B", "C", "D", "E", "F"];
    let mut runner = Simulation::new("concurrency = 3", entries(&titles));
    play(&mut runner, 20, |_, round| {
        if round.len() > 1 { down() } else { success() }
    });

    for title in titles {
        assert_eq!(state(&runner, title), Some(State::Completed), "{title}");
    }
}

#[test]
fn an_item_that_alone_causes_outages_fails_and_the_rest_run() {
    for (concurrency, titles) in [(1, "PA"), (1, "PABCD"), (3, "PABCDEFGH"), (3, "PQABCDEFGH")] {
        let titles: Vec<_> = titles.split_terminator("").skip(1).collect();
        let is_poison = |title: &str| matches!(title, "P" | "Q");
        let mut runner = Simulation::new(&format!("concurrency = {concurrency}"), entries(&titles));
        let rounds = play(&mut runner, 30, |title, _| {
            if is_poison(title) { down() } else { success() }
        });

        for title in titles {
            let expected = if is_poison(title) {
                State::Failed
            } else {
                State::Completed
            };
            assert_eq!(
                state(&runner, title),
                Some(expected),
                "{title} in {rounds:?}"
            );
        }
        let cause = &runner.fixture.job("P").outcome().unwrap().cause;
        assert!(
            cause.starts_with("it alone keeps causing outages"),
            "{cause}"
        );
    }
}

#[test]
fn a_real_outage_fails_no_item_however_long_it_lasts() {
    for titles in [&["A", "B"][..], &["A", "B", "C"]] {
        let mut runner = Simulation::new("concurrency = 1", entries(titles));
        play(&mut runner, 1, |_, _| success());
        assert_eq!(play(&mut runner, 90, |_, _| down()).len(), 90);
        play(&mut runner, 2, |_, _| success());

        for title in titles {
            assert_eq!(state(&runner, title), Some(State::Completed), "{title}");
        }
    }
}

#[test]
fn a_lone_item_is_held_after_five_paid_tries_until_another_works() {
    let mut runner = Simulation::new("", entries(&["A"]));
    assert_eq!(play(&mut runner, 20, |_, _| paid(down())).len(), 5);
    assert_eq!(state(&runner, "A"), None);
    assert!(
        runner.fixture.history.workers["test"]
            .pause_for_user()
            .is_some()
    );

    runner.fixture.read_sources(entries(&["A", "B"]));
    runner.ready = ReadyQueue::new(&runner.fixture.queue, &Scope::All);
    assert_eq!(play(&mut runner, 1, |_, _| success()), ["B"]);
    runner.ready.unpark_all();
    assert_eq!(play(&mut runner, 1, |_, _| success()), ["A"]);
}

#[test]
fn the_tasks_of_one_job_take_turns_as_the_probe() {
    let mut runner = Simulation::new("concurrency = 2", vec![iterations("A", 3)]);
    let mut tried = Vec::new();
    for _ in 0..3 {
        let starts = runner.dispatch().starts;
        for _ in &starts {
            runner.finish("A", down());
        }
        tried.push(
            starts
                .into_iter()
                .map(|start| start.task.id)
                .collect::<Vec<_>>(),
        );
        runner.fixture.advance(LONGEST_BACK_OFF);
    }

    assert_eq!(tried[1].len(), 1);
    assert!(!tried[0].contains(&tried[1][0]));
    assert_eq!(tried[2], tried[0][..1]);
}

#[test]
fn only_a_runner_that_watches_waits_for_a_probe() {
    for (awaits_probes, wake_at) in [(false, None), (true, Some(at("22:01:00")))] {
        let mut runner = Simulation::new("", entries(&["A"]));
        runner
            .fixture
            .attempt("A", outage(PausedUntil::UserResumes));

        let context = runner.fixture.context();
        let mut pass =
            DispatchPass::new(&mut runner.ready, context.now).awaiting_probes(awaits_probes);
        assert_eq!(
            pass.next_action(&mut runner.ready, context, &runner.slots),
            None
        );
        assert_eq!(pass.wake_at(), wake_at);
    }
}

#[test]
fn the_probes_of_an_open_breaker_fail_no_item_and_count_as_no_work() {
    let titles = ["A", "B", "C", "D"];
    let mut runner = Simulation::new(
        "concurrency = 1\nattempts = 2\nretry_delay = \"2h\"",
        entries(&titles),
    );
    let broken = |_: &str, _: &[String]| AttemptResult {
        excerpt: "no such host".to_owned(),
        ..failure("no such host")
    };
    let for_user = |runner: &Simulation| {
        let history = &runner.fixture.history;
        let pause = history.workers["test"].pause_for_user().unwrap();
        (
            pause.since,
            pause.cause.clone(),
            history.run.as_ref().unwrap().last_work,
        )
    };

    play(&mut runner, 3, broken);
    let first = for_user(&runner);
    assert_eq!(play(&mut runner, 6, broken), ["D", "A", "B", "C", "D", "A"]);
    assert_eq!(for_user(&runner), first);

    assert_eq!(play(&mut runner, 6, |_, _| success()).len(), 4);
    assert!(
        runner.fixture.history.workers["test"]
            .pause_for_user()
            .is_none()
    );
}

#[test]
fn an_item_that_met_an_outage_elsewhere_is_sent_last_and_not_blamed_for_that_machine() {
    let mut runner = Simulation::without_local_slots("", entries(&["A", "B"]));
    let mut on_machine = |title: &str, name: &str, result: AttemptResult| {
        let mut start = runner.fixture.remote_start();
        name.clone_into(&mut start.remote.as_mut().unwrap().machine);
        runner.fixture.start_with(title, start);
        runner.fixture.end(title, result);
        runner.fixture.advance(60);
    };
    on_machine("A", "limited", down());
    on_machine("B", "fresh", success());
    for _ in 0..10 {
        on_machine("A", "limited", down());
    }
    runner.fixture.finish_jobs();
    assert_eq!(state(&runner, "A"), None);

    runner.fixture.read_sources(entries(&["A", "C"]));
    runner.connect(&[machine(2)], Vec::new());
    assert_eq!(runner.dispatch().actions, ["C remotely", "A remotely"]);
    assert_eq!(runner.dispatch().actions, NOTHING);
}

#[test]
fn a_retry_delay_from_a_clock_that_was_ahead_is_over() {
    let mut fixture = Fixture::new("attempts = 2\nretry_delay = \"1m\"", entries(&["A"]));
    let today = fixture.now;
    fixture.advance(365 * 24 * 3600);
    fixture.attempt("A", failure("it broke"));
    assert!(matches!(
        fixture.readiness("A"),
        Readiness::Waiting(WaitReason::RetryDelay(_))
    ));

    fixture.now = today;
    assert!(matches!(fixture.readiness("A"), Readiness::Ready { .. }));
}
