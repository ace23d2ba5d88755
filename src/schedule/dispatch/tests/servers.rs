//! Whole nights against simulated servers: only an item that causes outages may fail.

use std::time::Duration;

use proptest::prelude::*;

use super::Simulation;
use crate::base::time;
use crate::model::stored::{AttemptResult, Event, Outage, PausedUntil, State, Verdict};
use crate::schedule::fixture::*;

const MAX_ROUNDS: usize = 2000;

/// What a server is asked.
struct Call<'a> {
    title: &'a str,
    /// How many calls came before.
    number: usize,
    /// Seconds since the night began.
    second: u64,
}

/// How a server refuses a call.
#[derive(Clone, Copy, Debug)]
struct Refusal {
    retry_after: Option<u64>,
    is_limit: bool,
}

impl Refusal {
    fn error(retry_after: Option<u64>) -> Self {
        Self {
            retry_after,
            is_limit: false,
        }
    }
}

/// The size of the queue, and how many items run at once.
fn queues() -> impl Strategy<Value = (usize, usize)> {
    (6..14_usize, 1..4_usize)
}

/// Runs items "0", "1" and so on until all have finished, and returns those that failed.
fn failures_of_night(
    (items, concurrency): (usize, usize),
    mut server: impl FnMut(&Call) -> Option<Refusal>,
) -> Vec<String> {
    let titles: Vec<String> = (0..items).map(|number| number.to_string()).collect();
    let mut runner = Simulation::new(
        &format!("concurrency = {concurrency}"),
        titles.iter().map(|title| entry(title)).collect(),
    );
    let began = runner.fixture.now;
    let mut number = 0;

    for _ in 0..MAX_ROUNDS {
        let mut round = runner.dispatch().actions;
        round.retain(|action| action != "open a run");
        if round.is_empty() {
            let history = &runner.fixture.history;
            match history.pause_of("test", runner.fixture.now) {
                Some(pause) => runner.fixture.now = pause.until.unwrap(),
                None => break,
            }
            runner.ready.unpark_all();
        }

        let tasks = std::mem::take(&mut runner.slots.local);
        for task in &tasks {
            runner.record([Event::Started {
                key: task.key.clone(),
                task: task.task.clone(),
                start: runner.fixture.local_start("test", None),
            }]);
        }
        runner.fixture.advance(1);
        for (task, title) in tasks.into_iter().zip(&round) {
            let second = time::between(began, runner.fixture.now).as_secs();
            let refusal = server(&Call {
                title,
                number,
                second,
            });
            number += 1;
            runner.record([Event::Ended {
                key: task.key,
                task: task.task,
                result: Box::new(result_of(&runner, refusal)),
            }]);
        }
        runner.conclude();
    }

    let state = |title: &String| runner.fixture.history.final_state(&key(title));
    assert!(titles.iter().all(|title| state(title).is_some()));
    let failed = titles
        .iter()
        .filter(|title| state(title) == Some(State::Failed));
    failed.cloned().collect()
}

fn result_of(runner: &Simulation, refusal: Option<Refusal>) -> AttemptResult {
    let Some(refusal) = refusal else {
        return Verdict::Succeeded.into();
    };
    let until = refusal.retry_after.map_or(PausedUntil::Unknown, |seconds| {
        let wait = Duration::from_secs(seconds);
        PausedUntil::Time(time::saturating_add(runner.fixture.now, wait))
    });
    let outage = Outage {
        is_limit: refusal.is_limit,
        ..Outage::new("it is down", until)
    };
    Verdict::Unavailable(outage).into()
}

proptest! {
    #![proptest_config(crate::seeded(64))]

    #[test]
    fn a_healthy_server_fails_only_the_poisoned_item(
        queue in queues(),
        poisoned in 0..3_usize,
        retry_after in proptest::option::of(1..60_u64),
    ) {
        let poisoned = poisoned.to_string();
        let failed = failures_of_night(queue, |call| {
            (call.title == poisoned).then_some(Refusal::error(retry_after))
        });
        prop_assert_eq!(failed, [poisoned]);
    }

    #[test]
    fn a_quota_fails_no_item(
        queue in queues(),
        quota in 1..4_usize,
        window in prop_oneof![2..60_u64, 60..3600_u64],
        names_end: bool,
        is_limit: bool,
    ) {
        let mut served = Vec::new();
        let failed = failures_of_night(queue, |call| {
            served.retain(|second| second + window > call.second);
            if served.len() < quota {
                served.push(call.second);
                return None;
            }
            let retry_after = names_end.then(|| served[0] + window - call.second);
            Some(Refusal { retry_after, is_limit })
        });
        prop_assert!(failed.is_empty(), "{failed:?}");
    }

    #[test]
    fn a_long_outage_fails_no_item(
        queue in queues(),
        begins in 0..12_u64,
        minutes in 1..600_u64,
        retry_after in proptest::option::of(1..60_u64),
    ) {
        let failed = failures_of_night(queue, |call| {
            let is_down = (begins..begins + minutes * 60).contains(&call.second);
            is_down.then_some(Refusal::error(retry_after))
        });
        prop_assert!(failed.is_empty(), "{failed:?}");
    }

    #[test]
    fn a_flaky_server_fails_no_item(
        queue in queues(),
        percent in 10..=50_u8,
        dice in proptest::collection::vec(0..100_u8, 200),
        retry_after in proptest::option::of(1..60_u64),
    ) {
        let failed = failures_of_night(queue, |call| {
            (dice[call.number % dice.len()] < percent).then_some(Refusal::error(retry_after))
        });
        prop_assert!(failed.is_empty(), "{failed:?}");
    }
}

#[test]
fn a_limit_that_only_one_item_meets_does_not_fail_it() {
    let failed = failures_of_night((8, 1), |call| {
        (call.title == "0" && call.number < 50).then_some(Refusal {
            retry_after: Some(1),
            is_limit: true,
        })
    });
    assert!(failed.is_empty());
}
