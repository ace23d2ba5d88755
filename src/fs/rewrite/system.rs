//! The system as one test's thread sees it: real calls, less those that the test takes away.

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io;
use std::path::Path;

use crate::sys::files::{self, Writers};

type Action = (&'static str, Box<dyn FnOnce()>);

thread_local! {
    /// No exchange and no leases, as on NFS.
    pub static WEAK: Cell<bool> = const { Cell::new(false) };
    static SCRIPT: RefCell<Vec<Action>> = const { RefCell::new(Vec::new()) };
}

/// Runs `action` when this thread passes `step`, once the actions queued before it have run.
pub fn at(step: &'static str, action: impl FnOnce() + 'static) {
    SCRIPT.with_borrow_mut(|script| script.push((step, Box::new(action))));
}

pub fn point(name: &str) {
    let due =
        SCRIPT.with_borrow_mut(|script| (script.first()?.0 == name).then(|| script.remove(0)));
    if let Some((_, action)) = due {
        action();
    }
    crate::sys::crash::point(name);
}

pub fn exchange(one: &Path, other: &Path) -> io::Result<bool> {
    if WEAK.get() {
        Ok(false)
    } else {
        files::exchange(one, other)
    }
}

pub fn writers(file: &File) -> Writers {
    if WEAK.get() {
        Writers::Unknown
    } else {
        files::writers(file)
    }
}
