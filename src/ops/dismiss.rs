//! Takes a finished job off the summary's list of what needs the user.

use std::fmt;

use super::{OpsResult, action_log, find_job};
use crate::model::stored::{Event, Key};
use crate::publish::LockedRecords;

/// The receipt for a dismissal.
#[derive(Debug)]
pub struct Dismissed {
    title: String,
}

impl fmt::Display for Dismissed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Dismissed “{}”", self.title)
    }
}

pub(super) fn dismiss(
    records: &mut LockedRecords,
    key: &Key,
    job_number: u32,
) -> OpsResult<Dismissed> {
    let job = find_job(records.history(), key, job_number)?;
    let receipt = Dismissed {
        title: job.item.title.clone(),
    };

    let event = Event::Dismissed {
        key: key.clone(),
        job_number,
    };
    records.ledger().record(vec![event, action_log(&receipt)])?;
    Ok(receipt)
}
