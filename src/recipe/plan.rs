//! The rules that turn an item's options into a [`Plan`].
//!
//! `project::plan` adds the parts that depend on files.

use std::collections::HashSet;
use std::sync::Arc;

use super::builtin::ANALYSIS_RECIPE;
use super::each;
use crate::base::diagnostic::ErrorWithHelp;
use crate::model::config::{Merge, Worker};
use crate::model::history::History;
use crate::model::project::Project;
use crate::model::stored::{Item, Kind, Matched, Plan, Recipe};

/// Designs in this directory get the analysis recipe by default.
const INSIGHT_DESIGNS_DIR: &str = ".insight/designs/";

/// The value of `recipe` that turns the default off.
const NO_RECIPE: &str = "none";

const MAX_FILES_PER_CALL: usize = 10;

/// An error or a warning about one of an item's options.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}; {help}")]
pub struct OptionError {
    pub option: &'static str,
    pub message: String,
    /// How to fix it.
    pub help: String,
}

impl OptionError {
    pub fn new(option: &'static str, message: impl Into<String>, help: impl Into<String>) -> Self {
        Self {
            option,
            message: message.into(),
            help: help.into(),
        }
    }
}

/// The plan that follows from the options of `item` and its recipe alone.
///
/// `worker` is `None` if the item has no valid worker, and it is then planned as for a command.
pub fn from_options(
    project: &Project,
    item: &Item,
    worker: Option<&Worker>,
) -> Result<Plan, OptionError> {
    let options = &item.options;
    let kind = worker.map_or(Kind::default(), |worker| worker.kind);
    let mut plan = Plan {
        recipe: choose_recipe(project, item, kind)?,
        ..Plan::default()
    };

    let defaults = plan.defaults();
    let default_iterations = defaults.iterations.filter(|_| options.each.is_none());
    plan.iterations = options.iterations.or(default_iterations);
    plan.concurrency = options.concurrency.or(defaults.concurrency);

    let can_synthesize = plan.iterations.is_some() && !kind.capabilities().runs_item_text();
    if options.synthesis == Some(true) && !can_synthesize {
        return Err(OptionError::new(
            "synthesis",
            "a synthesis needs iterations, and a worker that reads prompts",
            "add `iterations: 3`, name another worker, or remove `synthesis`",
        ));
    }
    plan.synthesis = can_synthesize && options.synthesis.or(defaults.synthesis) == Some(true);

    // Iterations are alternatives, and the user chooses which to merge.
    let merges_automatically = worker.is_some_and(|worker| worker.merge == Merge::Auto);
    plan.merge = merges_automatically && plan.iterations.unwrap_or(1) == 1;

    Ok(plan)
}

/// Sets the files of an `each`, and decides how many calls share them: enough to fill every slot.
pub fn split_files(plan: &mut Plan, project: &Project, matched: Matched) {
    let job_limit = plan.concurrency.map_or(usize::MAX, |limit| limit as usize);
    let slots = project.config.concurrency.min(job_limit);
    let count = matched.files.len();

    plan.parts = count.div_ceil(MAX_FILES_PER_CALL).max(slots).min(count);
    plan.each = Some(Arc::new(matched));
}

/// Takes the files that earlier jobs have processed out of the plan of a retry.
pub fn without_done_files(
    mut plan: Plan,
    project: &Project,
    history: &History,
    item: &Item,
) -> Plan {
    let Some(matched) = plan.each.clone() else {
        return plan;
    };
    let Some(job) = history.unfinished(&item.key) else {
        return plan;
    };
    if job.inherited_files.is_empty() {
        return plan;
    }

    // The user may have ticked Reject together with Retry, which discards the earlier work.
    let previous = history
        .jobs()
        .find(|other| other.item.key == item.key && other.number + 1 == job.number);
    if previous.is_some_and(each::is_rejected) {
        return plan;
    }

    let done: HashSet<&String> = job.inherited_files.iter().collect();
    let mut files = matched.files.clone();
    files.retain(|file| !done.contains(file));

    plan.done_before = matched.files.len() - files.len();
    let pattern = matched.pattern.clone();
    split_files(&mut plan, project, Matched { pattern, files });
    plan
}

/// The recipe that `item` names, or else the default recipe if that suits it and its worker.
fn choose_recipe(
    project: &Project,
    item: &Item,
    kind: Kind,
) -> Result<Option<Arc<Recipe>>, OptionError> {
    let named = named_recipe(project, item);
    let Some(name) = named.or_else(|| default_recipe(project, item, kind)) else {
        return Ok(None);
    };

    let Some(recipe) = look_up(project, name)? else {
        if name == NO_RECIPE {
            return Ok(None);
        }
        let origin = match named {
            Some(_) => "",
            None => ", which fbatch.toml makes the default",
        };
        let message = format!("there is no recipe `{name}`{origin}");
        let help = project.recipes.help_for_unknown(name);
        return Err(OptionError::new("recipe", message, help));
    };

    match check_suitable(recipe, item, kind) {
        Ok(()) => Ok(Some(Arc::clone(recipe))),
        Err(_) if named.is_none() => Ok(None),
        Err(error) => {
            let message = format!("the recipe `{name}` {}", error.message);
            Err(OptionError::new("recipe", message, error.help))
        }
    }
}

/// The recipe in the item's options. A design may also give a recipe's name as its instruction.
fn named_recipe<'a>(project: &Project, item: &'a Item) -> Option<&'a str> {
    if let Some(name) = &item.options.recipe {
        return Some(name);
    }
    if !item.is_design() {
        return None;
    }

    let instruction = item.body.as_str();
    let may_be_recipe = match project.recipes.listing_error() {
        None => project.recipes.get(instruction).is_some(),
        Some(_) => instruction.split_whitespace().count() == 1,
    };
    may_be_recipe.then_some(instruction)
}

fn default_recipe<'a>(project: &'a Project, item: &Item, kind: Kind) -> Option<&'a str> {
    if !item.is_design() {
        return project.config.recipe.as_deref();
    }

    let is_analysis = kind.capabilities().is_agent && item.source.starts_with(INSIGHT_DESIGNS_DIR);
    is_analysis.then_some(ANALYSIS_RECIPE)
}

/// Returns `None` if there is no recipe `name`.
fn look_up<'a>(project: &'a Project, name: &str) -> Result<Option<&'a Arc<Recipe>>, OptionError> {
    // Even a built-in recipe is unsafe to use then, since the project may have replaced it.
    if let Some(error) = project.recipes.listing_error()
        && name != NO_RECIPE
    {
        let message = format!("the recipe `{name}` cannot be read: {}", error.message);
        return Err(OptionError::new("recipe", message, &error.help));
    }

    let Some(file) = project.recipes.get(name) else {
        return Ok(None);
    };
    file.recipe().map(Some).map_err(|error| {
        let message = format!(
            "the recipe `{name}` is broken at {}:{}: {}",
            error.path, error.line, error.message
        );
        OptionError::new("recipe", message, &error.help)
    })
}

/// Checks that `recipe` can run for `item`. An error's message follows the recipe's name.
fn check_suitable(recipe: &Recipe, item: &Item, kind: Kind) -> Result<(), ErrorWithHelp> {
    let capabilities = kind.capabilities();
    if capabilities.runs_item_text() {
        return Err(ErrorWithHelp::new(
            "needs a worker that reads prompts",
            "name an agent or a command as its `worker`",
        ));
    }
    if !capabilities.edits_files && recipe.writes_files() {
        return Err(ErrorWithHelp::new(
            "needs a worker that can write files",
            "name an agent as its `worker`",
        ));
    }
    if item.options.each.is_some() && !recipe.is_single_call() {
        return Err(ErrorWithHelp::new(
            "has several steps, and `each` takes a recipe of one",
            "remove `each`, or name another recipe",
        ));
    }
    Ok(())
}
