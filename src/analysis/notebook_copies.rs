//! Copies a finished job's notebooks to the project's `notebook_dir`.

use std::path::Path;

use super::spec::is_users_dir;
use super::{LINEAGE_FILE, LINEAGE_SOURCE, NOTEBOOK_FILE, completed_analyses};
use crate::base::error::Result;
use crate::fs::document::read_untrusted;
use crate::fs::replace;
use crate::model::history::Job;
use crate::model::project::Project;

const DESIGN_ID_PLACEHOLDER: &str = "{design_id}";
const RUN_PLACEHOLDER: &str = "YYYYMMDD_HHmmss";

/// How many differing copies of one file a directory can get.
const MAX_COPIES: u32 = 999;

/// Copies each executed notebook of `job`, with the lineage module that it imports.
///
/// A different file that is already there is never replaced.
pub fn copy_notebooks(project: &Project, job: &Job) -> Result<()> {
    let Some(setup) = &job.setup else {
        return Ok(());
    };
    let Some(spec) = &setup.plan.analysis else {
        return Ok(());
    };
    let Some(pattern) = &spec.notebook_dir else {
        return Ok(());
    };

    // A link may have been put on the way since the job opened.
    let target = expand_placeholders(pattern, &spec.id, &setup.run);
    if !is_users_dir(project, &target) {
        tracing::warn!("no notebook is copied to {target}, which is not inside the project");
        return Ok(());
    }

    let target = project.path(&target);
    for analysis in completed_analyses(job, setup) {
        let notebook = read_untrusted(&project.path(&analysis.dir), NOTEBOOK_FILE);
        write_copy(project, &target, NOTEBOOK_FILE, &notebook)?;
        write_copy(project, &target, LINEAGE_FILE, LINEAGE_SOURCE)?;
    }
    Ok(())
}

/// The directory that `pattern` names. Each design gets its own, even without the placeholder.
fn expand_placeholders(pattern: &str, design_id: &str, run: &str) -> String {
    let dir = if pattern.contains(DESIGN_ID_PLACEHOLDER) {
        pattern.replace(DESIGN_ID_PLACEHOLDER, design_id)
    } else {
        format!("{pattern}/{design_id}")
    };
    dir.replace(RUN_PLACEHOLDER, run)
}

/// Writes `content` under the first of `name.py`, `name_2.py` and so on that is free or has it.
fn write_copy(project: &Project, dir: &Path, file_name: &str, content: &str) -> Result<()> {
    let stem = file_name.trim_end_matches(".py");

    for number in 1..=MAX_COPIES {
        let name = match number {
            1 => file_name.to_owned(),
            _ => format!("{stem}_{number}.py"),
        };
        let path = dir.join(&name);

        let is_free = path.symlink_metadata().is_err();
        if is_free || read_untrusted(dir, &name) == content {
            replace::write(&project.state_dir(), &path, content.as_bytes())?;
            return Ok(());
        }
    }

    tracing::warn!("{} has no free name for another {file_name}", dir.display());
    Ok(())
}
