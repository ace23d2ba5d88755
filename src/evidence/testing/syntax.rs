//! Tells code from comments and strings, well enough to compare two versions of a test.

use std::ops::Range;

use crate::base::paths::file_name;

/// What stands for each byte of a string in [`Source::code`].
const STRING_BYTE: u8 = b'"';

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Python,
    Rust,
    Go,
    JavaScript,
    Ruby,
    Elixir,
    Shell,
    /// C, C++, C#, Java, Kotlin, PHP, Swift and their like.
    CFamily,
    /// Anything else, such as a fixture or a snapshot.
    Data,
}

impl Language {
    pub fn of(path: &str) -> Self {
        let extension = file_name(path).rsplit_once('.').map_or("", |parts| parts.1);
        match extension {
            "py" => Self::Python,
            "rs" => Self::Rust,
            "go" => Self::Go,
            "js" | "jsx" | "mjs" | "cjs" | "ts" | "tsx" | "mts" | "cts" => Self::JavaScript,
            "rb" => Self::Ruby,
            "ex" | "exs" => Self::Elixir,
            "sh" | "bash" | "zsh" | "bats" => Self::Shell,
            "c" | "cc" | "cpp" | "cxx" | "h" | "hpp" | "m" | "mm" | "cs" | "java" | "kt"
            | "scala" | "groovy" | "php" | "swift" | "dart" => Self::CFamily,
            _ => Self::Data,
        }
    }

    /// As [`Self::of`], but a script without an extension is known by its first line.
    pub fn of_file(path: &str, text: &str) -> Self {
        let first_line = text.lines().next().unwrap_or_default();
        match Self::of(path) {
            Self::Data if first_line.starts_with("#!") && first_line.contains("sh") => Self::Shell,
            language => language,
        }
    }

    fn has_hash_comments(self) -> bool {
        matches!(self, Self::Python | Self::Ruby | Self::Elixir | Self::Shell)
    }
}

/// Two views of a file, in which every byte keeps its offset.
pub struct Source {
    /// Comments are blank.
    pub text: String,
    /// Comments are blank, and a string is a run of quotes with no line break in it.
    pub code: String,
}

impl Source {
    pub fn new(original: &str, language: Language) -> Self {
        let bytes = original.as_bytes();
        let mut text = bytes.to_vec();
        let mut code = bytes.to_vec();

        let mut at = 0;
        while at < bytes.len() && language != Language::Data {
            if let Some(length) = comment_length(bytes, at, language) {
                text[at..at + length].fill(b' ');
                code[at..at + length].fill(b' ');
                at += length;
            } else if let Some(length) = string_length(&bytes[at..], language) {
                code[at..at + length].fill(STRING_BYTE);
                at += length;
            } else {
                // An escaped character, as in a regular expression, opens nothing.
                at += if bytes[at] == b'\\' { 2 } else { 1 };
            }
        }

        Self {
            text: String::from_utf8_lossy(&text).into_owned(),
            code: String::from_utf8_lossy(&code).into_owned(),
        }
    }

    /// The lines that are not blank.
    pub fn lines(&self) -> Vec<Range<usize>> {
        let mut lines = Vec::new();
        let mut start = 0;
        for line in self.code.split_inclusive('\n') {
            if !line.trim().is_empty() {
                lines.push(start..start + line.len());
            }
            start += line.len();
        }
        lines
    }

    /// The words, strings and signs in `range`, without what a formatter may change: spaces,
    /// semicolons, trailing commas and the kind of quotes. A string's token starts with `"`.
    pub fn tokens(&self, range: Range<usize>) -> Vec<String> {
        let mut tokens: Vec<String> = Vec::new();
        let mut at = range.start;

        while let Some(first) = self.code[at..range.end].chars().next() {
            let rest = &self.code[at..range.end];
            let length = match first {
                '"' => rest.len() - rest.trim_start_matches('"').len(),
                _ if is_word_char(first) => {
                    rest.len() - rest.trim_start_matches(is_word_char).len()
                }
                _ => first.len_utf8(),
            };
            let token = &self.text[at..at + length];
            at += length;

            if matches!(first, ')' | ']' | '}') {
                tokens.pop_if(|last| last == ",");
            }
            if first == '"' {
                tokens.push(format!("\"{}", token.trim_matches(['"', '\'', '`'])));
            } else if !first.is_whitespace() && first != ';' {
                tokens.push(token.to_owned());
            }
        }
        tokens
    }
}

pub fn is_word_char(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn comment_length(bytes: &[u8], at: usize, language: Language) -> Option<usize> {
    let rest = &bytes[at..];
    let line_length = || find(rest, b"\n").unwrap_or(rest.len());

    if language.has_hash_comments() {
        if language == Language::Ruby && rest.starts_with(b"\n=begin") {
            return find(rest, b"\n=end").map(|end| end + b"\n=end".len());
        }
        let starts_word = at == 0 || bytes[at - 1].is_ascii_whitespace();
        return (rest[0] == b'#' && starts_word).then(line_length);
    }
    if rest.starts_with(b"/*") {
        return find(&rest[2..], b"*/").map(|end| end + 4);
    }
    // Go's build constraints look like comments, and can leave a whole file out.
    (rest.starts_with(b"//") && !rest.starts_with(b"//go:build")).then(line_length)
}

/// The length of the string that `rest` starts with. A quote that is never closed opens none.
fn string_length(rest: &[u8], language: Language) -> Option<usize> {
    match (language, rest) {
        (Language::Rust, [b'r', b'#' | b'"', ..]) => raw_string_length(rest),
        (Language::Rust, [b'\'', ..]) => char_length(rest),
        (Language::Rust, [b'"', ..]) | (Language::JavaScript, [b'`', ..]) => {
            quoted_length(rest, 1, true)
        }
        (Language::Go, [b'`', after @ ..]) => find(after, b"`").map(|end| end + 2),
        (_, [b'"', b'"', b'"', ..] | [b'\'', b'\'', b'\'', ..]) => quoted_length(rest, 3, true),
        (_, [b'"' | b'\'', ..]) => quoted_length(rest, 1, false),
        _ => None,
    }
}

fn quoted_length(rest: &[u8], quote_length: usize, is_multiline: bool) -> Option<usize> {
    let quote = &rest[..quote_length];
    let mut at = quote_length;
    while at < rest.len() && (is_multiline || rest[at] != b'\n') {
        if rest[at..].starts_with(quote) {
            return Some(at + quote_length);
        }
        at += if rest[at] == b'\\' { 2 } else { 1 };
    }
    None
}

fn raw_string_length(rest: &[u8]) -> Option<usize> {
    let hashes = rest[1..].iter().take_while(|&&byte| byte == b'#').count();
    let body = rest[1 + hashes..].strip_prefix(b"\"")?;
    let closing = [b"\"", &rest[1..=hashes]].concat();
    find(body, &closing).map(|end| 2 + hashes + end + closing.len())
}

/// `None` for a lifetime, which starts as a character does.
fn char_length(rest: &[u8]) -> Option<usize> {
    let length = quoted_length(rest, 1, false)?;
    let content = str::from_utf8(&rest[1..length - 1]).ok()?;
    (content.starts_with('\\') || content.chars().count() == 1).then_some(length)
}

fn find(bytes: &[u8], needle: &[u8]) -> Option<usize> {
    bytes
        .windows(needle.len())
        .position(|window| window == needle)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn tokens(text: &str, language: Language) -> Vec<String> {
        Source::new(text, language).tokens(0..text.len())
    }

    #[test]
    fn formatting_leaves_the_tokens_alone_but_a_strings_spaces_count() {
        let plain = tokens("f('a b', 1)", Language::JavaScript);

        let formatted = "f(\n  \"a b\", // why\n  1,\n);";
        assert_eq!(tokens(formatted, Language::JavaScript), plain);
        assert_ne!(tokens("f('a  b', 1)", Language::JavaScript), plain);
    }

    #[test]
    fn braces_in_rusts_literals_and_comments_are_no_code() {
        let text = r##"fn f<'a>(x: &'a str) { '}'; '\''; r#"}"}"#; "\"}"; /* } */ } // }"##;

        assert_eq!(
            Source::new(text, Language::Rust).code.matches('}').count(),
            1
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn every_byte_keeps_its_offset(text in "[ré#/*'\"`\\\\ \n{]{0,30}") {
            for language in [Language::Rust, Language::Python, Language::Go, Language::JavaScript] {
                let source = Source::new(&text, language);
                prop_assert_eq!((source.code.len(), source.text.len()), (text.len(), text.len()));
                prop_assert!(source.tokens(0..text.len()).len() <= text.len());
            }
        }
    }
}
