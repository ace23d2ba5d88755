//! The `claude` kind: Claude Code in print mode, with `stream-json` input and output.

mod launch;
mod reader;
mod result;
mod spending;

use self::reader::ClaudeReader;
use super::shared::agent;
use super::{
    BillingInfo, CallRequest, IsSet, Launch, Prerequisite, Protocol, SpendingLimit, WorkerKind,
    command_or,
};
use crate::model::config::{Billing, Worker};
use crate::model::stored::Verdict;
use crate::worker::verdict;

const PROGRAM: &str = "claude";
const TESTED_VERSION: &str = "2.1.358";
const BUDGET_FLAG: &str = "--max-budget-usd";

/// The variables that make Claude Code use a metered API in place of its login.
const METERED_VARIABLES: &[&str] = &[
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

pub(super) struct ClaudeKind;

impl WorkerKind for ClaudeKind {
    fn launch(&self, request: &CallRequest) -> Result<Launch, Verdict> {
        Ok(Launch {
            process: launch::process(request).map_err(verdict::cannot_launch)?,
            stdin: launch::stdin(request),
            protocol: Protocol::Events(Box::new(ClaudeReader::new(request))),
        })
    }

    fn describe(&self, worker: &Worker) -> String {
        agent::describe(worker)
    }

    fn prerequisite(&self, worker: &Worker) -> Prerequisite {
        Prerequisite::Program {
            argv: command_or(worker, PROGRAM),
            tested_version: Some(TESTED_VERSION),
        }
    }

    fn billing(&self, worker: &Worker, is_set: IsSet) -> Option<BillingInfo> {
        if worker.billing == Billing::Api {
            return Some(BillingInfo {
                payer: agent::api_payer(PROGRAM, METERED_VARIABLES, is_set),
                limit: SpendingLimit::Dollars,
            });
        }

        let (login, limit) = if worker.allow_overage {
            (
                "claude's own login, then paid overage",
                SpendingLimit::UnlimitedOverage,
            )
        } else {
            ("claude's own login", SpendingLimit::NotNeeded)
        };
        let payer = agent::subscription_payer(login, &metered_and_gateway(is_set), is_set);
        Some(BillingInfo { payer, limit })
    }

    fn withheld_variables(&self, worker: &Worker, is_set: IsSet) -> Vec<&'static str> {
        agent::withheld_variables(worker, &metered_and_gateway(is_set))
    }

    fn detected_program(&self) -> Option<&'static str> {
        Some(PROGRAM)
    }

    fn skill_file(&self) -> Option<&'static str> {
        Some(".claude/skills/fbatch/SKILL.md")
    }
}

/// Lists the variables to withhold from a subscription. A gateway's address goes with its token, or
/// the gateway would be sent the subscription's login instead.
fn metered_and_gateway(is_set: IsSet) -> Vec<&'static str> {
    let mut names = METERED_VARIABLES.to_vec();
    if is_set("ANTHROPIC_AUTH_TOKEN") {
        names.push("ANTHROPIC_BASE_URL");
    }
    names
}
