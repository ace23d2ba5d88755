//! Keeps the Python environment in which notebooks run.

use std::fs;
use std::path::Path;

use super::run_tool;
use crate::analysis::{self, LINEAGE_FILE, LINEAGE_SOURCE};
use crate::base::error::{IfFound, IoContext, LogErr};
use crate::fs::lock::FileLock;
use crate::fs::replace;
use crate::process::program;
use crate::worker::attempt::child::ChildEnv;
use crate::worker::attempt::context::AttemptContext;
use crate::worker::attempt::progress::AttemptProgress;
use crate::worker::attempt::result::Abort;
use crate::worker::verdict;

const LOCK_FILE: &str = "analysis.lock";

/// Prints those of its arguments that are not installed.
const LIST_MISSING: &str = "import importlib.metadata as m, sys
for name in sys.argv[1:]:
    if not list(m.distributions(name=name)): print('missing', name)";

/// Creates the environment if there is none, and installs those of `packages` that it lacks.
pub fn install_packages(
    context: &AttemptContext,
    progress: &mut AttemptProgress,
    packages: &[String],
) -> Result<(), Abort> {
    let state_dir = context.state_dir();
    let _lock = FileLock::wait(state_dir, LOCK_FILE)?;

    let dir = analysis::environment_dir(context.project_root());
    let python = dir.join("bin/python");
    let env = PythonEnv {
        context,
        dir: &dir.to_string_lossy(),
        python: &python.to_string_lossy(),
        has_uv: program::find("uv", &[]).is_some(),
    };

    // The lineage module is written last, so an environment without it is half made.
    let module = dir.join("fbatch").join(LINEAGE_FILE);
    if !module.exists() || !Path::new(env.python).exists() {
        fs::remove_dir_all(&dir)
            .if_found()
            .context("remove", &dir)
            .log_err();
        env.create(progress)?;
    }
    replace::write(state_dir, &module, LINEAGE_SOURCE.as_bytes())?;

    let missing = env.find_missing(progress, packages)?;
    if !missing.is_empty() {
        env.install(progress, &missing)?;
    }
    Ok(())
}

/// A virtual environment, which `uv` manages if it is installed, and otherwise Python itself.
struct PythonEnv<'a> {
    context: &'a AttemptContext<'a>,
    dir: &'a str,
    python: &'a str,
    has_uv: bool,
}

impl PythonEnv<'_> {
    fn create(&self, progress: &mut AttemptProgress) -> Result<(), Abort> {
        let argv = if self.has_uv {
            vec!["uv", "venv", "--seed", self.dir]
        } else if program::find("python3", &[]).is_some() {
            vec!["python3", "-I", "-m", "venv", self.dir]
        } else {
            let cause = "an analysis needs `python3` or `uv` on PATH; install one, then retry";
            return Err(verdict::fatal(cause).into());
        };

        self.run(progress, &argv, "the Python environment cannot be made")?;
        Ok(())
    }

    fn find_missing<'p>(
        &self,
        progress: &mut AttemptProgress,
        packages: &'p [String],
    ) -> Result<Vec<&'p str>, Abort> {
        let packages = packages.iter().map(String::as_str);
        let mut argv = vec![self.python, "-I", "-c", LIST_MISSING];
        for package in packages.clone() {
            argv.push(package);
        }

        let failure = format!("the Python environment is broken; delete {}", self.dir);
        let output = self.run(progress, &argv, &failure)?;

        let missing: Vec<_> = output
            .lines()
            .filter_map(|line| line.strip_prefix("missing "))
            .collect();
        Ok(packages
            .filter(|package| missing.contains(package))
            .collect())
    }

    fn install(&self, progress: &mut AttemptProgress, packages: &[&str]) -> Result<(), Abort> {
        let command = if self.has_uv {
            ["uv", "pip", "install", "--python", self.python]
        } else {
            [self.python, "-I", "-m", "pip", "install"]
        };

        let failure = format!("{} cannot be installed", packages.join(", "));
        self.run(progress, &[&command, packages].concat(), &failure)?;
        Ok(())
    }

    /// Runs `argv` away from the project's files, and returns its output. If it fails, the cause
    /// starts with `failure`.
    fn run(
        &self,
        progress: &mut AttemptProgress,
        argv: &[&str],
        failure: &str,
    ) -> Result<String, Abort> {
        let env = ChildEnv::in_dir(self.context.state_dir());
        let run = run_tool(self.context, progress, argv, &env)?;

        if run.succeeded() {
            return Ok(run.output);
        }
        let cause = format!("{failure} ({})", run.exit.describe());
        Err(Abort::from_failure(cause, &run.failure))
    }
}
