//! What one part of a job is told, and what is asked of it. Commands come from the recipe alone, never from the item.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::path::Path;

use serde_json::{Value, json};

use super::steps::{self, Done};
use super::template::{self, Earlier, Values, data};
use super::{Part, Plan, iterations, joined, prompt};
use crate::base::text;
use crate::model::assignment::{Demands, Execution, Files};
use crate::model::history::Job;
use crate::model::layout::OUTPUT;
use crate::model::project::Project;
use crate::model::stored::{Kind, Place};
use crate::publish::job_pages;

/// How many characters of earlier work one block of a prompt may hold.
const QUOTED: usize = 120_000;
const EACH: &str = include_str!("builtin/each.txt");
const SYNTHESIS: &str = include_str!("builtin/synthesis.txt");

pub struct Brief<'a> {
    pub project: &'a Project,
    pub job: &'a Job,
    pub place: &'a Place,
    pub part: &'a Part,
    pub kind: Kind,
}

impl Brief<'_> {
    fn plan(&self) -> &Plan {
        &self.place.plan
    }

    /// The task's folder, from the project root.
    pub fn out(&self) -> String {
        joined(&[&self.place.folder, &self.part.folder], "/")
    }

    pub fn files(&self) -> Option<Vec<String>> {
        let names = &self.plan().each.as_ref()?.files;
        Some(
            self.part
                .files
                .as_ref()?
                .iter()
                .filter_map(|file| names.get(*file).cloned())
                .collect(),
        )
    }

    /// Whether the worker's own check has anything to judge: an opinion on the work changes nothing.
    pub fn is_checked(&self) -> bool {
        self.part.is_checked()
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
            .chain(self.plan().command.clone())
            .chain(self.files().unwrap_or_default())
            .collect()
    }

    /// The commits that a step beside others starts from: its lane's work so far.
    pub fn tips(&self) -> Vec<String> {
        let lane = steps::folder(self.part.iteration);
        if self.part.files.is_some() || self.part.branch == lane {
            return Vec::new();
        }
        let name = joined(
            &[self.place.branch.as_deref().unwrap_or_default(), &lane],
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
        let step = self.part.step.as_ref().map(|step| step.name.as_str());
        let mut all = vec![
            ("FBATCH_ITERATION", self.part.iteration.max(1).to_string()),
            (
                "FBATCH_STEP",
                step.unwrap_or(if self.part.is_synthesis {
                    iterations::SYNTHESIS
                } else {
                    ""
                })
                .to_owned(),
            ),
            ("FBATCH_ROUND", self.part.round.max(1).to_string()),
            (
                "FBATCH_SKILLS",
                text::cut(&text::line(&self.job.item.options.skills.join(",")), 4000),
            ),
        ];
        // An agent tries its notebook with the Python that fbatch will use. A command may need its own.
        if let Some(study) = self
            .plan()
            .study
            .as_ref()
            .filter(|_| self.kind.is_agent() || self.part.chore().is_some())
        {
            all.extend(study.variables(&self.project.root));
        }
        all.into_iter()
            .map(|(name, value)| (name.to_owned(), value))
            .collect()
    }

    pub fn demands(&self) -> Demands {
        let files = self.files().map(|names| {
            let edits = self.job.endings().flat_map(|ending| &ending.edits);
            Files {
                names,
                edited: edits.cloned().collect(),
            }
        });
        let Some(step) = &self.part.step else {
            return Demands {
                files,
                ..Demands::default()
            };
        };
        let lane = steps::folder(self.part.iteration);
        // A command knows nothing of the recipe, so only the first file, the main one, is asked of it.
        let asked = if self.command().is_some() {
            1
        } else {
            usize::MAX
        };
        Demands {
            files,
            schema: step.schema.clone(),
            check: step.check.clone(),
            artifacts: step.artifacts.clone(),
            expects: step.expects.iter().take(asked).cloned().collect(),
            keep: step
                .keep
                .as_ref()
                .map(|name| joined(&[&self.place.folder, &lane, name], "/")),
        }
    }

    fn command(&self) -> Option<&str> {
        let usable =
            self.plan().command.is_some() && self.kind == Kind::Claude && self.part.files.is_none();
        self.plan()
            .recipe
            .as_ref()?
            .command
            .as_deref()
            .filter(|_| usable && !self.part.is_synthesis)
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
            text::line(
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
    pub fn task(&self, item: String) -> Result<String, String> {
        let mut task = if self.part.is_synthesis {
            self.synthesis(&item)
        } else {
            self.rendered(item)?
        };
        let schema = self
            .part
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
            .map(|skill| text::code(skill))
            .collect();
        if !skills.is_empty() && !self.part.is_synthesis {
            let skills = skills.join(", ");
            let _ = writeln!(
                task,
                "\nYou must load and follow these skills: {skills}. If one is missing, stop and say so."
            );
        }
        Ok(task + &self.about_files())
    }

    /// What an agent is told of its share of an `each`.
    pub fn about_files(&self) -> String {
        let told =
            |files: Vec<String>| format!("\n{EACH}\n{}\n", data("your files", &files.join("\n")));
        self.files().map(told).unwrap_or_default()
    }

    fn rendered(&self, item: String) -> Result<String, String> {
        let (Some(recipe), Some(step)) = (&self.plan().recipe, &self.part.step) else {
            return Ok(item);
        };
        let folder = self.project.path(&self.place.folder);
        let trail = steps::walk(self.job, self.plan(), self.part.iteration).trail;
        let newest = |name: &str| {
            trail
                .iter()
                .rfind(|done| done.step.is_some_and(|step| step.name == name))
        };
        let steps = recipe.leaves().into_iter().map(|step| &step.name);
        let values = Values {
            item: data("the item", &item),
            title: text::code(&self.job.item.title),
            out: self
                .project
                .path(&self.out())
                .to_string_lossy()
                .into_owned(),
            step: step.name.clone(),
            round: self.part.round.max(1),
            iteration: self.part.iteration.max(1),
            steps: steps
                .map(|name| {
                    (
                        name.clone(),
                        newest(name).map(|done| earlier(&folder, name, done)),
                    )
                })
                .collect(),
            minutes_left: self.part.time_left.map(|left| left.as_secs().div_ceil(60)),
            study: self
                .plan()
                .study
                .as_ref()
                .map_or(Value::Null, |study| study.for_prompt(&self.project.root)),
        };
        let parts =
            ["", &step.name].map(|name| recipe.prompts.get(name).map_or("", String::as_str));
        template::render(&parts, &values)
            .map_err(|fault| format!("the recipe `{}` is broken: {fault}", recipe.name))
    }

    fn synthesis(&self, item: &str) -> String {
        let (folder, lanes) = (
            self.project.path(&self.place.folder),
            iterations::lanes(self.job, self.plan()),
        );
        let mut prompt = format!("{SYNTHESIS}\n{}\n", data("the item", item));
        for (number, lane) in (1..).zip(&lanes).filter(|(_, lane)| lane.is_completed()) {
            let words = text::cut(
                &job_pages::documents(&folder, number, lane).join("\n\n"),
                2 * QUOTED / lanes.len(),
            );
            let _ = writeln!(prompt, "\n{}", data(&format!("iteration {number}"), &words));
        }
        prompt
    }

    /// What the notebook chore needs.
    pub fn execution(&self) -> Option<Execution> {
        let trail = steps::walk(self.job, self.plan(), self.part.iteration).trail;
        let calls = || {
            trail
                .iter()
                .rev()
                .filter(|done| done.step.is_some_and(|step| step.chore.is_none()))
        };
        let issues = calls()
            .next()
            .and_then(|last| last.ending.report.extra.get("issues")?.as_array());
        Some(Execution {
            folders: calls()
                .map(|done| joined(&[&self.place.folder, &done.folder], "/"))
                .collect(),
            lane: joined(
                &[&self.place.folder, &steps::folder(self.part.iteration)],
                "/",
            ),
            accepted: steps::result(&trail).is_some(),
            claims_mends: issues.is_some_and(|issues| !issues.is_empty()),
            study: self.plan().study.as_deref()?.clone(),
        })
    }
}

fn earlier(job_folder: &Path, name: &str, done: &Done) -> Earlier {
    let folder = job_folder.join(&done.folder);
    let quoted =
        |label: &str, file: &str| data(label, &text::cut(&job_pages::read(&folder, file), QUOTED));
    let entries = std::fs::read_dir(&folder)
        .into_iter()
        .flatten()
        .flatten()
        .filter(|entry| entry.path().is_file());
    let names = entries
        .filter_map(|entry| entry.file_name().into_string().ok())
        .filter(|name| name != OUTPUT)
        .take(50);
    Earlier {
        answer: quoted(&format!("the answer of {name}"), OUTPUT),
        files: names
            .map(|file| {
                (
                    file.clone(),
                    quoted(&text::line(&file).replace('`', ""), &file),
                )
            })
            .collect::<BTreeMap<_, _>>(),
        folder: folder.to_string_lossy().into_owned(),
        result: json!(done.ending.report.extra),
        objected: done.objection.is_some(),
    }
}
