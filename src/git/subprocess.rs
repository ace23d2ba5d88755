//! Runs the `git` program. It never prompts, never outlives its timeout, and sees only the
//! repository that the caller names.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::error::{GitError, Result};
use super::path::RepoPath;
use crate::base::error::Error;
use crate::base::text;
use crate::base::time::Period;
use crate::process::{
    self, OutputLimits, ProcessLimits, ProcessScope, ProcessSpec, RunError, Stdin,
};
use crate::sys;

/// The time between SIGTERM and SIGKILL, in which git removes its lock files.
const KILL_GRACE: Period = Period(Duration::from_secs(2));
/// How much of the end of git's standard error is kept.
const MAX_STDERR_BYTES: usize = 4096;
/// With less free space than this, a failure is put down to the disk, since git does not always say
/// why it could not write.
const MIN_FREE_BYTES: u64 = 256 << 10;

/// Variables that are set when fbatch is started from a hook or an alias. They tie git to one
/// repository, one command or one commit, so no process of fbatch's may inherit them.
pub const CALLER_VARIABLES: &[&str] = &[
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
    "GIT_INTERNAL_SUPER_PREFIX",
    "GIT_CONFIG",
    "GIT_GRAFT_FILE",
    "GIT_SHALLOW_FILE",
    "GIT_REPLACE_REF_BASE",
    "GIT_ATTR_SOURCE",
    "GIT_LITERAL_PATHSPECS",
    "GIT_GLOB_PATHSPECS",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_ICASE_PATHSPECS",
    "GIT_REFLOG_ACTION",
    "GIT_AUTHOR_DATE",
    "GIT_COMMITTER_DATE",
];

/// Variables that make git fit to run unattended.
const UNATTENDED_ENV: [(&str, &str); 7] = [
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_ASKPASS", "false"),
    ("SSH_ASKPASS_REQUIRE", "never"),
    ("GIT_EDITOR", ":"),
    ("GIT_OPTIONAL_LOCKS", "0"),
    ("GIT_LITERAL_PATHSPECS", "1"),
    ("LANGUAGE", "en"),
];

/// All that git sees of the environment in a unit test, beside `PATH`.
const TEST_ENV: [(&str, &str); 3] = [
    ("GIT_CONFIG_GLOBAL", "/dev/null"),
    ("GIT_CONFIG_NOSYSTEM", "1"),
    ("GIT_ATTR_NOSYSTEM", "1"),
];

/// Reads an environment variable as `git` would see it. An empty one counts as unset.
pub(super) fn env_var(name: &str) -> Option<OsString> {
    if cfg!(test) {
        return TEST_ENV
            .iter()
            .find(|(key, _)| *key == name)
            .map(|(_, value)| value.into());
    }
    std::env::var_os(name).filter(|value| !value.is_empty())
}

/// Splits output into the records that `-z` ends with a NUL byte.
pub(super) fn split_nul(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output
        .split(|&byte| byte == 0)
        .filter(|record| !record.is_empty())
}

/// One run of `git`. Its first argument is the subcommand.
#[must_use]
pub(super) struct GitCommand {
    /// The options that come before the subcommand, and the environment.
    spec: ProcessSpec,
    args: Vec<OsString>,
    dir: PathBuf,
    timeout: Duration,
    max_stdout_bytes: usize,
}

impl GitCommand {
    /// A command that runs in `dir`, and starts no automatic maintenance.
    pub fn new(dir: &Path, timeout: Duration) -> Self {
        Self::with_maintenance(dir, timeout)
            .config("gc.auto=0")
            .config("maintenance.auto=false")
    }

    /// A command that follows the user's settings for automatic maintenance.
    pub fn with_maintenance(dir: &Path, timeout: Duration) -> Self {
        let mut spec = ProcessSpec::new("git");
        if cfg!(test) {
            let path = std::env::var_os("PATH").unwrap_or_default();
            spec.env_clear().envs(TEST_ENV).env("PATH", path);
        }
        for name in CALLER_VARIABLES {
            spec.env_remove(name);
        }
        spec.env_remove("GPG_TTY")
            .envs(UNATTENDED_ENV)
            .current_dir(dir)
            .limits(ProcessLimits::new(Period(timeout), KILL_GRACE));

        let command = Self {
            spec,
            args: Vec::new(),
            dir: dir.to_owned(),
            timeout,
            max_stdout_bytes: usize::MAX,
        };
        command
            .config("core.fsmonitor=")
            .config("core.fsync=committed")
            .config("submodule.recurse=false")
    }

    /// Overrides git's configuration with a `key=value`.
    pub fn config(mut self, setting: &str) -> Self {
        self.spec.args(["-c", setting]);
        self
    }

    pub fn without_hooks(self) -> Self {
        self.config("core.hooksPath=/dev/null")
    }

    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.args
            .extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.spec.env(name, value);
        self
    }

    pub fn stdin(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.spec.stdin(Stdin::Bytes(input.into()));
        self
    }

    /// Passes `records` on standard input, each ended by a NUL byte.
    pub fn stdin_records(self, records: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let mut input = Vec::new();
        for record in records {
            input.extend_from_slice(record.as_ref());
            input.push(0);
        }
        self.stdin(input)
    }

    /// Keeps only the start of standard output.
    pub fn max_stdout_bytes(mut self, max_bytes: usize) -> Self {
        self.max_stdout_bytes = max_bytes;
        self
    }

    /// Runs the command, and returns its output whatever its exit code is.
    pub fn output(mut self) -> Result<GitOutput> {
        let subcommand = self
            .args
            .first()
            .map(|arg| arg.display().to_string())
            .unwrap_or_default();
        let limits = OutputLimits {
            stdout_bytes: self.max_stdout_bytes,
            stderr_bytes: MAX_STDERR_BYTES,
        };

        let output =
            match process::output(self.spec.args(&self.args), ProcessScope::Session, limits) {
                Ok(output) => output,
                Err(RunError::Start(source)) => {
                    return Err(GitError::CannotRun { subcommand, source });
                }
                Err(RunError::File(error)) => return Err(error.into()),
            };

        let stderr = text::strip_control(&String::from_utf8_lossy(&output.stderr))
            .trim()
            .to_owned();
        if output.exit.timed_out() {
            return Err(GitError::TimedOut {
                subcommand,
                timeout: self.timeout,
                stderr,
            });
        }
        Ok(GitOutput {
            code: output.exit.code(),
            stdout: output.stdout,
            stderr,
            subcommand,
            dir: self.dir,
        })
    }

    /// Runs a command that must succeed, and returns its standard output.
    pub fn run(self) -> Result<Vec<u8>> {
        let output = self.output()?;
        if !output.succeeded() {
            return Err(output.into_error());
        }
        Ok(output.stdout)
    }

    /// As [`Self::run`], for text. Whitespace at the end is removed.
    pub fn run_text(self) -> Result<String> {
        Ok(to_text(&self.run()?))
    }

    /// As [`Self::run`], for a command that lists paths with `-z`.
    pub fn run_paths(self) -> Result<Vec<RepoPath>> {
        Ok(split_nul(&self.run()?).map(RepoPath::from_bytes).collect())
    }

    /// As [`Self::run_text`], for a command whose exit code 1 means "no" or "not found".
    pub fn query(self) -> Result<Option<String>> {
        let output = self.output()?;
        match output.code {
            Some(0) => Ok(Some(to_text(&output.stdout))),
            Some(1) => Ok(None),
            _ => Err(output.into_error()),
        }
    }
}

/// How a run of `git` ended.
pub(super) struct GitOutput {
    /// `None` if a signal killed it.
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    /// The end of standard error.
    pub stderr: String,
    subcommand: String,
    dir: PathBuf,
}

impl GitOutput {
    pub fn succeeded(&self) -> bool {
        self.code == Some(0)
    }

    /// The error for a run that failed. If the disk is full it is an I/O error, so that the caller
    /// can wait for space.
    pub fn into_error(self) -> GitError {
        let is_disk_full = self.is_disk_full();
        let error = GitError::CommandFailed {
            subcommand: self.subcommand,
            stderr: self.stderr,
        };
        if !is_disk_full {
            return error;
        }

        let message = text::truncate(&text::one_line(&error.to_string()), 200);
        GitError::Io(Error::Io {
            action: "write in",
            path: self.dir,
            source: io::Error::new(io::ErrorKind::StorageFull, message),
        })
    }

    fn is_disk_full(&self) -> bool {
        self.stderr.contains("No space left on device")
            || self.stderr.contains("Disk quota exceeded")
            // A checkout gives no reason, and frees the space by deleting the file that it began.
            || self.stderr.contains("unable to write file")
            || sys::files::available_space(&self.dir).is_ok_and(|free| free < MIN_FREE_BYTES)
    }
}

fn to_text(stdout: &[u8]) -> String {
    String::from_utf8_lossy(stdout).trim_end().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failure(stderr: &str) -> GitError {
        let output = GitOutput {
            code: Some(128),
            stdout: Vec::new(),
            stderr: stderr.to_owned(),
            subcommand: "write-tree".to_owned(),
            dir: std::env::temp_dir(),
        };
        output.into_error()
    }

    #[test]
    fn a_full_disk_is_still_recognised_in_the_general_error() {
        for stderr in [
            "fatal: write error: No space left on device",
            "error: unable to write file 'large'",
        ] {
            let error = failure(stderr);

            assert!(error.is_disk_unwritable());
            assert!(Error::from(error).is_disk_unwritable());
        }
    }

    #[test]
    fn any_other_failure_quotes_git() {
        let error = failure("fatal: bad object");

        assert!(!error.is_disk_unwritable());
        assert_eq!(
            Error::from(error).to_string(),
            "`git write-tree` failed: fatal: bad object"
        );
    }
}
