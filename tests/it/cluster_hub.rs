//! A NATS server of the test's own, and clones of the project that run `fbatch work` for it.

use std::fs;
use std::io::{self, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::sync::atomic::{AtomicU8, Ordering};

use serde_json::Value;

use crate::scenario::{Scenario, Spawned, until};

const CLIENT_PORT: u16 = 14222;
const MONITOR_PORT: u16 = 18222;

/// The arguments of a runner that leaves all work to other machines.
pub const RUN_REMOTELY: &[&str] = &["run", "-j", "0"];
/// A lease that does not run out, however loaded the machine is.
pub const LONG_LEASE: &str = "2m";

/// Put this first in a worker, for [`Hub::calls`]. It sets `$here` to the name of the worker's
/// machine, or to `project` on the coordinator.
pub const RECORD_MACHINE: &str = r#"here=${FBATCH_OUT#"${T%/*}/"}; here=${here%%/*}
echo "$here $FBATCH_TITLE" >> "$T/calls"
"#;

/// One of fbatch's streams on the server.
#[derive(Clone, Copy)]
pub enum Stream {
    Jobs,
    Records,
    Archives,
    Machines,
}

impl Stream {
    fn name_suffix(self) -> &'static str {
        match self {
            Self::Jobs => "_jobs",
            Self::Records => "_slips",
            Self::Archives => "_parcels",
            Self::Machines => "_machines",
        }
    }
}

/// One call of a worker.
#[derive(Debug, PartialEq)]
pub struct WorkerCall {
    pub machine: String,
    pub title: String,
}

/// The server, which is killed when this is dropped.
pub struct Hub<'a> {
    scenario: &'a Scenario,
    /// A loopback address that no other test has, so the server can come back on the same port.
    pub host: String,
    /// Further arguments for the server's next start.
    pub flags: Vec<String>,
    server: Option<Child>,
}

/// The path of a program on this machine, which a scenario's `PATH` lacks.
pub fn installed(name: &str) -> PathBuf {
    let path = std::env::var_os("PATH").unwrap();
    std::env::split_paths(&path)
        .chain(["/usr/sbin".into()])
        .map(|dir| dir.join(name))
        .find(|program| program.is_file())
        .unwrap_or_else(|| panic!("install {name}"))
}

impl<'a> Hub<'a> {
    /// A server that is not started yet.
    pub fn new(scenario: &'a Scenario) -> Self {
        static NEXT: AtomicU8 = AtomicU8::new(1);

        let [low, middle, high, _] = std::process::id().to_le_bytes();
        let number = NEXT.fetch_add(1, Ordering::SeqCst);
        Self {
            scenario,
            host: format!("127.{}.{low}.{number}", (middle ^ high) | 1),
            flags: Vec::new(),
            server: None,
        }
    }

    /// Starts a server, and adds it to the scenario's configuration.
    pub fn with_lease(scenario: &'a Scenario, lease: &str) -> Self {
        let mut hub = Self::new(scenario);
        hub.configure(&format!("lease = \"{lease}\""));
        hub.start();
        hub
    }

    /// Puts a `[cluster]` table with these further lines at the end of the configuration.
    pub fn configure(&self, lines: &str) {
        let config = self.scenario.read_or_empty("fbatch.toml");
        let other_tables = config.split("[cluster]").next().unwrap();
        let url = format!("nats://{}:{CLIENT_PORT}", self.host);
        self.scenario.write(
            "fbatch.toml",
            format!("{other_tables}[cluster]\nurl = \"{url}\"\n{lines}\n"),
        );

        if self.scenario.root.join(".git").exists() {
            self.scenario.commit();
        }
    }

    /// Gives the server a configuration file for its next start.
    pub fn use_server_config(&mut self, text: &str) {
        let file = self.scenario.base().join("nats.conf");
        fs::write(&file, text).unwrap();
        self.flags = vec!["-c".to_owned(), file.display().to_string()];
    }

    pub fn start(&mut self) {
        let log = self.scenario.base().join("nats.log");
        let server = self
            .scenario
            .command(installed("nats-server"))
            .args(["-js", "-a", &self.host])
            .args(["-p", &CLIENT_PORT.to_string()])
            .args(["-m", &MONITOR_PORT.to_string()])
            .arg("-sd")
            .arg(self.data_dir())
            .args(&self.flags)
            .stdout(Stdio::null())
            .stderr(fs::File::create(&log).unwrap())
            .spawn();
        self.server = Some(server.unwrap());

        until("the server to be ready", || {
            self.scenario
                .read_or_empty(&log)
                .contains("Server is ready")
        });
    }

    /// Kills the server, with no chance to clean up.
    pub fn kill(&mut self) {
        if let Some(mut server) = self.server.take() {
            server.kill().unwrap();
            server.wait().unwrap();
        }
    }

    /// Kills the server, and deletes its data.
    pub fn wipe(&mut self) {
        self.kill();
        fs::remove_dir_all(self.data_dir()).unwrap();
    }

    /// How many messages are in the stream.
    pub fn stored(&self, stream: Stream) -> u64 {
        self.stream_state(stream, "messages")
    }

    /// How many messages have ever been written to the stream.
    pub fn written(&self, stream: Stream) -> u64 {
        self.stream_state(stream, "last_seq")
    }

    /// Whether the server has nothing of any job.
    pub fn is_empty(&self) -> bool {
        let streams = [Stream::Records, Stream::Archives, Stream::Jobs];
        streams.into_iter().all(|stream| self.stored(stream) == 0)
    }

    /// The path of the machine's clone, which is made if it is missing.
    pub fn clone_for(&self, name: &str) -> String {
        let clone = self.scenario.base().join(name);
        if !clone.exists() {
            self.scenario
                .git(&["clone", "-q", ".", clone.to_str().unwrap()]);
        }
        clone.to_str().unwrap().to_owned()
    }

    /// Starts `fbatch work` in the machine's clone.
    pub fn spawn_machine(&self, name: &str, flags: &[&str]) -> Spawned {
        let clone = self.clone_for(name);
        let mut args = vec!["-C", &clone, "work", "--name", name];
        args.extend(flags);
        self.scenario.spawn(&args)
    }

    /// Starts a machine, and waits until the server knows of it.
    pub fn machine(&self, name: &str, flags: &[&str]) -> Spawned {
        let before = self.stored(Stream::Machines);
        let machine = self.spawn_machine(name, flags);
        until("the machine to announce itself", || {
            self.stored(Stream::Machines) > before
        });
        machine
    }

    /// Each call of a worker that starts with [`RECORD_MACHINE`].
    pub fn calls(&self) -> Vec<WorkerCall> {
        let calls = self
            .scenario
            .read_or_empty(self.scenario.trace.join("calls"));
        calls
            .lines()
            .filter_map(|line| line.split_once(' '))
            .map(|(machine, title)| WorkerCall {
                machine: machine.to_owned(),
                title: title.to_owned(),
            })
            .collect()
    }

    fn data_dir(&self) -> PathBuf {
        self.scenario.base().join("nats")
    }

    /// A number from the server's report on the stream. It is 0 until the stream exists.
    fn stream_state(&self, stream: Stream, field: &str) -> u64 {
        let mut socket = TcpStream::connect((&*self.host, MONITOR_PORT)).unwrap();
        socket
            .write_all(b"GET /jsz?streams=true HTTP/1.0\r\n\r\n")
            .unwrap();
        let response = io::read_to_string(socket).unwrap();
        let (_headers, body) = response.split_once("\r\n\r\n").unwrap();
        let report: Value = serde_json::from_str(body).unwrap();

        let streams = report["account_details"][0]["stream_detail"].as_array();
        streams
            .into_iter()
            .flatten()
            .find(|detail| {
                detail["name"]
                    .as_str()
                    .unwrap()
                    .ends_with(stream.name_suffix())
            })
            .map_or(0, |detail| detail["state"][field].as_u64().unwrap())
    }
}

impl Drop for Hub<'_> {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Whether a process exists and is not a zombie.
pub fn is_alive(pid: i32) -> bool {
    let Ok(stat) = fs::read_to_string(format!("/proc/{pid}/stat")) else {
        return false;
    };
    let (_name, fields) = stat.rsplit_once(") ").unwrap();
    !fields.starts_with('Z')
}

/// The state of each item, in the order of `fbatch status`.
pub fn states(scenario: &Scenario) -> Vec<String> {
    let status = scenario.json(&["status"]);
    let items = status["items"].as_array().unwrap();
    items
        .iter()
        .map(|item| item["state"].as_str().unwrap().to_owned())
        .collect()
}
