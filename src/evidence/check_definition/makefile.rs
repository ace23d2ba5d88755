//! Reads as much of a Makefile or a justfile as says what a target runs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex_lite::Regex;

use super::shell;
use super::variables::Variables;
use crate::base::text::regex;

static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"^((?:(?:export|override|set)\s+)*)([\w.-]+)\s*((?:[:?+!]|::)?=)\s*(.*)")
});

/// A target that is compiled or generated code.
static CODE_FILE: LazyLock<Regex> =
    LazyLock::new(|| regex(r"\.(?:o|obj|a|so|dylib|dll|class|jar|[ch](?:pp)?|cc|go|rs|js|py)$"));

/// Variables that affect every recipe.
const GLOBAL_VARIABLES: &[&str] = &[
    "SHELL",
    ".SHELLFLAGS",
    "MAKEFLAGS",
    "shell",
    "PATH",
    "PYTEST_ADDOPTS",
    "GOFLAGS",
    "NODE_OPTIONS",
];

/// Variables that a check has in its environment, so that make exports them unasked.
const INHERITED_VARIABLES: &[&str] = &["PATH", "PYTHONPATH"];

/// Targets that affect every recipe by being there.
const GLOBAL_TARGETS: &[&str] = &[".IGNORE", ".ONESHELL"];

#[derive(Default)]
struct Rule {
    prerequisites: Vec<String>,
    recipe: Vec<String>,
}

#[derive(Default)]
pub struct Makefile {
    rules: BTreeMap<String, Rule>,
    variables: Variables,
    exported: BTreeSet<String>,
    first_target: Option<String>,
    pub includes: Vec<String>,
}

/// What some targets do.
#[derive(Default)]
pub struct Plan {
    /// The file that make starts from.
    pub path: String,
    /// The lines of each target that runs something, other than to build a file.
    recipes: BTreeMap<String, Vec<String>>,
    /// The words of the variables that those lines use, each with its variable.
    values: BTreeSet<(String, String)>,
    global_targets: Vec<&'static str>,
    /// The same lines, with their variables expanded.
    pub commands: Vec<String>,
    /// The variables that those commands inherit, as `NAME=value`.
    pub exports: Vec<String>,
    /// Whether a limit left something out.
    pub is_cut: bool,
}

impl Makefile {
    /// Adds the rules and variables in `text`.
    pub fn read(&mut self, text: &str) {
        let mut targets: Vec<String> = Vec::new();
        let mut open_conditions: usize = 0;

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
                let value = found[4].trim_matches(['"', '\'']);
                self.variables
                    .assign(&found[2], &found[3], value, open_conditions > 0);
                if found[1].contains("export") || INHERITED_VARIABLES.contains(&&found[2]) {
                    self.exported.insert(found[2].to_owned());
                }
                targets.clear();
            } else if matches!(keyword, "ifeq" | "ifneq" | "ifdef" | "ifndef") {
                open_conditions += 1;
            } else if keyword == "endif" {
                open_conditions = open_conditions.saturating_sub(1);
            } else if keyword == "export" {
                self.exported
                    .extend(rest.split_whitespace().map(str::to_owned));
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
            let default = self.variables.value(".DEFAULT_GOAL");
            pending.extend(default.or(self.first_target.as_ref()).cloned());
        }

        // Only the variables of recipes count as a part of the check.
        let mut in_recipes = self.variables.expander();
        let mut elsewhere = self.variables.expander();
        let mut prerequisites = |rule: &Rule| -> Vec<String> {
            let names = elsewhere.expand(&rule.prerequisites.join(" "));
            names.split_whitespace().map(str::to_owned).collect()
        };

        let mut tasks = BTreeSet::from_iter(pending.clone());
        tasks.extend(
            self.rules
                .get(".PHONY")
                .into_iter()
                .flat_map(&mut prerequisites),
        );

        let mut plan = Plan::default();
        let mut seen = BTreeSet::new();
        while let Some(target) = pending.pop() {
            let Some(rule) = self.rules.get(&target) else {
                continue;
            };
            if !seen.insert(target.clone()) {
                continue;
            }
            pending.extend(prerequisites(rule));

            let mut recipe = rule.recipe.clone();
            recipe.retain(|line| tasks.contains(&target) || !builds_file(&target, line));
            for line in &recipe {
                let command = in_recipes.expand(line);
                let command = command.trim_start_matches(['@', '-', '+']);
                plan.commands.push(command.replace("$$", "$"));
            }
            if !recipe.is_empty() {
                plan.recipes.insert(target, recipe);
            }
        }

        for name in &self.exported {
            let value = elsewhere.expand(&format!("$({name})"));
            plan.exports
                .push(format!("{name}={}", value.replace("$$", "$")));
        }
        for name in GLOBAL_VARIABLES {
            in_recipes.expand(&format!("$({name})"));
        }
        plan.values = in_recipes.words;
        plan.is_cut = self.variables.is_cut();

        let global_targets = GLOBAL_TARGETS.iter().copied();
        plan.global_targets = global_targets
            .filter(|name| self.rules.contains_key(*name))
            .collect();
        plan
    }

    fn add_rule(&mut self, names: &str, after: &str) -> Vec<String> {
        let (prerequisites, inline_recipe) = after.split_once(';').unwrap_or((after, ""));
        let names = self
            .variables
            .expander()
            .expand(names.trim_start_matches('@'));
        let targets: Vec<String> = names.split_whitespace().map(str::to_owned).collect();

        if !self.variables.may_copy(targets.len() * prerequisites.len()) {
            return Vec::new();
        }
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
        if !self.variables.may_copy(targets.len() * line.len()) {
            return;
        }
        for target in targets {
            let rule = self.rules.entry(target.clone()).or_default();
            rule.recipe
                .push(line.split_whitespace().collect::<Vec<_>>().join(" "));
        }
    }
}

impl Plan {
    /// Whether `new` does all that this plan does, in the same way. It may have further targets, and
    /// its lists may have further files.
    pub fn is_kept_by(&self, new: &Self) -> bool {
        let lists: BTreeSet<&String> = self.values.iter().map(|(name, _)| name).collect();
        let used: BTreeSet<&str> = self
            .recipes
            .values()
            .flatten()
            .flat_map(|line| line.split(['$', '(', ')', '{', '}', ' ', ':']))
            .chain(GLOBAL_VARIABLES.iter().copied())
            .collect();

        let extends_list = |(name, word): &(String, String)| {
            let is_file = word.contains(['.', '/', '_']) && !word.starts_with('-');
            if lists.contains(name) {
                is_file && !GLOBAL_VARIABLES.contains(&name.as_str())
            } else {
                !used.contains(name.as_str())
            }
        };

        self.recipes
            .iter()
            .all(|(target, recipe)| new.recipes.get(target) == Some(recipe))
            && self.recipes.is_empty() == new.recipes.is_empty()
            && self.global_targets == new.global_targets
            && self.values.is_subset(&new.values)
            && new.values.difference(&self.values).all(extends_list)
            && self.programs().is_subset(&new.programs())
            && !new.is_cut
    }

    fn programs(&self) -> BTreeSet<String> {
        let commands = self.commands.iter().flat_map(|line| shell::commands(line));
        commands
            .filter_map(|command| command.words.into_iter().find(|word| !word.contains('=')))
            .collect()
    }
}

/// Whether a line of a recipe does nothing but build `target`. How a program is compiled is part of
/// the code, and not of the check.
fn builds_file(target: &str, line: &str) -> bool {
    let words: Vec<&str> = line.split(' ').collect();
    let names_output = words
        .windows(2)
        .any(|pair| pair == ["-o", "$@"] || pair == ["-o", target]);
    CODE_FILE.is_match(target) || (names_output && !line.contains([';', '&', '|']))
}
