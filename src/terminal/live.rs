//! The live view under the log, on a terminal only. All that goes to standard error passes here, so nothing tears it.
//!
//! The cursor rests on a blank line above the view. Erasing is then "from here down", which stays right after a
//! resize or an echoed `^C`. While nothing runs there is no view, and its thread sleeps without a timer.

use std::io::{self, IsTerminal, Write};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::board::LiveView;

const TICK: Duration = Duration::from_millis(250);
const ERASE: &str = "\r\x1b[J";

struct Screen {
    /// `None` while the view is off.
    board: Option<LiveView>,
    /// What draws the view that is on the screen. Empty if there is none.
    drawn: String,
}

static SCREEN: Mutex<Screen> = Mutex::new(Screen {
    board: None,
    drawn: String::new(),
});
static WOKEN: Condvar = Condvar::new();

fn screen() -> MutexGuard<'static, Screen> {
    SCREEN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Keeps the view on until it is dropped.
pub struct LiveViewGuard(());

impl LiveViewGuard {
    /// `None` unless standard error is a terminal that can move its cursor.
    pub fn start(board: LiveView) -> Option<Self> {
        let capable =
            std::env::var_os("TERM").is_some_and(|term| !term.is_empty() && term != "dumb");
        if !capable || !io::stderr().is_terminal() {
            return None;
        }
        screen().board = Some(board);
        let live = Self(());
        std::thread::Builder::new()
            .name("live".to_owned())
            .spawn(tick)
            .ok()
            .map(|_| live)
    }
}

impl Drop for LiveViewGuard {
    fn drop(&mut self) {
        let mut screen = screen();
        screen.board = None;
        screen.paint("", String::new());
        WOKEN.notify_all();
    }
}

pub fn is_on() -> bool {
    screen().board.is_some()
}

/// Changes what the view shows, if it is on. The next tick draws it.
pub fn update(change: impl FnOnce(&mut LiveView)) {
    let mut screen = screen();
    let Some(board) = &mut screen.board else {
        return;
    };
    let was_idle = board.running.is_empty();
    change(board);
    if was_idle && !board.running.is_empty() {
        WOKEN.notify_all();
    }
}

/// Writes whole lines above the view.
pub fn print(lines: &str) {
    let mut screen = screen();
    let busy = screen
        .board
        .as_ref()
        .is_some_and(|board| !board.running.is_empty());
    let view = if busy {
        screen.drawn.clone()
    } else {
        String::new()
    };
    screen.paint(lines, view);
}

impl Screen {
    fn paint(&mut self, lines: &str, mut view: String) {
        // A job in the background must not erase what its shell has written since.
        let in_use = !view.is_empty() || !self.drawn.is_empty();
        if in_use && !is_in_front() {
            (view, self.drawn) = Default::default();
        }
        if !lines.is_empty() || view != self.drawn {
            let erase = if self.drawn.is_empty() { "" } else { ERASE };
            let _ = io::stderr().write_all(format!("{erase}{lines}{view}").as_bytes());
            self.drawn = view;
        }
    }
}

fn is_in_front() -> bool {
    rustix::termios::tcgetpgrp(io::stderr())
        .ok()
        .is_none_or(|group| group == rustix::process::getpgrp())
}

fn tick() {
    let mut screen = screen();
    while let Some(board) = &screen.board {
        let size = rustix::termios::tcgetwinsize(io::stderr())
            .ok()
            .filter(|size| size.ws_col > 0 && size.ws_row > 0);
        let (columns, rows) =
            size.map_or((80, 24), |size| (size.ws_col.into(), size.ws_row.into()));
        let lines = board.lines(columns, rows, jiff::Timestamp::now());
        let idle = board.running.is_empty();
        // Wrapping is off meanwhile, since a terminal may measure an emoji differently.
        let view = (!lines.is_empty()).then(|| {
            format!(
                "\x1b[?7l\n{}\x1b[?7h\x1b[{}A\r",
                lines.join("\n"),
                lines.len()
            )
        });
        screen.paint("", view.unwrap_or_default());
        if idle {
            screen = WOKEN.wait(screen).unwrap_or_else(PoisonError::into_inner);
        } else {
            // No wake-up may shorten this, or a flood of short items would set the pace.
            drop(screen);
            std::thread::sleep(TICK);
            screen = self::screen();
        }
    }
}
