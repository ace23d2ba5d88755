//! `fbatch service`. Supervisors outlive their runner, so the service manager must end or restart the runner alone.

use std::path::Path;

use serde_json::json;

use super::{Context, ExitStatus};
use crate::base::error::{Error, IoContext, Result};
use crate::base::text;
use crate::model::project::Overrides;
use crate::process::program;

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

struct Service {
    /// Unique to the project's folder, and plain ASCII.
    name: String,
    program: String,
    root: String,
    path: String,
}

pub fn run(context: &Context, args: &Args) -> Result<ExitStatus> {
    let project = context.project()?.for_running(&Overrides::default())?;
    let own = std::env::current_exe()
        .and_then(|own| own.canonicalize())
        .context("find", Path::new("fbatch"))?;
    // A link on PATH still leads to fbatch after an upgrade; its target may not.
    let linked = program::find("fbatch", &[]).filter(|link| link.is_absolute());
    let own = linked
        .filter(|link| link.canonicalize().is_ok_and(|target| target == own))
        .unwrap_or(own);
    let root = writable(&project.root)?;
    let folder = text::slug(root.rsplit('/').next().unwrap_or_default())
        .replace(|c: char| !c.is_ascii(), "");
    let service = Service {
        name: format!("fbatch-{folder}-{}", &text::digest(&[&root])[..6]),
        program: writable(&own)?,
        path: writable(Path::new(&std::env::var_os("PATH").unwrap_or_default()))?,
        root,
    };
    let native = if cfg!(target_os = "macos") {
        Manager::Launchd
    } else {
        Manager::Systemd
    };
    let name = &service.name;
    let (content, file, start) = match args.manager.unwrap_or(native) {
        Manager::Systemd => (
            service.unit(),
            format!("~/.config/systemd/user/{name}.service"),
            format!("systemctl --user enable --now {name} && loginctl enable-linger"),
        ),
        Manager::Launchd => {
            let file = format!("~/Library/LaunchAgents/{name}.plist");
            let home = writable(&std::env::home_dir().unwrap_or_default())?;
            (
                service.plist(&home),
                file.clone(),
                format!("launchctl bootstrap gui/$(id -u) {file}"),
            )
        }
    };
    context
        .output
        .report(&json!({"file": file, "content": content}), || {
            content.clone()
        });
    tracing::info!("save this as {file}, then run: {start}");
    Ok(ExitStatus::Success)
}

fn writable(path: &Path) -> Result<String> {
    let text = path
        .to_str()
        .filter(|text| text::strip_control(text) == *text && !text.contains(char::is_control));
    let refusal =
        || format!("a service file cannot hold {path:?}; use a name of printable UTF-8 characters");
    text.map(str::to_owned)
        .ok_or_else(|| Error::Refused(refusal()))
}

impl Service {
    fn unit(&self) -> String {
        let quoted = |word: &str| {
            format!(
                "\"{}\"",
                word.replace('\\', "\\\\")
                    .replace('"', "\\\"")
                    .replace('%', "%%")
            )
        };
        let name = &self.name;
        let program = quoted(&self.program);
        let root = quoted(&self.root);
        let path = quoted(&format!("PATH={}", self.path));
        format!(
            "[Unit]
Description={name}
StartLimitIntervalSec=0

[Service]
# The colon keeps a $ in a path from being expanded.
ExecStart=:{program} -C {root} watch
Environment={path}
Restart=on-failure
RestartSec=5
# 1 and 3 tell of items after `fbatch stop`, and 2 of a configuration that a restart would not fix.
SuccessExitStatus=1 3
RestartPreventExitStatus=2
# Running attempts outlive a runner that crashes, and the next one collects them.
KillMode=process
OOMPolicy=continue

[Install]
WantedBy=default.target
"
        )
    }

    fn plist(&self, home: &str) -> String {
        let [name, program, root, path, home] =
            [&*self.name, &self.program, &self.root, &self.path, home].map(|text| {
                text.replace('&', "&amp;")
                    .replace('<', "&lt;")
                    .replace('>', "&gt;")
            });
        format!(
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
        )
    }
}
