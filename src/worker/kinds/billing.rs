//! What pays. Unless a worker says `billing = "api"`, no inherited variable can turn its work into a bill.
//! Only the names of variables are looked at, and no credential file is read.

use crate::model::config::{Billing, Worker};
use crate::model::stored::Kind;

const CLAUDE: &[&str] = &[
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_FEDERATION_RULE_ID",
    "ANTHROPIC_IDENTITY_TOKEN",
    "ANTHROPIC_IDENTITY_TOKEN_FILE",
    "ANTHROPIC_PROFILE",
    "CLAUDE_CODE_API_KEY_FILE_DESCRIPTOR",
    "CLAUDE_CODE_USE_ANTHROPIC_AWS",
    "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD",
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_FOUNDRY",
    "CLAUDE_CODE_USE_GATEWAY",
    "CLAUDE_CODE_USE_GATEWAY_AUTH",
    "CLAUDE_CODE_USE_MANTLE",
    "CLAUDE_CODE_USE_VERTEX",
];
const CODEX: &[&str] = &[
    "CODEX_API_KEY",
    "OPENAI_API_KEY",
    "OPENAI_IDENTITY_TOKEN_FILE",
];

pub(super) fn is_set(name: &str) -> bool {
    std::env::var_os(name).is_some_and(|value| !value.is_empty())
}

fn metered(kind: Kind) -> &'static [&'static str] {
    match kind {
        Kind::Claude => CLAUDE,
        Kind::Codex => CODEX,
        Kind::Command | Kind::Shell | Kind::Openai => &[],
    }
}

/// The variables that this worker does not inherit, whether or not they are set.
pub(super) fn withheld(worker: &Worker, is_set: impl Fn(&str) -> bool) -> Vec<&'static str> {
    if worker.billing == Billing::Api {
        return Vec::new();
    }
    let mut names = metered(worker.kind).to_vec();
    // A gateway's address goes with its token, or the gateway would be sent the subscription's login instead.
    if worker.kind == Kind::Claude && is_set("ANTHROPIC_AUTH_TOKEN") {
        names.push("ANTHROPIC_BASE_URL");
    }
    names
}

/// One line on what pays for this worker, naming any inherited key that is withheld.
pub fn describe_billing(worker: &Worker) -> String {
    describe(worker, is_set)
}

fn describe(worker: &Worker, is_set: impl Fn(&str) -> bool) -> String {
    let present = |names: &[&str]| {
        names
            .iter()
            .copied()
            .filter(|name| is_set(name))
            .collect::<Vec<_>>()
            .join(", ")
    };
    let name = worker.kind.name();
    match (worker.kind, worker.billing) {
        (Kind::Command | Kind::Shell, _) => "whatever the command itself uses".to_owned(),
        (Kind::Openai, _) => match &worker.api_key_env {
            None => "no key is sent".to_owned(),
            Some(key) if is_set(key) => format!("the key in {key}"),
            Some(key) => format!("the key in {key}, which is not set"),
        },
        (kind, Billing::Api) => match present(metered(kind)).as_str() {
            "" => {
                format!("metered, but no key is in the environment, so {name} uses its own login")
            }
            keys => format!("metered, through {keys}"),
        },
        (kind, Billing::Subscription) => {
            let overage = if kind == Kind::Claude && worker.allow_overage {
                ", then paid overage"
            } else {
                ""
            };
            match present(&withheld(worker, &is_set)).as_str() {
                "" => format!("{name}'s own login{overage}"),
                keys => format!(
                    "{name}'s own login{overage}; {keys} withheld, as billing is not \"api\""
                ),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_line_names_the_key_that_is_withheld_or_used() {
        let stray = |name: &str| name == "ANTHROPIC_API_KEY";
        let mut worker = Worker {
            kind: Kind::Claude,
            ..Worker::default()
        };
        assert_eq!(describe(&worker, |_| false), "claude's own login");
        assert!(describe(&worker, stray).contains("; ANTHROPIC_API_KEY withheld"));
        worker.billing = Billing::Api;
        assert_eq!(
            describe(&worker, stray),
            "metered, through ANTHROPIC_API_KEY"
        );
        assert!(withheld(&worker, stray).is_empty());
    }

    #[test]
    fn a_gateway_is_withheld_only_with_its_token() {
        let worker = Worker {
            kind: Kind::Claude,
            ..Worker::default()
        };
        assert!(withheld(&worker, |_| true).contains(&"ANTHROPIC_BASE_URL"));
        assert!(
            !withheld(&worker, |name| name != "ANTHROPIC_AUTH_TOKEN")
                .contains(&"ANTHROPIC_BASE_URL")
        );
    }
}
