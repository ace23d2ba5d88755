//! Single edits, with each kind of writer acting at an exact step.

use std::fs::Permissions;
use std::os::unix::fs::{PermissionsExt, symlink};

use super::*;
use crate::base::error::Error;

#[test]
fn an_edit_keeps_the_mode_the_link_and_the_encoding_and_leaves_no_file_behind() {
    let project = TestProject::new(b"done\r\ncaf\xE9 \x93x\x94\r\n");
    let real = project.path("vault.md");
    fs::rename(&project.inbox, &real).unwrap();
    symlink("../vault.md", &project.inbox).unwrap();
    fs::set_permissions(&real, Permissions::from_mode(0o640)).unwrap();

    assert_eq!(
        project.remove_done(),
        EditOutcome {
            changed: true,
            ..EditOutcome::default()
        }
    );
    assert_eq!(project.remove_done(), EditOutcome::default());

    assert!(project.inbox.is_symlink());
    assert_eq!(fs::read(&real).unwrap(), b"caf\xE9 \x93x\x94\r\n");
    assert_eq!(
        fs::metadata(&real).unwrap().permissions().mode() & 0o777,
        0o640
    );

    project.recover_fully();
    assert!(project.rewriter.intents.ids().unwrap().is_empty());
}

#[test]
fn text_that_the_file_cannot_hold_is_an_error() {
    let project = TestProject::new(b"caf\xE9\n");

    for (added, cause) in [
        ("日本\n".to_owned(), "Windows-1252"),
        ("x".repeat(200), "limit"),
    ] {
        let mut add = |text: &str| Ok(Some(format!("{text}{added}")));
        let result = project.rewriter.edit(INBOX, 100, IfMissing::Skip, &mut add);

        assert!(result.unwrap_err().to_string().contains(cause));
        assert_eq!(fs::read(&project.inbox).unwrap(), b"caf\xE9\n");
    }
}

#[test]
fn a_missing_file_is_skipped_or_created_but_never_clobbered() {
    let project = TestProject::new("");
    let edit = |path, if_missing| {
        let mut add = |text: &str| Ok(Some(format!("{text}ours\n")));
        project
            .rewriter
            .edit(path, MAX_BYTES, if_missing, &mut add)
            .unwrap()
    };

    assert!(edit("a/b/new.md", IfMissing::Skip).missing);
    assert!(edit("a/b/new.md", IfMissing::Create).changed);
    assert_eq!(
        fs::read_to_string(project.path("a/b/new.md")).unwrap(),
        "ours\n"
    );

    fs::remove_file(&project.inbox).unwrap();
    symlink("../not/yet.md", &project.inbox).unwrap();
    project.write_at("rewrite: about to create", save_in_place, "theirs\n");
    edit(INBOX, IfMissing::Create);
    assert_eq!(project.text(), "theirs\nours\n");
    assert!(project.inbox.is_symlink());
}

#[test]
fn a_save_just_before_the_swap_is_kept() {
    for like_nfs in [false, true] {
        system::LIKE_NFS.set(like_nfs);
        for save in [save_in_place, save_by_rename] {
            let project = TestProject::new("done\nkeep\n");
            project.write_at(BEFORE_SWAP, save, "first\ndone\nkeep, edited\n");

            assert_eq!(project.remove_done().conflict, None);
            project.recover_until_text_is("first\nkeep, edited\n");
        }
    }
}

#[test]
fn lines_appended_around_the_swap_stay_in_order() {
    for like_nfs in [false, true] {
        system::LIKE_NFS.set(like_nfs);
        let project = TestProject::new("done\nkeep\n");
        for (step, line) in [
            (BEFORE_SWAP, "1\n"),
            (AFTER_SWAP, "2\n"),
            (BEFORE_SWAP, "2\n"),
            (AFTER_SWAP, "3\n"),
        ] {
            project.write_at(step, append, line);
        }

        project.remove_done();
        assert_eq!(project.text(), "keep\n1\n2\n2\n3\n");
    }
}

#[test]
fn a_save_and_an_append_are_merged_and_two_saves_are_not_doubled() {
    let cases: [(Writer, _, _); 2] = [
        (append, "late\n", "keep\nnew\nlate\n"),
        (
            save_by_rename,
            "keep\ndone\nnew\nnewer\n",
            "keep\ndone\nnew\nnewer\n",
        ),
    ];
    for (second_writer, text, merged) in cases {
        let project = TestProject::new("keep\ndone\n");
        project.write_at(BEFORE_SWAP, save_by_rename, "keep\ndone\nnew");
        project.write_at(AFTER_SWAP, second_writer, text);

        assert_eq!(project.remove_done().conflict, None);
        project.recover_until_text_is(merged);
    }
}

#[test]
fn truncating_the_old_file_and_writing_the_new_one_loses_nothing() {
    let project = TestProject::new("done\nkeep\n");
    project.write_at(BEFORE_SWAP, save_in_place, "");
    project.write_at(AFTER_SWAP, save_in_place, "new\nkeep\n");

    project.remove_done();
    project.recover_fully();

    assert_eq!(project.text(), "new\nkeep\n");
}

#[test]
fn a_writer_that_keeps_the_file_open_is_merged_by_whole_lines() {
    for like_nfs in [false, true] {
        system::LIKE_NFS.set(like_nfs);
        let project = TestProject::new("done\nkeep");
        let mut old_file = open_to_append(&project.inbox);
        project.remove_done();

        old_file.write_all(b"\none\ntw").unwrap();
        project.recover_until_text_is("keep\none\n");

        append(&project.inbox, "other");
        old_file.write_all(b"o\n").unwrap();
        project.recover_until_text_is("keep\none\nother\ntwo\n");
        assert!(project.rewriter.recover().unwrap().next_check.is_some());
    }
}

#[test]
fn a_full_save_through_an_old_descriptor_is_merged_later() {
    for like_nfs in [false, true] {
        system::LIKE_NFS.set(like_nfs);
        let project = TestProject::new("a\ndone\nb\n");
        let mut old_file = File::options().write(true).open(&project.inbox).unwrap();
        project.remove_done();

        old_file.set_len(0).unwrap();
        project.rewriter.recover().unwrap();
        assert_eq!(project.text(), "a\nb\n");

        old_file.write_all(b"A\ndone\nb\nc\n").unwrap();
        drop(old_file);
        project.recover_until_text_is("A\nb\nc\n");
    }
}

#[test]
fn a_save_that_cannot_be_merged_becomes_one_conflict_copy() {
    for save in [b"done, but reworded\nb\n".as_slice(), b"\0binary"] {
        let project = TestProject::new("done\nb\n");
        let mut old_file = File::options().write(true).open(&project.inbox).unwrap();
        project.remove_done();
        old_file.set_len(0).unwrap();
        old_file.write_all(save).unwrap();
        drop(old_file);

        let mut reported = Vec::new();
        until("the conflict", || {
            reported.extend(project.rewriter.recover().unwrap().conflicts);
            !reported.is_empty()
        });

        assert!(project.rewriter.recover().unwrap().conflicts.is_empty());
        assert_eq!(reported, conflict_copies(project.root.path(), INBOX));
        assert!(reported[0].starts_with("ideas/pending.conflict-2"));
        assert!(reported[0].ends_with(".md"));
        assert_eq!(project.text(), "b\n");
        assert_eq!(project.conflict_contents(), [save]);
    }
}

#[test]
fn a_change_that_fails_on_the_users_save_puts_that_save_back() {
    let project = TestProject::new("done\n");
    project.write_at(BEFORE_SWAP, save_by_rename, "broken\n");

    let result = project.edit(&mut |text| match text {
        "done\n" => without_done(text),
        _ => Err(Error::refused("no")),
    });

    assert_eq!(result.unwrap_err().to_string(), "no");
    assert_eq!(project.text(), "broken\n");
}

#[test]
fn the_state_directory_may_be_deleted_at_any_step() {
    for step in [
        "rewrite: intent",
        "rewrite: staged",
        BEFORE_SWAP,
        AFTER_SWAP,
    ] {
        let project = TestProject::new("done\nkeep\n");
        let state_dir = project.path(".fbatch");
        system::at(step, move || fs::remove_dir_all(state_dir).unwrap());

        assert!(project.remove_done().changed);
        assert_eq!(project.text(), "keep\n");
    }
}

#[test]
fn git_ignores_the_intent_log() {
    let project = TestProject::new("done\n");
    let repository = git2::Repository::init(project.root.path()).unwrap();

    project.remove_done();

    let mut options = git2::StatusOptions::new();
    let statuses = repository
        .statuses(Some(options.include_untracked(true)))
        .unwrap();
    let untracked: Vec<_> = statuses
        .iter()
        .map(|entry| entry.path_bytes().to_vec())
        .collect();
    assert_eq!(untracked, [b"ideas/"]);
    assert_eq!(fs::read_dir(project.path("ideas")).unwrap().count(), 1);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /dev/shm")]
fn the_state_directory_may_be_on_another_filesystem() {
    let state_dir = TempDir::new_in("/dev/shm").unwrap();
    let mut project = TestProject::new("done\nkeep\n");
    project.rewriter = Rewriter::new(project.root.path(), state_dir.path());
    project.write_at(BEFORE_SWAP, append, "new\n");

    project.remove_done();
    let mut create = |_: &str| Ok(Some("rule\n".to_owned()));
    project
        .rewriter
        .edit("ideas/rules.md", MAX_BYTES, IfMissing::Create, &mut create)
        .unwrap();
    project.recover_fully();

    assert_eq!(project.text(), "keep\nnew\n");
    assert_eq!(fs::read_dir(project.path("ideas")).unwrap().count(), 2);
}

#[test]
fn an_intent_of_the_first_release_is_still_read() {
    let project = TestProject::new("keep\n");
    let intents = &project.rewriter.intents;
    intents.prepare().unwrap();
    let intent =
        r#"{"path":"ideas/pending.md","limit":100,"beside":null,"staged":0,"encoding":"utf8"}"#;
    fs::write(
        intents.dir().join("1-key-1-0.intent"),
        format!("{intent}\ndone\nkeep\n"),
    )
    .unwrap();
    fs::write(intents.dir().join("1-key-1-0.new"), "done\nkeep\nlate\n").unwrap();

    project.recover_until_text_is("keep\nlate\n");
}
