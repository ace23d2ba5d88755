//! A scratch git project with the default settings, and the means to time things in it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

pub struct Project {
    base: tempfile::TempDir,
    pub root: PathBuf,
}

/// What a process used, with the children that it waited for.
pub struct Usage {
    pub cpu_ms: f64,
    pub peak_mib: f64,
}

/// A process that is ended when this is dropped.
pub struct Running(pub Child);

impl Project {
    /// `command` is the worker, as a TOML list.
    pub fn new(settings: &str, command: &str) -> Self {
        let base = tempfile::Builder::new()
            .prefix("fbatch-bench-")
            .tempdir()
            .unwrap();
        let project = Self {
            root: base.path().join("project"),
            base,
        };

        // The day starts far from now, so that no run ends by itself.
        let far = (jiff::Timestamp::now() + jiff::SignedDuration::from_hours(12)).strftime("%H:%M");
        project.write(
            "fbatch.toml",
            &format!("day_starts = \"{far}\"\n{settings}\n[workers.bench]\ncommand = {command}\n"),
        );
        project.write("ideas/pending.md", "");

        project.sh("git init -q -b main; git config user.name Bench; git config user.email bench@example.com");
        project.sh("git add -A; git commit -q -m Start");
        project
    }

    /// Four no-op workers.
    pub fn no_op() -> Self {
        Self::new("concurrency = 4", "[\"/bin/true\"]")
    }

    /// `HOME`, outside the project.
    pub fn home(&self) -> &Path {
        self.base.path()
    }

    pub fn write(&self, path: &str, text: &str) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    pub fn queue(&self, numbers: std::ops::Range<usize>) {
        self.write(
            "ideas/pending.md",
            &numbers
                .map(|number| format!("- [ ] Job {number}\n"))
                .collect::<String>(),
        );
    }

    pub fn completed(&self) -> usize {
        fs::read_to_string(self.root.join("ideas/completed.md"))
            .unwrap_or_default()
            .matches("\n*Processed: ")
            .count()
    }

    pub fn command(&self, argv: &[&str]) -> Command {
        let mut command = Command::new(argv[0]);
        command
            .args(&argv[1..])
            .current_dir(&self.root)
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap());
        command
            .envs(["HOME", "TMPDIR", "XDG_RUNTIME_DIR"].map(|name| (name, self.home())))
            .env("TZ", "UTC");
        command
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        command
    }

    /// Runs a command that must succeed, and returns the seconds that it took.
    pub fn time(&self, argv: &[&str]) -> f64 {
        let began = Instant::now();
        assert!(
            self.command(argv).status().unwrap().success(),
            "{argv:?} failed"
        );
        began.elapsed().as_secs_f64()
    }

    /// Runs a command that must succeed, and returns what it used.
    #[expect(clippy::zombie_processes, reason = "`wait4` reaps it")]
    pub fn usage(&self, argv: &[&str]) -> Usage {
        // A child's peak starts at this process's, so that is reset.
        fs::write("/proc/self/clear_refs", "5").unwrap();
        let child = self.command(argv).spawn().unwrap();

        let mut status = -1;
        // SAFETY: zeros are a valid `rusage`, and both pointers outlive the call.
        let usage = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            libc::wait4(child.id().cast_signed(), &mut status, 0, &mut usage);
            usage
        };
        assert_eq!(status, 0, "{argv:?} failed");

        let ms = |time: libc::timeval| time.tv_sec as f64 * 1e3 + time.tv_usec as f64 / 1e3;
        Usage {
            cpu_ms: ms(usage.ru_utime) + ms(usage.ru_stime),
            peak_mib: usage.ru_maxrss as f64 / 1024.0,
        }
    }

    pub fn sh(&self, script: &str) -> f64 {
        self.time(&["sh", "-ec", script])
    }

    pub fn spawn(&self, argv: &[&str]) -> Running {
        Running(self.command(argv).spawn().unwrap())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if self.0.try_wait().unwrap().is_none() {
            let pid = rustix::process::Pid::from_child(&self.0);
            let _ = rustix::process::kill_process(pid, rustix::process::Signal::TERM);
            let _ = self.0.wait();
        }
    }
}

pub fn installed(program: &str) -> bool {
    let found = std::env::split_paths(&std::env::var_os("PATH").unwrap())
        .any(|folder| folder.join(program).is_file());
    if !found {
        println!("  {program} is not installed");
    }
    found
}

pub fn until(what: &str, mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(
            began.elapsed() < Duration::from_secs(120),
            "timed out waiting for {what}"
        );
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// The number after `name` in a file under `/proc`.
pub fn proc_number(path: impl AsRef<Path>, name: &str) -> Option<f64> {
    let text = fs::read_to_string(path).ok()?;
    text.lines()
        .find_map(|line| line.strip_prefix(name))?
        .split_whitespace()
        .next()?
        .parse()
        .ok()
}
