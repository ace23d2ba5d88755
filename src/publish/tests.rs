//! Tests of publishing, on a project in a temporary directory outside git.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;
use tempfile::TempDir;

use super::{CommitMode, PageInputs, Publisher, commit_results, is_commit_pending};
use crate::git::CommitLock;
use crate::model::stored::{Event, Plan, StopCause};
use crate::ops::finalize;
use crate::project;
use crate::project::sources::Sources;
use crate::schedule::{ScheduleContext, start_events};

const INBOX: &str = "ideas/pending.md";
const FAILED: &str = "ideas/failed.md";
const SUMMARY: &str = "ideas/summary.md";

/// A project whose only item has been cancelled, and not yet archived.
struct Fixture {
    dir: TempDir,
    publisher: Publisher,
    inputs: PageInputs,
}

impl Fixture {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let config = "[workers.test]\ncommand = [\"true\"]\n[git]\ncommit = false\n";
        fs::write(dir.path().join("fbatch.toml"), config).unwrap();
        fs::create_dir(dir.path().join("ideas")).unwrap();
        fs::write(dir.path().join(INBOX), "- [ ] Paint the fence\n").unwrap();

        let project = project::find(dir.path()).unwrap();
        let publisher = Publisher::open(&project).unwrap();
        let mut ledger = publisher.ledger();
        let queue = Sources::read_queue(&project, ledger.history()).unwrap();

        let item = &queue.items[0];
        let context = ScheduleContext::new(&project, ledger.history(), &queue, Timestamp::now());
        let mut events =
            start_events::job_opened(context, item, Plan::default(), Path::exists, None);
        events.push(Event::Stopping {
            key: item.key.clone(),
            cause: StopCause::Cancelled,
        });
        ledger.record(events).unwrap();
        finalize::finish_jobs(&project, &mut ledger, None).unwrap();
        drop(ledger);

        let inputs = PageInputs {
            queue: Arc::new(queue),
            has_live_runner: false,
            errors: Vec::new(),
            user_is_ticking: false,
        };
        Self {
            dir,
            publisher,
            inputs,
        }
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.dir.path().join(path)).unwrap()
    }

    /// Puts a directory where a file belongs, which not even root can read as one.
    fn make_unreadable(&self, path: &str) {
        let path = self.dir.path().join(path);
        if path.exists() {
            fs::remove_file(&path).unwrap();
        }
        fs::create_dir(path).unwrap();
    }
}

#[test]
fn a_finished_job_moves_to_the_archive_once() {
    let fixture = Fixture::new();
    let mut records = fixture.publisher.lock().unwrap();

    for _ in 0..2 {
        assert!(records.archive_finished().unwrap().is_empty());
    }

    assert_eq!(
        fixture.read(FAILED).matches("<!-- fbatch: filed ").count(),
        1
    );
    assert!(fixture.read(FAILED).contains("Paint the fence"));
    assert!(!fixture.read(INBOX).contains("Paint the fence"));
}

#[test]
fn an_unreadable_archive_is_an_error_and_the_entry_stays_in_the_inbox() {
    let fixture = Fixture::new();
    fixture.make_unreadable(FAILED);

    let error = fixture
        .publisher
        .lock()
        .unwrap()
        .archive_finished()
        .unwrap_err();

    assert!(error.to_string().contains(FAILED), "{error}");
    assert!(fixture.read(INBOX).contains("Paint the fence"));
}

#[test]
fn an_unreadable_source_is_reported_and_its_job_stays_pending() {
    let fixture = Fixture::new();
    fixture.make_unreadable(INBOX);
    let mut records = fixture.publisher.lock().unwrap();

    let source_errors = records.archive_finished().unwrap();

    assert_eq!(source_errors.len(), 1);
    assert_eq!(records.history().awaiting_archive().count(), 1);
}

#[test]
fn a_missing_summary_has_no_ticks_but_an_unreadable_one_is_an_error() {
    let fixture = Fixture::new();
    let records = fixture.publisher.lock().unwrap();
    assert_eq!(records.read_ticks().unwrap().actions, []);

    fixture.make_unreadable(SUMMARY);
    let error = records.read_ticks().unwrap_err();

    assert!(error.to_string().contains(SUMMARY), "{error}");
}

#[test]
fn the_summary_shows_errors_and_keeps_the_users_notes() {
    let mut fixture = Fixture::new();
    let mut records = fixture.publisher.lock().unwrap();
    records.write_pages(&fixture.inputs).unwrap();
    fs::write(
        fixture.dir.path().join(SUMMARY),
        fixture.read(SUMMARY) + "Buy paint\n",
    )
    .unwrap();

    fixture.inputs.errors.push("the disk is full".to_owned());
    records.write_pages(&fixture.inputs).unwrap();

    assert!(fixture.read(SUMMARY).contains("the disk is full"));
    assert!(fixture.read(SUMMARY).contains("Buy paint"));
}

#[test]
fn a_commit_stays_pending_while_another_process_commits() {
    let Fixture {
        publisher,
        inputs,
        dir: _dir,
    } = Fixture::new();
    publisher.lock().unwrap().archive_finished().unwrap();

    let lock = CommitLock::acquire(&publisher.project().state_dir()).unwrap();
    commit_results(&publisher, &inputs, CommitMode::IfPending).unwrap();
    assert!(is_commit_pending(publisher.ledger().history()));

    drop(lock);
    commit_results(&publisher, &inputs, CommitMode::IfPending).unwrap();
    assert!(!is_commit_pending(publisher.ledger().history()));
}
