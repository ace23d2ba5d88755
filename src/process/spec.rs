//! A plain description of a process to start.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::base::error::{IoContext, Result};
use crate::base::time::Period;
use crate::sys;

/// What to run, where, with which environment and input, and for how long.
///
/// It is built like a `std::process::Command`. By default the process inherits this one's
/// directory and environment, reads no input and has no time limit.
#[derive(Clone, Debug, Default)]
pub struct ProcessSpec {
    program: OsString,
    /// The name that the process sees as its own, if that is not `program`.
    arg0: Option<OsString>,
    args: Vec<OsString>,
    cwd: Option<PathBuf>,
    clears_env: bool,
    /// The variables to set, or with `None` to remove.
    env: BTreeMap<OsString, Option<OsString>>,
    stdin: Stdin,
    discards_stdout: bool,
    limits: ProcessLimits,
}

/// What a process reads on standard input.
#[derive(Clone, Debug, Default)]
pub enum Stdin {
    #[default]
    Null,
    File(PathBuf),
    /// These bytes, through a temporary file, so that a process that does not read blocks nobody.
    Bytes(Vec<u8>),
    /// A pipe for the caller of [`spawn_helper`](super::spawn_helper) to write to.
    Pipe,
}

/// How long a process may run, and how it is stopped.
///
/// Limits use the monotonic clock, which stands still while the machine sleeps.
#[derive(Clone, Copy, Debug)]
pub struct ProcessLimits {
    pub timeout: Period,
    /// How long it may print nothing. Only for
    /// [`ProcessScope::Descendants`](super::ProcessScope::Descendants).
    pub idle_timeout: Option<Period>,
    /// How long it may take to exit once its listener has seen its result.
    pub exit_grace: Period,
    /// The time between one signal to stop and the next, stronger one.
    pub kill_grace: Period,
    /// Send SIGINT before SIGTERM. An agent then ends its turn and reports what it cost.
    pub interrupt_first: bool,
}

impl ProcessLimits {
    /// Limits for a process that only has a timeout.
    pub fn new(timeout: Period, kill_grace: Period) -> Self {
        Self {
            timeout,
            idle_timeout: None,
            exit_grace: kill_grace,
            kill_grace,
            interrupt_first: false,
        }
    }
}

impl Default for ProcessLimits {
    fn default() -> Self {
        Self::new(Period(Duration::MAX), Period(Duration::ZERO))
    }
}

impl ProcessSpec {
    /// Runs `program`, which is looked up on `PATH` unless it has a `/`.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self {
            program: program.as_ref().to_owned(),
            ..Self::default()
        }
    }

    /// Runs a configured command. A relative program is looked up in each of `dirs`.
    pub fn from_argv(argv: &[String], dirs: &[&Path]) -> Self {
        let name = argv.first().map_or("", String::as_str);
        let mut spec = Self::new(super::program::resolve(name, dirs));
        spec.args(argv.iter().skip(1));
        spec
    }

    /// Runs `fbatch VERB` with this very program, even if a newer one has been installed since.
    pub fn fbatch(verb: &str) -> io::Result<Self> {
        let mut spec = Self::new(sys::process::own_program()?);
        spec.arg0 = Some("fbatch".into());
        spec.arg(verb);
        Ok(spec)
    }

    pub fn arg(&mut self, arg: impl AsRef<OsStr>) -> &mut Self {
        self.args.push(arg.as_ref().to_owned());
        self
    }

    pub fn args(&mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> &mut Self {
        for arg in args {
            self.arg(arg);
        }
        self
    }

    pub fn current_dir(&mut self, dir: impl AsRef<Path>) -> &mut Self {
        self.cwd = Some(dir.as_ref().to_owned());
        self
    }

    pub fn env(&mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> &mut Self {
        let value = value.as_ref().to_owned();
        self.env.insert(name.as_ref().to_owned(), Some(value));
        self
    }

    pub fn envs(
        &mut self,
        variables: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>,
    ) -> &mut Self {
        for (name, value) in variables {
            self.env(name, value);
        }
        self
    }

    pub fn env_remove(&mut self, name: impl AsRef<OsStr>) -> &mut Self {
        self.env.insert(name.as_ref().to_owned(), None);
        self
    }

    /// Gives the process only the variables that are set after this call.
    pub fn env_clear(&mut self) -> &mut Self {
        self.clears_env = true;
        self.env.clear();
        self
    }

    pub fn stdin(&mut self, stdin: Stdin) -> &mut Self {
        self.stdin = stdin;
        self
    }

    /// Throws away what the process prints on standard output.
    pub fn discard_stdout(&mut self) -> &mut Self {
        self.discards_stdout = true;
        self
    }

    pub fn limits(&mut self, limits: ProcessLimits) -> &mut Self {
        self.limits = limits;
        self
    }

    pub fn get_program(&self) -> &OsStr {
        &self.program
    }

    #[cfg(test)]
    pub fn get_args(&self) -> impl Iterator<Item = &OsStr> {
        self.args.iter().map(OsString::as_os_str)
    }

    /// The changes to the environment. `None` removes a variable.
    pub fn get_envs(&self) -> impl Iterator<Item = (&OsStr, Option<&OsStr>)> {
        let changes = self.env.iter();
        changes.map(|(name, value)| (name.as_os_str(), value.as_deref()))
    }

    pub(super) fn get_limits(&self) -> ProcessLimits {
        self.limits
    }

    pub(super) fn discards_stdout(&self) -> bool {
        self.discards_stdout
    }

    /// The command to spawn. Its standard output is a pipe, unless that is discarded.
    pub(super) fn to_command(&self) -> Result<Command> {
        let mut command = Command::new(&self.program);
        command.args(&self.args);
        if let Some(name) = &self.arg0 {
            sys::process::set_arg0(&mut command, name);
        }
        if let Some(dir) = &self.cwd {
            command.current_dir(dir);
        }

        if self.clears_env {
            command.env_clear();
        }
        for (name, value) in self.get_envs() {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }

        command.stdin(self.stdin.open()?);
        if self.discards_stdout {
            command.stdout(Stdio::null());
        } else {
            command.stdout(Stdio::piped());
        }
        Ok(command)
    }
}

impl Stdin {
    fn open(&self) -> Result<Stdio> {
        match self {
            Self::Null => Ok(Stdio::null()),
            Self::Pipe => Ok(Stdio::piped()),
            Self::File(path) => Ok(File::open(path).context("read", path)?.into()),
            Self::Bytes(bytes) => {
                let dir = std::env::temp_dir();
                let mut file = tempfile::tempfile_in(&dir).context("create a file in", &dir)?;
                file.write_all(bytes).context("write a file in", &dir)?;
                file.rewind().context("write a file in", &dir)?;
                Ok(file.into())
            }
        }
    }
}
