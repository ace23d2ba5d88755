//! The built-in step that runs an analysis's marimo notebook. Only a valid notebook is published.
//!
//! An invalid one is no failure of the attempt. It becomes an objection, which goes back to the
//! worker that wrote it.

mod python_env;

use std::fs;
use std::path::Path;

use serde_json::Value;

pub use self::python_env::install_packages;
use super::child::{self, ChildEnv, CommandRun};
use super::context::AttemptContext;
use super::progress::AttemptProgress;
use super::result::Abort;
use crate::analysis::{self, LINEAGE_FILE, LINEAGE_SOURCE, NOTEBOOK_FILE, contract, results};
use crate::base::error::{IoContext, Result};
use crate::base::text;
use crate::fs::document::read_untrusted;
use crate::model::assignment::NotebookRun;
use crate::model::layout::OUTPUT;
use crate::model::stored::{AnalysisSpec, Artifact, StepFinding, Verdict};

/// Where marimo exports a notebook's session, relative to the notebook's directory.
const SESSION_FILE: &str = "__marimo__/session/notebook.py.json";
/// Where the notebook writes the values that it computed.
const VALUES_FILE: &str = "values.json";

/// What running a notebook produced.
pub struct NotebookOutput {
    /// What was published, even if an error came later.
    pub artifacts: Vec<Artifact>,
    /// What was found, or why it could not be written down.
    pub finding: Result<StepFinding>,
}

enum Validation {
    Valid(ExecutedNotebook),
    Invalid(Vec<String>),
}

/// What a notebook left when it ran.
struct ExecutedNotebook {
    values: Value,
    session: Value,
}

/// Validates the newest notebook by running it, and publishes it if it is valid. Returns `None` if
/// that very notebook is already published.
pub fn run(
    context: &AttemptContext,
    progress: &mut AttemptProgress,
    request: &NotebookRun,
) -> Result<Option<NotebookOutput>, Abort> {
    let root = context.project_root();
    let source = request
        .search_dirs
        .iter()
        .map(|dir| read_untrusted(&root.join(dir), NOTEBOOK_FILE))
        .find(|source| !source.is_empty())
        .unwrap_or_default();
    context.output_dir.create()?;

    let is_published = request.has_valid_notebook
        && read_untrusted(&root.join(&request.target_dir), NOTEBOOK_FILE)
            == context.supervisor.secrets.mask(&source);
    let validation = if !is_published {
        validate(context, progress, &source, &request.spec)?
    } else if request.claims_fixes {
        Validation::Invalid(vec![format!(
            "issues were named, and {NOTEBOOK_FILE} was not fixed"
        )])
    } else {
        return Ok(None);
    };

    let mut artifacts = Vec::new();
    let finding = match validation {
        Validation::Valid(execution) => {
            publish(context, request, &source, &execution, &mut artifacts)
        }
        Validation::Invalid(errors) => write_objection(context, &errors),
    };
    Ok(Some(NotebookOutput { artifacts, finding }))
}

fn validate(
    context: &AttemptContext,
    progress: &mut AttemptProgress,
    source: &str,
    spec: &AnalysisSpec,
) -> Result<Validation, Abort> {
    let source = source.replace("\r\n", "\n");
    let violations = contract::violations(&source);
    if !violations.is_empty() {
        return Ok(Validation::Invalid(violations));
    }

    install_packages(
        context,
        progress,
        &spec.packages(&contract::imports(&source)),
    )?;

    // It runs in a directory of its own, so that no earlier session can pass for this one.
    let state_dir = context.state_dir();
    let dir = tempfile::tempdir_in(state_dir).context("write to", state_dir)?;
    let run = run_marimo(context, progress, &source, dir.path())?;
    let mut session = read_json(dir.path(), SESSION_FILE);
    let values = read_json(dir.path(), VALUES_FILE);

    if run.exit.kill_reason.is_some() || !session["cells"].is_array() {
        let output = &run.failure.detail;
        let error = format!("marimo left no session ({})\n{output}", run.exit.describe());
        return Ok(Validation::Invalid(vec![error]));
    }

    let mut errors = contract::session_errors(&session);
    if errors.is_empty() {
        errors = results::validate(spec.intent, &values);
    }
    if !errors.is_empty() {
        return Ok(Validation::Invalid(errors));
    }

    // The cell that writes the values is fbatch's own, and is not published.
    if let Some(cells) = session["cells"].as_array_mut() {
        cells.truncate(contract::CELLS.len());
    }
    Ok(Validation::Valid(ExecutedNotebook { values, session }))
}

/// Runs a copy of the notebook in `dir`, where it leaves its session and its values.
fn run_marimo(
    context: &AttemptContext,
    progress: &mut AttemptProgress,
    source: &str,
    dir: &Path,
) -> Result<CommandRun, Abort> {
    let notebook = dir.join(NOTEBOOK_FILE);
    fs::write(&notebook, contract::with_result_cell(source)).context("write", &notebook)?;

    let marimo = analysis::environment_dir(context.project_root()).join("bin/marimo");
    let marimo = marimo.to_string_lossy();
    let notebook = notebook.to_string_lossy();
    let argv = [
        &*marimo,
        "export",
        "session",
        "--force-overwrite",
        "--no-sandbox",
        &*notebook,
    ];

    let env = ChildEnv::in_dir(context.project_root())
        .with_result_file(dir.join(VALUES_FILE))
        // With a prefix, marimo would write the session under that, and not beside the notebook.
        .with_variable("PYTHONPYCACHEPREFIX", "");
    run_tool(context, progress, &argv, &env)
}

/// Writes a valid notebook and its results to their directory. Adds to `artifacts` those files that
/// the ledger should list.
fn publish(
    context: &AttemptContext,
    request: &NotebookRun,
    source: &str,
    execution: &ExecutedNotebook,
    artifacts: &mut Vec<Artifact>,
) -> Result<StepFinding> {
    let ExecutedNotebook { values, session } = execution;
    let title = &context.assignment.title;
    let (finding, page) = results::finding(title, request.spec.intent, values, session);

    let target_dir = context.other_output_dir(&request.target_dir);
    let session = session.to_string();
    let files = [
        (SESSION_FILE, session.as_str()),
        (LINEAGE_FILE, LINEAGE_SOURCE),
        (results::RESULTS_FILE, &page),
        (NOTEBOOK_FILE, source),
    ];
    for (name, content) in files {
        let artifact = target_dir
            .write(name, content.as_bytes())
            .context("write", &target_dir.path().join(name))?;
        if name == NOTEBOOK_FILE || artifact.oversized {
            artifacts.push(context.relative_to_job(&target_dir, artifact));
        }
    }

    write_answer(context, &page)?;
    Ok(finding)
}

fn write_objection(context: &AttemptContext, errors: &[String]) -> Result<StepFinding> {
    let all_errors = text::code_block(&errors.join("\n\n"), 0);
    write_answer(
        context,
        &format!("The notebook is invalid.\n\n{all_errors}"),
    )?;

    let first_line = errors.first().and_then(|error| error.lines().next());
    let first_line = text::truncate(first_line.unwrap_or_default(), 300);
    Ok(StepFinding {
        objection: Some(format!("the notebook is invalid: {first_line}")),
        ..StepFinding::default()
    })
}

fn write_answer(context: &AttemptContext, page: &str) -> Result<()> {
    let output_dir = &context.output_dir;
    output_dir
        .write(OUTPUT, page.as_bytes())
        .context("write", output_dir.path())?;
    Ok(())
}

/// Runs one of the Python tools. It is an error if the tool cannot start, or is stopped.
fn run_tool(
    context: &AttemptContext,
    progress: &mut AttemptProgress,
    argv: &[&str],
    env: &ChildEnv,
) -> Result<CommandRun, Abort> {
    let argv: Vec<String> = argv.iter().map(|arg| arg.to_string()).collect();

    match child::run_command(context, progress, &argv, env) {
        Ok(run) if run.was_stopped() => Err(Verdict::Stopped.into()),
        Ok(run) => Ok(run),
        Err(error) => Err(Verdict::failed(format!("`{}` cannot start: {error}", argv[0])).into()),
    }
}

/// Reads a file that the notebook wrote. One that is not JSON reads as null, and fails validation.
fn read_json(dir: &Path, name: &str) -> Value {
    serde_json::from_str(&read_untrusted(dir, name)).unwrap_or(Value::Null)
}
