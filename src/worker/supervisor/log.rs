//! The supervisors' log, for their warnings, errors and panics.
//!
//! A supervisor outlives its runner, so it has no terminal. All supervisors append to one file a
//! day, `.fbatch/logs/supervisors-DATE/supervisors.log`, which is pruned like a run's logs. Nothing
//! is opened until there is something to write.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::fmt::Debug;
use std::fs::File;
use std::io::Write;
use std::panic::PanicHookInfo;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use jiff::Timestamp;
use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Metadata, Subscriber, span};

use crate::base::error::{IoContext, Result};
use crate::base::secrets::Secrets;
use crate::base::text;
use crate::fs::{dir, project_dir, state_dir};

const FILE_NAME: &str = "supervisors.log";

/// A day's file takes no more warnings, or anything milder, once it has this size.
const MAX_BYTES: u64 = 1 << 20;
/// Errors and panics have further space, so that a flood of warnings cannot crowd them out.
const MAX_BYTES_WITH_ERRORS: u64 = 2 * MAX_BYTES;
const MAX_ENTRY_CHARS: usize = 16_000;

/// Sends this process's `tracing` events and panics to the log, at the level that `FBATCH_LOG`
/// names.
pub fn install(state_dir: &Path) {
    let log = Arc::new(SupervisorLog::new(state_dir, level_from_environment()));

    // This fails only if there is a subscriber already, which then keeps the events.
    let _ = tracing::subscriber::set_global_default(Arc::clone(&log));

    let default_hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        log.write(Level::ERROR, &describe_panic(panic));
        default_hook(panic);
    }));
}

fn level_from_environment() -> LevelFilter {
    match std::env::var("FBATCH_LOG") {
        Ok(name) if !name.is_empty() => name.parse().unwrap_or(LevelFilter::INFO),
        _ => LevelFilter::INFO,
    }
}

fn describe_panic(panic: &PanicHookInfo) -> String {
    let backtrace = Backtrace::capture();
    match backtrace.status() {
        BacktraceStatus::Captured => format!("{panic}\n{backtrace}"),
        _ => panic.to_string(),
    }
}

struct SupervisorLog {
    state_dir: PathBuf,
    max_level: LevelFilter,
    /// Gathered on the first write, which most supervisors never make.
    secrets: OnceLock<Secrets>,
}

impl SupervisorLog {
    fn new(state_dir: &Path, max_level: LevelFilter) -> Self {
        Self {
            state_dir: state_dir.to_owned(),
            max_level,
            secrets: OnceLock::new(),
        }
    }

    fn write(&self, level: Level, message: &str) {
        // There is nowhere left to report that the log cannot be written.
        let _ = self.append(level, message, Timestamp::now());
    }

    /// Appends one entry. The file is opened each time, since a worker may have deleted it.
    fn append(&self, level: Level, message: &str, now: Timestamp) -> Result<()> {
        // A log is no reason to bring back a project that has been deleted.
        let state_dir = project_dir::relocate(&self.state_dir);
        if !dir::parent(&state_dir).exists() {
            return Ok(());
        }

        let path = project_dir::relocate(&self.path(now));
        state_dir::prepare(&state_dir)?;
        dir::create_private(dir::parent(&path))?;
        let mut file = File::options()
            .append(true)
            .create(true)
            .open(&path)
            .context("open", &path)?;

        let max_bytes = if level == Level::ERROR {
            MAX_BYTES_WITH_ERRORS
        } else {
            MAX_BYTES
        };
        if file.metadata().context("read", &path)?.len() >= max_bytes {
            return Ok(());
        }

        // One write, so that the entries of several supervisors do not mix.
        file.write_all(self.format_entry(level, message, now).as_bytes())
            .context("write", &path)
    }

    fn path(&self, now: Timestamp) -> PathBuf {
        let dir = format!("logs/supervisors-{}", now.strftime("%Y-%m-%d"));
        self.state_dir.join(dir).join(FILE_NAME)
    }

    fn format_entry(&self, level: Level, message: &str, now: Timestamp) -> String {
        // Truncating comes last, since half a secret would get past the mask.
        let secrets = self.secrets.get_or_init(Secrets::from_environment);
        let message = secrets.mask(&text::strip_control(message));
        let message = text::truncate(&message, MAX_ENTRY_CHARS);

        let indented = message.trim_end().replace('\n', "\n    ");
        format!("{now:.3} [{}] {level} {indented}\n", std::process::id())
    }
}

/// Spans are ignored. That needs none of the tables of `tracing_subscriber`, which every supervisor
/// would pay for.
impl Subscriber for SupervisorLog {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.is_event() && *metadata.level() <= self.max_level
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(self.max_level)
    }

    fn event(&self, event: &Event) {
        let mut parts = Vec::new();
        event.record(&mut |field: &Field, value: &dyn Debug| match field.name() {
            "message" => parts.push(format!("{value:?}")),
            name => parts.push(format!("{name}={value:?}")),
        });
        self.write(*event.metadata().level(), &parts.join(" "));
    }

    fn new_span(&self, _: &span::Attributes) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record) {}

    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}

    fn enter(&self, _: &span::Id) {}

    fn exit(&self, _: &span::Id) {}
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::process::Command;

    use super::*;
    use crate::model::layout::STATE_DIR;
    use crate::worker::supervisor::SupervisorContext;

    /// The subscriber and the panic hook belong to a whole process, so the test runs itself again
    /// in a child, which this variable makes panic.
    const CHILD_VARIABLE: &str = "PANIC_WITH_TOKEN";

    #[test]
    fn a_panic_leaves_a_trace_without_secrets() {
        if let Ok(token) = std::env::var(CHILD_VARIABLE) {
            let _context = SupervisorContext::for_current_dir().unwrap();
            tracing::debug!("too fine");
            tracing::warn!(attempt = 2, "about to use {token}");
            panic!("cannot use {token}");
        }

        let project = tempfile::tempdir().unwrap();
        let child = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", std::thread::current().name().unwrap()])
            .current_dir(project.path())
            .env_clear()
            .env(CHILD_VARIABLE, "dummy-0123456789")
            .output()
            .unwrap();
        assert!(!child.status.success());

        let days = dir::list(&project.path().join(STATE_DIR).join("logs")).unwrap();
        let read_log = |day: &fs::DirEntry| fs::read_to_string(day.path().join(FILE_NAME)).unwrap();
        let log: String = days.iter().map(read_log).collect();
        assert!(
            log.contains("WARN about to use [masked PANIC_WITH_TOKEN] attempt=2"),
            "{log}"
        );
        assert!(
            log.contains(&format!("ERROR panicked at {}:", file!())),
            "{log}"
        );
        assert!(
            log.contains("cannot use [masked PANIC_WITH_TOKEN]"),
            "{log}"
        );
        assert!(!log.contains("dummy-0123456789"), "{log}");
        assert!(!log.contains("too fine"), "{log}");
    }

    #[test]
    fn the_log_is_bounded_and_keeps_space_for_errors() {
        let project = tempfile::tempdir().unwrap();
        let log = SupervisorLog::new(&project.path().join(STATE_DIR), LevelFilter::INFO);
        let now = Timestamp::UNIX_EPOCH;
        let size = || fs::metadata(log.path(now)).unwrap().len();

        log.append(Level::WARN, &"x".repeat(2 * MAX_ENTRY_CHARS), now)
            .unwrap();
        assert!(size() < MAX_ENTRY_CHARS as u64 + 100);

        let file = File::options().write(true).open(log.path(now)).unwrap();
        file.set_len(MAX_BYTES).unwrap();
        log.append(Level::WARN, "dropped", now).unwrap();
        assert_eq!(size(), MAX_BYTES);
        log.append(Level::ERROR, "kept", now).unwrap();
        assert!(size() > MAX_BYTES);

        file.set_len(MAX_BYTES_WITH_ERRORS).unwrap();
        log.append(Level::ERROR, "dropped", now).unwrap();
        assert_eq!(size(), MAX_BYTES_WITH_ERRORS);
    }

    #[test]
    fn a_deleted_project_is_not_created_again() {
        let parent = tempfile::tempdir().unwrap();
        let project = parent.path().join("deleted");
        let log = SupervisorLog::new(&project.join(STATE_DIR), LevelFilter::INFO);

        log.append(Level::ERROR, "lost", Timestamp::UNIX_EPOCH)
            .unwrap();

        assert!(!project.exists());
    }
}
