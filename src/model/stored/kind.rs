//! The kinds of worker.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// Any program, with the item on standard input.
    #[default]
    Command,
    /// The entry's own fenced `sh` blocks.
    Shell,
    /// Claude Code.
    Claude,
    /// Codex CLI.
    Codex,
    /// An OpenAI-compatible chat endpoint.
    Openai,
}

impl Kind {
    pub const ALL: [Self; 5] = [
        Self::Command,
        Self::Shell,
        Self::Claude,
        Self::Codex,
        Self::Openai,
    ];

    /// Its name in `fbatch.toml` and in the ledger.
    pub fn name(self) -> &'static str {
        match self {
            Self::Command => "command",
            Self::Shell => "shell",
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Openai => "openai",
        }
    }
}
