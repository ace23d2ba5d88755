mod outages;
mod servers;

use std::collections::BTreeMap;

use super::*;
use crate::model::history::Pause;
use crate::model::stored::{AttemptResult, Event, PausedUntil, StopCause, Verdict};
use crate::schedule::fixture::*;
use crate::schedule::remote::{Machine, RecallState, RemoteSlots, SubmittedAction, WaitingTask};
use crate::schedule::slots::InFlight;
use crate::schedule::{Phase, Scope, conclude, start_events};

/// A runner that carries out every action in memory.
pub struct Simulation {
    pub fixture: Fixture,
    pub ready: ReadyQueue,
    pub slots: Slots,
}

/// What one pass did.
pub struct Dispatched {
    /// For each task that was started or recalled: its item's title, and anything unusual.
    pub actions: Vec<String>,
    pub starts: Vec<TaskStart>,
    pass: DispatchPass,
}

impl Dispatched {
    fn caps(&self) -> Vec<f64> {
        self.starts
            .iter()
            .filter_map(|start| start.cap_usd)
            .collect()
    }
}

pub const NOTHING: [&str; 0] = [];

impl Simulation {
    pub fn new(settings: &str, items: Vec<Item>) -> Self {
        let fixture = Fixture::new(settings, items);
        Self {
            ready: ReadyQueue::new(&fixture.queue, &Scope::All),
            slots: Slots {
                in_git: true,
                ..Slots::default()
            },
            fixture,
        }
    }

    /// A runner as with `-j 0`.
    pub fn without_local_slots(settings: &str, items: Vec<Item>) -> Self {
        let mut runner = Self::new(settings, items);
        runner.fixture.project.config.concurrency = 0;
        runner
    }

    /// Describes the other machines, with the tasks that wait for them.
    pub fn connect(&mut self, machines: &[Machine], waiting: Vec<WaitingTask>) {
        let context = self.fixture.context();
        self.slots.remote = Some(RemoteSlots::new(
            context,
            Some(machines),
            waiting,
            Vec::new(),
        ));
    }

    fn remote(&mut self) -> &mut RemoteSlots {
        self.slots.remote.as_mut().unwrap()
    }

    pub fn record(&mut self, events: impl IntoIterator<Item = Event>) {
        for event in events {
            self.ready.on_event(&event);
            self.fixture.record(event);
        }
    }

    pub fn dispatch(&mut self) -> Dispatched {
        let mut pass = DispatchPass::new(&mut self.ready, self.fixture.now);
        let mut actions = Vec::new();
        let mut starts = Vec::new();

        while let Some(action) =
            pass.next_action(&mut self.ready, self.fixture.context(), &self.slots)
        {
            match action {
                Action::OpenJob { item, .. } => self.record(self.fixture.open_events(&item)),
                Action::OpenRun => {
                    actions.push("open a run".to_owned());
                    self.record(start_events::run_opened(
                        self.fixture.context(),
                        no_dir_exists,
                    ));
                }
                Action::Recall { key, task } => {
                    actions.push(format!("recall {}", self.title(&key)));
                    self.remote().mark_recalled(&key, &task);
                }
                Action::Start(start) => {
                    actions.push(self.submit(&start));
                    starts.push(start);
                }
            }
        }
        Dispatched {
            actions,
            starts,
            pass,
        }
    }

    fn submit(&mut self, start: &TaskStart) -> String {
        let title = self.title(&start.key);
        let in_flight = InFlight {
            key: start.key.clone(),
            task: start.task.id.clone(),
            cap_usd: start.cap_usd,
        };

        if start.location == Location::Local {
            self.slots.local.push(in_flight);
            return title;
        }
        let worker = start.worker.clone();
        let recall = RecallState::Possible {
            waited: Duration::ZERO,
        };
        self.remote().add_waiting(WaitingTask {
            in_flight,
            worker,
            recall,
        });
        format!("{title} remotely")
    }

    /// Records the start and the end of the item's oldest local task, and frees its slot.
    pub fn finish(&mut self, title: &str, result: impl Into<AttemptResult>) {
        let index = self
            .slots
            .local
            .iter()
            .position(|task| task.key == key(title));
        let InFlight { key, task, cap_usd } = self.slots.local.remove(index.unwrap());

        let start = self.fixture.local_start("test", cap_usd);
        let result = Box::new(result.into());
        self.record([
            Event::Started {
                key: key.clone(),
                task: task.clone(),
                start,
            },
            Event::Ended { key, task, result },
        ]);
        self.conclude();
    }

    /// Records the pauses and the ends of jobs that follow from the attempts so far.
    pub fn conclude(&mut self) {
        self.record(conclude::circuit_breaker_events(&self.fixture.history));
        self.record(conclude::finished_events(
            &self.fixture.history,
            &self.fixture.project.config,
            None,
        ));
    }

    /// Runs every item with success, one at a time, and returns their titles in order.
    fn drain(&mut self) -> Vec<String> {
        let mut titles = Vec::new();
        while let Some(title) = self.dispatch().actions.pop() {
            self.finish(&title, Verdict::Succeeded);
            titles.push(title);
        }
        titles
    }

    fn title(&self, key: &Key) -> String {
        self.fixture.history.job(key).unwrap().item.title.clone()
    }

    fn review(&self, phase: Phase, waiting: Option<&WaitingTask>) -> SubmittedAction {
        let remote = self.slots.remote.as_ref().unwrap();
        remote.review(self.fixture.context(), phase, &key("A"), waiting)
    }
}

pub fn iterations(title: &str, count: u32) -> Item {
    entry_with(title, |options| options.iterations = Some(count))
}

/// A machine with the worker `test`.
pub fn machine(slots: usize) -> Machine {
    Machine {
        slots,
        workers: BTreeMap::from([("test".to_owned(), None)]),
    }
}

fn paused_machine(until: Timestamp) -> Machine {
    let pause = Pause {
        since: at("22:00:00"),
        cause: "it is down".to_owned(),
        until: Some(until),
        probed: false,
    };
    Machine {
        slots: 1,
        workers: BTreeMap::from([("test".to_owned(), Some(pause))]),
    }
}

fn waiting(title: &str, recall: RecallState) -> WaitingTask {
    WaitingTask {
        in_flight: InFlight {
            key: key(title),
            task: "main".to_owned(),
            cap_usd: None,
        },
        worker: "test".to_owned(),
        recall,
    }
}

#[test]
fn items_start_by_priority_and_then_in_file_order() {
    let items = vec![
        entry("C"),
        entry_with("B", |options| options.priority = Some(2)),
        entry("D"),
        entry_with("A", |options| options.priority = Some(1)),
    ];
    assert_eq!(
        Simulation::new("concurrency = 1", items).drain(),
        ["A", "B", "C", "D"]
    );
}

#[test]
fn an_item_that_waited_for_another_keeps_its_place() {
    let items = vec![
        entry_after("C", "B"),
        entry_after("B", "A"),
        entry("A"),
        entry("D"),
    ];
    assert_eq!(
        Simulation::new("concurrency = 1", items).drain(),
        ["A", "B", "C", "D"]
    );
}

#[test]
fn no_more_tasks_start_than_there_are_slots() {
    let mut runner = Simulation::new("concurrency = 2", entries(&["A", "B", "C", "D"]));
    assert_eq!(runner.dispatch().actions, ["A", "B"]);
    assert_eq!(runner.dispatch().actions, NOTHING);

    runner.finish("B", Verdict::Succeeded);
    assert_eq!(runner.dispatch().actions, ["C"]);
}

#[test]
fn a_dead_runners_attempts_take_up_slots() {
    let mut runner = Simulation::new("concurrency = 2", entries(&["A", "B", "C"]));
    runner.fixture.start("A");
    runner.slots.inherited = 1;

    assert_eq!(runner.dispatch().actions, ["B"]);
}

#[test]
fn an_items_own_concurrency_leaves_slots_for_the_next_item() {
    let mut limited = iterations("A", 5);
    limited.options.concurrency = Some(2);
    let mut runner = Simulation::new("concurrency = 4", vec![limited, entry("B")]);
    assert_eq!(runner.dispatch().actions, ["A", "A", "B"]);

    runner.finish("A", Verdict::Succeeded);
    assert_eq!(runner.dispatch().actions, ["A"]);
}

#[test]
fn text_that_is_settling_is_parked_until_it_has_settled() {
    let mut runner = Simulation::new("concurrency = 2", entries(&["A", "B"]));
    runner.fixture.settle_at("A", at("22:00:10"));
    assert_eq!(runner.dispatch().actions, ["B"]);

    // A later pass does not look at it, and still knows when it is due.

    runner.dispatch();
    assert_eq!(runner.ready.first_from(0), Some(1));
    assert_eq!(runner.dispatch().pass.wake_at(), Some(at("22:00:10")));

    runner.fixture.advance(10);
    assert_eq!(runner.dispatch().actions, ["A"]);
}

#[test]
fn a_retry_waits_for_its_delay_and_holds_no_slot_meanwhile() {
    let mut runner = Simulation::new(
        "concurrency = 1\nretry_delay = \"30s\"",
        entries(&["A", "B", "C"]),
    );
    runner.dispatch();
    runner.finish("A", failure("it broke"));

    let dispatched = runner.dispatch();
    assert_eq!(dispatched.actions, ["B"]);
    assert_eq!(dispatched.pass.wake_at(), Some(at("22:00:30")));

    runner.fixture.advance(30);
    runner.finish("B", Verdict::Succeeded);
    assert_eq!(runner.dispatch().actions, ["A"]);
}

#[test]
fn a_paused_queue_starts_nothing_and_sets_no_timer() {
    let mut runner = Simulation::new("", entries(&["A"]));
    runner.record([Event::Paused { worker: None }]);

    let dispatched = runner.dispatch();
    assert_eq!(dispatched.actions, NOTHING);
    assert_eq!(dispatched.pass.wake_at(), None);

    runner.record([Event::Resumed {
        worker: None,
        timed: false,
    }]);
    assert_eq!(runner.dispatch().actions, ["A"]);
}

#[test]
fn a_paused_worker_is_waited_for() {
    let mut runner = Simulation::new("concurrency = 1", entries(&["A", "B"]));
    runner.dispatch();
    runner.finish("A", outage(PausedUntil::Time(at("23:00:00"))));

    let dispatched = runner.dispatch();
    assert_eq!(dispatched.actions, NOTHING);
    assert_eq!(dispatched.pass.wake_at(), Some(at("23:00:00")));

    runner.fixture.now = at("23:00:00");
    assert_eq!(runner.dispatch().actions, ["B"]);
}

#[test]
fn the_fallback_takes_over_from_a_paused_worker() {
    let mut runner = Simulation::new(WORKER_WITH_FALLBACK, entries(&["A"]));
    assert_eq!(runner.dispatch().starts[0].worker, "test");

    runner.finish("A", outage(PausedUntil::UserResumes));
    assert_eq!(runner.dispatch().starts[0].worker, "spare");
}

#[test]
fn nothing_starts_outside_the_hours() {
    let mut runner = Simulation::new("hours = \"23:00-06:00\"", entries(&["A"]));
    let dispatched = runner.dispatch();
    assert_eq!(dispatched.actions, NOTHING);
    assert_eq!(dispatched.pass.wake_at(), Some(at("23:00:00")));

    runner.fixture.now = at("23:00:00");
    assert_eq!(runner.dispatch().actions, ["A"]);
}

#[test]
fn the_budget_covers_tasks_that_the_ledger_does_not_show_yet() {
    let settings = format!("budget_usd = 9\nconcurrency = 3\n{METERED_WORKER}");
    let mut runner = Simulation::new(&settings, entries(&["Spent", "A", "B", "C"]));
    runner.fixture.start("Spent");
    let mut result = AttemptResult::from(Verdict::Succeeded);
    result.cost.usd = Some(5.0);
    runner.fixture.end("Spent", result);
    runner.fixture.finish_jobs();
    assert_eq!(runner.dispatch().caps(), [3.0, 1.0]);

    // The end of any attempt may free some of the budget.
    runner.finish("A", Verdict::Succeeded);
    assert_eq!(runner.dispatch().caps(), [3.0]);
}

#[test]
fn work_that_is_carried_over_gets_a_new_run_and_its_budget() {
    let settings =
        format!("budget_usd = 5\nconcurrency = 1\nday_starts = \"23:00\"\n{METERED_WORKER}");
    let mut runner = Simulation::new(&settings, entries(&["A"]));
    assert_eq!(runner.dispatch().caps(), [5.0]);

    runner.finish("A", paid_failure(5.0));
    runner.fixture.now = at("22:59:59");
    assert_eq!(runner.dispatch().actions, NOTHING);

    runner.fixture.now = at("23:00:00");
    let dispatched = runner.dispatch();
    assert_eq!(dispatched.actions, ["open a run", "A"]);
    assert_eq!(dispatched.caps(), [5.0]);
}

#[test]
fn a_pass_looks_at_no_item_that_is_finished_or_parked() {
    let mut items = vec![entry_with("Stuck", |options| options.priority = Some(1))];
    for number in 0..100 {
        items.push(entry_after(&format!("Blocked {number}"), "Stuck"));
        items.push(entry(&format!("Free {number}")));
    }
    let mut runner = Simulation::new("concurrency = 1\nattempts = 1", items);
    runner.dispatch();
    runner.finish("Stuck", failure("it broke"));

    for number in 0..100 {
        let title = format!("Free {number}");
        assert_eq!(runner.dispatch().actions, [title.as_str()]);

        let first = runner.ready.first_from(0).unwrap();
        assert_eq!(runner.fixture.queue.items[first].title, title);
        runner.finish(&title, Verdict::Succeeded);
    }
}

#[test]
fn local_slots_fill_first_and_one_task_waits_for_each_remote_slot() {
    let mut runner = Simulation::new("concurrency = 1", entries(&["A", "B", "C", "D"]));
    runner.connect(&[machine(1), machine(1)], Vec::new());

    let dispatched = runner.dispatch();
    assert_eq!(dispatched.actions, ["A", "B remotely", "C remotely"]);
    assert_eq!(dispatched.starts[0].workspace, None);
    assert_eq!(dispatched.starts[1].workspace, Some(Workspace::Worktree));
}

#[test]
fn the_budget_is_shared_among_the_slots_of_all_machines() {
    let settings = format!("budget_usd = 9\nconcurrency = 1\n{METERED_WORKER}");
    let mut runner = Simulation::new(&settings, entries(&["A", "B", "C", "D"]));
    runner.connect(&[machine(2)], Vec::new());

    assert_eq!(runner.dispatch().caps(), [3.0, 3.0, 3.0]);
}

#[test]
fn no_task_waits_behind_a_remote_attempt_that_has_no_cap() {
    let settings = "[workers.test]\nkind = \"codex\"\nbudget_tokens = 1000";
    let mut runner = Simulation::without_local_slots(settings, entries(&["A", "B", "C"]));
    runner
        .fixture
        .start_with("A", runner.fixture.remote_start());
    runner.connect(&[machine(2)], Vec::new());

    assert_eq!(runner.dispatch().actions, ["B remotely"]);
}

#[test]
fn a_free_local_slot_recalls_a_task_after_the_machines_head_start() {
    let mut runner = Simulation::new("concurrency = 1", entries(&["A", "B"]));
    runner.ready.remove(1);
    runner.fixture.open("A");

    runner.connect(
        &[],
        vec![waiting(
            "A",
            RecallState::Possible {
                waited: Duration::ZERO,
            },
        )],
    );
    let dispatched = runner.dispatch();
    assert_eq!(dispatched.actions, NOTHING);
    assert_eq!(dispatched.pass.wake_at(), Some(at("22:00:00.5")));

    // The slot is kept for it, and does not go to the next item.
    runner.ready = ReadyQueue::new(&runner.fixture.queue, &Scope::All);
    runner.connect(
        &[],
        vec![waiting(
            "A",
            RecallState::Possible {
                waited: Duration::from_secs(1),
            },
        )],
    );
    assert_eq!(runner.dispatch().actions, ["recall A"]);
}

#[test]
fn a_task_that_cannot_be_recalled_does_not_start_twice() {
    for recall in [RecallState::NotOwned, RecallState::Unreachable] {
        let mut runner = Simulation::new("concurrency = 1", entries(&["A", "B"]));
        runner.fixture.open("A");
        runner.connect(&[], vec![waiting("A", recall)]);

        assert_eq!(runner.dispatch().actions, ["B"]);
        assert_eq!(
            runner.remote().waits_with_peer(&Scope::All),
            recall == RecallState::NotOwned
        );
    }
}

#[test]
fn a_job_that_began_in_place_stays_unless_its_worker_is_paused_here() {
    let mut runner = Simulation::new("concurrency = 1", vec![iterations("A", 2), entry("B")]);
    runner.connect(&[machine(2)], Vec::new());
    assert_eq!(runner.dispatch().actions, ["A", "B remotely"]);

    runner.finish("A", outage(PausedUntil::Unknown));
    assert_eq!(runner.dispatch().actions, ["A remotely"]);
}

#[test]
fn a_job_that_began_on_another_machine_goes_on_in_a_worktree() {
    let mut runner = Simulation::new("concurrency = 1\nretry_delay = \"0s\"", entries(&["A"]));
    runner
        .fixture
        .start_with("A", runner.fixture.remote_start());
    runner.fixture.end("A", failure("it broke"));
    runner.connect(&[], Vec::new());

    let dispatched = runner.dispatch();
    assert_eq!(dispatched.actions, ["A"]);
    assert_eq!(dispatched.starts[0].workspace, Some(Workspace::Worktree));
}

#[test]
fn without_local_slots_the_runner_waits_for_a_machine() {
    let mut runner = Simulation::without_local_slots("", entries(&["A"]));
    runner.connect(&[], Vec::new());

    let dispatched = runner.dispatch();
    assert_eq!(dispatched.actions, NOTHING);
    assert_eq!(dispatched.pass.wake_at(), Some(at("22:00:05")));
    assert_eq!(
        dispatched.pass.missing_workers(),
        &["test".to_owned()].into()
    );

    runner.connect(&[machine(1)], Vec::new());
    assert_eq!(runner.dispatch().actions, ["A remotely"]);
}

#[test]
fn a_worker_that_is_paused_on_every_machine_is_waited_for() {
    let mut runner = Simulation::without_local_slots("", entries(&["A"]));
    runner.connect(
        &[
            paused_machine(at("23:30:00")),
            paused_machine(at("23:00:00")),
        ],
        Vec::new(),
    );

    let dispatched = runner.dispatch();
    assert_eq!(dispatched.actions, NOTHING);
    assert_eq!(dispatched.pass.wake_at(), Some(at("23:00:00")));

    runner.connect(&[paused_machine(at("23:00:00")), machine(1)], Vec::new());
    assert_eq!(runner.dispatch().actions, ["A remotely"]);
}

#[test]
fn a_waiting_task_is_recalled_when_it_may_no_longer_start() {
    let mut runner = Simulation::without_local_slots("", entries(&["A"]));
    let task = waiting(
        "A",
        RecallState::Possible {
            waited: Duration::ZERO,
        },
    );
    runner.fixture.open("A");
    runner.connect(&[machine(1)], vec![task.clone()]);
    assert_eq!(
        runner.review(Phase::Working, Some(&task)),
        SubmittedAction::Keep
    );
    assert_eq!(
        runner.review(Phase::Draining, Some(&task)),
        SubmittedAction::Recall
    );

    runner.record([Event::Paused { worker: None }]);
    assert_eq!(
        runner.review(Phase::Working, Some(&task)),
        SubmittedAction::Recall
    );
}

#[test]
fn a_started_task_is_stopped_only_with_its_job_or_its_runner() {
    let mut runner = Simulation::without_local_slots("", entries(&["A"]));
    runner
        .fixture
        .start_with("A", runner.fixture.remote_start());
    runner.connect(&[machine(1)], Vec::new());
    assert_eq!(runner.review(Phase::Draining, None), SubmittedAction::Keep);
    assert_eq!(runner.review(Phase::Stopping, None), SubmittedAction::Stop);

    runner.record([Event::Stopping {
        key: key("A"),
        cause: StopCause::Cancelled,
    }]);
    assert_eq!(runner.review(Phase::Working, None), SubmittedAction::Stop);
}
