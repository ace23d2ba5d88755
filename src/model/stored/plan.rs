//! The plan of a job: how it is split into tasks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Recipe, RecipeDefaults, is_default};

/// The modules that the first cell of every notebook imports.
const ALWAYS_IMPORTED: [&str; 3] = ["pandas", "matplotlib", "numpy"];

/// How a job is split into tasks. It is fixed when the job opens, so that a restart continues in
/// the same way.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Plan {
    /// Merge the job's branch without asking, if the check passes on the merged result.
    #[serde(skip_serializing_if = "is_default")]
    pub merge: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub recipe: Option<Arc<Recipe>>,
    /// The file that defines the recipe's slash command, if the project has one.
    #[serde(rename = "command", skip_serializing_if = "is_default")]
    pub command_file: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub iterations: Option<u32>,
    /// Whether a final call combines the iterations.
    #[serde(skip_serializing_if = "is_default")]
    pub synthesis: bool,
    /// How many of the job's tasks may run at once.
    #[serde(skip_serializing_if = "is_default")]
    pub concurrency: Option<u32>,
    /// The files to process, for an item with `each`.
    #[serde(skip_serializing_if = "is_default")]
    pub each: Option<Arc<Matched>>,
    /// How many calls share the files of `each`.
    #[serde(skip_serializing_if = "is_default")]
    pub parts: usize,
    /// How many more files `each` matches, which earlier jobs have processed.
    #[serde(skip_serializing_if = "is_default")]
    pub done_before: usize,
    /// Present if the recipe has built-in steps.
    #[serde(rename = "study", skip_serializing_if = "is_default")]
    pub analysis: Option<Arc<AnalysisSpec>>,
}

impl Plan {
    /// The suffixes that the branches of iterations and parts add to the job's branch name.
    pub fn branch_suffixes(&self) -> impl Iterator<Item = String> {
        let iteration_count = self.iterations.unwrap_or(0);
        let iterations = (1..=iteration_count).map(|number| format!("-iteration-{number}"));
        let parts = (1..=self.parts).map(|number| format!("-part-{number}"));
        iterations.chain(parts)
    }

    /// The recipe's values for the options that the item leaves out.
    pub fn defaults(&self) -> RecipeDefaults {
        match &self.recipe {
            Some(recipe) => recipe.options.clone(),
            None => RecipeDefaults::default(),
        }
    }
}

// The files that an item's `each` matches. `list --json` shows this type, so its name and its doc
// comments are part of a published schema.
#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Matched {
    /// The glob or folder; for `each: auto`, as it was taken from the item's text.
    pub pattern: String,
    /// From the project root, sorted.
    pub files: Vec<String>,
}

/// What the built-in notebook steps need from a design and from the project's analysis settings.
///
/// It is read when the job opens, so later edits do not change a running job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AnalysisSpec {
    /// The design's id, which is safe as part of a file name.
    pub id: String,
    pub intent: Intent,
    /// The allowlist: from the name that is imported to the name that is installed.
    #[serde(rename = "allowed")]
    pub allowed_packages: BTreeMap<String, String>,
    /// The packages that the design's method names.
    #[serde(rename = "wanted")]
    pub wanted_packages: Vec<String>,
    /// Where finished notebooks are copied, relative to the project root.
    pub notebook_dir: Option<String>,
    /// The project's own Python modules, relative to the project root.
    pub lib_dir: Option<String>,
    /// The design's journal, relative to the project root. An inbox entry has none.
    pub journal: Option<String>,
}

impl AnalysisSpec {
    /// The packages to install for the design and for `imports`: marimo, and those allowed.
    pub fn packages(&self, imports: &[String]) -> Vec<String> {
        let requested = self.wanted_packages.iter().chain(imports);
        let allowed: BTreeSet<&str> = ALWAYS_IMPORTED
            .into_iter()
            .chain(requested.map(String::as_str))
            .filter_map(|name| self.allowed_package(name))
            .collect();

        std::iter::once("marimo")
            .chain(allowed)
            .map(str::to_owned)
            .collect()
    }

    /// A warning that names the design's packages that are not on the allowlist, if any.
    pub fn disallowed_packages_warning(&self) -> Option<String> {
        let disallowed: Vec<String> = self
            .wanted_packages
            .iter()
            .filter(|name| self.allowed_package(name).is_none())
            .map(|name| format!("`{name}`"))
            .collect();
        if disallowed.is_empty() {
            return None;
        }

        Some(format!(
            "not on the allowlist, so not installed: {}",
            disallowed.join(", ")
        ))
    }

    /// The package to install for a module or package name, if it is allowed.
    fn allowed_package(&self, name: &str) -> Option<&str> {
        let name = name.to_lowercase();
        let top_module = name.split('.').next().unwrap_or_default();

        self.allowed_packages
            .iter()
            .find(|(module, package)| {
                module.eq_ignore_ascii_case(top_module) || package.eq_ignore_ascii_case(&name)
            })
            .map(|(_, package)| package.as_str())
    }
}

/// Whether an analysis looks for a hypothesis, tests one, or does both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Intent {
    Exploratory,
    #[default]
    Confirmatory,
    Mixed,
}

impl Intent {
    /// The name that a design's `analysis_intent` uses.
    pub fn name(self) -> &'static str {
        match self {
            Self::Exploratory => "exploratory",
            Self::Confirmatory => "confirmatory",
            Self::Mixed => "mixed",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plan_keeps_its_stored_names() {
        let stored = concat!(
            r#"{"recipe":{"name":"r","description":"","options":{"iterations":null,"#,
            r#""synthesis":null,"timeout":null,"attempts":null,"concurrency":null},"command":null,"#,
            r#""steps":[{"loop":[{"name":"run","chore":"notebook"}],"rounds":2}],"prompts":{}},"#,
            r#""command":"c.md","study":{"id":"A","intent":"mixed","allowed":{"a":"b"},"#,
            r#""wanted":["a"],"notebook_dir":null,"lib_dir":null,"journal":null}}"#,
        );

        let plan: Plan = serde_json::from_str(stored).unwrap();

        assert_eq!(serde_json::to_string(&plan).unwrap(), stored);
    }

    #[test]
    fn a_stored_recipe_may_have_fields_from_a_newer_release() {
        let stored = r#"{"recipe":{"options":{"new":1},"steps":[{"name":"a","new":1}]}}"#;

        let plan: Plan = serde_json::from_str(stored).unwrap();

        assert!(plan.recipe.unwrap().is_single_call());
    }

    #[test]
    fn only_allowed_packages_are_installed() {
        let spec = AnalysisSpec {
            allowed_packages: [("sklearn".to_owned(), "scikit-learn".to_owned())].into(),
            wanted_packages: vec!["sklearn.svm".to_owned(), "torch".to_owned()],
            ..AnalysisSpec::default()
        };

        assert_eq!(
            spec.packages(&["requests".to_owned()]),
            ["marimo", "scikit-learn"]
        );
        assert_eq!(
            spec.disallowed_packages_warning().unwrap(),
            "not on the allowlist, so not installed: `torch`"
        );
    }
}
