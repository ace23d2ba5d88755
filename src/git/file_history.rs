//! What git has kept of one of the project's files.

use jiff::Timestamp;

use super::Repo;
use super::error::Result;

const MAX_BYTES: usize = 1 << 30;

impl Repo {
    /// Whether a git command may be writing the checkout's files.
    pub fn is_index_locked(&self) -> bool {
        self.index_path().with_added_extension("lock").exists()
    }

    /// The content of the project's file `path` at HEAD, as a checkout would write it.
    pub fn committed_content(&self, path: &str) -> Result<Option<Vec<u8>>> {
        let Some(path) = self.resolve(path).pop() else {
            return Ok(None);
        };
        let name = format!("HEAD:{}", path.as_path().display());
        let blob = self.git(["rev-parse", "--quiet", "--verify", &name]);
        if blob.query()?.is_none() {
            return Ok(None);
        }

        let content = self.git(["cat-file", "--filters", &name]);
        Ok(Some(content.max_stdout_bytes(MAX_BYTES).run()?))
    }

    /// The lines that commits on any branch have added to `path` or removed, as one patch.
    pub fn changes_since(&self, path: &str, since: Timestamp) -> Result<String> {
        let Some(path) = self.resolve(path).pop() else {
            return Ok(String::new());
        };
        let patch = self
            .git(["log", "--branches", "--full-history", "--format="])
            .args(["--patch", "--unified=0", "--text", "--no-color"])
            .args(["--no-ext-diff", "--no-show-signature"])
            .arg(format!("--max-age={}", since.as_second()))
            .arg("--")
            .arg(path.as_path())
            .max_stdout_bytes(MAX_BYTES)
            .run()?;
        Ok(String::from_utf8_lossy(&patch).into_owned())
    }
}
