//! A process that is killed at each durable step in turn, or that cannot write.
//!
//! Such a test runs itself again in a child process, which takes the branch for [`child_project`].

use std::env;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use super::*;
use crate::base::error::Error;

const PROJECT_VARIABLE: &str = "FBATCH_TEST_PROJECT";

/// A command that runs `test` alone in `project`, after the shell commands in `prelude`.
fn child_command(test: &str, project: &TestProject, prelude: &str) -> Command {
    let (_crate_name, module) = module_path!().split_once("::").unwrap();
    let mut command = Command::new("/bin/sh");
    command
        .args(["-c", &format!("{prelude} exec \"$@\""), "sh"])
        .arg(env::current_exe().unwrap())
        .args(["--exact", &format!("{module}::{test}")])
        .env_clear()
        .env(PROJECT_VARIABLE, project.root.path())
        .current_dir(project.root.path());
    command
}

/// The project's root, if this process is the child.
fn child_project() -> Option<PathBuf> {
    env::var_os(PROJECT_VARIABLE).map(PathBuf::from)
}

fn edit_inbox(root: &Path, change: &mut Change<'_>) -> Result<EditOutcome> {
    Rewriter::new(root, &root.join(".fbatch")).edit(INBOX, MAX_BYTES, IfMissing::Skip, change)
}

/// A write that races with the edit of `a\ndone\nb\n`.
struct Race {
    writer: Writer,
    written: &'static str,
    merged: &'static str,
}

const RACES: [Race; 3] = [
    Race {
        writer: append,
        written: "new\n",
        merged: "a\nb\nnew\n",
    },
    Race {
        writer: save_in_place,
        written: "new\na\ndone\nb\n",
        merged: "new\na\nb\n",
    },
    Race {
        writer: save_by_rename,
        written: "a\ndone\nnew\nb\n",
        merged: "a\nnew\nb\n",
    },
];

#[test]
fn a_crash_at_any_step_loses_and_doubles_nothing() {
    // Each race is run on this filesystem, and then as on NFS.
    if let Some(root) = child_project() {
        let case: usize = env::var("CASE").unwrap().parse().unwrap();
        let race = &RACES[case % RACES.len()];
        let inbox = root.join(INBOX);
        system::LIKE_NFS.set(case >= RACES.len());
        system::at(BEFORE_SWAP, move || {
            (race.writer)(&inbox, race.written);
            File::create("written").unwrap();
        });
        edit_inbox(&root, &mut without_done).unwrap();
        return;
    }

    let mut crashed = Vec::new();
    for case in 0..2 * RACES.len() {
        for step in 1.. {
            let context = format!("case {case}, step {step}");
            let project = TestProject::new("a\ndone\nb\n");
            let output = child_command(
                "a_crash_at_any_step_loses_and_doubles_nothing",
                &project,
                "",
            )
            .env("CASE", case.to_string())
            .env("FBATCH_CRASH_AT", step.to_string())
            .output()
            .unwrap();
            if output.status.signal().is_none() {
                assert!(output.status.success(), "{context}: {output:?}");
                assert!(step > 5, "{context}: {output:?}");
                break;
            }

            let expected = if project.path("written").exists() {
                RACES[case % RACES.len()].merged
            } else {
                "a\nb\n"
            };
            project.rewriter.recover().unwrap();
            project.remove_done();
            crashed.push((project, expected, context));
        }
    }

    // Checking them afterwards lets their retention periods overlap.
    for (project, expected, context) in crashed {
        project.recover_fully();
        let log_entries = fs::read_dir(project.rewriter.intents.dir()).unwrap();

        assert_eq!(project.text(), expected, "{context}");
        assert!(project.conflict_contents().is_empty(), "{context}");
        assert_eq!(log_entries.count(), 2, "{context}");
    }
}

#[test]
fn a_write_that_fails_truncates_nothing() {
    if let Some(root) = child_project() {
        let result = edit_inbox(&root, &mut |text| Ok(Some(text.repeat(20_000))));
        assert!(
            matches!(
                result,
                Err(Error::Io {
                    action: "write",
                    ..
                })
            ),
            "{result:?}"
        );
        return;
    }

    // The first fails in the edited copy, and the second in the intent.
    for (text, max_blocks) in [("keep\n".to_owned(), 8), ("k".repeat(50), 0)] {
        let project = TestProject::new(&text);
        project.remove_done();

        let prelude = format!("trap '' XFSZ; ulimit -f {max_blocks};");
        let output = child_command("a_write_that_fails_truncates_nothing", &project, &prelude)
            .output()
            .unwrap();

        let report = String::from_utf8_lossy(&output.stdout);
        assert!(report.contains("1 passed"), "{output:?}");
        assert_eq!(project.text(), text);
        assert!(project.rewriter.intents.ids().unwrap().is_empty());
    }
}

#[test]
fn text_whose_intent_is_damaged_becomes_a_conflict_copy() {
    let project = TestProject::new("done\ntext\n");
    project.remove_done();
    for entry in fs::read_dir(project.rewriter.intents.dir()).unwrap() {
        let path = entry.unwrap().path();
        if path
            .extension()
            .is_some_and(|extension| extension == "intent")
        {
            fs::write(path, "{").unwrap();
        }
    }

    let conflicts = project.rewriter.recover().unwrap().conflicts;

    assert_eq!(
        fs::read_to_string(project.path(&conflicts[0])).unwrap(),
        "done\ntext\n"
    );
}
