//! Finds the cases in a test file. Blocks are told by their indentation, which serves for every
//! language.

use std::ops::Range;
use std::sync::LazyLock;

use regex_lite::Regex;

use super::syntax::{Language, Source};
use crate::base::text::regex;

/// The first line of a case that is named by an identifier, which is the group that matched.
static NAMED_CASE: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?x)^(?:
            (?:(?:async|public|static)\s+)*(?:def|func|function|void)\s+(test\w*)
          | func\s+(?:\([^)]*\)\s*)?((?:Test|Example|Fuzz)\w*)\(
          | (test\w+)\s*\(\)\s*(?:\{|$)
          | (?:TEST|TEST_[FP]|TYPED_TEST|START_TEST|BOOST_AUTO_TEST_CASE)\s*\((?:\w+,\s*)?(\w+)
        )",
    )
});

/// The first line of a case that is named by a string.
static TITLED_CASE: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r#"(?x)^(?:
            (?:[xf]?it|x?test|specify|x?scenario|@test|TEST_CASE|SCENARIO|Deno\.test)
            (?:\.(?:only|skip|todo|each|for|concurrent|serial|failing|fails|fixme|skipIf|runIf))*
            (?:\(|\s*")
        )"#,
    )
});

/// An annotation that makes a case of the function below it.
static TEST_ANNOTATION: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?x) \#\[(?:\w+::)*(?:test|rstest|test_case|Test)\b | @(?:Parameterized|Repeated)?Test\b
          | \[(?:Fact|Theory|Test|TestCase|TestMethod)\b",
    )
});

static FUNCTION_NAME: LazyLock<Regex> =
    LazyLock::new(|| regex(r"\b(?:fn|fun|func|function|void|Task)\s+(?:`([^`]+)`|(\w+))"));

/// The first line of a class, module or suite.
static GROUP: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r#"(?x)^(?:
            (?:(?:pub|public|final|internal|sealed)\s+)*(?:class|mod|module|defmodule|namespace)\s[^;]*$
          | (?:RSpec\.|test\.)?[xf]?(?:describe|context|suite)(?:\.\w+)*[\s("]
        )"#,
    )
});

static IMPORT: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?x)^(?:
            (?:pub\s+)?(?:import|from|use|using|require|require_relative|package|alias|\#include)[\s(]
          | (?:pub\s+)?mod\s+\w+; | (?:const|let|var)\s.*=\s*require\(
        )",
    )
});

/// One test.
#[derive(Clone, Debug)]
pub struct Case {
    pub name: String,
    /// Its code, from its first annotation on.
    pub code: String,
    /// The first lines of the groups around it, with their annotations.
    pub groups: String,
    /// The tokens of both, without its name.
    pub tokens: Vec<String>,
}

/// The parts of a test file.
#[derive(Default)]
pub struct Outline {
    pub cases: Vec<Case>,
    pub imports: Vec<String>,
    /// The tokens outside cases, imports and the first lines of groups.
    pub rest: Vec<String>,
    /// The whole file, as [`Source::code`].
    pub code: String,
}

impl Outline {
    pub fn new(text: &str, language: Language) -> Self {
        if language == Language::Data {
            return Self::default();
        }

        let source = Source::new(text, language);
        let lines = Lines {
            ranges: source.lines(),
            source: &source,
        };
        let mut outline = Self::default();
        // The groups that are open, each with its indentation.
        let mut groups: Vec<(usize, Range<usize>)> = Vec::new();

        let mut first = 0;
        while first < lines.ranges.len() {
            let indent = lines.indent(first);
            if lines.code(first) != "{" {
                groups.retain(|(outer, _)| *outer < indent);
            }

            let header = lines.after_annotations(first);
            let mut last = header;
            if let Some(name) = lines.case_name(first, header) {
                last = lines.block_end(header);
                let case = read_case(&source, name, lines.span(first, last), &groups);
                outline.cases.push(case);
            } else if GROUP.is_match(lines.code(header)) {
                groups.push((indent, lines.span(first, last)));
            } else if is_import(lines.code(header)) {
                last = lines.block_end(header);
                outline
                    .imports
                    .extend(source.tokens(lines.span(first, last)));
            } else if !is_only_brackets(lines.code(first)) {
                outline.rest.extend(source.tokens(lines.span(first, last)));
            }
            first = last + 1;
        }

        outline.code = source.code;
        outline
    }
}

fn read_case(
    source: &Source,
    name: String,
    span: Range<usize>,
    groups: &[(usize, Range<usize>)],
) -> Case {
    let group_spans = || groups.iter().map(|(_, span)| span.clone());
    let mut own_tokens = source.tokens(span.clone());
    let is_name = |token: &String| token.trim_start_matches('"') == name;
    if let Some(position) = own_tokens.iter().position(is_name) {
        own_tokens.remove(position);
    }

    Case {
        code: source.code[span].to_owned(),
        groups: group_spans().map(|span| &source.code[span]).collect(),
        tokens: group_spans()
            .flat_map(|span| source.tokens(span))
            .chain(own_tokens)
            .collect(),
        name,
    }
}

/// Whether a line starts an import, with no other statement after it.
fn is_import(code: &str) -> bool {
    IMPORT.is_match(code) && !code.trim_end_matches(';').contains(';')
}

fn is_only_brackets(code: &str) -> bool {
    code == "end" || code.chars().all(|sign| "{}()];,".contains(sign))
}

/// The lines of a file that are not blank, by number.
struct Lines<'a> {
    source: &'a Source,
    ranges: Vec<Range<usize>>,
}

impl Lines<'_> {
    fn code(&self, line: usize) -> &str {
        self.source.code[self.ranges[line].clone()].trim()
    }

    fn indent(&self, line: usize) -> usize {
        let code = &self.source.code[self.ranges[line].clone()];
        code.len() - code.trim_start().len()
    }

    fn span(&self, first: usize, last: usize) -> Range<usize> {
        self.ranges[first].start..self.ranges[last].end
    }

    /// The last line of the block that starts at `first`.
    fn block_end(&self, first: usize) -> usize {
        let indent = self.indent(first);
        let continues = |&line: &usize| {
            let code = self.code(line);
            let is_bracket = code.starts_with(['{', '}', ')', ']']) || code == "end";
            self.indent(line) > indent || (self.indent(line) == indent && is_bracket)
        };
        let following = first + 1..self.ranges.len();
        following.take_while(continues).last().unwrap_or(first)
    }

    /// The line that any annotations at `first` belong to.
    fn after_annotations(&self, first: usize) -> usize {
        let mut line = first;
        while self.is_annotation(line) && self.block_end(line) + 1 < self.ranges.len() {
            line = self.block_end(line) + 1;
        }
        line
    }

    fn is_annotation(&self, line: usize) -> bool {
        let code = self.code(line);
        let is_attribute = code
            .strip_prefix('[')
            .is_some_and(|name| name.starts_with(char::is_uppercase));
        (code.starts_with('@') || code.starts_with("#[") || is_attribute)
            && !code.ends_with(['{', '}', ';'])
    }

    fn case_name(&self, first: usize, header: usize) -> Option<String> {
        let code = self.code(header);
        if TITLED_CASE.is_match(code) {
            let tokens = self
                .source
                .tokens(self.span(header, self.block_end(header)));
            let title = tokens.iter().find_map(|token| token.strip_prefix('"'))?;
            return Some(title.to_owned());
        }

        let is_annotated = TEST_ANNOTATION.is_match(&self.source.code[self.span(first, header)]);
        let pattern = if is_annotated {
            &FUNCTION_NAME
        } else {
            &NAMED_CASE
        };
        let name = pattern.captures(code)?.iter().skip(1).flatten().next()?;
        // Go's `TestMain` runs the cases, and is none itself.
        (name.as_str() != "TestMain").then(|| name.as_str().to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cases_are_found_in_common_languages() {
        for (path, text) in [
            (
                "a.py",
                "class T:\n  @mark(\n    1,\n  )\n  async def test_a(self):\n    x\n",
            ),
            ("a.rs", "#[tokio::test]\nasync fn test_a() {\n    x\n}\n"),
            ("a.rs", "#[test] fn test_a() { x }\n"),
            (
                "a.ts",
                "describe('b', () => {\n  it.skip(\n    'test_a', () => x)\n})\n",
            ),
            (
                "A.java",
                "class A {\n  @Test\n  public void test_a() {\n    x;\n  }\n}\n",
            ),
            (
                "A.kt",
                "class A {\n  @Test fun `test_a`() {\n    x\n  }\n}\n",
            ),
            (
                "A.cs",
                "class A\n{\n  [Fact]\n  public void test_a()\n  {\n    x;\n  }\n}\n",
            ),
            (
                "a.rb",
                "RSpec.describe A do\n  it 'test_a' do\n    x\n  end\nend\n",
            ),
            ("a.cc", "TEST_F(A, test_a) {\n  x;\n}\n"),
            (
                "a.php",
                "class A {\n  public function test_a(): void {\n    x;\n  }\n}\n",
            ),
            (
                "a.swift",
                "final class A: B {\n  func test_a() {\n    x\n  }\n}\n",
            ),
            (
                "a.exs",
                "defmodule A do\n  test \"test_a\" do\n    x\n  end\nend\n",
            ),
            ("a.bats", "@test \"test_a\" {\n  x\n}\n"),
        ] {
            let outline = Outline::new(text, Language::of(path));

            let names: Vec<&str> = outline.cases.iter().map(|case| &*case.name).collect();
            assert_eq!(names, ["test_a"], "{text}");
            assert!(outline.cases[0].code.contains('x'), "{text}");
            assert_eq!(outline.rest, [""; 0], "{text}");
        }
    }
}
