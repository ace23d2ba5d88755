//! Finds and replaces a top-level value in YAML text.
//!
//! yaml-edit only finds the bytes, because its own edits move blank lines.

use std::ops::Range;

use yaml_edit::{AsYaml, Parse, SyntaxKind};

use crate::source::lines;

/// The bytes of one `key: value` pair.
#[derive(Clone)]
pub struct ValueSpan {
    pub key_start: usize,
    /// Empty if the value is left out.
    pub value: Range<usize>,
    /// The byte after the key's colon.
    colon_end: usize,
    /// The comments between the colon and the end of the value.
    comments: Vec<Range<usize>>,
}

impl ValueSpan {
    pub fn find(yaml: &str, key: &str) -> Option<Self> {
        let mapping = Parse::parse_yaml(yaml).tree().document()?.as_mapping()?;
        let entry = mapping.entries().find(|entry| entry.key_matches(key))?;
        let key_node = entry.key_node()?;
        let key_bytes = key_node.byte_range();
        let entry_node = key_node
            .as_node()?
            .ancestors()
            .find(|node| node.kind() == SyntaxKind::MAPPING_ENTRY)?;

        let mut tokens = entry_node
            .descendants_with_tokens()
            .filter_map(|element| element.into_token())
            .map(|token| (token.kind(), Range::<usize>::from(token.text_range())));
        let (_, colon) = tokens.find(|(kind, bytes)| {
            *kind == SyntaxKind::COLON && bytes.start >= key_bytes.end as usize
        })?;

        let mut value: Option<Range<usize>> = None;
        let mut comments = Vec::new();
        for (kind, bytes) in tokens {
            let text = yaml
                .get(bytes.clone())?
                .trim_end_matches([' ', '\t', '\r', '\n']);
            let bytes = bytes.start..bytes.start + text.len();
            match kind {
                _ if text.is_empty() => {}
                SyntaxKind::COMMENT => comments.push(bytes),
                // This comma separates the entry from the next.
                SyntaxKind::COMMA if value.is_none() || mapping.is_flow_style() => {}
                _ => value = Some(value.map_or(bytes.start, |value| value.start)..bytes.end),
            }
        }

        let value = value.unwrap_or(colon.end..colon.end);
        comments.retain(|comment| comment.start < value.end);
        Some(Self {
            key_start: key_bytes.start as usize,
            value,
            colon_end: colon.end,
            comments,
        })
    }

    /// Returns `yaml` with `value`, which is one line, in place of the old. Every comment stays.
    pub fn replace(&self, yaml: &str, value: &str) -> String {
        let ending = lines::ending(yaml);
        let after_colon = &yaml[self.colon_end..self.value.start];
        let keeps_spacing = !after_colon.is_empty() && !after_colon.contains('\n');
        let spacing = if keeps_spacing { after_colon } else { " " };
        let mut edited = [&yaml[..self.colon_end], spacing, value].concat();

        // Each comment keeps the spaces before it, and its own line if it had one.
        let mut previous_end = self.colon_end;
        for comment in &self.comments {
            let before = &yaml[previous_end..comment.start];
            if before.contains('\n') {
                edited += ending;
            }
            edited += &before[before.trim_end_matches([' ', '\t']).len()..];
            edited += &yaml[comment.clone()];
            previous_end = comment.end;
        }

        // A comment after the old value must not become part of the one before it.
        let rest = &yaml[self.value.end..];
        if !self.comments.is_empty() && rest.trim_start_matches([' ', '\t']).starts_with('#') {
            edited += ending;
        }
        edited + rest
    }
}
