//! What a branch should not add: secrets, conflict markers and very large files.

mod known;
mod literals;
mod markers;
mod mask;
mod secrets;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

pub use self::known::{KnownSecret, from_environment, from_settings, may_hold_settings};
pub use self::mask::PatchMasker;
use self::secrets::{SecretFinder, Suspect};
use crate::base::text;
use crate::model::stored::{Evidence, EvidenceKind};

/// How many places a message names.
const MAX_LISTED: usize = 3;
/// With this many possible secrets, no further file is searched.
const MAX_SUSPECTED_TEXTS: usize = 2000;
const SHORT_COMMIT_CHARS: usize = 8;
/// git takes a file for binary if it has a NUL byte this near its start.
const BINARY_PROBE_BYTES: usize = 8000;
const MEGABYTE: u64 = 1 << 20;

/// Where a version of a file is.
#[derive(Clone)]
pub struct Place {
    pub path: String,
    /// The commit that has it, if the branch's tip does not.
    pub only_in_commit: Option<String>,
}

impl Place {
    fn describe(&self, line: Option<usize>) -> String {
        let mut place = text::code_span(&text::one_line(&self.path));
        if let Some(line) = line {
            place += &format!(" line {line}");
        }
        if let Some(commit) = &self.only_in_commit {
            place += &format!(" of its earlier commit `{commit:.SHORT_COMMIT_CHARS$}`");
        }
        place
    }
}

/// Collects what is wrong with the versions of files that a branch adds. Those at its tip must be
/// given first.
pub struct ContentsScan {
    finder: SecretFinder,
    max_file_bytes: u64,
    /// Each file's secrets, with whether the file is binary.
    secrets: Vec<(Place, bool, Vec<Suspect>)>,
    suspected_texts: HashSet<String>,
    markers: Vec<String>,
    large_files: Vec<String>,
    large_paths: HashSet<String>,
    unread: Vec<String>,
}

impl ContentsScan {
    pub fn new(known: Vec<KnownSecret>, max_file_bytes: u64) -> Self {
        Self {
            finder: SecretFinder::new(known),
            // A limit of 0 keeps artifacts out of git, and does not make every file large.
            max_file_bytes: max_file_bytes.max(MEGABYTE),
            secrets: Vec::new(),
            suspected_texts: HashSet::new(),
            markers: Vec::new(),
            large_files: Vec::new(),
            large_paths: HashSet::new(),
            unread: Vec::new(),
        }
    }

    /// Notes a file that is very large, unless it was so before and grew by under a tenth.
    pub fn check_size(&mut self, place: &Place, bytes: u64, original_bytes: u64) {
        let is_news = original_bytes <= self.max_file_bytes
            || bytes.saturating_sub(original_bytes) > original_bytes / 10;

        if bytes > self.max_file_bytes && is_news && self.large_paths.insert(place.path.clone()) {
            let megabytes = bytes as f64 / MEGABYTE as f64;
            self.large_files
                .push(format!("{} ({megabytes:.1} MB)", place.describe(None)));
        }
    }

    /// Searches a file for what its `original`, from before the branch, does not have.
    pub fn search(&mut self, place: &Place, content: &[u8], original: Option<&[u8]>) {
        if self.suspected_texts.len() >= MAX_SUSPECTED_TEXTS {
            self.note_unread(place);
            return;
        }

        let is_binary = content
            .iter()
            .take(BINARY_PROBE_BYTES)
            .any(|byte| *byte == 0);
        let content = String::from_utf8_lossy(content);
        let original = original.map(String::from_utf8_lossy);

        let mut suspects = self
            .finder
            .find_added(&place.path, &content, original.as_deref());
        if place.only_in_commit.is_some() {
            suspects.retain(|suspect| !self.suspected_texts.contains(&suspect.text));
        }
        if !suspects.is_empty() {
            let texts = suspects.iter().map(|suspect| suspect.text.clone());
            self.suspected_texts.extend(texts);
            self.secrets.push((place.clone(), is_binary, suspects));
        }

        // A conflict that a later commit resolved does no harm.
        if !is_binary && place.only_in_commit.is_none() {
            let original = original.as_deref().unwrap_or_default();
            let line = markers::first_added(&place.path, &content, original);
            self.markers
                .extend(line.map(|line| place.describe(Some(line))));
        }
    }

    /// Notes a file that a limit kept from being searched.
    pub fn note_unread(&mut self, place: &Place) {
        self.unread.push(place.describe(None));
    }

    /// Notes that the branch has more changes than were listed.
    pub fn note_unlisted_changes(&mut self) {
        self.unread.push("the last of its many changes".to_owned());
    }

    /// What looks like a secret so far. None of it may be shown.
    pub fn suspected_texts(&self) -> Vec<&str> {
        self.suspected_texts.iter().map(String::as_str).collect()
    }

    /// Drops the suspects that are part of any of `texts`.
    pub fn dismiss(&mut self, texts: &HashSet<String>) {
        for (_, _, suspects) in &mut self.secrets {
            suspects.retain(|suspect| !texts.iter().any(|text| text.contains(&suspect.text)));
        }
    }

    pub fn finish(self) -> Vec<Evidence> {
        let mut secrets = Vec::new();
        for (place, is_binary, suspects) in &self.secrets {
            // One secret may be found both by its value and by its form.
            for same_line in suspects.chunk_by(|a, b| a.line == b.line) {
                let suspect = &same_line[0];
                let place = place.describe((!is_binary).then_some(suspect.line));
                secrets.push(format!("{} in {place}", suspect.what));
            }
        }
        let limit = self.max_file_bytes / MEGABYTE;
        let too_large = format!("the branch adds more than {limit} MB in one file:");

        [
            (
                EvidenceKind::Secret,
                "the branch adds what looks like a secret:",
                secrets,
            ),
            (
                EvidenceKind::Secret,
                "the branch is too large to search in full for secrets, so this went unread:",
                self.unread,
            ),
            (
                EvidenceKind::ConflictMarkers,
                "the branch adds conflict markers in",
                self.markers,
            ),
            (EvidenceKind::LargeFile, &too_large, self.large_files),
        ]
        .into_iter()
        .filter(|(_, _, places)| !places.is_empty())
        .map(|(kind, start, places)| {
            let places = text::list_up_to(places.into_iter(), MAX_LISTED);
            Evidence::warning(kind, format!("{start} {places}"))
        })
        .collect()
    }
}
