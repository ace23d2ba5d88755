//! Runs a notification's command. It talks through files, so it can block nothing, and it ends at its `timeout`.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};

use crate::base::secrets::Secrets;
use crate::base::text;
use crate::model::config::Notify;
use crate::sys::kill_on_exit;

/// How much of the end of its standard error is read for a last line.
const TAIL: u64 = 16 << 10;

/// An error says why it failed.
pub fn run(root: &Path, table: &Notify, json: &str, secrets: &Secrets) -> Result<(), String> {
    let program = table.command.first().map_or("", String::as_str);
    let why = match wait_for(root, program, table, json) {
        Ok((Some(status), _)) if status.success() => return Ok(()),
        Ok((Some(status), said)) => match secrets.mask(&said).trim_end().lines().next_back() {
            Some(line) => format!(
                "ended with {status}: {}",
                text::truncate(&text::one_line(line), 200)
            ),
            None => format!("ended with {status}"),
        },
        Ok((None, _)) => format!("was stopped at its `timeout` of {}", table.timeout),
        Err(error) => format!("cannot be started: {error}"),
    };
    Err(format!("`{program}` {why}"))
}

/// How it ended, unless it ran out of time, and the end of its standard error.
fn wait_for(
    root: &Path,
    program: &str,
    table: &Notify,
    json: &str,
) -> io::Result<(Option<ExitStatus>, String)> {
    let mut input = tempfile::tempfile()?;
    let mut errors = tempfile::tempfile()?;
    writeln!(input, "{json}")?;
    input.rewind()?;
    let mut command = Command::new(if program.contains('/') {
        root.join(program)
    } else {
        program.into()
    });
    command.args(table.command.iter().skip(1)).current_dir(root);
    let (mut child, _tether) = kill_on_exit::spawn(
        command
            .stdin(input)
            .stdout(Stdio::null())
            .stderr(errors.try_clone()?),
    )?;
    let began = Instant::now();
    let status = loop {
        match child.try_wait()? {
            None if began.elapsed() < table.timeout.0 => {
                std::thread::sleep(Duration::from_millis(20))
            }
            status => break status,
        }
    };
    if status.is_none() {
        let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
        child.kill().and_then(|()| child.wait())?;
    }
    let mut said = Vec::new();
    errors.seek(SeekFrom::Start(
        errors.metadata()?.len().saturating_sub(TAIL),
    ))?;
    errors.take(TAIL).read_to_end(&mut said)?;
    Ok((status, String::from_utf8_lossy(&said).into_owned()))
}
