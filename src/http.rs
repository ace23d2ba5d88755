//! The HTTP client, for model endpoints and webhooks.
//!
//! The library reads the system's root certificates and the proxy variables.

use std::error::Error;
use std::io::{self, Read};
use std::net::IpAddr;
use std::time::Duration;

use reqwest::blocking::{Client, Response};
use reqwest::header::RETRY_AFTER;
use reqwest::redirect::Policy;
use reqwest::{Certificate, Url};
use rustls::CertificateError;

/// Why no secure connection can be made. Trying again does not help, and no message holds the
/// address.
#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error(
        "its certificate is not trusted; add the authority that issued it to the system's \
         certificates, or name that authority's file in SSL_CERT_FILE"
    )]
    UnknownIssuer,
    #[error("its certificate is for another name; check the address")]
    WrongName,
    #[error(
        "its certificate has expired or is not valid yet; renew it, or correct this machine's clock"
    )]
    OutOfDate,
    #[error(
        "its certificate cannot be trusted ({0}); the server needs one that is issued for its \
         name, and is not an authority's own"
    )]
    InvalidCertificate(CertificateError),
    #[error("no secure connection can be made ({0}); if it speaks plain HTTP, use http://")]
    Handshake(rustls::Error),
}

impl TlsError {
    /// Returns the reason for `error`, if that lies in TLS.
    pub fn of(error: &reqwest::Error) -> Option<Self> {
        let cause = root_cause(error).downcast_ref::<rustls::Error>()?;
        if !error.is_connect() {
            return None;
        }

        let rustls::Error::InvalidCertificate(certificate) = cause else {
            return Some(Self::Handshake(cause.clone()));
        };
        Some(match certificate {
            CertificateError::UnknownIssuer | CertificateError::BadSignature => Self::UnknownIssuer,
            CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. } => {
                Self::WrongName
            }
            CertificateError::ExpiredContext { .. }
            | CertificateError::NotValidYetContext { .. } => Self::OutOfDate,
            other => Self::InvalidCertificate(other.clone()),
        })
    }
}

/// Parses an `http://` or `https://` address.
pub fn parse_url(text: &str) -> Option<Url> {
    let url = Url::parse(text).ok()?;
    matches!(url.scheme(), "http" | "https").then_some(url)
}

/// A client for requests to `url`. It follows no redirects, and waits for an answer without limit.
pub fn client(url: &Url, connect_timeout: Duration) -> reqwest::Result<Client> {
    #[allow(
        deprecated,
        reason = "ring builds with only a C compiler; it lacks post-quantum key exchange"
    )]
    let crypto = rustls::crypto::ring::default_provider();
    // This fails only if an earlier call has installed it.
    let _ = crypto.install_default();

    // They are added to the system's, which a container may lack.
    let bundled_roots = webpki_root_certs::TLS_SERVER_ROOT_CERTS
        .iter()
        .map(|root| Certificate::from_der(root))
        .collect::<reqwest::Result<Vec<_>>>()?;

    let mut builder = Client::builder()
        .tls_certs_merge(bundled_roots)
        .user_agent(concat!("fbatch/", env!("CARGO_PKG_VERSION")))
        // A redirect would send the request to an address that nobody configured.
        .redirect(Policy::none())
        .connect_timeout(connect_timeout)
        .timeout(None);
    if url.host_str().is_some_and(is_loopback) {
        // To a proxy, this address would mean the proxy's own machine.
        builder = builder.no_proxy();
    }
    builder.build()
}

/// Whether the host of an address is this machine.
pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.is_loopback())
}

/// The text of a response's `Retry-After` header.
pub fn retry_after(response: &Response) -> Option<String> {
    let header = response.headers().get(RETRY_AFTER)?;
    header.to_str().ok().map(str::to_owned)
}

/// Reads up to `max_bytes` of a response's body.
pub fn read_body(response: Response, max_bytes: u64) -> io::Result<Vec<u8>> {
    let mut body = Vec::new();
    response.take(max_bytes).read_to_end(&mut body)?;
    Ok(body)
}

/// The innermost cause of `error`, which says what happened. The outer ones say only at which step.
pub fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    // The `source` of an I/O error skips the error that it wraps.
    let inner = match error.downcast_ref::<io::Error>() {
        Some(error) => error.get_ref().map(|inner| inner as &(dyn Error + 'static)),
        None => error.source(),
    };
    inner.map_or(error, root_cause)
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
