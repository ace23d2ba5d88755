//! The tools. Each parses its arguments, calls [`ops`] as a client, and shapes the result as JSON.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use schemars::JsonSchema;
use serde_json::{Value, json};

use super::arguments::{
    self, Answer, Batch, Cancel, Enqueue, GetDiff, GetResult, GetStatus, Nothing, Revise,
};
use super::truncate;
use crate::base::error::{LogErr, Result};
use crate::base::text;
use crate::model::project::Project;
use crate::model::stored::State;
use crate::ops::follow::Waiter;
use crate::ops::{self, Added, DiffScope, Requester, detach};
use crate::project::snapshot::Snapshot;
use crate::report::json::detail::{Detail, Waited};

/// Carries out one call. It may block.
pub type Handler = fn(Project, Value) -> Result<Reply>;

/// What a [`Handler`] gives the server.
pub enum Reply {
    Now(Value),
    /// The [`item_result`], once the wait is over or `timeout` has passed.
    AfterWait {
        waiter: Box<Waiter>,
        timeout: Duration,
    },
}

/// A tool as clients see it, and the function behind it.
pub struct Definition {
    pub tool: Tool,
    pub handler: Handler,
}

/// What a tool may do, which clients use to decide whether to ask the user first.
enum Effect {
    ReadOnly,
    Additive,
    Destructive,
}

/// Every tool that the server offers.
pub fn all() -> Vec<Definition> {
    vec![
        define::<Enqueue>(
            "enqueue",
            "Queue work for a background worker, and return its id at once. Set `start` unless the \
             user will start fbatch later. The same entry, queued twice, runs once.",
            Effect::Additive,
            enqueue,
        ),
        define::<Batch>(
            "run_feynman_batch",
            "Study a topic several times over with the Feynman method, and compare the notebooks. \
             Every call is a new batch and starts a runner. Prefer `background`, then \
             `get_result`.",
            Effect::Additive,
            run_feynman_batch,
        ),
        define::<GetStatus>(
            "get_status",
            "Counts, cost, ETA and each item's state, for the latest run and all that is queued.",
            Effect::ReadOnly,
            get_status,
        ),
        define::<GetResult>(
            "get_result",
            "One item: its state, result, artifacts, branches and questions, and in `output` its \
             report. Paths are from `root`. If the reply was cut, `rest` is where to read on.",
            Effect::ReadOnly,
            get_result,
        ),
        define::<Nothing>(
            "list_questions",
            "The workers' open questions, each once.",
            Effect::ReadOnly,
            list_questions,
        ),
        define::<Answer>(
            "answer",
            "Answer a worker's question, so that its item can go on. Ask the user if the decision \
             is theirs.",
            Effect::Additive,
            answer,
        ),
        define::<Cancel>(
            "cancel",
            "Stop a queued or running item. The user can retry it later.",
            Effect::Destructive,
            cancel,
        ),
        define::<Revise>(
            "revise",
            "Have a finished item's worker go on with a note, on the same branch and in the same \
             session. It is paid for as any work is. Then wait with `get_result`.",
            Effect::Additive,
            revise,
        ),
        define::<GetDiff>(
            "diff",
            "What an item's branch changes: its files, and the patch that accepting it would \
             merge. If the reply was cut, `rest` is the command that prints all of it.",
            Effect::ReadOnly,
            diff,
        ),
    ]
}

fn define<Arguments: JsonSchema + 'static>(
    name: &'static str,
    description: &'static str,
    effect: Effect,
    handler: Handler,
) -> Definition {
    let hints = ToolAnnotations::new();
    let hints = match effect {
        Effect::ReadOnly => hints.read_only(true).open_world(false),
        Effect::Additive => hints.read_only(false).destructive(false),
        Effect::Destructive => hints.read_only(false).destructive(true).open_world(false),
    };

    let tool = Tool::new(name, description, JsonObject::new())
        .with_input_schema::<Arguments>()
        .annotate(hints);
    Definition { tool, handler }
}

fn enqueue(project: Project, arguments: Value) -> Result<Reply> {
    let added = add(&project, arguments::parse(arguments)?)?;

    Ok(Reply::Now(json!({
        "id": added.item.id(),
        "already_queued": added.was_already_queued,
        "runner_alive": ops::has_live_runner(&project),
    })))
}

fn add(project: &Project, mut arguments: Enqueue) -> Result<Added> {
    arguments.worker = Some(ops::worker_for_client(project, arguments.worker.take())?);
    let body = arguments.body.take().unwrap_or_default();
    let entry = ops::new_entry(&arguments.title, &arguments, &body)?;

    let added = ops::add(project, &entry, Requester::Client)?;
    if arguments.start {
        detach::ensure_runner(project, added.item.id())?;
    }
    Ok(added)
}

fn run_feynman_batch(project: Project, arguments: Value) -> Result<Reply> {
    let batch: Batch = arguments::parse(arguments)?;
    let iterations = batch.iterations.unwrap_or(1);
    let entry = Enqueue {
        title: batch.topic,
        start: true,
        id: Some(new_batch_id()),
        recipe: Some("feynman".to_owned()),
        iterations: Some(iterations),
        concurrency: batch.concurrency,
        worker: batch.worker,
        ..Enqueue::default()
    };
    let item = add(&project, entry)?.item;

    if batch.background {
        return Ok(Reply::Now(
            json!({"id": item.id(), "status": "started", "iterations": iterations}),
        ));
    }
    Ok(Reply::AfterWait {
        waiter: Box::new(Waiter::new(project, item.key.clone())),
        timeout: Duration::MAX,
    })
}

/// Identical entries run once, so each batch gets an id of its own.
fn new_batch_id() -> String {
    static BATCHES: AtomicU64 = AtomicU64::new(0);

    let number = BATCHES.fetch_add(1, Ordering::Relaxed);
    let unique = format!("{} {} {number}", Timestamp::now(), std::process::id());
    format!("feynman-{}", text::digest(&[&unique]))
}

fn get_status(project: Project, arguments: Value) -> Result<Reply> {
    let GetStatus { id } = arguments::parse(arguments)?;
    let snapshot = Snapshot::take(project)?;

    let mut reply = match id {
        Some(name) => item_status(&ops::show(&snapshot, &name)?.item),
        None => run_status(&snapshot),
    };
    reply["runner_alive"] = snapshot.has_live_runner.into();
    Ok(truncated_to_summary(&snapshot.project, reply))
}

fn item_status(item: &Detail) -> Value {
    json!({
        "id": item.id,
        "title": item.title,
        "state": item.state,
        "reason": item.reason,
        "progress": progress_line(item),
        "cost_usd": item.cost_usd,
        "elapsed_s": item.elapsed_s,
    })
}

fn run_status(snapshot: &Snapshot) -> Value {
    let mut status = ops::status(snapshot);

    // Truncation takes the end of the list, so what matters most comes first.
    status.items.sort_by_key(|item| match item.state {
        State::Completed => 2,
        State::Queued => 1,
        _ => 0,
    });
    json!(status)
}

/// An item's state in one line.
pub fn progress_line(item: &Detail) -> String {
    let state = format!("{} is {}", item.id, item.state);
    if item.iterations.is_empty() {
        return state;
    }

    let count = |state| {
        item.iterations
            .iter()
            .filter(|iteration| iteration.state == state)
            .count()
    };
    let completed = count(State::Completed);
    let failed = count(State::Failed);
    format!(
        "{state}: {completed} of {} completed, {failed} failed",
        item.iterations.len()
    )
}

fn get_result(project: Project, arguments: Value) -> Result<Reply> {
    let GetResult { id, wait_s } = arguments::parse(arguments)?;

    Ok(Reply::AfterWait {
        waiter: Box::new(Waiter::for_name(project, &id)?),
        timeout: Duration::from_secs(wait_s.into()),
    })
}

/// The reply that ends a wait: the item, with the start of its report in `output`.
pub fn item_result(project: &Project, waited: &Waited) -> Value {
    let item = &waited.shown.item;
    // The rest of the result is worth having without the report.
    let report = ops::read_report(project, item, truncate::MAX_REPLY_BYTES)
        .log_err()
        .flatten();

    let mut reply = json!(waited);
    reply["output"] = json!(report.as_ref().map(|report| &report.text));
    let rest = match report {
        Some(report) => report.path,
        None => project.path(item.folder.as_ref().unwrap_or(&item.source)),
    };
    truncate::reply(reply, &rest)
}

fn list_questions(project: Project, arguments: Value) -> Result<Reply> {
    let Nothing {} = arguments::parse(arguments)?;
    let questions = ops::open_questions(&project, None)?;

    Ok(truncated_to_summary(&project, json!(questions)))
}

fn answer(project: Project, arguments: Value) -> Result<Reply> {
    let Answer {
        id,
        option,
        text,
        start,
    } = arguments::parse(arguments)?;
    let answer = ops::Answer {
        option: option.as_deref(),
        text: text.as_deref().unwrap_or_default(),
    };

    let receipt = ops::answer(&project, &id, answer, Requester::Client)?;
    if start {
        detach::ensure_runner(&project, &id)?;
    }

    Ok(Reply::Now(json!({
        "id": receipt.question_id,
        "message": truncate::message(&receipt.to_string()),
        "runner_alive": ops::has_live_runner(&project),
    })))
}

fn cancel(project: Project, arguments: Value) -> Result<Reply> {
    let Cancel { id } = arguments::parse(arguments)?;
    let receipt = ops::cancel(&project, &id)?;

    Ok(Reply::Now(
        json!({"id": receipt.item.id(), "state": receipt.state}),
    ))
}

fn revise(project: Project, arguments: Value) -> Result<Reply> {
    let Revise { id, note, start } = arguments::parse(arguments)?;

    let receipt = ops::revise(&project, &id, &note, Requester::Client)?;
    if start {
        detach::ensure_runner(&project, receipt.item.id())?;
    }

    Ok(Reply::Now(json!({
        "id": receipt.item.id(),
        "message": truncate::message(&receipt.to_string()),
        "runner_alive": ops::has_live_runner(&project),
    })))
}

fn diff(project: Project, arguments: Value) -> Result<Reply> {
    let GetDiff { id, last, stat } = arguments::parse(arguments)?;
    let scope = if last {
        DiffScope::LastRevision
    } else {
        DiffScope::Whole
    };
    let max_bytes = if stat { 0 } else { truncate::MAX_REPLY_BYTES };
    let diff = ops::diff(&Snapshot::take(project)?, &id, scope, max_bytes)?;

    let flag = if last { " --last" } else { "" };
    let command = format!("fbatch diff {}{flag}", diff.branch);
    let mut reply = truncate::reply_with_rest(json!(diff), &command);
    if reply.get("rest").is_some() || diff.truncated {
        reply["truncated"] = true.into();
        reply["rest"] = command.into();
    }
    Ok(Reply::Now(reply))
}

/// A reply that points to the summary if it has to be cut.
fn truncated_to_summary(project: &Project, reply: Value) -> Reply {
    Reply::Now(truncate::reply(
        reply,
        &project.path(&project.summary_file()),
    ))
}
