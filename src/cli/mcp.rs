//! `fbatch mcp`.

use super::{Context, Exit, summary};
use crate::base::error::Result;

/// Serve this project to an agent, by the Model Context Protocol on standard input and output
#[derive(clap::Args)]
pub struct Args {}

pub fn run(context: &Context) -> Result<Exit> {
    crate::mcp::serve(context.directory.clone(), summary::markdown)?;
    Ok(Exit::Well)
}
