//! Parses YAML into a JSON value, within limits on its size and its depth.
//!
//! Nodes, bytes and depth are counted while aliases expand, so a small file cannot fill the memory.

use std::cell::Cell;
use std::fmt;

use gray_matter::engine::Engine;
use gray_matter::{Matter, Pod};
use serde::de::{
    self, Deserialize, DeserializeSeed, EnumAccess, MapAccess, SeqAccess, VariantAccess,
};
use serde_json::{Map, Value};
use yaml_edit::SyntaxKind;

use crate::base::limits::{MAX_DESIGN_BYTES, MAX_NESTING, MAX_YAML_NODES};

const MAX_EXPANDED_BYTES: usize = 2 * MAX_DESIGN_BYTES as usize;
/// Far above the limit on nesting, since brackets in block text are counted too.
const MAX_OPEN_BRACKETS: usize = 16 * MAX_NESTING;

/// Why some YAML cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct YamlError {
    pub kind: YamlErrorKind,
    /// Counted from 0, within the YAML.
    pub line: usize,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum YamlErrorKind {
    Malformed,
    /// It is too large or too deep, perhaps only once its aliases are expanded.
    TooLarge,
}

/// Parses a YAML document.
pub fn parse(yaml: &str) -> Result<Value, YamlError> {
    if has_runaway_brackets(yaml) {
        return Err(YamlError {
            kind: YamlErrorKind::TooLarge,
            line: 0,
            message: LimitError::TooDeep.to_string(),
        });
    }

    let usage = Usage::default();
    let seed = BoundedSeed {
        depth: 0,
        usage: &usage,
    };
    seed.deserialize(serde_yaml::Deserializer::from_str(yaml))
        .map_err(|error| convert_error(&error, &usage))
}

fn convert_error(error: &serde_yaml::Error, usage: &Usage) -> YamlError {
    // The parser counts lines from the start of the YAML, which need not be the start of the file.
    let with_position = error.to_string();
    let message = with_position
        .split(" at line ")
        .next()
        .unwrap_or(&with_position);

    // The parser's own limits can be recognised only by its messages.
    let (kind, message) = match message {
        "repetition limit exceeded" => (
            YamlErrorKind::TooLarge,
            "its aliases expand beyond the limit of 100 times its size",
        ),
        "recursion limit exceeded" => (YamlErrorKind::TooLarge, message),
        _ if usage.is_over_limit.get() => (YamlErrorKind::TooLarge, message),
        _ => (YamlErrorKind::Malformed, message),
    };

    YamlError {
        kind,
        line: error.location().map_or(0, |at| at.line().saturating_sub(1)),
        message: message.to_owned(),
    }
}

/// Parses the text between the two delimiters of a markdown file's frontmatter.
pub fn parse_frontmatter(yaml: &str) -> Result<Value, YamlError> {
    // gray_matter knows no byte-order mark and no `...`, so it gets delimiters of its own. It also
    // trims the text, so comments keep the first and the last value whole.
    let frontmatter = format!("---\n#\n{yaml}#\n---\n");
    match Matter::<BoundedYaml>::new().parse::<Value>(&frontmatter) {
        Ok(parsed) => Ok(parsed.data.unwrap_or_default()),
        // Its errors have no line.
        Err(_) => parse(yaml),
    }
}

/// The keys and values of a document. An empty document has none.
pub fn into_mapping(document: Value) -> Result<Map<String, Value>, YamlError> {
    match document {
        Value::Object(mapping) => Ok(mapping),
        Value::Null => Ok(Map::new()),
        _ => Err(YamlError {
            kind: YamlErrorKind::Malformed,
            line: 0,
            message: "it is not a mapping of keys to values".to_owned(),
        }),
    }
}

/// A string, a number or a boolean as text.
pub fn scalar_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        _ => None,
    }
}

/// Lets gray_matter use [`parse`].
struct BoundedYaml;

impl Engine for BoundedYaml {
    fn parse(content: &str) -> gray_matter::Result<Pod> {
        let value = parse(content)
            .map_err(|error| gray_matter::Error::deserialize_error(&error.message))?;
        <Pod as Deserialize>::deserialize(value).map_err(de::Error::custom)
    }
}

/// Whether brackets nest so deeply that the parser must not see them. It takes time in proportion
/// to the square of their depth, before any limit can be checked.
pub fn has_runaway_brackets(yaml: &str) -> bool {
    if yaml.matches(['[', '{']).nth(MAX_OPEN_BRACKETS).is_none() {
        return false;
    }

    let mut depth: usize = 0;
    for (kind, _) in yaml_edit::lex(yaml) {
        match kind {
            SyntaxKind::LEFT_BRACKET | SyntaxKind::LEFT_BRACE => depth += 1,
            SyntaxKind::RIGHT_BRACKET | SyntaxKind::RIGHT_BRACE => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth > MAX_OPEN_BRACKETS {
            return true;
        }
    }
    false
}

#[derive(Debug, thiserror::Error)]
enum LimitError {
    #[error("it is nested beyond the limit of {MAX_NESTING} levels")]
    TooDeep,
    #[error(
        "with aliases expanded it is beyond the limit of {MAX_YAML_NODES} nodes or \
         {MAX_EXPANDED_BYTES} bytes"
    )]
    TooLarge,
}

/// How large a document has grown so far.
#[derive(Default)]
struct Usage {
    nodes: Cell<usize>,
    text_bytes: Cell<usize>,
    /// Kept here because serde passes on only the message of an error.
    is_over_limit: Cell<bool>,
}

impl Usage {
    fn add_node<E: de::Error>(&self) -> Result<(), E> {
        self.nodes.set(self.nodes.get() + 1);
        if self.nodes.get() > MAX_YAML_NODES {
            return Err(self.refuse(LimitError::TooLarge));
        }
        Ok(())
    }

    fn add_text<E: de::Error>(&self, text: &str) -> Result<(), E> {
        self.text_bytes.set(self.text_bytes.get() + text.len());
        if self.text_bytes.get() > MAX_EXPANDED_BYTES {
            return Err(self.refuse(LimitError::TooLarge));
        }
        Ok(())
    }

    fn refuse<E: de::Error>(&self, error: LimitError) -> E {
        self.is_over_limit.set(true);
        E::custom(error)
    }
}

/// Deserializes one node, and counts it against the limits.
#[derive(Clone, Copy)]
struct BoundedSeed<'a> {
    depth: usize,
    usage: &'a Usage,
}

impl BoundedSeed<'_> {
    /// The seed for the nodes inside this one.
    fn child<E: de::Error>(self) -> Result<Self, E> {
        if self.depth >= MAX_NESTING {
            return Err(self.usage.refuse(LimitError::TooDeep));
        }
        Ok(Self {
            depth: self.depth + 1,
            ..self
        })
    }
}

impl<'de> DeserializeSeed<'de> for BoundedSeed<'_> {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        self.usage.add_node()?;
        deserializer.deserialize_any(self)
    }
}

/// Numbers that are not finite, or do not fit an `i64`, become text.
impl<'de> de::Visitor<'de> for BoundedSeed<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a YAML value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Value, E> {
        self.visit_u128(value.into())
    }

    fn visit_i128<E>(self, value: i128) -> Result<Value, E> {
        Ok(value.to_string().into())
    }

    fn visit_u128<E>(self, value: u128) -> Result<Value, E> {
        match i64::try_from(value) {
            Ok(small) => Ok(small.into()),
            Err(_) => Ok(value.to_string().into()),
        }
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        if value.is_finite() {
            Ok(value.into())
        } else {
            Ok(value.to_string().into())
        }
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<Value, E> {
        self.usage.add_text(value)?;
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let child = self.child()?;
        let mut items = Vec::new();
        while let Some(item) = access.next_element_seed(child)? {
            items.push(item);
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let child = self.child()?;
        let mut mapping = Map::new();

        while let Some(key) = access.next_key_seed(child)? {
            let key = match key {
                Value::String(text) => text,
                other => other.to_string(),
            };
            self.usage.add_text(&key)?;
            if mapping.contains_key(&key) {
                return Err(de::Error::custom(format!("the key `{key}` is there twice")));
            }
            mapping.insert(key, access.next_value_seed(child)?);
        }
        Ok(mapping.into())
    }

    /// Ignores a tag such as `!date`.
    fn visit_enum<A: EnumAccess<'de>>(self, access: A) -> Result<Value, A::Error> {
        let (de::IgnoredAny, tagged) = access.variant()?;
        tagged.newtype_variant_seed(self)
    }
}
