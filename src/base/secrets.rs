//! Masks the values of secret-looking environment variables in what a worker leaves for the record.

use std::io::{self, Read, Write};

use aho_corasick::AhoCorasick;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// A shorter value would turn up in ordinary words.
const SHORTEST: usize = 8;
const TELLTALES: [&str; 8] = [
    "TOKEN",
    "SECRET",
    "PASSWORD",
    "PASSWD",
    "PASSPHRASE",
    "CREDENTIAL",
    "WEBHOOK",
    "APIKEY",
];
/// Telling only as a whole word of the name: `KEY`, but not `KEYBOARD`.
const TELLTALE_WORDS: [&str; 7] = ["KEY", "KEYS", "PASS", "AUTH", "PAT", "DSN", "COOKIE"];

pub struct Secrets {
    /// `None` if there are none.
    finder: Option<AhoCorasick>,
    masks: Vec<String>,
}

impl Secrets {
    pub fn from_environment() -> Self {
        Self::among(std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        }))
    }

    fn among(variables: impl Iterator<Item = (String, String)>) -> Self {
        let mut values = Vec::new();
        let mut masks = Vec::new();
        for (name, value) in variables {
            // Line by line, since output may be cut or indented.
            for secret in secret_part(&name, &value)
                .into_iter()
                .flat_map(str::lines)
                .map(str::trim)
            {
                if secret.len() >= SHORTEST {
                    values.push(secret.to_owned());
                    masks.push(format!("[masked {name}]"));
                }
            }
        }
        let mut builder = AhoCorasick::builder();
        builder.kind(Some(aho_corasick::AhoCorasickKind::ContiguousNFA));
        Self {
            finder: (!values.is_empty())
                .then(|| builder.build(values).ok())
                .flatten(),
            masks,
        }
    }

    pub fn mask(&self, text: &str) -> String {
        self.finder.as_ref().map_or_else(
            || text.to_owned(),
            |finder| finder.replace_all(text, &self.masks),
        )
    }

    /// Masks every string inside `value`.
    pub fn mask_value<T: Serialize + DeserializeOwned>(&self, value: T) -> T {
        let Some(mut tree) = self
            .finder
            .as_ref()
            .and_then(|_| serde_json::to_value(&value).ok())
        else {
            return value;
        };
        let mut nodes = vec![&mut tree];
        while let Some(node) = nodes.pop() {
            match node {
                Value::String(text) => *text = self.mask(text),
                Value::Array(items) => nodes.extend(items),
                Value::Object(fields) => nodes.extend(fields.values_mut()),
                _ => {}
            }
        }
        serde_json::from_value(tree).unwrap_or(value)
    }

    pub fn appear_in(&self, open: impl FnOnce() -> io::Result<std::fs::File>) -> io::Result<bool> {
        let Some(finder) = &self.finder else {
            return Ok(false);
        };
        Ok(finder
            .stream_find_iter(open()?)
            .next()
            .transpose()?
            .is_some())
    }

    pub fn copy_masked(&self, mut from: impl Read, to: &mut impl Write) -> io::Result<()> {
        match &self.finder {
            Some(finder) => finder.try_stream_replace_all(from, to, &self.masks),
            None => io::copy(&mut from, to).map(drop),
        }
    }
}

fn secret_part<'a>(name: &str, value: &'a str) -> Option<&'a str> {
    let name = name.to_ascii_uppercase();
    let telling = TELLTALES.iter().any(|part| name.contains(part))
        || name.split('_').any(|word| TELLTALE_WORDS.contains(&word));
    // `SSH_AUTH_SOCK` and its like only say where a secret is.
    if telling && !(value.starts_with('/') && std::path::Path::new(value).exists()) {
        return Some(value);
    }
    let (login, _) = value
        .split_once("://")?
        .1
        .split('/')
        .next()?
        .rsplit_once('@')?;
    Some(login.split_once(':')?.1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_secret_looking_values_are_masked() {
        let variables = [
            ("GITHUB_TOKEN", "ghp_0123456789"),
            ("DATABASE_URL", "postgres://app:hunter2hunter2@db/app"),
            ("KEYBOARD", "dvorak-layout"),
            ("MY_KEY", "short"),
        ];
        let secrets = Secrets::among(
            variables
                .into_iter()
                .map(|(name, value)| (name.to_owned(), value.to_owned())),
        );
        assert_eq!(
            secrets.mask("ghp_0123456789 app:hunter2hunter2@db dvorak-layout short"),
            "[masked GITHUB_TOKEN] app:[masked DATABASE_URL]@db dvorak-layout short"
        );
    }
}
