//! Stands in for `afar.rs` in a build without the `cluster` feature, where no configuration can name a cluster.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::Runner;
use super::dispatch::Seat;
use super::wake::Sender;
use crate::base::error::Result;
use crate::ledger::claim;
use crate::model::assignment::Assignment;
use crate::model::history::Pause;
use crate::model::project::Project;
use crate::model::stored::{Event, Item, Key};
use crate::recipe::Task;

pub struct Afar(BTreeMap<String, Pause>);

impl Afar {
    pub fn start(project: &Arc<Project>, _: Sender) -> Result<Self> {
        claim::drop_tickets(&project.state());
        Ok(Self(BTreeMap::new()))
    }

    pub fn pauses(&self) -> &BTreeMap<String, Pause> {
        &self.0
    }

    pub fn has(&self, _: &Key, _: &str) -> bool {
        false
    }

    pub fn waiting_for(&self, _: &Key) -> usize {
        0
    }

    pub fn promised_usd(&self) -> f64 {
        0.0
    }

    pub fn kept_slots(&self) -> usize {
        0
    }

    pub fn slots(&self) -> usize {
        0
    }

    pub fn notice(&self, _: &Event) {}
}

impl Runner {
    pub(super) fn tend_afar(&mut self, _: Timestamp) -> Result<()> {
        Ok(())
    }

    pub(super) fn awaits_afar(&self) -> bool {
        false
    }

    pub(super) fn recall(&mut self, _: &Item, _: Timestamp) -> bool {
        false
    }

    pub(super) fn looks_afar(&self) -> bool {
        false
    }

    pub(super) fn admits_afar(&mut self, _: &Item, _: &str, _: Timestamp) -> bool {
        false
    }

    pub(super) fn project_for(&mut self, _: &Item, _: Seat) -> Arc<Project> {
        Arc::clone(&self.project)
    }

    pub(super) fn send_afar(&mut self, _: &Task, _: Assignment) -> Result<bool> {
        Ok(false)
    }
}
