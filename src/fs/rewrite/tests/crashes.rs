//! A process that is killed at each durable step in turn, or that cannot write.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Output};

use super::*;

/// Runs this test program again, for `test` alone, which then finds its project in [`child`].
fn spawn(test: &str, project: &Project, prelude: &str, variables: &[(&str, String)]) -> Output {
    let name = format!("{}::{test}", module_path!().split_once("::").unwrap().1);
    let mut command = Command::new("/bin/sh");
    command
        .args(["-c", &format!("{prelude} exec \"$@\""), "sh"])
        .arg(std::env::current_exe().unwrap());
    command
        .args(["--exact", &name])
        .env_clear()
        .env("FBATCH_TEST_PROJECT", project.root.path());
    command
        .envs(variables.iter().cloned())
        .current_dir(project.root.path())
        .output()
        .unwrap()
}

fn child() -> Option<(Rewriter, PathBuf)> {
    let root = PathBuf::from(std::env::var_os("FBATCH_TEST_PROJECT")?);
    Some((
        Rewriter::new(&root, &root.join(".fbatch")),
        root.join(INBOX),
    ))
}

#[test]
fn a_crash_at_any_step_loses_and_doubles_nothing() {
    if let Some((rewriter, inbox)) = child() {
        let case: usize = std::env::var("CASE").unwrap().parse().unwrap();
        system::WEAK.set(case >= 3);
        let (write, text): (fn(&Path, &str), _) = [
            (append as fn(&Path, &str), "new\n"),
            (in_place, "new\na\ndone\nb\n"),
            (by_rename, "a\ndone\nnew\nb\n"),
        ][case % 3];
        system::at(BEFORE, move || {
            write(&inbox, text);
            File::create("written").unwrap();
        });
        rewriter
            .edit(INBOX, LIMIT, IfMissing::Skip, &mut without_done)
            .unwrap();
        return;
    }
    let mut crashed = Vec::new();
    for case in 0..6 {
        for step in 1.. {
            let project = Project::new("a\ndone\nb\n");
            let variables = [
                ("CASE", case.to_string()),
                ("FBATCH_CRASH_AT", step.to_string()),
            ];
            let output = spawn(
                "a_crash_at_any_step_loses_and_doubles_nothing",
                &project,
                "",
                &variables,
            );
            if output.status.signal().is_none() {
                assert!(
                    output.status.success(),
                    "case {case}, step {step}: {output:?}"
                );
                assert!(step > 5, "case {case}, step {step}: {output:?}");
                break;
            }
            let written = project.root.path().join("written").exists();
            let wanted = if written {
                ["a\nb\nnew\n", "new\na\nb\n", "a\nnew\nb\n"][case % 3]
            } else {
                "a\nb\n"
            };
            project.rewriter.recover().unwrap();
            project.drain();
            crashed.push((project, wanted, case, step));
        }
    }
    for (project, wanted, case, step) in crashed {
        project.settle();
        assert_eq!(
            (project.text().as_str(), project.copies().len()),
            (wanted, 0),
            "case {case}, step {step}"
        );
        assert_eq!(
            fs::read_dir(&project.rewriter.journal.folder)
                .unwrap()
                .count(),
            2,
            "case {case}, step {step}"
        );
    }
}

#[test]
fn a_write_that_fails_truncates_nothing() {
    if let Some((rewriter, _)) = child() {
        let edit = rewriter.edit(INBOX, LIMIT, IfMissing::Skip, &mut |text| {
            Ok(Some(text.repeat(20_000)))
        });
        assert!(
            matches!(
                edit,
                Err(Error::Io {
                    action: "write",
                    ..
                })
            ),
            "{edit:?}"
        );
        return;
    }
    // The first fails in the edited copy, the second in the intent.
    for text in ["keep\n".to_owned(), "k".repeat(50)] {
        let project = Project::new(&text);
        project.drain();
        let limit = format!(
            "trap '' XFSZ; ulimit -f {};",
            if text.len() == 50 { 0 } else { 8 }
        );
        let output = spawn(
            "a_write_that_fails_truncates_nothing",
            &project,
            &limit,
            &[],
        );
        assert!(
            String::from_utf8_lossy(&output.stdout).contains("1 passed"),
            "{output:?}"
        );
        assert_eq!(
            (
                project.text(),
                project.rewriter.journal.ids().unwrap().len()
            ),
            (text, 0)
        );
    }
}

#[test]
fn words_whose_intent_is_damaged_are_shown() {
    let project = Project::new("done\nwords\n");
    project.drain();
    for entry in fs::read_dir(&project.rewriter.journal.folder)
        .unwrap()
        .flatten()
    {
        if entry
            .path()
            .extension()
            .is_some_and(|kind| kind == "intent")
        {
            fs::write(entry.path(), "{").unwrap();
        }
    }
    let conflicts = project.rewriter.recover().unwrap().conflicts;
    assert_eq!(
        fs::read_to_string(project.root.path().join(&conflicts[0])).unwrap(),
        "done\nwords\n"
    );
}
