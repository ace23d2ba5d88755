//! Finds secrets in a file: by their value if it is known, and otherwise by their form.

use std::collections::HashSet;
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;
use regex_lite::Regex;

use super::known::{self, KnownSecret};
use super::literals;

/// How many of a file's secrets are kept. One is enough to hold the branch.
const MAX_SUSPECTS: usize = 100;
/// How much text is read from the start of a token, a key or a URL.
const WINDOW_BYTES: usize = 512;
/// How many lines of a `.env` file are read.
const MAX_ENV_LINES: usize = 2000;

/// Well-known tokens: what one is, the texts that it may start with, and a pattern for the rest.
#[rustfmt::skip]
const TOKENS: &[(&str, &[&str], &str)] = &[
    ("a GitHub token", &["ghp_", "gho_", "ghu_", "ghs_", "ghr_"], r"[A-Za-z0-9]{36,}"),
    ("a GitHub token", &["github_pat_"], r"\w{50,}"),
    ("a GitLab token", &["glpat-"], r"[\w-]{20,}"),
    ("an AWS access key", &["AKIA", "ASIA"], r"[A-Z0-9]{16}\b"),
    ("an AWS secret key", &["aws_secret_access_key", "AWS_SECRET_ACCESS_KEY"], r#"["']? *[=:] *["']?[A-Za-z0-9/+]{40}"#),
    ("an Azure storage key", &["AccountKey="], r"[A-Za-z0-9/+]{86}=="),
    ("a Google API key", &["AIza"], r"[\w-]{35}"),
    ("a Google client secret", &["GOCSPX-"], r"[\w-]{28}"),
    ("an Anthropic key", &["sk-ant-"], r"[\w-]{32,}"),
    ("an OpenAI key", &["sk-proj-", "sk-svcacct-", "sk-admin-"], r"[\w-]{32,}"),
    ("an API key", &["sk-", "sk-or-v1-", "gsk_"], r"[A-Za-z0-9]{32,}"),
    ("a Hugging Face token", &["hf_"], r"[A-Za-z0-9]{34,}"),
    ("a Slack token", &["xoxb-", "xoxp-", "xoxa-", "xoxs-", "xapp-"], r"\d+-[A-Za-z0-9-]{16,}"),
    ("a Slack webhook", &["hooks.slack.com/services/"], r"T\w+/B\w+/\w{20,}"),
    ("a Discord webhook", &["discord.com/api/webhooks/"], r"\d+/[\w-]{60,}"),
    ("a Stripe key", &["sk_live_", "rk_live_", "whsec_"], r"[A-Za-z0-9]{20,}"),
    ("a SendGrid key", &["SG."], r"[\w-]{22}\.[\w-]{43}"),
    ("a Shopify token", &["shpat_", "shpss_"], r"[a-f0-9]{32}"),
    ("a DigitalOcean token", &["dop_v1_"], r"[a-f0-9]{64}"),
    ("an npm token", &["npm_"], r"[A-Za-z0-9]{36}\b"),
    ("a crates.io token", &["cio"], r"[A-Za-z0-9]{32}\b"),
    ("a PyPI token", &["pypi-AgE"], r"[\w-]{50,}"),
    ("an age key", &["AGE-SECRET-KEY-1"], r"[A-Z0-9]{58}"),
];

/// The start of the key of Azure's storage emulator, which its manual gives.
const AZURE_EMULATOR_KEY: &str = "AccountKey=Eby8vdM02xNOcqFlqUwJ";

/// Something in a file that looks like a secret.
pub struct Suspect {
    /// The secret, or the part of it that sets it apart. It is never shown.
    pub text: String,
    pub what: String,
    pub line: usize,
}

/// What may follow a text that is searched for.
enum Form {
    Token(&'static str, &'static Regex),
    PrivateKey,
    Url,
    Known(String),
}

pub struct SecretFinder {
    starts: AhoCorasick,
    /// The form of each of the `starts`, in their order.
    forms: Vec<Form>,
}

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

impl SecretFinder {
    pub fn new(known: Vec<KnownSecret>) -> Self {
        static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
            TOKENS
                .iter()
                .map(|(_, _, rest)| compile(&format!("^{rest}")))
                .collect()
        });

        let mut forms = vec![
            ("PRIVATE KEY-----".to_owned(), Form::PrivateKey),
            ("PRIVATE KEY BLOCK-----".to_owned(), Form::PrivateKey),
            ("://".to_owned(), Form::Url),
        ];
        for secret in known {
            forms.push((secret.value, Form::Known(secret.what)));
        }
        for ((what, starts, _), pattern) in TOKENS.iter().zip(PATTERNS.iter()) {
            forms.extend(
                starts
                    .iter()
                    .map(|start| (start.to_string(), Form::Token(what, pattern))),
            );
        }

        let (starts, forms): (Vec<_>, _) = forms.into_iter().unzip();
        Self {
            starts: AhoCorasick::new(starts).expect("the texts are far below the matcher's limits"),
            forms,
        }
    }

    /// The secrets in `content` that its `original` does not have.
    pub fn find_added(&self, path: &str, content: &str, original: Option<&str>) -> Vec<Suspect> {
        let old = original.unwrap_or_default();
        let mut seen: HashSet<_> = self.find(old).map(|(_, text, _)| text).collect();

        let mut suspects: Vec<Suspect> = Vec::new();
        let mut line = 1;
        let mut counted_to = 0;
        let added = self.find(content).filter(|(_, text, _)| seen.insert(text));
        for (end, text, what) in added.take(MAX_SUSPECTS) {
            line += content[counted_to..end].matches('\n').count();
            counted_to = end;
            suspects.push(Suspect {
                text: text.to_owned(),
                what: what.to_owned(),
                line,
            });
        }

        suspects.extend(env_file_settings(path, content, original));
        for literal in literals::find_added(path, content, old).take(MAX_SUSPECTS) {
            if suspects.iter().all(|suspect| suspect.line != literal.line) {
                suspects.push(literal);
            }
        }
        suspects.sort_by_key(|suspect| suspect.line);
        suspects
    }

    /// Every secret in `content` that is known, or has a well-known form.
    pub fn find_all<'a>(&'a self, content: &'a str) -> impl Iterator<Item = &'a str> {
        self.find(content).map(|(_, text, _)| text)
    }

    /// For each secret: where the text that led to it ends, the secret, and what it is.
    fn find<'a>(&'a self, content: &'a str) -> impl Iterator<Item = (usize, &'a str, &'a str)> {
        self.starts
            .find_overlapping_iter(content)
            .filter_map(move |found| {
                let (start, end) = (found.start(), found.end());
                let rest = &content[end..content.floor_char_boundary(end + WINDOW_BYTES)];

                let (text, what) = match &self.forms[found.pattern().as_usize()] {
                    Form::Known(what) => (&content[start..end], what.as_str()),
                    Form::PrivateKey => (key_line(&content[..start], rest)?, "a private key"),
                    Form::Url => (url_login(rest)?, "a password in a URL"),
                    Form::Token(what, pattern) => {
                        let token = &content[start..end + pattern.find(rest)?.end()];
                        (
                            Some(token).filter(|token| is_token(&content[..start], token))?,
                            *what,
                        )
                    }
                };
                Some((end, text, what))
            })
    }
}

/// Whether what has a token's form is neither part of a hash nor an example.
fn is_token(before: &str, token: &str) -> bool {
    let is_inside_word = before.ends_with(|c: char| c.is_ascii_alphanumeric() || c == '+');
    let is_after_escape = before.ends_with("\\n");

    (!is_inside_word || is_after_escape)
        && !known::is_placeholder(token)
        && !token.starts_with(AZURE_EMULATOR_KEY)
}

/// A line of the key that follows a `BEGIN` line. Code that only names the frame has none.
fn key_line<'a>(before: &str, rest: &'a str) -> Option<&'a str> {
    static BASE64: LazyLock<Regex> = LazyLock::new(|| compile(r"[A-Za-z0-9+/]{40,}"));

    if !before.rsplit("-----").next()?.starts_with("BEGIN") {
        return None;
    }
    // The first line is the same in all keys of some types.
    let body = rest.split("-----").next()?;
    let line = BASE64.find_iter(body).take(3).last()?.as_str();
    Some(line).filter(|line| !known::is_placeholder(line))
}

/// The `user:password@host` that follows `://`, if the password may be a real one.
fn url_login(rest: &str) -> Option<&str> {
    let is_end = |c: char| c.is_whitespace() || "/\"'`\\<>".contains(c);
    let authority = rest.split(is_end).next()?;
    let (login, host) = authority.rsplit_once('@')?;
    let (user, password) = login.split_once(':')?;

    let lower = password.to_lowercase();
    let is_stand_in = known::is_placeholder(password)
        || password == user
        || password.contains(['{', '}', '(', ')'])
        || ["password", "secret", "token"]
            .iter()
            .any(|word| lower.ends_with(word));
    let has_digits = password.contains(|c: char| c.is_ascii_digit());
    let has_both_cases = lower != password && password.to_uppercase() != password;

    // Manuals and test setups are full of logins to such hosts, so those need a stronger password.
    let name = host.split(':').next()?;
    let is_local = !name.contains('.') || name.starts_with("127.") || name.contains("example");
    let is_strong = if is_local {
        password.len() >= 10 && has_digits && (has_both_cases || password.len() >= 14)
    } else {
        password.len() >= 7 && (has_digits || has_both_cases || password.len() >= 12)
    };
    (is_strong && !is_stand_in).then_some(authority)
}

/// The settings of a `.env` file that should have stayed on the user's machine.
fn env_file_settings(path: &str, content: &str, original: Option<&str>) -> Vec<Suspect> {
    let name = known::file_name(path);
    let is_env_file = name.starts_with(".env.") || name.ends_with(".env") || name == ".envrc";
    let is_template = ["example", "sample", "template", "dist", "default", "test"]
        .iter()
        .any(|word| name.contains(word));
    if !is_env_file || is_template {
        return Vec::new();
    }

    // Projects commit files such as `.env.production` on purpose, with settings that are public.
    let is_new_and_private = original.is_none() && (name == ".env" || name.ends_with(".local"));
    let old_lines: HashSet<_> = original.unwrap_or_default().lines().collect();

    let mut settings = Vec::new();
    for (index, line) in content.lines().take(MAX_ENV_LINES).enumerate() {
        if let Some((name, value)) = known::parse_setting(line)
            && !old_lines.contains(line)
            && !known::is_placeholder(value)
        {
            let suspect = Suspect {
                text: line.to_owned(),
                what: "a setting of an environment file".to_owned(),
                line: index + 1,
            };
            settings.push((known::is_secret_setting(name, value), suspect));
        }
    }

    let has_secret = settings.iter().any(|(is_secret, _)| *is_secret);
    if has_secret || !is_new_and_private {
        settings.retain(|(is_secret, _)| *is_secret);
    }
    settings
        .into_iter()
        .map(|(_, suspect)| suspect)
        .take(MAX_SUSPECTS)
        .collect()
}
