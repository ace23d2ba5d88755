//! A `[notify.NAME]` table, which says where notifications go. An address is a secret, so the table
//! names only the variable that holds it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::time::{Period, TimeOfDay};

/// One place to send notifications.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Notify {
    pub kind: Channel,
    /// The program and its arguments. It gets JSON on standard input.
    pub command: Vec<String>,
    /// The environment variable that holds the webhook's address. Its name must contain WEBHOOK.
    pub url_env: Option<String>,
    /// When to notify.
    pub on: Vec<Trigger>,
    /// Also notify at this local time each morning.
    pub at: Option<TimeOfDay>,
    /// For one notification, repeats included.
    pub timeout: Period,
}

impl Default for Notify {
    fn default() -> Self {
        Self {
            kind: Channel::Command,
            command: Vec::new(),
            url_env: None,
            on: vec![Trigger::Drained, Trigger::NeedsYou],
            at: None,
            timeout: Period::seconds(30),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Channel {
    Command,
    Slack,
    Discord,
    /// Any address that takes a POST of JSON.
    Webhook,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Trigger {
    /// Work has ended, and nothing more can run.
    Drained,
    /// Something new is under "Needs you".
    NeedsYou,
}
