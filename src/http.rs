//! The HTTP client, for model endpoints and webhooks.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use ureq::http::{Response, Uri};
use ureq::tls::TlsConfig;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// Parses an `http://` or `https://` address.
pub fn parse_url(text: &str) -> Option<Uri> {
    let url: Uri = text.parse().ok()?;
    matches!(url.scheme_str(), Some("http" | "https")).then_some(url)
}

/// A client for requests to `url`. It follows no redirects, and treats no status as an error.
pub fn client(url: &Uri) -> ureq::Agent {
    #[allow(
        deprecated,
        reason = "ring builds with only a C compiler; it lacks post-quantum key exchange"
    )]
    let crypto = Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(crypto)
        .build();

    let mut config = ureq::Agent::config_builder()
        .tls_config(tls)
        .http_status_as_error(false)
        // A redirect would send the request to an address that nobody configured.
        .max_redirects(0)
        .timeout_connect(Some(CONNECT_TIMEOUT));
    if url.host().is_some_and(is_loopback) {
        config = config.proxy(None);
    }
    config.build().new_agent()
}

/// Whether the host of an address is this machine.
pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.is_loopback())
}

/// The text of a response's `Retry-After` header.
pub fn retry_after<B>(response: &Response<B>) -> Option<&str> {
    response.headers().get("Retry-After")?.to_str().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_http_and_https_addresses_are_parsed() {
        assert!(parse_url("https://example.com/hook?a=b").is_some());
        assert!(parse_url("http://localhost:11434/v1").is_some());
        assert!(parse_url("ftp://example.com").is_none());
        assert!(parse_url("example.com").is_none());
    }

    #[test]
    fn loopback_hosts_are_recognized() {
        for host in ["localhost", "127.0.0.1", "[::1]"] {
            assert!(is_loopback(host), "{host}");
        }
        for host in ["example.com", "localhost.example.com", "192.0.2.1"] {
            assert!(!is_loopback(host), "{host}");
        }
    }
}
