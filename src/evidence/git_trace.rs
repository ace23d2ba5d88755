//! Reads the git commands that a worker ran, from the file that `GIT_TRACE2_EVENT` names.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

/// One git command that ran in a checkout of the project.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GitCall {
    /// The subcommand, such as `reset`.
    pub name: String,
    /// The arguments that follow the subcommand.
    pub args: Vec<String>,
    /// It ran in the user's checkout, and not in the item's worktree.
    pub in_user_checkout: bool,
    pub succeeded: bool,
}

/// One line of the trace. Each event has only some of these fields.
#[derive(Default, Deserialize)]
#[serde(default)]
struct TraceEvent {
    event: String,
    /// Names the process.
    sid: String,
    argv: Vec<String>,
    worktree: Option<PathBuf>,
    name: String,
    code: i32,
}

/// What is known of a process that has not yet exited.
#[derive(Default)]
struct Process {
    argv: Vec<String>,
    dir: Option<PathBuf>,
    name: String,
}

/// Lists the commands in `lines` that ran in the user's checkout or in the item's worktree.
pub fn read_calls(
    lines: impl Iterator<Item = Vec<u8>>,
    user_checkout: &Path,
    worktree: &Path,
) -> Vec<GitCall> {
    let mut running: HashMap<String, Process> = HashMap::new();
    let mut calls = Vec::new();

    // Git may be killed in the middle of a line.
    let events = lines.filter_map(|line| serde_json::from_slice::<TraceEvent>(&line).ok());
    for event in events {
        match event.event.as_str() {
            "start" => running.entry(event.sid).or_default().argv = event.argv,
            "cmd_name" => running.entry(event.sid).or_default().name = event.name,
            "def_repo" => {
                // A later one is a submodule that the same process opens.
                let process = running.entry(event.sid).or_default();
                process.dir = process.dir.take().or(event.worktree);
            }
            "exit" => {
                let process = running.remove(&event.sid).unwrap_or_default();
                let in_user_checkout = process.dir.as_deref() == Some(user_checkout);
                if in_user_checkout || process.dir.as_deref() == Some(worktree) {
                    calls.push(process.into_call(in_user_checkout, event.code));
                }
            }
            _ => {}
        }
    }
    calls
}

impl Process {
    fn into_call(self, in_user_checkout: bool, exit_code: i32) -> GitCall {
        let after_name = self.argv.into_iter().skip_while(|arg| *arg != self.name);
        GitCall {
            args: after_name.skip(1).collect(),
            name: self.name,
            in_user_checkout,
            succeeded: exit_code == 0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TRACE: &str = r#"{"event":"start","sid":"a","argv":["git","-C","/project","reset","--hard"]}
{"event":"start","sid":"b","argv":["git","commit"]}
{"event":"def_repo","sid":"b","repo":1,"worktree":"/tmp/a-test"}
{"event":"def_repo","sid":"a","repo":1,"worktree":"/project"}
{"event":"def_repo","sid":"a","repo":2,"worktree":"/project/vendor/lib"}
{"event":"cmd_name","sid":"a","name":"reset","hierarchy":"reset"}
{"event":"cmd_name","sid":"b","name":"commit","hierarchy":"commit"}
{"event":"exit","sid":"b","code":0}
{"event":"exit","sid":"a","code":0}
{"event":"start","sid":"c","ar"#;

    #[test]
    fn only_commands_in_the_projects_checkouts_are_listed() {
        let lines = TRACE.lines().map(Vec::from);

        let calls = read_calls(lines, Path::new("/project"), Path::new("/worktree"));

        let reset = GitCall {
            name: "reset".to_owned(),
            args: vec!["--hard".to_owned()],
            in_user_checkout: true,
            succeeded: true,
        };
        assert_eq!(calls, [reset]);
    }
}
