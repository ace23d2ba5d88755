//! `fbatch accept` and `fbatch reject`.

use serde_json::{Value, json};

use super::{Context, ExitStatus};
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::ops::{self, AcceptOptions, Decided};

#[derive(clap::Args)]
pub struct AcceptArgs {
    /// Items, or their branches
    #[arg(value_name = "ID", required_unless_present = "all")]
    ids: Vec<String>,
    /// Merge all completed work that waits and has no warning, as far as it passes together
    #[arg(long, conflicts_with = "ids")]
    all: bool,
    /// Do not run the worker's check on the merged result
    #[arg(long)]
    no_check: bool,
}

#[derive(clap::Args)]
pub struct RejectArgs {
    /// Items, or their branches
    #[arg(value_name = "ID", required = true)]
    ids: Vec<String>,
}

pub fn accept(context: &Context, args: &AcceptArgs) -> Result<ExitStatus> {
    let project = context.active_project()?;
    let options = AcceptOptions {
        skips_check: args.no_check,
        on_check: &|| tracing::info!("checking the merged result"),
        // Ctrl-C ends this process, and with it the check.
        should_stop: &|| false,
    };

    if args.all {
        let accepted = ops::accept_all(&project, options)?;
        return Ok(report_several(context, &accepted.tried, &accepted.left_out));
    }
    report(
        context,
        &args.ids,
        &ops::accept(&project, &args.ids, options)?,
    )
}

pub fn reject(context: &Context, args: &RejectArgs) -> Result<ExitStatus> {
    let receipts = ops::reject(&context.active_project()?, &args.ids)?;
    report(context, &args.ids, &receipts)
}

fn report(context: &Context, ids: &[String], receipts: &[Decided]) -> Result<ExitStatus> {
    let ([_], [receipt]) = (ids, receipts) else {
        return Ok(report_several(context, receipts, &[]));
    };
    if !receipt.is_as_chosen {
        return Err(Error::refused(receipt));
    }

    context.output.receipt(Some(&receipt.item_id), receipt);
    Ok(ExitStatus::Success)
}

/// Prints a line for each branch, with those that need the user last. Only one that was `tried`
/// can fail the command.
fn report_several(context: &Context, tried: &[Decided], left_out: &[Decided]) -> ExitStatus {
    let mut receipts: Vec<&Decided> = tried.iter().chain(left_out).collect();
    receipts.sort_by_key(|receipt| !receipt.is_as_chosen);

    let results: Vec<Value> = receipts.iter().map(|receipt| to_json(receipt)).collect();
    context.output.report(&json!({"results": results}), || {
        if receipts.is_empty() {
            return "No branch waits for a decision.".to_owned();
        }
        let lines = receipts.iter().map(|one| text::one_line(&one.to_string()));
        lines.collect::<Vec<_>>().join("\n")
    });

    if tried.iter().all(|receipt| receipt.is_as_chosen) {
        ExitStatus::Success
    } else {
        ExitStatus::Failed
    }
}

fn to_json(receipt: &Decided) -> Value {
    json!({
        "id": receipt.item_id,
        "branch": receipt.branch,
        "ok": receipt.is_as_chosen,
        "message": receipt.to_string(),
    })
}
