//! Checks the `[cluster]` table.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::{Result, invalid, variable_name};
use crate::model::config::{Cluster, is_word};

const LEASE_RANGE: RangeInclusive<Duration> =
    Duration::from_secs(1)..=Duration::from_secs(24 * 3600);
const MAX_NAME_LENGTH: usize = 48;
const URL: &[&str] = &["cluster", "url"];

pub fn validate(cluster: &Cluster) -> Result {
    if !cfg!(feature = "cluster") {
        let help = "remove the [cluster] table, or install a build with the default features";
        return invalid(&["cluster"], "is not part of this build of fbatch", help);
    }

    validate_url(cluster)?;
    if !is_word(&cluster.name, "-_") || cluster.name.len() > MAX_NAME_LENGTH {
        let help = format!("use at most {MAX_NAME_LENGTH} letters, digits, `-` and `_`");
        return invalid(&["cluster", "name"], "must be one short word", &help);
    }
    if !LEASE_RANGE.contains(&cluster.lease.0) {
        return invalid(
            &["cluster", "lease"],
            "must be from 1s to 24h",
            "write one like \"2m\"",
        );
    }

    validate_credentials(cluster)?;
    if cluster.insecure || cluster.is_loopback() {
        return Ok(());
    }
    require_security(cluster)
}

fn validate_url(cluster: &Cluster) -> Result {
    if cluster.url.contains('@') {
        let help = "set `user` with `password_file` or `password_env` instead";
        return invalid(URL, "must not hold credentials", help);
    }
    if cluster.host().is_none() {
        let help = "write one like \"tls://hub.example.com:4222\" or \"nats://127.0.0.1:4222\"";
        return invalid(URL, "must be the address of a NATS server", help);
    }
    Ok(())
}

fn validate_credentials(cluster: &Cluster) -> Result {
    let help =
        "write its name, like \"NATS_PASSWORD\", and keep the secret itself out of this file";
    variable_name(
        &["cluster", "password_env"],
        cluster.password_env.as_deref(),
        help,
    )?;
    variable_name(
        &["cluster", "token_env"],
        cluster.token_env.as_deref(),
        help,
    )?;

    if let [first, second, ..] = secret_keys(cluster)[..] {
        let problem = format!("cannot go with `{first}`");
        return invalid(&["cluster", second], &problem, "keep one of them");
    }

    let has_password = cluster.password_file.is_some() || cluster.password_env.is_some();
    if cluster.user.is_some() != has_password {
        let help = "set `user` and one of `password_file` and `password_env`";
        return invalid(&["cluster", "user"], "and a password go together", help);
    }
    if cluster.cert_file.is_some() != cluster.key_file.is_some() {
        let key = ["cluster", "cert_file"];
        return invalid(&key, "and `key_file` go together", "set both, or neither");
    }
    Ok(())
}

/// A server on another machine needs both TLS and credentials.
fn require_security(cluster: &Cluster) -> Result {
    let waiver = "or set insecure = true on a network that only you can reach";
    if !cluster.requires_tls() {
        let help = format!("begin it with tls://, {waiver}");
        return invalid(URL, "is on another machine, so it needs TLS", &help);
    }
    if secret_keys(cluster).is_empty() && cluster.cert_file.is_none() {
        let problem = "is on another machine, so it needs credentials: \
                       whoever can publish a job drives your workers";
        let help = format!("set `user` and `password_file`, a token or a certificate, {waiver}");
        return invalid(URL, problem, &help);
    }
    Ok(())
}

/// The keys that are set and that say where a secret is.
fn secret_keys(cluster: &Cluster) -> Vec<&'static str> {
    let keys = [
        ("password_file", &cluster.password_file),
        ("password_env", &cluster.password_env),
        ("token_file", &cluster.token_file),
        ("token_env", &cluster.token_env),
        ("credentials_file", &cluster.credentials_file),
    ];
    keys.into_iter()
        .filter(|(_, value)| value.is_some())
        .map(|(key, _)| key)
        .collect()
}

#[cfg(test)]
mod tests {
    use crate::project::config_file;

    /// The error that a table gives. Nothing here opens a connection.
    fn error_for(table: &str) -> Option<String> {
        config_file::parse(&format!("[cluster]\n{table}\n"))
            .err()
            .map(|diagnostic| diagnostic.render(false))
    }

    #[test]
    #[cfg(not(feature = "cluster"))]
    fn a_build_without_the_feature_says_so() {
        assert!(
            error_for("url = 'nats://127.0.0.1'")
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
            assert_eq!(error_for(table), None, "{table}");
        }
        for (table, expected) in [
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
                error_for(table).is_some_and(|error| error.contains(expected)),
                "{table}: {:?}",
                error_for(table)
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
            assert!(!error_for(table).unwrap().contains("swordfish"), "{table}");
        }
    }
}
