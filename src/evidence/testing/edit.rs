//! Says how far an edit to a test goes.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex_lite::Regex;

use super::outline::Outline;
use super::syntax::{Language, Source, is_word_char};
use super::{ChangedFile, file_stem};
use crate::base::text::regex;

/// A line that defines a name, which is the group that matched.
static DEFINITION: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?x)
            \b(?:def|fn|fun|func|function|class|struct|enum|trait|type|interface|const|mod)\s+(\w+)
          | ^func\s*\([^)]*\)\s*(\w+) | ^(\w+)\s*=[^=]
          | ^\s*(?:public|private|protected|static|void|int|bool|double)\b[^=(]*?(\w+)\(
        ",
    )
});

/// The name of a function whose arguments say what a test accepts.
static ASSERTION_CALL: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?x) (?i:assert|expect|should|refute|approx|almost|within|equal|raises|throws|close_?to|(?:is|all)close)
          | ^to[A-Z] | Containing$ | ^(?:eq|is|ok|be|match|require|t|oneOf|anyOf|isIn)$ | ^(?:REQUIRE|CHECK)",
    )
});

/// A bracket after one of these opens a value, and not a call.
const OPERATOR_WORDS: &[&str] = &["in", "not", "and", "or", "is", "if", "return"];

/// Stands for both the old and the new name of something that was renamed.
const RENAMED: &str = "<renamed>";

/// What became of the tests that the base has, from the least to the most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Edit {
    /// They are as they were, though others may have joined them.
    #[default]
    Untouched,
    Reformatted,
    /// They use the new names of things that the branch renamed.
    Renamed,
    /// They were moved, or their imports or the number of their arguments changed.
    Adapted,
    Rewritten,
}

/// The names whose definitions a branch takes out of its code, and those that it brings in.
pub struct Renames {
    old_names: BTreeSet<String>,
    new_names: BTreeSet<String>,
}

impl Renames {
    pub fn of(code_files: &[ChangedFile]) -> Self {
        let mut old = BTreeSet::new();
        let mut new = BTreeSet::new();
        for file in code_files {
            old.extend(defined_names(&file.path, &file.old, &file.new));
            new.extend(defined_names(&file.path, &file.new, &file.old));
        }

        Self {
            old_names: &old - &new,
            new_names: &new - &old,
        }
    }

    /// Compares two versions of a piece of a test, whose text differs.
    pub fn compare(&self, old: &[String], new: &[String]) -> Edit {
        if old == new {
            return Edit::Reformatted;
        }

        let old = mask(old, &self.old_names);
        let new = mask(new, &self.new_names);
        if old == new {
            Edit::Renamed
        } else if only_adds_arguments(&old, &new) || only_adds_arguments(&new, &old) {
            Edit::Adapted
        } else {
            Edit::Rewritten
        }
    }

    /// Compares the imports of two versions of a file. More imports leave the old cases untouched,
    /// unless they bind a name that those use.
    pub fn compare_imports(&self, old: &Outline, new: &Outline) -> Edit {
        let count =
            |imports: &[String], word: &str| imports.iter().filter(|own| *own == word).count();
        let used: BTreeSet<&String> = old.cases.iter().flat_map(|case| &case.tokens).collect();
        let is_rebound = used
            .into_iter()
            .filter(|token| token.starts_with(is_word_char) && !self.old_names.contains(*token))
            .filter(|word| !matches!(word.as_str(), "import" | "from" | "use" | "as" | "const"))
            .any(|word| count(&new.imports, word) > count(&old.imports, word));

        let lost: Vec<&String> = old
            .imports
            .iter()
            .filter(|token| token.starts_with(|first| is_word_char(first) || first == '"'))
            .filter(|token| !new.imports.contains(token))
            .collect();

        if is_rebound || lost.iter().any(|token| !self.old_names.contains(*token)) {
            Edit::Adapted
        } else if lost.is_empty() {
            Edit::Untouched
        } else {
            Edit::Renamed
        }
    }
}

/// The names that one version of a source file defines in lines that the `other` lacks, and its own
/// name as a module.
fn defined_names(path: &str, text: &Option<String>, other: &Option<String>) -> Vec<String> {
    let language = Language::of(path);
    if text.is_none() || matches!(language, Language::Data | Language::Shell) {
        return Vec::new();
    }

    let code = |text: &Option<String>| Source::new(text.as_deref().unwrap_or(""), language).code;
    let other_code = code(other);
    let other_lines: BTreeSet<&str> = other_code.lines().collect();
    code(text)
        .lines()
        .filter(|line| !other_lines.contains(line))
        .filter_map(|line| DEFINITION.captures(line)?.iter().skip(1).flatten().next())
        .map(|name| name.as_str())
        .chain([file_stem(path)])
        .map(str::to_owned)
        .collect()
}

fn mask<'a>(tokens: &'a [String], names: &BTreeSet<String>) -> Vec<&'a str> {
    tokens
        .iter()
        .map(|token| {
            if names.contains(token) {
                RENAMED
            } else {
                token
            }
        })
        .collect()
}

/// Whether `longer` is `shorter` with more arguments or fields. Those of an assertion do not count,
/// and nor do the elements of a list, which is as likely to be the expected value.
fn only_adds_arguments(shorter: &[&str], longer: &[&str]) -> bool {
    // For each open bracket, whether it may gain arguments.
    let mut open_brackets = Vec::new();
    let mut matched = 0;
    let mut at = 0;

    while let Some(&token) = longer.get(at) {
        if shorter.get(matched) == Some(&token) {
            match token {
                "[" => open_brackets.push(false),
                "(" | "{" => {
                    let in_call = open_brackets.last() == Some(&true);
                    open_brackets
                        .push(opens_plain_call(&longer[..at]).unwrap_or(in_call && token == "{"));
                }
                ")" | "]" | "}" => drop(open_brackets.pop()),
                _ => {}
            }
            matched += 1;
            at += 1;
            continue;
        }

        let starts_argument = token == "," || (at > 0 && matches!(longer[at - 1], "," | "("));
        let length = argument_length(&longer[at..]);
        if !starts_argument || length == 0 || open_brackets.last() != Some(&true) {
            return false;
        }
        at += length;
    }
    matched == shorter.len()
}

/// Whether a bracket after `before` calls or constructs something that is no assertion. `None` if
/// it follows no name.
fn opens_plain_call(before: &[&str]) -> Option<bool> {
    let (receiver, name) = match *before {
        // Generic arguments hide the name.
        [.., ">"] => return Some(true),
        [.., receiver, ".", name] => (receiver, name),
        [.., name, "!"] | [.., name] => ("", name),
        [] => return None,
    };

    let is_name =
        name == RENAMED || (name.starts_with(is_word_char) && !OPERATOR_WORDS.contains(&name));
    is_name.then(|| !ASSERTION_CALL.is_match(name) && !ASSERTION_CALL.is_match(receiver))
}

/// The length of the first argument in `tokens`, with the comma before it or else the one after it.
fn argument_length(tokens: &[&str]) -> usize {
    let has_leading_comma = tokens.first() == Some(&",");
    let mut depth = 0;

    for (at, &token) in tokens
        .iter()
        .enumerate()
        .skip(usize::from(has_leading_comma))
    {
        match token {
            "(" | "[" | "{" => depth += 1,
            ")" | "]" | "}" if depth == 0 => return at,
            ")" | "]" | "}" => depth -= 1,
            "," if depth == 0 => return at + usize::from(!has_leading_comma),
            _ => {}
        }
    }
    0
}
