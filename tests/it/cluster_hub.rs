//! A NATS server of the test's own, on a loopback address of its own, and clones of the project that work for it.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::sync::atomic::{AtomicU8, Ordering};

use serde_json::Value;

use crate::scenario::{Scenario, Spawned, until};

const PORT: u16 = 14222;
const MONITOR: u16 = 18222;

/// Put this first in a worker: `$here` is the name of its machine, or `project` on the coordinator.
pub const HERE: &str = r#"here=${FBATCH_OUT#"${T%/*}/"}; here=${here%%/*}
echo "$here $FBATCH_TITLE" >> "$T/places"
"#;

pub struct Hub<'a> {
    scenario: &'a Scenario,
    /// No other test has this address, so the server can come back on the same port.
    pub host: String,
    pub flags: Vec<String>,
    server: Option<Child>,
}

/// A program of this machine, which a scenario's `PATH` lacks.
pub fn installed(name: &str) -> PathBuf {
    let path = std::env::var_os("PATH").unwrap();
    let mut places = std::env::split_paths(&path)
        .chain(["/usr/sbin".into()])
        .map(|folder| folder.join(name));
    places
        .find(|place| place.is_file())
        .unwrap_or_else(|| panic!("install {name}"))
}

impl<'a> Hub<'a> {
    /// Not started yet.
    pub fn new(scenario: &'a Scenario) -> Self {
        static NEXT: AtomicU8 = AtomicU8::new(1);
        let [low, middle, high, _] = std::process::id().to_le_bytes();
        let host = format!(
            "127.{}.{low}.{}",
            (middle ^ high) | 1,
            NEXT.fetch_add(1, Ordering::SeqCst)
        );
        Self {
            scenario,
            host,
            flags: Vec::new(),
            server: None,
        }
    }

    /// Started, and named in the configuration as it now stands.
    pub fn with_lease(scenario: &'a Scenario, lease: &str) -> Self {
        let mut hub = Self::new(scenario);
        hub.configure(&format!("lease = \"{lease}\""));
        hub.start();
        hub
    }

    /// Puts a `[cluster]` table with these further lines at the end of the configuration.
    pub fn configure(&self, lines: &str) {
        let old = self.scenario.read("fbatch.toml");
        let rest = old.split("[cluster]").next().unwrap();
        self.scenario.write(
            "fbatch.toml",
            format!(
                "{rest}[cluster]\nurl = \"nats://{}:{PORT}\"\n{lines}\n",
                self.host
            ),
        );
        if self.scenario.root.join(".git").exists() {
            self.scenario.commit();
        }
    }

    pub fn start(&mut self) {
        let log = self.scenario.base().join("nats.log");
        let store = self.scenario.base().join("nats");
        let mut command = self.scenario.command(installed("nats-server"));
        command
            .args([
                "-js",
                "-a",
                &self.host,
                "-p",
                &PORT.to_string(),
                "-m",
                &MONITOR.to_string(),
                "-sd",
            ])
            .arg(store);
        command
            .args(&self.flags)
            .stdout(Stdio::null())
            .stderr(fs::File::create(&log).unwrap());
        self.server = Some(command.spawn().unwrap());
        until("the server to be ready", || {
            self.scenario.read(&log).contains("Server is ready")
        });
    }

    /// With no chance to tidy up.
    pub fn kill(&mut self) {
        for mut server in self.server.take().into_iter() {
            server.kill().and_then(|()| server.wait()).unwrap();
        }
    }

    pub fn wipe(&mut self) {
        self.kill();
        fs::remove_dir_all(self.scenario.base().join("nats")).unwrap();
    }

    /// How many messages are in the streams whose names end like this.
    pub fn stored(&self, ending: &str) -> u64 {
        let mut socket = TcpStream::connect((&*self.host, MONITOR)).unwrap();
        let mut reply = String::new();
        socket
            .write_all(b"GET /jsz?streams=true HTTP/1.0\r\n\r\n")
            .unwrap();
        socket.read_to_string(&mut reply).unwrap();
        let report: Value = serde_json::from_str(reply.split_once("\r\n\r\n").unwrap().1).unwrap();
        let streams = report["account_details"][0]["stream_detail"]
            .as_array()
            .into_iter()
            .flatten();
        let chosen = streams.filter(|stream| stream["name"].as_str().unwrap().ends_with(ending));
        chosen
            .map(|stream| stream["state"]["messages"].as_u64().unwrap())
            .sum()
    }

    /// The machine's clone, which is made if it is missing.
    pub fn clone_for(&self, name: &str) -> String {
        let clone = self.scenario.base().join(name);
        if !clone.exists() {
            self.scenario
                .git(&["clone", "-q", ".", clone.to_str().unwrap()]);
        }
        clone.to_str().unwrap().to_owned()
    }

    pub fn spawn_machine(&self, name: &str, flags: &[&str]) -> Spawned {
        self.scenario.spawn(
            &[
                &["-C", &self.clone_for(name), "work", "--name", name],
                flags,
            ]
            .concat(),
        )
    }

    /// Returns when the server knows of it.
    pub fn machine(&self, name: &str, flags: &[&str]) -> Spawned {
        let before = self.stored("_machines");
        let machine = self.spawn_machine(name, flags);
        until("the machine to say that it is there", || {
            self.stored("_machines") > before
        });
        machine
    }

    /// Each call of a worker that starts with [`HERE`], as the machine and the title.
    pub fn places(&self) -> Vec<(String, String)> {
        let lines = self.scenario.read(self.scenario.trace.join("places"));
        lines
            .lines()
            .filter_map(|line| line.split_once(' '))
            .map(|(a, b)| (a.to_owned(), b.to_owned()))
            .collect()
    }
}

impl Drop for Hub<'_> {
    fn drop(&mut self) {
        self.kill();
    }
}

pub fn is_alive(pid: i32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat"))
        .is_ok_and(|stat| !stat.rsplit_once(") ").unwrap().1.starts_with('Z'))
}

/// The states that `status` gives, in its order.
pub fn states(scenario: &Scenario) -> Vec<String> {
    let status = scenario.json(&["status"]);
    status["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|item| item["state"].as_str().unwrap().to_owned())
        .collect()
}
