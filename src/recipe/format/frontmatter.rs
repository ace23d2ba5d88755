//! The YAML frontmatter of a recipe file.
//!
//! These types mirror the stored ones, but refuse unknown keys: a typo in a file is an error, while
//! a ledger record from a newer release may have more fields.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use crate::base::time::Period;
use crate::model::stored::{BuiltinStep, RecipeDefaults, Step};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a mapping")]
pub struct Frontmatter {
    pub description: String,
    pub options: OptionsYaml,
    pub command: Option<String>,
    pub steps: Vec<StepYaml>,

    // A recipe without `steps` has one step, and these are its keys.
    pub schema: Option<Value>,
    pub check: Vec<String>,
    pub artifacts: BTreeMap<String, String>,
    pub expects: Vec<String>,
}

/// The file's form of [`RecipeDefaults`].
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a mapping of options")]
pub struct OptionsYaml {
    iterations: Option<u32>,
    synthesis: Option<bool>,
    timeout: Option<Period>,
    attempts: Option<u32>,
    concurrency: Option<u32>,
}

impl OptionsYaml {
    pub fn into_defaults(self) -> RecipeDefaults {
        RecipeDefaults {
            iterations: self.iterations,
            synthesis: self.synthesis,
            timeout: self.timeout,
            attempts: self.attempts,
            concurrency: self.concurrency,
        }
    }
}

/// The file's form of [`Step`].
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a step")]
pub struct StepYaml {
    name: String,
    together: Vec<StepYaml>,
    #[serde(rename = "loop")]
    body: Vec<StepYaml>,
    rounds: u32,
    optional: bool,
    #[serde(rename = "chore")]
    builtin: Option<BuiltinStep>,
    schema: Option<Value>,
    approval: Option<String>,
    check: Vec<String>,
    artifacts: BTreeMap<String, String>,
    expects: Vec<String>,
    keep: Option<String>,
    within: Option<Period>,
}

impl StepYaml {
    fn into_step(self) -> Step {
        Step {
            name: self.name,
            together: into_steps(self.together),
            body: into_steps(self.body),
            rounds: self.rounds,
            optional: self.optional,
            builtin: self.builtin,
            schema: self.schema,
            approval: self.approval,
            check: self.check,
            artifacts: self.artifacts,
            expects: self.expects,
            keep: self.keep,
            within: self.within,
        }
    }
}

pub fn into_steps(steps: Vec<StepYaml>) -> Vec<Arc<Step>> {
    steps
        .into_iter()
        .map(|step| Arc::new(step.into_step()))
        .collect()
}
