//! What one part of a job is told, and what is asked of it. Commands come from the recipe alone, never from the item.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::path::Path;

use serde_json::{Value, json};

use super::steps::{self, FinishedStep};
use super::template::{self, StepValues, TemplateValues, data_block};
use super::{Plan, StepTask, iterations, join_non_empty, prompt};
use crate::base::text;
use crate::model::assignment::{FileBatch, NotebookRun, Requirements};
use crate::model::history::Job;
use crate::model::layout::OUTPUT;
use crate::model::project::Project;
use crate::model::stored::{JobSetup, Kind};
use crate::publish::job_pages;

/// How many characters of earlier work one block of a prompt may hold.
const MAX_QUOTED_CHARS: usize = 120_000;
const EACH: &str = include_str!("builtin/each.txt");
const SYNTHESIS: &str = include_str!("builtin/synthesis.txt");

pub struct PromptBuilder<'a> {
    pub project: &'a Project,
    pub job: &'a Job,
    pub setup: &'a JobSetup,
    pub task: &'a StepTask,
    pub kind: Kind,
}

impl PromptBuilder<'_> {
    fn plan(&self) -> &Plan {
        &self.setup.plan
    }

    /// The task's folder, from the project root.
    pub fn output_dir(&self) -> String {
        join_non_empty(&[&self.setup.folder, &self.task.dir], "/")
    }

    pub fn files(&self) -> Option<Vec<String>> {
        let names = &self.plan().each.as_ref()?.files;
        Some(
            self.task
                .files
                .as_ref()?
                .iter()
                .filter_map(|file| names.get(*file).cloned())
                .collect(),
        )
    }

    /// Whether the worker's own check has anything to judge: an opinion on the work changes nothing.
    pub fn is_checked(&self) -> bool {
        self.task.is_checked()
    }

    /// The project's files that a worktree needs as they are, committed or not.
    pub fn inputs(&self) -> Vec<String> {
        let design = self
            .job
            .item
            .is_design()
            .then(|| self.job.item.source.clone());
        design
            .into_iter()
            .chain(self.plan().command_file.clone())
            .chain(self.files().unwrap_or_default())
            .collect()
    }

    /// The commits that a step beside others starts from: its lane's work so far.
    pub fn base_commits(&self) -> Vec<String> {
        let lane = steps::iteration_dir(self.task.iteration);
        if self.task.files.is_some() || self.task.branch_suffix == lane {
            return Vec::new();
        }
        let name = join_non_empty(
            &[self.setup.branch.as_deref().unwrap_or_default(), &lane],
            "-",
        );
        self.job
            .branches()
            .into_iter()
            .filter(|branch| branch.name == name)
            .map(|branch| branch.tip.clone())
            .collect()
    }

    pub fn variables(&self) -> Vec<(String, String)> {
        let step = self.task.step.as_ref().map(|step| step.name.as_str());
        let mut all = vec![
            ("FBATCH_ITERATION", self.task.iteration.max(1).to_string()),
            (
                "FBATCH_STEP",
                step.unwrap_or(if self.task.is_synthesis {
                    iterations::SYNTHESIS_TASK
                } else {
                    ""
                })
                .to_owned(),
            ),
            ("FBATCH_ROUND", self.task.round.max(1).to_string()),
            (
                "FBATCH_SKILLS",
                text::truncate(
                    &text::one_line(&self.job.item.options.skills.join(",")),
                    4000,
                ),
            ),
        ];
        // An agent tries its notebook with the Python that fbatch will use. A command may need its own.
        if let Some(study) = self
            .plan()
            .analysis
            .as_ref()
            .filter(|_| self.kind.is_agent() || self.task.builtin().is_some())
        {
            all.extend(study.variables(&self.project.root));
        }
        all.into_iter()
            .map(|(name, value)| (name.to_owned(), value))
            .collect()
    }

    pub fn requirements(&self) -> Requirements {
        let files = self.files().map(|names| {
            let edits = self.job.results().flat_map(|ending| &ending.edits);
            FileBatch {
                names,
                earlier_edits: edits.cloned().collect(),
            }
        });
        let Some(step) = &self.task.step else {
            return Requirements {
                files,
                ..Requirements::default()
            };
        };
        let lane = steps::iteration_dir(self.task.iteration);
        // A command knows nothing of the recipe, so only the first file, the main one, is asked of it.
        let asked = if self.command().is_some() {
            1
        } else {
            usize::MAX
        };
        Requirements {
            files,
            schema: step.schema.clone(),
            check: step.check.clone(),
            artifacts: step.artifacts.clone(),
            expects: step.expects.iter().take(asked).cloned().collect(),
            keep: step
                .keep
                .as_ref()
                .map(|name| join_non_empty(&[&self.setup.folder, &lane, name], "/")),
        }
    }

    fn command(&self) -> Option<&str> {
        let usable = self.plan().command_file.is_some()
            && self.kind == Kind::Claude
            && self.task.files.is_none();
        self.plan()
            .recipe
            .as_ref()?
            .command
            .as_deref()
            .filter(|_| usable && !self.task.is_synthesis)
    }

    /// The whole prompt, if it is the project's own slash command.
    pub fn slash_prompt(&self, item: &str, sequel: &str) -> Option<String> {
        // A command's file may put its arguments into a shell line, and the agent would expand `@path`.
        let inert = |c: char| match c {
            '\'' => '’',
            '`' | '$' | '@' | '!' | '"' | '\\' | ';' | '|' | '&' | '<' | '>' | '(' | ')' => ' ',
            c => c,
        };
        Some(format!(
            "/{} {}",
            self.command()?,
            text::one_line(
                &item
                    .chars()
                    .chain(sequel.chars())
                    .map(inert)
                    .collect::<String>()
            )
        ))
    }

    /// The item as the worker protocol has it. `design` is the content of a design's file.
    pub fn item_text(&self, design: Option<&str>) -> String {
        let item = &self.job.item;
        let names_recipe = self
            .plan()
            .recipe
            .as_ref()
            .is_some_and(|recipe| recipe.name == item.body);
        match design {
            Some(file) if names_recipe => format!("{}\n\n{}\n", item.title, file.trim_end()),
            _ => prompt::item_text(item, design),
        }
    }

    /// What there is to do. An error is a fault of the recipe's template.
    pub fn instructions(&self, item: String) -> Result<String, String> {
        let mut task = if self.task.is_synthesis {
            self.synthesis(&item)
        } else {
            self.rendered(item)?
        };
        let schema = self
            .task
            .step
            .as_ref()
            .and_then(|step| step.schema.as_ref());
        if matches!(self.kind, Kind::Command | Kind::Shell) {
            // Its files and skills are in its environment.
            let request = |schema| {
                format!(
                    "\nWrite a JSON object of this schema to the file $FBATCH_RESULT: {schema}\n"
                )
            };
            return Ok(task + &schema.map(request).unwrap_or_default());
        }
        let skills: Vec<_> = self
            .job
            .item
            .options
            .skills
            .iter()
            .map(|skill| text::code_span(skill))
            .collect();
        if !skills.is_empty() && !self.task.is_synthesis {
            let skills = skills.join(", ");
            let _ = writeln!(
                task,
                "\nYou must load and follow these skills: {skills}. If one is missing, stop and say so."
            );
        }
        Ok(task + &self.files_section())
    }

    /// What an agent is told of its share of an `each`.
    pub fn files_section(&self) -> String {
        let told = |files: Vec<String>| {
            format!(
                "\n{EACH}\n{}\n",
                data_block("your files", &files.join("\n"))
            )
        };
        self.files().map(told).unwrap_or_default()
    }

    fn rendered(&self, item: String) -> Result<String, String> {
        let (Some(recipe), Some(step)) = (&self.plan().recipe, &self.task.step) else {
            return Ok(item);
        };
        let folder = self.project.path(&self.setup.folder);
        let trail = steps::walk(self.job, self.plan(), self.task.iteration).finished_steps;
        let newest = |name: &str| {
            trail
                .iter()
                .rfind(|done| done.step.is_some_and(|step| step.name == name))
        };
        let steps = recipe.named_steps().into_iter().map(|step| &step.name);
        let values = TemplateValues {
            item: data_block("the item", &item),
            title: text::code_span(&self.job.item.title),
            out: self
                .project
                .path(&self.output_dir())
                .to_string_lossy()
                .into_owned(),
            step: step.name.clone(),
            round: self.task.round.max(1),
            iteration: self.task.iteration.max(1),
            steps: steps
                .map(|name| {
                    (
                        name.clone(),
                        newest(name).map(|done| earlier(&folder, name, done)),
                    )
                })
                .collect(),
            minutes_left: self.task.time_left.map(|left| left.as_secs().div_ceil(60)),
            study: self
                .plan()
                .analysis
                .as_ref()
                .map_or(Value::Null, |study| study.for_prompt(&self.project.root)),
        };
        let parts =
            ["", &step.name].map(|name| recipe.prompts.get(name).map_or("", String::as_str));
        template::render(&parts, &values)
            .map_err(|fault| format!("the recipe `{}` is broken: {fault}", recipe.name))
    }

    fn synthesis(&self, item: &str) -> String {
        let folder = self.project.path(&self.setup.folder);
        let lanes = iterations::sequences(self.job, self.plan());
        let mut prompt = format!("{SYNTHESIS}\n{}\n", data_block("the item", item));
        for (number, lane) in (1..).zip(&lanes).filter(|(_, lane)| lane.is_completed()) {
            let words = text::truncate(
                &job_pages::documents(&folder, number, lane).join("\n\n"),
                2 * MAX_QUOTED_CHARS / lanes.len(),
            );
            let _ = writeln!(
                prompt,
                "\n{}",
                data_block(&format!("iteration {number}"), &words)
            );
        }
        prompt
    }

    /// What the notebook chore needs.
    pub fn notebook_run(&self) -> Option<NotebookRun> {
        let trail = steps::walk(self.job, self.plan(), self.task.iteration).finished_steps;
        let calls = || {
            trail
                .iter()
                .rev()
                .filter(|done| done.step.is_some_and(|step| step.builtin.is_none()))
        };
        let issues = calls()
            .next()
            .and_then(|last| last.result.report.extra.get("issues")?.as_array());
        Some(NotebookRun {
            search_dirs: calls()
                .map(|done| join_non_empty(&[&self.setup.folder, &done.dir], "/"))
                .collect(),
            target_dir: join_non_empty(
                &[
                    &self.setup.folder,
                    &steps::iteration_dir(self.task.iteration),
                ],
                "/",
            ),
            has_valid_notebook: steps::latest_finding(&trail).is_some(),
            claims_fixes: issues.is_some_and(|issues| !issues.is_empty()),
            spec: self.plan().analysis.as_deref()?.clone(),
        })
    }
}

fn earlier(job_folder: &Path, name: &str, done: &FinishedStep) -> StepValues {
    let folder = job_folder.join(&done.dir);
    let quoted = |label: &str, file: &str| {
        data_block(
            label,
            &text::truncate(&job_pages::read(&folder, file), MAX_QUOTED_CHARS),
        )
    };
    let entries = std::fs::read_dir(&folder)
        .into_iter()
        .flatten()
        .flatten()
        .filter(|entry| entry.path().is_file());
    let names = entries
        .filter_map(|entry| entry.file_name().into_string().ok())
        .filter(|name| name != OUTPUT)
        .take(50);
    StepValues {
        answer: quoted(&format!("the answer of {name}"), OUTPUT),
        files: names
            .map(|file| {
                (
                    file.clone(),
                    quoted(&text::one_line(&file).replace('`', ""), &file),
                )
            })
            .collect::<BTreeMap<_, _>>(),
        folder: folder.to_string_lossy().into_owned(),
        result: json!(done.result.report.extra),
        objected: done.objection.is_some(),
    }
}
