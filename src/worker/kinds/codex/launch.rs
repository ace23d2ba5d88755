//! The command line for Codex, and its sandbox.

use std::path::Path;

use super::{PAYMENT, PROGRAM};
use crate::model::config::Worker;
use crate::process::ProcessSpec;
use crate::worker::kinds::{CallRequest, InteractiveRequest, command_or, is_set_in_environment};

/// Describes the process, which reads its prompt from standard input.
pub(super) fn process(request: &CallRequest) -> ProcessSpec {
    let worker = request.worker;

    let mut process = request.process(&command_or(worker, PROGRAM));
    process.args(["exec", "--json", "--skip-git-repo-check"]);
    process.args(["-c", "approval_policy=\"never\""]);
    if request.resume.is_some() {
        add_workspace_args(&mut process, worker, request.workspace);
    }
    add_sandbox_args(&mut process, request);
    add_worker_args(&mut process, worker);
    if let Some(session) = request.resume {
        process.args(["resume", &session.id]);
    }
    process.arg("-");

    process
}

/// Describes the process in which the user goes on with a session.
pub(super) fn interactive_process(request: &InteractiveRequest) -> ProcessSpec {
    let worker = request.worker;

    let mut process = ProcessSpec::from_argv(&command_or(worker, PROGRAM), &[request.project_root]);
    // A shared background server would have the variables that are withheld from this process.
    process.args(["resume", &request.session.id, "--no-daemon"]);
    // The session remembers that nobody could be asked.
    process.args(["-c", "approval_policy=\"on-request\""]);
    process.args(["-c", &format!("sandbox_mode=\"{}\"", sandbox(worker))]);
    add_workspace_args(&mut process, worker, request.workspace);
    add_worker_args(&mut process, worker);

    process
}

/// Without these, a resumed session works where it began, which may now be another item's checkout.
fn add_workspace_args(process: &mut ProcessSpec, worker: &Worker, workspace: &Path) {
    // Codex refuses the flag if it comes twice.
    let names_own_dir =
        |argument: &String| argument.starts_with("--cd") || argument.starts_with("-C");
    if !worker.args.iter().any(names_own_dir) {
        process.arg("--cd").arg(workspace);
    }
}

fn add_worker_args(process: &mut ProcessSpec, worker: &Worker) {
    if PAYMENT.withholds_key(worker, is_set_in_environment) {
        // A gateway in the user's own settings would be sent the login. Empty means the default.
        process.args(["-c", "openai_base_url=\"\""]);
    }
    if let Some(model) = &worker.model {
        process.args(["--model", model]);
    }
    process.args(&worker.args);
}

fn sandbox(worker: &Worker) -> &str {
    worker.permissions.as_deref().unwrap_or("workspace-write")
}

fn add_sandbox_args(process: &mut ProcessSpec, request: &CallRequest) {
    let sandbox = sandbox(request.worker);
    let can_use_profile = !looks_like_pattern(request.output_dir)
        && !request.denied_paths().any(|path| looks_like_pattern(path));

    match sandbox {
        "workspace-write" if can_use_profile => process.args(profile_args(request, ":workspace")),
        "read-only" if can_use_profile => process.args(profile_args(request, ":read-only")),
        "workspace-write" => process
            .args(["--sandbox", sandbox, "--add-dir"])
            .arg(request.output_dir),
        _ => process.args(["--sandbox", sandbox]),
    };
}

/// Whether a profile would take `path` for a pattern, which Codex refuses.
fn looks_like_pattern(path: &Path) -> bool {
    path.to_string_lossy().contains(['*', '?', '[', ']'])
}

/// Returns a permission profile that extends the built-in sandbox `base`. Unlike `--sandbox`, a
/// profile can keep single paths read-only.
fn profile_args(request: &CallRequest, base: &str) -> [String; 4] {
    let mut filesystem = toml::Table::new();
    // At a path that does not exist, the sandbox would put an empty file, which could be committed.
    for path in request.denied_paths().filter(|path| path.exists()) {
        filesystem.insert(path.to_string_lossy().into_owned(), "read".into());
    }
    filesystem.insert(
        request.output_dir.to_string_lossy().into_owned(),
        "write".into(),
    );

    let filesystem = toml::Value::Table(filesystem);
    [
        "-c".to_owned(),
        "default_permissions=\"fbatch\"".to_owned(),
        "-c".to_owned(),
        format!("permissions.fbatch={{ extends = \"{base}\", filesystem = {filesystem} }}"),
    ]
}
