//! Posts to a webhook. The address goes from the environment into the request, and into no message.

use std::io;
use std::time::{Duration, Instant};

use ureq::http::Uri;
use ureq::{Error, Timeout};

use super::Failure;
use crate::model::config::{Channel, Notify};
use crate::worker::kinds;

const TRIES: usize = 3;
/// The wait before another try, unless the service names one.
const PAUSE: Duration = Duration::from_secs(1);
const REPLY_BYTES: u64 = 16 << 10;

pub fn address(variable: &str) -> Result<Uri, String> {
    let value = std::env::var(variable).unwrap_or_default();
    if value.trim().is_empty() {
        return Err(format!(
            "{variable} is not set; put the webhook's address in it before starting fbatch"
        ));
    }
    let uri = value
        .trim()
        .parse::<Uri>()
        .ok()
        .filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
    uri.ok_or_else(|| format!("{variable} does not hold an https:// or http:// address"))
}

pub fn send(variable: &str, table: &Notify, body: &str) -> Result<(), Failure> {
    let uri = address(variable).map_err(Failure::Final)?;
    let began = Instant::now();
    let left = || table.timeout.0.saturating_sub(began.elapsed());
    let mut sent = post(&uri, table.kind, body, left());
    for _ in 1..TRIES {
        match sent {
            Err(Failure::Passing(_, wait)) if wait.saturating_add(PAUSE) < left() => {
                std::thread::sleep(wait)
            }
            _ => break,
        }
        sent = post(&uri, table.kind, body, left());
    }
    sent
}

fn post(uri: &Uri, channel: Channel, body: &str, patience: Duration) -> Result<(), Failure> {
    let mut request = kinds::http_client(uri.host().unwrap_or_default()).post(uri);
    if channel == Channel::Discord && uri.query().is_none_or(|query| !query.contains("wait=")) {
        // Otherwise Discord reports no error for a message that it failed to save.
        request = request.query("wait", "true");
    }
    // A connection that is never made must time out first, since only then is it sure that nothing arrived.
    let limits = request
        .config()
        .timeout_resolve(Some(patience / 3))
        .timeout_connect(Some(patience / 3));
    let request = limits
        .timeout_global(Some(patience))
        .build()
        .header("Content-Type", "application/json");
    let mut response = request.send(body).map_err(|error| unreached(&error))?;
    let status = response.status().as_u16();
    if response.status().is_success() {
        return Ok(());
    }
    let header = response
        .headers()
        .get("Retry-After")
        .and_then(|value| value.to_str().ok()?.trim().parse().ok());
    let reply = response
        .body_mut()
        .with_config()
        .limit(REPLY_BYTES)
        .read_to_string()
        .unwrap_or_default();
    let field = serde_json::from_str::<serde_json::Value>(&reply)
        .ok()
        .and_then(|reply| reply["retry_after"].as_f64());
    let wait = field
        .or(header)
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .unwrap_or(PAUSE);
    // A reply may quote the address, so only a bare code like `channel_not_found` is passed on.
    let code = reply.trim();
    let is_code = (1..40).contains(&code.len())
        && code
            .bytes()
            .all(|byte| byte.is_ascii_lowercase() || byte == b'_');
    let code = if is_code && !uri.to_string().contains(code) {
        format!(" ({code})")
    } else {
        String::new()
    };
    Err(match status {
        429 | 503 => Failure::Passing(format!("the service answered {status}{code}"), wait),
        500.. => Failure::Final(format!("the service answered {status}{code}")),
        _ => Failure::Final(format!(
            "the service answered {status}{code}; check the webhook's address"
        )),
    })
}

/// In fbatch's own words, since the library's may hold the address.
fn unreached(error: &Error) -> Failure {
    use io::ErrorKind::{
        ConnectionRefused, HostUnreachable, InvalidData, NetworkDown, NetworkUnreachable,
    };
    let passing = || Failure::Passing("the service cannot be reached".to_owned(), PAUSE);
    let failed = |why: &str| Failure::Final(why.to_owned());
    match error {
        Error::HostNotFound
        | Error::ConnectionFailed
        | Error::Timeout(Timeout::Resolve | Timeout::Connect) => passing(),
        Error::Io(io)
            if matches!(
                io.kind(),
                ConnectionRefused | HostUnreachable | NetworkDown | NetworkUnreachable
            ) =>
        {
            passing()
        }
        // The standard library has no kind for a failed look-up, which is what a machine without a network gets.
        Error::Io(io) if io.to_string().contains("failed to lookup address") => passing(),
        Error::Io(io) if io.kind() == InvalidData => {
            failed("no secure connection could be made; is its certificate valid?")
        }
        Error::Timeout(_) => failed("the service did not answer within `timeout`"),
        _ => failed("the connection broke before the service answered"),
    }
}
