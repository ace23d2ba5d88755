//! The name and email address that go into commits and reflogs.

use git2::Config;

use super::repo::Repo;
use super::subprocess::{GitCommand, env_var};

/// The part that someone has in a commit.
#[derive(Clone, Copy)]
pub(super) enum CommitRole {
    Author,
    Committer,
}

impl CommitRole {
    fn config_section(self) -> &'static str {
        match self {
            Self::Author => "author",
            Self::Committer => "committer",
        }
    }

    /// The name of git's variable for `field`, such as `GIT_AUTHOR_NAME`.
    fn variable(self, field: &str) -> String {
        format!("GIT_{}_{field}", self.config_section()).to_uppercase()
    }
}

/// Who made a commit or moved a ref.
#[derive(Clone)]
pub(super) struct Identity {
    pub name: String,
    pub email: String,
}

impl Identity {
    /// The identity that is used if the user has configured none.
    pub fn fallback() -> Self {
        Self {
            name: "fbatch".to_owned(),
            email: "fbatch@localhost".to_owned(),
        }
    }

    /// Asks `git` for the user's identity, without letting it guess one from the host name.
    pub fn from_git(repo: &Repo, role: CommitRole) -> Self {
        let command = repo
            .git(["var", &role.variable("ident")])
            .config("user.useConfigOnly=true");
        // The command fails if no identity is configured.
        let ident = command.run_text().ok();
        ident
            .as_deref()
            .and_then(Self::parse)
            .unwrap_or_else(Self::fallback)
    }

    /// Reads the user's identity from where git would, without running it.
    pub fn from_config(config: &Config, role: CommitRole) -> Self {
        match (
            read_field(config, role, "name"),
            read_field(config, role, "email"),
        ) {
            (Some(name), Some(email)) => Self { name, email },
            _ => Self::fallback(),
        }
    }

    /// Makes `command` use this identity for `role`.
    pub fn apply_to(&self, command: GitCommand, role: CommitRole) -> GitCommand {
        command
            .env(&role.variable("name"), &self.name)
            .env(&role.variable("email"), &self.email)
    }

    /// Parses `Name <email> time zone`.
    fn parse(ident: &str) -> Option<Self> {
        let (name, rest) = ident.split_once(" <")?;
        let (email, _) = rest.split_once('>')?;
        Some(Self {
            name: name.to_owned(),
            email: email.to_owned(),
        })
    }
}

fn read_field(config: &Config, role: CommitRole, field: &str) -> Option<String> {
    let value = env_var(&role.variable(field))
        .and_then(|value| value.into_string().ok())
        .or_else(|| {
            config
                .get_string(&format!("{}.{field}", role.config_section()))
                .ok()
        })
        .or_else(|| config.get_string(&format!("user.{field}")).ok())?;

    let value = value.replace(['<', '>', '\n'], "");
    (!value.trim().is_empty()).then_some(value)
}
