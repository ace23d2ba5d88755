//! Delivers a notification by posting it to a webhook.
//!
//! A webhook's address is a secret. It goes from the environment into the request, and into no
//! message.

use std::fmt;
use std::time::{Duration, Instant};

use reqwest::Url;
use reqwest::blocking::Response;
use reqwest::header::CONTENT_TYPE;

use crate::http::{self, TlsError};
use crate::model::config::{Channel, Notify};

const MAX_TRIES: usize = 3;
/// The wait before another try, unless the service names one.
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// Another try is made only if it would have this long before the table's `timeout`.
const MIN_TRY_TIME: Duration = Duration::from_secs(1);
const MAX_REPLY_BYTES: u64 = 16 << 10;
const MAX_ERROR_CODE_BYTES: usize = 39;

/// Why a post failed. The messages are fbatch's own, since the library's may hold the address.
#[derive(Debug, thiserror::Error)]
pub enum WebhookError {
    #[error("{0} is not set; put the webhook's address in it before starting fbatch")]
    VariableNotSet(String),
    #[error("{0} does not hold an https:// or http:// address")]
    InvalidAddress(String),
    #[error("the service cannot be reached")]
    Unreachable,
    #[error("the service cannot be used: {0}")]
    Tls(TlsError),
    #[error("the service did not answer within `timeout`")]
    Timeout,
    #[error("the connection broke before the service answered")]
    Disconnected,
    #[error("the service answered {reply}")]
    Busy {
        reply: ErrorReply,
        retry_after: Duration,
    },
    #[error("the service answered {0}")]
    ServerError(ErrorReply),
    #[error("the service answered {0}; check the webhook's address")]
    Rejected(ErrorReply),
}

impl WebhookError {
    /// How soon to try again. `None` if the notification was refused, or may have arrived.
    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Unreachable => Some(RETRY_INTERVAL),
            Self::Busy { retry_after, .. } => Some(*retry_after),
            _ => None,
        }
    }

    fn from_transport(error: &reqwest::Error) -> Self {
        match TlsError::of(error) {
            Some(error) => Self::Tls(error),
            None if error.is_connect() => Self::Unreachable,
            None if error.is_timeout() => Self::Timeout,
            None => Self::Disconnected,
        }
    }

    fn from_response(response: Response, address: &Url) -> Self {
        let status = response.status().as_u16();
        let header = http::retry_after(&response);
        // The body only adds detail to the status.
        let body = http::read_body(response, MAX_REPLY_BYTES).unwrap_or_default();
        let body = String::from_utf8_lossy(&body);

        let reply = ErrorReply {
            status,
            code: error_code(&body, address),
        };
        match reply.status {
            429 | 503 => Self::Busy {
                reply,
                retry_after: requested_wait(header.as_deref(), &body).unwrap_or(RETRY_INTERVAL),
            },
            500.. => Self::ServerError(reply),
            _ => Self::Rejected(reply),
        }
    }
}

/// What is safe to show of a reply that is not a success.
#[derive(Debug)]
pub struct ErrorReply {
    status: u16,
    code: Option<String>,
}

impl fmt::Display for ErrorReply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.code {
            Some(code) => write!(f, "{} ({code})", self.status),
            None => write!(f, "{}", self.status),
        }
    }
}

/// Reads a webhook's address from the environment.
pub fn address(variable: &str) -> Result<Url, WebhookError> {
    match std::env::var(variable).unwrap_or_default().trim() {
        "" => Err(WebhookError::VariableNotSet(variable.to_owned())),
        value => {
            http::parse_url(value).ok_or_else(|| WebhookError::InvalidAddress(variable.to_owned()))
        }
    }
}

/// Posts `body` to the address in `variable`, with a few tries within the table's `timeout`.
pub fn send(variable: &str, table: &Notify, body: &str) -> Result<(), WebhookError> {
    let address = address(variable)?;
    let started_at = Instant::now();
    let time_left = || table.timeout.0.saturating_sub(started_at.elapsed());

    let mut tries = 1;
    loop {
        let Err(error) = post(&address, table.kind, body, time_left()) else {
            return Ok(());
        };

        match error.retry_after() {
            Some(wait) if tries < MAX_TRIES && wait.saturating_add(MIN_TRY_TIME) < time_left() => {
                std::thread::sleep(wait);
                tries += 1;
            }
            _ => return Err(error),
        }
    }
}

fn post(
    address: &Url,
    channel: Channel,
    body: &str,
    timeout: Duration,
) -> Result<(), WebhookError> {
    let mut url = address.clone();
    if channel == Channel::Discord && !url.query_pairs().any(|(name, _)| name == "wait") {
        // Otherwise Discord reports no error for a message that it failed to save.
        url.query_pairs_mut().append_pair("wait", "true");
    }

    // Connecting times out first, since only then is it sure that nothing arrived.
    let response = http::client(address, timeout / 2)
        .and_then(|client| {
            client
                .post(url)
                .timeout(timeout)
                .header(CONTENT_TYPE, "application/json")
                .body(body.to_owned())
                .send()
        })
        .map_err(|error| WebhookError::from_transport(&error))?;

    if !response.status().is_success() {
        return Err(WebhookError::from_response(response, address));
    }
    Ok(())
}

/// The wait that a reply asks for, in its JSON as Discord does or else in its header.
fn requested_wait(header: Option<&str>, body: &str) -> Option<Duration> {
    let json = serde_json::from_str::<serde_json::Value>(body).ok();
    let seconds = match json.and_then(|json| json["retry_after"].as_f64()) {
        Some(seconds) => seconds,
        None => header?.trim().parse().ok()?,
    };
    Duration::try_from_secs_f64(seconds).ok()
}

/// The body, if it is a bare code like `channel_not_found`. Anything else may quote the address.
fn error_code(body: &str, address: &Url) -> Option<String> {
    let code = body.trim();
    let is_code = (1..=MAX_ERROR_CODE_BYTES).contains(&code.len())
        && code
            .bytes()
            .all(|byte| byte.is_ascii_lowercase() || byte == b'_');

    (is_code && !address.as_str().contains(code)).then(|| code.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_bare_code_that_is_no_part_of_the_address_is_shown() {
        let address = Url::parse("https://example.com/hooks/secret_token").unwrap();

        assert_eq!(
            error_code("no_channel\n", &address).as_deref(),
            Some("no_channel")
        );
        assert_eq!(error_code("secret_token", &address), None);
        assert_eq!(error_code("no such hook: /hooks/1", &address), None);
    }
}
