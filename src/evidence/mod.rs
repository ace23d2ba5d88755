//! The rules that turn what fbatch saw of an attempt into evidence.
//!
//! `worker::attempt` gathers the facts, and passes them here as text.

pub mod agent;
pub mod check_changes;
pub mod check_definition;
pub mod check_target;
pub mod contents;
mod directories;
pub mod failure;
pub mod git_trace;
pub mod job;
pub mod kept;
pub mod outside;
pub mod resolution;
mod revision;
pub mod testing;

use crate::base::text;

/// How many names a warning lists.
const MAX_LISTED: usize = 4;

/// Lists the first few of `paths` for a warning.
fn list_paths<'a>(paths: impl IntoIterator<Item = &'a str>) -> String {
    let spans: Vec<String> = paths.into_iter().map(text::code_span).collect();
    text::list_up_to(spans.into_iter(), MAX_LISTED)
}
