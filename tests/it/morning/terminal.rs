//! What needs a terminal: the live view, an agent's transcript, and the prompt of `fbatch answer`.

use std::fs::File;
use std::io::{Read, Write};
use std::process::Child;
use std::sync::{Arc, Mutex};

use rustix::fs::{Mode, OFlags};
use rustix::process::Signal;
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, Winsize};

use super::assert_has;
use crate::scenario::{Scenario, headings, send, until};
use crate::stand_in::agent;

const ROWS: u16 = 60;
const COLUMNS: u16 = 72;

/// An fbatch on a terminal of its own.
struct Terminal {
    child: Child,
    keyboard: File,
    screen: Arc<Mutex<vt100::Parser>>,
}

/// Opens a pseudo-terminal, and returns the test's end and the program's end.
fn open_pty() -> (File, File) {
    let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    pty::grantpt(&master).unwrap();
    pty::unlockpt(&master).unwrap();

    let name = pty::ptsname(&master, Vec::new()).unwrap();
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let device = rustix::fs::open(name, flags, Mode::empty()).unwrap();
    let size = Winsize {
        ws_row: ROWS,
        ws_col: COLUMNS,
        ws_xpixel: 0,
        ws_ypixel: 0,
    };
    termios::tcsetwinsize(&device, size).unwrap();

    (master.into(), device.into())
}

/// Feeds what the program prints to the emulated screen, until the program exits.
fn copy_to_screen(mut output: File, screen: &Mutex<vt100::Parser>) {
    let mut bytes = [0; 4096];
    while let Ok(count @ 1..) = output.read(&mut bytes) {
        screen.lock().unwrap().process(&bytes[..count]);
    }
}

impl Terminal {
    fn start(s: &Scenario, args: &[&str]) -> Self {
        let (keyboard, device) = open_pty();
        let child = s
            .command(env!("CARGO_BIN_EXE_fbatch"))
            .args(args)
            .env("TERM", "xterm")
            .stdin(device.try_clone().unwrap())
            .stdout(device.try_clone().unwrap())
            .stderr(device)
            .spawn()
            .unwrap();

        let parser = vt100::Parser::new(ROWS.try_into().unwrap(), COLUMNS.try_into().unwrap(), 0);
        let screen = Arc::new(Mutex::new(parser));
        let output = keyboard.try_clone().unwrap();
        let shared_screen = Arc::clone(&screen);
        std::thread::spawn(move || copy_to_screen(output, &shared_screen));

        Self {
            child,
            keyboard,
            screen,
        }
    }

    /// The screen, once it shows all of `parts`.
    #[track_caller]
    fn showing(&self, parts: &[&str]) -> String {
        let mut text = String::new();
        until(&format!("the screen to show {parts:?}"), || {
            text = self.screen.lock().unwrap().screen().contents();
            parts.iter().all(|part| text.contains(part))
        });
        text
    }

    fn has_colour(&self) -> bool {
        let parser = self.screen.lock().unwrap();
        let mut cells = (0..ROWS).flat_map(|row| (0..COLUMNS).map(move |column| (row, column)));
        cells.any(|(row, column)| {
            parser.screen().cell(row, column).is_some_and(|cell| {
                cell.bold() || cell.dim() || cell.fgcolor() != vt100::Color::Default
            })
        })
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        // It may have exited already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
fn the_live_view_stays_below_the_log_and_goes_when_nothing_runs() {
    let s = Scenario::new();
    let script = r#"echo '{"cost_usd": 0.25}' > "$FBATCH_RESULT"
        case $FBATCH_TITLE in Slow*) printf '\033[2Jreading chapter 2\n' >&2; hold go;; esac"#;
    s.configure(script, "concurrency = 2", "")
        .inbox(headings(&["Quick", "Slow one", "Slow two"]));
    let terminal = Terminal::start(&s, &["watch"]);
    terminal.showing(&[
        "  Slow one  reading chapter 2",
        "  Slow two  reading chapter 2",
        "1/3 done",
        "$0.25 · 2 running",
    ]);
    s.inbox(s.pending() + "# Misspelt\ntimeout: soon\n");

    // The log above the view has times of day, which may end in the same digits.
    until("the clock to move", || {
        let screen = terminal.showing(&["cannot be `soon`", "1/3 done"]);
        screen
            .lines()
            .filter(|line| line.contains("chapter 2"))
            .all(|line| !line.contains("0:00"))
    });
    let screen = terminal.showing(&["1/3 done"]);
    let (log, view) = screen.trim_end().rsplit_once("\n\n").unwrap();
    assert_eq!(view.lines().count(), 3, "{screen}");
    assert!(!log.contains("chapter 2"), "{screen}");
    assert!(log.contains("completed  Quick"), "{screen}");
    assert!(terminal.has_colour());

    s.release("go");
    until("the view to go", || {
        !terminal
            .showing(&["completed  Slow one", "completed  Slow two"])
            .contains("running")
    });

    send(terminal.child.id() as i32, Signal::TERM);
    terminal.showing(&["3 completed"]);
}

/// Only Linux shows how often a thread has gone to sleep.
#[test]
#[cfg(target_os = "linux")]
fn the_live_view_does_not_wake_up_while_nothing_runs() {
    use std::time::{Duration, Instant};

    let s = Scenario::new();
    s.worker("hold go").inbox(headings(&["Map"]));
    let terminal = Terminal::start(&s, &["watch"]);
    terminal.showing(&["1 running"]);
    s.release("go");
    terminal.showing(&["completed  Map"]);

    let live_thread = std::fs::read_dir(format!("/proc/{}/task", terminal.child.id()))
        .unwrap()
        .map(|thread| thread.unwrap().path())
        // Another thread may exit while this one is searched for.
        .find(|thread| std::fs::read(thread.join("comm")).is_ok_and(|name| name == b"live\n"))
        .unwrap();

    let mut last_count = String::new();
    let mut unchanged_since = Instant::now();
    until("the view's thread to stay asleep", || {
        let status = s.read_or_empty(live_thread.join("status"));
        let count = status
            .lines()
            .find(|line| line.starts_with("voluntary_ctxt_switches"))
            .unwrap();
        if count != last_count {
            last_count = count.to_owned();
            unchanged_since = Instant::now();
        }
        unchanged_since.elapsed() >= Duration::from_secs(1)
    });
}

#[test]
fn no_color_keeps_the_view_and_a_file_gets_plain_lines() {
    let mut s = Scenario::new();
    s.worker("hold \"$FBATCH_TITLE\"")
        .inbox(headings(&["First"]));
    s.variables.push(("TERM".into(), "xterm".into()));
    let mut run = s.spawn(&["run"]);
    until("the start", || run.stderr().contains("started"));
    s.release("First");
    let log = run.wait().stderr;
    assert!(!log.contains(['\x1b', '\r']), "{log}");
    assert!(!log.contains(" done"), "{log}");

    s.variables.push(("NO_COLOR".into(), "1".into()));
    s.inbox(headings(&["Second"]));
    let terminal = Terminal::start(&s, &["run"]);
    terminal.showing(&["1/2 done"]);
    assert!(!terminal.has_colour());

    s.release("Second");
    assert!(!terminal.showing(&["2 completed"]).contains(" done"));
}

#[test]
fn answer_asks_four_at_a_time() {
    let s = Scenario::new();
    s.worker(
        r#"case $input in *Answer:*) ;; *)
        printf '{"questions": [{"question": "Colour of %s?", "options": ["red", "blue"]}]}' \
            "$FBATCH_TITLE" > "$FBATCH_RESULT";;
        esac"#,
    );
    s.inbox(headings(&["A", "B", "C", "D", "E"]))
        .fbatch(&["run"], 3);

    let mut terminal = Terminal::start(&s, &["answer"]);
    assert!(
        !terminal
            .showing(&["Q4 of 5: Colour of D?", "Q1>"])
            .contains("Colour of E")
    );

    // Answered elsewhere meanwhile, which must not end the prompt.
    s.fbatch(&["answer", "d", "--text", "grey"], 0);
    terminal
        .keyboard
        .write_all(b"2\n1 but pale\n\n1\n7 stripes\n")
        .unwrap();
    terminal.showing(&["Q5 of 5", "with: 7 stripes"]);
    s.fbatch(&["run"], 3);

    let answers: String = (5..9).map(|call| s.input(call)).collect();
    assert_has(
        &answers,
        &[
            "A?\nAnswer: blue\n",
            "B?\nAnswer: red: but pale\n",
            "D?\nAnswer: grey\n",
            "E?\nAnswer: 7 stripes\n",
        ],
    );
    assert_eq!(s.completed(), ["A", "B", "D", "E"]);
}

#[test]
fn logs_are_a_transcript_on_a_terminal_and_raw_in_a_pipe() {
    let events = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/fixtures/agents/claude-edit.jsonl"
    );
    let script = format!("head -n 4 '{events}'; hold go; tail -n +5 '{events}'; touch map.txt");
    let worker = "billing = \"api\"\ncheck = [\"echo\", \"3 tests\"]";
    let s = agent("claude", &script, "", worker);
    let mut runner = s.inbox(headings(&["Map"])).spawn(&["run"]);

    let terminal = Terminal::start(&s, &["logs", "--follow", "map"]);
    terminal.showing(&["> Write map.txt", "> Bash python3 build.py"]);
    s.release("go");
    let screen = terminal.showing(&[
        "The long answer.",
        "\n3 tests\n",
        "the check `echo '3 tests'` passed",
        "the attempt succeeded",
    ]);
    assert!(!screen.contains("session_id"), "{screen}");
    assert_eq!(runner.wait().status, Some(0));

    assert_has(&s.fbatch(&["logs", "map"], 0).stdout, &[&s.read(events)]);
    let piped = s.fbatch(&["logs", "--transcript", "map"], 0).stdout;
    assert_has(&piped, &["> Write map.txt"]);
    Terminal::start(&s, &["logs", "--raw", "map"]).showing(&["\"type\":\"result\""]);
}

#[test]
fn diff_goes_through_the_users_pager_with_their_settings() {
    let s = Scenario::new();
    s.configure("echo spring tide > tides.txt", "", super::WORKTREE);
    s.inbox(headings(&["one"])).fbatch(&["run"], 0);
    s.git(&["config", "core.pager", "sed 's/^/paged: /'"]);
    s.git(&["config", "diff.noprefix", "true"]);

    let terminal = Terminal::start(&s, &["diff", "one"]);

    terminal.showing(&["paged: +++ tides.txt", "paged: +spring tide"]);
    assert!(terminal.has_colour());
}
