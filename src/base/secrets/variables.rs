//! Which part of an environment variable is a secret, and how it may be spelled in output.

use std::path::Path;
use std::sync::LazyLock;

use regex_lite::Regex;

use crate::base::text;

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
const SECRET_NAME_WORDS: [&str; 8] = ["KEY", "KEYS", "PASS", "PWD", "AUTH", "PAT", "DSN", "COOKIE"];

/// A password among settings, as in a connection string or a query. It is quoted, or runs to a
/// semicolon, or else to the next separator.
static PASSWORD_SETTING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?i)(?:password|passwd|\bpwd) *= *(?:"([^"]*)"|'([^']*)'|([^;]*);|([^\s&]*))"#)
        .expect("the pattern is valid")
});

/// Lists the secrets in a variable. Each line is one too, since output may be cut or indented.
pub(super) fn secrets_in<'a>(name: &str, value: &'a str) -> Vec<&'a str> {
    let parts = secret_parts(name, value);
    parts
        .into_iter()
        .map(str::trim)
        .flat_map(secret_lines)
        .collect()
}

fn secret_lines(secret: &str) -> Vec<&str> {
    let mut secrets: Vec<&str> = secret.lines().map(str::trim).collect();
    if secrets.iter().any(|line| line.len() < MIN_SECRET_BYTES) {
        // Its short lines are recognized only as part of the whole.
        secrets.push(secret);
    }
    secrets.retain(|secret| secret.len() >= MIN_SECRET_BYTES);
    secrets
}

/// Lists the ways in which `secret` is written: as it is, on one line, and escaped for JSON, also
/// twice over.
pub(super) fn spellings(secret: &str) -> Vec<String> {
    let mut spellings = vec![secret.to_owned(), text::one_line(secret)];

    let minimal = json_escaped(secret);
    // Encoders differ in what they escape beyond the minimum.
    let escaped = [
        with_unicode_escapes(&minimal, |character| !character.is_ascii()),
        with_unicode_escapes(&minimal, |character| "<>&".contains(character)),
        minimal.replace('/', "\\/"),
        minimal,
    ];
    for spelling in escaped {
        spellings.push(json_escaped(&spelling));
        spellings.push(spelling);
    }

    spellings.retain(|spelling| spelling.len() >= MIN_SECRET_BYTES);
    spellings.sort();
    spellings.dedup();
    spellings
}

fn json_escaped(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

fn with_unicode_escapes(text: &str, is_escaped: fn(char) -> bool) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        if is_escaped(character) {
            for unit in character.encode_utf16(&mut [0; 2]) {
                escaped += &format!("\\u{unit:04x}");
            }
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// The parts of a variable's value that are secret: all of it, or the passwords in it.
fn secret_parts<'a>(name: &str, value: &'a str) -> Vec<&'a str> {
    // `SSH_AUTH_SOCK` and the like only say where a secret is.
    if is_secret_name(name) && !is_existing_path(value) {
        return vec![value];
    }

    PASSWORD_SETTING
        .captures_iter(value)
        .filter_map(|captures| captures.iter().skip(1).flatten().next())
        .map(|password| password.as_str())
        .filter(|password| !is_existing_path(password))
        .chain(url_password(value))
        .collect()
}

fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    // The shell's own, whose directory may have been moved since.
    if name == "PWD" {
        return false;
    }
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
