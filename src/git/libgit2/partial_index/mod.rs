//! Gives libgit2 only those entries of an index that a commit concerns.
//!
//! libgit2 parses every entry into memory, and years of results are hundreds of thousands of
//! entries. So the few that matter are copied into a small index, which libgit2 edits. The others
//! are passed on to the new index as bytes.

mod cache_tree;
mod format;
mod scope;

use std::fs::{self, File};
use std::io::{self, BufReader, ErrorKind, Seek};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use self::format::{BUFFER_BYTES, Entry, Extension, Header, Reader, Writer};
use self::scope::{Place, Scope};
use crate::git::path::RepoPath;
use crate::git::temp_index::TempIndex;

/// The extension with which git can bring back a conflict that the user has resolved.
const RESOLVE_UNDO: [u8; 4] = *b"REUC";

/// A small index with some entries of a whole one, and the means to put them back.
pub(in crate::git) struct PartialIndex {
    path: PathBuf,
    whole_path: PathBuf,
    whole: File,
    scope: Scope,
    /// The header of an index of the entries that were left out.
    left_out: Header,
    spans: Vec<Span>,
    extensions: Vec<Extension>,
}

/// Neighbouring entries that were left out, between which no new one can come.
struct Span {
    first_path: Vec<u8>,
    bytes: Range<u64>,
}

impl PartialIndex {
    /// Copies the entries of `index` that a commit of `paths` needs. Those include the conflicts,
    /// and the entries that are too new to be trusted.
    ///
    /// Fails if there is no index, or if it is in a format that is not read here. A damaged index
    /// gives [`ErrorKind::InvalidData`].
    pub fn extract(index: &TempIndex, paths: &[RepoPath]) -> io::Result<Self> {
        let whole = File::open(index.path())?;
        let mut reader = Reader::new(&whole)?;
        let Header { version, entries } = reader.header;
        let scope = Scope::around(paths);
        let recent_from = seconds_since_epoch(index.original_mtime()).saturating_sub(1);

        let mut cursor = scope.cursor();
        let mut spans = Vec::new();
        let mut extracted = Vec::new();
        let mut extracted_count = 0;
        while let Some(entry) = reader.next_entry()? {
            let place = cursor.advance_to(entry.path);
            let is_recent = u64::from(entry.mtime_seconds()) >= recent_from;
            if place == Place::Inside || is_recent || entry.is_conflicted() {
                extracted.extend_from_slice(entry.bytes);
                extracted_count += 1;
            } else {
                add_to_spans(&mut spans, &entry, &place);
            }
        }

        let extensions = reader.finish()?;
        if !extensions.iter().all(Extension::is_optional) {
            return Err(ErrorKind::Unsupported.into());
        }

        let path = index.path().with_extension("partial");
        let header = Header {
            version,
            entries: extracted_count,
        };
        let mut writer = Writer::create(&path, header)?;
        writer.write(&extracted)?;
        writer.finish()?;

        Ok(Self {
            path,
            whole_path: index.path().to_owned(),
            whole,
            scope,
            left_out: Header {
                version,
                entries: entries - extracted_count,
            },
            spans,
            extensions,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Replaces the whole index with one that has the small index's entries as they are now.
    pub fn merge(self) -> io::Result<()> {
        let partial = File::open(&self.path)?;
        let mut edited = Reader::new(&partial)?;
        let header = Header {
            version: self.left_out.version.max(edited.header.version),
            entries: self.left_out.entries + edited.header.entries,
        };

        // The whole index may be a hard link to the user's, so it is not written in place.
        let merged_path = self.path.with_extension("merged");
        let mut writer = Writer::create(&merged_path, header)?;
        let mut whole = BufReader::with_capacity(BUFFER_BYTES, &self.whole);
        let mut spans = self.spans.iter().peekable();
        whole.rewind()?;

        while let Some(entry) = edited.next_entry()? {
            while let Some(span) = spans.next_if(|span| *span.first_path < *entry.path) {
                copy_span(span, &mut whole, &mut writer)?;
            }
            writer.write(entry.bytes)?;
        }
        for span in spans {
            copy_span(span, &mut whole, &mut writer)?;
        }

        for extension in self.extensions {
            if let Some(extension) = update_extension(extension, &self.scope) {
                writer.write_extension(&extension)?;
            }
        }
        writer.finish()?;
        fs::rename(&merged_path, &self.whole_path)
    }
}

fn add_to_spans(spans: &mut Vec<Span>, entry: &Entry, place: &Place) {
    let end = entry.position + entry.bytes.len() as u64;
    match spans.last_mut() {
        Some(span) if span.bytes.end == entry.position && *place == Place::Outside => {
            span.bytes.end = end;
        }
        _ => spans.push(Span {
            first_path: entry.path.to_vec(),
            bytes: entry.position..end,
        }),
    }
}

fn copy_span(span: &Span, whole: &mut BufReader<&File>, writer: &mut Writer) -> io::Result<()> {
    let distance = span.bytes.start - whole.stream_position()?;
    whole.seek_relative(distance.cast_signed())?;
    writer.copy(whole, span.bytes.end - span.bytes.start)
}

/// The extension as it must be after a change within `scope`, or `None` to drop it. Like libgit2,
/// this drops the caches that it cannot update, and git makes them again.
fn update_extension(mut extension: Extension, scope: &Scope) -> Option<Extension> {
    match extension.signature {
        RESOLVE_UNDO => {}
        cache_tree::SIGNATURE => {
            extension.data = cache_tree::invalidate(extension.data, |dir| scope.overlaps(dir))?;
        }
        _ => return None,
    }
    Some(extension)
}

fn seconds_since_epoch(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH)
        .map_or(0, |since| since.as_secs())
}
