//! Finds a secret of no known form by its name: a long random literal, as in `SECRET_KEY = "…"`.

use std::collections::HashSet;
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;
use regex_lite::Regex;

use super::known;
use super::secrets::Suspect;
use crate::base::text::regex;
use crate::evidence::testing::{self, TestPaths};

/// A longer line is generated.
const MAX_LINE_BYTES: usize = 400;

/// Starts of values that are random but public: an address, and Django's key for development.
const PUBLIC_STARTS: &[&str] = &["0x", "django-insecure-"];

/// These part the words of a name or a path, so they are no sign of chance.
const WORD_SEPARATORS: &[u8] = b"_-./";

/// Picks the few lines that are worth the slower pattern.
static NAMES: LazyLock<AhoCorasick> = LazyLock::new(|| {
    AhoCorasick::builder()
        .ascii_case_insensitive(true)
        .build(["secret", "password", "token", "api_key", "apikey"])
        .expect("the texts are few")
});

static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    let name = r"(?i:secret(?:_?key(?:_base)?)?|password|token|api_?key)";
    regex(&format!(
        r#"{name}["'\]]* *(?:: *&?\w+ *=|:=|=>|[=:]) *["']([^"'\s]{{32,}})["']"#
    ))
});

/// The literals of `content` that `original` does not have. Tests make theirs up, so they have none.
pub fn find_added<'a>(
    path: &str,
    content: &'a str,
    original: &'a str,
) -> impl Iterator<Item = Suspect> + use<'a> {
    let is_test = testing::is_fixture(path) || TestPaths::new(&[], &[]).role(path).is_some();
    let content = if is_test { "" } else { content };

    content
        .lines()
        .enumerate()
        .filter_map(move |(index, line)| {
            if line.len() > MAX_LINE_BYTES || !NAMES.is_match(line) {
                return None;
            }

            let value = ASSIGNMENT.captures(line)?.get(1)?.as_str();
            let is_public =
                value.contains("://") || PUBLIC_STARTS.iter().any(|start| value.starts_with(start));
            let is_secret = is_random(value) && !is_public && !known::is_placeholder(value);
            (is_secret && !original.contains(value)).then(|| Suspect {
                text: value.to_owned(),
                what: "a random value with a secret's name".to_owned(),
                line: index + 1,
            })
        })
}

/// Random text has many different characters, and often changes between kinds of them.
fn is_random(value: &str) -> bool {
    let bytes = value.as_bytes();
    let kind = |byte: u8| {
        (
            byte.is_ascii_digit(),
            byte.is_ascii_lowercase(),
            byte.is_ascii_uppercase(),
        )
    };
    let changes = bytes
        .windows(2)
        .filter(|pair| !pair.iter().any(|byte| WORD_SEPARATORS.contains(byte)))
        .filter(|pair| kind(pair[0]) != kind(pair[1]))
        .count();
    let digits = bytes.iter().filter(|byte| byte.is_ascii_digit()).count();
    let different: HashSet<&u8> = bytes.iter().collect();

    digits >= 2 && different.len() >= 12 && changes * 4 >= bytes.len()
}
