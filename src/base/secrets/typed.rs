//! Masks the secrets inside a value of any type that serde can read back.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::Secrets;

/// A value cannot be masked. It omits the serde error, which might quote the value.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the result cannot be stored without revealing a secret from the environment")]
pub struct MaskError;

/// A string to put in place of the one at a JSON pointer.
struct Replacement {
    pointer: String,
    text: String,
}

impl Secrets {
    /// Masks all the free text inside `value`. On failure the value is dropped, never returned
    /// unmasked.
    ///
    /// A word of the type's own, such as the name of a field or a variant, stays even if a secret
    /// happens to equal it. Use [`Self::mask_object`] for a map whose keys are not fbatch's.
    pub fn mask_value<T: Serialize + DeserializeOwned>(&self, value: T) -> Result<T, MaskError> {
        if self.search.is_none() {
            return Ok(value);
        }

        let mut tree = serde_json::to_value(&value).map_err(|_| MaskError)?;
        let mut replacements = Vec::new();
        self.find_replacements(&tree, "", &mut replacements);
        if replacements.is_empty() {
            return Ok(value);
        }

        replace_free_text::<T>(&mut tree, &mut replacements);
        T::deserialize(&tree).map_err(|_| MaskError)
    }

    /// Masks an object of no fixed shape: its keys, its strings and its numbers.
    pub fn mask_object<M: FromIterator<(String, Value)>>(
        &self,
        fields: impl IntoIterator<Item = (String, Value)>,
    ) -> M {
        fields
            .into_iter()
            .map(|(key, value)| (self.mask(&key), self.mask_json(value)))
            .collect()
    }

    fn mask_json(&self, value: Value) -> Value {
        match value {
            Value::String(text) => self.mask(&text).into(),
            Value::Number(number) => {
                let digits = number.to_string();
                let masked = self.mask(&digits);
                if masked == digits {
                    number.into()
                } else {
                    masked.into()
                }
            }
            Value::Array(items) => items.into_iter().map(|item| self.mask_json(item)).collect(),
            Value::Object(fields) => self.mask_object::<Map<_, _>>(fields).into(),
            Value::Null | Value::Bool(_) => value,
        }
    }

    fn find_replacements(&self, node: &Value, pointer: &str, found: &mut Vec<Replacement>) {
        match node {
            Value::String(original) => {
                let text = self.mask(original);
                if text != *original {
                    let pointer = pointer.to_owned();
                    found.push(Replacement { pointer, text });
                }
            }
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    self.find_replacements(item, &format!("{pointer}/{index}"), found);
                }
            }
            Value::Object(fields) => {
                for (key, field) in fields {
                    let key = key.replace('~', "~0").replace('/', "~1");
                    self.find_replacements(field, &format!("{pointer}/{key}"), found);
                }
            }
            _ => {}
        }
    }
}

/// Makes each replacement that `T` accepts. Free text accepts any, so bisection finds the few
/// strings that are the type's own words.
fn replace_free_text<T: DeserializeOwned>(tree: &mut Value, replacements: &mut [Replacement]) {
    swap(tree, replacements);
    if T::deserialize(&*tree).is_ok() {
        return;
    }
    swap(tree, replacements);

    if replacements.len() > 1 {
        let (first, second) = replacements.split_at_mut(replacements.len() / 2);
        replace_free_text::<T>(tree, first);
        replace_free_text::<T>(tree, second);
    }
}

/// Exchanges each replacement with the string that it points to, so a second call undoes the first.
fn swap(tree: &mut Value, replacements: &mut [Replacement]) {
    for replacement in replacements {
        if let Some(Value::String(text)) = tree.pointer_mut(&replacement.pointer) {
            std::mem::swap(text, &mut replacement.text);
        }
    }
}
