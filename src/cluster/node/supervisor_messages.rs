//! The lines of JSON between `fbatch work` and a remote supervisor, on its standard streams.
//!
//! On a system that cannot start a program whose file was replaced, the supervisor may be a newer
//! version of fbatch. So the serialized names must not change.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Write};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::NamedWorker;
use super::outbox::ExecutionRef;
use crate::base::error::LogErr;
use crate::base::time::Period;
use crate::cluster::protocol::messages::CheckSelection;
use crate::model::config::{Disk, Git, Worker};
use crate::model::project::Project;
use crate::model::stored::Outage;

/// The first line to the supervisor: the machine's settings as of the start of `fbatch work`.
#[derive(Serialize, Deserialize)]
pub struct NodeSettings {
    #[serde(rename = "address")]
    pub source: ExecutionRef,
    pub worker_name: String,
    pub worker: Worker,
    /// The check commands of the machine's recipes, by [`CheckSelection::step_name`].
    #[serde(rename = "checks")]
    pub step_checks: BTreeMap<String, Vec<String>>,
    pub kill_grace: Period,
    pub git: Git,
    pub disk: Disk,
}

impl NodeSettings {
    pub(super) fn new(source: ExecutionRef, worker: &NamedWorker, project: &Project) -> Self {
        Self {
            source,
            worker_name: worker.name.clone(),
            worker: worker.config.clone(),
            step_checks: step_checks(project),
            kill_grace: project.config.kill_grace,
            git: project.config.git.clone(),
            disk: project.config.disk.clone(),
        }
    }
}

fn step_checks(project: &Project) -> BTreeMap<String, Vec<String>> {
    let mut checks = BTreeMap::new();
    // A job that needs a check from an invalid recipe fails, with a message that names the step.
    for recipe in project
        .recipes
        .files()
        .filter_map(|file| file.recipe().ok())
    {
        for step in recipe.named_steps() {
            if !step.check.is_empty() {
                let name = CheckSelection::step_name(&recipe.name, &step.name);
                checks.insert(name, step.check.clone());
            }
        }
    }
    checks
}

/// Each later line to the supervisor.
#[derive(Serialize, Deserialize)]
pub enum LeaseMessage {
    /// The attempt may run for this long, unless another message comes.
    #[serde(rename = "GoOn")]
    RunFor(Duration),
    Stop,
}

/// Each line from the supervisor.
#[derive(Serialize, Deserialize)]
pub enum StatusMessage {
    #[serde(rename = "Begun")]
    Started {
        /// The value of the variable that marks the attempt's processes.
        #[serde(rename = "mark")]
        marker: String,
        title: String,
    },
    /// What the worker is doing.
    Activity(String),
    /// The result is in the outbox.
    #[serde(rename = "Packed")]
    Finished {
        #[serde(rename = "words")]
        description: String,
        #[serde(rename = "whole")]
        is_complete: bool,
        outage: Option<Outage>,
    },
    /// The worker was not started, because of this error.
    #[serde(rename = "Refused")]
    SetupFailed(String),
    /// The worker was not started, because the lease ran out first.
    #[serde(rename = "Lapsed")]
    LeaseExpired,
}

/// Writes a message. If the other process is gone, the end of its own messages shows that.
pub fn send(writer: &mut impl Write, message: &impl Serialize) {
    write_line(writer, message).log_debug();
}

fn write_line(writer: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    writer.write_all(&line)
}

/// Reads messages until the other process is gone. Lines that are not messages are skipped.
pub fn receive<T: DeserializeOwned>(reader: impl BufRead) -> impl Iterator<Item = T> {
    reader
        .lines()
        .map_while(LogErr::log_debug)
        .filter_map(|line| serde_json::from_str(&line).log_debug())
}
