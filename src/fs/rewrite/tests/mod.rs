//! Rewrites of real files. Here, each kind of writer strikes at an exact step.

#[cfg(debug_assertions)]
mod crashes;
mod races;

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::time::Instant;

use tempfile::TempDir;

use super::*;
use crate::base::error::Error;

const INBOX: &str = "ideas/pending.md";
const LIMIT: u64 = 1 << 20;
const BEFORE: &str = "rewrite: about to swap";
const AFTER: &str = "rewrite: swapped";

struct Project {
    root: TempDir,
    inbox: PathBuf,
    rewriter: Rewriter,
}

fn without_done(text: &str) -> Result<Option<String>> {
    Ok(Some(
        text.split_inclusive('\n')
            .filter(|line| !line.starts_with("done"))
            .collect(),
    ))
}

fn open_to_append(path: &Path) -> File {
    File::options().append(true).open(path).unwrap()
}

fn append(path: &Path, text: &str) {
    open_to_append(path).write_all(text.as_bytes()).unwrap();
}

fn in_place(path: &Path, text: &str) {
    fs::write(path, text).unwrap();
}

fn by_rename(path: &Path, text: &str) {
    fs::write(path.with_extension("tmp"), text).unwrap();
    fs::rename(path.with_extension("tmp"), path).unwrap();
}

fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "waited too long for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

impl Project {
    fn new(text: impl AsRef<[u8]>) -> Self {
        let root = TempDir::new().unwrap();
        let inbox = root.path().join(INBOX);
        fs::create_dir(root.path().join("ideas")).unwrap();
        fs::write(&inbox, text).unwrap();
        Self {
            rewriter: Rewriter::new(root.path(), &root.path().join(".fbatch")),
            root,
            inbox,
        }
    }

    fn drain(&self) -> EditOutcome {
        self.rewriter
            .edit(INBOX, LIMIT, IfMissing::Skip, &mut without_done)
            .unwrap()
    }

    fn at(&self, step: &'static str, write: fn(&Path, &str), text: &'static str) {
        let inbox = self.inbox.clone();
        system::at(step, move || write(&inbox, text));
    }

    fn text(&self) -> String {
        fs::read_to_string(&self.inbox).unwrap()
    }

    fn copies(&self) -> Vec<Vec<u8>> {
        let root = self.root.path();
        conflict_copies(root, INBOX)
            .iter()
            .map(|copy| fs::read(root.join(copy)).unwrap())
            .collect()
    }

    fn comes_to(&self, text: &str) {
        until(text, || {
            self.rewriter.recover().is_ok() && self.text() == text
        });
    }

    fn settle(&self) {
        until("an empty journal", || {
            self.rewriter.recover().unwrap().next_check.is_none()
        });
    }
}

#[test]
fn keeps_mode_link_and_encoding_and_leaves_nothing_behind() {
    let project = Project::new(b"done\r\ncaf\xE9 \x93x\x94\r\n");
    let real = project.root.path().join("vault.md");
    fs::rename(&project.inbox, &real).unwrap();
    symlink("../vault.md", &project.inbox).unwrap();
    fs::set_permissions(&real, Permissions::from_mode(0o640)).unwrap();
    assert_eq!(
        project.drain(),
        EditOutcome {
            changed: true,
            ..EditOutcome::default()
        }
    );
    assert_eq!(project.drain(), EditOutcome::default());
    assert!(project.inbox.is_symlink());
    assert_eq!(fs::read(&real).unwrap(), b"caf\xE9 \x93x\x94\r\n");
    assert_eq!(
        fs::metadata(&real).unwrap().permissions().mode() & 0o777,
        0o640
    );
    project.settle();
    assert!(project.rewriter.journal.ids().unwrap().is_empty());
}

#[test]
fn refuses_what_the_file_cannot_hold() {
    let project = Project::new(b"caf\xE9\n");
    for (added, cause) in [
        ("日本\n".to_owned(), "Windows-1252"),
        ("x".repeat(200), "limit"),
    ] {
        let edit = project
            .rewriter
            .edit(INBOX, 100, IfMissing::Skip, &mut |text| {
                Ok(Some(format!("{text}{added}")))
            });
        assert!(edit.unwrap_err().to_string().contains(cause));
        assert_eq!(fs::read(&project.inbox).unwrap(), b"caf\xE9\n");
    }
}

#[test]
fn a_missing_file_is_skipped_or_created_but_never_clobbered() {
    let project = Project::new("");
    let mut add = |text: &str| Ok(Some(format!("{text}ours\n")));
    assert!(
        project
            .rewriter
            .edit("a/b/new.md", LIMIT, IfMissing::Skip, &mut add)
            .unwrap()
            .missing
    );
    assert!(
        project
            .rewriter
            .edit("a/b/new.md", LIMIT, IfMissing::Create, &mut add)
            .unwrap()
            .changed
    );
    assert_eq!(
        fs::read_to_string(project.root.path().join("a/b/new.md")).unwrap(),
        "ours\n"
    );

    fs::remove_file(&project.inbox).unwrap();
    symlink("../not/yet.md", &project.inbox).unwrap();
    project.at("rewrite: about to create", in_place, "theirs\n");
    project
        .rewriter
        .edit(INBOX, LIMIT, IfMissing::Create, &mut add)
        .unwrap();
    assert_eq!(
        (project.text().as_str(), project.inbox.is_symlink()),
        ("theirs\nours\n", true)
    );
}

#[test]
fn a_save_in_the_instant_of_the_swap_is_kept() {
    for weak in [false, true] {
        system::WEAK.set(weak);
        for save in [in_place, by_rename] {
            let project = Project::new("done\nkeep\n");
            project.at(BEFORE, save, "first\ndone\nkeep, edited\n");
            assert_eq!(project.drain().conflict, None);
            project.comes_to("first\nkeep, edited\n");
        }
    }
}

#[test]
fn lines_appended_around_the_swap_stay_in_order() {
    for weak in [false, true] {
        system::WEAK.set(weak);
        let project = Project::new("done\nkeep\n");
        for (step, line) in [
            (BEFORE, "1\n"),
            (AFTER, "2\n"),
            (BEFORE, "2\n"),
            (AFTER, "3\n"),
        ] {
            project.at(step, append, line);
        }
        project.drain();
        assert_eq!(project.text(), "keep\n1\n2\n2\n3\n");
    }
}

#[test]
fn a_save_and_an_append_are_merged_and_two_saves_are_not_doubled() {
    for (second, text, merged) in [
        (append as fn(&Path, &str), "late\n", "keep\nnew\nlate\n"),
        (
            by_rename,
            "keep\ndone\nnew\nnewer\n",
            "keep\ndone\nnew\nnewer\n",
        ),
    ] {
        let project = Project::new("keep\ndone\n");
        project.at(BEFORE, by_rename, "keep\ndone\nnew");
        project.at(AFTER, second, text);
        assert_eq!(project.drain().conflict, None);
        project.comes_to(merged);
    }
}

#[test]
fn truncating_the_old_file_and_writing_the_new_one_loses_nothing() {
    let project = Project::new("done\nkeep\n");
    project.at(BEFORE, in_place, "");
    project.at(AFTER, in_place, "new\nkeep\n");
    project.drain();
    project.settle();
    assert_eq!(project.text(), "new\nkeep\n");
}

#[test]
fn a_writer_that_stays_is_followed_by_whole_lines() {
    for weak in [false, true] {
        system::WEAK.set(weak);
        let project = Project::new("done\nkeep");
        let mut held = open_to_append(&project.inbox);
        project.drain();
        held.write_all(b"\none\ntw").unwrap();
        project.comes_to("keep\none\n");
        append(&project.inbox, "other");
        held.write_all(b"o\n").unwrap();
        project.comes_to("keep\none\nother\ntwo\n");
        assert!(project.rewriter.recover().unwrap().next_check.is_some());
    }
}

#[test]
fn a_full_save_through_an_old_descriptor_is_merged_later() {
    for weak in [false, true] {
        system::WEAK.set(weak);
        let project = Project::new("a\ndone\nb\n");
        let mut held = File::options().write(true).open(&project.inbox).unwrap();
        project.drain();
        held.set_len(0).unwrap();
        project.rewriter.recover().unwrap();
        assert_eq!(project.text(), "a\nb\n");
        held.write_all(b"A\ndone\nb\nc\n").unwrap();
        drop(held);
        project.comes_to("A\nb\nc\n");
    }
}

#[test]
fn what_cannot_be_merged_is_kept_in_sight_once() {
    for save in [b"done, but reworded\nb\n".as_slice(), b"\0binary"] {
        let project = Project::new("done\nb\n");
        let mut held = File::options().write(true).open(&project.inbox).unwrap();
        project.drain();
        held.set_len(0).unwrap();
        held.write_all(save).unwrap();
        drop(held);
        let mut reported = Vec::new();
        until("the conflict", || {
            reported.extend(project.rewriter.recover().unwrap().conflicts);
            !reported.is_empty()
        });
        assert_eq!(project.rewriter.recover().unwrap().conflicts, [""; 0]);
        assert_eq!(reported, conflict_copies(project.root.path(), INBOX));
        assert!(reported[0].starts_with("ideas/pending.conflict-2"));
        assert!(reported[0].ends_with(".md"));
        assert_eq!(
            (project.text().as_str(), project.copies()),
            ("b\n", vec![save.to_vec()])
        );
    }
}

#[test]
fn a_change_that_fails_on_the_persons_save_puts_that_save_back() {
    let project = Project::new("done\n");
    project.at(BEFORE, by_rename, "broken\n");
    let mut change = |text: &str| {
        if text == "done\n" {
            without_done(text)
        } else {
            Err(Error::Refused("no".into()))
        }
    };
    let edit = project
        .rewriter
        .edit(INBOX, LIMIT, IfMissing::Skip, &mut change);
    assert_eq!(
        (
            edit.unwrap_err().to_string().as_str(),
            project.text().as_str()
        ),
        ("no", "broken\n")
    );
}

#[test]
fn state_may_be_deleted_at_any_step() {
    for step in ["rewrite: intent", "rewrite: staged", BEFORE, AFTER] {
        let project = Project::new("done\nkeep\n");
        let state = project.root.path().join(".fbatch");
        system::at(step, move || fs::remove_dir_all(state).unwrap());
        assert!(project.drain().changed);
        assert_eq!(project.text(), "keep\n");
    }
}

#[test]
fn state_is_out_of_sight_of_git() {
    let project = Project::new("done\n");
    let repository = git2::Repository::init(project.root.path()).unwrap();
    project.drain();
    let statuses = repository
        .statuses(Some(git2::StatusOptions::new().include_untracked(true)))
        .unwrap();
    assert_eq!(
        statuses
            .iter()
            .map(|entry| entry.path_bytes().to_vec())
            .collect::<Vec<_>>(),
        [b"ideas/"]
    );
    assert_eq!(
        fs::read_dir(project.root.path().join("ideas"))
            .unwrap()
            .count(),
        1
    );
}

#[test]
fn state_may_be_on_another_filesystem() {
    let state = TempDir::new_in("/dev/shm")
        .or_else(|_| TempDir::new())
        .unwrap();
    let mut project = Project::new("done\nkeep\n");
    project.rewriter = Rewriter::new(project.root.path(), state.path());
    project.at(BEFORE, append, "new\n");
    project.drain();
    project
        .rewriter
        .edit("ideas/rules.md", LIMIT, IfMissing::Create, &mut |_| {
            Ok(Some("rule\n".into()))
        })
        .unwrap();
    project.settle();
    assert_eq!(project.text(), "keep\nnew\n");
    assert_eq!(
        fs::read_dir(project.root.path().join("ideas"))
            .unwrap()
            .count(),
        2
    );
}
