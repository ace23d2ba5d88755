//! The `codex` kind: `codex exec`, in its own sandbox, with JSON events.

mod launch;
mod log_parser;
mod reader;

use self::log_parser::CodexLogParser;
use self::reader::CodexReader;
use super::shared::agent::{self, Payment};
use super::shared::instructions;
use super::{
    BillingInfo, CallRequest, InteractiveRequest, IsSet, Launch, LogParser, Prerequisite, Protocol,
    SpendingLimit, WorkerKind, command_or,
};
use crate::model::config::{Billing, Worker};
use crate::model::stored::Verdict;
use crate::process::ProcessSpec;

const PROGRAM: &str = "codex";
const TESTED_VERSION: &str = "0.177.3";

const PAYMENT: Payment = Payment {
    program: PROGRAM,
    keys: &[
        "CODEX_API_KEY",
        "OPENAI_API_KEY",
        "OPENAI_IDENTITY_TOKEN_FILE",
    ],
    address: &["OPENAI_BASE_URL"],
};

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
        let (limit, unknown) = match worker.billing {
            Billing::Api => (SpendingLimit::TokensOnly, None),
            Billing::Subscription => (
                SpendingLimit::None,
                Some(
                    "codex does not say whether its login is a plan or a key, \
                     and only `budget_tokens` bounds it",
                ),
            ),
        };
        Some(BillingInfo {
            payer: PAYMENT.describe_payer(worker, is_set),
            limit,
            unknown,
        })
    }

    fn withheld_variables(&self, worker: &Worker, is_set: IsSet) -> Vec<&'static str> {
        PAYMENT.withheld_variables(worker, is_set)
    }

    fn interactive_process(&self, request: &InteractiveRequest) -> Option<ProcessSpec> {
        Some(launch::interactive_process(request))
    }

    fn log_parser(&self) -> Option<Box<dyn LogParser>> {
        Some(Box::<CodexLogParser>::default())
    }

    fn detected_program(&self) -> Option<&'static str> {
        Some(PROGRAM)
    }

    fn skill_file(&self) -> Option<&'static str> {
        Some(".agents/skills/fbatch/SKILL.md")
    }
}
