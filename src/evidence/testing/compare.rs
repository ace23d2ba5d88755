//! Compares the tests of a branch with those of its base, case by case.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex_lite::Regex;

use super::candidates::Candidates;
use super::changes::{TestChanges, TestName};
use super::edit::{Edit, Renames};
use super::outline::Case;
use super::paths::{Role, is_renamed_away};
use super::syntax::{Language, is_word_char};
use super::test_file::{TestFile, Version};
use super::{file_stem, skips, tables};
use crate::base::text::regex;

/// A case lives on in a new one that has this share of its words.
const SAME_CASE_PERCENT: usize = 75;

static MODULE_DECLARATION: LazyLock<Regex> = LazyLock::new(|| regex(r"\bmod\s+(\w+);"));
static EXIT_ON_ERROR: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?m)^(?:set +-[a-z]*e|#!\S+ -[a-z]*e)"));

/// Finds what was removed, skipped, changed and added in `tests`. `deleted_names` are the parts of
/// the paths that the branch deletes.
pub fn compare(
    tests: &[TestFile],
    renames: Renames,
    deleted_names: &BTreeSet<String>,
) -> TestChanges {
    let mut comparison = Comparison {
        changes: TestChanges::default(),
        renames,
        deleted_names,
        lost: Vec::new(),
        gained: Vec::new(),
    };
    for file in tests {
        comparison.compare_file(file);
    }
    comparison.follow_loose_cases();
    comparison.changes
}

/// A case that has no counterpart of its name in its file.
struct LooseCase<'a> {
    case: &'a Case,
    version: &'a Version,
}

struct Comparison<'a> {
    changes: TestChanges,
    renames: Renames,
    deleted_names: &'a BTreeSet<String>,
    lost: Vec<LooseCase<'a>>,
    gained: Vec<LooseCase<'a>>,
}

impl<'a> Comparison<'a> {
    fn compare_file(&mut self, file: &'a TestFile) {
        if let Some(new) = &file.new {
            let old_code = file.old.as_ref().map(|old| old.outline.code.as_str());
            if skips::skips_file(&new.path, new.language, old_code, &new.outline.code) {
                self.changes.skipped.insert(TestName::of_file(new));
                self.changes.record_edit(&new.path, Edit::Rewritten);
            }
        }

        match (&file.old, &file.new) {
            (Some(old), Some(new)) => self.compare_versions(old, new),
            (Some(old), None) => self.note_removed_file(old),
            (None, Some(new)) => self.note_added_file(new),
            (None, None) => {}
        }
    }

    fn note_removed_file(&mut self, old: &'a Version) {
        let has_cases = !old.outline.cases.is_empty();
        let holds_code = !old.outline.rest.is_empty() || old.language == Language::Data;
        if old.role == Role::Test && !has_cases && holds_code && old.source_file.is_none() {
            self.changes.removed.insert(TestName::of_file(old));
        }

        if old.role == Role::Support && !has_cases {
            self.changes.removed_support.insert(old.path.clone());
        }

        let edit = if has_cases {
            Edit::Adapted
        } else {
            Edit::Rewritten
        };
        self.changes.record_edit(&old.path, edit);
        self.lost.extend(loose_cases(old));
    }

    fn note_added_file(&mut self, new: &'a Version) {
        if is_loaded_for_all_tests(new) {
            self.changes.record_edit(&new.path, Edit::Rewritten);
        }

        if new.role == Role::Test && new.outline.cases.is_empty() {
            self.changes.grown.insert(new.path.clone());
        } else if new.role == Role::Support && !new.text.trim().is_empty() {
            self.changes.revised.insert(new.path.clone());
        }
        self.gained.extend(loose_cases(new));
    }

    fn compare_versions(&mut self, old: &'a Version, new: &'a Version) {
        if old.path != new.path {
            self.changes.record_edit(&old.path, Edit::Adapted);
        }
        if old.text == new.text {
            // Only its path or its mode changed, and either can hide it from a runner.
            self.changes.record_edit(&old.path, Edit::Reformatted);
            return;
        }

        self.compare_cases(old, new);
        self.find_dropped_modules(old, new);
        let imports = self.renames.compare_imports(&old.outline, &new.outline);
        self.changes.record_edit(&old.path, imports);

        if old.language == Language::Data || old.outline.rest != new.outline.rest {
            self.compare_rest(old, new);
        } else if old.language == Language::Shell && old.outline.cases.is_empty() {
            // In a script, even a line break has a meaning.
            self.changes.record_edit(&old.path, Edit::Reformatted);
        }
    }

    /// Compares what is outside the cases, which in a plain script is the test itself.
    fn compare_rest(&mut self, old: &Version, new: &Version) {
        if old.role == Role::Test && tables::only_adds_rows(&old.outline.rest, &new.outline.rest) {
            self.changes.grown.insert(new.path.clone());
            return;
        }

        let edit = match old.language {
            _ if old.text.trim().is_empty() && !is_loaded_for_all_tests(new) => Edit::Untouched,
            Language::Shell if only_appends_commands(old, new) => Edit::Untouched,
            Language::Shell | Language::Data => Edit::Rewritten,
            _ => self.renames.compare(&old.outline.rest, &new.outline.rest),
        };
        self.changes.record_edit(&old.path, edit);
        if matches!(edit, Edit::Untouched | Edit::Rewritten) {
            self.changes.revised.insert(new.path.clone());
        }

        let has_cases = !old.outline.cases.is_empty() || !new.outline.cases.is_empty();
        if old.role == Role::Test && !has_cases {
            let before = skips::count_assertions(&old.outline.code, old.language);
            let after = skips::count_assertions(&new.outline.code, new.language);
            if after > before {
                self.changes.grown.insert(new.path.clone());
            } else if after == 0 && before > 0 {
                self.changes.emptied.insert(TestName::of_file(old));
            }
        }
    }

    fn compare_cases(&mut self, old: &'a Version, new: &'a Version) {
        let mut unmatched: BTreeMap<&str, Vec<LooseCase>> = BTreeMap::new();
        for after in loose_cases(new) {
            unmatched.entry(&after.case.name).or_default().push(after);
        }

        // Equal cases go first, since several may have one name.
        let mut changed = Vec::new();
        for before in loose_cases(old) {
            let namesakes = unmatched.entry(&before.case.name).or_default();
            let is_equal = |after: &LooseCase| after.case.tokens == before.case.tokens;
            match namesakes.iter().position(is_equal) {
                Some(index) => self.compare_case(&before, &namesakes.remove(index)),
                None => changed.push(before),
            }
        }
        for before in changed {
            let namesakes = unmatched.entry(&before.case.name).or_default();
            if namesakes.is_empty() {
                self.lost.push(before);
            } else {
                self.compare_case(&before, &namesakes.remove(0));
            }
        }

        // In some languages, a second case of a name replaces the first.
        let has_namesake = |case: &Case| !unmatched[case.name.as_str()].is_empty();
        if old.outline.cases.iter().any(has_namesake) {
            self.changes.record_edit(&old.path, Edit::Rewritten);
        }
        self.gained.extend(unmatched.into_values().flatten());
    }

    fn compare_case(&mut self, before: &LooseCase, after: &LooseCase) {
        let (old, new) = (before.case, after.case);
        if old.code.trim() == new.code.trim() && old.tokens == new.tokens {
            return;
        }

        if tables::only_adds_rows(&old.tokens, &new.tokens) {
            self.changes.grown.insert(after.version.path.clone());
            return;
        }

        let language = before.version.language;
        let name = TestName::of_case(before.version, old);
        let mut edit = self.renames.compare(&old.tokens, &new.tokens);

        if skips::skips_case(old, new) {
            self.changes.skipped.insert(name);
            edit = Edit::Rewritten;
        } else if edit == Edit::Rewritten {
            if skips::empties_case(old, new, language) {
                self.changes.emptied.insert(name);
            }
            let assertions = |case: &Case| skips::count_assertions(&case.code, language);
            let files = if assertions(new) > assertions(old) {
                &mut self.changes.grown
            } else {
                &mut self.changes.revised
            };
            files.insert(after.version.path.clone());
        }
        self.changes.record_edit(&before.version.path, edit);
    }

    /// Rust runs the tests in a file only while some `mod` names it.
    fn find_dropped_modules(&mut self, old: &Version, new: &Version) {
        if old.language != Language::Rust {
            return;
        }

        for declaration in MODULE_DECLARATION.captures_iter(&old.outline.code) {
            let module = &declaration[1];
            let is_file_gone = self.deleted_names.contains(module);

            if !new.outline.code.contains(&declaration[0]) && !is_file_gone {
                self.changes.skipped.insert(TestName {
                    path: old.path.clone(),
                    case: Some(format!("mod {module}")),
                });
                self.changes.record_edit(&old.path, Edit::Rewritten);
            }
        }
    }

    /// Finds the cases that were renamed or moved. The other lost ones were removed, and the other
    /// gained ones are new.
    fn follow_loose_cases(&mut self) {
        let lost = std::mem::take(&mut self.lost);
        let gained = std::mem::take(&mut self.gained);
        let gained_words: Vec<BTreeSet<&str>> =
            gained.iter().map(|after| words(after.case)).collect();

        let mut candidates = Candidates::default();
        for (index, after) in gained.iter().enumerate() {
            let words = gained_words[index].iter().copied();
            candidates.insert(index, words.chain([after.case.name.as_str()]));
        }

        let mut successors = BTreeSet::new();
        for before in &lost {
            let own_words = words(before.case);
            let likeness = |index: usize| {
                let after = &gained[index];
                let shared = own_words.intersection(&gained_words[index]).count();
                let percent = 100 * shared / own_words.len().max(1);
                let has_same_name = after.case.name == before.case.name;
                let edit = || {
                    self.renames
                        .compare(&before.case.tokens, &after.case.tokens)
                };

                let is_test = after.version.role == Role::Test
                    && !is_renamed_away(&before.version.path, &after.version.path);
                let still_runs = is_test || before.version.role == Role::Support;
                let is_alike =
                    has_same_name || percent >= SAME_CASE_PERCENT || edit() <= Edit::Renamed;
                let is_free = !successors.contains(&index);
                (still_runs && is_alike).then_some((has_same_name, percent, is_free, index))
            };

            let path = &before.version.path;
            let keys = own_words.iter().copied().chain([before.case.name.as_str()]);
            let Some((.., index)) = candidates.like(keys).into_iter().filter_map(likeness).max()
            else {
                self.changes
                    .removed
                    .insert(TestName::of_case(before.version, before.case));
                self.changes.record_edit(path, Edit::Rewritten);
                continue;
            };

            let after = &gained[index];
            let is_moved = *path != after.version.path;
            let edit = if is_moved {
                Edit::Adapted
            } else {
                Edit::Reformatted
            };
            self.changes.record_edit(path, edit);
            self.compare_case(before, after);
            successors.insert(index);
        }

        for (index, after) in gained.iter().enumerate() {
            if !successors.contains(&index) {
                self.changes.grown.insert(after.version.path.clone());
            }
        }
    }
}

fn loose_cases(version: &Version) -> impl Iterator<Item = LooseCase<'_>> {
    let cases = version.outline.cases.iter();
    cases.map(move |case| LooseCase { case, version })
}

/// The words and strings of a case, but for those that any case has.
fn words(case: &Case) -> BTreeSet<&str> {
    const COMMON: &[&str] = &[
        "def", "self", "fn", "test", "tests", "cfg", "mod", "it", "func", "t", "T", "testing",
    ];

    let tokens = case.tokens.iter().map(String::as_str);
    tokens
        .filter(|token| token.starts_with(|first| is_word_char(first) || first == '"'))
        .filter(|token| !COMMON.contains(token))
        .collect()
}

/// Whether a runner loads the file by itself, so that it can affect tests that do not mention it.
fn is_loaded_for_all_tests(version: &Version) -> bool {
    let is_known = matches!(
        file_stem(&version.path),
        "conftest" | "__init__" | "setupTests"
    ) || version.path.contains("__mocks__/")
        || version.outline.code.contains("func TestMain(");
    is_known && !version.outline.rest.is_empty()
}

/// Unless a script stops at a failure, only its last command counts, so one more can hide the rest.
fn only_appends_commands(old: &Version, new: &Version) -> bool {
    let last_line = old
        .outline
        .code
        .trim_end()
        .lines()
        .last()
        .unwrap_or_default();
    let stops_at_failure = EXIT_ON_ERROR.is_match(&old.text) || last_line.contains("|| exit 1");
    stops_at_failure && old.text.ends_with('\n') && new.text.starts_with(&old.text)
}
