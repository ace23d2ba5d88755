//! The results that this machine has made and the server has not yet taken.
//!
//! They have been paid for, so they outlive `fbatch work`. A result whose job was closed meanwhile
//! waits here for the same work to be requested again.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::workspace;
use crate::base::error::{IfFound, IoContext, LogErr, Result};
use crate::cluster::error::ClusterResult;
use crate::cluster::protocol::messages::{Execution, JobRecord, RemoteEnd};
use crate::cluster::protocol::nats_client::NatsClient;
use crate::fs::dir;
use crate::fs::lock::FileLock;
use crate::git::BranchBase;
use crate::sys::files::sync_dir;

/// In the state directory. It has a directory for each result, named by its execution.
const OUTBOX_DIR: &str = "cluster/outbox";
const FLUSH_LOCK: &str = "cluster/outbox.lock";
/// The files in a result's directory.
const METADATA_FILE: &str = "label.json";
pub const RESULT_ARCHIVE: &str = "parcel.tar";

/// Identifies one execution of one job on this machine.
#[derive(Clone, Serialize, Deserialize)]
pub struct ExecutionRef {
    #[serde(rename = "ticket")]
    pub claim_id: String,
    #[serde(rename = "take")]
    pub execution: Execution,
    /// The name of its workspace. Empty if it never got one.
    #[serde(rename = "berth")]
    pub workspace: String,
}

/// What is kept beside a result's archive.
#[derive(Serialize, Deserialize)]
pub struct ResultMetadata {
    #[serde(rename = "address")]
    pub source: ExecutionRef,
    /// As in [`ExecutionOutcome`].
    #[serde(rename = "whole")]
    pub is_complete: bool,
    /// The same for each request for the same work.
    #[serde(rename = "gist")]
    pub work_digest: String,
    #[serde(rename = "footing")]
    pub branch_base: Option<BranchBase>,
}

/// How an execution ended.
pub struct ExecutionOutcome {
    pub end: RemoteEnd,
    /// The worker ran to its end, so the result counts even if another machine has the job by now.
    pub is_complete: bool,
}

impl ExecutionOutcome {
    /// An execution that has no result.
    pub fn without_result(end: RemoteEnd) -> Self {
        Self {
            end,
            is_complete: false,
        }
    }

    /// An execution whose worker was not started.
    pub fn declined(cause: impl Into<String>) -> Self {
        Self::without_result(RemoteEnd::Declined(cause.into()))
    }

    /// Whether `execution` may end the job with this outcome.
    fn may_end(&self, record: &JobRecord, execution: &Execution) -> bool {
        record.end.is_none() && (self.is_complete || record.is_held_by(execution))
    }
}

pub struct Outbox {
    state_dir: PathBuf,
}

impl Outbox {
    pub fn new(state_dir: &Path) -> Self {
        Self {
            state_dir: state_dir.to_owned(),
        }
    }

    /// The path of an execution's result, whether or not it has one.
    pub fn archive(&self, source: &ExecutionRef) -> PathBuf {
        self.result_dir(source).join(RESULT_ARCHIVE)
    }

    /// Moves `staging_dir`, which holds a [`RESULT_ARCHIVE`], into the outbox in one durable step.
    pub fn put(&self, staging_dir: &Path, metadata: &ResultMetadata) -> Result<()> {
        let outbox_dir = self.state_dir.join(OUTBOX_DIR);
        dir::create_private(&outbox_dir)?;

        complete_staging_dir(staging_dir, metadata).context("write to", &outbox_dir)?;
        fs::rename(staging_dir, self.result_dir(&metadata.source))
            .context("write to", &outbox_dir)?;

        // The result is in place, and can be sent even if a power cut would lose it.
        sync_dir(&outbox_dir).context("sync", &outbox_dir).log_err();
        Ok(())
    }

    /// The results in the outbox. One that cannot be read is left out.
    pub fn list(&self) -> Result<Vec<ResultMetadata>> {
        let entries = dir::list(&self.state_dir.join(OUTBOX_DIR))?;
        // This is called for each fetch, so a warning would be repeated without end.
        let results = entries
            .iter()
            .filter_map(|entry| read_metadata(&entry.path().join(METADATA_FILE)).log_debug());
        Ok(results.collect())
    }

    pub fn remove(&self, source: &ExecutionRef) {
        let dir = self.result_dir(source);
        fs::remove_dir_all(&dir)
            .context("remove", &dir)
            .if_found()
            .log_err();
    }

    /// Ends the job on the server with `outcome`, unless it is too late for that.
    ///
    /// Returns the end that the job then has. A result that is of no more use is removed.
    pub fn submit(
        &self,
        client: &NatsClient,
        source: &ExecutionRef,
        outcome: &ExecutionOutcome,
    ) -> ClusterResult<Option<RemoteEnd>> {
        let claim_id = &source.claim_id;
        let execution = &source.execution;

        let mut record = client.record(claim_id)?.map(|record| record.value);
        if record
            .as_ref()
            .is_some_and(|record| outcome.may_end(record, execution))
        {
            if matches!(outcome.end, RemoteEnd::Stored(_)) {
                client.upload(&execution.id, &self.archive(source))?;
            }
            record = client.update_record(claim_id, |record| {
                let may_end = outcome.may_end(record, execution);
                if may_end {
                    record.end = Some(outcome.end.clone());
                }
                may_end
            })?;
            client.hint(claim_id);
        }

        let end = record.and_then(|record| record.end);
        if end.as_ref() != Some(&outcome.end) {
            // If this fails, the server drops the archive when it expires.
            client.delete_archive(&execution.id).log_debug();
        }
        if !outcome.is_complete || matches!(end, Some(RemoteEnd::Stored(_))) {
            self.remove(source);
        }
        Ok(end)
    }

    /// Submits the results that no lease is responsible for, and removes those past `max_age`.
    pub fn flush(&self, client: &NatsClient, max_age: Duration) -> ClusterResult<()> {
        if self.list()?.is_empty() {
            return Ok(());
        }
        let Some(_lock) = FileLock::try_take(&self.state_dir, FLUSH_LOCK)? else {
            return Ok(());
        };

        for result in self.list()? {
            if !workspace::is_leased(&self.state_dir, &result.source.workspace) {
                self.flush_one(client, &result, max_age)?;
            }
        }
        Ok(())
    }

    fn flush_one(
        &self,
        client: &NatsClient,
        result: &ResultMetadata,
        max_age: Duration,
    ) -> ClusterResult<()> {
        let source = &result.source;
        let archive = self.archive(source);
        let modified = fs::metadata(&archive).and_then(|metadata| metadata.modified());
        let Some(created_at) = modified.if_found().context("read", &archive)? else {
            self.remove(source);
            return Ok(());
        };

        let outcome = ExecutionOutcome {
            end: RemoteEnd::Stored(source.execution.id.clone()),
            is_complete: result.is_complete,
        };
        if self.submit(client, source, &outcome)? == Some(outcome.end) {
            tracing::info!("sent a result that had waited here");
        }

        if created_at.elapsed().is_ok_and(|age| age > max_age) {
            self.remove(source);
        }
        Ok(())
    }

    fn result_dir(&self, source: &ExecutionRef) -> PathBuf {
        self.state_dir.join(OUTBOX_DIR).join(&source.execution.id)
    }
}

/// Adds the metadata to a directory that holds a result's archive, and makes both durable.
fn complete_staging_dir(dir: &Path, metadata: &ResultMetadata) -> io::Result<()> {
    let mut file = File::create(dir.join(METADATA_FILE))?;
    file.write_all(&serde_json::to_vec(metadata)?)?;

    file.sync_all()?;
    File::open(dir.join(RESULT_ARCHIVE))?.sync_all()?;
    sync_dir(dir)
}

fn read_metadata(path: &Path) -> Result<ResultMetadata> {
    let json = fs::read(path).context("read", path)?;
    serde_json::from_slice(&json).context("read", path)
}
