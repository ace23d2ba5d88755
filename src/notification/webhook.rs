//! Delivers a notification by posting it to a webhook.
//!
//! A webhook's address is a secret. It goes from the environment into the request, and into no
//! message.

use std::fmt;
use std::io::ErrorKind;
use std::time::{Duration, Instant};

use ureq::http::{Response, Uri};
use ureq::{Body, Timeout};

use crate::http;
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
    #[error("no secure connection could be made; is its certificate valid?")]
    Tls,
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

    fn from_transport(error: &ureq::Error) -> Self {
        match error {
            ureq::Error::HostNotFound
            | ureq::Error::ConnectionFailed
            | ureq::Error::Timeout(Timeout::Resolve | Timeout::Connect) => Self::Unreachable,
            ureq::Error::Timeout(_) => Self::Timeout,
            ureq::Error::Io(error) => match error.kind() {
                ErrorKind::ConnectionRefused
                | ErrorKind::HostUnreachable
                | ErrorKind::NetworkDown
                | ErrorKind::NetworkUnreachable => Self::Unreachable,
                // The standard library has no kind for a failed look-up, which is what a machine
                // without a network gets.
                _ if error.to_string().contains("failed to lookup address") => Self::Unreachable,
                ErrorKind::InvalidData => Self::Tls,
                _ => Self::Disconnected,
            },
            _ => Self::Disconnected,
        }
    }

    fn from_response(mut response: Response<Body>, address: &Uri) -> Self {
        // The body only adds detail to the status.
        let reader = response.body_mut().with_config().limit(MAX_REPLY_BYTES);
        let body = reader.read_to_string().unwrap_or_default();

        let reply = ErrorReply {
            status: response.status().as_u16(),
            code: error_code(&body, address),
        };
        match reply.status {
            429 | 503 => Self::Busy {
                reply,
                retry_after: requested_wait(&response, &body).unwrap_or(RETRY_INTERVAL),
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
pub fn address(variable: &str) -> Result<Uri, WebhookError> {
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
    address: &Uri,
    channel: Channel,
    body: &str,
    timeout: Duration,
) -> Result<(), WebhookError> {
    let mut request = http::client(address).post(address);
    let has_wait = address.query().is_some_and(|query| query.contains("wait="));
    if channel == Channel::Discord && !has_wait {
        // Otherwise Discord reports no error for a message that it failed to save.
        request = request.query("wait", "true");
    }

    // Resolving and connecting time out first, since only then is it sure that nothing arrived.
    let response = request
        .config()
        .timeout_resolve(Some(timeout / 3))
        .timeout_connect(Some(timeout / 3))
        .timeout_global(Some(timeout))
        .build()
        .header("Content-Type", "application/json")
        .send(body)
        .map_err(|error| WebhookError::from_transport(&error))?;

    if !response.status().is_success() {
        return Err(WebhookError::from_response(response, address));
    }
    Ok(())
}

/// The wait that a reply asks for, in its JSON as Discord does or else in its header.
fn requested_wait(response: &Response<Body>, body: &str) -> Option<Duration> {
    let json = serde_json::from_str::<serde_json::Value>(body).ok();
    let seconds = match json.and_then(|json| json["retry_after"].as_f64()) {
        Some(seconds) => seconds,
        None => http::retry_after(response)?.trim().parse().ok()?,
    };
    Duration::try_from_secs_f64(seconds).ok()
}

/// The body, if it is a bare code like `channel_not_found`. Anything else may quote the address.
fn error_code(body: &str, address: &Uri) -> Option<String> {
    let code = body.trim();
    let is_code = (1..=MAX_ERROR_CODE_BYTES).contains(&code.len())
        && code
            .bytes()
            .all(|byte| byte.is_ascii_lowercase() || byte == b'_');

    (is_code && !address.to_string().contains(code)).then(|| code.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_bare_code_that_is_no_part_of_the_address_is_shown() {
        let address = Uri::from_static("https://example.com/hooks/secret_token");

        assert_eq!(
            error_code("no_channel\n", &address).as_deref(),
            Some("no_channel")
        );
        assert_eq!(error_code("secret_token", &address), None);
        assert_eq!(error_code("no such hook: /hooks/1", &address), None);
    }
}
