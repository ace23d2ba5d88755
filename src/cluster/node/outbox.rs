//! Results that a machine has made and the server has not taken yet. They have been paid for, so they outlive
//! `fbatch work`. One whose ticket has closed meanwhile waits for the same work to be asked for again.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::workspace;
use crate::base::error::{IoContext, Result};
use crate::cluster::protocol::messages::{End, Slip, Take};
use crate::cluster::protocol::nats_client::Server;
use crate::fs::lock::{self, FileLock};
use crate::git::BranchBase;

/// In the state folder. It holds a folder for each result.
const OUTBOX: &str = "cluster/outbox";
/// Names in a result's folder.
const LABEL: &str = "label.json";
pub const PARCEL: &str = "parcel.tar";

/// The delivery that a result answers.
#[derive(Clone, Serialize, Deserialize)]
pub struct Address {
    pub ticket: String,
    pub take: Take,
    pub berth: String,
}

#[derive(Serialize, Deserialize)]
pub struct Label {
    pub address: Address,
    /// It ran its course, so it is worth storing even if another machine has begun meanwhile.
    pub whole: bool,
    /// The same for each order that asks for the same work.
    pub gist: String,
    pub footing: Option<BranchBase>,
}

impl Address {
    fn folder(&self, state: &Path) -> PathBuf {
        state.join(OUTBOX).join(&self.take.id)
    }

    pub fn parcel(&self, state: &Path) -> PathBuf {
        self.folder(state).join(PARCEL)
    }

    pub fn remove(&self, state: &Path) {
        let _ = fs::remove_dir_all(self.folder(state));
    }

    /// Ends the slip with `end`, unless it is too late for that, and returns it as it then stands.
    /// A result that can be of no more use leaves the outbox.
    pub fn submit(
        &self,
        server: &Server,
        state: &Path,
        end: &End,
        whole: bool,
    ) -> Result<Option<Slip>> {
        let wanted = |slip: &Slip| slip.end.is_none() && (whole || slip.is_held_by(&self.take));
        let mut slip = server.slip(&self.ticket)?.map(|(slip, _)| slip);
        let has_ended = |slip: &Option<Slip>| {
            slip.as_ref()
                .is_some_and(|slip| slip.end.as_ref() == Some(end))
        };
        if slip.as_ref().is_some_and(wanted) {
            if matches!(end, End::Stored(_)) {
                server.upload(&self.take.id, &self.parcel(state))?;
            }
            slip = server.amend(&self.ticket, |slip| {
                wanted(slip) && slip.end.replace(end.clone()).is_none()
            })?;
            server.hint(&self.ticket);
        }
        if !has_ended(&slip) {
            let _ = server.discard(&self.take.id);
        }
        if !whole
            || slip
                .as_ref()
                .is_some_and(|slip| matches!(slip.end, Some(End::Stored(_))))
        {
            self.remove(state);
        }
        Ok(slip)
    }
}

/// Moves `folder`, which holds a [`PARCEL`], into the outbox, in one durable step.
pub fn put(state: &Path, folder: &Path, label: &Label) -> Result<()> {
    let outbox = state.join(OUTBOX);
    let json = serde_json::to_vec(label).context("write to", folder)?;
    lock::private_folder(&outbox)?;
    let moved = || {
        File::create(folder.join(LABEL))?.write_all(&json)?;
        [LABEL, PARCEL, "."]
            .iter()
            .try_for_each(|name| File::open(folder.join(name))?.sync_all())?;
        fs::rename(folder, label.address.folder(state))
    };
    moved().context("write to", &outbox)?;
    let _ = File::open(&outbox).and_then(|outbox| outbox.sync_all());
    Ok(())
}

pub fn labels(state: &Path) -> Vec<Label> {
    let folders = fs::read_dir(state.join(OUTBOX))
        .into_iter()
        .flatten()
        .flatten();
    folders
        .filter_map(|folder| {
            serde_json::from_slice(&fs::read(folder.path().join(LABEL)).ok()?).ok()
        })
        .collect()
}

/// Submits the results that no lease looks after, and drops those that nobody has wanted for `keep`.
pub fn flush(server: &Server, state: &Path, keep: Duration) -> Result<()> {
    if labels(state).is_empty() {
        return Ok(());
    }
    let Some(_turn) = FileLock::try_take(state, &format!("{OUTBOX}.lock"))? else {
        return Ok(());
    };
    for Label { address, whole, .. } in labels(state) {
        if workspace::is_taken(state, &address.berth) {
            continue;
        }
        let made = fs::metadata(address.parcel(state)).and_then(|parcel| parcel.modified());
        let end = End::Stored(address.take.id.clone());
        if made.is_ok()
            && address
                .submit(server, state, &end, whole)?
                .is_some_and(|slip| slip.end == Some(end))
        {
            tracing::info!("sent a result that had waited here");
        }
        if !made.is_ok_and(|made| made.elapsed().unwrap_or_default() <= keep) {
            address.remove(state);
        }
    }
    Ok(())
}
