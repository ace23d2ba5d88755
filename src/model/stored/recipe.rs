//! A recipe as a job's plan stores it. `recipe::format` parses and validates the file.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::is_default;
use crate::base::time::Period;

/// A named workflow: steps, and the prompt template of each.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Recipe {
    pub name: String,
    pub description: String,
    pub options: RecipeDefaults,
    /// A slash command that replaces the prompt, if the project defines it.
    pub command: Option<String>,
    pub steps: Vec<Arc<Step>>,
    /// The templates by step name. The text that all steps share is under the empty name.
    pub prompts: BTreeMap<String, String>,
}

impl Recipe {
    /// The steps that run as tasks, in order, including those within loops and `together`.
    pub fn named_steps(&self) -> Vec<&Arc<Step>> {
        let mut named = Vec::new();
        collect_named(&self.steps, &mut named);
        named
    }

    /// Whether the recipe is a single call of the worker.
    pub fn is_single_call(&self) -> bool {
        matches!(&self.steps[..], [only] if only.is_worker_call())
    }

    /// Whether fbatch runs any of the steps itself.
    pub fn has_builtin_steps(&self) -> bool {
        self.named_steps().iter().any(|step| step.builtin.is_some())
    }

    /// Whether the worker must be able to write files.
    pub fn writes_files(&self) -> bool {
        self.named_steps()
            .iter()
            .any(|step| step.builtin.is_some() || !step.expects.is_empty())
    }
}

fn collect_named<'a>(steps: &'a [Arc<Step>], named: &mut Vec<&'a Arc<Step>>) {
    for step in steps {
        if !step.name.is_empty() {
            named.push(step);
        }
        collect_named(&step.together, named);
        collect_named(&step.body, named);
    }
}

/// A recipe's values for the options that an item leaves out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RecipeDefaults {
    pub iterations: Option<u32>,
    pub synthesis: Option<bool>,
    pub timeout: Option<Period>,
    pub attempts: Option<u32>,
    pub concurrency: Option<u32>,
}

/// One task if it has a `name`. Otherwise a group of steps that run `together`, or a loop.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Step {
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,
    /// Steps that run in parallel.
    #[serde(skip_serializing_if = "is_default")]
    pub together: Vec<Arc<Step>>,
    /// Steps that repeat until none objects.
    #[serde(rename = "loop", skip_serializing_if = "is_default")]
    pub body: Vec<Arc<Step>>,
    /// How many times the loop may run.
    #[serde(skip_serializing_if = "is_default")]
    pub rounds: u32,
    /// A failure of the step, or an objection after the loop's last round, is only a warning.
    #[serde(skip_serializing_if = "is_default")]
    pub optional: bool,
    #[serde(rename = "chore", skip_serializing_if = "is_default")]
    pub builtin: Option<BuiltinStep>,
    /// The JSON Schema that the step's result must satisfy.
    #[serde(skip_serializing_if = "is_default")]
    pub schema: Option<Value>,
    /// The field of the result that must be true, or else the loop runs another round.
    #[serde(skip_serializing_if = "is_default")]
    pub approval: Option<String>,
    /// A command that must succeed after the step.
    #[serde(skip_serializing_if = "is_default")]
    pub check: Vec<String>,
    /// Globs in the workspace, each with the name of its copy in the step's directory.
    #[serde(skip_serializing_if = "is_default")]
    pub artifacts: BTreeMap<String, String>,
    /// Files without which the step has failed.
    #[serde(skip_serializing_if = "is_default")]
    pub expects: Vec<String>,
    /// The file name under which the step's newest answer is kept as the job's result.
    #[serde(skip_serializing_if = "is_default")]
    pub keep: Option<String>,
    /// The step must end before it and the steps before it have taken this long.
    #[serde(skip_serializing_if = "is_default")]
    pub within: Option<Period>,
}

impl Step {
    /// Whether the step is one call of the worker, and not a group, a loop or a built-in step.
    pub fn is_worker_call(&self) -> bool {
        !self.name.is_empty() && self.builtin.is_none()
    }
}

/// A step that fbatch runs itself, without the worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BuiltinStep {
    /// Creates the Python environment for notebooks.
    Environment,
    /// Checks and executes the newest `notebook.py`, and objects if it is invalid.
    Notebook,
}
