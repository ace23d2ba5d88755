//! The reasons for which an item cannot start yet.

use jiff::Timestamp;

use crate::base::time;
use crate::model::history::Pause;
use crate::model::project::Project;
use crate::model::stored::State;

/// Why an item cannot start yet.
#[derive(Clone, Debug, PartialEq)]
pub enum WaitReason<'a> {
    /// Its text is new, and must stay unchanged until this time.
    Settling(Timestamp),
    /// Its last attempt failed, and the next is due at this time.
    RetryDelay(Timestamp),
    /// Its worker asked a question that the user has not answered.
    Question,
    /// The item with this name has not completed yet.
    After(&'a str),
    /// The item with this name will not complete unless the user acts. The text says why.
    Blocked(&'a str, &'static str),
    /// An earlier text of the same item is still running.
    EarlierTextRunning,
    QueuePaused,
    WorkerPaused(&'a str, &'a Pause),
    NoWorker,
    /// The working hours begin at this time.
    OutsideHours(Timestamp),
    /// What is left of the budget is set aside for running attempts.
    BudgetReserved,
    /// A budget of the run is spent. The text says which.
    BudgetSpent(String),
}

impl WaitReason<'_> {
    /// When the wait ends by itself, if it does.
    pub fn until(&self) -> Option<Timestamp> {
        match self {
            Self::Settling(until) | Self::RetryDelay(until) | Self::OutsideHours(until) => {
                Some(*until)
            }
            Self::WorkerPaused(_, pause) if !pause.needs_user() => pause.until,
            _ => None,
        }
    }

    /// When the wait ends by itself, or else when a probe may find that it can end.
    pub fn next_try(&self) -> Option<Timestamp> {
        match self {
            Self::WorkerPaused(_, pause) => pause.until,
            _ => self.until(),
        }
    }

    /// The state that reports show for an item that waits for this reason.
    pub fn state(&self) -> State {
        match self {
            Self::Question => State::Waiting,
            Self::Blocked(..) => State::Blocked,
            _ => State::Queued,
        }
    }

    /// The reason as a message for the user, with times as seen from `now`.
    pub fn describe(&self, now: Timestamp, project: &Project) -> String {
        let local = |moment| time::format_local(moment, now, &project.zone);
        match self {
            Self::Settling(_) => format!(
                "starts once it has stood unchanged for {}",
                project.config.settle
            ),
            Self::RetryDelay(until) => format!(
                "its last attempt failed; the next starts at {}",
                local(*until)
            ),
            Self::Question => "waits for your answer".to_owned(),
            Self::After(name) => format!("comes after {name}"),
            Self::Blocked(name, why) => format!("blocked: it comes after {name}, which {why}"),
            Self::EarlierTextRunning => "its earlier text is still running".to_owned(),
            Self::QueuePaused => "the queue is paused".to_owned(),
            Self::WorkerPaused(name, pause) => match pause.until {
                Some(until) => format!("worker {name} is paused until {}", local(until)),
                None => format!("worker {name} is paused until you resume it"),
            },
            Self::NoWorker => "no worker is configured".to_owned(),
            Self::OutsideHours(until) => {
                format!("outside the working hours; they begin at {}", local(*until))
            }
            Self::BudgetReserved => {
                "the rest of the budget is set aside for running attempts".to_owned()
            }
            Self::BudgetSpent(message) => message.clone(),
        }
    }
}
