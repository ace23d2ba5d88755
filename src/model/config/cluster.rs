//! The `[cluster]` table. It names where a secret is and never holds one, since the file is usually
//! committed.

use std::net::{IpAddr, Ipv6Addr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::is_word;
use crate::base::time::Period;

/// A NATS server through which other machines take attempts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Cluster {
    /// `nats://HOST:PORT`, or `tls://HOST:PORT` to require TLS.
    pub url: String,
    /// Keeps this project's work apart from others' on the same server.
    pub name: String,
    /// How long a machine may be silent before its job goes to another.
    pub lease: Period,
    pub user: Option<String>,
    /// A file that holds the password of `user`.
    pub password_file: Option<String>,
    /// The environment variable that holds the password of `user`.
    pub password_env: Option<String>,
    /// A file that holds the server's token.
    pub token_file: Option<String>,
    /// The environment variable that holds the server's token.
    pub token_env: Option<String>,
    /// A `.creds` file, or a file that holds an NKey seed.
    pub credentials_file: Option<String>,
    /// The certificates to trust, in place of the system's.
    pub ca_file: Option<String>,
    /// A client certificate.
    pub cert_file: Option<String>,
    /// The key of `cert_file`.
    pub key_file: Option<String>,
    /// Start with the TLS handshake, for a server that has `handshake_first`.
    pub tls_first: bool,
    /// Do without credentials or TLS although the server is on another machine.
    pub insecure: bool,
}

impl Default for Cluster {
    fn default() -> Self {
        Self {
            url: String::new(),
            name: "fbatch".to_owned(),
            lease: Period::seconds(120),
            user: None,
            password_file: None,
            password_env: None,
            token_file: None,
            token_env: None,
            credentials_file: None,
            ca_file: None,
            cert_file: None,
            key_file: None,
            tls_first: false,
            insecure: false,
        }
    }
}

impl Cluster {
    /// Whether the connection must be encrypted.
    pub fn requires_tls(&self) -> bool {
        self.url.starts_with("tls://")
            || self.tls_first
            || self.ca_file.is_some()
            || self.cert_file.is_some()
    }

    /// The variables that no worker may inherit.
    pub fn secret_variables(&self) -> impl Iterator<Item = &String> {
        self.password_env.iter().chain(&self.token_env)
    }

    /// The host in `url`. `None` unless that is a scheme, a host and perhaps a port.
    pub(super) fn host(&self) -> Option<&str> {
        let address = self
            .url
            .strip_prefix("nats://")
            .or(self.url.strip_prefix("tls://"))?;
        let (host, after_host) = split_host(address)?;

        let has_valid_port = match after_host.strip_prefix(':') {
            Some(port) => port.parse::<u16>().is_ok(),
            None => after_host.is_empty(),
        };
        has_valid_port.then_some(host)
    }

    pub(super) fn is_loopback(&self) -> bool {
        self.host().is_some_and(|host| {
            host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        })
    }
}

/// Splits a host name, or an IPv6 address in brackets, from what follows it.
fn split_host(address: &str) -> Option<(&str, &str)> {
    if let Some(bracketed) = address.strip_prefix('[') {
        let (host, rest) = bracketed.split_once(']')?;
        return host.parse::<Ipv6Addr>().is_ok().then_some((host, rest));
    }

    let (host, rest) = address.split_at(address.find(':').unwrap_or(address.len()));
    is_word(host, ".-_").then_some((host, rest))
}
