//! Several ledgers that are open on one project.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use tempfile::TempDir;

use super::*;
use crate::model::stored::{Item, Origin, Outcome, State};

fn new_project() -> (TempDir, Project) {
    let root = tempfile::tempdir().unwrap();
    let project = crate::project::load(root.path().canonicalize().unwrap()).unwrap();
    (root, project)
}

fn ledger_path(project: &Project) -> PathBuf {
    project.state_dir().join(file::FILE_NAME)
}

/// Records a finished job, and returns its key.
fn finish(ledger: &mut Ledger, title: &str) -> Key {
    let key = Key::of_design(title, "");
    let item = Arc::new(Item {
        key: key.clone(),
        title: title.to_owned(),
        section: String::new(),
        text: String::new(),
        body: String::new(),
        options: Default::default(),
        source: String::new(),
        line: 1,
        origin: Origin::Entry,
        hints: Default::default(),
    });
    let queued = Event::Queued {
        item,
        note: String::new(),
        lessons: Vec::new(),
        done: Vec::new(),
    };
    let finished = Event::Finished {
        key: key.clone(),
        outcome: Outcome::new(State::Failed, "cold"),
    };

    ledger.record(vec![queued, finished]).unwrap();
    key
}

fn dismiss(ledger: &mut Ledger, key: &Key) {
    let event = Event::Dismissed {
        key: key.clone(),
        job_number: 1,
    };
    ledger.record(vec![event]).unwrap();
}

fn titles(history: &History) -> Vec<&str> {
    history.jobs().map(|job| job.item.title.as_str()).collect()
}

fn is_shared(one: &Ledger, other: &Ledger, key: &Key) -> bool {
    std::ptr::eq(
        one.history().job(key).unwrap(),
        other.history().job(key).unwrap(),
    )
}

#[test]
fn only_an_equal_job_is_shared_and_a_change_affects_one_history() {
    let (_root, project) = new_project();
    let mut ahead = Ledger::open(&project).unwrap();
    let mut behind = Ledger::open(&project).unwrap();
    let same = finish(&mut ahead, "same");
    let changed = finish(&mut ahead, "changed");
    behind.catch_up().unwrap();
    dismiss(&mut ahead, &changed);
    finish(&mut ahead, "later");

    behind.share_jobs(ahead.history().finished());
    assert!(is_shared(&ahead, &behind, &same));
    assert!(!is_shared(&ahead, &behind, &changed));
    assert_eq!(titles(behind.history()), ["same", "changed"]);

    dismiss(&mut ahead, &same);
    assert!(ahead.history().job(&same).unwrap().dismissed);
    assert!(behind.history().jobs().all(|job| !job.dismissed));

    behind.catch_up().unwrap();
    assert!(ahead.history().jobs().eq(behind.history().jobs()));
}

#[test]
fn reopening_keeps_the_history_unless_the_ledger_was_replaced() {
    let (_root, project) = new_project();
    let mut first = Ledger::open(&project).unwrap();
    let known = finish(&mut first, "known");
    finish(&mut Ledger::open(&project).unwrap(), "unread");

    let reopened = first.reopen(&project).unwrap();
    assert!(is_shared(&first, &reopened, &known));
    assert_eq!(titles(first.history()), ["known"]);
    assert_eq!(titles(reopened.history()), ["known", "unread"]);

    let (_other_root, other) = new_project();
    let title = "from another, longer ledger";
    finish(&mut Ledger::open(&other).unwrap(), title);
    fs::rename(ledger_path(&other), ledger_path(&project)).unwrap();
    assert_eq!(titles(first.reopen(&project).unwrap().history()), [title]);
}

#[test]
fn the_guard_holds_the_lock_and_sees_what_others_appended() {
    let (_root, project) = new_project();
    let mut ledger = Ledger::open(&project).unwrap();
    finish(&mut Ledger::open(&project).unwrap(), "elsewhere");

    let locked = ledger.lock().unwrap();
    assert_eq!(titles(locked.history()), ["elsewhere"]);
    assert_eq!(crate::fs::lock::is_held(&ledger_path(&project)), Some(true));

    drop(locked);
    assert_eq!(
        crate::fs::lock::is_held(&ledger_path(&project)),
        Some(false)
    );
}

#[test]
fn a_newer_record_stops_every_later_write_but_not_reading() {
    let (_root, project) = new_project();
    let mut ledger = Ledger::open(&project).unwrap();
    finish(&mut ledger, "before");
    let mut file = File::options()
        .append(true)
        .open(ledger_path(&project))
        .unwrap();
    writeln!(
        file,
        r#"{{"at":"2026-01-01T00:00:00Z","event":"teleported"}}"#
    )
    .unwrap();
    let content = fs::read(ledger_path(&project)).unwrap();

    assert!(ledger.catch_up().is_err());
    assert!(ledger.record(vec![Event::Reload]).is_err());
    assert!(Ledger::open(&project).is_err());

    assert_eq!(fs::read(ledger_path(&project)).unwrap(), content);
    assert_eq!(titles(&Ledger::read_only(&project).unwrap()), ["before"]);
}

#[test]
fn an_unreadable_archive_is_an_error_and_starts_no_ledger() {
    let (_root, project) = new_project();
    fs::create_dir_all(project.path(&project.completed_file())).unwrap();

    let error = Ledger::open(&project).err().unwrap().to_string();

    assert!(error.contains("completed.md"), "{error}");
    assert!(Ledger::read_only(&project).is_err());
    assert!(!ledger_path(&project).exists());
}
