//! The `[cluster]` table. It names where a secret is, and never holds one, since this file is usually committed.

use std::net::IpAddr;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::check::{InvalidKey, require};
use crate::base::time::Period;

const LEASES: std::ops::RangeInclusive<Duration> =
    Duration::from_secs(1)..=Duration::from_secs(24 * 3600);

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
            insecure: false,
        }
    }
}

impl Cluster {
    pub fn requires_tls(&self) -> bool {
        self.url.starts_with("tls://") || self.ca_file.is_some() || self.cert_file.is_some()
    }

    /// The variables that no worker may inherit.
    pub fn secret_variables(&self) -> impl Iterator<Item = &String> {
        self.password_env.iter().chain(&self.token_env)
    }

    /// `None` unless the address is a scheme, a host and perhaps a port.
    fn host(&self) -> Option<&str> {
        let rest = self
            .url
            .strip_prefix("nats://")
            .or(self.url.strip_prefix("tls://"))?;
        let (host, port) = match rest.strip_prefix('[') {
            Some(rest) => rest
                .split_once(']')
                .filter(|(host, _)| host.parse::<std::net::Ipv6Addr>().is_ok())?,
            None => Some(rest.split_at(rest.find(':').unwrap_or(rest.len())))
                .filter(|(host, _)| is_word(host, ".-_"))?,
        };
        (port.is_empty()
            || port
                .strip_prefix(':')
                .is_some_and(|port| port.parse::<u16>().is_ok()))
        .then_some(host)
    }

    fn is_loopback(&self) -> bool {
        self.host().is_some_and(|host| {
            host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        })
    }

    pub(super) fn check(&self) -> Result<(), InvalidKey> {
        let at = |key| ["cluster", key];
        let help = "remove the [cluster] table, or install a build with the default features";
        require(
            cfg!(feature = "cluster"),
            &["cluster"],
            "is not part of this build of fbatch",
            help,
        )?;
        let help = "set `user` with `password_file` or `password_env` instead";
        require(
            !self.url.contains('@'),
            &at("url"),
            "must not hold credentials",
            help,
        )?;
        let help = "write one like \"tls://hub.example.com:4222\" or \"nats://127.0.0.1:4222\"";
        require(
            self.host().is_some(),
            &at("url"),
            "must be the address of a NATS server",
            help,
        )?;
        let sound = is_word(&self.name, "-_") && self.name.len() <= 48;
        require(
            sound,
            &at("name"),
            "must be one short word",
            "use at most 48 letters, digits, `-` and `_`",
        )?;
        require(
            LEASES.contains(&self.lease.0),
            &at("lease"),
            "must be from 1s to 24h",
            "write one like \"2m\"",
        )?;
        for (key, name) in [
            ("password_env", &self.password_env),
            ("token_env", &self.token_env),
        ] {
            let help = "write its name, like \"NATS_PASSWORD\", and keep the secret itself out of this file";
            let sound = name.as_ref().is_none_or(|name| is_word(name, "_"));
            require(sound, &at(key), "must name an environment variable", help)?;
        }
        let secrets = [
            ("password_file", &self.password_file),
            ("password_env", &self.password_env),
            ("token_file", &self.token_file),
            ("token_env", &self.token_env),
            ("credentials_file", &self.credentials_file),
        ];
        let given: Vec<_> = secrets
            .iter()
            .filter(|(_, value)| value.is_some())
            .map(|(key, _)| *key)
            .collect();
        if let [first, second, ..] = given[..] {
            require(
                false,
                &at(second),
                &format!("cannot go with `{first}`"),
                "keep one of them",
            )?;
        }
        let has_password = given.iter().any(|key| key.starts_with("password"));
        let help = "set `user` and one of `password_file` and `password_env`";
        require(
            self.user.is_some() == has_password,
            &at("user"),
            "and a password go together",
            help,
        )?;
        let paired = self.cert_file.is_some() == self.key_file.is_some();
        require(
            paired,
            &at("cert_file"),
            "and `key_file` go together",
            "set both, or neither",
        )?;
        if self.insecure || self.is_loopback() {
            return Ok(());
        }
        let waiver = "or set insecure = true on a network that only you can reach";
        let fault = "is on another machine, so it needs TLS";
        require(
            self.requires_tls(),
            &at("url"),
            fault,
            &format!("begin it with tls://, {waiver}"),
        )?;
        let fault = "is on another machine, so it needs credentials: whoever can publish a job drives your workers";
        let help = format!("set `user` and `password_file`, a token or a certificate, {waiver}");
        require(
            !given.is_empty() || self.cert_file.is_some(),
            &at("url"),
            fault,
            &help,
        )
    }
}

fn is_word(text: &str, marks: &str) -> bool {
    !text.is_empty()
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
}

/// Whether a line of the configuration may hold a secret by mistake, and so must not be quoted in an error.
pub fn may_leak(line: &str) -> bool {
    let (key, value) = line.split_once('=').unwrap_or_default();
    ["pass", "token", "secret"]
        .iter()
        .any(|word| key.contains(word))
        || (value.contains("://") && value.contains('@'))
}

#[cfg(test)]
mod tests {
    use crate::model::config::Config;

    /// What the refusal of a table prints. Nothing here opens a connection.
    fn refusal(table: &str) -> Option<String> {
        Config::parse(&format!("[cluster]\n{table}\n"))
            .err()
            .map(|problem| problem.render(false))
    }

    #[test]
    #[cfg(not(feature = "cluster"))]
    fn a_build_without_the_feature_says_so() {
        assert!(
            refusal("url = 'nats://127.0.0.1'")
                .unwrap()
                .contains("not part of this build")
        );
    }

    #[test]
    #[cfg(feature = "cluster")]
    fn only_loopback_or_a_waiver_does_without_credentials_and_tls() {
        for table in [
            "url = 'nats://127.0.0.1:4222'",
            "url = 'nats://localhost'",
            "url = 'nats://[::1]:1'",
            "url = 'nats://hub.invalid'\ninsecure = true",
            "url = 'tls://hub.invalid'\nuser = 'a'\npassword_env = 'P'",
            "url = 'nats://hub.invalid'\nca_file = 'ca'\ntoken_file = 't'",
            "url = 'tls://hub.invalid'\ncert_file = 'c'\nkey_file = 'k'",
        ] {
            assert_eq!(refusal(table), None, "{table}");
        }
        for (table, words) in [
            ("url = 'nats://hub.invalid'\ntoken_env = 'T'", "needs TLS"),
            ("url = 'nats://localhost.invalid'", "needs TLS"),
            ("url = 'nats://127.0.0.1.invalid'", "needs TLS"),
            ("url = 'nats://[2001:db8::1]'", "needs TLS"),
            ("url = 'tls://192.0.2.1:4222'", "needs credentials"),
            (
                "url = 'nats://127.0.0.1:1,nats://hub.invalid'",
                "address of a NATS server",
            ),
            ("name = 'a'", "address of a NATS server"),
            ("url = 'nats://localhost'\nname = 'a.b'", "one short word"),
            ("url = 'nats://localhost'\nlease = '10ms'", "from 1s"),
            ("url = 'nats://localhost'\nuser = 'a'", "go together"),
            ("url = 'nats://localhost'\nkey_file = 'a'", "go together"),
            (
                "url = 'nats://localhost'\ntoken_env = 'A'\ntoken_file = 'a'",
                "cannot go with",
            ),
        ] {
            assert!(
                refusal(table).is_some_and(|refusal| refusal.contains(words)),
                "{table}: {:?}",
                refusal(table)
            );
        }
    }

    #[test]
    fn a_secret_that_is_written_into_the_file_is_refused_and_not_repeated() {
        for table in [
            "url = 'nats://me:swordfish@localhost'",
            "password = 'swordfish'",
            "url = 'nats://localhost'\ntoken_env = 'swordfish!'",
        ] {
            assert!(!refusal(table).unwrap().contains("swordfish"), "{table}");
        }
    }
}
