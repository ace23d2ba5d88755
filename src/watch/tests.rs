//! Every kind of save, on a real filesystem.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::sync::mpsc;
use std::time::Instant;

use notify::event::Flag;
use notify::{Event, EventKind};

use super::*;

const INBOX: &str = "ideas/pending.md";
/// A watched file that a test changes to mark the end of the events that it waits for.
const MARKER: &str = "marker";
const TIMEOUT: Duration = Duration::from_secs(30);

fn write(path: &Path) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, "text\n").unwrap();
}

struct WatchedProject {
    root: tempfile::TempDir,
    watcher: Watcher,
    wakeups: mpsc::Receiver<()>,
}

impl WatchedProject {
    fn with_files(files: &[&str]) -> Self {
        Self::watch(dir_with_files(files), None)
    }

    fn watch(root: tempfile::TempDir, poll_interval: Option<Duration>) -> Self {
        let targets = WatchTargets {
            root: root.path().into(),
            files: vec![root.path().join(INBOX), root.path().join(MARKER)],
            trees: vec![root.path().join("designs")],
        };
        let (sender, wakeups) = mpsc::channel();
        // The test may have ended.
        let wake = move || sender.send(()).unwrap_or(());

        Self {
            watcher: Watcher::start(targets, poll_interval, wake),
            root,
            wakeups,
        }
    }

    fn path(&self, path: &str) -> PathBuf {
        self.root.path().join(path)
    }

    /// All changes up to now. Events keep their order, so none comes after the marker's.
    fn changes(&self) -> WatchChanges {
        let marker = self.path(MARKER);
        // Either of these is exactly one event.
        if fs::remove_file(&marker).is_err() {
            fs::File::create(&marker).unwrap();
        }

        let deadline = Instant::now() + TIMEOUT;
        let mut all = WatchChanges::default();
        while !all.files.contains(&marker) {
            let time_left = deadline.saturating_duration_since(Instant::now());
            self.wakeups.recv_timeout(time_left).unwrap();

            let changes = self.watcher.take_changes();
            all.files.extend(changes.files);
            all.in_trees.extend(changes.in_trees);
            all.everything |= changes.everything;
        }

        all.files.retain(|file| *file != marker);
        all
    }

    fn wait_for_rescan(&self) {
        while !self.watcher.take_changes().everything {
            self.wakeups.recv_timeout(TIMEOUT).unwrap();
        }
    }

    /// Asserts that a change to `path` was reported, by name or as part of a rescan.
    #[track_caller]
    fn assert_reported(&self, path: &str) {
        let changes = self.changes();
        if !changes.everything {
            assert!(lists(&changes, &self.path(path)), "{path}: {changes:?}");
        }
    }

    /// Asserts that a write to `path` is reported by name, and so that its watch is in place.
    #[track_caller]
    fn assert_watched(&self, path: &str) {
        write(&self.path(path));

        let changes = self.changes();
        assert!(lists(&changes, &self.path(path)), "{path}: {changes:?}");
    }

    #[track_caller]
    fn assert_reported_and_watched_once_written(&self, path: &str) {
        write(&self.path(path));
        self.assert_reported(path);
        self.assert_watched(path);
    }
}

fn dir_with_files(files: &[&str]) -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    for file in files {
        write(&root.path().join(file));
    }
    root
}

fn lists(changes: &WatchChanges, path: &Path) -> bool {
    let mut listed = changes.files.iter().chain(&changes.in_trees);
    listed.any(|changed| changed == path)
}

#[test]
fn reports_saves_in_place_by_rename_and_by_recreating() {
    let project = WatchedProject::with_files(&[INBOX]);
    assert_eq!(project.watcher.polling_reason(), None);

    for _ in 0..2 {
        project.assert_watched(INBOX);

        write(&project.path("ideas/.tmp"));
        fs::rename(project.path("ideas/.tmp"), project.path(INBOX)).unwrap();
        let changes = project.changes();
        assert!(changes.files.contains(&project.path(INBOX)));
        assert!(!changes.everything);

        fs::remove_file(project.path(INBOX)).unwrap();
        project.assert_reported(INBOX);
    }
}

#[test]
fn follows_directories_that_appear_vanish_and_are_replaced() {
    let project = WatchedProject::with_files(&[]);

    for (name, file) in [("ideas", INBOX), ("designs", "designs/deep/er/new.md")] {
        let dir = project.path(name);
        project.assert_reported_and_watched_once_written(file);

        fs::remove_dir_all(&dir).unwrap();
        project.assert_reported_and_watched_once_written(file);

        fs::rename(&dir, project.path(&format!("old-{name}"))).unwrap();
        project.assert_reported_and_watched_once_written(file);

        fs::remove_dir_all(&dir).unwrap();
        project.assert_reported(file);
        project.assert_reported_and_watched_once_written(file);
    }

    fs::rename(project.path("designs/deep"), project.path("designs/moved")).unwrap();
    project.assert_reported("designs/moved/er/new.md");
    project.assert_watched("designs/moved/er/new.md");
}

#[test]
fn follows_the_project_directory_when_it_is_replaced() {
    let project = WatchedProject::with_files(&[INBOX]);
    let elsewhere = tempfile::tempdir().unwrap();

    fs::rename(project.root.path(), elsewhere.path().join("old")).unwrap();
    project.wait_for_rescan();
    write(&project.path(INBOX));
    project.wait_for_rescan();

    project.assert_watched(INBOX);
}

#[test]
fn follows_a_linked_inbox_when_its_link_is_changed() {
    let elsewhere = tempfile::tempdir().unwrap();
    let project = WatchedProject::with_files(&[INBOX]);

    for name in ["one/a.md", "two/b.md"] {
        let target = elsewhere.path().join(name);
        write(&target);
        symlink(&target, project.path("link")).unwrap();
        fs::rename(project.path("link"), project.path(INBOX)).unwrap();
        project.assert_reported(INBOX);

        write(&target.with_extension("tmp"));
        fs::rename(target.with_extension("tmp"), &target).unwrap();
        assert!(project.changes().files.contains(&project.path(INBOX)));
        project.assert_watched(INBOX);
    }
}

#[test]
fn follows_links_within_a_tree() {
    let root = dir_with_files(&["designs/a.md", "notes/b.md", "other/c.md"]);
    symlink("../notes", root.path().join("designs/notes")).unwrap();
    symlink("../other/c.md", root.path().join("designs/c.md")).unwrap();
    symlink("..", root.path().join("designs/up")).unwrap();

    let project = WatchedProject::watch(root, None);

    project.assert_watched("designs/notes/b.md");
    project.assert_watched("designs/c.md");
}

#[test]
fn reads_and_unrelated_writes_wake_nobody() {
    let project = WatchedProject::with_files(&[INBOX, "designs/a.md"]);

    fs::read(project.path(INBOX)).unwrap();
    fs::read(project.path("designs/a.md")).unwrap();
    for file in [
        "ideas/completed.md",
        "ideas/runs/1/output.md",
        "src/a.rs",
        "designs/.git/index",
    ] {
        write(&project.path(file));
    }
    project.watcher.refresh();

    assert_eq!(project.changes(), WatchChanges::default());
    assert!(project.wakeups.try_recv().is_err(), "only the marker wakes");
}

#[test]
fn an_overflow_causes_a_rescan_and_watching_goes_on() {
    let project = WatchedProject::with_files(&[INBOX]);

    let overflow = Event::new(EventKind::Other).set_flag(Flag::Rescan);
    project.watcher.sink.on_event(Ok(overflow));

    assert!(project.watcher.take_changes().everything);
    project.assert_watched(INBOX);
}

#[test]
fn polling_goes_on_until_the_watcher_is_dropped() {
    let project = WatchedProject::watch(dir_with_files(&[]), Some(Duration::from_millis(1)));

    project.wakeups.recv_timeout(TIMEOUT).unwrap();
    assert!(project.watcher.take_changes().everything);
    assert!(project.watcher.polling_reason().unwrap().contains("poll"));

    drop(project.watcher);
    assert!(project.wakeups.iter().take(10_000).count() < 10_000);
}
