//! `fbatch promote`.

use serde_json::json;

use super::{Context, ExitStatus, output};
use crate::base::error::Result;
use crate::ops::{self, PromotableLesson};

/// Copy a lesson to the rules that every agent is given; with no id, list the lessons
#[derive(clap::Args)]
pub struct Args {
    /// A lesson's id, or a unique start of one
    lesson: Option<String>,
}

pub fn run(context: &Context, args: &Args) -> Result<ExitStatus> {
    let project = context.active_project()?;
    if let Some(id) = &args.lesson {
        context
            .output
            .receipt(Some(id), &ops::promote(&project, id)?);
        return Ok(ExitStatus::Success);
    }

    let lessons = ops::promotable_lessons(&project)?;
    let listed: Vec<_> = lessons
        .iter()
        .map(|lesson| json!({"id": lesson.id, "lesson": lesson.text}))
        .collect();
    context
        .output
        .report(&json!({"lessons": listed}), || format_lessons(&lessons));
    Ok(ExitStatus::Success)
}

fn format_lessons(lessons: &[PromotableLesson]) -> String {
    if lessons.is_empty() {
        return "There is no lesson to promote.".to_owned();
    }

    let rows: Vec<_> = lessons
        .iter()
        .map(|lesson| [lesson.id.clone(), lesson.text.clone()])
        .collect();
    output::table(&rows)
}
