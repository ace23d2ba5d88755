//! `fbatch mcp`.

use super::{Context, ExitStatus};
use crate::base::error::Result;
use crate::mcp;

/// Serve this project to an agent, by the Model Context Protocol on standard input and output
#[derive(clap::Args)]
pub struct Args {}

pub fn run(context: &Context) -> Result<ExitStatus> {
    mcp::serve(context.directory.clone())?;
    Ok(ExitStatus::Success)
}
