//! The `shell` kind: runs the item's own fenced `sh` blocks.

use super::{CallRequest, Launch, Prerequisite, Protocol, WorkerKind, command_or};
use crate::model::config::Worker;
use crate::model::stored::Verdict;
use crate::worker::verdict;

const PROGRAM: &str = "sh";

/// Runs between two blocks. `set -e` alone lets a block that ends in `a && b` fail unnoticed.
const EXIT_IF_FAILED: &str =
    "\nfbatch_status=$?; [ \"$fbatch_status\" = 0 ] || exit \"$fbatch_status\"\n";

pub(super) struct ShellKind;

impl WorkerKind for ShellKind {
    fn launch(&self, request: &CallRequest) -> Result<Launch, Verdict> {
        if request.scripts.is_empty() {
            return Err(verdict::fatal(
                "it has no fenced `sh` block for the shell worker to run; \
                 add one, or name another worker",
            ));
        }

        let script = request
            .scratch
            .write("entry.sh", &join_blocks(request.scripts))?;
        let mut process = request.process(&command_or(request.worker, PROGRAM));
        process.arg(script);

        Ok(Launch {
            process,
            stdin: request.prompt.to_owned(),
            protocol: Protocol::ExitStatus,
        })
    }

    fn describe(&self, _worker: &Worker) -> String {
        "each entry's own `sh` blocks".to_owned()
    }

    fn prerequisite(&self, worker: &Worker) -> Prerequisite {
        Prerequisite::Program {
            argv: command_or(worker, PROGRAM),
            tested_version: None,
        }
    }
}

/// Makes one script of the blocks, so that they share variables and a working directory. A block
/// that fails ends the script.
fn join_blocks(blocks: &[String]) -> String {
    format!("set -e; {}", blocks.join(EXIT_IF_FAILED))
}
