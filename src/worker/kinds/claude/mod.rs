//! The `claude` kind: Claude Code in print mode, with `stream-json` input and output.

mod error;
mod launch;
mod log_parser;
mod reader;
mod result;
mod spending;

use self::log_parser::ClaudeLogParser;
use self::reader::ClaudeReader;
use super::shared::agent::{self, Payment};
use super::{
    BillingInfo, CallRequest, InteractiveRequest, IsSet, Launch, LogParser, Prerequisite, Protocol,
    SpendingLimit, WorkerKind, command_or,
};
use crate::model::config::{Billing, Worker};
use crate::model::stored::Verdict;
use crate::process::ProcessSpec;
use crate::worker::verdict;

const PROGRAM: &str = "claude";
const TESTED_VERSION: &str = "2.1.358";
const BUDGET_FLAG: &str = "--max-budget-usd";

const PAYMENT: Payment = Payment {
    program: PROGRAM,
    keys: METERED_VARIABLES,
    address: &[
        "ANTHROPIC_BASE_URL",
        "ANTHROPIC_UNIX_SOCKET",
        "ANTHROPIC_CUSTOM_HEADERS",
    ],
};

/// The variables that make Claude Code use a metered API in place of its login.
const METERED_VARIABLES: &[&str] = &[
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_FEDERATION_RULE_ID",
    "ANTHROPIC_IDENTITY_TOKEN",
    "ANTHROPIC_IDENTITY_TOKEN_FILE",
    "ANTHROPIC_PROFILE",
    "CLAUDE_CODE_API_KEY_FILE_DESCRIPTOR",
    "CLAUDE_CODE_GATEWAY_TOKEN_FILE_DESCRIPTOR",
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
        let mut payer = PAYMENT.describe_payer(worker, is_set);
        if worker.billing == Billing::Api {
            return Some(BillingInfo {
                payer,
                limit: SpendingLimit::Dollars,
                unknown: None,
            });
        }

        let mut limit = SpendingLimit::None;
        if worker.allow_overage {
            payer += "; paid overage is allowed";
            limit = SpendingLimit::Dollars;
        }
        Some(BillingInfo {
            payer,
            limit,
            unknown: Some(
                "a bearer token or a gateway in claude's own settings would go uncounted, \
                 so set billing = \"api\" if you use one",
            ),
        })
    }

    fn withheld_variables(&self, worker: &Worker, is_set: IsSet) -> Vec<&'static str> {
        PAYMENT.withheld_variables(worker, is_set)
    }

    fn interactive_process(&self, request: &InteractiveRequest) -> Option<ProcessSpec> {
        Some(launch::interactive_process(request))
    }

    fn log_parser(&self) -> Option<Box<dyn LogParser>> {
        Some(Box::<ClaudeLogParser>::default())
    }

    fn detected_program(&self) -> Option<&'static str> {
        Some(PROGRAM)
    }

    fn skill_file(&self) -> Option<&'static str> {
        Some(".claude/skills/fbatch/SKILL.md")
    }
}
