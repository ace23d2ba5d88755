//! Runs an attempt's child processes, with its variables and within its limits.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::context::AttemptContext;
use super::progress::AttemptProgress;
use crate::base::error::LogErr;
use crate::base::text;
use crate::evidence::failure::{Failure, FailureScanner};
use crate::process::capture::TailBuffer;
use crate::process::{
    self, KillReason, OutputListener, OutputStream, ProcessExit, ProcessLimits, ProcessScope,
    ProcessSpec, RunError,
};
use crate::worker::child_spec::{ChildSpec, Purpose};
use crate::worker::supervisor::Slot;
use crate::worker::{CLAIM_VARIABLE, claim_marker, environment};

/// How much of the end of a command's output is kept in memory.
const TAIL_BYTES: usize = 16 * 1024;

/// Where a child runs, and the files that its environment names.
#[derive(Clone)]
pub struct ChildEnv<'a> {
    dir: &'a Path,
    files_list: Option<PathBuf>,
    result_file: Option<PathBuf>,
    /// Replaces the task's directory as `FBATCH_OUT`.
    output_dir: Option<PathBuf>,
    variables: Vec<(OsString, OsString)>,
}

impl<'a> ChildEnv<'a> {
    pub fn in_dir(dir: &'a Path) -> Self {
        Self {
            dir,
            files_list: None,
            result_file: None,
            output_dir: None,
            variables: Vec::new(),
        }
    }

    /// The same files and variables, for a child that runs in `dir`.
    pub fn moved_to(&self, dir: &'a Path) -> Self {
        Self {
            dir,
            ..self.clone()
        }
    }

    /// Sets `FBATCH_FILES`.
    pub fn with_files_list(self, path: PathBuf) -> Self {
        Self {
            files_list: Some(path),
            ..self
        }
    }

    /// Sets `FBATCH_RESULT`.
    pub fn with_result_file(self, path: PathBuf) -> Self {
        Self {
            result_file: Some(path),
            ..self
        }
    }

    /// Sets `FBATCH_OUT`, for a run whose files are not the task's artifacts.
    pub fn with_output_dir(self, path: PathBuf) -> Self {
        Self {
            output_dir: Some(path),
            ..self
        }
    }

    /// Sets any other variable.
    pub fn with_variable(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    pub fn dir(&self) -> &'a Path {
        self.dir
    }
}

/// A command that has ended, other than the worker itself.
pub struct CommandRun {
    pub exit: ProcessExit,
    /// The end of both of its streams, with any secrets masked.
    pub output: String,
    /// The lines that show why it failed, if it did.
    pub failure: Failure,
}

impl CommandRun {
    pub fn succeeded(&self) -> bool {
        self.exit.is_success()
    }

    /// Whether it was killed because the attempt was asked to stop.
    pub fn was_stopped(&self) -> bool {
        self.exit.kill_reason == Some(KillReason::StopSignal)
    }
}

/// Runs the worker's own process, as its kind has described it.
pub fn run_worker(
    context: &AttemptContext,
    process: ProcessSpec,
    env: &ChildEnv,
    listener: &mut dyn OutputListener,
) -> Result<ProcessExit, RunError> {
    let assignment = context.assignment;
    let worker = &assignment.worker;

    let spec = child_spec(context, env);
    let mut process = spec.worker_process(process)?;
    process.limits(ProcessLimits {
        timeout: assignment.timeout,
        idle_timeout: worker.idle_timeout(),
        exit_grace: worker.exit_grace(),
        kill_grace: assignment.kill_grace,
        interrupt_first: worker.kind.capabilities().is_agent,
    });
    let exit = run(context, process, env, listener);

    if let Some(checkouts) = spec.checkouts() {
        environment::clear_import_log(&checkouts).log_err();
    }
    exit
}

/// Runs a check or a tool, and writes its output to the attempt's log.
pub fn run_command(
    context: &AttemptContext,
    progress: &mut AttemptProgress,
    argv: &[String],
    env: &ChildEnv,
) -> Result<CommandRun, RunError> {
    run_for(Purpose::Check, context, progress, argv, env)
}

/// Runs a setup, and writes its output to the attempt's log.
pub fn run_setup(
    context: &AttemptContext,
    progress: &mut AttemptProgress,
    argv: &[String],
    env: &ChildEnv,
) -> Result<CommandRun, RunError> {
    run_for(Purpose::Setup, context, progress, argv, env)
}

fn run_for(
    purpose: Purpose,
    context: &AttemptContext,
    progress: &mut AttemptProgress,
    argv: &[String],
    env: &ChildEnv,
) -> Result<CommandRun, RunError> {
    let activity = format!("running {}", text::display_command(argv));
    progress.log.note(&activity);
    progress.set_activity(&activity);

    let assignment = context.assignment;
    let mut process = child_spec(context, env).command(argv, purpose)?;
    process.limits(ProcessLimits::new(
        assignment.timeout,
        assignment.kill_grace,
    ));

    let mut listener = CommandListener {
        progress,
        tail: TailBuffer::new(TAIL_BYTES),
        scanner: FailureScanner::new(&context.supervisor.secrets),
    };
    let exit = run(context, process, env, &mut listener)?;
    let output = context.supervisor.secrets.mask(&listener.tail.text());
    let failure = listener.scanner.finish();

    progress.add_usage(&exit);
    Ok(CommandRun {
        exit,
        output,
        failure,
    })
}

fn child_spec<'a>(context: &'a AttemptContext, env: &'a ChildEnv) -> ChildSpec<'a> {
    ChildSpec {
        worker: &context.assignment.worker,
        project_root: context.project_root(),
        working_dir: env.dir,
        output_dir: env
            .output_dir
            .as_deref()
            .unwrap_or(context.output_dir.path()),
    }
}

/// Adds the attempt's variables, and runs `process` until it and all its descendants are gone.
fn run(
    context: &AttemptContext,
    mut process: ProcessSpec,
    env: &ChildEnv,
    listener: &mut dyn OutputListener,
) -> Result<ProcessExit, RunError> {
    let supervisor = context.supervisor;

    match &env.files_list {
        Some(path) => process.env("FBATCH_FILES", path),
        // It may be inherited, if a worker has started this fbatch.
        None => process.env_remove("FBATCH_FILES"),
    };
    if let Some(path) = &env.result_file {
        process.env("FBATCH_RESULT", path);
    }
    for (name, value) in &context.assignment.env {
        process.env(name, value);
    }
    for (name, value) in &env.variables {
        process.env(name, value);
    }
    process.env(Slot::VARIABLE, supervisor.slot.number()?.to_string());
    process.env(CLAIM_VARIABLE, claim_marker(&supervisor.identity));

    let exit = process::run(
        &process,
        ProcessScope::Descendants(&supervisor.signals),
        listener,
    );
    child_spec(context, env).clean_up();
    exit
}

struct CommandListener<'a, 'p> {
    progress: &'a mut AttemptProgress<'p>,
    tail: TailBuffer,
    scanner: FailureScanner<'a>,
}

impl OutputListener for CommandListener<'_, '_> {
    fn on_output(&mut self, stream: OutputStream, bytes: &[u8]) {
        self.progress.log.write(bytes);
        self.tail.push(bytes);
        match stream {
            OutputStream::Stdout => self.scanner.push_stdout(bytes),
            OutputStream::Stderr => self.scanner.push_stderr(bytes),
        }
    }

    fn tick(&mut self) {
        self.progress.observer.on_tick();
    }
}
