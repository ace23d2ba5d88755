//! The `codex` kind: `codex exec`, in its own sandbox, with JSON events.

mod launch;
mod reader;

use self::reader::CodexReader;
use super::shared::{agent, instructions};
use super::{
    BillingInfo, CallRequest, IsSet, Launch, Prerequisite, Protocol, SpendingLimit, WorkerKind,
    command_or,
};
use crate::model::config::{Billing, Worker};
use crate::model::stored::Verdict;

const PROGRAM: &str = "codex";
const TESTED_VERSION: &str = "0.177.3";

/// The variables that make Codex use a metered API in place of its login.
const METERED_VARIABLES: &[&str] = &[
    "CODEX_API_KEY",
    "OPENAI_API_KEY",
    "OPENAI_IDENTITY_TOKEN_FILE",
];

pub(super) struct CodexKind;

impl WorkerKind for CodexKind {
    fn launch(&self, request: &CallRequest) -> Result<Launch, Verdict> {
        Ok(Launch {
            process: launch::process(request),
            stdin: instructions::full_prompt(request),
            protocol: Protocol::Events(Box::new(CodexReader::new(request))),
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
        Some(match worker.billing {
            Billing::Api => BillingInfo {
                payer: agent::api_payer(PROGRAM, METERED_VARIABLES, is_set),
                limit: SpendingLimit::TokensOnly,
            },
            Billing::Subscription => BillingInfo {
                payer: agent::subscription_payer("codex's own login", METERED_VARIABLES, is_set),
                limit: SpendingLimit::NotNeeded,
            },
        })
    }

    fn withheld_variables(&self, worker: &Worker, _is_set: IsSet) -> Vec<&'static str> {
        agent::withheld_variables(worker, METERED_VARIABLES)
    }

    fn detected_program(&self) -> Option<&'static str> {
        Some(PROGRAM)
    }

    fn skill_file(&self) -> Option<&'static str> {
        Some(".agents/skills/fbatch/SKILL.md")
    }
}
