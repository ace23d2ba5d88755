//! The answer that an agent gave before its session was resumed, and will not give again.
//!
//! It stays in `output.md` until the longer answer is written, so that a crash does not lose it.

use crate::model::assignment::WorkerRequest;
use crate::worker::output_dir::OutputDir;

/// What `output.md` held before a resumed call.
pub struct EarlierAnswer(Option<String>);

impl EarlierAnswer {
    /// Reads the answer if `request` resumes a session. Otherwise the work starts afresh, and the
    /// answer is removed.
    pub fn open(output_dir: &OutputDir, request: &WorkerRequest) -> Self {
        let text = request
            .resume
            .as_ref()
            .and_then(|_| output_dir.read_old_answer());
        if text.is_none() {
            output_dir.remove_old_answer();
        }
        Self(text)
    }

    pub fn text(&self) -> &str {
        self.0.as_deref().unwrap_or_default()
    }

    /// Whether the directory holds any file but this answer.
    pub fn has_other_files(&self, output_dir: &OutputDir) -> bool {
        output_dir.has_artifacts() || (output_dir.has_files() && !self.is_in(output_dir))
    }

    /// Makes way for the new answer. A file that the worker has written in its place stays.
    pub fn remove(&self, output_dir: &OutputDir) {
        if self.is_in(output_dir) {
            output_dir.remove_old_answer();
        }
    }

    fn is_in(&self, output_dir: &OutputDir) -> bool {
        self.0.is_some() && self.0 == output_dir.read_old_answer()
    }
}
