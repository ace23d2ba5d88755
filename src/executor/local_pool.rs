//! A runner's supervisors. One that has finished takes the next assignment, which saves starting a process.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use crate::model::assignment::Assignment;
use crate::model::config::Cluster;
use crate::model::project::Project;
use crate::model::stored::{Key, TaskId};
use crate::runner::wake::Wakes;
use crate::sys::process::{self, Signal};
use crate::worker::supervisor;

/// A supervisor with nothing to do for this long is let go.
const IDLE: Duration = Duration::from_secs(1);

pub struct LocalPool {
    root: PathBuf,
    /// Variables that no worker may inherit.
    withheld: Vec<String>,
    /// By process id. A child's id stays its own until it is waited for, so signals cannot go astray.
    members: HashMap<u32, Member>,
}

struct Member {
    child: Child,
    errand: Option<Errand>,
    since: Instant,
}

/// An assignment that has had no reply.
pub struct Errand {
    pub key: Key,
    pub task: TaskId,
    pub seen: u64,
    pub cap_usd: Option<f64>,
}

impl Member {
    fn is_free(&self) -> bool {
        self.errand.is_none() && self.child.stdin.is_some()
    }
}

impl LocalPool {
    pub fn new(project: &Project) -> Self {
        let withheld = project
            .config
            .cluster
            .iter()
            .flat_map(Cluster::secret_variables)
            .cloned()
            .collect();
        Self {
            root: project.root.clone(),
            withheld,
            members: HashMap::new(),
        }
    }

    pub fn errands(&self) -> impl Iterator<Item = &Errand> {
        self.members
            .values()
            .filter_map(|member| member.errand.as_ref())
    }

    pub fn busy(&self) -> usize {
        self.errands().count()
    }

    pub fn has(&self, pid: u32) -> bool {
        self.members.contains_key(&pid)
    }

    pub fn assign(&mut self, assignment: &Assignment, wakes: &Wakes) -> io::Result<()> {
        let mut line = serde_json::to_vec(assignment)?;
        line.push(b'\n');
        let free = self
            .members
            .iter()
            .filter(|(_, member)| member.is_free())
            .max_by_key(|(_, member)| member.since);
        let pid = match free {
            Some((pid, _)) => *pid,
            None => self.hire(wakes)?,
        };
        if let Some(member) = self.members.get_mut(&pid) {
            let Assignment {
                key,
                task,
                ledger_position: seen,
                cap_usd,
                ..
            } = assignment;
            member.errand = Some(Errand {
                key: key.clone(),
                task: task.clone(),
                seen: *seen,
                cap_usd: *cap_usd,
            });
            // If it has died, its end is reported like any other.
            let _ = member
                .child
                .stdin
                .as_mut()
                .map(|stdin| stdin.write_all(&line));
        }
        Ok(())
    }

    fn hire(&mut self, wakes: &Wakes) -> io::Result<u32> {
        let mut command = process::own_command(supervisor::VERB)?;
        self.withheld
            .iter()
            .for_each(|name| _ = command.env_remove(name));
        // It outlives the runner, so it must not hold the runner's output open.
        command
            .current_dir(&self.root)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let mut child = command.spawn()?;
        let pid = child.id();
        child
            .stdout
            .take()
            .map(|replies| wakes.listen(pid, replies.into()))
            .transpose()?;
        self.members.insert(
            pid,
            Member {
                child,
                errand: None,
                since: Instant::now(),
            },
        );
        Ok(pid)
    }

    /// Takes back the errand of a supervisor that has replied.
    pub fn free(&mut self, pid: u32) -> Option<Errand> {
        let member = self.members.get_mut(&pid)?;
        member.since = Instant::now();
        member.errand.take()
    }

    /// Forgets a supervisor that has gone, and returns the errand that it had.
    pub fn bury(&mut self, pid: u32) -> Option<Errand> {
        let mut member = self.members.remove(&pid)?;
        let _ = member.child.wait();
        member.errand
    }

    pub fn next_dismissal(&self) -> Option<Duration> {
        self.members
            .values()
            .filter(|member| member.is_free())
            .map(|member| IDLE.saturating_sub(member.since.elapsed()))
            .min()
    }

    pub fn dismiss_idle(&mut self) {
        let idle = self
            .members
            .values_mut()
            .filter(|member| member.is_free() && member.since.elapsed() >= IDLE);
        idle.for_each(|member| member.child.stdin = None);
    }

    /// Has every attempt stopped, also one that is only about to start.
    pub fn stop_all(&mut self) {
        for (pid, member) in &mut self.members {
            member.child.stdin = None;
            process::send_signal(*pid, Signal::TERM);
        }
    }

    /// Lets all go, and waits for those that have nothing to finish.
    pub fn close(&mut self) {
        self.members
            .values_mut()
            .for_each(|member| member.child.stdin = None);
        for (_, mut member) in self
            .members
            .drain()
            .filter(|(_, member)| member.errand.is_none())
        {
            let _ = member.child.wait();
        }
    }
}
