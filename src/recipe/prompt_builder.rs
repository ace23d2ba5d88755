//! Builds a task's instructions from the item, the recipe's templates and the work so far.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::builtin::{EACH_PROMPT, SYNTHESIS_PROMPT};
use super::prompt;
use super::steps::FinishedStep;
use super::task_context::TaskContext;
use super::template::{self, StepValues, TemplateError, TemplateValues, data_block};
use crate::base::text;
use crate::model::project::Project;
use crate::model::stored::{Recipe, Step};

/// How many characters of earlier work one block of a prompt may hold.
const MAX_QUOTED_CHARS: usize = 120_000;

/// The text from the project's files that a task's instructions may quote.
#[derive(Default)]
pub struct QuotedText {
    /// The item's whole file, if it is a design.
    pub design: Option<String>,
    /// The latest output of each finished step, by the step's name.
    pub steps: BTreeMap<String, StepOutput>,
    /// For a synthesis: the documents of each completed iteration, by its number.
    pub iterations: BTreeMap<u32, Vec<String>>,
    /// For a revision: the answer of each earlier round.
    pub answers: Vec<String>,
    /// The value of `study` in templates. It is null unless the job is an analysis.
    pub analysis: Value,
}

/// The contents of a finished step's directory.
pub struct StepOutput {
    pub answer: String,
    /// The text of each other file, by name.
    pub files: BTreeMap<String, String>,
}

/// A recipe's template that cannot be rendered with this task's values.
#[derive(Debug, thiserror::Error)]
#[error("the recipe `{recipe}` is broken: {source}")]
pub struct BrokenRecipe {
    recipe: String,
    source: TemplateError,
}

/// Builds the text that tells the worker what to do for one task.
pub struct PromptBuilder<'a> {
    pub project: &'a Project,
    pub context: TaskContext<'a>,
    pub quoted: &'a QuotedText,
}

impl PromptBuilder<'_> {
    /// The task's instructions: the item or the step's prompt, and then what else it must do.
    pub fn instructions(&self) -> Result<String, BrokenRecipe> {
        let task = self.context.task;
        let mut instructions = match (&self.context.plan().recipe, &task.step) {
            _ if task.is_synthesis => self.synthesis_prompt(),
            (Some(recipe), Some(step)) => self.step_prompt(recipe, step)?,
            _ => self.item_text(),
        };

        // A command finds its skills and files in its environment.
        if self.context.worker.calls_model() {
            instructions += &self.skills_section();
            instructions += &self.files_section();
        } else {
            instructions += &self.result_section();
        }
        Ok(instructions)
    }

    /// The whole prompt, if the project's slash command replaces the recipe's.
    pub fn slash_prompt(&self, retry_context: &str) -> Option<String> {
        let command = self.context.slash_command()?;
        let arguments = without_special_characters(&(self.item_text() + retry_context));
        Some(format!("/{command} {}", text::one_line(&arguments)))
    }

    /// Tells a model which files of an `each` are its own. It is empty for other jobs.
    pub fn files_section(&self) -> String {
        let Some(files) = self.context.files() else {
            return String::new();
        };
        let list = data_block("your files", &files.join("\n"));
        format!("\n{EACH_PROMPT}\n{list}\n")
    }

    fn skills_section(&self) -> String {
        let skills = &self.context.job.item.options.skills;
        if skills.is_empty() || self.context.task.is_synthesis {
            return String::new();
        }

        let names: Vec<String> = skills.iter().map(|skill| text::code_span(skill)).collect();
        format!(
            "\nYou must load and follow these skills: {}. If one is missing, stop and say so.\n",
            names.join(", ")
        )
    }

    /// Asks a command for the result that the step's schema describes.
    fn result_section(&self) -> String {
        let step = self.context.task.step.as_ref();
        let Some(schema) = step.and_then(|step| step.schema.as_ref()) else {
            return String::new();
        };
        format!("\nWrite a JSON object of this schema to the file $FBATCH_RESULT: {schema}\n")
    }

    fn item_text(&self) -> String {
        let item = &self.context.job.item;
        let recipe = self.context.plan().recipe.as_ref();
        let instruction_names_recipe = recipe.is_some_and(|recipe| recipe.name == item.body);

        match self.quoted.design.as_deref() {
            Some(design) if instruction_names_recipe => {
                format!("{}\n\n{}\n", item.title, design.trim_end())
            }
            design => prompt::item_text(item, design),
        }
    }

    fn step_prompt(&self, recipe: &Recipe, step: &Step) -> Result<String, BrokenRecipe> {
        let task = self.context.task;
        let values = TemplateValues {
            item: data_block("the item", &self.item_text()),
            title: text::code_span(&self.context.job.item.title),
            output_dir: self.absolute(&self.context.output_dir()),
            step: step.name.clone(),
            round: task.round.max(1),
            iteration: task.iteration.max(1),
            steps: self.all_step_values(recipe),
            minutes_left: task.time_left.map(|left| left.as_secs().div_ceil(60)),
            analysis: self.quoted.analysis.clone(),
        };

        let shared_then_own = ["", &step.name];
        let templates =
            shared_then_own.map(|name| recipe.prompts.get(name).map_or("", String::as_str));
        template::render(&templates, &values).map_err(|source| BrokenRecipe {
            recipe: recipe.name.clone(),
            source,
        })
    }

    fn all_step_values(&self, recipe: &Recipe) -> BTreeMap<String, Option<StepValues>> {
        let latest = self.context.latest_finished_steps();

        let mut values = BTreeMap::new();
        for step in recipe.named_steps() {
            let name = step.name.as_str();
            let finished = latest.get(name).zip(self.quoted.steps.get(name));
            let value = finished.map(|(finished, output)| self.step_values(name, finished, output));
            values.insert(name.to_owned(), value);
        }
        values
    }

    fn step_values(&self, name: &str, finished: &FinishedStep, output: &StepOutput) -> StepValues {
        let mut files = BTreeMap::new();
        for (file_name, content) in &output.files {
            let label = text::one_line(file_name).replace('`', "");
            files.insert(file_name.clone(), quote(&label, content));
        }

        StepValues {
            answer: quote(&format!("the answer of {name}"), &output.answer),
            files,
            dir: self.absolute(&self.context.in_job_dir(&finished.dir)),
            result: json!(finished.result.report.extra),
            objected: finished.objection.is_some(),
        }
    }

    fn synthesis_prompt(&self) -> String {
        let item = data_block("the item", &self.item_text());
        let mut prompt = format!("{SYNTHESIS_PROMPT}\n{item}\n");

        let iteration_count = self.context.plan().iterations.unwrap_or(1).max(1);
        let max_chars_each = 2 * MAX_QUOTED_CHARS / iteration_count as usize;
        for (number, documents) in &self.quoted.iterations {
            let content = text::truncate(&documents.join("\n\n"), max_chars_each);
            let block = data_block(&format!("iteration {number}"), &content);
            prompt += &format!("\n{block}\n");
        }
        prompt
    }

    fn absolute(&self, path: &str) -> String {
        self.project.path(path).to_string_lossy().into_owned()
    }
}

fn quote(label: &str, content: &str) -> String {
    data_block(label, &text::truncate(content, MAX_QUOTED_CHARS))
}

/// Replaces the characters that a shell or the agent would act on.
///
/// A command's file may put its arguments into a shell line, and the agent expands `@path`.
fn without_special_characters(arguments: &str) -> String {
    const SPECIAL: [char; 13] = [
        '`', '$', '@', '!', '"', '\\', ';', '|', '&', '<', '>', '(', ')',
    ];
    arguments.replace('\'', "’").replace(SPECIAL, " ")
}
