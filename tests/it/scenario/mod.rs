//! A scratch project with a worker that records its calls, driven only through the command line.

mod certificates;
mod processes;
mod spawned;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

pub use self::processes::send;
pub use self::spawned::{Done, Spawned};

const TIMEOUT: Duration = Duration::from_secs(60);

/// Every worker starts with this. `$T` is a folder outside the project, `$input` is the item, and
/// `hold NAME` waits for [`Scenario::release`].
const WORKER_HEAD: &str = r#"input=$(cat)
printf '%s\n' "$input" > "$T/input.$$"
printf '%s\t%s\t%s\n' "$FBATCH_TITLE" "$FBATCH_ATTEMPT" "$$" >> "$T/starts"
hold() { while [ ! -e "$T/$1" ] && [ -d "$T" ]; do sleep 0.02; done; }
"#;

/// The programs that scripts may use.
const TOOLS: &str = "sh awk basename cat chmod cmp cp cut date dd diff dirname echo env false find grep head \
                     kill ln ls mkdir mkfifo mv printf pwd rm rmdir sed seq setsid sleep \
                     sort tail tee test touch tr true uname wc yes";

pub struct Scenario {
    base: tempfile::TempDir,
    pub root: PathBuf,
    /// `$T`.
    pub trace: PathBuf,
    /// Added to the otherwise fixed environment of every command.
    pub variables: Vec<(String, String)>,
}

/// One call of the worker.
#[derive(Debug)]
pub struct Start {
    pub title: String,
    pub attempt: u32,
    pub pid: i32,
}

/// Polls until `condition` holds.
#[track_caller]
pub fn until(what: &str, mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < TIMEOUT, "timed out waiting for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// An inbox with a heading and a line of text for each title.
pub fn headings(titles: &[&str]) -> String {
    titles
        .iter()
        .map(|title| format!("# {title}\n\nAbout {title}.\n\n"))
        .collect()
}

impl Scenario {
    /// A git repository with one commit.
    pub fn new() -> Self {
        let scenario = Self::outside_git();
        scenario.git(&["init", "-q", "-b", "main"]);
        scenario.git(&["config", "user.name", "Test"]);
        scenario.git(&["config", "user.email", "test@example.com"]);
        scenario.write("README.md", "A project.\n").commit();
        scenario
    }

    pub fn outside_git() -> Self {
        let base = tempfile::Builder::new()
            .prefix("fbatch-test-")
            .tempdir()
            .unwrap();
        let real = base.path().canonicalize().unwrap();
        for folder in ["project/ideas", "trace", "home", "tmp", "bin"] {
            fs::create_dir_all(real.join(folder)).unwrap();
        }
        // PATH is the test's own, so that no agent on this machine can be found. Git may live
        // anywhere.
        let git = std::env::split_paths(&std::env::var_os("PATH").unwrap())
            .map(|folder| folder.join("git"))
            .find(|git| git.is_file());
        std::os::unix::fs::symlink(git.expect("git is installed"), real.join("bin/git")).unwrap();
        for program in ["/usr/bin", "/bin"]
            .iter()
            .flat_map(|folder| fs::read_dir(folder).into_iter().flatten())
            .flatten()
        {
            if TOOLS.split(' ').any(|tool| program.file_name() == tool) {
                let _ = std::os::unix::fs::symlink(
                    program.path(),
                    real.join("bin").join(program.file_name()),
                );
            }
        }
        Self {
            root: real.join("project"),
            trace: real.join("trace"),
            variables: Vec::new(),
            base,
        }
    }

    /// The folder that holds the project, `$T`, `HOME` and `bin`, which is all of `PATH`.
    pub fn base(&self) -> &Path {
        self.root.parent().unwrap()
    }

    /// Makes `script` (sh) the only worker, named `test`.
    pub fn worker(&self, script: &str) -> &Self {
        self.configure(script, "", "")
    }

    /// As [`Self::worker`], with TOML lines for the top of the file and for the worker's table.
    /// Unless they say otherwise, one item runs at a time, once, and at once, and no run rolls
    /// over.
    pub fn configure(&self, script: &str, settings: &str, worker: &str) -> &Self {
        let program = self.program("worker", &format!("{WORKER_HEAD}{script}"));
        let far = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(12);
        let defaults = format!(
            "concurrency = 1\nattempts = 1\nretry_delay = \"0s\"\nsettle = \"0s\"\nkeep_awake = false\nday_starts = \"{}\"\n",
            far.strftime("%H:%M")
        );
        let unless_in = |given: &str, lines: &str| -> String {
            let key = |line: &str| line.split('=').next().unwrap().trim().to_owned();
            lines
                .lines()
                .filter(|line| given.lines().all(|own| key(own) != key(line)))
                .map(|line| format!("{line}\n"))
                .collect()
        };
        let command = if worker.contains("\"shell\"") || worker.contains("\"openai\"") {
            String::new()
        } else {
            format!("command = [{program:?}]")
        };
        let defaults = unless_in(settings, &defaults);
        let command = unless_in(worker, &command);
        self.write(
            "fbatch.toml",
            format!("{defaults}{settings}\n\n[workers.test]\n{command}{worker}\n"),
        );
        if self.root.join(".git").exists() {
            self.git(&["add", "fbatch.toml"]);
            self.git(&[
                "commit",
                "-q",
                "--allow-empty",
                "-m",
                "Configure",
                "--",
                "fbatch.toml",
            ]);
        }
        self
    }

    /// Puts a shell script on `PATH`, with `$T` set.
    pub fn program(&self, name: &str, script: &str) -> PathBuf {
        let path = self.base().join("bin").join(name);
        let source = self.base().join("program");
        fs::write(
            &source,
            format!("#!/bin/sh\nT='{}'\n{script}\n", self.trace.display()),
        )
        .unwrap();
        fs::set_permissions(&source, fs::Permissions::from_mode(0o755)).unwrap();
        let _ = fs::remove_file(&path);
        // A file that this process has written may still be open in another test's child, and would
        // be "busy".
        assert!(
            Command::new("cp")
                .args([&source, &path])
                .status()
                .unwrap()
                .success()
        );
        path
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    /// The text of a file that must exist, so that a test of what it lacks cannot pass by accident.
    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        let path = self.root.join(path);
        match fs::read_to_string(&path) {
            Ok(text) => text,
            Err(error) => panic!("cannot read {path:?}: {error}"),
        }
    }

    /// The text of a file that may not exist yet, for polling.
    #[track_caller]
    pub fn read_or_empty(&self, path: impl AsRef<Path>) -> String {
        let path = self.root.join(path);
        match fs::read_to_string(&path) {
            Ok(text) => text,
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => String::new(),
            Err(error) => panic!("cannot read {path:?}: {error}"),
        }
    }

    pub fn inbox(&self, content: impl AsRef<[u8]>) -> &Self {
        self.write("ideas/pending.md", content)
    }

    #[track_caller]
    pub fn pending(&self) -> String {
        self.read("ideas/pending.md")
    }

    /// The summary, which is empty until fbatch has first written it. For polling.
    pub fn summary_or_empty(&self) -> String {
        self.read_or_empty("ideas/summary.md")
    }

    #[track_caller]
    pub fn summary(&self) -> String {
        self.read("ideas/summary.md")
    }

    pub fn completed(&self) -> Vec<String> {
        self.archived("ideas/completed.md")
    }

    pub fn failed(&self) -> Vec<String> {
        self.archived("ideas/failed.md")
    }

    fn archived(&self, path: &str) -> Vec<String> {
        let text = self.read_or_empty(path);
        let lines: Vec<_> = text
            .lines()
            .filter(|line| !line.trim().is_empty())
            .collect();
        let stamped = lines
            .windows(2)
            .filter(|pair| pair[1].starts_with("*Processed: "));
        stamped
            .filter_map(|pair| pair[0].strip_prefix("# "))
            .map(str::to_owned)
            .collect()
    }

    /// The run folders, oldest first.
    pub fn runs(&self) -> Vec<PathBuf> {
        let mut runs: Vec<_> = fs::read_dir(self.root.join("ideas/runs"))
            .into_iter()
            .flatten()
            .map(|run| run.unwrap().path())
            .collect();
        runs.sort();
        runs
    }

    /// A file that must exist in the newest run's folder.
    #[track_caller]
    pub fn run_file(&self, path: &str) -> String {
        self.read(self.runs().last().expect("there is a run").join(path))
    }

    /// Ticks the summary's first open box whose label starts with `label`, and types `typed` at the
    /// end of its line.
    #[track_caller]
    pub fn tick(&self, label: &str, typed: &str) {
        let summary = self.summary();
        let line = summary
            .lines()
            .find(|line| line.starts_with(&format!("- [ ] {label}")));
        let line = line.unwrap_or_else(|| panic!("no box starts with {label:?} in:\n{summary}"));
        self.write(
            "ideas/summary.md",
            summary.replacen(line, format!("- [x]{} {typed}", &line[5..]).trim_end(), 1),
        );
    }

    pub fn starts(&self) -> Vec<Start> {
        let parse = |line: &str| {
            let mut fields = line.rsplitn(3, '\t');
            let pid = fields.next()?.parse().ok()?;
            let attempt = fields.next()?.parse().ok()?;
            Some(Start {
                title: fields.next()?.to_owned(),
                attempt,
                pid,
            })
        };
        self.read_or_empty(self.trace.join("starts"))
            .lines()
            .filter_map(parse)
            .collect()
    }

    pub fn started(&self) -> Vec<String> {
        self.starts().into_iter().map(|start| start.title).collect()
    }

    /// What the worker read in its `number`-th call, from 0.
    pub fn input(&self, number: usize) -> String {
        self.read(
            self.trace
                .join(format!("input.{}", self.starts()[number].pid)),
        )
    }

    pub fn release(&self, name: &str) {
        fs::write(self.trace.join(name), "").unwrap();
    }

    /// A command in the project, with nothing of this machine's environment.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(&self.root)
            .stdin(Stdio::null())
            .env_clear();
        command.envs(
            [("PATH", "bin"), ("HOME", "home"), ("TMPDIR", "tmp")]
                .map(|(name, folder)| (name, self.base().join(folder))),
        );
        command
            .envs([
                ("TZ", "UTC"),
                ("LANG", "C.UTF-8"),
                ("GIT_CONFIG_NOSYSTEM", "1"),
            ])
            .envs(self.variables.iter().cloned());
        command
    }

    #[track_caller]
    pub fn git(&self, args: &[&str]) -> String {
        let output = self
            .command(self.base().join("bin/git"))
            .args(args)
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "git {args:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    pub fn commit(&self) {
        self.git(&["add", "-A"]);
        self.git(&["commit", "-q", "-m", "Set up"]);
    }

    /// In a process group of its own, as a shell would start it.
    pub fn spawn(&self, args: &[&str]) -> Spawned {
        let mut command = self.command(env!("CARGO_BIN_EXE_fbatch"));
        Spawned::start(command.args(args), self.base.path())
    }

    /// Runs fbatch to its end, and checks its exit status.
    #[track_caller]
    pub fn fbatch(&self, args: &[&str], status: i32) -> Done {
        let done = self.spawn(args).wait();
        assert_eq!(
            done.status,
            Some(status),
            "fbatch {args:?}\n{}{}",
            done.stdout,
            done.stderr
        );
        done
    }

    /// What a command prints with `--json`, whatever its exit status.
    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Value {
        let done = self.spawn(&[&["--json"], args].concat()).wait();
        serde_json::from_str(&done.stdout)
            .unwrap_or_else(|error| panic!("fbatch {args:?}: {error}: {done:?}"))
    }

    /// The processes that this scenario started: they alone have its `HOME`. Linux only.
    pub fn processes(&self) -> Vec<i32> {
        processes::with_home(&self.base().join("home"))
    }

    /// Kills every process at once. Their locks are free when this returns.
    pub fn power_cut(&self) {
        processes::kill_all(&self.base().join("home"));
    }
}

impl Drop for Scenario {
    fn drop(&mut self) {
        self.power_cut();
    }
}
