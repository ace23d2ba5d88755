//! The analysis feature: a marimo notebook that tests a design's hypothesis.
//!
//! The `analysis` recipe has an agent write the notebook. fbatch then checks it against the
//! [`contract`], executes it, derives a verdict from its [`results`], and appends that to the
//! [`design_journal`]. The built-in steps that start Python are in `worker`.

pub mod contract;
pub mod design_journal;
mod environment;
mod notebook_copies;
pub mod results;
mod spec;

pub use self::environment::{
    LINEAGE_FILE, LINEAGE_SOURCE, env_variables, environment_dir, template_values,
};
pub use self::notebook_copies::copy_notebooks;
pub use self::spec::read_spec;
use crate::model::history::Job;
use crate::model::stored::{JobSetup, StepFinding};
use crate::recipe::join_non_empty;
use crate::recipe::steps::{self, FinishedStep};

/// The name of the notebook in a step's directory.
pub const NOTEBOOK_FILE: &str = "notebook.py";

/// A job, or one iteration of it, that has completed with an executed notebook.
struct CompletedAnalysis<'a> {
    /// The directory that holds the notebook, relative to the project root.
    dir: String,
    finding: &'a StepFinding,
    finished_steps: Vec<FinishedStep<'a>>,
}

fn completed_analyses<'a>(job: &'a Job, setup: &'a JobSetup) -> Vec<CompletedAnalysis<'a>> {
    let iterations = match setup.plan.iterations {
        Some(count) => 1..=count,
        None => 0..=0,
    };

    let mut analyses = Vec::new();
    for iteration in iterations {
        let sequence = steps::walk(job, &setup.plan, iteration);
        if sequence.is_completed()
            && let Some(finding) = steps::latest_finding(&sequence.finished_steps)
        {
            analyses.push(CompletedAnalysis {
                dir: join_non_empty(&[&setup.folder, &steps::iteration_dir(iteration)], "/"),
                finding,
                finished_steps: sequence.finished_steps,
            });
        }
    }
    analyses
}
