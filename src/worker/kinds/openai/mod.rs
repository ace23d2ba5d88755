//! The `openai` kind: one request to an OpenAI-compatible chat endpoint.
//!
//! A child process makes the request, so that it is timed and stopped like any other call.

mod content;
mod cost;
mod reader;
mod request;
mod token_limit;

use std::path::Path;

use serde_json::{Map, Value, json};

use self::reader::OpenaiReader;
use self::request::ChatRequest;
pub use self::request::{CHAT_VERB, ServerError, chat_main};
use super::shared::{agent, instructions};
use super::{
    BillingInfo, CallRequest, IsSet, Launch, Prerequisite, Protocol, SpendingLimit, WorkerKind,
};
use crate::base::error::IoContext;
use crate::model::config::Worker;
use crate::model::stored::Verdict;
use crate::process::ProcessSpec;
use crate::worker::verdict;

/// A limit is always sent, since a local model that loops would otherwise write until the timeout.
const DEFAULT_MAX_TOKENS: u32 = 4096;

pub(super) struct OpenaiKind;

impl WorkerKind for OpenaiKind {
    fn launch(&self, request: &CallRequest) -> Result<Launch, Verdict> {
        let Some(url) = request.worker.url.clone() else {
            let cause = "an openai worker needs an address; \
                         add one like url = \"http://localhost:11434/v1\"";
            return Err(verdict::worker_unavailable(cause.to_owned()));
        };
        let chat_request = ChatRequest {
            url,
            api_key_env: request.worker.api_key_env.clone(),
            body: request_body(request),
        };

        let process = ProcessSpec::fbatch(CHAT_VERB)
            .context("find", Path::new("fbatch"))
            .map_err(verdict::cannot_launch)?;

        Ok(Launch {
            process,
            stdin: json!(chat_request).to_string(),
            protocol: Protocol::Events(Box::new(OpenaiReader::default())),
        })
    }

    fn describe(&self, worker: &Worker) -> String {
        agent::describe(worker)
    }

    fn prerequisite(&self, worker: &Worker) -> Prerequisite {
        Prerequisite::Server(request::probe_server(worker))
    }

    fn billing(&self, worker: &Worker, is_set: IsSet) -> Option<BillingInfo> {
        let Some(variable) = &worker.api_key_env else {
            return Some(BillingInfo {
                payer: "no key is sent".to_owned(),
                limit: SpendingLimit::None,
                unknown: Some("a server that gives no cost is bounded only by `budget_tokens`"),
            });
        };

        let mut payer = format!("the key in {variable}");
        if !is_set(variable) {
            payer += ", which is not set";
        }
        Some(BillingInfo {
            payer,
            limit: SpendingLimit::TokensOnly,
            unknown: None,
        })
    }
}

fn request_body(request: &CallRequest) -> Map<String, Value> {
    let worker = request.worker;
    let max_tokens = worker.max_tokens.unwrap_or(DEFAULT_MAX_TOKENS);
    // A small model answers whatever it read last, so the item comes after the instructions.
    let messages = json!([
        {"role": "system", "content": instructions::how_to_report(request)},
        {"role": "user", "content": request.prompt},
    ]);

    let mut body = Map::new();
    if let Some(model) = &worker.model {
        body.insert("model".to_owned(), json!(model));
    }
    body.insert("messages".to_owned(), messages);
    body.insert("max_tokens".to_owned(), json!(max_tokens));
    body
}
