//! Masks, in a patch, all that the search of a branch takes for a secret.

use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};
use regex_lite::Regex;

use super::known::KnownSecret;
use super::secrets::SecretFinder;
use crate::base::secrets::Secrets;
use crate::base::text::regex;

const MASK: &str = "[masked]";
const FILE_HEADER: &str = "\ndiff --git ";

/// Masks the environment's secrets, other known ones, and whatever has the form of one.
pub struct PatchMasker {
    environment: Secrets,
    finder: SecretFinder,
}

impl PatchMasker {
    pub fn new(environment: Secrets, known: Vec<KnownSecret>) -> Self {
        Self {
            environment,
            finder: SecretFinder::new(known),
        }
    }

    /// Masks `patch`. If it was cut, that must have been at the end of a line.
    pub fn mask(&self, patch: &str) -> String {
        let patch = mask_private_keys(&self.environment.mask(patch));
        let files: Vec<_> = patch
            .split(FILE_HEADER)
            .map(|file| self.mask_file(file))
            .collect();
        files.join(FILE_HEADER)
    }

    fn mask_file(&self, part: &str) -> String {
        let header = part.lines().next().unwrap_or_default();
        let path = header.rsplit(" b/").next().unwrap_or_default();
        let hunks = part.lines().skip_while(|line| !line.starts_with("@@"));
        let lines: Vec<_> = hunks.filter_map(|line| line.get(1..)).collect();
        let content = lines.join("\n");

        let suspects = self.finder.find_added(path, &content, None);
        let mut secrets: Vec<&str> = self.finder.find_all(&content).collect();
        secrets.extend(suspects.iter().map(|suspect| suspect.text.as_str()));
        secrets.retain(|secret| !secret.is_empty() && !secret.contains("[masked"));
        if secrets.is_empty() {
            return part.to_owned();
        }

        AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .build(&secrets)
            .expect("a patch is far below the matcher's limits")
            .replace_all(part, &vec![MASK; secrets.len()])
    }
}

/// Masks each line of a private key, of which the finder names only one.
fn mask_private_keys(patch: &str) -> String {
    static BASE64: LazyLock<Regex> = LazyLock::new(|| regex(r"[A-Za-z0-9+/]{20,}=*"));

    let mut masked = String::new();
    let mut is_in_key = false;
    for line in patch.split_inclusive('\n') {
        is_in_key &= !line.starts_with("diff --git ");
        is_in_key |= line.contains("-----BEGIN") && line.contains("PRIVATE KEY");
        if is_in_key {
            let (sign, rest) = line.split_at_checked(1).unwrap_or(("", line));
            masked += sign;
            masked += &BASE64.replace_all(rest, MASK);
        } else {
            masked += line;
        }
        is_in_key &= !line.contains("-----END");
    }
    masked
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mask(path: &str, added: &[&str]) -> String {
        let variables = [("API_TOKEN".to_owned(), "tide-7Qp2-kX91-mm40".to_owned())];
        let masker = PatchMasker::new(Secrets::from_variables(variables.into_iter()), Vec::new());
        let header = format!("diff --git a/{path} b/{path}\n@@ -0,0 +1 @@\n");
        let masked = masker.mask(&format!("{header}+{}\n", added.join("\n+")));
        masked.strip_prefix(&header).unwrap().to_owned()
    }

    #[test]
    fn known_values_and_tokens_are_masked_and_the_rest_stays() {
        let token = format!("ghp_{}", "aB3dE6gH9".repeat(4));

        assert_eq!(
            mask("a.txt", &["use tide-7Qp2-kX91-mm40", &token, "plain"]),
            "+use [masked API_TOKEN]\n+[masked]\n+plain\n"
        );
    }

    #[test]
    fn every_line_of_a_private_key_is_masked() {
        let frame = |word| format!("-----{word} RSA PRIVATE KEY-----");
        let (begin, end) = (frame("BEGIN"), frame("END"));
        let (first, second, after) = ("Qk7x".repeat(16), "Zp3m".repeat(16), "a".repeat(30));

        assert_eq!(
            mask("id", &[&begin, &first, &second, &end, &after]),
            format!("+{begin}\n+[masked]\n+[masked]\n+{end}\n+{after}\n")
        );
    }

    #[test]
    fn the_secret_settings_of_an_environment_file_are_masked() {
        assert_eq!(
            mask(".env", &["PORT=80", "DB_PASSWORD=h7Gk2-Lq90-zzP1"]),
            "+PORT=80\n+[masked]\n"
        );
    }
}
