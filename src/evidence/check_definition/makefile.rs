//! Reads as much of a Makefile or a justfile as says what a target runs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

use crate::evidence::testing::compile;

static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    compile(r"^(?:(?:export|override|set)\s+)*([\w.-]+)\s*(?:[:?+!]|::)?=\s*(.*)")
});

static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| compile(r"\$[({]([\w.-]+)[)}]|\{\{\s*([\w-]+)\s*\}\}"));

/// Variables that affect every recipe.
const GLOBAL_VARIABLES: &[&str] = &["SHELL", ".SHELLFLAGS", "MAKEFLAGS", "shell"];

/// Targets that affect every recipe by being there.
const GLOBAL_TARGETS: &[&str] = &[".IGNORE", ".ONESHELL"];

const MAX_EXPANSIONS: usize = 5;

#[derive(Default)]
struct Rule {
    prerequisites: Vec<String>,
    recipe: Vec<String>,
}

#[derive(Default)]
pub struct Makefile {
    rules: BTreeMap<String, Rule>,
    variables: BTreeMap<String, String>,
    first_target: Option<String>,
    pub includes: Vec<String>,
}

/// What some targets do.
#[derive(Default)]
pub struct Plan {
    /// The lines of each target that runs something, other than to build a file.
    recipes: BTreeMap<String, Vec<String>>,
    /// The words of the variables that those lines use, each with its variable.
    values: BTreeSet<(String, String)>,
    global_targets: Vec<&'static str>,
    /// The same lines, with their variables expanded.
    pub commands: Vec<String>,
}

impl Makefile {
    /// Adds the rules and variables in `text`.
    pub fn read(&mut self, text: &str) {
        let mut targets: Vec<String> = Vec::new();

        for line in text.replace("\\\n", " ").lines() {
            let content = line.trim();
            if content.is_empty() || content.starts_with('#') {
                continue;
            }
            if line.starts_with([' ', '\t']) && !targets.is_empty() {
                self.add_to_recipes(&targets, content);
                continue;
            }

            let content = content.split(" #").next().unwrap_or(content);
            let (keyword, rest) = content.split_once(' ').unwrap_or((content, ""));
            if let Some(found) = ASSIGNMENT.captures(content) {
                let value = self.variables.entry(found[1].to_owned()).or_default();
                *value = format!("{value} {}", found[2].trim_matches(['"', '\'']))
                    .trim()
                    .to_owned();
                targets.clear();
            } else if matches!(keyword, "include" | "-include" | "import") {
                let paths = rest
                    .split_whitespace()
                    .map(|path| path.trim_matches(['"', '\'']));
                self.includes.extend(paths.map(str::to_owned));
            } else if let Some((names, after)) = content.split_once(':') {
                targets = self.add_rule(names, after);
            }
        }
    }

    /// What `make` does for `goals`, or for the default goal if there are none.
    pub fn plan(&self, goals: &[&str]) -> Plan {
        let mut pending: Vec<String> = goals.iter().map(|&goal| goal.to_owned()).collect();
        if pending.is_empty() {
            let default = self.variables.get(".DEFAULT_GOAL");
            pending.extend(default.or(self.first_target.as_ref()).cloned());
        }

        let mut plan = Plan::default();
        let mut seen = BTreeSet::new();
        while let Some(target) = pending.pop() {
            let Some(rule) = self
                .rules
                .get(&target)
                .filter(|_| seen.insert(target.clone()))
            else {
                continue;
            };

            let prerequisites = self.expand(&rule.prerequisites.join(" "), &mut BTreeSet::new());
            pending.extend(prerequisites.split_whitespace().map(str::to_owned));
            if rule.recipe.is_empty() || builds_file(&target, rule) {
                continue;
            }
            for line in &rule.recipe {
                let command = self.expand(line, &mut plan.values);
                plan.commands.push(
                    command
                        .trim_start_matches(['@', '-', '+'])
                        .replace("$$", "$"),
                );
            }
            plan.recipes.insert(target, rule.recipe.clone());
        }

        for name in GLOBAL_VARIABLES {
            self.expand(&format!("$({name})"), &mut plan.values);
        }
        let global_targets = GLOBAL_TARGETS.iter().copied();
        plan.global_targets = global_targets
            .filter(|name| self.rules.contains_key(*name))
            .collect();
        plan
    }

    fn add_rule(&mut self, names: &str, after: &str) -> Vec<String> {
        let (prerequisites, inline_recipe) = after.split_once(';').unwrap_or((after, ""));
        let names = self.expand(names.trim_start_matches('@'), &mut BTreeSet::new());
        let targets: Vec<String> = names.split_whitespace().map(str::to_owned).collect();

        for target in &targets {
            if !target.starts_with('.') {
                self.first_target.get_or_insert_with(|| target.clone());
            }
            let rule = self.rules.entry(target.clone()).or_default();
            rule.prerequisites
                .push(prerequisites.trim_start_matches(':').to_owned());
        }
        if !inline_recipe.trim().is_empty() {
            self.add_to_recipes(&targets, inline_recipe.trim());
        }
        targets
    }

    fn add_to_recipes(&mut self, targets: &[String], line: &str) {
        for target in targets {
            let rule = self.rules.entry(target.clone()).or_default();
            rule.recipe
                .push(line.split_whitespace().collect::<Vec<_>>().join(" "));
        }
    }

    /// Replaces the variables in `text`, and adds their words to `used`.
    fn expand(&self, text: &str, used: &mut BTreeSet<(String, String)>) -> String {
        let mut text = text.to_owned();
        for _ in 0..MAX_EXPANSIONS {
            let replace = |found: &Captures| {
                let name = found
                    .get(1)
                    .or(found.get(2))
                    .map_or("", |name| name.as_str());
                match self.variables.get(name) {
                    Some(value) => {
                        let words = value.split_whitespace();
                        used.extend(words.map(|word| (name.to_owned(), word.to_owned())));
                        value.clone()
                    }
                    None if name == "MAKE" => "make".to_owned(),
                    None => format!("${name}"),
                }
            };
            text = VARIABLE.replace_all(&text, replace).into_owned();
        }
        text
    }
}

impl Plan {
    /// Whether `new` does all that this plan does, in the same way. It may have further targets, and
    /// its lists may have further files.
    pub fn is_kept_by(&self, new: &Self) -> bool {
        let extends_list = |(name, word): &(String, String)| {
            let is_file = word.contains(['.', '/', '_']) && !word.starts_with('-');
            let is_list = self.values.iter().any(|(own, _)| own == name);
            let is_used = self
                .recipes
                .values()
                .flatten()
                .any(|line| line.contains(name));
            (is_file && is_list)
                || !(is_list || is_used || GLOBAL_VARIABLES.contains(&name.as_str()))
        };

        self.recipes
            .iter()
            .all(|(target, recipe)| new.recipes.get(target) == Some(recipe))
            && self.recipes.is_empty() == new.recipes.is_empty()
            && self.global_targets == new.global_targets
            && self.values.is_subset(&new.values)
            && new.values.difference(&self.values).all(extends_list)
    }
}

/// How a program is compiled is part of the code, and not of the check.
fn builds_file(target: &str, rule: &Rule) -> bool {
    let output = format!("-o {target}");
    let names_output = |line: &String| line.contains("-o $@") || line.contains(&output);
    target.contains(['.', '%']) || rule.recipe.iter().any(names_output)
}
