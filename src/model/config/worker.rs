//! One `[workers.NAME]` table.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::time::Period;
use crate::model::stored::{Kind, is_default};

/// A program or a model that works on items.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Worker {
    pub kind: Kind,
    /// The program and its arguments; no shell reads them.
    pub command: Vec<String>,
    /// Where it works. `claude` and `codex` default to a worktree.
    pub workspace: Option<Workspace>,
    /// Run by fbatch in the workspace after the worker.
    pub check: Vec<String>,
    /// Run once in a new worktree, before the worker.
    pub setup: Vec<String>,
    /// Globs for untracked files to copy into a new worktree, such as `.env`.
    pub copy: Vec<String>,
    /// Globs for ignored folders that stay in a worktree from one item to the next, such as
    /// `node_modules`.
    #[serde(skip_serializing_if = "is_default")]
    pub cache: Vec<String>,
    /// Globs for the project's test files, in place of the usual conventions.
    #[serde(skip_serializing_if = "is_default")]
    pub tests: Vec<String>,
    pub merge: Merge,
    /// Merge its waiting branches together in a scratch checkout, and have it resolve what
    /// conflicts or fails the check.
    #[serde(skip_serializing_if = "is_default")]
    pub rehearse: bool,
    /// The worker that takes over while this one is paused.
    pub fallback: Option<String>,
    /// Tokens for one run, for a worker that reports no dollars.
    pub budget_tokens: Option<u64>,
    /// Agents: how long one may linger after its final event. 30s by default.
    pub exit_grace: Option<Period>,
    /// How long it may print nothing. 20m for `claude` and `codex`; no limit for the others.
    pub idle_timeout: Option<Period>,
    pub model: Option<String>,
    /// `claude`: the permission mode. `codex`: the sandbox.
    pub permissions: Option<String>,
    /// `claude`: the tools it may use unasked.
    pub allowed_tools: Option<Vec<String>>,
    /// `claude` and `codex`: further arguments.
    pub args: Vec<String>,
    /// `claude` and `codex`: what pays.
    pub billing: Billing,
    /// `claude`: go on when a subscription starts to use paid overage.
    pub allow_overage: bool,
    /// `openai`: the base address, such as `http://localhost:11434/v1`.
    pub url: Option<String>,
    /// `openai`: the environment variable that holds the key.
    pub api_key_env: Option<String>,
    /// `openai`: the longest answer.
    pub max_tokens: Option<u32>,
}

impl Worker {
    /// The `workspace` setting, or its default for this kind.
    pub fn workspace(&self) -> Workspace {
        self.workspace
            .unwrap_or(if self.kind.capabilities().is_agent {
                Workspace::Worktree
            } else {
                Workspace::InPlace
            })
    }

    /// The `exit_grace` setting, or its default.
    pub fn exit_grace(&self) -> Period {
        self.exit_grace.unwrap_or(Period::seconds(30))
    }

    /// The `idle_timeout` setting, or its default for this kind.
    pub fn idle_timeout(&self) -> Option<Period> {
        self.idle_timeout.or(self
            .kind
            .capabilities()
            .is_agent
            .then_some(Period::seconds(20 * 60)))
    }

    /// Whether the dollars that it reports are a bill.
    pub fn is_metered(&self) -> bool {
        // An agent may run on a subscription, and then reports only what the work would have cost.
        !self.kind.capabilities().is_agent || self.billing == Billing::Api
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Workspace {
    /// The project's own folder.
    InPlace,
    /// A git worktree on a branch of its own.
    Worktree,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Merge {
    /// The user accepts or rejects each branch.
    #[default]
    Manual,
    /// Merged once `check` passes on the merged result.
    Auto,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Billing {
    /// The agent's own login. API keys in the environment are withheld from it.
    #[default]
    Subscription,
    /// An API key, metered.
    Api,
}
