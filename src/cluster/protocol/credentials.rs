//! Turns the `[cluster]` settings into the options with which to connect.
//!
//! Secrets are read anew for each connection, so a changed file needs no restart.

use std::path::{Path, PathBuf};

use async_nats::ConnectOptions;

use crate::cluster::error::{ClusterError, ClusterResult};
use crate::model::config::Cluster;

/// Adds the credentials and certificates that `settings` name. Their paths are relative to `root`.
pub fn apply(
    mut options: ConnectOptions,
    settings: &Cluster,
    root: &Path,
) -> ClusterResult<ConnectOptions> {
    let reader = SecretReader { root };

    let password = reader.secret("password", &settings.password_file, &settings.password_env)?;
    if let Some(password) = password {
        options = options.user_and_password(settings.user.clone().unwrap_or_default(), password);
    }
    if let Some(token) = reader.secret("token", &settings.token_file, &settings.token_env)? {
        options = options.token(token);
    }
    if let Some(path) = &settings.credentials_file {
        options = add_credentials(options, path, &reader.read("credentials_file", path)?)?;
    }

    if let Some(path) = &settings.ca_file {
        options = options.add_root_certificates(reader.readable_path("ca_file", path)?);
    }
    if let (Some(certificate), Some(key)) = (&settings.cert_file, &settings.key_file) {
        options = options.add_client_certificate(
            reader.readable_path("cert_file", certificate)?,
            reader.readable_path("key_file", key)?,
        );
    }
    Ok(options)
}

/// `content` is that of the file at `path`: an NKey seed, or a `.creds` file.
fn add_credentials(
    options: ConnectOptions,
    path: &str,
    content: &str,
) -> ClusterResult<ConnectOptions> {
    if content.starts_with("SU") {
        return Ok(options.nkey(content.trim().to_owned()));
    }

    // The library's error could quote the secret.
    options.credentials(content).map_err(|_| {
        ClusterError::Settings(format!("{path} is neither a .creds file nor an NKey seed"))
    })
}

/// Reads the files and variables that settings name. Each error names the setting.
struct SecretReader<'a> {
    root: &'a Path,
}

impl SecretReader<'_> {
    /// The secret that `{name}_file` or else `{name}_env` leads to, if either is set.
    fn secret(
        &self,
        name: &str,
        file: &Option<String>,
        variable: &Option<String>,
    ) -> ClusterResult<Option<String>> {
        if let Some(path) = file {
            let content = self.read(&format!("{name}_file"), path)?;
            return Ok(Some(content.trim_end().to_owned()));
        }

        let Some(variable) = variable else {
            return Ok(None);
        };
        std::env::var(variable).map(Some).map_err(|_| {
            ClusterError::Settings(format!(
                "the variable that `cluster.{name}_env` names is not set"
            ))
        })
    }

    fn read(&self, setting: &str, path: &str) -> ClusterResult<String> {
        std::fs::read_to_string(self.resolve(path)).map_err(|error| {
            ClusterError::Settings(format!(
                "cannot read {path}, which `cluster.{setting}` names: {error}"
            ))
        })
    }

    /// The path of a file that the library will read, and whose absence it would report vaguely.
    fn readable_path(&self, setting: &str, path: &str) -> ClusterResult<PathBuf> {
        self.read(setting, path)?;
        Ok(self.resolve(path))
    }

    fn resolve(&self, path: &str) -> PathBuf {
        match (path.strip_prefix("~/"), std::env::home_dir()) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => self.root.join(path),
        }
    }
}
