//! `fbatch retry`.

use serde_json::{Value, json};

use super::{Context, ExitStatus};
use crate::base::error::Result;
use crate::base::text;
use crate::ops::{self, RetryOutcome};

/// Queue finished items again, to start afresh
#[derive(clap::Args)]
pub struct Args {
    /// Each an id, a unique start of one, or a slug
    #[arg(value_name = "ID", required = true)]
    ids: Vec<String>,
    /// Text for the worker, after the item's own
    #[arg(
        long,
        value_name = "TEXT",
        default_value = "",
        hide_default_value = true,
        allow_hyphen_values = true
    )]
    note: String,
}

pub fn run(context: &Context, args: &Args) -> Result<ExitStatus> {
    let project = context.active_project()?;
    let [id] = args.ids.as_slice() else {
        let outcomes = ops::retry_each(&project, &args.ids, &args.note)?;
        return Ok(report_several(context, &outcomes));
    };

    let receipt = ops::retry(&project, id, &args.note)?;
    context.output.receipt(Some(receipt.item.id()), &receipt);
    Ok(ExitStatus::Success)
}

/// Prints a line for each item.
fn report_several(context: &Context, outcomes: &[RetryOutcome]) -> ExitStatus {
    let results: Vec<Value> = outcomes.iter().map(to_json).collect();
    context.output.report(&json!({"results": results}), || {
        let lines = outcomes.iter().map(|one| text::one_line(&one.to_string()));
        lines.collect::<Vec<_>>().join("\n")
    });

    if outcomes.iter().all(|outcome| outcome.result.is_ok()) {
        ExitStatus::Success
    } else {
        ExitStatus::Failed
    }
}

fn to_json(outcome: &RetryOutcome) -> Value {
    json!({
        "id": outcome.id(),
        "ok": outcome.result.is_ok(),
        "message": outcome.to_string(),
    })
}
