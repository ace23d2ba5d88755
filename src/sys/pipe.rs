//! Waiting for pipes, and reading them without blocking.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::process::ChildStdout;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};
use tokio::io::AsyncRead;

/// The reading end of a pipe or socket. A read gives `WouldBlock` when there is nothing to read.
pub struct NonBlockingReader(File);

impl NonBlockingReader {
    pub fn new(pipe: impl Into<OwnedFd>) -> Self {
        let pipe = pipe.into();
        // This fails only for a descriptor that is not open.
        let _ = rustix::io::ioctl_fionbio(&pipe, true);
        Self(File::from(pipe))
    }
}

impl Read for &NonBlockingReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&self.0).read(buffer)
    }
}

/// Waits until one of `readers` has data or is closed, for at most `timeout`. May return early.
pub fn wait_readable<'a>(
    readers: impl IntoIterator<Item = &'a NonBlockingReader>,
    timeout: Duration,
) {
    let mut sources: Vec<_> = readers
        .into_iter()
        .map(|reader| PollFd::new(&reader.0, PollFlags::IN))
        .collect();
    poll(&mut sources, timeout);
}

/// Whether standard input has data, or is closed, within `timeout`.
pub fn stdin_is_ready_within(timeout: Duration) -> bool {
    let stdin = io::stdin();
    poll(&mut [PollFd::new(&stdin, PollFlags::IN)], timeout)
}

/// Sleeps for `timeout`, unless the reader of standard output goes away. Returns whether it did.
pub fn stdout_closes_within(timeout: Duration) -> bool {
    let started = Instant::now();
    let stdout = io::stdout();
    let mut sources = [PollFd::new(&stdout, PollFlags::empty())];
    poll(&mut sources, timeout);

    let events = sources[0].revents();
    let is_closed = events.intersects(PollFlags::ERR | PollFlags::HUP);
    if !is_closed {
        // Some systems cannot poll some kinds of file, and return at once.
        std::thread::sleep(timeout.saturating_sub(started.elapsed()));
    }
    is_closed
}

/// Makes a child's output readable by tasks on `runtime`.
pub fn async_reader(
    runtime: &tokio::runtime::Handle,
    stdout: ChildStdout,
) -> io::Result<impl AsyncRead + Send + Unpin + use<>> {
    let _entered = runtime.enter();
    tokio::net::unix::pipe::Receiver::from_owned_fd(stdout.into())
}

/// Returns whether any source is ready. A wait that a signal interrupts counts as a timeout.
fn poll(sources: &mut [PollFd], timeout: Duration) -> bool {
    // A timeout that is too long to express is as good as none.
    let timeout = Timespec::try_from(timeout).ok();
    rustix::event::poll(sources, timeout.as_ref()).is_ok_and(|ready| ready > 0)
}
