//! Every kind of save, on a real filesystem.

use std::fs;
use std::os::unix::fs::symlink;
use std::time::Instant;

use super::*;

const INBOX: &str = "ideas/pending.md";

struct Watched {
    root: tempfile::TempDir,
    watcher: Watcher,
    wakes: mpsc::Receiver<()>,
}

fn write(path: PathBuf) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, "text\n").unwrap();
}

impl Watched {
    fn new(poll: Option<Duration>, prepare: impl FnOnce(&Path)) -> Self {
        let root = tempfile::tempdir().unwrap();
        let at = root.path();
        prepare(at);
        let targets = WatchTargets {
            root: at.into(),
            files: vec![at.join(INBOX), at.join("fence")],
            trees: vec![at.join("designs")],
        };
        let (sender, wakes) = mpsc::channel();
        let watcher = Watcher::start(targets, poll, move || sender.send(()).unwrap_or(()));
        Self {
            root,
            watcher,
            wakes,
        }
    }

    fn at(&self, path: &str) -> PathBuf {
        self.root.path().join(path)
    }

    /// All that is reported until a file made now is. Events keep their order, so nothing earlier is still to come.
    fn changes(&self) -> WatchChanges {
        let fence = self.at("fence");
        let mut all = WatchChanges::default();
        let deadline = Instant::now() + Duration::from_secs(30);
        // Each of these is one event.
        if fs::remove_file(&fence).is_err() {
            fs::File::create(&fence).unwrap();
        }
        while !all.files.contains(&fence) {
            self.wakes
                .recv_timeout(deadline.saturating_duration_since(Instant::now()))
                .unwrap();
            let changes = self.watcher.take_changes();
            all.files.extend(changes.files);
            all.in_trees.extend(changes.in_trees);
            all.everything |= changes.everything;
        }
        all.files.retain(|file| *file != fence);
        all
    }

    fn saw(&self, path: &str) -> bool {
        let changes = self.changes();
        changes.everything
            || changes
                .files
                .iter()
                .chain(&changes.in_trees)
                .any(|seen| *seen == self.at(path))
    }

    /// A plain write is reported by name, so the watch is in place.
    fn assert_follows(&self, path: &str) {
        write(self.at(path));
        let changes = self.changes();
        assert!(
            changes
                .files
                .iter()
                .chain(&changes.in_trees)
                .any(|seen| *seen == self.at(path)),
            "{path}: {changes:?}"
        );
    }
}

#[test]
fn sees_saves_in_place_by_rename_and_by_recreating() {
    let watched = Watched::new(None, |root| write(root.join(INBOX)));
    assert_eq!(watched.watcher.polling_reason(), None);
    for _ in 0..2 {
        watched.assert_follows(INBOX);
        write(watched.at("ideas/.tmp"));
        fs::rename(watched.at("ideas/.tmp"), watched.at(INBOX)).unwrap();
        let changes = watched.changes();
        assert!(changes.files.contains(&watched.at(INBOX)));
        assert!(!changes.everything);
        fs::remove_file(watched.at(INBOX)).unwrap();
        assert!(watched.saw(INBOX));
    }
}

#[test]
fn follows_folders_that_appear_vanish_and_are_replaced() {
    let watched = Watched::new(None, |_| {});
    for (folder, file) in [("ideas", INBOX), ("designs", "designs/deep/er/new.md")] {
        let replacements: [&dyn Fn(); 4] = [
            &|| {},
            &|| fs::remove_dir_all(watched.at(folder)).unwrap(),
            &|| fs::rename(watched.at(folder), watched.at(&format!("old-{folder}"))).unwrap(),
            &|| {
                fs::remove_dir_all(watched.at(folder)).unwrap();
                assert!(watched.saw(file));
            },
        ];
        for replace in replacements {
            replace();
            write(watched.at(file));
            assert!(watched.saw(file));
            watched.assert_follows(file);
        }
    }
    fs::rename(watched.at("designs/deep"), watched.at("designs/moved")).unwrap();
    assert!(watched.saw("designs/moved/er/new.md"));
    watched.assert_follows("designs/moved/er/new.md");
}

#[test]
fn follows_the_project_folder_when_it_is_replaced() {
    let watched = Watched::new(None, |root| write(root.join(INBOX)));
    let attic = tempfile::tempdir().unwrap();
    let rescan = || {
        while !watched.watcher.take_changes().everything {
            watched.wakes.recv_timeout(Duration::from_secs(30)).unwrap();
        }
    };
    fs::rename(watched.root.path(), attic.path().join("old")).unwrap();
    rescan();
    write(watched.at(INBOX));
    rescan();
    watched.assert_follows(INBOX);
}

#[test]
fn follows_a_linked_inbox_when_it_is_retargeted() {
    let vault = tempfile::tempdir().unwrap();
    let watched = Watched::new(None, |root| write(root.join(INBOX)));
    for target in ["one/a.md", "two/b.md"].map(|name| vault.path().join(name)) {
        write(target.clone());
        symlink(&target, watched.at("link")).unwrap();
        fs::rename(watched.at("link"), watched.at(INBOX)).unwrap();
        assert!(watched.saw(INBOX));
        write(target.with_extension("tmp"));
        fs::rename(target.with_extension("tmp"), &target).unwrap();
        assert!(watched.changes().files.contains(&watched.at(INBOX)));
        watched.assert_follows(INBOX);
    }
}

#[test]
fn follows_links_within_a_tree() {
    let watched = Watched::new(None, |root| {
        ["designs/a.md", "notes/b.md", "other/c.md"]
            .into_iter()
            .for_each(|file| write(root.join(file)));
        symlink("../notes", root.join("designs/notes")).unwrap();
        symlink("../other/c.md", root.join("designs/c.md")).unwrap();
        symlink("..", root.join("designs/up")).unwrap();
    });
    watched.assert_follows("designs/notes/b.md");
    watched.assert_follows("designs/c.md");
}

#[test]
fn reading_and_other_files_wake_nobody() {
    let watched = Watched::new(None, |root| {
        [INBOX, "designs/a.md"]
            .into_iter()
            .for_each(|file| write(root.join(file)))
    });
    fs::read(watched.at(INBOX)).unwrap();
    fs::read(watched.at("designs/a.md")).unwrap();
    [
        "ideas/completed.md",
        "ideas/runs/1/output.md",
        "src/a.rs",
        "designs/.git/index",
    ]
    .into_iter()
    .for_each(|file| write(watched.at(file)));
    watched.watcher.refresh();
    assert_eq!(watched.changes(), WatchChanges::default());
    assert!(watched.wakes.try_recv().is_err(), "only the fence wakes");
}

#[test]
fn an_overflow_rescans_and_keeps_watching() {
    let watched = Watched::new(None, |root| write(root.join(INBOX)));
    watched.watcher.shared.receive(Ok(
        Event::new(EventKind::Other).set_flag(notify::event::Flag::Rescan)
    ));
    assert!(watched.watcher.take_changes().everything);
    watched.assert_follows(INBOX);
}

#[test]
fn polling_ticks_until_it_is_dropped() {
    let Watched { watcher, wakes, .. } = Watched::new(Some(Duration::from_millis(1)), |_| {});
    wakes.recv_timeout(Duration::from_secs(30)).unwrap();
    assert!(watcher.take_changes().everything);
    assert!(watcher.polling_reason().unwrap().contains("poll"));
    drop(watcher);
    assert!(wakes.iter().take(10_000).count() < 10_000);
}
