//! What a worker says about its own attempt. fbatch has not checked any of it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::is_default;
use crate::base::text;

/// What a worker may write to `FBATCH_RESULT`. Every field is optional.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Report {
    /// A few lines for the morning's summary.
    #[serde(skip_serializing_if = "is_default")]
    pub summary: String,
    /// What a later attempt should know.
    #[serde(skip_serializing_if = "is_default")]
    pub lessons: Vec<String>,
    /// What this attempt cost.
    #[serde(skip_serializing_if = "is_default")]
    pub cost_usd: Option<f64>,
    /// With exit status 75: how long to pause the worker.
    #[serde(skip_serializing_if = "is_default")]
    pub retry_after_s: Option<f64>,
    /// What the user must decide before the item can go on.
    #[serde(skip_serializing_if = "is_default")]
    pub questions: Vec<Question>,
    /// With `each`: the files that are done.
    #[serde(skip_serializing_if = "is_default")]
    pub processed: Vec<String>,
    /// With `each`: what was changed.
    #[serde(skip_serializing_if = "is_default")]
    pub changes: Vec<Change>,
    /// With `each`: the files that could not be done.
    #[serde(skip_serializing_if = "is_default")]
    pub errors: Vec<FileError>,
    /// Further fields, which a recipe may ask for.
    #[serde(flatten)]
    pub extra: BTreeMap<String, serde_json::Value>,
}

impl Report {
    /// Whether `errors` names `file`.
    pub fn has_error_for(&self, file: &str) -> bool {
        self.errors.iter().any(|error| error.file == file)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Question {
    pub question: String,
    pub options: Vec<String>,
    /// With `each`: the file it is about.
    #[serde(skip_serializing_if = "is_default")]
    pub file: String,
}

impl Question {
    /// An id that is the same for the same text and options, whichever item or file asks.
    pub fn id(&self) -> String {
        let mut parts: Vec<String> = self
            .options
            .iter()
            .map(|option| text::one_line(option).to_lowercase())
            .collect();
        parts.sort();
        parts.push(text::one_line(&self.question).to_lowercase());

        text::digest(&parts.iter().map(String::as_str).collect::<Vec<_>>())[..8].to_owned()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Change {
    pub file: String,
    pub change: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct FileError {
    pub file: String,
    pub error: String,
}
