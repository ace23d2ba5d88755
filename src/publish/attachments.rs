//! Reads the outputs and diffs that the web page shows. However large the night was, the page stays bounded.

use std::fs::File;
use std::io::Read;

use crate::base::secrets::Secrets;
use crate::base::text;
use crate::git::Repo;
use crate::model::history::Job;
use crate::model::project::Project;
use crate::model::stored::Kind;
use crate::report::View;
use crate::report::html::{AttachedOutput, Attachment};

/// For one output or one diff.
const PART_BYTES: usize = 256 << 10;
const PAGE_BYTES: usize = 8 << 20;
const MOST: usize = 300;

/// The work of all that waits for a decision, and then of the run. Also how many items found no room.
pub fn read_attachments(view: &View) -> (Vec<Attachment>, usize) {
    let project = view.context.project;
    let repo = Repo::discover(&project.root, &project.config.git);
    let secrets = Secrets::from_environment();
    let waits = |job: &&Job| !job.undecided_branches().is_empty();
    let of_run = view
        .rows
        .iter()
        .filter_map(|row| row.job)
        .filter(|job| job.setup.is_some() && !waits(job));
    let mut jobs = view.context.history.jobs().filter(waits).chain(of_run);
    let mut exhibits = Vec::new();
    let mut bytes = 0;
    while exhibits.len() < MOST
        && bytes < PAGE_BYTES
        && let Some(job) = jobs.next()
    {
        let diffs = job.branches().into_iter().map(|branch| {
            let patch = match &repo {
                Ok(Some(repo)) => repo
                    .diff(branch, PART_BYTES)
                    .unwrap_or_else(|error| error.to_string()),
                Ok(None) => "the project is no longer in a git repository".to_owned(),
                Err(error) => error.to_string(),
            };
            (branch.name.clone(), secrets.mask(&patch))
        });
        let output = output(project, job);
        let diffs = diffs.collect::<Vec<_>>();
        if output.is_some() || !diffs.is_empty() {
            bytes += output
                .iter()
                .map(|output| &output.text)
                .chain(diffs.iter().map(|(_, patch)| patch))
                .map(String::len)
                .sum::<usize>();
            exhibits.push(Attachment {
                title: text::truncate(&text::one_line(&job.item.title), 160),
                output,
                diffs,
            });
        }
    }
    (exhibits, jobs.count())
}

fn output(project: &Project, job: &Job) -> Option<AttachedOutput> {
    let name = job
        .outcome()
        .and_then(|outcome| outcome.page.as_deref())
        .unwrap_or("output.md");
    let path = format!("{}/{name}", job.setup.as_ref()?.folder);
    // The worker could write in that folder, so the name may be a link or a pipe.
    let folder = project
        .path(&job.setup.as_ref()?.folder)
        .canonicalize()
        .ok()?;
    let real = project
        .path(&path)
        .canonicalize()
        .ok()
        .filter(|real| real.starts_with(&folder) && real.is_file())?;
    let mut bytes = Vec::new();
    File::open(real)
        .ok()?
        .take(PART_BYTES as u64)
        .read_to_end(&mut bytes)
        .ok()?;
    let cut = if bytes.len() == PART_BYTES {
        format!("\n\n[the rest is in {path}]\n")
    } else {
        String::new()
    };
    let text = String::from_utf8_lossy(&bytes).into_owned() + &cut;
    let from_script = name == "output.md"
        && job
            .attempts()
            .any(|attempt| attempt.start.kind == Kind::Shell);
    (!text.trim().is_empty()).then(|| AttachedOutput {
        is_markdown: name.ends_with(".md") && !from_script,
        path,
        text,
    })
}
