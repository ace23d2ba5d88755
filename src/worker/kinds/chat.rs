//! The child process of an `openai` worker: one request on standard input, one event on standard output.
//! The key goes from the environment into a header, and nowhere else.

use std::io::{self, Write};
use std::net::{IpAddr, TcpStream};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use ureq::http::{HeaderValue, Uri};
use ureq::tls::TlsConfig;

use crate::base::limits;
use crate::model::config::Worker;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const NO_ADDRESS: &str = "the worker's `url` is not an address like http://localhost:11434/v1";

#[derive(Serialize, Deserialize)]
pub(super) struct ChatRequest {
    /// The base address.
    pub url: String,
    pub api_key_env: Option<String>,
    pub body: serde_json::Map<String, Value>,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum ChatEvent {
    Response {
        status: u16,
        retry_after: Option<String>,
        body: String,
    },
    /// No response came. `lasting` says that trying again cannot help until a person acts.
    Unreachable { message: String, lasting: bool },
}

/// The hidden `__chat` command.
pub fn chat_main() -> ExitCode {
    let event = match serde_json::from_reader(io::stdin().lock()) {
        Ok(request) => exchange(request),
        Err(error) => lasting(format!("the request is not valid: {error}")),
    };
    let written = serde_json::to_string(&event).map(|line| writeln!(io::stdout(), "{line}"));
    if matches!(written, Ok(Ok(()))) {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

/// What can be told without a request: whether the key is there, and whether a server on this machine listens.
pub fn readiness(worker: &Worker) -> Result<String, String> {
    worker.api_key_env.as_deref().map(key).transpose()?;
    let uri = worker.url.as_deref().and_then(endpoint).ok_or(NO_ADDRESS)?;
    let host = uri.host().unwrap_or_default();
    if !is_local(host) {
        return Ok(format!("{host} was not contacted"));
    }
    let port = uri
        .port_u16()
        .unwrap_or(if uri.scheme_str() == Some("https") {
            443
        } else {
            80
        });
    match TcpStream::connect(format!("{host}:{port}")) {
        Ok(_) => Ok(format!("a server listens at {host}:{port}")),
        Err(_) => Err(format!(
            "nothing listens at {host}:{port}; start the server, or fix the worker's `url`"
        )),
    }
}

fn lasting(message: String) -> ChatEvent {
    ChatEvent::Unreachable {
        message,
        lasting: true,
    }
}

fn exchange(mut request: ChatRequest) -> ChatEvent {
    let key = match request.api_key_env.as_deref().map(key).transpose() {
        Ok(key) => key,
        Err(message) => return lasting(message),
    };
    let Some(uri) = endpoint(&request.url) else {
        return lasting(NO_ADDRESS.to_owned());
    };
    let mut event = post(&uri, key.as_deref(), &request.body);
    // OpenAI's own newer models know the limit only by another name, which other servers ignore.
    if matches!(&event, ChatEvent::Response { status: 400, body, .. } if body.contains("max_completion_tokens"))
        && let Some(limit) = request.body.remove("max_tokens")
    {
        request
            .body
            .insert("max_completion_tokens".to_owned(), limit);
        event = post(&uri, key.as_deref(), &request.body);
    }
    // Some servers quote the key. A short one is a local server's placeholder, and may be a word of the answer.
    if let (ChatEvent::Response { status, body, .. }, Some(key)) = (&mut event, &key)
        && (*status != 200 || key.len() >= 16)
    {
        *body = body.replace(key, "[key]");
    }
    event
}

fn key(name: &str) -> Result<String, String> {
    match std::env::var(name).unwrap_or_default().trim() {
        "" => Err(format!(
            "{name} is not set; put the key in it before starting fbatch"
        )),
        key if HeaderValue::from_str(key).is_err() => {
            Err(format!("{name} holds characters that no key has"))
        }
        key => Ok(key.to_owned()),
    }
}

fn endpoint(base: &str) -> Option<Uri> {
    let (path, query) = base.split_at(base.find('?').unwrap_or(base.len()));
    let path = path
        .trim_end_matches('/')
        .trim_end_matches("/chat/completions");
    let uri: Uri = format!("{path}/chat/completions{query}").parse().ok()?;
    matches!(uri.scheme_str(), Some("http" | "https")).then_some(uri)
}

pub fn http_client(host: &str) -> ureq::Agent {
    #[allow(
        deprecated,
        reason = "ring builds with only a C compiler; it lacks post-quantum key exchange"
    )]
    let crypto = Arc::new(rustls::crypto::ring::default_provider());
    let config = ureq::Agent::config_builder()
        .tls_config(
            TlsConfig::builder()
                .unversioned_rustls_crypto_provider(crypto)
                .build(),
        )
        .http_status_as_error(false)
        // A redirect would send the item to an address that nobody configured.
        .max_redirects(0)
        .timeout_connect(Some(CONNECT_TIMEOUT));
    if is_local(host) {
        config.proxy(None)
    } else {
        config
    }
    .build()
    .new_agent()
}

fn is_local(host: &str) -> bool {
    host == "localhost"
        || host
            .trim_matches(['[', ']'])
            .parse()
            .is_ok_and(|ip: IpAddr| ip.is_loopback())
}

fn post(uri: &Uri, key: Option<&str>, body: &serde_json::Map<String, Value>) -> ChatEvent {
    let host = uri.host().unwrap_or_default();
    let mut request = http_client(host)
        .post(uri)
        .header("Content-Type", "application/json");
    if let Some(key) = key {
        request = request.header("Authorization", format!("Bearer {key}"));
    }
    let response = request
        .send(Value::from(body.clone()).to_string())
        .and_then(|mut response| {
            let retry_after = response
                .headers()
                .get("Retry-After")
                .and_then(|value| value.to_str().ok().map(str::to_owned));
            // Escaping it again for the event may double it.
            let body = response
                .body_mut()
                .with_config()
                .limit(limits::MAX_EVENT_BYTES as u64 / 4)
                .read_to_vec()?;
            let body = String::from_utf8_lossy(&body).into_owned();
            Ok(ChatEvent::Response {
                status: response.status().as_u16(),
                retry_after,
                body,
            })
        });
    response.unwrap_or_else(|error| {
        let lasting = match &error {
            // Nothing listens there, or its certificate is not trusted.
            ureq::Error::Io(io) => matches!(
                io.kind(),
                io::ErrorKind::ConnectionRefused | io::ErrorKind::InvalidData
            ),
            ureq::Error::Timeout(_) | ureq::Error::HostNotFound | ureq::Error::ConnectionFailed => {
                false
            }
            _ => true,
        };
        let port = uri
            .port()
            .map(|port| format!(":{port}"))
            .unwrap_or_default();
        let fix = if lasting {
            "; start the server, or fix the worker's `url`"
        } else {
            ""
        };
        ChatEvent::Unreachable {
            message: format!("no answer from {host}{port} ({error}){fix}"),
            lasting,
        }
    })
}
