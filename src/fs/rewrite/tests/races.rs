//! Writers on their own threads and processes, against a rewriter that never rests.

use std::process::Command;
use std::thread;

use super::*;

/// Rewrites until `finished`, putting in a line and taking it out, so that every edit swaps.
fn churn(project: &Project, mut finished: impl FnMut() -> bool) {
    while !finished() {
        let mut add = |text: &str| Ok((!text.starts_with("done")).then(|| format!("done\n{text}")));
        project
            .rewriter
            .edit(INBOX, LIMIT, IfMissing::Skip, &mut add)
            .unwrap();
        project.drain();
    }
}

fn assert_each_once(project: &Project, mut wanted: Vec<String>) {
    wanted.sort();
    project.settle();
    let mut found: Vec<String> = project.text().lines().map(str::to_owned).collect();
    found.sort();
    assert_eq!((found, project.copies().len()), (wanted, 0));
}

#[test]
fn appenders_lose_no_line_against_two_rewriters() {
    let project = Project::new("");
    let lines = |writer: usize| (0..300).map(move |number| format!("line {writer} {number}"));
    thread::scope(|scope| {
        let project = &project;
        let writers = Arc::new([0, 1].map(|writer| {
            scope.spawn(move || {
                for (number, line) in lines(writer).enumerate() {
                    let mut file = open_to_append(&project.inbox);
                    // The race itself: the swap falls between the open and the write.
                    thread::sleep(Duration::from_micros(if number % 10 == 0 {
                        3000
                    } else {
                        200
                    }));
                    file.write_all(format!("{line}\n").as_bytes()).unwrap();
                }
            })
        }));
        for writers in [Arc::clone(&writers), writers] {
            scope.spawn(move || {
                churn(project, || {
                    writers.iter().all(|writer| writer.is_finished())
                })
            });
        }
    });
    assert_each_once(&project, lines(0).chain(lines(1)).collect());
}

#[test]
fn a_shell_that_appends_without_a_pause_neither_loses_nor_blocks() {
    let project = Project::new("");
    let script = r#"i=0; while [ $i -lt 20000 ]; do echo "line $i" >> "$0"; i=$((i + 1)); done"#;
    let mut shell = Command::new("/bin/sh")
        .args(["-c", script])
        .arg(&project.inbox)
        .env_clear()
        .spawn()
        .unwrap();
    churn(&project, || shell.try_wait().unwrap().is_some());
    assert!(shell.wait().unwrap().success());
    assert_each_once(
        &project,
        (0..20_000).map(|number| format!("line {number}")).collect(),
    );
}

#[test]
fn an_editor_that_saves_its_buffer_again_and_again_loses_no_line() {
    fn slowly(path: &Path, text: &str) {
        let mut file = File::create(path).unwrap();
        for part in text.as_bytes().chunks(text.len() / 2 + 1) {
            thread::sleep(Duration::from_micros(300));
            file.write_all(part).unwrap();
        }
    }
    fn as_vim(path: &Path, text: &str) {
        fs::rename(path, path.with_extension("md~")).unwrap();
        in_place(path, text);
        fs::remove_file(path.with_extension("md~")).unwrap();
    }
    for save in [in_place, by_rename, slowly, as_vim] {
        let project = Project::new("start\n");
        let lines: Vec<String> = (0..150)
            .map(|number| format!("line {number}"))
            .chain(["start".into()])
            .collect();
        thread::scope(|scope| {
            let editor = scope.spawn(|| {
                let mut buffer = "start\n".to_owned();
                for (number, line) in lines[..150].iter().enumerate() {
                    buffer.insert_str(
                        if number % 3 == 0 { 0 } else { buffer.len() },
                        &format!("{line}\n"),
                    );
                    save(&project.inbox, &buffer);
                    thread::sleep(Duration::from_millis(2));
                }
            });
            churn(&project, || editor.is_finished());
        });
        project.drain();
        project.settle();
        let mut found: Vec<String> = project.text().lines().map(str::to_owned).collect();
        let mut wanted = lines;
        found.sort();
        wanted.sort();
        assert_eq!(found, wanted);
    }
}
