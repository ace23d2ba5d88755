//! The chores of an analysis: its Python environment, and executing its notebook. Only a sound one is published.

use std::fs;
use std::path::Path;

use serde_json::Value;

use super::attempt::AttemptRun;
use crate::analysis::{self, AnalysisSpec, LINEAGE, NOTEBOOK_FILE, contract, results};
use crate::base::error::IoContext;
use crate::base::text;
use crate::fs::lock::FileLock;
use crate::fs::replace;
use crate::model::assignment::NotebookRun;
use crate::model::layout::OUTPUT;
use crate::model::stored::{Finding, Verdict};
use crate::process::child::{KillReason, ProcessExit};
use crate::process::{capture, program};
use crate::publish::job_pages::read;

const SESSION: &str = "__marimo__/session/notebook.py.json";
/// Prints those of its arguments that are not installed.
const MISSING: &str = "import importlib.metadata as m, sys
for name in sys.argv[1:]:
    if not list(m.distributions(name=name)): print('missing', name)";

fn words(parts: &[&str]) -> Vec<String> {
    parts.iter().map(|part| (*part).to_owned()).collect()
}

impl AttemptRun<'_> {
    /// Makes the environment if there is none, and installs those of `packages` that it lacks.
    pub fn provide(&mut self, packages: &[String]) -> Result<(), Verdict> {
        let state = &self.post.state_dir;
        let folder = analysis::environment_dir(&self.post.root);
        let _turn = FileLock::wait(state, "analysis.lock")?;
        let python = folder.join("bin/python");
        let lineage = folder.join("fbatch").join(LINEAGE.0);
        let place = folder.to_string_lossy();
        let python = python.to_string_lossy();
        let has_uv = program::find("uv", &[]).is_some();
        // The module is written last, so an environment without it is half made.
        if !lineage.exists() || !Path::new(&*python).exists() {
            let _ = fs::remove_dir_all(&folder);
            if !has_uv && program::find("python3", &[]).is_none() {
                let cause = "an analysis needs `python3` or `uv` on PATH; install one, then retry"
                    .to_owned();
                return Err(Verdict::Fatal { cause });
            }
            let make = if has_uv {
                &["uv", "venv", "--seed", &place][..]
            } else {
                &["python3", "-I", "-m", "venv", &place]
            };
            self.succeed(&words(make), "the Python environment cannot be made")?;
        }
        replace::write(state, &lineage, LINEAGE.1.as_bytes())?;
        let probe = [&words(&[&python, "-I", "-c", MISSING]), packages].concat();
        let said = self.succeed(
            &probe,
            &format!("the Python environment is broken; delete {place}"),
        )?;
        let is_missing = |name: &&String| {
            said.lines()
                .any(|line| line.strip_prefix("missing ") == Some(name))
        };
        let missing: Vec<_> = packages.iter().filter(is_missing).cloned().collect();
        if !missing.is_empty() {
            let install = if has_uv {
                ["uv", "pip", "install", "--python", &python]
            } else {
                [&python, "-I", "-m", "pip", "install"]
            };
            let failure = format!("{} cannot be installed", missing.join(", "));
            self.succeed(&[words(&install), missing].concat(), &failure)?;
        }
        Ok(())
    }

    fn run_chore(
        &mut self,
        argv: &[String],
        folder: &Path,
    ) -> Result<(ProcessExit, String), Verdict> {
        match self.run_own(argv, folder) {
            Ok((exit, _)) if exit.kill_reason == Some(KillReason::StopSignal) => {
                Err(Verdict::Stopped)
            }
            ended => ended
                .map_err(|error| Verdict::failed(format!("`{}` cannot start: {error}", argv[0]))),
        }
    }

    /// Runs `argv` away from the project's files, and returns its output.
    fn succeed(&mut self, argv: &[String], failure: &str) -> Result<String, Verdict> {
        let (exit, output) = self.run_chore(argv, &self.post.state_dir)?;
        if exit.code() == Some(0) {
            return Ok(output);
        }
        self.ending.excerpt = capture::last_lines(&output, 12);
        Err(Verdict::failed(format!("{failure} ({})", exit.describe())))
    }

    /// An unsound notebook is no failure of this attempt: it is an objection, which the worker hears.
    pub fn execute(&mut self, execution: &NotebookRun) -> Result<(), Verdict> {
        let root = &self.post.root;
        let out = self.out.clone();
        let written = execution
            .search_dirs
            .iter()
            .map(|folder| read(&root.join(folder), NOTEBOOK_FILE))
            .find(|one| !one.is_empty());
        let source = written.unwrap_or_default();
        let lane = root.join(&execution.target_dir);
        let own = self.folder(&out);
        let published = self.folder(&lane);
        own.prepare()?;
        let judged = match execution.has_valid_notebook
            && read(&lane, NOTEBOOK_FILE) == self.post.secrets.mask(&source)
        {
            true if execution.claims_fixes => Err(vec![format!(
                "issues were named, and {NOTEBOOK_FILE} was not fixed"
            )]),
            true => return Ok(()),
            false => self.judge_notebook(&source, &execution.spec)?,
        };
        let (finding, page) = match judged {
            Ok((values, session)) => {
                let (finding, page) = results::finding(
                    &self.assignment.title,
                    execution.spec.intent,
                    &values,
                    &session,
                );
                let session = session.to_string();
                for (name, content) in [
                    (SESSION, &*session),
                    LINEAGE,
                    (results::RESULTS_FILE, &page),
                    (NOTEBOOK_FILE, &source),
                ] {
                    let artifact = published
                        .add(name, content.as_bytes())
                        .context("write", &lane.join(name))?;
                    let listed = name == NOTEBOOK_FILE || artifact.oversized;
                    self.ending
                        .artifacts
                        .extend(listed.then(|| self.placed(&lane, artifact)));
                }
                (finding, page)
            }
            Err(faults) => {
                let first = faults
                    .first()
                    .and_then(|fault| fault.lines().next())
                    .unwrap_or_default();
                let objection = Some(format!(
                    "the notebook is unsound: {}",
                    text::truncate(first, 300)
                ));
                let page = format!(
                    "The notebook is unsound.\n\n{}",
                    text::code_block(&faults.join("\n\n"), 0)
                );
                (
                    Finding {
                        objection,
                        ..Finding::default()
                    },
                    page,
                )
            }
        };
        own.add(OUTPUT, page.as_bytes()).context("write", &out)?;
        self.ending.finding = Some(Box::new(finding));
        Ok(())
    }

    /// The values that the notebook computed and its session, or else its faults.
    fn judge_notebook(
        &mut self,
        source: &str,
        study: &AnalysisSpec,
    ) -> Result<Result<(Value, Value), Vec<String>>, Verdict> {
        let source = source.replace("\r\n", "\n");
        let breaches = contract::violations(&source);
        if !breaches.is_empty() {
            return Ok(Err(breaches));
        }
        self.provide(&study.packages(&contract::imports(&source)))?;
        // A folder of its own, so that no earlier session can pass for this one.
        let scratch =
            tempfile::tempdir_in(&self.post.state_dir).context("write to", &self.post.state_dir)?;
        let folder = scratch.path();
        let marimo = analysis::environment_dir(&self.post.root).join("bin/marimo");
        let notebook = folder.join(NOTEBOOK_FILE);
        let values = folder.join("values.json");
        fs::write(&notebook, contract::with_result_cell(&source)).context("write", &notebook)?;
        let [marimo, notebook] = [&marimo, &notebook].map(|path| path.to_string_lossy());
        self.variables.push(("FBATCH_RESULT", values));
        let argv = words(&[
            &marimo,
            "export",
            "session",
            "--force-overwrite",
            "--no-sandbox",
            &notebook,
        ]);
        let (exit, output) = self.run_chore(&argv, &self.post.root)?;
        let parse =
            |name: &str| serde_json::from_str::<Value>(&read(folder, name)).unwrap_or_default();
        let mut session = parse(SESSION);
        let values = parse("values.json");
        if exit.kill_reason.is_some() || !session["cells"].is_array() {
            return Ok(Err(vec![format!(
                "marimo left no session ({})\n{}",
                exit.describe(),
                capture::last_lines(&output, 40)
            )]));
        }
        let errors = contract::session_errors(&session);
        let faults = if errors.is_empty() {
            results::validate(study.intent, &values)
        } else {
            errors
        };
        session["cells"]
            .as_array_mut()
            .into_iter()
            .for_each(|cells| cells.truncate(contract::CELLS.len()));
        Ok(if faults.is_empty() {
            Ok((values, session))
        } else {
            Err(faults)
        })
    }
}
