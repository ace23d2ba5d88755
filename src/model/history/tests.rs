//! The fold, on short ledgers of hand-made events.

use std::sync::Arc;

use jiff::Timestamp;

use super::*;
use crate::base::time::Period;
use crate::model::stored::*;

const TASK: &str = "main";

/// A history with an open run. Each event takes one byte of the ledger, and all happen at once.
struct Fold(History);

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn key(title: &str) -> Key {
    Key::of_entry("", title, "")
}

fn outage() -> Outage {
    Outage::new("down", PausedUntil::UserResumes)
}

impl Fold {
    fn new() -> Self {
        let mut fold = Self(History::default());
        fold.open_run("first");
        fold
    }

    fn apply(&mut self, event: Event) {
        self.0
            .apply(&Record { at: at(0), event }, self.0.position + 1);
    }

    fn open_run(&mut self, id: &str) {
        self.apply(Event::RunOpened {
            run: id.to_owned(),
            ends: at(1000),
        });
    }

    /// Opens a job with three attempts and a retry delay of ten seconds.
    fn open(&mut self, title: &str) {
        let item = Item {
            key: key(title),
            title: title.to_owned(),
            section: String::new(),
            text: String::new(),
            body: String::new(),
            options: ItemOptions::default(),
            source: "pending.md".to_owned(),
            line: 1,
            origin: Origin::Entry,
            hints: Default::default(),
        };
        let setup = JobSetup {
            run: "first".to_owned(),
            folder: format!("runs/first/{title}"),
            branch: None,
            attempts: 3,
            retry_delay: Period::seconds(10),
            plan: Default::default(),
        };
        self.apply(Event::Opened {
            item: Arc::new(item),
            setup,
        });
    }

    fn start(&mut self, title: &str, kind: Kind) {
        let start = AttemptStart {
            worker: "w".to_owned(),
            kind,
            builtin_step: false,
            supervisor: ProcessId {
                pid: 2,
                start_time: String::new(),
            },
            runner: 3,
            log: String::new(),
            reserved_usd: Some(2.0),
            worktree: None,
            remote: None,
            project_dir_id: None,
        };
        self.apply(Event::Started {
            key: key(title),
            task: TASK.to_owned(),
            start,
        });
    }

    fn end(&mut self, title: &str, result: impl Into<AttemptResult>) {
        let result = Box::new(result.into());
        self.apply(Event::Ended {
            key: key(title),
            task: TASK.to_owned(),
            result,
        });
    }

    fn attempt(&mut self, title: &str, result: impl Into<AttemptResult>) {
        self.start(title, Kind::Command);
        self.end(title, result);
    }

    fn complete(&mut self, title: &str) {
        self.open(title);
        self.attempt(title, Verdict::Succeeded);
        let outcome = Outcome::new(State::Completed, "");
        self.apply(Event::Finished {
            key: key(title),
            outcome,
        });
    }

    fn archive(&mut self, title: &str) {
        self.apply(Event::Archived {
            keys: vec![key(title)],
            edits: Vec::new(),
            stashed: Vec::new(),
        });
    }

    fn state(&self, title: &str) -> TaskState<'_> {
        self.0.job(&key(title)).unwrap().task_state(TASK)
    }

    fn charged_usd(&self) -> f64 {
        self.0.run.as_ref().unwrap().charged_usd
    }
}

#[test]
fn the_retry_delay_doubles_until_the_attempts_are_used_up() {
    let mut fold = Fold::new();
    fold.open("a");

    fold.attempt("a", Verdict::failed("no"));
    assert_eq!(fold.state("a"), TaskState::Due(Some(at(10))));
    fold.attempt("a", Verdict::failed("no"));
    assert_eq!(fold.state("a"), TaskState::Due(Some(at(20))));
    fold.attempt("a", Verdict::failed("no"));
    assert!(matches!(fold.state("a"), TaskState::Failed { cause, .. } if cause == "no"));
}

#[test]
fn a_lost_attempt_is_charged_its_reservation_and_repeated_unless_it_ran_a_script() {
    let mut fold = Fold::new();
    for (title, kind) in [("command", Kind::Command), ("script", Kind::Shell)] {
        fold.open(title);
        fold.start(title, kind);
        fold.end(title, Verdict::Lost);
    }

    assert_eq!(fold.state("command"), TaskState::Due(None));
    assert!(matches!(fold.state("script"), TaskState::Failed { .. }));
    assert_eq!(fold.charged_usd(), 4.0);
}

#[test]
fn a_repeated_end_is_charged_once() {
    let mut fold = Fold::new();
    let mut result = AttemptResult::from(Verdict::Succeeded);
    result.cost.usd = Some(0.5);
    fold.open("a");
    fold.start("a", Kind::Command);
    assert_eq!(fold.0.running().count(), 1);

    fold.end("a", result.clone());
    fold.end("a", result);

    assert_eq!(fold.charged_usd(), 0.5);
    assert_eq!(fold.0.running().count(), 0);
}

#[test]
fn an_outage_pauses_the_worker_and_uses_no_attempt() {
    let mut fold = Fold::new();
    fold.open("a");

    fold.attempt("a", Verdict::Unavailable(outage()));
    assert_eq!(fold.state("a"), TaskState::Due(None));
    assert!(fold.0.pause_of("w", at(5)).is_some());

    fold.apply(Event::Resumed {
        worker: None,
        timed: false,
    });
    assert!(fold.0.pause_of("w", at(5)).is_none());
}

#[test]
fn failures_that_were_the_workers_are_given_back_once() {
    let mut fold = Fold::new();
    fold.open("a");
    fold.attempt("a", Verdict::failed("down"));

    fold.apply(Event::CircuitOpened {
        worker: "w".to_owned(),
        outage: outage(),
    });
    assert_eq!(fold.state("a"), TaskState::Due(None));

    fold.apply(Event::Resumed {
        worker: None,
        timed: false,
    });
    fold.attempt("a", Verdict::failed("down"));
    assert!(fold.0.workers["w"].consecutive_failures.tasks.is_empty());
}

#[test]
fn one_answer_serves_every_task_that_asked() {
    let mut fold = Fold::new();
    let question = Question {
        question: "Which?".to_owned(),
        ..Question::default()
    };
    let mut result = AttemptResult::from(Verdict::Succeeded);
    result.report.questions.push(question.clone());
    for title in ["a", "b"] {
        fold.open(title);
        fold.attempt(title, result.clone());
        assert_eq!(fold.state(title), TaskState::AwaitingAnswer);
    }

    fold.apply(Event::Answered {
        question: question.id(),
        answer: "This".to_owned(),
    });

    assert_eq!(fold.state("a"), TaskState::Due(None));
    assert_eq!(fold.state("b"), TaskState::Due(None));
}

#[test]
fn a_restored_inbox_brings_back_only_the_entries_archived_since_its_copy() {
    let mut fold = Fold::new();
    fold.complete("before");
    fold.archive("before");
    let since = fold.0.position;
    fold.complete("after");
    fold.archive("after");
    assert_eq!(fold.0.awaiting_archive().count(), 0);

    fold.apply(Event::Restored {
        path: "pending.md".to_owned(),
        since,
    });

    let titles: Vec<_> = fold
        .0
        .awaiting_archive()
        .map(|job| &job.item.title)
        .collect();
    assert_eq!(titles, ["after"]);
}

#[test]
fn an_old_job_is_reduced_to_a_summary_only_once_it_is_committed() {
    let mut fold = Fold::new();
    fold.complete("committed");
    fold.archive("committed");
    fold.apply(Event::Committed {
        through: fold.0.position,
    });
    fold.complete("uncommitted");
    fold.archive("uncommitted");

    fold.open_run("second");
    assert!(fold.0.job(&key("committed")).is_some());
    fold.open_run("third");

    assert!(fold.0.job(&key("committed")).is_none());
    assert_eq!(
        fold.0.final_state(&key("committed")),
        Some(State::Completed)
    );
    assert!(fold.0.job(&key("uncommitted")).is_some());
    assert!(fold.0.commits.pending.is_some());

    fold.open("committed");
    assert_eq!(fold.0.job_count(&key("committed")), 2);
}

#[test]
fn a_full_run_hands_on_its_budget_and_is_summarized_once_its_pages_are_committed() {
    let mut fold = Fold::new();
    for number in 0..2000 {
        fold.complete(&number.to_string());
        fold.archive(&number.to_string());
    }
    let cost = crate::model::stored::Cost {
        tokens: Some(7),
        ..Default::default()
    };
    fold.0.run.as_mut().unwrap().charge("w", 1.5, cost);

    fold.open_run("second");
    let run = fold.0.run.as_ref().unwrap();
    assert_eq!((run.charged_usd, run.tokens["w"]), (1.5, 7));
    assert!(run.charged_workers.contains("w"));

    let before_closing = fold.0.position;
    fold.apply(Event::RunClosed);
    fold.apply(Event::Committed {
        through: before_closing,
    });
    assert_eq!(fold.0.jobs().count(), 2000);

    fold.apply(Event::Committed {
        through: fold.0.position,
    });
    assert_eq!(fold.0.jobs().count(), 200);
    assert!(fold.0.job(&key("1999")).is_some());
    assert_eq!(fold.0.final_state(&key("0")), Some(State::Completed));
}
