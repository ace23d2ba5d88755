//! Keeps the live view on the screen, below the log. It is shown only on a terminal.
//!
//! All that goes to standard error passes through here, so nothing tears the view. While nothing
//! runs there is no view, and its thread sleeps without a timer.
//!
//! The cursor rests on a blank line above the view, so erasing is "from here down". That stays
//! right after a resize or an echoed `^C`. `indicatif` is not used because it draws all rows as one
//! wrapped line and erases by counting them, which goes wrong in those two cases.

use std::io::{self, IsTerminal, Write};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use jiff::Timestamp;

use super::LiveView;
use crate::sys::terminal::{self, TerminalSize};

const REDRAW_INTERVAL: Duration = Duration::from_millis(250);
const DEFAULT_SIZE: TerminalSize = TerminalSize {
    columns: 80,
    rows: 24,
};

const ERASE_DOWN: &str = "\r\x1b[J";
const WRAPPING_OFF: &str = "\x1b[?7l";
const WRAPPING_ON: &str = "\x1b[?7h";

static SCREEN: Mutex<Screen> = Mutex::new(Screen {
    view: None,
    frame: String::new(),
});

/// Notified when work starts after an idle time, and when the view is turned off.
static WAKE_UP: Condvar = Condvar::new();

/// Keeps the live view on until it is dropped.
pub struct LiveViewGuard(());

impl LiveViewGuard {
    /// Turns the view on, if standard error is a terminal that can move its cursor.
    pub fn start(view: LiveView) -> Option<Self> {
        let can_move_cursor =
            std::env::var_os("TERM").is_some_and(|term| !term.is_empty() && term != "dumb");
        if !can_move_cursor || !io::stderr().is_terminal() {
            return None;
        }

        lock_screen().view = Some(view);
        let guard = Self(());
        match thread::Builder::new()
            .name("live".to_owned())
            .spawn(redraw_until_off)
        {
            Ok(_) => Some(guard),
            Err(error) => {
                tracing::debug!("there is no live view: {error}");
                None
            }
        }
    }
}

impl Drop for LiveViewGuard {
    fn drop(&mut self) {
        let mut screen = lock_screen();
        screen.view = None;
        screen.draw("", String::new());
        WAKE_UP.notify_all();
    }
}

/// Whether the live view is on.
pub fn is_on() -> bool {
    lock_screen().view.is_some()
}

/// Changes what the view shows, if it is on. The change appears with the next redraw.
pub fn update(change: impl FnOnce(&mut LiveView)) {
    let mut screen = lock_screen();
    let was_busy = screen.is_busy();
    if let Some(view) = &mut screen.view {
        change(view);
    }

    if !was_busy && screen.is_busy() {
        WAKE_UP.notify_all();
    }
}

/// Writes whole lines to standard error, above the view.
pub fn print(lines: &str) {
    let mut screen = lock_screen();
    let frame = if screen.is_busy() {
        screen.frame.clone()
    } else {
        String::new()
    };
    screen.draw(lines, frame);
}

struct Screen {
    /// `None` while the view is off.
    view: Option<LiveView>,
    /// The output that drew the view as it is on the screen. Empty if it is not there.
    frame: String,
}

impl Screen {
    fn is_busy(&self) -> bool {
        self.view
            .as_ref()
            .is_some_and(|view| !view.running.is_empty())
    }

    /// Erases the old frame, and writes `log_lines` and the new frame, all in one write.
    fn draw(&mut self, log_lines: &str, mut frame: String) {
        // A job in the background must not erase what its shell has written since.
        let has_frame = !frame.is_empty() || !self.frame.is_empty();
        if has_frame && !terminal::is_foreground() {
            frame.clear();
            self.frame.clear();
        }
        if log_lines.is_empty() && frame == self.frame {
            return;
        }

        let erase = if self.frame.is_empty() {
            ""
        } else {
            ERASE_DOWN
        };
        // If standard error is broken, there is nowhere to report it.
        let _ = io::stderr().write_all([erase, log_lines, &frame].concat().as_bytes());
        self.frame = frame;
    }
}

fn lock_screen() -> MutexGuard<'static, Screen> {
    SCREEN.lock().unwrap_or_else(PoisonError::into_inner)
}

fn redraw_until_off() {
    let mut screen = lock_screen();
    while let Some(view) = screen.view.clone() {
        // Rendering reads files and may log, and logging takes the lock.
        drop(screen);
        let frame = render_frame(&view);
        screen = lock_screen();

        if screen.is_busy() {
            screen.draw("", frame);

            // No wake-up may shorten this, or a flood of short items would set the pace.
            drop(screen);
            thread::sleep(REDRAW_INTERVAL);
            screen = lock_screen();
        } else if screen.view.is_some() {
            screen.draw("", String::new());
            screen = WAKE_UP.wait(screen).unwrap_or_else(PoisonError::into_inner);
        }
    }
}

/// The output that draws `view` below the cursor, and puts the cursor back.
fn render_frame(view: &LiveView) -> String {
    let size = terminal::size().unwrap_or(DEFAULT_SIZE);
    let lines = view.lines(size.columns.into(), size.rows.into(), Timestamp::now());
    if lines.is_empty() {
        return String::new();
    }

    // Wrapping is off meanwhile, since a terminal may measure an emoji differently.
    let cursor_up = format!("\x1b[{}A\r", lines.len());
    format!(
        "{WRAPPING_OFF}\n{}{WRAPPING_ON}{cursor_up}",
        lines.join("\n")
    )
}
