//! The text and JSON of a notification.
//!
//! No text in it can mention anybody in a chat, hold a secret, or pass a service's size limit.

use serde::Serialize;
use serde_json::{Value, json};

use super::queue_status::{MAX_LISTED, QueueStatus};
use super::sent_state::SentState;
use crate::base::secrets::Secrets;
use crate::base::text;
use crate::model::config::Channel;
use crate::model::project::Project;
use crate::report::json::status::Progress;

const MAX_LINE_CHARS: usize = 200;
/// These two are in UTF-16 code units, which is how the stricter service counts.
const MAX_SLACK_LENGTH: usize = 3900;
const MAX_DISCORD_LENGTH: usize = 2000;
/// Discord's flag for "no link previews".
const SUPPRESS_EMBEDS: u32 = 4;

/// Why a notification is sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Drained,
    NeedsYou,
    Morning,
}

impl Reason {
    fn describe(self) -> &'static str {
        match self {
            Self::Drained => "nothing more can run",
            Self::NeedsYou => "something needs you",
            Self::Morning => "this morning",
        }
    }
}

/// What a command or a plain webhook gets. Programs rely on its fields, so only add to them.
#[derive(Serialize)]
pub struct Message {
    event: Reason,
    project: String,
    run_id: Option<String>,
    headline: String,
    progress: Progress,
    cost_usd: f64,
    needs_you: Vec<String>,
    failures: Vec<String>,
    summary: String,
    run_folder: Option<String>,
    /// All of it, for the user to read.
    text: String,
}

impl Message {
    /// Needs that `sent` has not listed before come first.
    pub fn new(project: &Project, status: &QueueStatus, reason: Reason, sent: &SentState) -> Self {
        let secrets = Secrets::from_environment();
        let project_name = project.root.file_name().unwrap_or_default();

        let mut needs: Vec<_> = status.needs.iter().collect();
        needs.sort_by_key(|need| sent.has_listed(&need.id));
        needs.truncate(MAX_LISTED);

        let mut message = Self {
            event: reason,
            project: safe_line(&project_name.to_string_lossy(), &secrets),
            run_id: status.run.as_ref().map(|run| run.id.clone()),
            headline: status.headline.clone(),
            progress: status.progress,
            cost_usd: status.cost_usd,
            needs_you: needs
                .iter()
                .map(|need| safe_line(&need.text, &secrets))
                .collect(),
            failures: status
                .failures
                .iter()
                .map(|failure| safe_line(failure, &secrets))
                .collect(),
            summary: project.summary_file(),
            run_folder: status.run.as_ref().map(|run| project.run_dir(&run.id)),
            text: String::new(),
        };
        message.text = message.render_text(&secrets);
        message
    }

    /// The JSON to send, in the form that the channel expects.
    pub fn body(&self, channel: Channel) -> Value {
        match channel {
            Channel::Command | Channel::Webhook => json!(self),
            Channel::Slack => json!({
                "text": drop_lines_to_fit(&escape_for_slack(&self.text), MAX_SLACK_LENGTH),
                "mrkdwn": false,
                "unfurl_links": false,
                "unfurl_media": false,
            }),
            Channel::Discord => json!({
                "content": drop_lines_to_fit(&escape_for_discord(&self.text), MAX_DISCORD_LENGTH),
                "allowed_mentions": {"parse": []},
                "flags": SUPPRESS_EMBEDS,
            }),
        }
    }

    fn render_text(&self, secrets: &Secrets) -> String {
        let mut lines = vec![
            format!("fbatch in {}: {}", self.project, self.event.describe()),
            self.headline.clone(),
        ];

        for need in &self.needs_you {
            lines.push(format!("• {need}"));
        }
        if self.event != Reason::NeedsYou {
            for failure in &self.failures {
                lines.push(format!("• Failed: {failure}"));
            }
        }

        lines.push(format!("See {}", safe_line(&self.summary, secrets)));
        lines.join("\n")
    }
}

/// One short line without secrets or mentions.
fn safe_line(text: &str, secrets: &Secrets) -> String {
    let line = text::one_line(&secrets.mask(text));
    escape_mentions(&text::truncate(&line, MAX_LINE_CHARS))
}

/// Breaks `@name` and `<!channel>` with a zero-width space. Any channel may end in a chat.
fn escape_mentions(text: &str) -> String {
    text.replace('@', "@\u{200b}").replace("<!", "<\u{200b}!")
}

fn escape_for_slack(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}

fn escape_for_discord(text: &str) -> String {
    let mut escaped = String::new();
    for c in text.chars() {
        if "\\*_~`|[]".contains(c) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

/// Shortens `text` by dropping whole lines from before its last, so that no escape is cut in two.
fn drop_lines_to_fit(text: &str, max_length: usize) -> String {
    const GAP: &str = "…\n";

    if utf16_length(text) <= max_length {
        return text.to_owned();
    }
    let Some((head, last_line)) = text.rsplit_once('\n') else {
        return text.to_owned();
    };

    let mut kept = String::new();
    let mut length = utf16_length(GAP) + utf16_length(last_line);
    for line in head.lines() {
        length += utf16_length(line) + 1;
        if length > max_length {
            break;
        }
        kept.push_str(line);
        kept.push('\n');
    }
    format!("{kept}{GAP}{last_line}")
}

fn utf16_length(text: &str) -> usize {
    text.encode_utf16().count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_text_loses_whole_lines_and_keeps_its_last() {
        let text = "first\nsecond\nthird\nlast";

        assert_eq!(drop_lines_to_fit(text, text.len()), text);
        assert_eq!(drop_lines_to_fit(text, 18), "first\n…\nlast");
    }
}
