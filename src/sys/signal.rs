//! Signals: the ones that fbatch sends, and handlers for the ones that ask it to stop.

use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM, SIGTSTP};
use tokio::signal::unix::SignalKind;

use super::pipe::{self, NonBlockingReader};

/// A signal that fbatch sends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    Interrupt,
    Terminate,
    Continue,
    Kill,
}

impl Signal {
    pub(super) fn raw(self) -> rustix::process::Signal {
        match self {
            Self::Interrupt => rustix::process::Signal::INT,
            Self::Terminate => rustix::process::Signal::TERM,
            Self::Continue => rustix::process::Signal::CONT,
            Self::Kill => rustix::process::Signal::KILL,
        }
    }
}

/// The name of the signal that ended a process, such as `SIGKILL` or `signal 40`.
pub fn fatal_signal_name(status: ExitStatus) -> Option<String> {
    let number = status.signal()?;
    Some(match signal_hook::low_level::signal_name(number) {
        Some(name) => name.to_owned(),
        None => format!("signal {number}"),
    })
}

/// Whether a process died of SIGTERM or SIGHUP, or exited as a shell does after one of them.
pub fn is_from_stop_signal(status: ExitStatus) -> bool {
    let signal = status.signal().or(status.code().map(|code| code - 128));
    matches!(signal, Some(SIGTERM | SIGHUP))
}

/// How this process was asked to stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopRequest {
    /// SIGINT, as from Ctrl-C.
    Interrupt,
    /// SIGTERM.
    Terminate,
    /// SIGTSTP, as from Ctrl-Z. The handler must call [`suspend`] for it to take effect.
    Suspend,
}

/// Stops this process until it gets SIGCONT.
pub fn suspend() {
    // This fails only for a signal that the system does not know.
    let _ = signal_hook::low_level::emulate_default_handler(SIGTSTP);
}

/// Calls `handler` on `runtime` for each request to stop, which then does not end this process.
pub fn on_stop_request(
    runtime: &tokio::runtime::Handle,
    handler: impl Fn(StopRequest) + Clone + Send + 'static,
) -> io::Result<()> {
    let _entered = runtime.enter();
    let requests = [
        (SignalKind::interrupt(), StopRequest::Interrupt),
        (SignalKind::terminate(), StopRequest::Terminate),
        (SignalKind::from_raw(SIGTSTP), StopRequest::Suspend),
    ];

    for (kind, request) in requests {
        let mut signals = tokio::signal::unix::signal(kind)?;
        let handler = handler.clone();
        runtime.spawn(async move {
            while signals.recv().await.is_some() {
                handler(request);
            }
        });
    }
    Ok(())
}

/// The signal handlers of a process that supervises children and has no async runtime.
///
/// Once they are installed, SIGTERM, SIGINT and SIGHUP set a flag and do not end the process.
pub struct StopSignals {
    /// Gets a byte for each of those signals, and each time that a child exits.
    wakeups: NonBlockingReader,
    stop: Arc<AtomicBool>,
    /// As `stop`, but Ctrl-C does not set it.
    terminate: Arc<AtomicBool>,
}

impl StopSignals {
    pub fn install() -> io::Result<Self> {
        let (reader, writer) = UnixStream::pair()?;
        let stop = Arc::new(AtomicBool::new(false));
        let terminate = Arc::new(AtomicBool::new(false));

        for signal in [SIGTERM, SIGINT, SIGHUP] {
            signal_hook::flag::register(signal, Arc::clone(&stop))?;
        }
        for signal in [SIGTERM, SIGHUP] {
            signal_hook::flag::register(signal, Arc::clone(&terminate))?;
        }
        for signal in [SIGTERM, SIGINT, SIGHUP, SIGCHLD] {
            signal_hook::low_level::pipe::register(signal, writer.try_clone()?)?;
        }

        Ok(Self {
            wakeups: NonBlockingReader::new(reader),
            stop,
            terminate,
        })
    }

    /// Whether this process has been asked to stop.
    pub fn stop_requested(&self) -> bool {
        self.stop.load(Ordering::SeqCst)
    }

    /// Whether SIGTERM or SIGHUP has come since the last call.
    pub fn take_termination_request(&self) -> bool {
        self.terminate.swap(false, Ordering::SeqCst)
    }

    /// Waits at most `timeout` for a request to stop, the exit of a child, or data in `pipes`.
    pub fn wait<'a>(
        &'a self,
        pipes: impl IntoIterator<Item = &'a NonBlockingReader>,
        timeout: Duration,
    ) {
        pipe::wait_readable(pipes.into_iter().chain([&self.wakeups]), timeout);
        // The bytes mean nothing, and there are none if no signal came.
        let _ = (&self.wakeups).read(&mut [0; 64]);
    }
}
