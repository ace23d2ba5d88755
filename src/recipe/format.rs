//! A recipe's file: frontmatter and prompt templates. What parses here can be walked and rendered.

use std::collections::BTreeMap;
use std::path::{Component, Path};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{schema, template};
use crate::base::diagnostic::Diagnostic;
use crate::base::time::Period;
use crate::base::{limits, text};
use crate::model::config;
use crate::model::stored::is_default;

/// The name of the only step of a recipe that lists none.
pub const ONLY_STEP: &str = "main";
const SECTION: &str = "## step:";
const MAX_ROUNDS: u32 = 20;
const SEE: &str = "`fbatch recipes assess` prints a recipe to start from";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Recipe {
    pub name: String,
    pub description: String,
    pub options: RecipeDefaults,
    /// The project's slash command that stands in for the prompt, where there is one.
    pub command: Option<String>,
    pub steps: Vec<Arc<Step>>,
    /// By step. The text that all steps share is under the empty name.
    pub prompts: BTreeMap<String, String>,
}

/// Values for the options that an item leaves out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RecipeDefaults {
    pub iterations: Option<u32>,
    pub synthesis: Option<bool>,
    pub timeout: Option<Period>,
    pub attempts: Option<u32>,
    pub concurrency: Option<u32>,
}

/// One call or chore if it has a `name`; else steps that run `together`, or a `loop` of steps.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Step {
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,
    #[serde(skip_serializing_if = "is_default")]
    pub together: Vec<Arc<Step>>,
    #[serde(rename = "loop", skip_serializing_if = "is_default")]
    pub body: Vec<Arc<Step>>,
    #[serde(skip_serializing_if = "is_default")]
    pub rounds: u32,
    /// An objection that outlasts the loop's rounds, or a failure of the step, is flagged and fails nothing.
    #[serde(skip_serializing_if = "is_default")]
    pub optional: bool,
    #[serde(skip_serializing_if = "is_default")]
    #[serde(rename = "chore")]
    pub builtin: Option<BuiltinStep>,
    #[serde(skip_serializing_if = "is_default")]
    pub schema: Option<Value>,
    /// The field of its result that must be true, or else the loop goes round again.
    #[serde(skip_serializing_if = "is_default")]
    pub approval: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub check: Vec<String>,
    /// Globs in the workspace, each with its name in the step's folder.
    #[serde(skip_serializing_if = "is_default")]
    pub artifacts: BTreeMap<String, String>,
    /// Files without which the step has failed.
    #[serde(skip_serializing_if = "is_default")]
    pub expects: Vec<String>,
    /// The name under which its newest answer is the result.
    #[serde(skip_serializing_if = "is_default")]
    pub keep: Option<String>,
    /// It must end before the steps so far have taken this long.
    #[serde(skip_serializing_if = "is_default")]
    pub within: Option<Period>,
}

/// Work that fbatch does itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BuiltinStep {
    /// Make the Python environment for notebooks.
    Environment,
    /// Check and execute the newest `notebook.py`, and object if it is unsound.
    Notebook,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Frontmatter {
    description: String,
    options: RecipeDefaults,
    command: Option<String>,
    steps: Vec<Arc<Step>>,
    schema: Option<Value>,
    check: Vec<String>,
    artifacts: BTreeMap<String, String>,
    expects: Vec<String>,
}

/// A word on the line at fault, what is wrong, and the fix.
type Fault = (String, String, &'static str);

fn require(holds: bool, word: &str, message: &str, help: &'static str) -> Result<(), Fault> {
    if holds {
        Ok(())
    } else {
        Err((word.to_owned(), message.to_owned(), help))
    }
}

/// Whether `name` is safe as a file's name and within a branch's.
pub fn is_safe_name(name: &str) -> bool {
    let fits = name
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    fits && name.len() <= 40 && name.starts_with(|c: char| c.is_ascii_alphanumeric())
}

/// Whether `path` leads only downwards.
pub fn is_inside(path: &str) -> bool {
    !path.is_empty()
        && Path::new(path)
            .components()
            .all(|part| matches!(part, Component::Normal(_)))
}

impl Recipe {
    pub fn parse(name: &str, path: &str, file: &str) -> Result<Self, Box<Diagnostic>> {
        let problem = |line, message: String, help: &str| {
            Box::new(Diagnostic::error(path, line, message, help).with_source(file))
        };
        let lines: Vec<&str> = file.trim_start_matches('\u{feff}').lines().collect();
        let is_rule = |line: &&str| line.trim_end() == "---";
        let start = match lines
            .first()
            .filter(|line| is_rule(line))
            .map(|_| lines[1..].iter().position(is_rule))
        {
            None => 0,
            Some(Some(length)) => length + 2,
            Some(None) => {
                return Err(problem(
                    1,
                    "the frontmatter is not closed".into(),
                    "end it with a line of `---`",
                ));
            }
        };
        // The opening rule stays, so that the parser counts the file's own lines.
        let yaml = lines[..start.saturating_sub(1)].join("\n") + "\n";
        let front: Option<Frontmatter> = serde_yaml::from_str(&yaml).map_err(|error| {
            let message = error.to_string();
            let message = message
                .split(" at line ")
                .next()
                .unwrap_or_default()
                .to_owned();
            problem(error.location().map_or(1, |at| at.line()), message, SEE)
        })?;
        let located = |(word, message, help): Fault| {
            problem(
                lines
                    .iter()
                    .position(|line| line.contains(&word))
                    .unwrap_or(0)
                    + 1,
                message,
                help,
            )
        };
        let mut recipe = Self::of(name, front.unwrap_or_default()).map_err(located)?;
        for (step, first, prompt) in sections(&lines, start) {
            let called = recipe
                .named_steps()
                .iter()
                .any(|leaf| leaf.name == step && leaf.builtin.is_none());
            if !(step.is_empty() || called) || recipe.prompts.contains_key(step) {
                let message = format!("no step `{step}` is waiting for a prompt");
                return Err(problem(
                    first,
                    message,
                    "write one section for each name under `steps`",
                ));
            }
            template::check(&prompt)
                .map_err(|(line, message)| problem(first + line, message, template::HELP))?;
            recipe.prompts.insert(step.to_owned(), prompt);
        }
        for step in recipe
            .named_steps()
            .iter()
            .filter(|step| step.builtin.is_none())
        {
            let has = |name: &str| {
                recipe
                    .prompts
                    .get(name)
                    .is_some_and(|prompt| !prompt.trim().is_empty())
            };
            let message = format!("the step `{}` has no prompt", step.name);
            let prompted = has(&step.name) || (recipe.is_single_call() && has(""));
            require(
                prompted,
                &step.name,
                &message,
                "write one under a line `## step: NAME`",
            )
            .map_err(located)?;
        }
        Ok(recipe)
    }

    fn of(name: &str, front: Frontmatter) -> Result<Self, Fault> {
        let Frontmatter {
            description,
            options,
            command,
            mut steps,
            schema,
            check,
            artifacts,
            expects,
        } = front;
        let only = Step {
            schema,
            check,
            artifacts,
            expects,
            ..Step::default()
        };
        if steps.is_empty() {
            steps.push(Arc::new(Step {
                name: ONLY_STEP.to_owned(),
                ..only
            }));
        } else {
            let message = "with `steps`, the keys `schema`, `check`, `artifacts` and `expects` belong to a step";
            require(
                only == Step::default(),
                "steps",
                message,
                "move them under the step that they are for",
            )?;
        }
        let recipe = Self {
            name: name.to_owned(),
            description,
            options,
            command,
            steps,
            prompts: BTreeMap::new(),
        };
        let RecipeDefaults {
            iterations,
            attempts,
            concurrency,
            timeout,
            ..
        } = recipe.options;
        for (key, value, most) in [
            ("iterations", iterations, limits::MAX_ITERATIONS),
            ("attempts", attempts, limits::MAX_ATTEMPTS),
            ("concurrency", concurrency, limits::MAX_CONCURRENCY as u32),
        ] {
            let message = format!("`{key}` must be from 1 to the limit of {most}");
            require(
                value.is_none_or(|value| (1..=most).contains(&value)),
                key,
                &message,
                "change the number",
            )?;
        }
        require(
            timeout.is_none_or(|time| !time.0.is_zero()),
            "timeout",
            "`timeout` is zero",
            "write one like 30m",
        )?;
        let sound = recipe
            .command
            .as_deref()
            .is_none_or(|command| is_safe_name(command) && recipe.is_single_call());
        let help = "write the name without its slash, in a recipe of one step";
        require(
            sound,
            "command",
            "`command` cannot stand in for this prompt",
            help,
        )?;
        recipe
            .steps
            .iter()
            .try_for_each(|step| step.validate(false))?;
        let leaves = recipe.named_steps();
        for (place, Step { name, .. }) in leaves.iter().map(|step| &***step).enumerate() {
            let free = !["merge", "gather", "synthesis"].contains(&name.as_str());
            let free = free && leaves[..place].iter().all(|other| other.name != *name);
            require(
                free,
                name,
                &format!("the name `{name}` is taken"),
                "give the step another",
            )?;
        }
        Ok(recipe)
    }

    /// The named steps, in order.
    pub fn named_steps(&self) -> Vec<&Arc<Step>> {
        fn add<'a>(steps: &'a [Arc<Step>], all: &mut Vec<&'a Arc<Step>>) {
            for step in steps {
                all.extend((!step.name.is_empty()).then_some(step));
                add(&step.together, all);
                add(&step.body, all);
            }
        }
        let mut all = Vec::new();
        add(&self.steps, &mut all);
        all
    }

    /// Whether it is one call of the worker.
    pub fn is_single_call(&self) -> bool {
        matches!(&self.steps[..], [only] if !only.name.is_empty() && only.builtin.is_none())
    }

    pub fn has_builtin_steps(&self) -> bool {
        self.named_steps().iter().any(|step| step.builtin.is_some())
    }

    /// Whether its worker must be able to write files.
    pub fn writes_files(&self) -> bool {
        self.has_builtin_steps()
            || self
                .named_steps()
                .iter()
                .any(|step| !step.expects.is_empty())
    }
}

impl Step {
    fn validate(&self, looping: bool) -> Result<(), Fault> {
        let Self {
            name,
            together,
            body,
            rounds,
            optional,
            ..
        } = self.clone();
        if !body.is_empty() {
            let bare = *self
                == Self {
                    body,
                    rounds,
                    optional,
                    ..Self::default()
                }
                && !looping;
            require(
                bare,
                "loop",
                "a `loop` takes only `rounds` and `optional`, and holds no other loop",
                SEE,
            )?;
            let message = format!("a `loop` needs `rounds`, from 1 to {MAX_ROUNDS}");
            require(
                (1..=MAX_ROUNDS).contains(&rounds),
                "loop",
                &message,
                "write `rounds: 3` beside it",
            )?;
            return self.body.iter().try_for_each(|step| step.validate(true));
        }
        if !together.is_empty() {
            let calls = together
                .iter()
                .all(|step| !step.name.is_empty() && step.builtin.is_none());
            let bare = calls
                && *self
                    == Self {
                        together,
                        ..Self::default()
                    };
            require(
                bare,
                "together",
                "`together` holds named calls of the worker, and takes no other key",
                SEE,
            )?;
            return self
                .together
                .iter()
                .try_for_each(|step| step.validate(looping));
        }
        let word = if name.is_empty() { "steps" } else { &name };
        let message = format!("a step cannot be named `{}`", text::truncate(&name, 60));
        let sound = is_safe_name(&name) && !name.contains('-');
        require(
            sound,
            word,
            &message,
            "give it a `name` of letters, digits and `_`",
        )?;
        require(rounds == 0, "rounds", "`rounds` belongs to a `loop`", SEE)?;
        self.schema
            .iter()
            .try_for_each(schema::check)
            .map_err(|(word, message)| (word, message, schema::HELP))?;
        if let Some(field) = &self.approval {
            let asked = self
                .schema
                .as_ref()
                .is_some_and(|schema| schema::requires_boolean(schema, field));
            let help =
                "put the step in a `loop`, and make the field a required boolean of its `schema`";
            require(
                looping && asked,
                "approval",
                &format!("`approval: {field}` can decide nothing"),
                help,
            )?;
        }
        for path in self
            .artifacts
            .iter()
            .flat_map(<[_; 2]>::from)
            .chain(&self.expects)
            .chain(&self.keep)
        {
            let message = format!("`{path}` is no path or glob inside its folder");
            require(
                is_inside(path) && config::glob(path).is_ok(),
                path,
                &message,
                "write it without `..` or a leading `/`",
            )?;
        }
        let plain = |name: &String| name.strip_suffix(".md").is_some_and(is_safe_name);
        require(
            self.keep.iter().all(plain),
            "keep",
            "`keep` is no markdown file's name",
            "write one like `result.md`",
        )
    }
}

/// Each prompt: its step, the number of the line above it, and its text.
fn sections<'a>(lines: &[&'a str], start: usize) -> Vec<(&'a str, usize, String)> {
    let mut sections = vec![("", start, String::new())];
    for (place, line) in lines.iter().enumerate().skip(start) {
        match (line.strip_prefix(SECTION), sections.last_mut()) {
            (None, Some((_, _, prompt))) => prompt.extend([line, "\n"]),
            (step, _) => sections.push((step.unwrap_or_default().trim(), place + 1, String::new())),
        }
    }
    sections
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fault_names_its_line() {
        let looped = "---\nsteps:\n  - rounds: 2\n    loop:\n      - name: a\n";
        for (file, line, words) in [
            ("---\ndescription: x\n", 1, "not closed"),
            (
                "---\ndescription: x\nstepz: []\n---\nGo.",
                3,
                "unknown field `stepz`",
            ),
            (
                "---\noptions:\n  iterations: 101\n---\nGo.",
                3,
                "limit of 100",
            ),
            (
                "---\nsteps:\n  - loop:\n      - name: a\n---\n## step: a\nGo.",
                3,
                "needs `rounds`",
            ),
            (
                "---\nsteps:\n  - name: one\n  - name: two\n---\n## step: one\nGo.",
                4,
                "has no prompt",
            ),
            ("---\nsteps: [{name: x}, {name: x}]\n---\n", 2, "is taken"),
            (
                "---\nartifacts:\n  ../x: x\n---\nGo.",
                3,
                "inside its folder",
            ),
            ("---\nschema:\n  oneOf: []\n---\nGo.", 3, "`oneOf`"),
            (
                &format!("{looped}        approval: ok\n---\n## step: a\nGo."),
                6,
                "decide nothing",
            ),
            (&format!("{looped}---\n## step: b\nGo."), 7, "no step `b`"),
            (
                &format!("{looped}---\n## step: a\n\n{{% if %}}"),
                9,
                "syntax error",
            ),
            ("Go.\n\n{{ itme }}", 3, "`itme`"),
            ("", 1, "has no prompt"),
        ] {
            let problem = Recipe::parse("x", "recipes/x.md", file).unwrap_err();
            assert!(problem.line == line, "{file:?}: {problem}");
            assert!(problem.message.contains(words), "{file:?}: {problem}");
        }
    }

    #[test]
    fn a_bare_prompt_is_a_recipe_and_survives_the_ledger() {
        for file in [
            "Translate this: {{ item }}",
            "\u{feff}---\r\n---\r\nGo.\r\n",
        ] {
            let recipe = Recipe::parse("x", "recipes/x.md", file).unwrap();
            assert!(recipe.is_single_call());
            assert_eq!(
                serde_json::from_str::<Recipe>(&serde_json::to_string(&recipe).unwrap()).unwrap(),
                recipe
            );
        }
    }
}
