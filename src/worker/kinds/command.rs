//! The `command` kind: any program, with the item on its standard input.

use super::{CallRequest, Launch, Prerequisite, Protocol, WorkerKind};
use crate::base::text;
use crate::model::config::Worker;
use crate::model::stored::Verdict;

pub(super) struct CommandKind;

impl WorkerKind for CommandKind {
    fn launch(&self, request: &CallRequest) -> Result<Launch, Verdict> {
        Ok(Launch {
            process: request.process(&request.worker.command),
            stdin: request.prompt.to_owned(),
            protocol: Protocol::ExitStatus,
        })
    }

    fn describe(&self, worker: &Worker) -> String {
        text::display_command(&worker.command)
    }

    fn prerequisite(&self, worker: &Worker) -> Prerequisite {
        Prerequisite::Program {
            argv: worker.command.clone(),
            tested_version: None,
        }
    }
}
