//! `fbatch completions`.

use clap::CommandFactory;

use super::{Cli, ExitStatus, output};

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

    output::print_raw(&script);
    ExitStatus::Success
}
