//! Masks the values of secret-looking environment variables in text that fbatch stores or sends.

mod search;
#[cfg(test)]
mod tests;
mod typed;
mod variables;

use std::env;
use std::fs::File;
use std::io::{self, Read, Write};

use self::search::{Cut, Search};
pub use self::search::{GAP_NOTE_END, GAP_NOTE_START};
use super::text;

const CHUNK_BYTES: u64 = 64 << 10;

/// Leaves room for a secret of which each character has a colour of its own.
const MAX_BYTES_PER_COLOURED_BYTE: usize = 48;

/// The secrets to search for, and what to replace each one with.
pub struct Secrets {
    /// `None` if there are no secrets.
    search: Option<Search>,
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
        for (name, value) in variables {
            for secret in variables::secrets_in(&name, &value) {
                values.push((name.clone(), secret.to_owned()));
            }
        }

        let search = (!values.is_empty()).then(|| Search::new(&values));
        Self { search, values }
    }

    /// Each secret, after the name of its variable. One of several lines comes line by line.
    pub fn values(&self) -> impl Iterator<Item = (&str, &str)> {
        self.values
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// Replaces each secret in `text` with `[masked NAME]`, and so any part of one that is left
    /// beside an ellipsis.
    pub fn mask(&self, text: &str) -> String {
        let masked = self.replace(text);
        if !masked.contains('\x1b') {
            return masked;
        }

        // Escape codes may split a secret, and every page removes them.
        let plain = text::strip_control(&masked);
        let plain_masked = self.replace(&plain);
        if plain_masked == plain {
            masked
        } else {
            plain_masked
        }
    }

    fn replace(&self, text: &str) -> String {
        let Some(search) = &self.search else {
            return text.to_owned();
        };

        let mut masked = String::new();
        let mut done = 0;
        for span in search.find(text.as_bytes(), Cut::ELLIPSIS) {
            if span.start >= done {
                masked += &text[done..span.start];
                masked += span.mask;
            }
            done = done.max(span.end);
        }
        masked + &text[done..]
    }

    /// Masks the start of a longer text, whose end may be part of a secret.
    pub fn mask_start(&self, text: &str) -> String {
        // The cut may have split a character.
        let text = text.trim_end_matches(char::REPLACEMENT_CHARACTER);

        let mut masked = self.mask(&format!("{text}…"));
        masked.pop();
        masked
    }

    /// The length of the longest secret.
    pub fn longest_bytes(&self) -> usize {
        self.search.as_ref().map_or(0, Search::longest_bytes)
    }

    /// Whether a file holds any secret. It is opened only if there are secrets to search for.
    pub fn appear_in(&self, open: impl FnOnce() -> io::Result<File>) -> io::Result<bool> {
        if self.search.is_none() {
            return Ok(false);
        }
        Ok(self.copy_masked(open()?, &mut io::sink())? > 0)
    }

    /// Copies a stream, and masks the secrets in it. Returns how many there were.
    pub fn copy_masked(&self, mut from: impl Read, to: &mut impl Write) -> io::Result<usize> {
        let Some(search) = &self.search else {
            return io::copy(&mut from, to).map(|_| 0);
        };

        // Whether a byte is part of a secret depends on this many bytes to each side of it.
        let margin =
            search.longest_bytes() * MAX_BYTES_PER_COLOURED_BYTE + Cut::GAP_NOTE.longest_bytes();
        let chunk_bytes = CHUNK_BYTES.max(margin as u64);
        let mut buffer = Vec::new();
        let mut done = 0;
        let mut count = 0;
        loop {
            let is_last = from.by_ref().take(chunk_bytes).read_to_end(&mut buffer)? == 0;
            let held_back = if is_last { 0 } else { margin };
            let decided = buffer.len().saturating_sub(held_back);

            let spans = search.find_through_escapes(&buffer, Cut::GAP_NOTE);
            for span in spans.iter().take_while(|span| span.start < decided) {
                if span.start >= done {
                    to.write_all(&buffer[done..span.start])?;
                    to.write_all(span.mask.as_bytes())?;
                    count += 1;
                }
                done = done.max(span.end);
            }
            if done < decided {
                to.write_all(&buffer[done..decided])?;
                done = decided;
            }
            if is_last {
                return Ok(count);
            }

            let dropped = decided.saturating_sub(margin);
            buffer.drain(..dropped);
            done -= dropped;
        }
    }
}
