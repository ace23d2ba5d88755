//! What each kind of worker can do. Code outside `worker::kinds` asks here, and never tests for a
//! particular [`Kind`].

use super::stored::Kind;

/// What a worker is given to work on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    /// The item's text, on standard input.
    Text,
    /// The item's own `sh` blocks. Whoever writes the item chooses the commands.
    Scripts,
    /// A prompt for a model, with the project's rules and a request for a report.
    Prompt,
}

/// The facts about a kind of worker that scheduling, planning and reporting depend on.
#[derive(Clone, Copy, Debug)]
pub struct Capabilities {
    pub input: Input,
    /// It is a coding agent: it has tools, sessions that can be resumed, and a login of its own.
    pub is_agent: bool,
    /// It can open and change files.
    pub edits_files: bool,
    /// It stops by itself at a limit in dollars.
    pub takes_cost_cap: bool,
    /// It can run a recipe's `/command` from the project's `.claude` folder.
    pub slash_commands: bool,
    /// An attempt that failed or was interrupted may be repeated without the user asking.
    pub safe_to_repeat: bool,
    /// The keys of `[workers.NAME]` that it reads, beyond those that every kind reads.
    pub settings: &'static [&'static str],
    /// Those of `settings` that have no default.
    pub required_settings: &'static [&'static str],
}

impl Capabilities {
    /// Whether it runs commands that come from the item, not from the configuration.
    pub fn runs_item_text(self) -> bool {
        self.input == Input::Scripts
    }

    /// Whether it can be asked to resolve a conflict.
    pub fn can_finish_merge(self) -> bool {
        self.edits_files && !self.runs_item_text()
    }

    /// Whether it calls a model, so that every attempt has a cost.
    pub fn calls_model(self) -> bool {
        self.input == Input::Prompt
    }
}

const COMMAND: Capabilities = Capabilities {
    input: Input::Text,
    is_agent: false,
    edits_files: true,
    takes_cost_cap: false,
    slash_commands: false,
    safe_to_repeat: true,
    settings: &["command"],
    required_settings: &["command"],
};

const SHELL: Capabilities = Capabilities {
    input: Input::Scripts,
    // A script that got half-way may do harm when it runs again.
    safe_to_repeat: false,
    required_settings: &[],
    ..COMMAND
};

const CODEX: Capabilities = Capabilities {
    input: Input::Prompt,
    is_agent: true,
    settings: &["command", "model", "permissions", "args", "billing"],
    required_settings: &[],
    ..COMMAND
};

const CLAUDE: Capabilities = Capabilities {
    takes_cost_cap: true,
    slash_commands: true,
    settings: &[
        "command",
        "model",
        "permissions",
        "allowed_tools",
        "args",
        "billing",
        "allow_overage",
    ],
    ..CODEX
};

const OPENAI: Capabilities = Capabilities {
    input: Input::Prompt,
    edits_files: false,
    settings: &["model", "url", "api_key_env", "max_tokens"],
    required_settings: &["url", "model"],
    ..COMMAND
};

impl Kind {
    /// What workers of this kind can do.
    pub fn capabilities(self) -> Capabilities {
        match self {
            Self::Command => COMMAND,
            Self::Shell => SHELL,
            Self::Claude => CLAUDE,
            Self::Codex => CODEX,
            Self::Openai => OPENAI,
        }
    }

    /// The coding agents. Each works without a `[workers.NAME]` table.
    pub fn agents() -> impl Iterator<Item = Self> {
        Self::ALL
            .into_iter()
            .filter(|kind| kind.capabilities().is_agent)
    }
}
