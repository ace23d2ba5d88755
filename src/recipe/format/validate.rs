//! The rules that a recipe must satisfy beyond being well-formed YAML.

use std::collections::HashSet;

use super::SEE_EXAMPLE;
use crate::base::{limits, paths, text};
use crate::model::config;
use crate::model::stored::{Recipe, RecipeDefaults, Step};
use crate::recipe::each::COMBINE_TASK;
use crate::recipe::iterations::SYNTHESIS_TASK;
use crate::recipe::{MERGE_TASK, schema};

const MAX_ROUNDS: u32 = 20;
const MAX_NAME_BYTES: usize = 40;

/// The ids of the tasks that fbatch adds to a job, which no step may have.
const RESERVED_NAMES: [&str; 3] = [MERGE_TASK, COMBINE_TASK, SYNTHESIS_TASK];

/// A rule that a recipe breaks.
pub struct InvalidRecipe {
    /// Text to search the file for. The error is reported on the first line that has it.
    pub near: String,
    pub message: String,
    pub help: &'static str,
}

impl InvalidRecipe {
    pub fn new(near: &str, message: impl Into<String>, help: &'static str) -> Self {
        Self {
            near: near.to_owned(),
            message: message.into(),
            help,
        }
    }
}

/// Where a step is in its recipe.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Nesting {
    TopLevel,
    InLoop,
}

/// Checks everything that the frontmatter defines.
pub fn frontmatter(recipe: &Recipe) -> Result<(), InvalidRecipe> {
    check_options(&recipe.options)?;

    if let Some(command) = &recipe.command
        && !(is_safe_name(command) && recipe.is_single_call())
    {
        return Err(InvalidRecipe::new(
            "command",
            "`command` cannot stand in for this prompt",
            "write the name without its slash, in a recipe of one step",
        ));
    }

    for step in &recipe.steps {
        check_step(step, Nesting::TopLevel)?;
    }
    check_names_are_unique(recipe)
}

/// Checks that every call of the worker has a prompt.
pub fn prompts(recipe: &Recipe) -> Result<(), InvalidRecipe> {
    let shared_prompt_suffices = recipe.is_single_call() && has_prompt(recipe, "");

    for step in recipe.named_steps() {
        if step.is_worker_call() && !shared_prompt_suffices && !has_prompt(recipe, &step.name) {
            return Err(InvalidRecipe::new(
                &step.name,
                format!("the step `{}` has no prompt", step.name),
                "write one under a line `## step: NAME`",
            ));
        }
    }
    Ok(())
}

fn has_prompt(recipe: &Recipe, step_name: &str) -> bool {
    let prompt = recipe.prompts.get(step_name);
    prompt.is_some_and(|prompt| !prompt.trim().is_empty())
}

fn check_options(options: &RecipeDefaults) -> Result<(), InvalidRecipe> {
    let max_concurrency = limits::MAX_CONCURRENCY as u32;
    check_count("iterations", options.iterations, limits::MAX_ITERATIONS)?;
    check_count("attempts", options.attempts, limits::MAX_ATTEMPTS)?;
    check_count("concurrency", options.concurrency, max_concurrency)?;

    if options.timeout.is_some_and(|timeout| timeout.0.is_zero()) {
        return Err(InvalidRecipe::new(
            "timeout",
            "`timeout` is zero",
            "write one like 30m",
        ));
    }
    Ok(())
}

fn check_count(key: &str, value: Option<u32>, max: u32) -> Result<(), InvalidRecipe> {
    if value.is_none_or(|value| (1..=max).contains(&value)) {
        return Ok(());
    }

    let message = format!("`{key}` must be from 1 to the limit of {max}");
    Err(InvalidRecipe::new(key, message, "change the number"))
}

fn check_names_are_unique(recipe: &Recipe) -> Result<(), InvalidRecipe> {
    let mut taken = HashSet::from(RESERVED_NAMES);
    for step in recipe.named_steps() {
        if !taken.insert(&step.name) {
            return Err(InvalidRecipe::new(
                &step.name,
                format!("the name `{}` is taken", step.name),
                "give the step another",
            ));
        }
    }
    Ok(())
}

fn check_step(step: &Step, nesting: Nesting) -> Result<(), InvalidRecipe> {
    if !step.body.is_empty() {
        check_loop(step, nesting)
    } else if !step.together.is_empty() {
        check_together(step, nesting)
    } else {
        check_named_step(step, nesting)
    }
}

fn check_loop(step: &Step, nesting: Nesting) -> Result<(), InvalidRecipe> {
    let with_only_loop_keys = Step {
        body: step.body.clone(),
        rounds: step.rounds,
        optional: step.optional,
        ..Step::default()
    };
    if *step != with_only_loop_keys || nesting == Nesting::InLoop {
        return Err(InvalidRecipe::new(
            "loop",
            "a `loop` takes only `rounds` and `optional`, and holds no other loop",
            SEE_EXAMPLE,
        ));
    }

    if !(1..=MAX_ROUNDS).contains(&step.rounds) {
        return Err(InvalidRecipe::new(
            "loop",
            format!("a `loop` needs `rounds`, from 1 to {MAX_ROUNDS}"),
            "write `rounds: 3` beside it",
        ));
    }

    for inner in &step.body {
        check_step(inner, Nesting::InLoop)?;
    }
    Ok(())
}

fn check_together(step: &Step, nesting: Nesting) -> Result<(), InvalidRecipe> {
    let with_no_other_key = Step {
        together: step.together.clone(),
        ..Step::default()
    };
    let has_only_calls = step.together.iter().all(|inner| inner.is_worker_call());
    if *step != with_no_other_key || !has_only_calls {
        return Err(InvalidRecipe::new(
            "together",
            "`together` holds named calls of the worker, and takes no other key",
            SEE_EXAMPLE,
        ));
    }

    for inner in &step.together {
        check_step(inner, nesting)?;
    }
    Ok(())
}

fn check_named_step(step: &Step, nesting: Nesting) -> Result<(), InvalidRecipe> {
    // A task's id joins its iteration, step and round with `-`.
    let name = &step.name;
    if !is_safe_name(name) || name.contains('-') {
        return Err(InvalidRecipe::new(
            if name.is_empty() { "steps" } else { name },
            format!("a step cannot be named `{}`", text::truncate(name, 60)),
            "give it a `name` of letters, digits and `_`",
        ));
    }

    if step.rounds != 0 {
        return Err(InvalidRecipe::new(
            "rounds",
            "`rounds` belongs to a `loop`",
            SEE_EXAMPLE,
        ));
    }

    if let Some(schema) = &step.schema {
        schema::check(schema).map_err(|error| {
            InvalidRecipe::new(error.keyword(), error.to_string(), schema::HELP)
        })?;
    }

    check_approval(step, nesting)?;
    check_paths(step)
}

fn check_approval(step: &Step, nesting: Nesting) -> Result<(), InvalidRecipe> {
    let Some(field) = &step.approval else {
        return Ok(());
    };

    let schema = step.schema.as_ref();
    let is_required = schema.is_some_and(|schema| schema::requires_boolean(schema, field));
    if is_required && nesting == Nesting::InLoop {
        return Ok(());
    }

    Err(InvalidRecipe::new(
        "approval",
        format!("`approval: {field}` can decide nothing"),
        "put the step in a `loop`, and make the field a required boolean of its `schema`",
    ))
}

fn check_paths(step: &Step) -> Result<(), InvalidRecipe> {
    let artifacts = step.artifacts.iter().flat_map(|(glob, name)| [glob, name]);
    for path in artifacts.chain(&step.expects).chain(&step.keep) {
        if !paths::is_strictly_inside(path) || config::glob(path).is_err() {
            return Err(InvalidRecipe::new(
                path,
                format!("`{path}` is no path or glob inside its folder"),
                "write it without `..` or a leading `/`",
            ));
        }
    }

    if let Some(name) = &step.keep
        && !name.strip_suffix(".md").is_some_and(is_safe_name)
    {
        return Err(InvalidRecipe::new(
            "keep",
            "`keep` is no markdown file's name",
            "write one like `result.md`",
        ));
    }
    Ok(())
}

/// Whether `name` is safe as a file name and as part of a branch name.
fn is_safe_name(name: &str) -> bool {
    name.len() <= MAX_NAME_BYTES
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'))
}
