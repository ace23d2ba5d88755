//! Writers in their own threads and processes, against a rewriter that never pauses.
//!
//! The sleeps here wait for nothing. They widen the races.

use std::process::Command;
use std::thread;

use super::*;

/// Rewrites the inbox until `is_finished`. It adds a line and removes it, so that every edit swaps.
fn rewrite_until(project: &TestProject, mut is_finished: impl FnMut() -> bool) {
    let mut add_done =
        |text: &str| Ok((!text.starts_with("done")).then(|| format!("done\n{text}")));
    while !is_finished() {
        project.edit(&mut add_done).unwrap();
        project.remove_done();
    }
}

fn numbered_lines(prefix: &str, count: usize) -> Vec<String> {
    (0..count)
        .map(|number| format!("{prefix} {number}"))
        .collect()
}

fn assert_each_line_once(project: &TestProject, mut expected: Vec<String>) {
    project.recover_fully();

    let mut found: Vec<String> = project.text().lines().map(str::to_owned).collect();
    found.sort();
    expected.sort();
    assert_eq!(found, expected);
}

/// Appends each line with a pause after the open, so that a swap can fall before the write.
fn append_slowly(path: &Path, lines: &[String]) {
    for (number, line) in lines.iter().enumerate() {
        let mut file = open_to_append(path);
        thread::sleep(Duration::from_micros(if number % 10 == 0 {
            3000
        } else {
            200
        }));
        file.write_all(format!("{line}\n").as_bytes()).unwrap();
    }
}

fn save_in_two_writes(path: &Path, text: &str) {
    let mut file = File::create(path).unwrap();
    for part in text.as_bytes().chunks(text.len() / 2 + 1) {
        thread::sleep(Duration::from_micros(300));
        file.write_all(part).unwrap();
    }
}

fn save_like_vim(path: &Path, text: &str) {
    let backup = path.with_extension("md~");
    fs::rename(path, &backup).unwrap();
    save_in_place(path, text);
    fs::remove_file(&backup).unwrap();
}

/// Adds `lines` to an editor's buffer, at either end, and saves the whole buffer after each.
fn type_and_save(path: &Path, save: Writer, lines: &[String]) {
    let mut buffer = "start\n".to_owned();
    for (number, line) in lines.iter().enumerate() {
        let position = if number % 3 == 0 { 0 } else { buffer.len() };
        buffer.insert_str(position, &format!("{line}\n"));
        save(path, &buffer);
        thread::sleep(Duration::from_millis(2));
    }
}

#[test]
fn appenders_lose_no_line_against_two_rewriters() {
    let project = TestProject::new("");
    let first_lines = numbered_lines("first", 300);
    let second_lines = numbered_lines("second", 300);

    thread::scope(|scope| {
        let first = scope.spawn(|| append_slowly(&project.inbox, &first_lines));
        let second = scope.spawn(|| append_slowly(&project.inbox, &second_lines));
        let is_finished = || first.is_finished() && second.is_finished();
        thread::scope(|scope| {
            scope.spawn(|| rewrite_until(&project, is_finished));
            rewrite_until(&project, is_finished);
        });
    });

    assert_each_line_once(&project, [first_lines, second_lines].concat());
    assert!(project.conflict_contents().is_empty());
}

#[test]
fn a_shell_that_appends_without_a_pause_neither_loses_nor_blocks() {
    let project = TestProject::new("");
    let script = r#"i=0; while [ $i -lt 20000 ]; do echo "line $i" >> "$0"; i=$((i + 1)); done"#;
    let mut shell = Command::new("/bin/sh")
        .args(["-c", script])
        .arg(&project.inbox)
        .env_clear()
        .spawn()
        .unwrap();

    rewrite_until(&project, || shell.try_wait().unwrap().is_some());

    assert!(shell.wait().unwrap().success());
    assert_each_line_once(&project, numbered_lines("line", 20_000));
    assert!(project.conflict_contents().is_empty());
}

#[test]
fn an_editor_that_saves_its_buffer_again_and_again_loses_no_line() {
    for save in [
        save_in_place,
        save_by_rename,
        save_in_two_writes,
        save_like_vim,
    ] {
        let project = TestProject::new("start\n");
        let mut lines = numbered_lines("line", 150);

        thread::scope(|scope| {
            let editor = scope.spawn(|| type_and_save(&project.inbox, save, &lines));
            rewrite_until(&project, || editor.is_finished());
        });
        project.remove_done();

        lines.push("start".to_owned());
        assert_each_line_once(&project, lines);
    }
}
