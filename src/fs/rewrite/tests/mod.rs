//! Rewrites of real files, and the helpers that these tests share.

#[cfg(debug_assertions)]
mod crashes;
mod races;
mod stale_reads;
mod steps;
pub mod system;

use std::fs::{self, File};
use std::io::Write;

use tempfile::TempDir;

use super::conflict::conflict_copies;
use super::*;
use crate::base::poll;

const INBOX: &str = "ideas/pending.md";
const MAX_BYTES: u64 = 1 << 20;
const BEFORE_SWAP: &str = "rewrite: about to swap";
const AFTER_SWAP: &str = "rewrite: swapped";

/// One of the ways in which programs write to a file.
type Writer = fn(&Path, &str);

fn append(path: &Path, text: &str) {
    open_to_append(path).write_all(text.as_bytes()).unwrap();
}

fn save_in_place(path: &Path, text: &str) {
    fs::write(path, text).unwrap();
}

fn save_by_rename(path: &Path, text: &str) {
    let temp = path.with_extension("tmp");
    fs::write(&temp, text).unwrap();
    fs::rename(&temp, path).unwrap();
}

fn open_to_append(path: &Path) -> File {
    File::options().append(true).open(path).unwrap()
}

/// The usual edit, which removes the lines that start with `done`.
fn without_done(text: &str) -> Result<Option<String>> {
    let kept = text
        .split_inclusive('\n')
        .filter(|line| !line.starts_with("done"));
    Ok(Some(kept.collect()))
}

fn until(what: &str, condition: impl FnMut() -> bool) {
    let happened = poll::until(Duration::from_secs(60), Duration::from_millis(5), condition);
    assert!(happened, "waited too long for {what}");
}

/// A temporary project with an inbox.
struct TestProject {
    root: TempDir,
    inbox: PathBuf,
    rewriter: Rewriter,
}

impl TestProject {
    fn new(content: impl AsRef<[u8]>) -> Self {
        let root = TempDir::new().unwrap();
        let inbox = root.path().join(INBOX);
        fs::create_dir(root.path().join("ideas")).unwrap();
        fs::write(&inbox, content).unwrap();

        let rewriter = Rewriter::new(root.path(), &root.path().join(".fbatch"));
        Self {
            root,
            inbox,
            rewriter,
        }
    }

    fn path(&self, relative: &str) -> PathBuf {
        self.root.path().join(relative)
    }

    fn edit(&self, change: &mut Change<'_>) -> Result<EditOutcome> {
        self.rewriter
            .edit(INBOX, MAX_BYTES, IfMissing::Skip, change)
    }

    fn remove_done(&self) -> EditOutcome {
        self.edit(&mut without_done).unwrap()
    }

    /// Writes to the inbox when the rewriter passes `step`.
    fn write_at(&self, step: &'static str, writer: Writer, text: &'static str) {
        let inbox = self.inbox.clone();
        system::at(step, move || writer(&inbox, text));
    }

    fn text(&self) -> String {
        fs::read_to_string(&self.inbox).unwrap()
    }

    fn conflict_contents(&self) -> Vec<Vec<u8>> {
        conflict_copies(self.root.path(), INBOX)
            .iter()
            .map(|copy| fs::read(self.path(copy)).unwrap())
            .collect()
    }

    fn recover_until_text_is(&self, text: &str) {
        until(text, || {
            self.rewriter.recover().is_ok() && self.text() == text
        });
    }

    fn recover_fully(&self) {
        until("an empty intent log", || {
            self.rewriter.recover().unwrap().next_check.is_none()
        });
    }
}
