//! `fbatch mcp`.

use super::{Context, ExitStatus, summary};
use crate::base::error::Result;

/// Serve this project to an agent, by the Model Context Protocol on standard input and output
#[derive(clap::Args)]
pub struct Args {}

pub fn run(context: &Context) -> Result<ExitStatus> {
    crate::mcp::serve(context.directory.clone(), summary::markdown)?;
    Ok(ExitStatus::Success)
}
