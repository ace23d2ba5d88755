//! `fbatch summary`.

use std::path::Path;
use std::process::Command;
use std::{env, io};

use serde_json::json;

use super::{Context, ExitStatus};
use crate::base::error::{Error, Result};
use crate::ops;
use crate::project::snapshot::Snapshot;

const SYSTEM_OPENER: &str = if cfg!(target_os = "macos") {
    "open"
} else {
    "xdg-open"
};

/// Print the current summary
#[derive(clap::Args)]
pub struct Args {
    /// As one self-contained web page, with the timeline, outputs and diffs
    #[arg(long)]
    html: bool,
    /// Show that page in a browser
    #[arg(long)]
    open: bool,
}

pub fn run(context: &Context, args: &Args) -> Result<ExitStatus> {
    let snapshot = Snapshot::take(context.active_project()?)?;
    let summary_file = snapshot.project.summary_file();
    let output = context.output;

    if args.open {
        let path = ops::save_summary_html(&snapshot)?;
        output.report(&json!({"path": path.to_string_lossy()}), || {
            path.display().to_string()
        });
        open_in_browser(&path)?;
    } else if args.html {
        let html = ops::summary_html(&snapshot)?;
        output.report(&json!({"path": summary_file, "html": html}), || html);
    } else {
        let markdown = ops::summary_markdown(&snapshot)?;
        output.report(&json!({"path": summary_file, "markdown": markdown}), || {
            markdown
        });
    }
    Ok(ExitStatus::Success)
}

/// Shows a page with `$BROWSER`, which may have arguments, or else with the system's opener.
///
/// The browser may be a text one, so it keeps the terminal and is waited for without a timeout.
fn open_in_browser(page: &Path) -> Result<()> {
    let argv = env::var("BROWSER")
        .ok()
        .and_then(|command| shlex::split(&command))
        .unwrap_or_default();
    let program = argv.first().map_or(SYSTEM_OPENER, String::as_str);

    let status = Command::new(program)
        .args(argv.iter().skip(1))
        .arg(page)
        .stdout(io::stderr())
        .status();
    let cause = match status {
        Ok(status) if status.success() => return Ok(()),
        Ok(status) => status.to_string(),
        Err(error) => error.to_string(),
    };
    Err(Error::Refused(format!(
        "`{program}` did not show the page ({cause}); set BROWSER, or open {}",
        page.display()
    )))
}
