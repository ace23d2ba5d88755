//! Reads the outputs and diffs that the web page shows. The page stays bounded, however large the
//! run was.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::survey::{self, patches::PatchReader};
use crate::base::error::{IfFound, IoContext, LogErr};
use crate::base::secrets::Secrets;
use crate::base::text;
use crate::git::{DiffRange, Repo};
use crate::model::history::Job;
use crate::model::layout::OUTPUT;
use crate::model::project::Project;
use crate::model::stored::Branch;
use crate::report::View;
use crate::report::html::{AttachedDiff, AttachedOutput, Attachment, Attachments};

/// The limit for one output or one diff.
const MAX_PART_BYTES: usize = 256 << 10;
const MAX_TOTAL_BYTES: usize = 8 << 20;
const MAX_ATTACHMENTS: usize = 300;
const MAX_TITLE_CHARS: usize = 160;

/// Reads the work of the jobs that wait for a decision, and then that of the run's other jobs.
pub fn read(view: &View) -> Attachments {
    let project = view.context.project;
    let repo = match Repo::discover(&project.root, &project.config.git) {
        Ok(Some(repo)) => Ok(repo),
        Ok(None) => Err("the project is no longer in a git repository".to_owned()),
        Err(error) => Err(error.to_string()),
    };
    let reader = AttachmentReader {
        project,
        patches: repo.as_ref().map(|repo| PatchReader::new(project, repo)),
        ranges: survey::last_ranges(project),
        secrets: Secrets::from_environment(),
    };

    let undecided = view
        .context
        .history
        .jobs()
        .filter(|job| has_undecided_branches(job));
    let others = view
        .rows
        .iter()
        .filter_map(|row| row.job)
        .filter(|job| job.setup.is_some() && !has_undecided_branches(job));

    let mut attachments = Attachments::default();
    let mut total_bytes = 0;
    for job in undecided.chain(others) {
        if attachments.items.len() >= MAX_ATTACHMENTS || total_bytes >= MAX_TOTAL_BYTES {
            attachments.omitted += 1;
        } else if let Some(attachment) = reader.read(job) {
            total_bytes += size_in_bytes(&attachment);
            attachments.items.push(attachment);
        }
    }
    attachments
}

fn has_undecided_branches(job: &Job) -> bool {
    !job.undecided_branches().is_empty()
}

fn size_in_bytes(attachment: &Attachment) -> usize {
    let output = attachment
        .output
        .as_ref()
        .map_or(0, |output| output.text.len());
    let diffs: usize = attachment.diffs.iter().map(|diff| diff.patch.len()).sum();
    output + diffs
}

struct AttachmentReader<'a> {
    project: &'a Project,
    /// An error is kept, and shown in place of each diff.
    patches: Result<PatchReader<'a>, &'a String>,
    /// What Accept would merge, by the name of each waiting branch.
    ranges: HashMap<String, DiffRange>,
    secrets: Secrets,
}

impl AttachmentReader<'_> {
    /// Reads a job's work, or returns `None` if it has nothing to show.
    fn read(&self, job: &Job) -> Option<Attachment> {
        let output = self.read_output(job);
        let diffs: Vec<_> = job
            .branches()
            .into_iter()
            .map(|branch| self.read_diff(branch))
            .collect();
        if output.is_none() && diffs.is_empty() {
            return None;
        }

        let title = text::truncate(&text::one_line(&job.item.title), MAX_TITLE_CHARS);
        Some(Attachment {
            title,
            output,
            diffs,
        })
    }

    fn read_diff(&self, branch: &Branch) -> AttachedDiff {
        AttachedDiff {
            branch: branch.name.clone(),
            patch: self.read_patch(branch).unwrap_or_else(|error| error),
        }
    }

    fn read_patch(&self, branch: &Branch) -> Result<String, String> {
        let patches = self.patches.as_ref().map_err(ToString::to_string)?;
        let as_left = DiffRange::new(&branch.base, &branch.tip);
        let range = self.ranges.get(&branch.name).unwrap_or(&as_left);

        let patch = patches.read_for_page(&branch.name, range, MAX_PART_BYTES);
        patch.map_err(|error| error.to_string())
    }

    fn read_output(&self, job: &Job) -> Option<AttachedOutput> {
        let job_dir = &job.setup.as_ref()?.folder;
        let name = job
            .outcome()
            .and_then(|outcome| outcome.page.as_deref())
            .unwrap_or(OUTPUT);
        let path = format!("{job_dir}/{name}");

        let file = self.project.path(&path);
        let bytes = match read_start(&self.project.path(job_dir), &file).if_found() {
            Ok(bytes) => bytes?,
            Err(error) => Err(error).context("read", &file).log_err()?,
        };
        let mut text = self.secrets.mask(&String::from_utf8_lossy(&bytes));
        if bytes.len() == MAX_PART_BYTES {
            text = self.secrets.mask_start(&text);
            text += &format!("\n\n[the rest is in {path}]\n");
        }
        if text.trim().is_empty() {
            return None;
        }

        let is_script_output = name == OUTPUT
            && job
                .attempts()
                .any(|attempt| attempt.start.kind.capabilities().runs_item_text());
        Some(AttachedOutput {
            path,
            text,
            is_markdown: name.ends_with(".md") && !is_script_output,
        })
    }
}

/// Reads the start of `file`. It reads nothing unless that is a regular file inside `job_dir`,
/// because the worker may have left a link or a pipe there.
fn read_start(job_dir: &Path, file: &Path) -> io::Result<Vec<u8>> {
    let resolved = file.canonicalize()?;
    let mut bytes = Vec::new();
    if resolved.starts_with(job_dir.canonicalize()?) && resolved.is_file() {
        File::open(resolved)?
            .take(MAX_PART_BYTES as u64)
            .read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}
