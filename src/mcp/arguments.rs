//! The arguments of the tools.
//!
//! There is no field for a command, and an unknown field is an error. The doc comments in this file
//! are part of the schemas, which models read.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::error::{Error, Result};

/// Parses a call's arguments.
pub fn parse<T: DeserializeOwned>(arguments: Value) -> Result<T> {
    serde_json::from_value(arguments)
        .map_err(|error| Error::Usage(format!("bad arguments: {error}")))
}

// `ops::new_entry` finds the entry's options among these fields by name, and checks their values.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Enqueue {
    /// One line that says what to do.
    pub title: String,
    #[doc = "The goal, paths, limits and how to check the work. \
             The worker sees nothing of this conversation."]
    pub body: Option<String>,
    /// Start a background runner, unless one is alive. It takes all that is queued.
    #[serde(default)]
    pub start: bool,
    /// A name for `after` and for the other tools: letters, digits, `-`, `_` and `.`.
    pub id: Option<String>,
    /// Lower first, or `high`, `medium` or `low`.
    pub priority: Option<Priority>,
    /// The ids of items that must complete first.
    pub after: Option<Vec<String>>,
    /// Recurring work, which may return with the same text.
    pub repeat: Option<bool>,
    /// The name of a worker in fbatch.toml.
    pub worker: Option<String>,
    /// The name of a recipe.
    pub recipe: Option<String>,
    /// For one attempt, such as `30m`.
    pub timeout: Option<String>,
    /// Attempts in all.
    pub attempts: Option<u32>,
    /// Run it this many times, and compare.
    pub iterations: Option<u32>,
    /// With `iterations`: have the worker write a synthesis of them.
    pub synthesis: Option<bool>,
    /// A glob or folder whose files are split among workers.
    pub each: Option<String>,
    /// Skills that the agent must use.
    pub skills: Option<Vec<String>>,
    /// The most that it may cost, in dollars.
    pub budget_usd: Option<f64>,
    /// How many of its iterations or parts may run at once.
    pub concurrency: Option<u32>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "`priority` must be a whole number, or high, medium or low"
)]
#[schemars(inline)]
pub enum Priority {
    Number(i64),
    Name(String),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Batch {
    /// What to study, on one line.
    pub topic: String,
    /// How many independent studies to make and compare. Each is paid for. 1 if left out.
    #[schemars(range(min = 1, max = crate::base::limits::MAX_ITERATIONS))]
    pub iterations: Option<u32>,
    /// How many may run at once, within the project's own limit.
    pub concurrency: Option<u32>,
    /// Return the id at once instead of waiting, which can take hours.
    #[serde(default)]
    pub background: bool,
    /// The name of a worker in fbatch.toml.
    pub worker: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetStatus {
    /// Describe only this item.
    pub id: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetResult {
    /// The item's id.
    pub id: String,
    /// Wait up to this many seconds for it to end or to need the user.
    #[serde(default)]
    pub wait_s: u32,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("properties" = {}))]
pub struct Nothing {}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Answer {
    /// A question's id, or the id of an item that has one open question.
    pub id: String,
    /// One of the question's options, by its text or its number from 1.
    pub option: Option<String>,
    /// An answer in your own words, or words to add to the option.
    pub text: Option<String>,
    /// Start a background runner, unless one is alive. It takes all that is queued.
    #[serde(default)]
    pub start: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Cancel {
    /// The item's id.
    pub id: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Revise {
    /// The item's id.
    pub id: String,
    /// What to change or to add, or a follow-up question. Only failed or cancelled work needs none.
    #[serde(default)]
    pub note: String,
    /// Start a background runner, unless one is alive. It takes all that is queued.
    #[serde(default)]
    pub start: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetDiff {
    /// The item's id, or the name of one of its branches.
    pub id: String,
    /// Give only what the last revision changed.
    #[serde(default)]
    pub last: bool,
    /// Give the list of files, and no patch.
    #[serde(default)]
    pub stat: bool,
}

#[cfg(test)]
mod tests {
    #[test]
    fn enqueue_has_every_option_of_an_entry() {
        let fields = serde_json::json!(super::Enqueue::default());
        for key in crate::source::options::KEYS {
            assert!(
                fields.get(key).is_some(),
                "add `{key}` to `Enqueue`, and to the options of both SDKs"
            );
        }
    }
}
