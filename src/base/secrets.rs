//! Masks the values of secret-looking environment variables in text that fbatch stores or sends.

use std::env;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// A shorter value would also match ordinary text.
const MIN_SECRET_BYTES: usize = 8;
/// These mark a variable as secret wherever they appear in its name.
const SECRET_NAME_PARTS: [&str; 8] = [
    "TOKEN",
    "SECRET",
    "PASSWORD",
    "PASSWD",
    "PASSPHRASE",
    "CREDENTIAL",
    "WEBHOOK",
    "APIKEY",
];
/// These do so only as a whole word of the name: `KEY`, but not `KEYBOARD`.
const SECRET_NAME_WORDS: [&str; 7] = ["KEY", "KEYS", "PASS", "AUTH", "PAT", "DSN", "COOKIE"];

/// A value is not valid once it is masked, as when a secret equals the name of an enum variant.
///
/// It omits the serde error, which might quote the value.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the result cannot be stored without revealing a secret from the environment")]
pub struct MaskError;

/// The secrets to search for, and what to replace each one with.
pub struct Secrets {
    /// `None` if there are no secrets.
    matcher: Option<AhoCorasick>,
    masks: Vec<String>,
    /// Each secret, after the name of its variable.
    values: Vec<(String, String)>,
}

impl Secrets {
    /// Collects the secrets in this process's environment.
    pub fn from_environment() -> Self {
        let variables = env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        Self::from_variables(variables)
    }

    /// Collects the secrets among variables, which are given by name and value.
    pub fn from_variables(variables: impl Iterator<Item = (String, String)>) -> Self {
        let mut values = Vec::new();
        let mut masks = Vec::new();
        for (name, value) in variables {
            let Some(secret) = secret_part(&name, &value) else {
                continue;
            };
            // Each line is a pattern of its own, since output may be truncated or indented.
            for line in secret.lines().map(str::trim) {
                if line.len() >= MIN_SECRET_BYTES {
                    values.push((name.clone(), line.to_owned()));
                    masks.push(format!("[masked {name}]"));
                }
            }
        }
        if values.is_empty() {
            return Self {
                matcher: None,
                masks,
                values,
            };
        }

        let matcher = AhoCorasick::builder()
            .kind(Some(AhoCorasickKind::ContiguousNFA))
            .build(values.iter().map(|(_, value)| value))
            .expect("an environment is far smaller than the matcher's limits");
        Self {
            matcher: Some(matcher),
            masks,
            values,
        }
    }

    /// Each secret, after the name of its variable. One of several lines comes line by line.
    pub fn values(&self) -> impl Iterator<Item = (&str, &str)> {
        self.values
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// Replaces each secret in `text` with `[masked NAME]`.
    pub fn mask(&self, text: &str) -> String {
        match &self.matcher {
            Some(matcher) => matcher.replace_all(text, &self.masks),
            None => text.to_owned(),
        }
    }

    /// Masks the start of a longer text, and leaves out its end, which may be half of a secret.
    pub fn mask_start(&self, text: &str) -> String {
        let mut masked = self.mask(text);
        let end = masked.len().saturating_sub(self.longest_bytes());
        masked.truncate(masked.floor_char_boundary(end));
        masked
    }

    /// The length of the longest secret.
    pub fn longest_bytes(&self) -> usize {
        self.matcher
            .as_ref()
            .map_or(0, AhoCorasick::max_pattern_len)
    }

    /// Masks every string inside `value`. On failure the value is dropped, never returned unmasked.
    pub fn mask_value<T: Serialize + DeserializeOwned>(&self, value: T) -> Result<T, MaskError> {
        let Some(matcher) = &self.matcher else {
            return Ok(value);
        };

        let mut tree = serde_json::to_value(&value).map_err(|_| MaskError)?;
        let mut has_secret = false;
        let mut pending = vec![&mut tree];
        while let Some(node) = pending.pop() {
            match node {
                Value::String(text) if matcher.is_match(text.as_str()) => {
                    *text = self.mask(text);
                    has_secret = true;
                }
                Value::Array(items) => pending.extend(items),
                Value::Object(fields) => pending.extend(fields.values_mut()),
                _ => {}
            }
        }

        if !has_secret {
            return Ok(value);
        }
        serde_json::from_value(tree).map_err(|_| MaskError)
    }

    /// Whether a file holds any secret. It is opened only if there are secrets to search for.
    pub fn appear_in(&self, open: impl FnOnce() -> io::Result<File>) -> io::Result<bool> {
        let Some(matcher) = &self.matcher else {
            return Ok(false);
        };
        let first_match = matcher.stream_find_iter(open()?).next().transpose()?;
        Ok(first_match.is_some())
    }

    /// Copies a stream, and masks the secrets in it.
    pub fn copy_masked(&self, mut from: impl Read, to: &mut impl Write) -> io::Result<()> {
        match &self.matcher {
            Some(matcher) => matcher.try_stream_replace_all(from, to, &self.masks),
            None => io::copy(&mut from, to).map(drop),
        }
    }
}

/// The part of a variable's value that is secret: all of it, the password in a URL, or nothing.
fn secret_part<'a>(name: &str, value: &'a str) -> Option<&'a str> {
    // `SSH_AUTH_SOCK` and the like only say where a secret is.
    if is_secret_name(name) && !is_existing_path(value) {
        return Some(value);
    }
    url_password(value)
}

fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    SECRET_NAME_PARTS.iter().any(|part| name.contains(part))
        || name
            .split('_')
            .any(|word| SECRET_NAME_WORDS.contains(&word))
}

fn is_existing_path(value: &str) -> bool {
    value.starts_with('/') && Path::new(value).exists()
}

fn url_password(url: &str) -> Option<&str> {
    let (_scheme, rest) = url.split_once("://")?;
    let authority = rest.split('/').next()?;
    let (login, _host) = authority.rsplit_once('@')?;
    let (_user, password) = login.split_once(':')?;
    Some(password)
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::*;

    fn secrets(variables: &[(&str, &str)]) -> Secrets {
        Secrets::from_variables(
            variables
                .iter()
                .map(|&(name, value)| (name.to_owned(), value.to_owned())),
        )
    }

    #[test]
    fn only_secret_looking_values_are_masked() {
        let secrets = secrets(&[
            ("GITHUB_TOKEN", "ghp_0123456789"),
            ("DATABASE_URL", "postgres://app:hunter2hunter2@db/app"),
            ("KEYBOARD", "dvorak-layout"),
            ("MY_KEY", "short"),
        ]);

        assert_eq!(
            secrets.mask("ghp_0123456789 app:hunter2hunter2@db dvorak-layout short"),
            "[masked GITHUB_TOKEN] app:[masked DATABASE_URL]@db dvorak-layout short"
        );
    }

    #[test]
    fn a_value_that_masking_breaks_is_not_returned() {
        #[derive(Debug, PartialEq, Serialize, Deserialize)]
        enum Status {
            Succeeded,
        }
        let secrets = secrets(&[("PASSWORD", "Succeeded")]);

        let texts = secrets.mask_value(vec!["it Succeeded".to_owned()]);
        assert_eq!(texts.unwrap(), ["it [masked PASSWORD]"]);
        assert_eq!(secrets.mask_value(Status::Succeeded), Err(MaskError));
    }
}
