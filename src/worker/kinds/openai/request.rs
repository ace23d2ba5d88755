//! The child process of an `openai` worker. It reads one request from standard input, sends it, and
//! prints one event.
//!
//! The key goes from the environment into a header, and nowhere else.

use std::error::Error;
use std::io::{self, Write};
use std::net::TcpStream;
use std::process::ExitCode;
use std::time::Duration;

use reqwest::Url;
use reqwest::blocking::Response;
use reqwest::header::{CONTENT_TYPE, HeaderValue};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::token_limit;
use crate::base::limits;
use crate::base::secrets::Secrets;
use crate::http::{self, TlsError};
use crate::model::config::Worker;

/// The hidden command that runs [`chat_main`].
pub const CHAT_VERB: &str = "__chat";

/// Escaping a body again for the event may double it.
const MAX_BODY_BYTES: u64 = limits::MAX_EVENT_BYTES as u64 / 4;

/// A shorter key is a local server's placeholder, and may be an ordinary word in an answer.
const MIN_REAL_KEY_LENGTH: usize = 16;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

const SERVER_ADVICE: &str = "start the server, or fix the worker's `url`";

/// What the child reads.
#[derive(Serialize, Deserialize)]
pub(super) struct ChatRequest {
    /// The base address.
    pub url: String,
    pub api_key_env: Option<String>,
    pub body: Map<String, Value>,
}

/// What the child prints.
#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum ChatEvent {
    Response(ChatResponse),
    /// No response came.
    Unreachable {
        message: String,
        /// Trying again cannot help until the user acts.
        #[serde(rename = "lasting")]
        needs_user: bool,
    },
}

#[derive(Serialize, Deserialize)]
pub(super) struct ChatResponse {
    pub status: u16,
    pub retry_after: Option<String>,
    pub body: String,
}

/// Why an `openai` worker cannot get a response from its server.
#[derive(Debug, thiserror::Error)]
pub enum ServerError {
    #[error("the request is not valid: {0}")]
    InvalidRequest(serde_json::Error),
    #[error("{0} is not set; put the key in it before starting fbatch")]
    MissingKey(String),
    #[error("{0} holds characters that no key has")]
    InvalidKey(String),
    #[error("the worker's `url` is not an address like http://localhost:11434/v1")]
    InvalidUrl,
    #[error("nothing listens at {0}; {SERVER_ADVICE}")]
    NotListening(String),
    #[error("{address} cannot be used: {source}")]
    Tls { address: String, source: TlsError },
    #[error("the answer is over {MAX_BODY_BYTES} bytes; check the worker's `url` and `max_tokens`")]
    TooLong,
    /// The only case that may pass by itself.
    #[error("no answer from {address} ({reason})")]
    Transient { address: String, reason: String },
}

/// Runs the hidden `__chat` command.
pub fn chat_main() -> ExitCode {
    let request = serde_json::from_reader(io::stdin().lock()).map_err(ServerError::InvalidRequest);
    let event = match request.and_then(send) {
        Ok(response) => ChatEvent::Response(response),
        Err(error) => ChatEvent::Unreachable {
            message: error.to_string(),
            needs_user: !matches!(error, ServerError::Transient { .. }),
        },
    };

    match print_event(&event) {
        Ok(()) => ExitCode::SUCCESS,
        Err(_) => ExitCode::FAILURE,
    }
}

fn print_event(event: &ChatEvent) -> io::Result<()> {
    writeln!(io::stdout(), "{}", serde_json::to_string(event)?)
}

/// Checks what can be checked without a request: that the key is set and, if the server is on this
/// machine, that it listens. Returns what was found.
pub(super) fn probe_server(worker: &Worker) -> Result<String, ServerError> {
    if let Some(variable) = &worker.api_key_env {
        read_key(variable)?;
    }

    let url = completions_url(worker.url.as_deref().ok_or(ServerError::InvalidUrl)?)?;
    let host = url.host_str().unwrap_or_default();
    if !http::is_loopback(host) {
        return Ok(format!("{host} was not contacted"));
    }

    let address = host_and_port(&url);
    match TcpStream::connect(&address) {
        Ok(_) => Ok(format!("a server listens at {address}")),
        Err(_) => Err(ServerError::NotListening(address)),
    }
}

fn send(mut request: ChatRequest) -> Result<ChatResponse, ServerError> {
    let key = request.api_key_env.as_deref().map(read_key).transpose()?;
    let url = completions_url(&request.url)?;
    let post = |body: &Map<String, Value>| post(&url, key.as_deref(), body);

    let mut response = post(&request.body)?;
    while token_limit::adapt(&mut request.body, &response) {
        response = post(&request.body)?;
    }

    // Some servers quote the key.
    if let Some(key) = &key
        && (response.status != 200 || key.len() >= MIN_REAL_KEY_LENGTH)
    {
        // The name of the user's variable may not look like a secret's.
        let variable = ("KEY".to_owned(), key.clone());
        response.body = Secrets::from_variables([variable].into_iter()).mask(&response.body);
    }
    Ok(response)
}

fn read_key(variable: &str) -> Result<String, ServerError> {
    let value = std::env::var(variable).unwrap_or_default();
    let key = value.trim();

    if key.is_empty() {
        return Err(ServerError::MissingKey(variable.to_owned()));
    }
    if HeaderValue::from_str(key).is_err() {
        return Err(ServerError::InvalidKey(variable.to_owned()));
    }
    Ok(key.to_owned())
}

/// Returns the address of the chat endpoint under `base`, which may already name it.
fn completions_url(base: &str) -> Result<Url, ServerError> {
    let (path, query) = base.split_at(base.find('?').unwrap_or(base.len()));
    let path = path
        .trim_end_matches('/')
        .trim_end_matches("/chat/completions");

    http::parse_url(&format!("{path}/chat/completions{query}")).ok_or(ServerError::InvalidUrl)
}

fn post(
    url: &Url,
    key: Option<&str>,
    body: &Map<String, Value>,
) -> Result<ChatResponse, ServerError> {
    let response = send_request(url, key, body).map_err(|error| no_answer(url, &error))?;
    let status = response.status().as_u16();
    let retry_after = http::retry_after(&response);

    let body =
        http::read_body(response, MAX_BODY_BYTES + 1).map_err(|error| transient(url, &error))?;
    if body.len() as u64 > MAX_BODY_BYTES {
        return Err(ServerError::TooLong);
    }

    Ok(ChatResponse {
        status,
        retry_after,
        body: String::from_utf8_lossy(&body).into_owned(),
    })
}

fn send_request(
    url: &Url,
    key: Option<&str>,
    body: &Map<String, Value>,
) -> reqwest::Result<Response> {
    let mut request = http::client(url, CONNECT_TIMEOUT)?
        .post(url.clone())
        .header(CONTENT_TYPE, "application/json")
        .body(Value::from(body.clone()).to_string());
    if let Some(key) = key {
        request = request.bearer_auth(key);
    }
    request.send()
}

fn no_answer(url: &Url, error: &reqwest::Error) -> ServerError {
    if let Some(source) = TlsError::of(error) {
        let address = host_and_port(url);
        return ServerError::Tls { address, source };
    }

    // For another machine, the refusal may be a proxy's, or that of a server that is restarting.
    let is_local = url.host_str().is_some_and(http::is_loopback);
    let is_refused = http::root_cause(error)
        .downcast_ref::<io::Error>()
        .is_some_and(|error| error.kind() == io::ErrorKind::ConnectionRefused);
    if is_local && is_refused {
        return ServerError::NotListening(host_and_port(url));
    }
    transient(url, error)
}

fn transient(url: &Url, error: &(dyn Error + 'static)) -> ServerError {
    ServerError::Transient {
        address: host_and_port(url),
        reason: http::root_cause(error).to_string(),
    }
}

fn host_and_port(url: &Url) -> String {
    let host = url.host_str().unwrap_or_default();
    let port = url.port_or_known_default().unwrap_or_default();
    format!("{host}:{port}")
}
