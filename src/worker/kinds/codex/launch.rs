//! The command line for Codex, and its sandbox.

use std::path::Path;

use super::{PAYMENT, PROGRAM};
use crate::process::ProcessSpec;
use crate::worker::kinds::{CallRequest, command_or, is_set_in_environment};

/// Describes the process, which reads its prompt from standard input.
pub(super) fn process(request: &CallRequest) -> ProcessSpec {
    let worker = request.worker;

    let mut process = request.process(&command_or(worker, PROGRAM));
    process.args(["exec", "--json", "--skip-git-repo-check"]);
    process.args(["-c", "approval_policy=\"never\""]);
    if PAYMENT.withholds_key(worker, is_set_in_environment) {
        // A gateway in the user's own settings would be sent the login. Empty means the default.
        process.args(["-c", "openai_base_url=\"\""]);
    }
    add_sandbox_args(&mut process, request);
    if let Some(model) = &worker.model {
        process.args(["--model", model]);
    }
    process.args(&worker.args);
    if let Some(session) = request.resume {
        process.args(["resume", &session.id]);
    }
    process.arg("-");

    process
}

fn add_sandbox_args(process: &mut ProcessSpec, request: &CallRequest) {
    let sandbox = request
        .worker
        .permissions
        .as_deref()
        .unwrap_or("workspace-write");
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
