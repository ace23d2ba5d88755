//! Separates the tests inside a Rust source file from its code.

use std::ops::Range;
use std::sync::LazyLock;

use regex_lite::Regex;

use super::syntax::{Language, Source};
use crate::base::text::regex;

/// Matches an item that has, among its attributes, one that makes it exist only for tests.
static TEST_ITEM: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?x)^(?:\#\[[^\]]*\]\s*)*
        \#\[(?: cfg\(test\) | cfg\(all\((?:[^()]*,\s*)?test\b | (?:\w+::)*(?:rs)?test\b )",
    )
});

static INLINE_MODULE: LazyLock<Regex> = LazyLock::new(|| regex(r"^[^{]*?\bmod\s+(\w+)\s*\{"));

/// A source file, and where its tests are.
pub struct RustFile<'a> {
    text: &'a str,
    /// Each item that exists only for tests, with the path of the inline module that holds it.
    test_items: Vec<(String, Range<usize>)>,
    /// The path of each inline module of code, and where its content ends. The file's is empty.
    module_ends: Vec<(String, usize)>,
}

impl<'a> RustFile<'a> {
    pub fn parse(text: &'a str) -> Self {
        let mut file = Self {
            text,
            test_items: Vec::new(),
            module_ends: Vec::new(),
        };
        let source = Source::new(text, Language::Rust);
        file.scan_module(&source.code, String::new(), 0..text.len());
        file
    }

    pub fn tests(&self) -> String {
        let items = self.test_items.iter();
        items.map(|(_, range)| &self.text[range.clone()]).collect()
    }

    /// This file's code, without any tests.
    pub fn code(&self) -> String {
        self.with_tests_of(&RustFile::parse(""))
    }

    /// This file's code, with the tests of `other` in place of its own.
    pub fn with_tests_of(&self, other: &RustFile) -> String {
        let mut replacements: Vec<(Range<usize>, &str)> = Vec::new();
        for (index, (module, range)) in other.test_items.iter().enumerate() {
            // An item takes the place of its counterpart, where the formatter would leave it.
            let counterpart = self
                .test_items
                .get(index)
                .filter(|(own, _)| own == module && self.test_items.len() == other.test_items.len())
                .map(|(_, range)| range.start);
            let module_end = self.module_ends.iter().find(|(own, _)| own == module);

            if let Some(at) = counterpart.or(module_end.map(|(_, end)| *end)) {
                replacements.push((at..at, &other.text[range.clone()]));
            }
        }
        replacements.extend(self.test_items.iter().map(|(_, range)| (range.clone(), "")));
        replacements.sort_by_key(|(range, _)| (range.start, range.end));

        let mut result = String::new();
        let mut copied = 0;
        for (range, replacement) in replacements {
            result.push_str(&self.text[copied..range.start]);
            result.push_str(replacement);
            copied = range.end;
        }
        result + &self.text[copied..]
    }

    fn scan_module(&mut self, code: &str, module: String, content: Range<usize>) {
        let mut start = content.start;
        while let Some(length) = item_length(&code[start..content.end]) {
            let end = start + length;
            let item = code[start..end].trim_start();

            if TEST_ITEM.is_match(item) {
                // The comments above it go with it, but not those of the file itself.
                let has_file_comment = self.text[start..end - item.len()].contains("//!");
                let first = if has_file_comment {
                    end - item.len()
                } else {
                    start
                };
                self.test_items.push((module.clone(), first..end));
            } else if let Some(found) = INLINE_MODULE.captures(item) {
                let inner = end - item.len() + found[0].len()..end - 1;
                self.scan_module(code, format!("{module}::{}", &found[1]), inner);
            }
            start = end;
        }
        self.module_ends.push((module, start));
    }
}

/// The length of the first item in `code`, with the space before it.
fn item_length(code: &str) -> Option<usize> {
    let is_inner_attribute = code.trim_start().starts_with("#![");
    let mut depth = 0_usize;

    for (at, byte) in code.bytes().enumerate() {
        match byte {
            b'(' | b'[' | b'{' => depth += 1,
            b')' | b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        let ends_item = match byte {
            b';' => true,
            b'}' => !code[at + 1..].starts_with(';'),
            b']' => is_inner_attribute,
            _ => false,
        };
        if depth == 0 && ends_item {
            return Some(at + 1);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(code: &str, test: &str) -> String {
        format!("//! Tides.\n\n{code}\n\n#[cfg(test)]\nmod tests {{\n    {test}\n}}\n")
    }

    fn mix(code: &str, tests: &str) -> String {
        RustFile::parse(code).with_tests_of(&RustFile::parse(tests))
    }

    #[test]
    fn the_tests_of_one_version_are_laid_on_the_code_of_another() {
        let old = file("fn a() {}", "fn old() { \"}\"; }");
        let new = file("fn b() {}", "fn new() {}");

        assert_eq!(mix(&old, &new), file("fn a() {}", "fn new() {}"));
        assert_eq!(mix("//! Tides.\n\nfn a() {}\n", &new), mix(&old, &new));
        assert_eq!(RustFile::parse(&old).code(), "//! Tides.\n\nfn a() {}\n");
    }

    #[test]
    fn tests_in_an_inline_module_stay_in_it() {
        let new = "mod a { fn b() {} #[test] fn t() {} }";

        assert_eq!(
            mix("mod a { fn a() {} }", new),
            "mod a { fn a() {} #[test] fn t() {} }"
        );
    }

    #[test]
    fn only_items_that_exist_for_tests_alone_are_tests() {
        let code = "#[cfg(not(test))] fn a() {} #[cfg(any(test, unix))] fn b() {} \
            impl A { #[cfg(test)] fn c() {} }";
        let tests = " #[cfg(all(test, unix))] mod d; #[cfg(test)] use e::{f, g};";

        assert_eq!(RustFile::parse(&format!("{code}{tests}")).tests(), tests);
    }
}
