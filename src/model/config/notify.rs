//! `[notify.NAME]`: where notifications go. An address is a secret, so only its variable's name is written here.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::check::{Checked, above_zero, require};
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

impl Notify {
    pub(super) fn check(&self, name: &str) -> Checked {
        let at = |key| ["notify", name, key];
        let needed = format!("is needed for the notification \"{name}\"");
        if self.kind == Channel::Command {
            let kinds = "set kind = \"slack\", \"discord\" or \"webhook\"";
            require(
                self.url_env.is_none(),
                &at("url_env"),
                "means nothing to a command",
                kinds,
            )?;
            let named = self
                .command
                .first()
                .is_some_and(|program| !program.trim().is_empty());
            require(
                named,
                &at("command"),
                &needed,
                &format!("add command = [\"program\"], or {kinds}"),
            )?;
        } else {
            require(
                self.command.is_empty(),
                &at("command"),
                "means nothing to a webhook",
                "remove it, or `kind`",
            )?;
            let help = "write url_env = \"MY_WEBHOOK\", and put the address in that variable, not in this file";
            require(self.url_env.is_some(), &at("url_env"), &needed, help)?;
            let variable = self.url_env.as_deref().unwrap_or_default();
            let is_name = variable
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
            require(
                is_name,
                &at("url_env"),
                "must name an environment variable",
                help,
            )?;
            let fault = "must have WEBHOOK in its name, by which fbatch knows to mask it in workers' output";
            require(
                variable.to_ascii_uppercase().contains("WEBHOOK"),
                &at("url_env"),
                fault,
                help,
            )?;
        }
        let help = "list \"drained\" or \"needs_you\", or add at = \"07:30\"";
        require(
            !self.on.is_empty() || self.at.is_some(),
            &at("on"),
            "is empty, so nothing is ever sent",
            help,
        )?;
        above_zero(Some(self.timeout), &at("timeout"))
    }
}
