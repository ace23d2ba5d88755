//! Makes an item's plan from its options and from the files that they name.
//!
//! `list` and the runner both ask here, so they cannot disagree.

use std::sync::Arc;

use super::each_files;
use crate::analysis;
use crate::git::Repo;
use crate::model::config::{Worker, Workspace};
use crate::model::project::Project;
use crate::model::stored::{Item, Matched, Plan};
use crate::recipe::plan::{OptionError, from_options, split_files};

/// An `each` that matches more files than this gets a warning.
const MANY_FILES: usize = 50;

/// The plan with which to open a job for `item`.
pub fn plan(project: &Project, item: &Item) -> Result<Plan, OptionError> {
    let plan = preview_plan(project, item, &mut Vec::new())?;
    if let Some(matched) = &plan.each {
        require_files(matched)?;
    }
    Ok(plan)
}

/// The plan that `item` would get now. Its `each` may match nothing yet if it has dependencies.
pub fn preview_plan(
    project: &Project,
    item: &Item,
    warnings: &mut Vec<OptionError>,
) -> Result<Plan, OptionError> {
    let worker_name = project.worker_of(item);
    let worker = worker_name.and_then(|name| project.config.workers.get(name));
    let mut plan = from_options(project, item, worker)?;

    if let Some(worker) = worker {
        add_command_file(&mut plan, project, worker);
    }

    if let Some(recipe) = &plan.recipe
        && recipe.has_builtin_steps()
    {
        plan.analysis = Some(Arc::new(analysis::read_spec(project, item, warnings)?));
    }

    if let Some(each) = &item.options.each {
        check_each_is_possible(project, &plan, worker)?;
        let matched = each_files::find(project, item, each, warnings)?;
        if item.options.after.is_empty() {
            require_files(&matched)?;
        }
        split_files(&mut plan, project, matched);
        warnings.extend(many_files_warning(&plan));
    }

    Ok(plan)
}

/// Records the file that defines the recipe's slash command, if the worker can run it.
fn add_command_file(plan: &mut Plan, project: &Project, worker: &Worker) {
    let recipe = plan.recipe.as_ref();
    let Some(name) = recipe.and_then(|recipe| recipe.command.as_ref()) else {
        return;
    };
    if !worker.kind.capabilities().slash_commands {
        return;
    }

    let candidates = [
        format!(".claude/commands/{name}.md"),
        format!(".claude/skills/{name}/SKILL.md"),
    ];
    plan.command_file = candidates
        .into_iter()
        .find(|path| project.path(path).is_file());

    // A command writes to the same paths each time, so parallel calls in one directory would mix
    // up their files.
    if plan.command_file.is_some() && worker.workspace() == Workspace::InPlace {
        plan.concurrency = Some(1);
    }
}

fn check_each_is_possible(
    project: &Project,
    plan: &Plan,
    worker: Option<&Worker>,
) -> Result<(), OptionError> {
    if plan.iterations.is_some() {
        return Err(OptionError::new(
            "each",
            "`each` and `iterations` do not go together",
            "remove one of them",
        ));
    }

    let Some(worker) = worker else {
        return Ok(());
    };
    if !worker.kind.capabilities().edits_files {
        return Err(OptionError::new(
            "each",
            "`each` needs a worker that can open files",
            "name an agent or a command as its `worker`",
        ));
    }
    if worker.workspace() == Workspace::Worktree && is_outside_git(project) {
        return Err(OptionError::new(
            "each",
            "outside a git repository its worker cannot reach the project's files",
            "run `git init`, or give the worker `workspace = \"in-place\"`",
        ));
    }
    Ok(())
}

/// A repository that cannot be opened does not count: the runner reports that error itself.
fn is_outside_git(project: &Project) -> bool {
    matches!(Repo::discover(&project.root, &project.config.git), Ok(None))
}

fn require_files(matched: &Matched) -> Result<(), OptionError> {
    if !matched.files.is_empty() {
        return Ok(());
    }

    Err(OptionError::new(
        "each",
        format!("no file matches `{}`", matched.pattern),
        "give the path from the project's root; links, hidden and ignored files and fbatch's own \
         never match",
    ))
}

fn many_files_warning(plan: &Plan) -> Option<OptionError> {
    let matched = plan.each.as_ref()?;
    let count = matched.files.len();
    if count <= MANY_FILES {
        return None;
    }

    let message = format!(
        "`{}` matches {count} files, which takes {} calls or more",
        matched.pattern, plan.parts
    );
    let help = "if that is more than you meant, narrow it";
    Some(OptionError::new("each", message, help))
}
