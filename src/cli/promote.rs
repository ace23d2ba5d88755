//! `fbatch promote`.

use serde_json::json;

use super::{Context, ExitStatus, output};
use crate::base::error::Result;
use crate::ledger::Ledger;
use crate::ops;
use crate::report::lessons;

/// Copy a lesson to the rules that every agent is given; with no id, list the lessons
#[derive(clap::Args)]
pub struct Args {
    /// A lesson's id, or a unique start of one
    lesson: Option<String>,
}

pub fn run(context: &Context, args: &Args) -> Result<ExitStatus> {
    let project = context.active_project()?;
    if let Some(id) = &args.lesson {
        context.output.receipt(
            Some(id),
            &context.steer(project, |records| ops::promote(records, id))?,
        );
        return Ok(ExitStatus::Success);
    }
    let history = Ledger::read_only(&project)?;
    let mut lessons = lessons::of_jobs(history.jobs());
    lessons.retain(|lesson| !history.promoted.contains(&lesson.id));
    let listed: Vec<_> = lessons
        .iter()
        .map(|lesson| json!({"id": lesson.id, "lesson": lesson.text}))
        .collect();
    context
        .output
        .report(&json!({"lessons": listed}), || match lessons.as_slice() {
            [] => "There is no lesson to promote.".to_owned(),
            all => output::table(
                &all.iter()
                    .map(|lesson| [lesson.id.clone(), lesson.text.clone()])
                    .collect::<Vec<_>>(),
            ),
        });
    Ok(ExitStatus::Success)
}
