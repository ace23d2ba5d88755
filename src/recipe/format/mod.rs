//! Parses a recipe file: YAML frontmatter, then a prompt template for each step.
//!
//! A recipe that parses here is valid, so the code that runs it checks nothing again.

mod frontmatter;
mod validate;

use std::collections::BTreeMap;
use std::sync::Arc;

use self::frontmatter::Frontmatter;
use self::validate::InvalidRecipe;
use super::{MAIN_TASK, template};
use crate::base::diagnostic::Diagnostic;
use crate::base::limits::MAX_NESTING;
use crate::model::stored::{Recipe, Step};
use crate::source::design::has_runaway_brackets;

/// Starts the line above a step's prompt.
const STEP_HEADING: &str = "## step:";
const SEE_EXAMPLE: &str = "`fbatch recipes assess` prints a recipe to start from";

/// Parses and validates the recipe `name`. An error names `path` and a line of `text`.
pub fn parse(name: &str, path: &str, text: &str) -> Result<Recipe, Box<Diagnostic>> {
    let lines = text.trim_start_matches('\u{feff}').lines().collect();
    Parser { path, text, lines }.parse(name)
}

struct Parser<'a> {
    path: &'a str,
    text: &'a str,
    lines: Vec<&'a str>,
}

/// The prompt template under one step heading, or above the first.
struct PromptSection<'a> {
    /// Empty for the text that all steps share.
    step_name: &'a str,
    /// The number of the line above the template.
    heading_line: usize,
    template: String,
}

impl<'a> Parser<'a> {
    fn parse(&self, name: &str) -> Result<Recipe, Box<Diagnostic>> {
        let body_start = self.frontmatter_length()?;
        let frontmatter = self.parse_frontmatter(body_start)?;

        let mut recipe = build_recipe(name, frontmatter).map_err(|error| self.locate(error))?;
        validate::frontmatter(&recipe).map_err(|error| self.locate(error))?;

        for section in self.prompt_sections(body_start) {
            self.check_section(&recipe, &section)?;
            let step_name = section.step_name.to_owned();
            recipe.prompts.insert(step_name, section.template);
        }
        validate::prompts(&recipe).map_err(|error| self.locate(error))?;

        Ok(recipe)
    }

    /// The number of lines in the frontmatter, including both delimiters. It is 0 if there is none.
    fn frontmatter_length(&self) -> Result<usize, Box<Diagnostic>> {
        if !self.lines.first().is_some_and(|line| is_delimiter(line)) {
            return Ok(0);
        }

        match self.lines[1..].iter().position(|line| is_delimiter(line)) {
            Some(yaml_lines) => Ok(yaml_lines + 2),
            None => Err(self.error(
                1,
                "the frontmatter is not closed",
                "end it with a line of `---`",
            )),
        }
    }

    fn parse_frontmatter(&self, length: usize) -> Result<Frontmatter, Box<Diagnostic>> {
        // The opening delimiter stays, so that the YAML parser's line numbers are the file's.
        let yaml = self.lines[..length.saturating_sub(1)].join("\n") + "\n";
        if has_runaway_brackets(&yaml) {
            let message =
                format!("the frontmatter is nested beyond the limit of {MAX_NESTING} levels");
            return Err(self.error(1, &message, SEE_EXAMPLE));
        }

        match serde_yaml::from_str::<Option<Frontmatter>>(&yaml) {
            Ok(frontmatter) => Ok(frontmatter.unwrap_or_default()),
            Err(error) => {
                let line = error.location().map_or(1, |location| location.line());
                let message = error.to_string();
                let without_location = message.split(" at line ").next().unwrap_or_default();
                Err(self.error(line, without_location, SEE_EXAMPLE))
            }
        }
    }

    fn prompt_sections(&self, body_start: usize) -> Vec<PromptSection<'a>> {
        let mut sections = Vec::new();
        let mut current = PromptSection {
            step_name: "",
            heading_line: body_start,
            template: String::new(),
        };

        for (index, line) in self.lines.iter().enumerate().skip(body_start) {
            if let Some(step_name) = line.strip_prefix(STEP_HEADING) {
                sections.push(current);
                current = PromptSection {
                    step_name: step_name.trim(),
                    heading_line: index + 1,
                    template: String::new(),
                };
            } else {
                current.template.push_str(line);
                current.template.push('\n');
            }
        }

        sections.push(current);
        sections
    }

    fn check_section(
        &self,
        recipe: &Recipe,
        section: &PromptSection,
    ) -> Result<(), Box<Diagnostic>> {
        let name = section.step_name;
        let takes_prompt = name.is_empty()
            || recipe
                .named_steps()
                .iter()
                .any(|step| step.name == name && step.is_worker_call());
        if !takes_prompt || recipe.prompts.contains_key(name) {
            return Err(self.error(
                section.heading_line,
                &format!("no step `{name}` is waiting for a prompt"),
                "write one section for each name under `steps`",
            ));
        }

        template::check(&section.template).map_err(|error| {
            let line = section.heading_line + error.line;
            self.error(line, &error.message, template::HELP)
        })
    }

    /// Reports `error` on the first line that mentions its subject.
    fn locate(&self, error: InvalidRecipe) -> Box<Diagnostic> {
        let index = self
            .lines
            .iter()
            .position(|line| line.contains(&error.near));
        self.error(index.unwrap_or(0) + 1, &error.message, error.help)
    }

    fn error(&self, line: usize, message: &str, help: &str) -> Box<Diagnostic> {
        Box::new(Diagnostic::error(self.path, line, message, help).with_source(self.text))
    }
}

fn is_delimiter(line: &str) -> bool {
    line.trim_end() == "---"
}

/// The recipe that `frontmatter` describes, as yet without prompts.
fn build_recipe(name: &str, frontmatter: Frontmatter) -> Result<Recipe, InvalidRecipe> {
    let mut steps = frontmatter::into_steps(frontmatter.steps);
    let top_level_step = Step {
        schema: frontmatter.schema,
        check: frontmatter.check,
        artifacts: frontmatter.artifacts,
        expects: frontmatter.expects,
        ..Step::default()
    };

    if steps.is_empty() {
        steps.push(Arc::new(Step {
            name: MAIN_TASK.to_owned(),
            ..top_level_step
        }));
    } else if top_level_step != Step::default() {
        return Err(InvalidRecipe::new(
            "steps",
            "with `steps`, the keys `schema`, `check`, `artifacts` and `expects` belong to a step",
            "move them under the step that they are for",
        ));
    }

    Ok(Recipe {
        name: name.to_owned(),
        description: frontmatter.description,
        options: frontmatter.options.into_defaults(),
        command: frontmatter.command,
        steps,
        prompts: BTreeMap::new(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_error(text: &str, line: usize, message: &str) {
        let error = parse("x", "recipes/x.md", text).unwrap_err();

        assert_eq!(error.line, line, "{error}");
        assert!(error.message.contains(message), "{error}");
    }

    #[test]
    fn an_unknown_key_is_refused_at_every_level() {
        let top_level = "---\ndescription: x\nstepz: []\n---\nGo.";
        assert_error(top_level, 3, "unknown field `stepz`");

        let in_options = "---\noptions:\n  tries: 2\n---\nGo.";
        assert_error(in_options, 3, "unknown field `tries`");

        let in_loop = "---\nsteps:\n  - loop:\n      - nmae: a\n---\nGo.";
        assert_error(in_loop, 4, "unknown field `nmae`");
    }

    #[test]
    fn an_error_in_the_frontmatter_names_its_line() {
        assert_error("---\ndescription: x\n", 1, "not closed");
        assert_error("---\nsteps: [{name: x}, {name: x}]\n---\n", 2, "is taken");
        assert_error("---\nsteps: [{name: merge}]\n---\n", 2, "is taken");
        assert_error("---\nschema:\n  oneOf: []\n---\nGo.", 3, "`oneOf`");

        let too_many = "---\noptions:\n  iterations: 101\n---\nGo.";
        assert_error(too_many, 3, "limit of 100");

        let no_rounds = "---\nsteps:\n  - loop:\n      - name: a\n---\n## step: a\nGo.";
        assert_error(no_rounds, 3, "needs `rounds`");

        let outside = "---\nartifacts:\n  ../x: x\n---\nGo.";
        assert_error(outside, 3, "inside its folder");

        let no_schema = format!("{LOOP}        approval: ok\n---\n## step: a\nGo.");
        assert_error(&no_schema, 6, "decide nothing");
    }

    #[test]
    fn an_error_in_a_prompt_names_its_line() {
        assert_error("", 1, "has no prompt");
        assert_error("Go.\n\n{{ itme }}", 3, "`itme`");
        assert_error(&format!("{LOOP}---\n## step: b\nGo."), 7, "no step `b`");

        let one_missing = "---\nsteps:\n  - name: one\n  - name: two\n---\n## step: one\nGo.";
        assert_error(one_missing, 4, "has no prompt");

        let bad_syntax = format!("{LOOP}---\n## step: a\n\n{{% if %}}");
        assert_error(&bad_syntax, 9, "syntax error");
    }

    /// The first five lines of a recipe with a loop of one step, `a`.
    const LOOP: &str = "---\nsteps:\n  - rounds: 2\n    loop:\n      - name: a\n";

    #[test]
    fn a_bare_prompt_is_a_recipe_and_survives_the_ledger() {
        for text in [
            "Translate this: {{ item }}",
            "\u{feff}---\r\n---\r\nGo.\r\n",
        ] {
            let recipe = parse("x", "recipes/x.md", text).unwrap();
            assert!(recipe.is_single_call());

            let stored = serde_json::to_string(&recipe).unwrap();
            assert_eq!(serde_json::from_str::<Recipe>(&stored).unwrap(), recipe);
        }
    }
}
