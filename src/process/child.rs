//! Runs one process to its end. When this returns, nothing that the process started is left.
//!
//! Limits use the monotonic clock, which stands still while the machine sleeps.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};

use crate::base::time::Period;
use crate::sys::kill_on_exit;
use crate::sys::process::{self, Reaped, Signal};

const TICK: Duration = Duration::from_secs(1);
/// Descendants further down send no SIGCHLD, so their end is looked for.
const ENDING_TICK: Duration = Duration::from_millis(20);
/// A process that KILL does not end in this time is stuck in the kernel, or is another user's.
const KILL_PATIENCE: Duration = Duration::from_secs(30);

pub struct StopSignals {
    wake: UnixStream,
    stop: Arc<AtomicBool>,
}

impl StopSignals {
    pub fn install() -> io::Result<Self> {
        let (wake, waker) = UnixStream::pair()?;
        wake.set_nonblocking(true)?;
        let stop = Arc::new(AtomicBool::new(false));
        for signal in [SIGTERM, SIGINT, SIGHUP] {
            signal_hook::flag::register(signal, Arc::clone(&stop))?;
        }
        for signal in [SIGTERM, SIGINT, SIGHUP, SIGCHLD] {
            signal_hook::low_level::pipe::register(signal, waker.try_clone()?)?;
        }
        Ok(Self { wake, stop })
    }

    pub fn stop_requested(&self) -> bool {
        self.stop.load(Ordering::SeqCst)
    }
}

#[derive(Clone, Copy)]
pub struct ProcessLimits {
    pub timeout: Period,
    pub idle_timeout: Option<Period>,
    pub exit_grace: Period,
    pub kill_grace: Period,
    /// Send INT before TERM: an agent then ends its turn and says what it cost.
    pub interrupt_first: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutputStream {
    Stdout,
    Stderr,
}

pub trait OutputListener {
    fn on_output(&mut self, stream: OutputStream, bytes: &[u8]);
    /// Whether the process has said that it is done.
    fn is_finished(&self) -> bool;
    /// Whether it has begun to spend what it may not.
    fn should_kill(&self) -> bool {
        false
    }
    /// Called about once a second.
    fn tick(&mut self);
}

/// Why fbatch ended a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KillReason {
    Timeout(Period),
    IdleTimeout(Period),
    /// It had said that it was done.
    NoExitAfterResult,
    /// Its listener asked for it.
    ListenerRequest,
    StopSignal,
}

#[derive(Debug, Default)]
pub struct ProcessExit {
    pub status: Option<ExitStatus>,
    pub kill_reason: Option<KillReason>,
    pub cpu_ms: u64,
    pub peak_memory_kib: u64,
}

impl ProcessExit {
    /// Its exit status, if it exited of its own accord.
    pub fn code(&self) -> Option<i32> {
        self.status.filter(|_| self.kill_reason.is_none())?.code()
    }

    /// How it ended, in words.
    pub fn describe(&self) -> String {
        use std::os::unix::process::ExitStatusExt;
        match (
            self.kill_reason,
            self.code(),
            self.status.and_then(|status| status.signal()),
        ) {
            (Some(KillReason::Timeout(limit)), ..) => format!("timed out after {limit}"),
            (Some(KillReason::IdleTimeout(limit)), ..) => {
                format!("timed out: it printed nothing for {limit}")
            }
            (None, Some(code), _) => format!("exit status {code}"),
            (None, _, Some(signal)) => match signal_hook::low_level::signal_name(signal) {
                Some(name) => format!("killed by {name}"),
                None => format!("killed by signal {signal}"),
            },
            _ => "stopped".to_owned(),
        }
    }
}

/// Fails only if the process cannot be started.
pub fn run(
    mut command: Command,
    limits: ProcessLimits,
    signals: &StopSignals,
    listener: &mut dyn OutputListener,
) -> io::Result<ProcessExit> {
    let (mut child, _tether) =
        kill_on_exit::spawn(command.stdout(Stdio::piped()).stderr(Stdio::piped()))?;
    let pipes = [
        (OutputStream::Stdout, child.stdout.take().map(OwnedFd::from)),
        (OutputStream::Stderr, child.stderr.take().map(OwnedFd::from)),
    ];
    let pipes = pipes
        .into_iter()
        .filter_map(|(stream, pipe)| Some((stream, File::from(pipe?))))
        .collect();
    let now = Instant::now();
    let mut watch = Watch {
        pid: child.id(),
        pipes,
        signals,
        listener,
        heard: now,
        ticked: now,
        exit: ProcessExit::default(),
    };
    for (_, pipe) in &watch.pipes {
        let _ = rustix::io::ioctl_fionbio(pipe, true);
    }
    watch.follow(limits);
    watch.end_all(limits);
    // What is in the pipes now is all there will be, unless a writer has escaped.
    for _ in 0..1024 {
        if !watch.read() {
            break;
        }
    }
    // When a whole machine shuts down, the worker may get its signal before the supervisor does.
    if signals.stop_requested() && watch.exit.kill_reason.is_none() && watch.exit.code() != Some(0)
    {
        watch.exit.kill_reason = Some(KillReason::StopSignal);
    }
    Ok(watch.exit)
}

struct Watch<'a> {
    pid: u32,
    pipes: Vec<(OutputStream, File)>,
    signals: &'a StopSignals,
    listener: &'a mut dyn OutputListener,
    heard: Instant,
    ticked: Instant,
    exit: ProcessExit,
}

impl Watch<'_> {
    /// Until the process ends or passes a limit.
    fn follow(&mut self, limits: ProcessLimits) {
        let started = Instant::now();
        let mut finished = None;
        loop {
            self.reap();
            if self.exit.status.is_some() {
                return;
            }
            finished = self
                .listener
                .is_finished()
                .then(|| finished.unwrap_or_else(Instant::now));
            let left = |since: Instant, limit: Period| limit.0.saturating_sub(since.elapsed());
            let bounds = [
                self.signals
                    .stop_requested()
                    .then_some((Duration::ZERO, KillReason::StopSignal)),
                self.listener
                    .should_kill()
                    .then_some((Duration::ZERO, KillReason::ListenerRequest)),
                finished.map(|since| {
                    (
                        left(since, limits.exit_grace),
                        KillReason::NoExitAfterResult,
                    )
                }),
                Some((
                    left(started, limits.timeout),
                    KillReason::Timeout(limits.timeout),
                )),
                limits
                    .idle_timeout
                    .map(|idle| (left(self.heard, idle), KillReason::IdleTimeout(idle))),
            ];
            match bounds.into_iter().flatten().min_by_key(|(left, _)| *left) {
                Some((Duration::ZERO, cut)) => {
                    self.exit.kill_reason = Some(if finished.is_some() {
                        KillReason::NoExitAfterResult
                    } else {
                        cut
                    });
                    return;
                }
                nearest => self.wait(nearest.map_or(TICK, |(left, _)| left.min(TICK))),
            }
        }
    }

    fn end_all(&mut self, limits: ProcessLimits) {
        if limits.interrupt_first
            && self.exit.status.is_none()
            && self.exit.kill_reason != Some(KillReason::NoExitAfterResult)
        {
            process::send_signal(self.pid, Signal::INT);
            let sent = Instant::now();
            while sent.elapsed() < limits.kill_grace.0 && !self.reap() && self.exit.status.is_none()
            {
                self.wait(ENDING_TICK);
            }
        }
        if self.reap() {
            return;
        }
        process::signal_descendants(self.pid, Signal::TERM);
        // A stopped process would not act on it.
        process::signal_descendants(self.pid, Signal::CONT);
        let sent = Instant::now();
        while !self.reap() && sent.elapsed() < limits.kill_grace.0.saturating_add(KILL_PATIENCE) {
            if sent.elapsed() >= limits.kill_grace.0 {
                process::signal_descendants(self.pid, Signal::KILL);
            }
            self.wait(ENDING_TICK);
        }
    }

    /// Collects the children that have ended. Returns whether none is left.
    fn reap(&mut self) -> bool {
        loop {
            match process::reap() {
                Reaped::Child {
                    pid,
                    status,
                    cpu_ms,
                    peak_memory_kib,
                } => {
                    self.exit.status = self.exit.status.or((pid == self.pid).then_some(status));
                    self.exit.cpu_ms += cpu_ms;
                    self.exit.peak_memory_kib = self.exit.peak_memory_kib.max(peak_memory_kib);
                }
                Reaped::NotYet => return false,
                Reaped::NoChildren => return !process::group_exists(self.pid),
            }
        }
    }

    /// Waits for output, a signal or `longest`.
    fn wait(&mut self, longest: Duration) {
        let mut sources: Vec<_> = self
            .pipes
            .iter()
            .map(|(_, pipe)| PollFd::new(pipe, PollFlags::IN))
            .collect();
        sources.push(PollFd::new(&self.signals.wake, PollFlags::IN));
        let _ = rustix::event::poll(&mut sources, Timespec::try_from(longest).ok().as_ref());
        let _ = (&self.signals.wake).read(&mut [0; 64]);
        self.read();
        if self.ticked.elapsed() >= TICK {
            self.ticked = Instant::now();
            self.listener.tick();
        }
    }

    /// Reads a little from each pipe. Returns whether there was anything.
    fn read(&mut self) -> bool {
        let mut buffer = [0; 1 << 15];
        let mut any = false;
        self.pipes
            .retain_mut(|(stream, pipe)| match pipe.read(&mut buffer) {
                Ok(0) => false,
                Ok(length) => {
                    self.listener.on_output(*stream, &buffer[..length]);
                    any = true;
                    true
                }
                Err(error) => matches!(
                    error.kind(),
                    io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted
                ),
            });
        if any {
            self.heard = Instant::now();
        }
        any
    }
}
