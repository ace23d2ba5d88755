//! Where a top-level value stands in YAML text. yaml-edit only finds the bytes: its own edits move blank lines.

use std::ops::Range;

use serde_json::Value;
use yaml_edit::{AsYaml, Parse, SyntaxKind};

use crate::source::lines;

#[derive(Clone)]
pub struct ValueSpan {
    pub key: usize,
    /// Just after the key's colon.
    colon: usize,
    /// Empty if the value is left out.
    pub value: Range<usize>,
    /// The comments between the colon and the value's end.
    comments: Vec<Range<usize>>,
}

impl ValueSpan {
    pub fn find(yaml: &str, key: &str) -> Option<Self> {
        let mapping = Parse::parse_yaml(yaml).tree().document()?.as_mapping()?;
        let entry = mapping.entries().find(|entry| entry.key_matches(key))?;
        let key = entry.key_node()?;
        let node = key
            .as_node()?
            .ancestors()
            .find(|node| node.kind() == SyntaxKind::MAPPING_ENTRY)?;
        let key = key.byte_range();
        let tokens = node
            .descendants_with_tokens()
            .filter_map(|element| element.into_token());
        let tokens = tokens.map(|token| (token.kind(), Range::<usize>::from(token.text_range())));
        let mut tokens = tokens
            .skip_while(|(kind, at)| *kind != SyntaxKind::COLON || at.start < key.end as usize);
        let colon = tokens.next()?.1.end;
        let mut value = None::<Range<usize>>;
        let mut comments = Vec::new();
        for (kind, at) in tokens {
            let text = yaml.get(at.clone())?;
            let at = at.start..at.start + text.trim_end_matches([' ', '\t', '\r', '\n']).len();
            match kind {
                _ if at.is_empty() => {}
                SyntaxKind::COMMENT => comments.push(at),
                SyntaxKind::COMMA if value.is_none() || mapping.is_flow_style() => {}
                _ => value = Some(value.map_or(at.start, |value| value.start)..at.end),
            }
        }
        let value = value.unwrap_or(colon..colon);
        comments.retain(|comment| comment.start < value.end);
        Some(Self {
            key: key.start as usize,
            colon,
            value,
            comments,
        })
    }

    /// `yaml` with `value`, which is one line, in place of the old. Every comment stays.
    pub fn replace(&self, yaml: &str, value: &str) -> String {
        let before = &yaml[self.colon..self.value.start];
        let space = if before.is_empty() || before.contains('\n') {
            " "
        } else {
            before
        };
        let mut new = [&yaml[..self.colon], space, value].concat();
        let mut copied = self.colon;
        for comment in &self.comments {
            new += &lead_in(&yaml[copied..comment.start], lines::ending(yaml));
            new += &yaml[comment.clone()];
            copied = comment.end;
        }
        let rest = &yaml[self.value.end..];
        if !self.comments.is_empty() && rest.trim_start_matches([' ', '\t']).starts_with('#') {
            new += lines::ending(yaml);
        }
        new + rest
    }
}

/// What is kept of the text before a comment: its spacing, on a new line if it was on one.
fn lead_in(before: &str, ending: &str) -> String {
    let spacing = &before[before.trim_end_matches([' ', '\t']).len()..];
    [if before.contains('\n') { ending } else { "" }, spacing].concat()
}

/// `value` as one line of YAML. Unless `quoted`, simple text goes without quotes.
pub fn to_flow_style(value: &Value, quoted: bool) -> String {
    let list = |parts: Vec<String>| parts.join(", ");
    match value {
        Value::String(text) => scalar(text, quoted),
        Value::Array(items) => format!(
            "[{}]",
            list(
                items
                    .iter()
                    .map(|item| to_flow_style(item, quoted))
                    .collect()
            )
        ),
        Value::Object(map) => {
            let mut pairs: Vec<_> = map.iter().collect();
            pairs.sort_by_key(|(key, _)| *key != "type");
            let pair = |(key, value): (&String, &Value)| {
                format!("{}: {}", scalar(key, quoted), to_flow_style(value, quoted))
            };
            format!("{{{}}}", list(pairs.into_iter().map(pair).collect()))
        }
        other => other.to_string(),
    }
}

fn scalar(text: &str, quoted: bool) -> String {
    if !quoted
        && !text.is_empty()
        && text
            .chars()
            .all(|c| c.is_alphanumeric() || " _-./".contains(c))
    {
        return text.to_owned();
    }
    // JSON leaves these as they are, while YAML refuses them or takes them for line breaks.
    let special = |c: char| {
        c.is_control()
            || matches!(
                c,
                '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
            )
    };
    let escape = |c: char| {
        if special(c) {
            format!("\\u{:04x}", u32::from(c))
        } else {
            c.to_string()
        }
    };
    Value::from(text).to_string().chars().map(escape).collect()
}
