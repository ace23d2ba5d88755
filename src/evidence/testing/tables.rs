//! Recognises new rows in a table of cases.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex_lite::Regex;

use crate::base::text::regex;

static TABLE_NAME: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?i)cases$|^(?:tests|table|scenarios|examples)$"));

/// A test's tokens, parted into the rows of its tables and all the others.
#[derive(Default)]
struct Parts<'a> {
    /// Each row, with the place of its table among the other tokens.
    rows: BTreeSet<(usize, &'a [&'a str])>,
    others: Vec<&'a str>,
}

/// Whether `new` is `old` with more rows.
pub fn only_adds_rows(old: &[String], new: &[String]) -> bool {
    let old: Vec<&str> = old.iter().map(String::as_str).collect();
    let new: Vec<&str> = new.iter().map(String::as_str).collect();
    let old = parts(&old);
    let new = parts(&new);
    old.others == new.others && old.rows.len() < new.rows.len() && old.rows.is_subset(&new.rows)
}

fn parts<'a>(tokens: &'a [&'a str]) -> Parts<'a> {
    let mut parts = Parts::default();
    let mut awaits_table = false;
    let mut at = 0;

    while let Some(&token) = tokens.get(at) {
        parts.others.push(token);
        at += 1;

        let opens_table = match tokens[..at] {
            [.., name, "=", "["] if TABLE_NAME.is_match(name) => true,
            [.., "for", _, "in" | "of", "["] | [.., "for", _, ",", _, "in", "["] => true,
            // The values of a slice of anonymous structs, in Go.
            [.., "}", "{"] => true,
            _ => awaits_table && token == "[",
        };
        awaits_table = matches!(token, "parametrize" | "each")
            || (awaits_table && !opens_table && token != ")");

        while opens_table && at < tokens.len() && !matches!(tokens[at], ")" | "]" | "}") {
            let end = at + row_length(&tokens[at..]);
            parts.rows.insert((parts.others.len(), &tokens[at..end]));
            at = end + usize::from(tokens.get(end) == Some(&","));
        }
    }
    parts
}

fn row_length(tokens: &[&str]) -> usize {
    let mut depth = 0;
    for (at, &token) in tokens.iter().enumerate() {
        match token {
            "," | ")" | "]" | "}" if depth == 0 => return at,
            "(" | "[" | "{" => depth += 1,
            ")" | "]" | "}" => depth -= 1,
            _ => {}
        }
    }
    tokens.len()
}
