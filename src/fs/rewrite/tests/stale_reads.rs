//! Editors that read the file during a rewrite, and save what they have read.

use std::sync::mpsc;
use std::thread;
use std::time::SystemTime;

use super::*;

/// Leaves "late" carried into the inbox, which was readable without it for a moment.
fn project_with_a_carried_line() -> TestProject {
    let project = TestProject::new("done\nkept\n");
    project.write_at(
        BEFORE_SWAP,
        save_by_rename,
        "done\nkept\nlate\n\nits text\n",
    );
    project.remove_done();
    assert_eq!(project.text(), "kept\nlate\n\nits text\n");
    project
}

/// Saves `text` with a time that is `delay` after now, as if the save came then.
fn save_after(project: &TestProject, delay: Duration, text: &str) {
    save_by_rename(&project.inbox, text);
    let file = open_to_append(&project.inbox);
    file.set_modified(SystemTime::now() + delay).unwrap();
}

#[cfg(target_os = "linux")]
#[test]
fn a_reader_never_sees_the_file_without_a_save_that_raced() {
    for (save, saved, expected) in [
        (
            save_by_rename as Writer,
            "done\none\nlate\ntwo\n",
            "one\nlate\ntwo\n",
        ),
        (save_in_place, "done\ntwo\n", "two\n"),
        (append, "late\n", "one\ntwo\nlate\n"),
    ] {
        let project = TestProject::new("done\none\ntwo\n");
        let (sender, read) = mpsc::channel();
        let inbox = project.inbox.clone();
        system::at_with_leases(BEFORE_SWAP, move || save(&inbox, saved));
        let inbox = project.inbox.clone();
        system::at_with_leases(AFTER_SWAP, move || {
            let inode = format!(
                ":{} ",
                crate::sys::metadata::FileId::of_path(&inbox).unwrap().inode
            );
            thread::spawn(move || sender.send(fs::read_to_string(inbox).unwrap()));
            until("the reader to wait", || {
                let locks = fs::read_to_string("/proc/locks").unwrap();
                locks
                    .lines()
                    .any(|lock| lock.contains("BREAKING") && lock.contains(&inode))
            });
        });

        project.remove_done();

        assert_eq!(read.recv().unwrap(), expected);
        project.recover_fully();
        assert_eq!(project.text(), expected);
        assert!(project.conflict_contents().is_empty());
    }
}

#[test]
fn carried_lines_that_a_save_drops_at_once_come_back() {
    let project = project_with_a_carried_line();

    save_after(&project, Duration::ZERO, "kept\nnext\n");

    project.recover_until_text_is("kept\nlate\n\nits text\nnext\n");
}

#[test]
fn carried_lines_that_are_deleted_later_stay_deleted_and_are_kept_in_a_copy() {
    let project = project_with_a_carried_line();

    save_after(&project, Duration::from_secs(60), "kept\n");
    project.recover_fully();

    assert_eq!(project.text(), "kept\n");
    assert_eq!(
        project.conflict_contents(),
        [b"done\nkept\nlate\n\nits text\n"]
    );
}

#[test]
fn carried_lines_that_fbatch_removes_do_not_come_back() {
    let project = project_with_a_carried_line();

    project
        .edit(&mut |text| Ok(Some(text.replace("late\n\n", ""))))
        .unwrap();
    project.recover_fully();

    assert_eq!(project.text(), "kept\nits text\n");
    assert!(project.conflict_contents().is_empty());
}

/// Carries the last line of `save`, replaces it with `line`, and returns the conflict copies.
fn copies_after_replacing(save: &'static str, line: &str, delay: Duration) -> Vec<Vec<u8>> {
    let project = TestProject::new("done\nkept\n");
    project.write_at(BEFORE_SWAP, save_by_rename, save);
    project.remove_done();

    let edited = format!("kept\n{line}\n");
    save_after(&project, delay, &edited);
    project.recover_fully();

    assert_eq!(project.text(), edited);
    let records = CarriedLines::list(&project.rewriter.intents).unwrap();
    assert!(records.is_empty(), "{records:?}");
    project.conflict_contents()
}

#[test]
fn a_carried_line_that_is_corrected_or_ticked_neither_comes_back_nor_is_copied() {
    for delay in [Duration::ZERO, Duration::from_secs(60)] {
        for line in ["- [ ] Drop the table", "- [x] Drop teh table"] {
            let copies = copies_after_replacing("done\nkept\n- [ ] Drop teh table\n", line, delay);
            assert!(copies.is_empty(), "{line}");
        }
    }
}

#[test]
fn a_carried_line_that_a_similar_one_replaces_is_kept_in_a_copy() {
    for (save, line) in [
        ("done\nkept\n- [ ] Fix issue 1\n", "- [ ] Fix issue 12"),
        ("done\nkept\nline17x\n", "line18x"),
    ] {
        let copies = copies_after_replacing(save, line, Duration::ZERO);
        assert_eq!(copies, [save.as_bytes()]);
    }
}

#[test]
fn a_carried_line_that_drops_out_of_a_series_comes_back() {
    let project = TestProject::new("done\nkept\n");
    project.write_at(BEFORE_SWAP, save_by_rename, "done\nkept\nline17x\n");
    project.remove_done();

    save_after(&project, Duration::ZERO, "kept\nline18x\nline19x\n");

    project.recover_until_text_is("kept\nline17x\nline18x\nline19x\n");
}

#[test]
fn a_damaged_record_of_carried_lines_is_deleted() {
    let project = project_with_a_carried_line();
    let record = &CarriedLines::list(&project.rewriter.intents).unwrap()[0];
    fs::write(record, "{\"path\":").unwrap();

    project.recover_fully();

    assert!(!record.exists());
    assert_eq!(project.text(), "kept\nlate\n\nits text\n");
}
