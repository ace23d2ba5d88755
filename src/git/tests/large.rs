//! Commits among many files that they do not concern, and beside `git gc`.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use proptest::prelude::*;

use super::TestRepo;
use crate::git::CommitOutcome;

/// Names that sort closely around a directory's slash.
const FILES: [&str; 12] = [
    "d-1", "d.md", "d/a", "d/e-1/a", "d/e/a", "d/e/f/a", "d/e/g", "d/e0", "d/z/a", "d0/a", "y/é/a",
    "z",
];
const DIRS: [&str; 5] = ["d", "d/e", "d/e/f", "d/e-1", "y"];

/// Writes a file that is old enough for git to trust its entry.
fn write_old(project: &TestRepo, path: &str) {
    project.write(path, "old\n");
    let file = File::open(project.root.join(path)).unwrap();
    let long_ago = SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000);
    file.set_modified(long_ago).unwrap();
}

fn write_many(project: &TestRepo, dir: &str, count: usize) {
    for number in 0..count {
        project.write(&format!("{dir}/{number}"), format!("{dir} {number}\n"));
    }
}

proptest! {
    #![proptest_config(crate::seeded(24))]

    #[test]
    fn the_index_ends_up_as_git_would_leave_it(
        states in prop::collection::vec((any::<bool>(), 0..3_u8), FILES.len()),
        requested in prop::sample::subsequence([&FILES[..], &DIRS].concat(), 1..4),
    ) {
        let project = TestRepo::new();
        for (path, (is_tracked, _)) in FILES.iter().zip(&states) {
            if *is_tracked {
                write_old(&project, path);
            }
        }
        write_old(&project, "m/other");
        project.commit_all();
        for (path, (is_tracked, change)) in FILES.iter().zip(&states) {
            match change {
                0 if *is_tracked => fs::remove_file(project.root.join(path)).unwrap(),
                1 => _ = project.write(path, "newer\n"),
                _ => {}
            }
        }

        project.commit(&requested);

        // `write-tree` trusts the cached trees, and `fsck` checks the index's order and checksum.
        prop_assert_eq!(project.git("write-tree"), project.git("rev-parse HEAD^{tree}"));
        prop_assert_eq!(project.git("ls-files"), project.git("ls-tree -r --name-only HEAD"));
        project.git("fsck");
        let status = project.git(&format!("status --porcelain -- {}", requested.join(" ")));
        prop_assert_eq!(status, "");
    }
}

#[test]
fn an_index_longer_than_the_read_buffer_keeps_every_entry() {
    let project = TestRepo::new();
    let dir = "long".repeat(50);
    for number in 0..1200 {
        write_old(&project, &format!("{dir}/{number}"));
    }
    project.commit_all();
    project
        .write("planned", "")
        .git("add --intent-to-add planned");
    let new = format!("{dir}/5-new");
    project.write(&new, "new\n");

    assert!(matches!(
        project.commit(&[&new]),
        CommitOutcome::Done { .. }
    ));

    assert_eq!(project.git("status --porcelain").trim(), "A planned");
    project.git("fsck");
}

#[test]
fn a_commit_restores_a_pack_index_that_gc_has_deleted() {
    for project in TestRepo::for_each_backend() {
        write_many(&project, "first", 3);
        project.commit_all();
        project.git("repack -adq");
        for entry in fs::read_dir(project.root.join(".git/objects/pack")).unwrap() {
            let path = entry.unwrap().path();
            if path.extension().is_some_and(|found| found == "idx") {
                fs::remove_file(path).unwrap();
            }
        }
        write_many(&project, "second", 150);

        let outcome = project.commit(&["second"]);

        assert!(matches!(outcome, CommitOutcome::Done { .. }), "{outcome:?}");
        assert_eq!(project.git("status --porcelain"), "");
        project.git("fsck");
    }
}
