//! Stand-ins for the system calls of a rewrite. Each test's thread controls its own.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::path::Path;

use crate::sys::crash;
use crate::sys::files::{self, Writers};

struct Hook {
    step: &'static str,
    action: Box<dyn FnOnce()>,
}

thread_local! {
    /// Imitates a filesystem with no atomic exchange and no leases, such as NFS.
    pub static LIKE_NFS: Cell<bool> = const { Cell::new(false) };
    /// An action that opens the file on the rewriter's own thread would wait for its lease.
    static HAS_LEASES: Cell<bool> = const { Cell::new(true) };
    static HOOKS: RefCell<VecDeque<Hook>> = const { RefCell::new(VecDeque::new()) };
}

/// Runs `action` when this thread passes `step`, once the actions queued before it have run.
///
/// The thread then gets no leases, as on macOS.
pub fn at(step: &'static str, action: impl FnOnce() + 'static) {
    HAS_LEASES.set(false);
    at_with_leases(step, action);
}

/// Like [`at`], for an action that does not wait for the live file.
pub fn at_with_leases(step: &'static str, action: impl FnOnce() + 'static) {
    let action = Box::new(action);
    HOOKS.with_borrow_mut(|hooks| hooks.push_back(Hook { step, action }));
}

pub fn point(step: &str) {
    let due = HOOKS.with_borrow_mut(|hooks| hooks.pop_front_if(|hook| hook.step == step));
    if let Some(hook) = due {
        (hook.action)();
    }
    crash::point(step);
}

pub fn exchange(one: &Path, other: &Path) -> io::Result<bool> {
    if LIKE_NFS.get() {
        Ok(false)
    } else {
        files::exchange(one, other)
    }
}

pub fn take_write_lease(file: &File) -> bool {
    HAS_LEASES.get() && !LIKE_NFS.get() && files::take_write_lease(file)
}

pub fn writers(file: &File) -> Writers {
    if LIKE_NFS.get() {
        Writers::Unknown
    } else {
        files::writers(file)
    }
}
