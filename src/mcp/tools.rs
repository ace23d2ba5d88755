//! The tools. Each is the command of the same meaning, behind [`guard`].

use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use schemars::JsonSchema;
use serde_json::{Value, json};

use super::arguments::{self, Answer, Batch, Cancel, Enqueue, GetResult, GetStatus, Nothing};
use super::fit;
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::ledger::runner_lock;
use crate::model::project::Project;
use crate::model::stored::{Item, Key, State};
use crate::ops::{self, detach, shell_guard};
use crate::project::snapshot::Snapshot;
use crate::publish::Publisher;
use crate::report::detail::{Detail, Questions, Waited};
use crate::report::status::Status;
use crate::source::inbox::NewEntry;
use crate::sys::files;

pub type Call = fn(Project, Value) -> Result<Reply>;

pub enum Reply {
    Now(Value),
    /// The item's [`result`], once it is at rest or `patience` is over.
    AtRest {
        project: Box<Project>,
        key: Key,
        patience: Duration,
    },
}

pub fn all() -> [(Tool, Call); 7] {
    fn tool<T: JsonSchema + 'static>(
        name: &'static str,
        hints: ToolAnnotations,
        about: &'static str,
    ) -> Tool {
        Tool::new(name, about, JsonObject::new())
            .with_input_schema::<T>()
            .annotate(hints)
    }
    let looks = || ToolAnnotations::new().read_only(true).open_world(false);
    let adds = || ToolAnnotations::new().read_only(false).destructive(false);
    let about_enqueue = "Queue work for a background worker, and return its id at once. Set `start` unless the user \
                         will start fbatch later. The same entry, queued twice, runs once.";
    let about_batch = "Study a topic several times over with the Feynman method, and compare the notebooks. Every call \
                       is a new batch and starts a runner. Prefer `background`, then `get_result`.";
    let about_status =
        "Counts, cost, ETA and each item's state, for the latest run and all that is queued.";
    let about_result = "One item: its state, result, artifacts, branches and questions, and in `output` its report. \
                        Paths are from `root`. If the reply was cut, `rest` is where to read on.";
    let about_answer = "Answer a worker's question, so that its item can go on. Ask the user if the decision is theirs.";
    let stops = ToolAnnotations::new()
        .read_only(false)
        .destructive(true)
        .open_world(false);
    [
        (tool::<Enqueue>("enqueue", adds(), about_enqueue), enqueue),
        (
            tool::<Batch>("run_feynman_batch", adds(), about_batch),
            run_feynman_batch,
        ),
        (
            tool::<GetStatus>("get_status", looks(), about_status),
            get_status,
        ),
        (
            tool::<GetResult>("get_result", looks(), about_result),
            get_result,
        ),
        (
            tool::<Nothing>(
                "list_questions",
                looks(),
                "The workers' open questions, each once.",
            ),
            list_questions,
        ),
        (tool::<Answer>("answer", adds(), about_answer), answer),
        (
            tool::<Cancel>(
                "cancel",
                stops,
                "Stop a queued or running item. The user can retry it later.",
            ),
            cancel,
        ),
    ]
}

fn enqueue(project: Project, arguments: Value) -> Result<Reply> {
    let (item, is_new) = add(&project, arguments::read(arguments)?)?;
    Ok(Reply::Now(
        json!({"id": item.id(), "already_queued": !is_new, "runner_alive": is_attended(&project)}),
    ))
}

fn add(project: &Project, mut entry: Enqueue) -> Result<(Arc<Item>, bool)> {
    entry.worker = Some(shell_guard::worker(project, entry.worker.take())?);
    let body = entry.body.take().unwrap_or_default();
    let draft = NewEntry::new(&entry.title, &entry.options(), &body).map_err(Error::Usage)?;
    shell_guard::entry(project, &draft)?;
    let added =
        Publisher::open(Arc::new(project.clone()))?.steer(|records| ops::add(records, &draft))?;
    if entry.start {
        detach::ensure_for(project, added.0.id())?;
    }
    Ok(added)
}

fn is_attended(project: &Project) -> bool {
    !runner_lock::live_runners(&project.state_dir()).is_empty()
}

fn run_feynman_batch(project: Project, arguments: Value) -> Result<Reply> {
    static BATCHES: AtomicU64 = AtomicU64::new(0);
    let Batch {
        topic,
        iterations,
        concurrency,
        background,
        worker,
    } = arguments::read(arguments)?;
    // Twins run once, so each batch has an id of its own.
    let unique = format!(
        "{} {} {}",
        Timestamp::now(),
        std::process::id(),
        BATCHES.fetch_add(1, Ordering::Relaxed)
    );
    let id = Some(format!("feynman-{}", text::digest(&[&unique])));
    let recipe = Some("feynman".to_owned());
    let iterations = iterations.or(Some(1));
    let entry = Enqueue {
        title: topic,
        start: true,
        id,
        recipe,
        iterations,
        concurrency,
        worker,
        ..Enqueue::default()
    };
    let (item, _) = add(&project, entry)?;
    Ok(if background {
        Reply::Now(json!({"id": item.id(), "status": "started", "iterations": iterations}))
    } else {
        Reply::AtRest {
            project: project.into(),
            key: item.key.clone(),
            patience: Duration::MAX,
        }
    })
}

fn get_status(project: Project, arguments: Value) -> Result<Reply> {
    let (GetStatus { id }, snapshot) = (arguments::read(arguments)?, Snapshot::take(project)?);
    let mut reply = match id {
        Some(name) => {
            let item = snapshot.detail(&snapshot.resolve(&name)?)?;
            json!({
                "id": item.id, "title": item.title, "state": item.state, "reason": item.reason,
                "progress": progress(&item), "cost_usd": item.cost_usd, "elapsed_s": item.elapsed_s,
            })
        }
        None => {
            let view = snapshot.view();
            let mut status = Status::of(&view);
            // A cut takes the end of the list, so what matters most comes first.
            status
                .items
                .sort_by_key(|item| (item.state == State::Completed, item.state == State::Queued));
            json!(status)
        }
    };
    reply["runner_alive"] = snapshot.has_live_runner.into();
    Ok(Reply::Now(fit::reply(
        reply,
        &snapshot.project.path(&snapshot.project.summary_file()),
    )))
}

/// Where an item stands, in a line.
pub fn progress(item: &Detail) -> String {
    let count = |state| {
        item.iterations
            .iter()
            .filter(|iteration| iteration.state == state)
            .count()
    };
    match (
        item.iterations.len(),
        count(State::Completed),
        count(State::Failed),
    ) {
        (0, ..) => format!("{} is {}", item.id, item.state),
        (all, done, failed) => format!(
            "{} is {}: {done} of {all} completed, {failed} failed",
            item.id, item.state
        ),
    }
}

fn get_result(project: Project, arguments: Value) -> Result<Reply> {
    let (GetResult { id, wait_s }, snapshot) =
        (arguments::read(arguments)?, Snapshot::take(project)?);
    let key = snapshot.resolve(&id)?;
    Ok(Reply::AtRest {
        project: snapshot.project.into(),
        key,
        patience: Duration::from_secs(wait_s.into()),
    })
}

pub fn result(project: &Project, waited: &Waited) -> Value {
    let item = &waited.shown.item;
    // A worker may have left a link where its report should be.
    let report = item
        .report
        .as_ref()
        .and_then(|report| project.path(report).canonicalize().ok());
    let report = report.filter(|report| report.starts_with(&project.root));
    let output = report.as_ref().and_then(|report| {
        let mut start = Vec::new();
        files::open_nonblocking(report)
            .and_then(|file| file.take(fit::BYTES as u64).read_to_end(&mut start))
            .ok()?;
        Some(String::from_utf8_lossy(&start).into_owned())
    });
    let mut reply = json!(waited);
    reply["output"] = json!(output);
    fit::reply(
        reply,
        &report.unwrap_or_else(|| project.path(item.folder.as_ref().unwrap_or(&item.source))),
    )
}

fn list_questions(project: Project, arguments: Value) -> Result<Reply> {
    let (Nothing {}, snapshot) = (arguments::read(arguments)?, Snapshot::take(project)?);
    let rest = snapshot.project.path(&snapshot.project.summary_file());
    Ok(Reply::Now(fit::reply(
        json!(Questions::of(&snapshot.history)),
        &rest,
    )))
}

fn answer(project: Project, arguments: Value) -> Result<Reply> {
    let (
        Answer {
            id,
            option,
            text,
            start,
        },
        snapshot,
    ) = (arguments::read(arguments)?, Snapshot::take(project)?);
    let project = &snapshot.project;
    let asked = ops::one_question(ops::questions_named(&snapshot, &id)?, &id)?;
    let words = ops::compose_answer(
        &asked.question,
        option.as_deref(),
        &text.unwrap_or_default(),
    )?;
    let receipt = Publisher::open(Arc::new(project.clone()))?.steer(|records| {
        shell_guard::answer(project, records.ledger.history(), &asked.id)?;
        ops::answer(records, &asked.id, &words)
    })?;
    if start {
        detach::ensure_for(project, &id)?;
    }
    Ok(Reply::Now(
        json!({"id": asked.id, "message": fit::message(&receipt), "runner_alive": is_attended(project)}),
    ))
}

fn cancel(project: Project, arguments: Value) -> Result<Reply> {
    let (Cancel { id }, snapshot) = (arguments::read(arguments)?, Snapshot::take(project)?);
    let (item, state) = ops::cancel(&snapshot, &snapshot.resolve(&id)?)?;
    Ok(Reply::Now(json!({"id": item.id(), "state": state})))
}
