//! The command line for Claude Code. Its defaults edit, build and test unasked, and bypass no permission.

use std::path::{Path, PathBuf};

use serde_json::json;

use crate::base::error::{IoContext, Result};
use crate::worker::kinds::{CallRequest, Launch, command, reply};

/// Commands that build and test. Claude Code itself allows reading and, in `acceptEdits`, simple file commands.
/// A tool that can also publish is listed by its subcommands.
const BUILD_COMMANDS: &[(&str, &[&str])] = &[
    (
        "cargo",
        &[
            "add", "bench", "build", "check", "clippy", "doc", "fetch", "fmt", "nextest", "run",
            "test", "tree",
        ],
    ),
    ("npm", &["ci", "install", "run", "test"]),
    ("pnpm", &["build", "install", "lint", "run", "test"]),
    ("yarn", &["build", "install", "lint", "run", "test"]),
    ("bun", &["install", "run", "test"]),
    ("deno", &["check", "fmt", "lint", "task", "test"]),
    ("npx", &["eslint", "jest", "prettier", "tsc", "vitest"]),
    ("uv", &["add", "run", "sync"]),
    ("poetry", &["install", "run"]),
    ("go", &["build", "fmt", "mod", "run", "test", "vet"]),
    ("mvn", &["compile", "package", "test", "verify"]),
    ("gradle", &["build", "check", "test"]),
    ("dotnet", &["build", "format", "restore", "test"]),
    ("swift", &["build", "test"]),
    ("mix", &["compile", "format", "test"]),
    ("bundle", &["exec", "install"]),
    ("git", &["mv", "rm"]),
    ("chmod", &["+x"]),
];
const BUILD_PROGRAMS: &[&str] = &[
    "cmake", "ctest", "just", "make", "mypy", "ninja", "node", "pytest", "python", "python3",
    "ruff", "tox",
];

pub(in crate::worker::kinds) fn launch(call: &CallRequest) -> Result<Launch> {
    let worker = call.worker;
    // A file, since a rule in an argument is split at commas and spaces.
    let settings = call.scratch.join("claude-settings.json");
    let permissions = json!({"permissions": {"allow": allowed(call), "deny": denied(call)}});
    std::fs::write(&settings, permissions.to_string()).context("write", &settings)?;

    let mut command = command(worker);
    command.args([
        "-p",
        "--input-format",
        "stream-json",
        "--output-format",
        "stream-json",
        "--verbose",
    ]);
    command.args([
        "--permission-mode",
        worker.permissions.as_deref().unwrap_or("acceptEdits"),
    ]);
    command.args(["--permission-prompts", "none"]);
    command
        .arg("--add-dir")
        .arg(call.out)
        .arg("--settings")
        .arg(settings);
    if let Some(model) = &worker.model {
        command.args(["--model", model]);
    }
    if let Some(budget) = call.budget_usd {
        // It refuses a budget of zero as a bad flag.
        command.args([super::CAP_FLAG, &format!("{:.4}", budget.max(0.0001))]);
    }
    if let Some(session) = call.resume {
        command.args(["--resume", &session.id]);
    }
    let content = if call.slash_command {
        // Whatever follows a command would become its arguments.
        command.args(["--append-system-prompt", &reply::instructions(call)]);
        call.prompt.trim().to_owned()
    } else {
        reply::prompt(call)
    };
    command.args(&worker.args);

    command.env("CLAUDE_CODE_STARTUP_FAILURE_RESULTS", "1");
    // Work in the background would be cut off after the final event.
    command.env("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1");
    // It would sleep through a limit while holding a slot.
    command.env_remove("CLAUDE_CODE_RETRY_WATCHDOG");

    let message = json!({
        "type": "user",
        "message": {"role": "user", "content": content},
        "parent_tool_use_id": null,
        // Turns off the expansion of `/command` and `@path`.
        "client_composed": !call.slash_command,
    });
    Ok(Launch {
        command,
        stdin: format!("{message}\n"),
    })
}

fn allowed(call: &CallRequest) -> Vec<String> {
    if let Some(tools) = &call.worker.allowed_tools {
        return tools.clone();
    }
    let subcommands = BUILD_COMMANDS
        .iter()
        .flat_map(|(tool, verbs)| verbs.iter().map(move |v| format!("{tool} {v}")));
    let check = Some(crate::base::text::display_command(&call.worker.check))
        .filter(|check| !check.is_empty());
    let commands = subcommands
        .chain(BUILD_PROGRAMS.iter().map(|&program| program.to_owned()))
        .chain(check);
    let others = ["Bash(./*)", "Skill", "WebFetch", "WebSearch"].map(str::to_owned);
    commands
        .map(|command| format!("Bash({command} *)"))
        .chain(others)
        .collect()
}

/// An `Edit` rule covers every tool that writes, and the shell's redirections and file commands.
fn denied(call: &CallRequest) -> Vec<String> {
    let spellings = |path: &PathBuf| {
        [
            Some(path.clone()),
            path.canonicalize().ok().filter(|real| real != path),
        ]
    };
    let patterns = call
        .denied()
        .flat_map(spellings)
        .flatten()
        .map(|path| pattern(&path));
    patterns
        .flat_map(|pattern| [format!("Edit({pattern})"), format!("Edit({pattern}/**)")])
        .collect()
}

/// Rules are gitignore patterns, in which two slashes mean the root.
fn pattern(path: &Path) -> String {
    let mut pattern = String::from("/");
    for c in path.to_string_lossy().trim_end_matches('/').chars() {
        if "*?[]\\()".contains(c) {
            pattern.push('\\');
        }
        pattern.push(c);
    }
    pattern
}
