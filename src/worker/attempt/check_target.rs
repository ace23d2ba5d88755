//! Finds out whether the checks in a worktree tested its code, or that of the user's checkout.

use std::path::Path;

use super::context::AttemptContext;
use crate::base::error::Result;
use crate::model::stored::Evidence;
use crate::worker::environment::leaks::{self, Tested};
use crate::worker::environment::{self, Checkouts};

/// Warns of each reason to doubt the `checks` that have passed in `dir`. Even with no check, it
/// warns if an install there has changed the user's Python environment.
pub fn run(context: &AttemptContext, dir: &Path, checks: &[&[String]]) -> Vec<Evidence> {
    match Checkouts::find(context.project_root(), dir) {
        Some(checkouts) => leaks::find(&checkouts, checks, Tested::Branch),
        None => Vec::new(),
    }
}

/// Returns `checks` in the words that name the branch's files which they run in `dir`.
pub fn as_run(
    context: &AttemptContext,
    dir: &Path,
    checks: &[&[String]],
) -> Result<Vec<Vec<String>>> {
    match Checkouts::find(context.project_root(), dir) {
        Some(checkouts) => environment::as_run(&checkouts, checks),
        None => Ok(checks.iter().map(|check| check.to_vec()).collect()),
    }
}
