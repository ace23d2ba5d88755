//! Decides how an item is split into tasks, or why it cannot be. `list` and the runner both ask here.

use std::collections::HashSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::each;
use super::format::{Recipe, RecipeDefaults};
use crate::analysis::AnalysisSpec;
use crate::base::error::{Error, Result};
use crate::git::Repo;
use crate::model::config::{Merge, Worker, Workspace};
use crate::model::history::{History, Job};
use crate::model::project::Project;
use crate::model::stored::{Item, Kind, is_default};
use crate::project::each_files::{self, Matched};

const INSIGHT_DESIGNS: &str = ".insight/designs/";
/// The most files that one call is given.
const MAX_FILES_PER_CALL: usize = 10;
const MANY_FILES: usize = 50;

/// How a job is split into tasks. Fixed when it opens, so that a restart goes on in the same way.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Plan {
    /// Merge its branch without asking, if the check passes on the merged result.
    #[serde(skip_serializing_if = "is_default")]
    pub merge: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub recipe: Option<Arc<Recipe>>,
    /// The file that defines the recipe's slash command, if the project has one.
    #[serde(skip_serializing_if = "is_default")]
    #[serde(rename = "command")]
    pub command_file: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub iterations: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub synthesis: bool,
    /// How many of its tasks may run at once.
    #[serde(skip_serializing_if = "is_default")]
    pub concurrency: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub each: Option<Arc<Matched>>,
    /// How many calls share the files of `each`.
    #[serde(skip_serializing_if = "is_default")]
    pub parts: usize,
    /// How many more files `each` matches, which earlier jobs have done.
    #[serde(skip_serializing_if = "is_default")]
    pub done_before: usize,
    #[serde(skip_serializing_if = "is_default")]
    #[serde(rename = "study")]
    pub analysis: Option<Arc<AnalysisSpec>>,
}

/// What is wrong or doubtful about one of an item's options.
#[derive(Clone, Debug)]
pub struct OptionError {
    pub option: &'static str,
    pub message: String,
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

impl Plan {
    /// What the names of its iterations' and parts' branches add to the job's own.
    pub fn branch_suffixes(&self) -> impl Iterator<Item = String> {
        let iterations =
            (1..=self.iterations.unwrap_or(0)).map(|number| format!("-iteration-{number}"));
        iterations.chain((1..=self.parts).map(|number| format!("-part-{number}")))
    }

    /// The plan of a retry, which leaves out the files that are done.
    pub fn without_done_files(mut self, project: &Project, history: &History, item: &Item) -> Self {
        let (Some(job), Some(matched)) = (history.unfinished(&item.key), self.each.clone()) else {
            return self;
        };
        // Reject may have been ticked together with Retry.
        let earlier = |other: &&Job| other.item.key == item.key && other.number + 1 == job.number;
        if job.inherited_files.is_empty()
            || history.jobs().find(earlier).is_some_and(each::is_rejected)
        {
            return self;
        }
        let done: HashSet<_> = job.inherited_files.iter().collect();
        let files: Vec<_> = matched
            .files
            .iter()
            .filter(|file| !done.contains(file))
            .cloned()
            .collect();
        self.done_before = matched.files.len() - files.len();
        self.split_files(
            project,
            Matched {
                pattern: matched.pattern.clone(),
                files,
            },
        );
        self
    }

    fn split_files(&mut self, project: &Project, matched: Matched) {
        let count = matched.files.len();
        let slots = project
            .config
            .concurrency
            .min(self.concurrency.map_or(usize::MAX, |most| most as usize));
        (self.parts, self.each) = (
            count.div_ceil(MAX_FILES_PER_CALL).max(slots).min(count),
            Some(Arc::new(matched)),
        );
    }

    /// The recipe's values for options that the item leaves out.
    pub fn defaults(&self) -> RecipeDefaults {
        self.recipe
            .as_ref()
            .map(|recipe| recipe.options.clone())
            .unwrap_or_default()
    }
}

pub fn plan(project: &Project, item: &Item) -> Result<Plan> {
    let refused = |OptionError { message, help, .. }| Error::Refused(format!("{message}; {help}"));
    let plan = preview_plan(project, item, &mut Vec::new()).map_err(refused)?;
    plan.each
        .iter()
        .try_for_each(|matched| matched.require_files())
        .map_err(refused)?;
    Ok(plan)
}

/// The plan that `item` would get now. Its `each` may have no files yet if other items come first.
pub fn preview_plan(
    project: &Project,
    item: &Item,
    warnings: &mut Vec<OptionError>,
) -> Result<Plan, OptionError> {
    let options = &item.options;
    let worker = project
        .worker_of(item)
        .and_then(|name| project.config.workers.get(name));
    let kind = worker.map_or(Kind::Command, |worker| worker.kind);
    let mut plan = Plan {
        recipe: recipe(project, item, kind)?,
        ..Plan::default()
    };
    let defaults = plan.defaults();
    plan.iterations = options
        .iterations
        .or(defaults.iterations.filter(|_| options.each.is_none()));
    plan.concurrency = options.concurrency.or(defaults.concurrency);
    plan.synthesis =
        plan.iterations.is_some() && options.synthesis.or(defaults.synthesis) == Some(true);
    // Iterations are alternatives, and which to take is the person's choice.
    plan.merge = worker.is_some_and(|worker| worker.merge == Merge::Auto)
        && plan.iterations.unwrap_or(1) == 1;
    if options.synthesis == Some(true) && (plan.iterations.is_none() || kind == Kind::Shell) {
        let message = "a synthesis needs iterations, and a worker that reads prompts";
        return Err(OptionError::new(
            "synthesis",
            message,
            "add `iterations: 3`, name another worker, or remove `synthesis`",
        ));
    }
    if let Some(recipe) = plan.recipe.clone() {
        let files = recipe.command.iter().filter(|_| kind == Kind::Claude);
        let mut files = files.flat_map(|name| {
            [
                format!(".claude/commands/{name}.md"),
                format!(".claude/skills/{name}/SKILL.md"),
            ]
        });
        plan.command_file = files.find(|path| project.path(path).is_file());
        // A command writes to the same paths each time, so in one folder nobody could tell whose files they are.
        if plan.command_file.is_some() && worker.map(Worker::workspace) == Some(Workspace::InPlace)
        {
            plan.concurrency = Some(1);
        }
        if recipe.has_builtin_steps() {
            plan.analysis = Some(Arc::new(AnalysisSpec::read(project, item, warnings)?));
        }
    }
    if let Some(each) = &options.each {
        allow_each(project, &plan, worker)?;
        let matched = each_files::find(project, item, each, warnings)?;
        if options.after.is_empty() {
            matched.require_files()?;
        }
        let count = matched.files.len();
        let pattern = matched.pattern.clone();
        plan.split_files(project, matched);
        if count > MANY_FILES {
            let message = format!(
                "`{pattern}` matches {count} files, which takes {} calls or more",
                plan.parts
            );
            warnings.push(OptionError::new(
                "each",
                message,
                "if that is more than you meant, narrow it",
            ));
        }
    }
    Ok(plan)
}

fn allow_each(project: &Project, plan: &Plan, worker: Option<&Worker>) -> Result<(), OptionError> {
    let refuse = |message: &str, help: &str| Err(OptionError::new("each", message, help));
    let in_git = || !matches!(Repo::discover(&project.root, &project.config.git), Ok(None));
    match worker {
        _ if plan.iterations.is_some() => refuse(
            "`each` and `iterations` do not go together",
            "remove one of them",
        ),
        Some(worker) if worker.kind == Kind::Openai => refuse(
            "`each` needs a worker that can open files",
            "name an agent or a command as its `worker`",
        ),
        Some(worker) if worker.workspace() == Workspace::Worktree && !in_git() => refuse(
            "outside a git repository its worker cannot reach the project's files",
            "run `git init`, or give the worker `workspace = \"in-place\"`",
        ),
        _ => Ok(()),
    }
}

/// The recipe that the item names; else the default for its source, where that suits the item and its worker.
fn recipe(project: &Project, item: &Item, kind: Kind) -> Result<Option<Arc<Recipe>>, OptionError> {
    let book = &project.recipes;
    let instruction =
        Some(item.body.as_str()).filter(|words| item.is_design() && book.get(words).is_some());
    let named = item.options.recipe.as_deref().or(instruction);
    let default = match item.is_design() {
        true => (kind.is_agent() && item.source.starts_with(INSIGHT_DESIGNS)).then_some("analysis"),
        false => project.config.recipe.as_deref(),
    };
    let Some(name) = named.or(default) else {
        return Ok(None);
    };
    let Some(entry) = book.get(name) else {
        let origin = if named.is_some() {
            ""
        } else {
            ", which fbatch.toml makes the default"
        };
        let message = format!("there is no recipe `{name}`{origin}");
        return if name == "none" {
            Ok(None)
        } else {
            Err(OptionError::new(
                "recipe",
                message,
                book.help_for_unknown(name),
            ))
        };
    };
    let recipe = entry.recipe().map_err(|problem| {
        let message = format!(
            "the recipe `{name}` is broken at {}:{}: {}",
            problem.path, problem.line, problem.message
        );
        OptionError::new("recipe", message, &problem.help)
    })?;
    let (obstacle, help) = match kind {
        Kind::Shell => (
            "needs a worker that reads prompts",
            "name an agent or a command as its `worker`",
        ),
        Kind::Openai if recipe.writes_files() => (
            "needs a worker that can write files",
            "name an agent as its `worker`",
        ),
        _ if item.options.each.is_some() && !recipe.is_single_call() => (
            "has several steps, and `each` takes a recipe of one",
            "remove `each`, or name another recipe",
        ),
        _ => return Ok(Some(Arc::clone(recipe))),
    };
    named.map_or(Ok(None), |_| {
        Err(OptionError::new(
            "recipe",
            format!("the recipe `{name}` {obstacle}"),
            help,
        ))
    })
}
