//! The command line, settings and input for Claude Code.
//!
//! By default it may edit, build and test without asking, and no permission is bypassed.

use std::path::Path;

use serde_json::{Value, json};

use super::{BUDGET_FLAG, PAYMENT, PROGRAM};
use crate::base::error::Result;
use crate::base::text;
use crate::model::config::Worker;
use crate::process::ProcessSpec;
use crate::worker::kinds::shared::instructions;
use crate::worker::kinds::{CallRequest, InteractiveRequest, command_or, is_set_in_environment};

/// Commands that build and test. Claude Code itself allows reading and, in `acceptEdits`, simple
/// file commands. A tool that can also publish is listed by its subcommands.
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

/// Programs that are allowed with any arguments.
const BUILD_PROGRAMS: &[&str] = &[
    "cmake", "ctest", "just", "make", "mypy", "ninja", "node", "pytest", "python", "python3",
    "ruff", "tox",
];

/// Tools that need no permission, and would move the work out of its workspace or leave it running
/// after the final event.
const DISALLOWED_TOOLS: [&str; 8] = [
    "EnterWorktree",
    "ExitWorktree",
    "Agent(isolation:*)",
    "Monitor",
    "ScheduleWakeup",
    "CronCreate",
    "RemoteTrigger",
    "Workflow",
];

/// Claude Code refuses these whatever the list allows, and does not tell the model why.
const COMMAND_ADVICE: &str = "Nobody can approve a command in this session. One that sets or \
    expands a shell variable is refused, so use options and write paths in full.";

/// Lets the model wait four hours for a command, since it cannot run one in the background.
const MAX_COMMAND_TIME: (&str, &str) = ("BASH_MAX_TIMEOUT_MS", "14400000");

/// Claude Code refuses a budget of zero as a bad flag.
const MIN_BUDGET_USD: f64 = 0.0001;

/// Describes the process, and writes the settings file that it names.
pub(super) fn process(request: &CallRequest) -> Result<ProcessSpec> {
    let worker = request.worker;

    // The rules go in a file, since one in an argument is split at commas and spaces.
    let mut allowed = allow_rules(worker);
    allowed.extend(
        request
            .readable_file
            .map(|path| format!("Read({})", path_pattern(path))),
    );
    let permissions = json!({"allow": allowed, "deny": deny_rules(request)});
    let mut settings = json!({"permissions": permissions});
    if PAYMENT.withholds_key(worker, is_set_in_environment) {
        settings["env"] = without_gateway();
    }
    let settings_file = request
        .scratch
        .write("claude-settings.json", &settings.to_string())?;

    let mut process = request.process(&command_or(worker, PROGRAM));
    process.args(["-p", "--input-format", "stream-json"]);
    process.args(["--output-format", "stream-json", "--verbose"]);
    process.args(["--permission-mode", permission_mode(worker)]);
    process.args(["--permission-prompts", "none"]);
    process.args(["--disallowedTools", &DISALLOWED_TOOLS.join(",")]);
    process.arg("--add-dir").arg(request.output_dir);
    process.arg("--settings").arg(settings_file);
    if let Some(model) = &worker.model {
        process.args(["--model", model]);
    }
    if let Some(budget) = request.budget_usd {
        process.args([BUDGET_FLAG, &format!("{:.4}", budget.max(MIN_BUDGET_USD))]);
    }
    if let Some(session) = request.resume {
        process.args(["--resume", &session.id]);
    }
    if request.is_slash_command {
        // In the prompt, whatever follows a command would become its arguments.
        process.args([
            "--append-system-prompt",
            &with_advice(instructions::how_to_report(request), worker),
        ]);
    }
    process.args(&worker.args);

    process.env("CLAUDE_CODE_STARTUP_FAILURE_RESULTS", "1");
    // Work in the background would be cut off after the final event.
    process.env("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1");
    let (name, milliseconds) = MAX_COMMAND_TIME;
    if !is_set_in_environment(name) {
        process.env(name, milliseconds);
    }
    // With this set, it would sleep through a limit while holding a slot.
    process.env_remove("CLAUDE_CODE_RETRY_WATCHDOG");

    Ok(process)
}

/// Describes the process in which the user goes on with a session. They are there to approve each
/// step, so their own permissions apply.
pub(super) fn interactive_process(request: &InteractiveRequest) -> ProcessSpec {
    let worker = request.worker;

    let mut process = ProcessSpec::from_argv(&command_or(worker, PROGRAM), &[request.project_root]);
    process.arg("--add-dir").arg(request.output_dir);
    if PAYMENT.withholds_key(worker, is_set_in_environment) {
        let settings = json!({"env": without_gateway()});
        process.args(["--settings", &settings.to_string()]);
    }
    if let Some(model) = &worker.model {
        process.args(["--model", model]);
    }
    process.args(["--resume", &request.session.id]);
    process.args(&worker.args);

    process
}

/// Overrides a gateway in the user's own settings, which would be sent the login in place of the
/// withheld key. Its token and headers go too, as they are not meant for Anthropic.
fn without_gateway() -> Value {
    json!({
        "ANTHROPIC_BASE_URL": "https://api.anthropic.com",
        "ANTHROPIC_UNIX_SOCKET": "",
        "ANTHROPIC_CUSTOM_HEADERS": "",
        "ANTHROPIC_AUTH_TOKEN": "",
    })
}

/// Returns the prompt as one line of `stream-json`.
pub(super) fn stdin(request: &CallRequest) -> String {
    let content = if request.is_slash_command {
        request.prompt.trim().to_owned()
    } else {
        with_advice(instructions::full_prompt(request), request.worker)
    };

    let message = json!({
        "type": "user",
        "message": {"role": "user", "content": content},
        "parent_tool_use_id": null,
        // Turns off the expansion of `/command` and `@path`.
        "client_composed": !request.is_slash_command,
    });
    format!("{message}\n")
}

fn permission_mode(worker: &Worker) -> &str {
    worker.permissions.as_deref().unwrap_or("acceptEdits")
}

/// Adds [`COMMAND_ADVICE`] to `instructions`, if the worker's commands must match a list.
fn with_advice(instructions: String, worker: &Worker) -> String {
    match permission_mode(worker) {
        "auto" | "bypassPermissions" => instructions,
        _ => format!("{instructions}\n## Commands\n\n{COMMAND_ADVICE}\n"),
    }
}

fn allow_rules(worker: &Worker) -> Vec<String> {
    if let Some(tools) = &worker.allowed_tools {
        return tools.clone();
    }

    let mut rules = Vec::new();
    for (tool, subcommands) in BUILD_COMMANDS {
        for subcommand in *subcommands {
            rules.push(format!("Bash({tool} {subcommand} *)"));
        }
    }
    for program in BUILD_PROGRAMS {
        rules.push(format!("Bash({program} *)"));
    }
    if !worker.check.is_empty() {
        rules.push(format!("Bash({} *)", text::display_command(&worker.check)));
    }
    rules.extend(["Bash(./*)", "Skill", "WebFetch", "WebSearch"].map(str::to_owned));
    rules
}

fn deny_rules(request: &CallRequest) -> Vec<String> {
    let mut rules = Vec::new();
    for path in request.denied_paths() {
        rules.extend(edit_rules(path));

        // A path that cannot be resolved, such as one that does not exist, has no second name.
        if let Ok(resolved) = path.canonicalize()
            && resolved != *path
        {
            rules.extend(edit_rules(&resolved));
        }
    }
    rules
}

/// Returns the rules for `path` and for everything below it. An `Edit` rule covers every tool that
/// writes, and the shell's redirections and file commands.
fn edit_rules(path: &Path) -> [String; 2] {
    let pattern = path_pattern(path);
    [format!("Edit({pattern})"), format!("Edit({pattern}/**)")]
}

/// Rules are gitignore patterns, in which two slashes mean the root.
fn path_pattern(path: &Path) -> String {
    let mut pattern = String::from("/");
    for character in path.to_string_lossy().trim_end_matches('/').chars() {
        if "*?[]\\()".contains(character) {
            pattern.push('\\');
        }
        pattern.push(character);
    }
    pattern
}
