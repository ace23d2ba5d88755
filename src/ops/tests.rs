//! Tests of the operations, on a project in a temporary directory with no runner.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::follow::{EventFollower, Waiter};
use super::*;
use crate::base::error::Error;
use crate::ledger::Ledger;
use crate::model::stored::State;
use crate::project;
use crate::project::snapshot::Snapshot;

const CONFIG: &str = r#"
worker = "plain"

[git]
commit = false

[workers.plain]
command = ["true"]

[workers.scripts]
kind = "shell"

[workers.flaky]
command = ["true"]
fallback = "scripts"
"#;

struct Fixture {
    project: Project,
    _dir: TempDir,
}

impl Fixture {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join("fbatch.toml"), CONFIG).unwrap();
        Self {
            project: project::find(dir.path()).unwrap(),
            _dir: dir,
        }
    }

    fn try_add(&self, options: Value, requester: Requester) -> OpsResult<Added> {
        let entry = new_entry("Paint the fence", &options, "")?;
        add(&self.project, &entry, requester)
    }

    /// Adds an item with the id `fence`.
    fn add(&self) -> Added {
        self.try_add(json!({"id": "fence"}), Requester::User)
            .unwrap()
    }

    fn snapshot(&self) -> Snapshot {
        Snapshot::take(self.project.clone()).unwrap()
    }

    fn state(&self) -> State {
        show(&self.snapshot(), "fence").unwrap().item.state
    }
}

#[test]
fn the_same_entry_is_queued_once() {
    let fixture = Fixture::new();

    assert!(!fixture.add().was_already_queued);
    assert!(fixture.add().was_already_queued);

    assert_eq!(list(&fixture.snapshot()).items.len(), 1);
}

#[test]
fn typed_and_untyped_arguments_give_the_same_entry() {
    let fixture = Fixture::new();
    let typed = json!({"attempts": 2, "priority": -1, "after": [], "recipe": null, "start": true});
    let untyped = json!({"attempts": "2", "priority": "-1"});

    let first = fixture.try_add(typed, Requester::User).unwrap();
    let second = fixture.try_add(untyped, Requester::User).unwrap();

    assert_eq!(first.item.options.attempts, Some(2));
    assert_eq!(first.item.key, second.item.key);
}

#[test]
fn an_entry_that_could_not_run_is_a_usage_error_and_is_not_added() {
    let fixture = Fixture::new();

    let error = fixture
        .try_add(json!({"after": ["nothing"]}), Requester::User)
        .unwrap_err();

    assert!(matches!(error, OpsError::InvalidOption { .. }), "{error}");
    assert!(matches!(Error::from(error), Error::Usage(_)));
    assert_eq!(fixture.snapshot().queue.all_items(), []);
}

#[test]
fn only_the_user_can_reach_a_shell_worker() {
    let fixture = Fixture::new();

    for worker in ["scripts", "flaky"] {
        let error = fixture
            .try_add(json!({"worker": worker}), Requester::Client)
            .unwrap_err();
        assert!(matches!(error, OpsError::ShellNotAllowed { .. }), "{error}");
    }

    fixture
        .try_add(json!({"worker": "flaky"}), Requester::User)
        .unwrap();
    fixture
        .try_add(json!({"worker": "plain"}), Requester::Client)
        .unwrap();
}

#[test]
fn an_item_can_be_retried_only_after_it_has_ended() {
    let fixture = Fixture::new();
    fixture.add();
    let error = retry(&fixture.project, "fence", "").unwrap_err();
    assert!(matches!(error, OpsError::NotFinished { .. }), "{error}");

    assert_eq!(
        cancel(&fixture.project, "fence").unwrap().state,
        State::Cancelled
    );
    let error = cancel(&fixture.project, "fence").unwrap_err();
    assert!(matches!(error, OpsError::AlreadyFinished { .. }), "{error}");

    let receipt = retry(&fixture.project, "fence", " in green ").unwrap();
    assert_eq!(
        receipt.to_string(),
        "Queued “Paint the fence” again, with the note: in green"
    );
    assert_eq!(fixture.state(), State::Queued);
}

#[test]
fn a_pause_lasts_until_it_is_resumed() {
    let Fixture { project, _dir } = Fixture::new();

    pause(&project, PauseTarget::Queue).unwrap();
    assert!(Ledger::read_only(&project).unwrap().paused);

    resume(&project, PauseTarget::Queue).unwrap();
    assert!(!Ledger::read_only(&project).unwrap().paused);
}

#[test]
fn an_unknown_worker_cannot_be_paused() {
    let fixture = Fixture::new();

    let error = pause(&fixture.project, PauseTarget::Worker("plian".to_owned())).unwrap_err();

    assert_eq!(
        error.to_string(),
        "there is no worker `plian`; did you mean `plain`?"
    );
}

#[test]
fn a_stop_with_no_runner_writes_nothing() {
    let fixture = Fixture::new();

    let receipt = stop(&fixture.project, StopMode::AfterRunningWork).unwrap();

    assert_eq!(receipt.to_string(), "No runner is alive.");
    assert!(!fixture.project.state_dir().exists());
}

#[test]
fn followers_see_a_change_at_their_next_poll() {
    let fixture = Fixture::new();
    fixture.add();
    let mut waiter = Waiter::for_name(fixture.project.clone(), "fence").unwrap();
    let mut follower = EventFollower::new(&fixture.project, None, None).unwrap();
    let mut positions = Vec::new();

    assert!(waiter.poll().unwrap().is_none());
    follower
        .poll(|event| positions.push(event.position))
        .unwrap();
    assert_eq!(positions.len(), 1);

    cancel(&fixture.project, "fence").unwrap();

    assert_eq!(
        waiter.poll().unwrap().unwrap().shown.item.state,
        State::Cancelled
    );
    follower
        .poll(|event| positions.push(event.position))
        .unwrap();
    assert!(positions.len() > 1);
    assert!(!positions[1..].contains(&positions[0]));
}

#[test]
fn an_unreadable_summary_is_an_error_if_the_ledger_cannot_replace_it() {
    let fixture = Fixture::new();
    fs::create_dir_all(fixture.project.path("ideas/summary.md")).unwrap();

    let error = summary_markdown(&fixture.snapshot()).unwrap_err();
    assert!(error.to_string().contains("ideas/summary.md"), "{error}");

    fixture.add();
    cancel(&fixture.project, "fence").unwrap();
    assert!(
        summary_markdown(&fixture.snapshot())
            .unwrap()
            .contains("Paint the fence")
    );
}
