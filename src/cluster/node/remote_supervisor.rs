//! The process that runs one attempt on a node, and leaves its result in the outbox.
//!
//! It runs the attempt with the same code as a local supervisor. It has no ledger, and reports to
//! `fbatch work` instead. It stops the attempt when `fbatch work` stops confirming the lease.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::time::SystemTime;

use walkdir::WalkDir;

use super::assignment::{self, PreparedJob};
use super::outbox::{Outbox, RESULT_ARCHIVE, ResultMetadata};
use super::supervisor_messages::{self, LeaseMessage, NodeSettings, StatusMessage};
use super::workspace::{self, REQUEST_ARCHIVE};
use crate::base::error::{IfFound, IoContext, LogErr, Result};
use crate::base::text;
use crate::cluster::protocol::file_archive::{self, ArchiveWriter};
use crate::cluster::protocol::messages::{JobRequest, JobResult, entry};
use crate::fs::dir;
use crate::fs::lock::FileLock;
use crate::git::{Bundles, Repo};
use crate::model::assignment::Assignment;
use crate::model::stored::{Event, Session, Verdict};
use crate::report::describe;
use crate::sys::process;
use crate::sys::signal::Signal;
use crate::worker::FULL_DISK_RETRY_INTERVAL;
use crate::worker::supervisor::SupervisorContext;
use crate::worker::{self, AttemptObserver, OutputDir};

/// The hidden verb that starts this process. An older `fbatch work` may use it, so it must stay.
pub const VERB: &str = "__hand";

const MAX_ACTIVITY_CHARS: usize = 200;
/// The modification time that marks a file as received from the coordinator and not changed since.
const RECEIVED_TIME: SystemTime = SystemTime::UNIX_EPOCH;

/// Runs the remote supervisor, in the project's root.
pub fn main() -> ExitCode {
    process::detach_from_terminal();
    process::adopt_orphans();

    match supervise() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error}");
            report(&StatusMessage::SetupFailed(error.to_string()));
            ExitCode::FAILURE
        }
    }
}

/// An error means that the worker was not started.
fn supervise() -> Result<()> {
    let context = SupervisorContext::for_current_dir()?;
    let settings = read_settings().context("read", &context.root)?;

    let workspace_name = &settings.source.workspace;
    let workspace_dir = context.state_dir.join(workspace::dir_name(workspace_name));
    let _lock = FileLock::wait(
        &context.state_dir,
        &workspace::supervisor_lock_name(workspace_name),
    )?;
    let lease = LeaseWatch::start().context("read", &context.root)?;

    let request: JobRequest =
        file_archive::unpack(&workspace_dir.join(REQUEST_ARCHIVE), &workspace_dir)?;
    let received_files = mark_received(&workspace_dir.join(entry::JOB_DIR));
    let staging_dir = workspace_dir.join("outbound");
    fs::create_dir_all(&staging_dir).context("create", &staging_dir)?;

    let metadata = ResultMetadata {
        source: settings.source.clone(),
        is_complete: true,
        work_digest: request.work_digest(),
        branch_base: request.branch_base.clone(),
    };
    let PreparedJob { assignment, repo } = assignment::prepare(&context.root, settings, request)?;
    let packer = ResultPacker {
        context: &context,
        outbox: Outbox::new(&context.state_dir),
        workspace_dir,
        staging_dir,
        repo,
        metadata,
    };

    if lease.has_expired() {
        report(&StatusMessage::LeaseExpired);
        return Ok(());
    }
    report(&StatusMessage::Started {
        marker: worker::claim_marker(&context.identity),
        title: assignment.title.clone(),
    });

    if packer.reuse_earlier_result().log_err() == Some(true) {
        report(&StatusMessage::Finished {
            description: "it was done here before".to_owned(),
            is_complete: true,
            outage: None,
        });
        return Ok(());
    }

    // From here on the worker may have been paid, so no error may pass for a failed setup.
    let result = run_attempt(&context, &assignment, &lease);
    remove_unchanged(&received_files);
    if let Some(finished) = packer.save(result).log_err() {
        report(&finished);
    }
    Ok(())
}

fn read_settings() -> io::Result<NodeSettings> {
    let mut line = String::new();
    io::stdin().read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}

fn report(message: &StatusMessage) {
    supervisor_messages::send(&mut io::stdout(), message);
}

fn run_attempt(
    context: &SupervisorContext,
    assignment: &Assignment,
    lease: &LeaseWatch,
) -> JobResult {
    let mut observer = RemoteObserver {
        session: None,
        activity: String::new(),
    };

    let mut attempt = if context.signals.stop_requested() {
        Verdict::Stopped.into()
    } else {
        worker::run_attempt(context, assignment, &mut observer)
    };
    if attempt.verdict == Verdict::Stopped && lease.has_expired() {
        attempt.verdict = Verdict::Lost;
    }

    JobResult {
        attempt,
        session: observer.session,
    }
}

/// Marks the files in `dir` with [`RECEIVED_TIME`], and returns them.
///
/// A file that cannot be marked is merely sent back with the result.
fn mark_received(dir: &Path) -> Vec<PathBuf> {
    let mut marked = Vec::new();
    for entry in WalkDir::new(dir).into_iter().filter_map(LogErr::log_debug) {
        if entry.file_type().is_file()
            && let Ok(file) = File::open(entry.path())
            && file.set_modified(RECEIVED_TIME).is_ok()
        {
            marked.push(entry.into_path());
        }
    }
    marked
}

/// Removes the received files that the attempt has not changed, so that they are not sent back.
fn remove_unchanged(received_files: &[PathBuf]) {
    for path in received_files {
        let modified = fs::metadata(path).and_then(|metadata| metadata.modified());
        if modified.is_ok_and(|time| time == RECEIVED_TIME) {
            dir::remove_file(path).log_debug();
        }
    }
}

/// Asks this process to stop when `fbatch work` says so, or when its messages stop coming.
struct LeaseWatch {
    has_expired: Arc<AtomicBool>,
}

impl LeaseWatch {
    fn start() -> io::Result<Self> {
        let has_expired = Arc::new(AtomicBool::new(false));
        let (sender, messages) = mpsc::channel();

        // Standard input cannot be read with a timeout, but a channel can.
        std::thread::Builder::new().spawn(move || {
            for message in supervisor_messages::receive(io::stdin().lock()) {
                if sender.send(message).is_err() {
                    return;
                }
            }
        })?;
        std::thread::Builder::new().spawn({
            let has_expired = Arc::clone(&has_expired);
            move || watch_lease(&messages, &has_expired)
        })?;

        Ok(Self { has_expired })
    }

    /// Whether the messages stopped coming, as opposed to asking for a stop.
    fn has_expired(&self) -> bool {
        self.has_expired.load(Ordering::SeqCst)
    }
}

fn watch_lease(messages: &Receiver<LeaseMessage>, has_expired: &AtomicBool) {
    let mut message = messages.recv().ok();
    while let Some(LeaseMessage::RunFor(duration)) = message {
        message = messages.recv_timeout(duration).ok();
    }

    has_expired.store(message.is_none(), Ordering::SeqCst);
    process::send_signal(std::process::id(), Signal::Terminate);

    // The heartbeats go on until the result is stored, and a full pipe would block them.
    while messages.recv().is_ok() {}
}

/// Packs an attempt's result, and puts it in the outbox.
struct ResultPacker<'a> {
    context: &'a SupervisorContext,
    outbox: Outbox,
    workspace_dir: PathBuf,
    /// Where the archive is built before it moves to the outbox.
    staging_dir: PathBuf,
    repo: Option<Repo>,
    metadata: ResultMetadata,
}

impl ResultPacker<'_> {
    /// Answers the job with a result that was made here for the same work, if there is one.
    fn reuse_earlier_result(&self) -> Result<bool> {
        let mut results = self.outbox.list()?.into_iter();
        let Some(earlier) = results.find(|earlier| self.can_reuse(earlier)) else {
            return Ok(false);
        };

        let archive = self.outbox.archive(&earlier.source);
        fs::copy(&archive, self.staging_dir.join(RESULT_ARCHIVE)).context("copy", &archive)?;
        let metadata = ResultMetadata {
            source: self.metadata.source.clone(),
            ..earlier
        };
        self.outbox.put(&self.staging_dir, &metadata)?;

        self.outbox.remove(&earlier.source);
        Ok(true)
    }

    fn can_reuse(&self, earlier: &ResultMetadata) -> bool {
        if !earlier.is_complete || earlier.work_digest != self.metadata.work_digest {
            return false;
        }

        match (&self.repo, &earlier.branch_base, &self.metadata.branch_base) {
            (Some(repo), Some(then), Some(now)) => Bundles::new(repo).same_base(then, now),
            (_, None, None) => true,
            _ => false,
        }
    }

    /// Saves the result, or else a failure with only the log. Returns the message that says so.
    fn save(mut self, mut result: JobResult) -> Result<StatusMessage> {
        self.metadata.is_complete = !matches!(
            result.attempt.verdict,
            Verdict::Stopped | Verdict::Lost | Verdict::Unavailable(_)
        );

        if let Err(error) = self.save_when_disk_has_room(&result) {
            result.attempt.verdict = Verdict::Fatal {
                cause: format!("its work cannot be sent back: {error}"),
            };
            result.attempt.branch = None;
            result.attempt.artifacts.clear();
            self.save_entries(&result, &[entry::LOG])?;
        }

        Ok(StatusMessage::Finished {
            description: text::one_line(&describe::attempt_result(&result.attempt)),
            is_complete: self.metadata.is_complete,
            outage: result.outage().cloned(),
        })
    }

    fn save_when_disk_has_room(&self, result: &JobResult) -> Result<()> {
        loop {
            match self.save_everything(result) {
                Err(error)
                    if error.is_disk_unwritable() && !self.context.signals.stop_requested() =>
                {
                    report(&StatusMessage::Activity(
                        "waiting for room on the disk".to_owned(),
                    ));
                    std::thread::sleep(FULL_DISK_RETRY_INTERVAL);
                }
                saved => return saved,
            }
        }
    }

    fn save_everything(&self, result: &JobResult) -> Result<()> {
        // The bundle that is there came with the request.
        let bundle = self.workspace_dir.join(entry::BUNDLE);
        dir::remove_file(&bundle)?;

        if let (Some(repo), Some(branch)) = (&self.repo, &result.attempt.branch) {
            let known_commit = self
                .metadata
                .branch_base
                .as_ref()
                .map(|base| base.tip.as_str());
            Bundles::new(repo).create(&branch.tip, known_commit, &bundle)?;
        }
        self.save_entries(result, &[entry::BUNDLE, entry::JOB_DIR, entry::LOG])
    }

    /// Masks this machine's secrets in the log, and returns whether it may be sent.
    fn mask_log(&self, log: &Path) -> bool {
        let dir = OutputDir::new(self.workspace_dir.clone(), &self.context.secrets, u64::MAX);
        let masked = dir.mask_file(log).if_found().context("mask", log);
        masked.log_err().is_some()
    }

    fn save_entries(&self, result: &JobResult, names: &[&str]) -> Result<()> {
        let archive = self.staging_dir.join(RESULT_ARCHIVE);
        let mut writer = ArchiveWriter::create(&archive, result)?;
        for name in names {
            let path = self.workspace_dir.join(name);
            if *name != entry::LOG || self.mask_log(&path) {
                writer.add(name, &path)?;
            }
        }
        writer.finish()?;

        self.outbox.put(&self.staging_dir, &self.metadata)
    }
}

/// Keeps the attempt's session for its result, and reports its activity to `fbatch work`.
struct RemoteObserver {
    session: Option<Session>,
    activity: String,
}

impl AttemptObserver for RemoteObserver {
    fn on_session(&mut self, session: Session) {
        self.session = Some(session);
    }

    fn on_activity(&mut self, activity: &str) {
        if self.activity == activity {
            return;
        }
        activity.clone_into(&mut self.activity);

        let line = text::one_line(activity);
        report(&StatusMessage::Activity(text::truncate(
            &line,
            MAX_ACTIVITY_CHARS,
        )));
    }

    /// Only built-in steps have such events, and those are never sent to a node.
    fn record_at_end(&mut self, _event: Event) {}

    fn on_tick(&mut self) {}
}
