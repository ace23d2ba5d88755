//! `fbatch completions`.

use std::io::Write;

use clap::CommandFactory;

use super::{Cli, ExitStatus};

/// Print a script that completes fbatch's commands in a shell
#[derive(clap::Args)]
pub struct Args {
    /// The shell that will read it
    shell: clap_complete::Shell,
}

pub fn run(args: &Args) -> ExitStatus {
    // The generator panics if its reader has gone, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "fbatch", &mut script);
    let _ = std::io::stdout().write_all(&script);
    ExitStatus::Success
}
