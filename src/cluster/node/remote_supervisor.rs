//! The process that does one attempt on a machine. Every command comes from the machine's own settings, the
//! machine's own checkout is never the workspace, and the attempt stops when `fbatch work` falls silent.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::outbox::{self, Address, Label, PARCEL};
use super::workspace::{BERTHS, BUSY, INBOUND, branch};
use crate::base::error::{Error, IoContext, Result};
use crate::base::text;
use crate::base::time::Period;
use crate::cluster::coordinator::to_events;
use crate::cluster::protocol::file_archive;
use crate::cluster::protocol::messages::{
    self, BUNDLE, Checks, FOLDER, INPUTS, LOG, Order, Receipt,
};
use crate::fs::lock::FileLock;
use crate::git::{Repo, WorktreeSpec};
use crate::model::assignment::{Assignment, TaskAction, WorkDir};
use crate::model::config::{Disk, Git, Worker};
use crate::model::layout::STATE_DIR;
use crate::model::project::Project;
use crate::model::stored::{AttemptResult, Event, Outage, Session, Verdict};
use crate::recipe::join_non_empty;
use crate::report::describe;
use crate::sys::process::{self, Signal};
use crate::worker::supervisor::SupervisorContext;
use crate::worker::{self, AttemptObserver};

/// The hidden verb that starts it, in the project's root.
pub const VERB: &str = "__hand";

/// The first line to the attempt's process: the machine's own settings, as they were when `fbatch work` started.
#[derive(Serialize, Deserialize)]
pub struct Brief {
    address: Address,
    worker_name: String,
    worker: Worker,
    /// The checks of its recipes, by [`Checks::name`].
    checks: BTreeMap<String, Vec<String>>,
    kill_grace: Period,
    git: Git,
    disk: Disk,
}

impl Brief {
    pub fn new(address: Address, (name, worker): (&str, &Worker), project: &Project) -> Self {
        let config = &project.config;
        let recipes = project
            .recipes
            .files()
            .filter_map(|entry| entry.recipe().ok());
        let steps = recipes.flat_map(|recipe| {
            recipe
                .named_steps()
                .into_iter()
                .map(move |step| (recipe, step))
        });
        let checked = steps.filter(|(_, step)| !step.check.is_empty());
        Self {
            checks: checked
                .map(|(recipe, step)| (Checks::name(&recipe.name, &step.name), step.check.clone()))
                .collect(),
            address,
            worker_name: name.to_owned(),
            worker: worker.clone(),
            kill_grace: config.kill_grace,
            git: config.git.clone(),
            disk: config.disk.clone(),
        }
    }
}

/// Each further line to it.
#[derive(Serialize, Deserialize)]
pub enum Word {
    /// For this long, unless another word comes.
    GoOn(Duration),
    Stop,
}

/// Each line from it.
#[derive(Serialize, Deserialize)]
pub enum Note {
    Begun {
        mark: String,
        title: String,
    },
    Activity(String),
    Packed {
        words: String,
        whole: bool,
        outage: Option<Outage>,
    },
    /// The worker was not started.
    Refused(String),
    /// The same, because the lease ran out first.
    Lapsed,
}

fn note(note: &Note) {
    // If `fbatch work` is gone, the attempt is being stopped anyway.
    let _ = serde_json::to_string(note).map(|line| writeln!(io::stdout(), "{line}"));
}

pub fn main() -> ExitCode {
    process::detach_from_terminal();
    process::adopt_orphans();
    serve().map_or_else(
        |error| {
            note(&Note::Refused(error.to_string()));
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn serve() -> Result<()> {
    let post = SupervisorContext::for_current_dir()?;
    let mut line = String::new();
    io::stdin()
        .read_line(&mut line)
        .context("read", &post.root)?;
    let brief: Brief = serde_json::from_str(&line).context("read", &post.root)?;
    let place = format!("{BERTHS}/{}", brief.address.berth);
    let _busy = FileLock::wait(&post.state_dir, &format!("{place}/{BUSY}"))?;
    let lapsed = obey().context("read", &post.root)?;
    let berth = post.state_dir.join(&place);
    let order: Order = file_archive::unpack(&berth.join(INBOUND), &berth)?;
    let sent = age(&berth.join(FOLDER));
    let tip = order.footing.as_ref().map(|footing| footing.tip.clone());
    let mut label = Label {
        address: brief.address.clone(),
        whole: true,
        gist: order.gist(),
        footing: order.footing.clone(),
    };
    let outbound = berth.join("outbound");
    fs::create_dir_all(&outbound).context("create", &outbound)?;
    let (assignment, repo) = prepare(&post, brief, order, &format!("{STATE_DIR}/{place}"))?;
    if lapsed.load(SeqCst) {
        note(&Note::Lapsed);
        return Ok(());
    }
    note(&Note::Begun {
        mark: worker::claim_marker(&post.identity),
        title: assignment.title.clone(),
    });
    if reuse(&post.state_dir, repo.as_ref(), &label, &outbound) {
        note(&Note::Packed {
            words: "it was done here before".to_owned(),
            whole: true,
            outage: None,
        });
        return Ok(());
    }
    let mut witness = Teller {
        post: &post,
        session: None,
        activity: String::new(),
    };
    let mut ending: AttemptResult = if post.signals.stop_requested() {
        Verdict::Stopped.into()
    } else {
        worker::run_attempt(&post, &assignment, &mut witness)
    };
    if ending.verdict == Verdict::Stopped && lapsed.load(SeqCst) {
        ending.verdict = Verdict::Lost;
    }
    for path in sent.iter().filter(|path| {
        fs::metadata(path)
            .and_then(|file| file.modified())
            .is_ok_and(|at| at == OLD)
    }) {
        let _ = fs::remove_file(path);
    }
    label.whole = !matches!(
        ending.verdict,
        Verdict::Stopped | Verdict::Lost | Verdict::Unavailable(_)
    );
    let post_off = |receipt: &Receipt, names: &[&str]| {
        let contents: Vec<_> = names
            .iter()
            .map(|name| (name.into(), berth.join(name)))
            .collect();
        file_archive::pack(&outbound.join(PARCEL), receipt, &contents)?;
        outbox::put(&post.state_dir, &outbound, &label)
    };
    let pack = |receipt: &Receipt| {
        let _ = fs::remove_file(berth.join(BUNDLE));
        if let (Some(repo), Some(branch)) = (&repo, &receipt.ending.branch) {
            repo.bundle(&branch.tip, tip.as_deref(), &berth.join(BUNDLE))?;
        }
        post_off(receipt, &[BUNDLE, FOLDER, LOG])
    };
    let mut receipt = Receipt {
        ending,
        session: witness.session,
    };
    // From here on the worker has been paid, so no trouble may pass for a refusal.
    while let Err(error) = pack(&receipt) {
        if error.is_disk_unwritable() && !post.signals.stop_requested() {
            note(&Note::Activity("waiting for room on the disk".to_owned()));
            std::thread::sleep(Duration::from_secs(1));
            continue;
        }
        receipt.ending.verdict = Verdict::Fatal {
            cause: format!("its work cannot be sent back: {error}"),
        };
        (receipt.ending.branch, receipt.ending.artifacts) = (None, Vec::new());
        match post_off(&receipt, &[LOG]) {
            Ok(()) => break,
            Err(_) => return Ok(()),
        }
    }
    let ending = &receipt.ending;
    let whole = label.whole;
    note(&Note::Packed {
        words: text::one_line(&describe::attempt_result(ending)),
        whole,
        outage: to_events::outage(ending).cloned(),
    });
    Ok(())
}

/// Answers the order with a result that was made for the same work under an earlier ticket, if there is one.
fn reuse(state: &Path, repo: Option<&Repo>, label: &Label, outbound: &Path) -> bool {
    let stands = |earlier: &Label| match (repo, &earlier.footing, &label.footing) {
        (Some(repo), Some(then), Some(now)) => repo.still_serves(then, now),
        (_, then, now) => then.is_none() && now.is_none(),
    };
    let mut all = outbox::labels(state).into_iter();
    let Some(earlier) =
        all.find(|earlier| earlier.whole && earlier.gist == label.gist && stands(earlier))
    else {
        return false;
    };
    let moved = Label {
        address: label.address.clone(),
        ..earlier
    };
    fs::copy(earlier.address.parcel(state), outbound.join(PARCEL)).is_ok()
        && outbox::put(state, outbound, &moved)
            .inspect(|()| earlier.address.remove(state))
            .is_ok()
}

/// Has the attempt stopped when the words say so, or fail to come. The flag is raised in the second case.
fn obey() -> io::Result<Arc<AtomicBool>> {
    let (lapsed, (sender, words)) = (Arc::new(AtomicBool::new(false)), mpsc::channel());
    let read = move || {
        let lines = io::stdin().lines().map_while(Result::ok);
        lines
            .filter_map(|line| serde_json::from_str(&line).ok())
            .try_for_each(|word| sender.send(word))
    };
    let flag = Arc::clone(&lapsed);
    let watch = move || {
        let mut word = words.recv().ok();
        while let Some(Word::GoOn(time)) = word {
            word = words.recv_timeout(time).ok();
        }
        flag.store(word.is_none(), SeqCst);
        process::send_signal(std::process::id(), Signal::TERM);
        // A full pipe would block the heartbeats, which go on until the result is stored.
        words.iter().for_each(drop);
    };
    std::thread::Builder::new().spawn(read)?;
    std::thread::Builder::new().spawn(watch).map(|_| lapsed)
}

/// The time of a file that has come from the coordinator, and need not go back.
const OLD: SystemTime = SystemTime::UNIX_EPOCH;

fn age(folder: &Path) -> HashSet<PathBuf> {
    let files = walkdir::WalkDir::new(folder)
        .into_iter()
        .flatten()
        .filter(|entry| entry.file_type().is_file());
    files
        .map(walkdir::DirEntry::into_path)
        .filter(|path| {
            File::open(path)
                .and_then(|file| file.set_modified(OLD))
                .is_ok()
        })
        .collect()
}

/// Makes the workspace, and the assignment. `place` is the berth's folder, from the project root.
fn prepare(
    post: &SupervisorContext,
    mut brief: Brief,
    order: Order,
    place: &str,
) -> Result<(Assignment, Option<Repo>)> {
    let berth = post.root.join(place);
    let mut summons = order.summons;
    let demands = &mut summons.requirements;
    let paths = (order
        .inputs
        .iter()
        .chain(&summons.read_only_paths)
        .chain(Some(&order.out).filter(|out| !out.is_empty())))
    .chain(demands.keep.iter().chain(&demands.expects))
    .chain(
        demands
            .artifacts
            .iter()
            .flat_map(|(glob, name)| [glob, name]),
    );
    let stray = paths
        .into_iter()
        .find(|path| !file_archive::is_inside(Path::new(path.trim_start_matches("./"))));
    let mut fault =
        stray.map(|path| format!("its job names {path:?}, which is outside its folders"));
    let folder = format!("{place}/{FOLDER}");
    demands.keep = demands.keep.take().map(|path| format!("{folder}/{path}"));
    demands.check = order
        .checks
        .step
        .as_ref()
        .and_then(|step| brief.checks.remove(step))
        .unwrap_or_default();
    if let Some(step) = order.checks.step.filter(|_| demands.check.is_empty()) {
        fault = Some(format!(
            "the machine's own recipes have no check for {step}; pull there, and restart `fbatch work`"
        ));
    }
    if !order.checks.worker {
        brief.worker.check.clear();
    }
    summons
        .reword(|words| words.replace(&order.folder_mark, &berth.join(FOLDER).to_string_lossy()));
    let mut site = WorkDir::OutputDir;
    let mut repo = None;
    let mut workspace = post.root.join(&folder);
    if let Some(footing) = order.footing.as_ref().filter(|_| fault.is_none()) {
        let unfit =
            || Error::Refused("`fbatch work` must run in a clone of the project".to_owned());
        let repo = repo.insert(Repo::discover(&post.root, &brief.git)?.ok_or_else(unfit)?);
        repo.unbundle(&footing.tip, &berth.join(BUNDLE))?;
        let branch = branch(&brief.address.berth);
        let stand_in = berth.join("stand-in");
        let inputs = repo.project_in(&stand_in);
        fs::create_dir_all(&inputs).context("create", &inputs)?;
        if berth.join(INPUTS).is_dir() {
            fs::rename(berth.join(INPUTS), &inputs).context("write", &inputs)?;
        }
        let path = WorkDir::worktree_path(&post.state_dir, &branch);
        workspace = repo.project_in(&path).components().collect();
        let spec = WorktreeSpec {
            path,
            branch: branch.clone(),
            after: Vec::new(),
            inputs: order.inputs,
            copy: Vec::new(),
        };
        repo.plant(&spec, footing, &stand_in)?;
        site = WorkDir::Worktree {
            branch,
            after: Vec::new(),
            inputs: Vec::new(),
        };
    }
    summons.reword(|words| words.replace(&order.root_mark, &workspace.to_string_lossy()));
    let assignment = Assignment {
        key: order.key,
        job_number: order.round,
        task: order.task,
        ledger_position: 0,
        runner_pid: 0,
        title: order.title,
        worker_name: brief.worker_name,
        worker: brief.worker,
        action: fault.map_or(TaskAction::CallWorker(Box::new(summons)), TaskAction::Fail),
        work_dir: site,
        output_dir: join_non_empty(&[&folder, &order.out], "/"),
        job_dir: folder,
        log_file: format!("{place}/{LOG}"),
        protected_files: Vec::new(),
        env: order
            .variables
            .into_iter()
            .filter(|(name, _)| messages::may_set(name))
            .collect(),
        cap_usd: order.cap_usd,
        timeout: order.timeout,
        kill_grace: brief.kill_grace,
        git: brief.git,
        disk: brief.disk,
    };
    Ok((assignment, repo))
}

struct Teller<'a> {
    post: &'a SupervisorContext,
    session: Option<Session>,
    activity: String,
}

impl AttemptObserver for Teller<'_> {
    fn on_session(&mut self, session: Session) {
        self.session = Some(session);
    }

    fn on_activity(&mut self, activity: &str) {
        if self.activity != activity {
            activity.clone_into(&mut self.activity);
            note(&Note::Activity(text::truncate(
                &text::one_line(&self.post.secrets.mask(activity)),
                200,
            )));
        }
    }

    /// Only chores have such events, and they do not travel.
    fn record_at_end(&mut self, _: Event) {}

    fn on_tick(&mut self) {}
}
