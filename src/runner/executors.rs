//! The executors that a runner has: always the local pool, and the cluster if one is configured.

use std::sync::Arc;

use super::peers::Peers;
use super::project_state::ProjectState;
use super::wake::WakeupChannel;
use crate::base::clock::Clock;
use crate::base::error::Result;
use crate::executor::{Executor, LocalPool};
use crate::ledger::claim;
use crate::model::history::{Attempt, History};
use crate::model::project::Project;
use crate::schedule::slots::{Location, Slots};
use crate::schedule::{Phase, Scope};

/// One executor for each [`Location`] that is in use.
pub struct Executors {
    local: LocalPool,
    remote: Option<Box<dyn Executor>>,
}

impl Executors {
    pub fn start(
        project: &Arc<Project>,
        wakeups: &WakeupChannel,
        clock: &Arc<dyn Clock>,
    ) -> Result<Self> {
        Ok(Self {
            local: LocalPool::new(project, wakeups.reply_listener()),
            remote: start_remote(project, wakeups, clock)?,
        })
    }

    pub fn local(&self) -> &LocalPool {
        &self.local
    }

    pub fn local_mut(&mut self) -> &mut LocalPool {
        &mut self.local
    }

    /// The executor for `location`. Without other machines, everything is local.
    pub fn at(&mut self, location: Location) -> &mut dyn Executor {
        match (location, &mut self.remote) {
            (Location::Remote, Some(remote)) => remote.as_mut(),
            _ => &mut self.local,
        }
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut (dyn Executor + 'static)> {
        std::iter::once(&mut self.local as &mut dyn Executor).chain(self.remote.as_deref_mut())
    }

    fn iter(&self) -> impl Iterator<Item = &(dyn Executor + 'static)> {
        std::iter::once(&self.local as &dyn Executor).chain(self.remote.as_deref())
    }

    pub fn is_busy(&self, scope: &Scope, phase: Phase) -> bool {
        self.iter().any(|executor| executor.is_busy(scope, phase))
    }

    /// Describes the slots for the scheduler.
    pub fn slots(&self, state: &ProjectState, peers: &Peers) -> Slots {
        let inherited = self
            .unsupervised(state.history())
            .filter(|attempt| attempt.start.remote.is_none() && peers.is_ours(attempt));

        let mut slots = Slots {
            inherited: inherited.count(),
            in_git: state.repo().is_some(),
            ..Slots::default()
        };
        for executor in self.iter() {
            executor.describe(&mut slots);
        }
        slots
    }

    /// The running attempts that none of this runner's supervisors has. Nothing wakes the runner if
    /// one of these dies, so it must poll.
    pub fn unsupervised<'a>(&self, history: &'a History) -> impl Iterator<Item = &'a Attempt> {
        history
            .running()
            .map(|(_, _, attempt)| attempt)
            .filter(|attempt| !self.local.contains(attempt.start.supervisor.pid))
    }
}

/// Starts the executor for other machines, if the project has any.
///
/// A build without the `cluster` feature refuses a configuration that names a cluster.
#[cfg_attr(not(feature = "cluster"), expect(unused_variables))]
fn start_remote(
    project: &Arc<Project>,
    wakeups: &WakeupChannel,
    clock: &Arc<dyn Clock>,
) -> Result<Option<Box<dyn Executor>>> {
    #[cfg(feature = "cluster")]
    if let Some(cluster) = &project.config.cluster {
        use super::wake::Wakeup;
        use crate::cluster::executor::ClusterExecutor;

        let waker = wakeups.waker();
        let wake = move || waker.send(Wakeup::Changed);
        let executor = ClusterExecutor::start(project, cluster, Arc::clone(clock), wake)?;
        return Ok(Some(Box::new(executor)));
    }

    claim::remove_unheld_remote_claims(&project.state_dir());
    Ok(None)
}
