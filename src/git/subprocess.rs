//! Runs the `git` program. It never prompts, never outlives its timeout, and sees only the repository that we name.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};

use super::Name;
use crate::base::error::{Error, IoContext, Result};
use crate::base::{text, time};

/// Time between TERM and KILL, in which git removes its locks.
const GRACE: Duration = Duration::from_secs(2);
/// How much of the end of git's complaint is kept.
const COMPLAINT_BYTES: u64 = 4096;
/// With less room than this, a failure is put down to the disk: git does not always say why it could not write.
const FULL_BYTES: u64 = 256 << 10;

/// Set when fbatch is started from a hook or an alias. They would point git at another repository or change its output.
const INHERITED: [&str; 19] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_QUARANTINE_PATH",
    "GIT_NAMESPACE",
    "GIT_PREFIX",
    "GIT_CONFIG",
    "GIT_GRAFT_FILE",
    "GIT_SHALLOW_FILE",
    "GIT_GLOB_PATHSPECS",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_ICASE_PATHSPECS",
    "GIT_AUTHOR_DATE",
    "GIT_COMMITTER_DATE",
    "GPG_TTY",
];

const UNATTENDED: [(&str, &str); 7] = [
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_ASKPASS", "false"),
    ("SSH_ASKPASS_REQUIRE", "never"),
    ("GIT_EDITOR", ":"),
    ("GIT_OPTIONAL_LOCKS", "0"),
    ("GIT_LITERAL_PATHSPECS", "1"),
    ("LANGUAGE", "en"),
];

const SETTINGS: [&str; 3] = [
    "core.fsmonitor=",
    "core.fsync=committed",
    "submodule.recurse=false",
];
const NO_MAINTENANCE: [&str; 2] = ["gc.auto=0", "maintenance.auto=false"];

/// All that git sees of the environment in a test, beside `PATH`.
const TEST_ENVIRONMENT: [(&str, &str); 3] = [
    ("GIT_CONFIG_GLOBAL", "/dev/null"),
    ("GIT_CONFIG_NOSYSTEM", "1"),
    ("GIT_ATTR_NOSYSTEM", "1"),
];

/// A variable of the environment, as the program would see it.
pub fn variable(name: &str) -> Option<OsString> {
    if cfg!(test) {
        return TEST_ENVIRONMENT
            .iter()
            .find(|(key, _)| *key == name)
            .map(|(_, value)| value.into());
    }
    std::env::var_os(name).filter(|value| !value.is_empty())
}

/// One call of the program.
pub struct GitCommand {
    command: Command,
    verb: String,
    input: Vec<u8>,
    timeout: Duration,
}

pub struct Output {
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    /// The end of standard error.
    pub complaint: String,
    /// Where it ran.
    dir: PathBuf,
}

impl GitCommand {
    pub fn new(dir: &Path, timeout: Duration) -> Self {
        NO_MAINTENANCE
            .into_iter()
            .fold(Self::with_maintenance(dir, timeout), Self::setting)
    }

    /// One that follows the person's settings for git's housekeeping.
    pub fn with_maintenance(dir: &Path, timeout: Duration) -> Self {
        let mut command = Command::new("git");
        if cfg!(test) {
            command
                .env_clear()
                .envs(TEST_ENVIRONMENT)
                .env("PATH", std::env::var_os("PATH").unwrap_or_default());
        }
        for name in INHERITED {
            command.env_remove(name);
        }
        command.current_dir(dir).envs(UNATTENDED);
        let call = Self {
            command,
            verb: String::new(),
            input: Vec::new(),
            timeout,
        };
        SETTINGS.into_iter().fold(call, Self::setting)
    }

    /// Overrides a `key=value` of git's configuration. It must come before the arguments.
    pub fn setting(mut self, setting: &str) -> Self {
        self.command.args(["-c", setting]);
        self
    }

    pub fn args<S: AsRef<OsStr>>(mut self, args: impl IntoIterator<Item = S>) -> Self {
        for arg in args {
            if self.verb.is_empty() {
                self.verb = arg.as_ref().to_string_lossy().into_owned();
            }
            self.command.arg(arg);
        }
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn input(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.input = input.into();
        self
    }

    /// Gives names on standard input, each ended by a zero byte.
    pub fn names<N: AsRef<[u8]>>(self, names: impl IntoIterator<Item = N>) -> Self {
        self.input(
            names
                .into_iter()
                .flat_map(|name| [name.as_ref(), b"\0"].concat())
                .collect::<Vec<_>>(),
        )
    }

    /// How the call ended, whatever its exit status.
    pub fn output(self) -> Result<Output> {
        self.output_up_to(u64::MAX)
    }

    pub fn output_up_to(mut self, most: u64) -> Result<Output> {
        let temp = std::env::temp_dir();
        // Files, since whatever a hook leaves running would hold a pipe open.
        let file = || tempfile::tempfile().context("create a file in", &temp);
        let mut stdin = file()?;
        let mut stdout = file()?;
        let mut stderr = file()?;
        stdin
            .write_all(&self.input)
            .and_then(|()| stdin.rewind())
            .context("write a file in", &temp)?;
        let share = |file: &File| {
            file.try_clone()
                .map(Stdio::from)
                .context("open a file in", &temp)
        };
        self.command
            .stdin(stdin)
            .stdout(share(&stdout)?)
            .stderr(share(&stderr)?);
        // SAFETY: `setsid` is async-signal-safe, and the closure does nothing else.
        unsafe {
            self.command
                .pre_exec(|| rustix::process::setsid().map(drop).map_err(io::Error::from))
        };
        let status = self
            .command
            .spawn()
            .and_then(|child| wait(child, self.timeout))
            .map_err(|error| {
                Error::Refused(format!(
                    "cannot run `git {}`: {error}; check that git is installed and on PATH",
                    self.verb
                ))
            })?;
        let skip = stderr
            .metadata()
            .map_or(0, |meta| meta.len().saturating_sub(COMPLAINT_BYTES));
        let complaint =
            read(&mut stderr, skip, COMPLAINT_BYTES).context("read a file in", &temp)?;
        let complaint = text::strip_control(&String::from_utf8_lossy(&complaint))
            .trim()
            .to_owned();
        let Some(status) = status else {
            let verb = &self.verb;
            let limit = time::format_duration(self.timeout);
            let said = format!(
                "`git {verb}` timed out after {limit}; raise `git.timeout` if it needs longer\n{complaint}"
            );
            return Err(Error::Refused(said.trim_end().to_owned()));
        };
        Ok(Output {
            code: status.code(),
            stdout: read(&mut stdout, 0, most).context("read a file in", &temp)?,
            complaint,
            dir: self
                .command
                .get_current_dir()
                .map(Path::to_owned)
                .unwrap_or_default(),
        })
    }

    /// Standard output of a call that must succeed.
    pub fn run(self) -> Result<Vec<u8>> {
        let verb = self.verb.clone();
        let output = self.output()?;
        if output.code == Some(0) {
            Ok(output.stdout)
        } else {
            Err(output.failure(&verb))
        }
    }

    pub fn line(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.run()?).trim_end().to_owned())
    }

    /// The output of a question to which exit status 1 means "no".
    pub fn answer(self) -> Result<Option<String>> {
        let verb = self.verb.clone();
        let output = self.output()?;
        match output.code {
            Some(0) => Ok(Some(
                String::from_utf8_lossy(&output.stdout)
                    .trim_end()
                    .to_owned(),
            )),
            Some(1) => Ok(None),
            _ => Err(output.failure(&verb)),
        }
    }

    /// The fields of `-z` output.
    pub fn fields(self) -> Result<Vec<Name>> {
        Ok(fields(&self.run()?))
    }
}

impl Output {
    pub fn failure(&self, verb: &str) -> Error {
        let said = format!("`git {verb}` failed: {}", self.complaint);
        let is_full = ["No space left on device", "Disk quota exceeded"]
            .iter()
            .any(|words| said.contains(words))
            || fs2::available_space(&self.dir).is_ok_and(|free| free < FULL_BYTES);
        if !is_full {
            return Error::Refused(said);
        }
        let source = io::Error::new(
            io::ErrorKind::StorageFull,
            text::truncate(&text::one_line(&said), 200),
        );
        Error::Io {
            action: "write in",
            path: self.dir.clone(),
            source,
        }
    }
}

pub fn fields(output: &[u8]) -> Vec<Name> {
    output
        .split(|&byte| byte == 0)
        .filter(|field| !field.is_empty())
        .map(<[u8]>::to_vec)
        .collect()
}

fn read(file: &mut File, from: u64, most: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.seek(io::SeekFrom::Start(from))?;
    file.take(most).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// `None` if the time ran out, in which case the child's whole group has been ended.
fn wait(mut child: Child, timeout: Duration) -> io::Result<Option<ExitStatus>> {
    let group = Pid::from_child(&child);
    let (sender, ended) = mpsc::channel();
    std::thread::Builder::new().spawn(move || sender.send(child.wait()))?;
    if let Ok(status) = ended.recv_timeout(timeout) {
        return status.map(Some);
    }
    for signal in [Signal::TERM, Signal::KILL] {
        let _ = kill_process_group(group, signal);
        let _ = ended.recv_timeout(GRACE);
    }
    Ok(None)
}
