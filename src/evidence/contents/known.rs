//! The user's own secrets: those in the environment, and those in files such as `.env`.

use std::sync::LazyLock;

use regex_lite::Regex;

use crate::base::secrets::Secrets;
use crate::base::text;
use crate::evidence::directories::PACKAGE_DIRS;

/// A variable whose name ends so says something about a secret, and is none itself.
const PUBLIC_NAME_ENDINGS: [&str; 22] = [
    "SOCK",
    "FILE",
    "PATH",
    "DIR",
    "ID",
    "NAME",
    "USER",
    "USERNAME",
    "EMAIL",
    "TYPE",
    "METHOD",
    "MODE",
    "PROVIDER",
    "HEADER",
    "HOST",
    "DOMAIN",
    "ISSUER",
    "AUDIENCE",
    "ALGORITHM",
    "BACKEND",
    "HELPER",
    "PREFIX",
];
/// What people write where a secret is yet to go, or for a service on their own machine.
const STAND_IN_WORDS: [&str; 16] = [
    "password",
    "passwd",
    "pass",
    "secret",
    "token",
    "postgres",
    "admin",
    "root",
    "test",
    "testing",
    "development",
    "production",
    "disabled",
    "required",
    "password123",
    "mypassword",
];
const PLACEHOLDER_PARTS: [&str; 16] = [
    "example",
    "xxxx",
    "your",
    "placeholder",
    "redacted",
    "changeme",
    "change-me",
    "change_me",
    "changethis",
    "replace",
    "...",
    "***",
    "${",
    "$(",
    "{{",
    "%(",
];

/// A value that must not be committed.
pub struct KnownSecret {
    pub value: String,
    /// Names it without giving it away.
    pub what: String,
}

/// The secrets of the environment, without the values that are plainly none.
pub fn from_environment(secrets: &Secrets) -> Vec<KnownSecret> {
    secrets
        .values()
        .filter(|(name, value)| is_private(name, value))
        .map(|(name, value)| KnownSecret {
            value: value.to_owned(),
            what: format!("the value of {}", text::code_span(name)),
        })
        .collect()
}

/// The secrets among the settings of the file at `path`.
pub fn from_settings(path: &str, content: &str) -> Vec<KnownSecret> {
    let mut variables: Vec<_> = content.lines().filter_map(parse_setting).collect();
    // A file such as `master.key` holds nothing but its secret.
    if variables.is_empty() && content.split_whitespace().count() == 1 {
        variables.push((file_name(path), content.trim()));
    }

    let variables = variables
        .into_iter()
        .map(|(name, value)| (variable_name(name), value.to_owned()));
    let mut known = from_environment(&Secrets::from_variables(variables));
    for secret in &mut known {
        secret.what += &format!(" from {}", text::code_span(&text::one_line(path)));
    }
    known
}

/// Whether a copied file or directory may hold the user's settings, unlike installed packages.
pub fn may_hold_settings(name: &str) -> bool {
    !PACKAGE_DIRS.contains(&name) && name != "target"
}

pub(super) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Reads a name and a value from a line of a `.env`, JSON, YAML, TOML, INI or `.npmrc` file.
pub(super) fn parse_setting(line: &str) -> Option<(&str, &str)> {
    static SETTING: LazyLock<Regex> = LazyLock::new(|| {
        let name = r#"^\s*(?:export\s+|//\S*:)?["']?([\w.-]+)["']?\s*[=:]\s*"#;
        let value = r#"(?:"([^"]*)"|'([^']*)'|([^\s#=]\S*))"#;
        Regex::new(&format!("{name}{value}")).expect("the pattern is valid")
    });

    let parts = SETTING.captures(line)?;
    let value = parts.iter().skip(2).flatten().next()?;
    Some((parts.get(1)?.as_str(), value.as_str()))
}

/// Whether a setting's name and value are those of a secret.
pub(super) fn is_secret_setting(name: &str, value: &str) -> bool {
    let secrets = Secrets::from_variables([(variable_name(name), value.to_owned())].into_iter());
    !from_environment(&secrets).is_empty()
}

/// Spells `api-key` and `master.key` as the environment would.
fn variable_name(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

fn is_private(name: &str, value: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let last_word = name.rsplit('_').next().unwrap_or_default();
    let is_public = PUBLIC_NAME_ENDINGS.contains(&last_word)
        || name
            .split('_')
            .any(|word| matches!(word, "PUBLIC" | "PUBLISHABLE"));

    // Of a URL only a webhook's is secret as a whole. A password in one is found by its form.
    let is_address = value.contains("://") && !value.contains('@') && !name.contains("WEBHOOK");
    // A key in base64 may start with a slash too, but has no dot or dash, and few short parts.
    let is_path = ["/", "./", "~/"]
        .iter()
        .any(|start| value.starts_with(start))
        && (value.contains(['.', '-', '_']) || !value.contains(char::is_uppercase));
    // These are lines of a secret of several lines: a key's frame, or the fields of a JSON file.
    let is_frame = value.starts_with("-----") || value.contains("\": ");

    !(is_public || is_address || is_path || is_frame || is_placeholder(value))
}

/// Whether `value` only stands for a secret.
pub(super) fn is_placeholder(value: &str) -> bool {
    let value = value.to_lowercase();
    let mut last_chars: Vec<_> = value.chars().rev().take(8).collect();
    last_chars.dedup();

    let is_bracketed = value.starts_with(['<', '[', '{']) && value.ends_with(['>', ']', '}']);
    let is_variable = value
        .strip_prefix('$')
        .is_some_and(|name| name.chars().all(|c| c.is_ascii_alphabetic() || c == '_'));

    value.is_empty()
        || (value.len() >= 8 && last_chars.len() == 1)
        || is_bracketed
        || is_variable
        || STAND_IN_WORDS.contains(&value.as_str())
        || PLACEHOLDER_PARTS.iter().any(|part| value.contains(part))
}
