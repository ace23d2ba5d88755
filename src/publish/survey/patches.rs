//! Patches with their secrets masked, and the file that holds one for each waiting branch.

use std::cell::OnceCell;
use std::collections::HashSet;

use crate::base::error::{LogErr, Result};
use crate::base::secrets::Secrets;
use crate::evidence::contents::PatchMasker;
use crate::fs::{dir, replace};
use crate::git::{DiffFormat, DiffRange, GitError, Previewer, Repo};
use crate::model::layout::{BRANCH_PREFIX, STATE_DIR};
use crate::model::project::Project;
use crate::worker;

/// In the state directory, which git ignores.
const PATCHES_DIR: &str = "patches";
const MAX_FILE_BYTES: usize = 1 << 20;

/// A patch that is fit to be stored or sent.
pub struct MaskedPatch {
    pub text: String,
    /// It was too long, and ends at the last whole line that fitted.
    pub is_truncated: bool,
}

/// Reads patches from git, and masks them.
pub struct PatchReader<'a> {
    project: &'a Project,
    repo: &'a Repo,
    masker: OnceCell<PatchMasker>,
}

impl<'a> PatchReader<'a> {
    pub fn new(project: &'a Project, repo: &'a Repo) -> Self {
        Self {
            project,
            repo,
            masker: OnceCell::new(),
        }
    }

    /// Reads up to `max_bytes` of a patch.
    pub fn read(&self, range: &DiffRange, max_bytes: usize) -> Result<MaskedPatch> {
        // The extra byte shows whether there is more.
        let limit = max_bytes.saturating_add(1);
        let mut patch = self.repo.plain_diff(range, DiffFormat::Patch, limit)?;

        let is_truncated = patch.len() > max_bytes;
        if is_truncated {
            let last_newline = patch[..max_bytes].iter().rposition(|byte| *byte == b'\n');
            patch.truncate(last_newline.map_or(0, |newline| newline + 1));
        }
        Ok(MaskedPatch {
            text: self.masker().mask(&String::from_utf8_lossy(&patch)),
            is_truncated,
        })
    }

    /// Reads up to `max_bytes` of the patch of `branch`. If there is more, a last line says so.
    pub fn read_for_page(
        &self,
        branch: &str,
        range: &DiffRange,
        max_bytes: usize,
    ) -> Result<String> {
        let is_gone = |id: &str| matches!(Previewer::new(self.repo).commit(id), Ok(None));
        let mut patch = match self.read(range, max_bytes) {
            Err(_) if is_gone(&range.from) || is_gone(&range.to) => {
                return Err(GitError::CommitsGone(branch.to_owned()).into());
            }
            result => result?,
        };

        if patch.is_truncated {
            patch.text += &format!("[the rest is left out; `fbatch diff {branch}` shows it all]\n");
        }
        Ok(patch.text)
    }

    fn masker(&self) -> &PatchMasker {
        self.masker.get_or_init(|| {
            let workers = self.project.config.workers.values();
            let globs: Vec<_> = workers.flat_map(|worker| worker.copy.clone()).collect();
            // The branch's evidence warns of a file that cannot be read.
            let copied = worker::copied_secrets(self.repo, &self.project.root, &globs).log_debug();
            PatchMasker::new(Secrets::from_environment(), copied.unwrap_or_default())
        })
    }
}

/// Writes the patch file of `branch`, and returns its path from the project root.
pub(super) fn write(reader: &PatchReader, branch: &str, range: &DiffRange) -> Result<String> {
    let patch = reader.read_for_page(branch, range, MAX_FILE_BYTES)?;

    let project = reader.project;
    let path = format!("{STATE_DIR}/{PATCHES_DIR}/{}", file_name(branch));
    dir::create_private(&project.state_dir().join(PATCHES_DIR))?;
    replace::write(&project.state_dir(), &project.path(&path), patch.as_bytes())?;
    Ok(path)
}

/// Removes the patch file of every branch but these.
pub(super) fn remove_all_but<'a>(
    project: &Project,
    branches: impl Iterator<Item = &'a String>,
) -> Result<()> {
    let wanted: HashSet<String> = branches.map(|branch| file_name(branch)).collect();
    let patches_dir = project.state_dir().join(PATCHES_DIR);

    for name in dir::names(&patches_dir)? {
        if !wanted.contains(&name) {
            dir::remove_file(&patches_dir.join(name))?;
        }
    }
    Ok(())
}

fn file_name(branch: &str) -> String {
    let name = branch.strip_prefix(BRANCH_PREFIX).unwrap_or(branch);
    format!("{}.patch", name.replace('/', "."))
}
