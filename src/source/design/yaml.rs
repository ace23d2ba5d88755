//! YAML to a value, within the limits: nodes, bytes and depth are counted while aliases expand, not afterwards.

use std::cell::Cell;
use std::fmt;

use gray_matter::engine::Engine;
use gray_matter::{Matter, Pod};
use serde::de::{
    self, Deserialize, DeserializeSeed, EnumAccess, MapAccess, SeqAccess, VariantAccess,
};
use serde_json::{Map, Value};
use yaml_edit::SyntaxKind;

use crate::base::limits;

pub struct YamlError {
    /// Counted from 0.
    pub line: usize,
    pub message: String,
}

pub fn parse(yaml: &str) -> Result<Value, YamlError> {
    if has_runaway_brackets(yaml) {
        return Err(YamlError {
            line: 0,
            message: too_deep(),
        });
    }
    let spent = Cell::new((0, 0));
    BoundedSeed {
        depth: 0,
        spent: &spent,
    }
    .deserialize(serde_yaml::Deserializer::from_str(yaml))
    .map_err(|error| {
        // The parser counts lines from the start of the YAML, which need not be the start of the file.
        let message = error.to_string();
        let message = match message.split(" at line ").next().unwrap_or(&message) {
            "repetition limit exceeded" => {
                "its aliases expand beyond the limit of 100 times its size".to_owned()
            }
            other => other.to_owned(),
        };
        YamlError {
            line: error.location().map_or(0, |at| at.line().saturating_sub(1)),
            message,
        }
    })
}

/// `yaml` is the text between the two delimiters.
pub fn parse_frontmatter(yaml: &str) -> Result<Value, YamlError> {
    // gray_matter knows no BOM and no `...`, and it trims: the comments keep the first and last values whole.
    match Matter::<Yaml>::new().parse::<Value>(&format!("---\n#\n{yaml}#\n---\n")) {
        Ok(parsed) => Ok(parsed.data.unwrap_or_default()),
        // Its errors have no line.
        Err(_) => parse(yaml),
    }
}

struct Yaml;

impl Engine for Yaml {
    fn parse(content: &str) -> gray_matter::Result<Pod> {
        let value = parse(content)
            .map_err(|fault| gray_matter::Error::deserialize_error(&fault.message))?;
        <Pod as Deserialize>::deserialize(value).map_err(de::Error::custom)
    }
}

fn too_deep() -> String {
    format!(
        "it is nested beyond the limit of {} levels",
        limits::MAX_NESTING
    )
}

/// The parser takes time in proportion to the square of the depth of brackets, and does so before any is counted.
fn has_runaway_brackets(yaml: &str) -> bool {
    // Far above the limit, since brackets in block text are counted too.
    const MOST: usize = 16 * limits::MAX_NESTING;
    let mut depth = 0_usize;
    yaml.matches(['[', '{']).nth(MOST).is_some()
        && yaml_edit::lex(yaml).iter().any(|(kind, _)| {
            match kind {
                SyntaxKind::LEFT_BRACKET | SyntaxKind::LEFT_BRACE => depth += 1,
                SyntaxKind::RIGHT_BRACKET | SyntaxKind::RIGHT_BRACE => {
                    depth = depth.saturating_sub(1)
                }
                _ => {}
            }
            depth > MOST
        })
}

#[derive(Clone, Copy)]
struct BoundedSeed<'a> {
    depth: usize,
    /// Nodes, and bytes of text.
    spent: &'a Cell<(usize, usize)>,
}

impl BoundedSeed<'_> {
    fn spend<E: de::Error>(self, nodes: usize, bytes: usize) -> Result<(), E> {
        const BYTES: usize = 2 * limits::MAX_DESIGN_BYTES as usize;
        let nodes = self.spent.get().0 + nodes;
        let bytes = self.spent.get().1 + bytes;
        self.spent.set((nodes, bytes));
        if nodes > limits::MAX_YAML_NODES || bytes > BYTES {
            let most = limits::MAX_YAML_NODES;
            return Err(E::custom(format!(
                "with aliases expanded it is beyond the limit of {most} nodes or {BYTES} bytes"
            )));
        }
        Ok(())
    }

    fn inside<E: de::Error>(self) -> Result<Self, E> {
        if self.depth >= limits::MAX_NESTING {
            Err(E::custom(too_deep()))
        } else {
            Ok(Self {
                depth: self.depth + 1,
                ..self
            })
        }
    }
}

impl<'de> DeserializeSeed<'de> for BoundedSeed<'_> {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        self.spend(1, 0)?;
        deserializer.deserialize_any(self)
    }
}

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
        Ok(i64::try_from(value).map_or_else(|_| value.to_string().into(), Value::from))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(if value.is_finite() {
            value.into()
        } else {
            value.to_string().into()
        })
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<Value, E> {
        self.spend(0, value.len()).map(|()| value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let inside = self.inside()?;
        std::iter::from_fn(|| access.next_element_seed(inside).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let inside = self.inside()?;
        let mut map = Map::new();
        while let Some(key) = access.next_key_seed(inside)? {
            let key = key.as_str().map_or_else(|| key.to_string(), String::from);
            self.spend(0, key.len())?;
            if map.contains_key(&key) {
                return Err(de::Error::custom(format!("the key `{key}` is there twice")));
            }
            map.insert(key, access.next_value_seed(inside)?);
        }
        Ok(map.into())
    }

    /// A tag such as `!date` means nothing here.
    fn visit_enum<A: EnumAccess<'de>>(self, access: A) -> Result<Value, A::Error> {
        access
            .variant::<de::IgnoredAny>()?
            .1
            .newtype_variant_seed(self)
    }
}
