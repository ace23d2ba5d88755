//! The coordinator's end of the parcels. No command goes out, and nothing that comes back is taken on trust: files
//! land only in the job's folder, and a branch is measured here.

use std::fs;
use std::path::{Path, PathBuf};

use super::remote_claim::RemoteClaim;
use crate::base::error::{Error, IoContext, Result};
use crate::cluster::protocol::file_archive;
use crate::cluster::protocol::messages::{
    BUNDLE, FOLDER, INPUTS, LOG, MachineInfo, Order, Receipt,
};
use crate::fs::lock;
use crate::git::{Repo, WorktreeSpec};
use crate::model::assignment::{TaskAction, WorkDir};
use crate::model::project::Project;
use crate::model::stored::{AttemptResult, Verdict};

fn repo(project: &Project) -> Result<Repo> {
    let gone = || Error::Refused("the project is no longer in a git repository".to_owned());
    Repo::discover(&project.root, &project.config.git)?.ok_or_else(gone)
}

/// Seals the ticket, and packs at `path` what any of `machines` needs for it.
pub fn pack(
    project: &Project,
    ticket: &mut RemoteClaim,
    machines: &[MachineInfo],
    path: &Path,
) -> Result<()> {
    let assignment = ticket.assignment.clone();
    let bundle = path.with_file_name(BUNDLE);
    let TaskAction::CallWorker(summons) = &assignment.action else {
        return Err(Error::Refused("it is a chore".to_owned()));
    };
    let mut footing = None;
    let mut files = Vec::new();
    if let WorkDir::Worktree {
        branch,
        after,
        inputs,
    } = &assignment.work_dir
    {
        let repo = repo(project)?;
        let path = WorkDir::worktree_path(&project.state_dir(), branch);
        let spec = WorktreeSpec {
            path,
            branch: branch.clone(),
            after: after.clone(),
            inputs: Vec::new(),
            copy: Vec::new(),
        };
        let takers = machines.iter().filter(|one| {
            one.offers(&assignment.worker_name, assignment.worker.kind)
                .is_some()
        });
        let known = repo.common_ground(takers.map(|one| &one.known_commits[..]));
        repo.bundle(
            &footing.insert(repo.footing(&spec)?).tip,
            known.as_deref(),
            &bundle,
        )?;
        files.extend(
            inputs
                .iter()
                .filter(|name| file_archive::is_inside(Path::new(name)))
                .cloned(),
        );
    }
    ticket.seal(footing)?;
    let folder = project.path(&assignment.job_dir);
    let folder_mark = format!("<{}>", ticket.head.id);
    let mut summons = (**summons).clone();
    summons.reword(|words| words.replace(&*folder.to_string_lossy(), &folder_mark));
    let root_mark = format!("<{}/root>", ticket.head.id);
    if ticket.head.names_root {
        summons.reword(|words| words.replace(&*project.root.to_string_lossy(), &root_mark));
    }
    let within = |path: &str| {
        path.strip_prefix(&assignment.job_dir)
            .unwrap_or_default()
            .trim_start_matches('/')
            .to_owned()
    };
    summons.requirements.check.clear();
    summons.requirements.keep = summons.requirements.keep.as_deref().map(within);
    let order = Order {
        out: within(&assignment.output_dir),
        checks: ticket.head.checks.clone(),
        variables: assignment
            .env
            .into_iter()
            .filter(|(name, _)| crate::cluster::protocol::messages::may_set(name))
            .collect(),
        key: assignment.key,
        round: assignment.job_number,
        task: assignment.task,
        title: assignment.title,
        cap_usd: assignment.cap_usd,
        timeout: assignment.timeout,
        footing: ticket.footing.clone(),
        inputs: files.clone(),
        summons,
        folder_mark,
        root_mark,
    };
    let mut contents: Vec<(PathBuf, PathBuf)> = vec![
        (BUNDLE.into(), bundle),
        (
            Path::new(FOLDER).join(&ticket.head.share),
            folder.join(&ticket.head.share),
        ),
    ];
    contents.extend(
        files
            .iter()
            .map(|name| (Path::new(INPUTS).join(name), project.path(name))),
    );
    file_archive::pack(path, &order, &contents)
}

/// Puts the parcel at `path` in its place. Safe to repeat. Fails only if waiting may help.
pub fn unpack(project: &Project, ticket: &RemoteClaim, path: &Path) -> Result<Receipt> {
    // The work has been paid for, so it is not done again unasked.
    let refuse = |error: Error| match error.is_disk_unwritable() {
        true => Err(error),
        false => Ok(Verdict::Fatal {
            cause: format!("what the machine sent cannot be used: {error}"),
        }),
    };
    let opened = path.with_file_name("opened");
    let mut receipt: Receipt = match file_archive::unpack(path, &opened) {
        Ok(receipt) => receipt,
        Err(error) => {
            return Ok(Receipt {
                ending: refuse(error)?.into(),
                session: None,
            });
        }
    };
    if let Err(error) = stow(project, ticket, &opened, &mut receipt.ending) {
        receipt.ending.verdict = refuse(error)?;
    }
    Ok(receipt)
}

fn stow(
    project: &Project,
    ticket: &RemoteClaim,
    opened: &Path,
    ending: &mut AttemptResult,
) -> Result<()> {
    let assignment = &ticket.assignment;
    let claimed = ending.branch.take();
    // Only work that is done here can have these.
    (ending.edits, ending.combined_branches, ending.finding) = Default::default();
    ending.cost.usd.take_if(|usd| *usd < 0.0);
    ending
        .artifacts
        .retain(|artifact| file_archive::is_inside(Path::new(&artifact.path)));
    let folder = project.path(&assignment.job_dir);
    let log = project.path(&assignment.log_file);
    folder
        .parent()
        .into_iter()
        .chain(log.parent())
        .try_for_each(lock::private_folder)?;
    let _ = fs::rename(opened.join(LOG), log);
    if !fs::symlink_metadata(&folder).is_ok_and(|found| found.is_dir()) {
        let _ = fs::remove_file(&folder);
        fs::create_dir_all(&folder).context("create", &folder)?;
    }
    file_archive::deliver(&opened.join(FOLDER), &folder)?;
    for artifact in &mut ending.artifacts {
        // The limit that decides what is committed is this machine's.
        artifact.oversized =
            artifact.bytes > assignment.disk.max_artifact_mb.saturating_mul(1 << 20);
    }
    if let (WorkDir::Worktree { branch, .. }, Some(footing), Some(claimed)) =
        (&assignment.work_dir, &ticket.footing, claimed)
    {
        let repo = repo(project)?;
        repo.unbundle(&claimed.tip, &opened.join(BUNDLE))?;
        let footing = repo.as_it_was(footing, &claimed.base);
        ending.branch = repo.graft(
            &WorkDir::worktree_path(&project.state_dir(), branch),
            branch,
            &footing,
            &claimed.tip,
        )?;
    }
    Ok(())
}
