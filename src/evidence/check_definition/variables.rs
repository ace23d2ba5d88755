//! The variables of a Makefile or a justfile, and their expansion.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

use crate::base::text::regex;

static REFERENCE: LazyLock<Regex> =
    LazyLock::new(|| regex(r"\$[({]([\w.-]+)[)}]|\{\{\s*([\w-]+)\s*\}\}"));

// Variables that name each other can double in length at every step.
const MAX_VALUE_BYTES: usize = 256 << 10;
const MAX_COPIED_BYTES: usize = 4 << 20;
const MAX_DEPTH: usize = 30;

#[derive(Default)]
struct Variable {
    value: String,
    /// The values that it may have instead, since conditions are not evaluated.
    alternatives: Vec<String>,
}

#[derive(Default)]
pub struct Variables {
    by_name: BTreeMap<String, Variable>,
    copied_bytes: Cell<usize>,
    is_cut: Cell<bool>,
}

/// Expands texts, and each variable in them only once.
pub struct Expander<'a> {
    variables: &'a Variables,
    expanded: BTreeMap<&'a str, String>,
    /// The words of the variables that it has met, each with its variable.
    pub words: BTreeSet<(String, String)>,
}

impl Variables {
    pub fn assign(&mut self, name: &str, operator: &str, text: &str, is_conditional: bool) {
        if operator == "?=" && self.by_name.contains_key(name) {
            return;
        }

        let variable = self.by_name.entry(name.to_owned()).or_default();
        let own_reference = format!("$({name})");
        let mut text = text.replace(&format!("${{{name}}}"), &own_reference);
        if operator == "+=" {
            text = format!("{own_reference} {text}");
        }

        let copies = text.matches(&own_reference).count();
        if copies * variable.value.len() > MAX_VALUE_BYTES {
            self.is_cut.set(true);
            return;
        }

        let value = text.replace(&own_reference, &variable.value);
        let replaced = std::mem::replace(&mut variable.value, value.trim().to_owned());
        let growth = variable.value.len().saturating_sub(replaced.len());
        if is_conditional && copies == 0 {
            variable.alternatives.push(replaced);
        }
        if !self.may_copy(growth) {
            self.by_name.remove(name);
        }
    }

    pub fn value(&self, name: &str) -> Option<&String> {
        self.by_name.get(name).map(|variable| &variable.value)
    }

    pub fn expander(&self) -> Expander<'_> {
        Expander {
            variables: self,
            expanded: BTreeMap::new(),
            words: BTreeSet::new(),
        }
    }

    /// Counts `bytes` against the limit for the whole file.
    pub fn may_copy(&self, bytes: usize) -> bool {
        let total = self.copied_bytes.get().saturating_add(bytes);
        self.copied_bytes.set(total);
        total <= MAX_COPIED_BYTES
    }

    /// Whether a limit left something out.
    pub fn is_cut(&self) -> bool {
        self.is_cut.get() || self.copied_bytes.get() > MAX_COPIED_BYTES
    }
}

impl Expander<'_> {
    /// Replaces the variables in `text`. One that is unknown becomes a variable of the shell.
    pub fn expand(&mut self, text: &str) -> String {
        self.expand_at(text, 0)
    }

    fn expand_at(&mut self, text: &str, depth: usize) -> String {
        let replace = |found: &Captures| {
            let name = found.get(1).or(found.get(2));
            match name.map_or("", |name| name.as_str()) {
                "MAKE" => "make".to_owned(),
                name => self
                    .value(name, depth)
                    .unwrap_or_else(|| format!("${name}")),
            }
        };
        let text = text.replace("$(shell pwd)", "$PWD");
        REFERENCE.replace_all(&text, replace).into_owned()
    }

    fn value(&mut self, name: &str, depth: usize) -> Option<String> {
        let variables = self.variables;
        let (name, variable) = variables.by_name.get_key_value(name)?;
        if depth == MAX_DEPTH {
            variables.is_cut.set(true);
            return None;
        }

        if !self.expanded.contains_key(name.as_str()) {
            if !variables.may_copy(variable.value.len()) {
                return None;
            }
            // This is what a variable finds if it leads back to itself.
            self.expanded.insert(name, format!("${name}"));

            // The value comes last, so that its expansion is the one that stays.
            for text in variable.alternatives.iter().chain([&variable.value]) {
                let words = text.split_whitespace();
                self.words
                    .extend(words.map(|word| (name.clone(), word.to_owned())));
                let expanded = self.expand_at(text, depth + 1);
                self.expanded.insert(name, expanded);
            }
        }

        let value = &self.expanded[name.as_str()];
        variables.may_copy(value.len()).then(|| value.clone())
    }
}
