//! `fbatch service`.
//!
//! Supervisors outlive their runner, so the service manager must end or restart the runner alone.

use std::env;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::{Context, ExitStatus};
use crate::base::error::{Error, IoContext, Result};
use crate::base::{paths, text};
use crate::model::project::Project;
use crate::process::program;
use crate::project::{self, Overrides};

/// Print a service file that keeps `fbatch watch` running here, with the present PATH
#[derive(clap::Args)]
pub struct Args {
    /// The service manager; launchd on macOS and systemd elsewhere if left out
    manager: Option<Manager>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Manager {
    Systemd,
    Launchd,
}

impl Manager {
    fn native() -> Self {
        if cfg!(target_os = "macos") {
            Self::Launchd
        } else {
            Self::Systemd
        }
    }
}

/// A service's definition, and how to install it.
struct ServiceFile {
    path: String,
    content: String,
    start_command: String,
}

pub fn run(context: &Context, args: &Args) -> Result<ExitStatus> {
    let service = ServiceSpec::new(&project::for_running(
        context.project()?,
        &Overrides::default(),
    )?)?;
    let ServiceFile {
        path,
        content,
        start_command,
    } = match args.manager.unwrap_or_else(Manager::native) {
        Manager::Systemd => service.for_systemd(),
        Manager::Launchd => service.for_launchd()?,
    };

    context
        .output
        .report(&json!({"file": path, "content": content}), || content);
    tracing::info!("save this as {path}, then run: {start_command}");
    Ok(ExitStatus::Success)
}

/// What any service manager needs to know.
struct ServiceSpec {
    /// Unique to the project's directory, and plain ASCII.
    name: String,
    program: String,
    root: String,
    search_path: String,
}

impl ServiceSpec {
    fn new(project: &Project) -> Result<Self> {
        let root = printable(&project.root)?;
        let slug = text::slug(paths::file_name(&root)).replace(|c: char| !c.is_ascii(), "");

        Ok(Self {
            name: format!("fbatch-{slug}-{:.6}", text::digest(&[&root])),
            program: printable(&own_program()?)?,
            search_path: printable(Path::new(&env::var_os("PATH").unwrap_or_default()))?,
            root,
        })
    }

    fn for_systemd(&self) -> ServiceFile {
        let name = &self.name;
        let program = systemd_quote(&self.program);
        let root = systemd_quote(&self.root);
        let path = systemd_quote(&format!("PATH={}", self.search_path));
        let content = format!(
            "[Unit]
Description={name}
StartLimitIntervalSec=0

[Service]
# The colon keeps a $ in a path from being expanded.
ExecStart=:{program} -C {root} watch
Environment={path}
Restart=on-failure
RestartSec=5
# After `fbatch stop`, 1 and 3 describe the items. 2 is a bad configuration, which no restart fixes.
SuccessExitStatus=1 3
RestartPreventExitStatus=2
# Running attempts outlive a runner that crashes, and the next one collects them.
KillMode=process
OOMPolicy=continue

[Install]
WantedBy=default.target
"
        );

        ServiceFile {
            path: format!("~/.config/systemd/user/{name}.service"),
            content,
            start_command: format!(
                "systemctl --user enable --now {name} && loginctl enable-linger"
            ),
        }
    }

    fn for_launchd(&self) -> Result<ServiceFile> {
        let name = &self.name;
        let program = xml_escape(&self.program);
        let root = xml_escape(&self.root);
        let path = xml_escape(&self.search_path);
        let home = xml_escape(&printable(&env::home_dir().unwrap_or_default())?);
        let content = format!(
            r#"<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<plist version="1.0">
<dict>
  <key>Label</key><string>{name}</string>
  <key>ProgramArguments</key>
  <array><string>{program}</string><string>-C</string><string>{root}</string><string>watch</string></array>
  <key>EnvironmentVariables</key><dict><key>PATH</key><string>{path}</string></dict>
  <key>StandardErrorPath</key><string>{home}/Library/Logs/{name}.log</string>
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
  <key>ExitTimeOut</key><integer>90</integer>
  <!-- Running attempts outlive a runner that crashes, and the next one collects them. -->
  <key>AbandonProcessGroup</key><true/>
</dict>
</plist>
"#
        );

        let file = format!("~/Library/LaunchAgents/{name}.plist");
        Ok(ServiceFile {
            start_command: format!("launchctl bootstrap gui/$(id -u) {file}"),
            path: file,
            content,
        })
    }
}

/// The path by which a service should start fbatch.
fn own_program() -> Result<PathBuf> {
    let own = env::current_exe()
        .and_then(|path| path.canonicalize())
        .context("find", Path::new("fbatch"))?;

    // A link on PATH still leads to fbatch after an upgrade. Its target may not.
    match program::find("fbatch", &[]) {
        Some(link)
            if link.is_absolute() && link.canonicalize().is_ok_and(|target| target == own) =>
        {
            Ok(link)
        }
        _ => Ok(own),
    }
}

/// The path as text, if a service file can hold it.
fn printable(path: &Path) -> Result<String> {
    match path.to_str() {
        Some(name) if text::strip_control(name) == name && !name.contains(char::is_control) => {
            Ok(name.to_owned())
        }
        _ => Err(Error::Refused(format!(
            "a service file cannot hold {path:?}; use a name of printable UTF-8 characters"
        ))),
    }
}

fn systemd_quote(value: &str) -> String {
    let escaped = value
        .replace('\\', "\\\\")
        .replace('"', "\\\"")
        .replace('%', "%%");
    format!("\"{escaped}\"")
}

fn xml_escape(value: &str) -> String {
    value
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}
