//! The result of one preflight check.

use serde::Serialize;

/// One thing that was checked, and what was found.
#[derive(Debug, Serialize)]
pub struct Finding {
    pub topic: Topic,
    /// The worker that it concerns.
    pub worker: Option<String>,
    pub level: Level,
    pub message: String,
}

impl Finding {
    pub(super) fn for_worker(self, name: &str) -> Self {
        Self {
            worker: Some(name.to_owned()),
            ..self
        }
    }
}

/// What a finding is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    Configuration,
    Inbox,
    Worker,
    Billing,
    Check,
    Pauses,
    Git,
    Disk,
    Sleep,
    #[cfg(feature = "cluster")]
    Cluster,
}

impl Topic {
    pub(super) fn ok(self, message: impl ToString) -> Finding {
        self.finding(Level::Ok, message)
    }

    pub(super) fn warning(self, message: impl ToString) -> Finding {
        self.finding(Level::Warning, message)
    }

    pub(super) fn error(self, message: impl ToString) -> Finding {
        self.finding(Level::Error, message)
    }

    fn finding(self, level: Level, message: impl ToString) -> Finding {
        Finding {
            topic: self,
            worker: None,
            level,
            message: message.to_string(),
        }
    }
}

/// How serious a finding is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Ok,
    Warning,
    /// Work would fail or stay undone.
    Error,
}
