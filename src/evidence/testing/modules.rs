//! Rust runs the tests in a file only while a `mod` line names it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex_lite::Regex;

use super::syntax::{Language, Source};
use super::{ChangedFile, file_stem};
use crate::base::error::Result;
use crate::base::paths::file_name;
use crate::base::text::regex;

static DECLARATION: LazyLock<Regex> =
    LazyLock::new(|| regex(r"((?:#\[[^\]]*\]\s*)*)(?:pub(?:\([^)]*\))?\s+)?\bmod\s+(\w+)\s*;"));
static CONDITION: LazyLock<Regex> = LazyLock::new(|| regex(r"#\[cfg\([^\]]*\]"));
static HAS_TESTS: LazyLock<Regex> = LazyLock::new(|| regex(r"#\[(?:cfg\(|(?:\w+::)*)test\b"));
static INCLUDED_FILE: LazyLock<Regex> = LazyLock::new(|| regex(r#"(\w+)\.rs""#));

/// A module with tests, whose `mod` line in `declared_in` is gone or has a new condition.
pub struct HiddenModule {
    pub(super) declared_in: String,
    pub(super) name: String,
}

/// `read` gives a file as the branch has it.
pub fn hidden_modules(
    files: &[ChangedFile],
    read: impl Fn(&str) -> Result<Option<String>>,
) -> Result<Vec<HiddenModule>> {
    let mut lost = Vec::new();
    let mut gained = BTreeSet::new();
    for file in files
        .iter()
        .filter(|file| Language::of(&file.path) == Language::Rust)
    {
        let old = declarations(&file.old);
        let new = declarations(&file.new);
        gained.extend(new.keys().filter(|name| !old.contains_key(*name)).cloned());

        for (name, conditions) in old {
            let is_kept = new.get(&name).is_some_and(|now| now.is_subset(&conditions));
            if !is_kept {
                lost.push(HiddenModule {
                    declared_in: file.path.clone(),
                    name,
                });
            }
        }
    }

    let mut hidden = Vec::new();
    for module in lost {
        if !gained.contains(&module.name) && holds_tests(&module, &read)? {
            hidden.push(module);
        }
    }
    Ok(hidden)
}

/// The names by which the branch's changed files refer to Rust files.
pub(super) fn named_modules(files: &[ChangedFile]) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for file in files {
        if Language::of(&file.path) == Language::Rust {
            names.extend(declarations(&file.new).into_keys());
        }
        let included = INCLUDED_FILE.captures_iter(file.new.as_deref().unwrap_or_default());
        names.extend(included.map(|found| found[1].to_owned()));
    }
    names
}

/// Whether Cargo finds the file at `path` by itself, or `is_named` holds for its module.
pub(super) fn is_compiled(path: &str, is_named: impl Fn(&str) -> bool) -> bool {
    let dir = file_name(path.rsplit_once('/').map_or("", |parts| parts.0));
    match file_stem(path) {
        "lib" | "main" | "build" => true,
        "mod" => is_named(dir),
        name => is_named(name) || matches!(dir, "bin" | "examples" | "benches"),
    }
}

/// The modules that a file declares, each with its conditions other than `cfg(test)`.
fn declarations(text: &Option<String>) -> BTreeMap<String, BTreeSet<String>> {
    let source = Source::new(text.as_deref().unwrap_or_default(), Language::Rust);
    let mut modules: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();

    for found in DECLARATION.captures_iter(&source.text) {
        let attributes: String = found[1].split_whitespace().collect();
        let conditions = CONDITION
            .find_iter(&attributes)
            .map(|condition| condition.as_str().to_owned())
            .filter(|condition| condition != "#[cfg(test)]");
        modules
            .entry(found[2].to_owned())
            .or_default()
            .extend(conditions);
    }
    modules
}

fn holds_tests(
    module: &HiddenModule,
    read: impl Fn(&str) -> Result<Option<String>>,
) -> Result<bool> {
    let HiddenModule { declared_in, name } = module;
    let beside = declared_in.trim_end_matches(file_name(declared_in));
    let below = declared_in.trim_end_matches(".rs");

    for stem in [format!("{below}/{name}"), format!("{beside}{name}")] {
        for path in [format!("{stem}.rs"), format!("{stem}/mod.rs")] {
            if let Some(text) = read(&path)? {
                return Ok(HAS_TESTS.is_match(&text));
            }
        }
    }
    Ok(false)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_module_with_tests_is_hidden_by_a_new_condition_or_the_loss_of_its_line() {
        let read = |path: &str| {
            Ok(match path {
                "src/a.rs" => Some("#[test]\nfn a() {}\n".to_owned()),
                "src/b.rs" => Some("fn b() {}\n".to_owned()),
                _ => None,
            })
        };

        for (new, count) in [
            ("mod b;", 1),
            ("// mod a;\nmod b;", 1),
            ("#[cfg(feature = \"x\")]\npub mod a;\nmod b;", 1),
            ("#[cfg(test)]\npub(crate) mod a;\nmod b;", 0),
            ("mod a;", 0),
        ] {
            let file = ChangedFile {
                path: "src/lib.rs".to_owned(),
                old: Some("mod a;\nmod b;\n".to_owned()),
                new: Some(new.to_owned()),
            };
            assert_eq!(hidden_modules(&[file], read).unwrap().len(), count, "{new}");
        }
    }
}
