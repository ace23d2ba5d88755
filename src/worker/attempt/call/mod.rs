//! The call stage: runs the worker itself, of any kind.

mod earlier_answer;
mod judge;
mod output;
mod result_file;

use std::path::{Path, PathBuf};

pub use self::earlier_answer::EarlierAnswer;
pub use self::judge::{CallOutcome, EndedCall};
use self::output::{CapturedOutput, WorkerListener};
use super::child::{self, ChildEnv};
use super::context::AttemptContext;
use super::progress::AttemptProgress;
use crate::model::assignment::WorkerRequest;
use crate::model::stored::Verdict;
use crate::process::{RunError, Stdin};
use crate::recipe::prompt;
use crate::worker::kinds::{self, CallRequest};
use crate::worker::verdict;

/// The file in the scratch directory that is the worker's standard input.
pub const INPUT_FILE: &str = "input";
/// The file in the scratch directory that the worker knows as `FBATCH_RESULT`.
const RESULT_FILE: &str = "result.json";

/// Runs the worker to its end. If the session that it should resume is gone, it starts a new one.
pub fn run<'a>(
    context: &AttemptContext<'a>,
    progress: &mut AttemptProgress,
    request: &WorkerRequest,
    env: &ChildEnv,
) -> Result<EndedCall<'a>, Verdict> {
    // The log may have been pruned since.
    let failed_log = request
        .failed_log
        .as_ref()
        .map(|log| context.project_root().join(log))
        .filter(|log| log.is_file());
    let log_note = failed_log
        .as_deref()
        .map(prompt::failed_log_note)
        .unwrap_or_default();

    let fresh = CallRequest {
        worker: &context.assignment.worker,
        prompt: &format!("{}{log_note}", request.input),
        is_slash_command: request.is_slash_command,
        scripts: &request.scripts,
        project_root: context.project_root(),
        workspace: env.dir(),
        output_dir: context.output_dir.path(),
        scratch: &context.supervisor.scratch,
        read_only_paths: &read_only_paths(request, env.dir(), context.project_root()),
        readable_file: failed_log.as_deref(),
        resume: None,
        budget_usd: context.assignment.cap_usd,
        extra_schema: request.requirements.schema.as_ref(),
        lists_files: request.requirements.files.is_some(),
    };

    if let Some((session, follow_up)) = &request.resume {
        let resumed = CallRequest {
            prompt: &format!("{follow_up}{log_note}"),
            is_slash_command: false,
            resume: Some(session),
            ..fresh
        };
        let ended = run_once(context, progress, &resumed, env)?;
        if !ended.lost_its_session() {
            return Ok(ended);
        }
        progress
            .log
            .note("the session is gone, so a new one starts");
    }

    run_once(context, progress, &fresh, env)
}

/// Resolves the request's read-only paths, both in the workspace and in the project itself.
fn read_only_paths(request: &WorkerRequest, workspace: &Path, project_root: &Path) -> Vec<PathBuf> {
    let mut roots = vec![workspace, project_root];
    roots.dedup();

    roots
        .into_iter()
        .flat_map(|root| request.read_only_paths.iter().map(|path| root.join(path)))
        .collect()
}

fn run_once<'a>(
    context: &AttemptContext<'a>,
    progress: &mut AttemptProgress,
    request: &CallRequest,
    env: &ChildEnv,
) -> Result<EndedCall<'a>, Verdict> {
    let scratch = &context.supervisor.scratch;
    let launch = kinds::launch(request)?;
    let input_file = scratch.write(INPUT_FILE, &launch.stdin)?;
    scratch.remove(RESULT_FILE);

    let mut process = launch.process;
    process.stdin(Stdin::File(input_file));
    let program = process.get_program().to_string_lossy().into_owned();
    let env = env.clone().with_result_file(scratch.file(RESULT_FILE));

    let mut output = CapturedOutput::new(context, launch.protocol);
    let mut listener = WorkerListener {
        output: &mut output,
        progress,
    };
    let exit = match child::run_worker(context, process, &env, &mut listener) {
        Ok(exit) => exit,
        Err(RunError::File(error)) => return Err(error.into()),
        Err(RunError::Start(error)) => {
            return Err(verdict::worker_unavailable(format!(
                "cannot start `{program}`: {error}; \
                 install it, or fix the worker's `command` in fbatch.toml"
            )));
        }
    };
    listener.finish();

    progress.add_usage(&exit);
    Ok(EndedCall::new(exit, output))
}
