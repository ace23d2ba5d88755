//! What a notification says. No text in it can mention anybody, hold a secret, or pass a service's size limit.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::sent_state::Told;
use crate::base::secrets::Secrets;
use crate::base::text;
use crate::model::config::Channel;
use crate::model::project::Project;
use crate::model::stored::State;
use crate::report::needs::{self, Need};
use crate::report::status::Progress;
use crate::report::summary::{self, SummaryContext};
use crate::report::{View, cost_and_time};

/// The most needs, and the most failures, that are named.
const NAMED: usize = 20;
const LINE: usize = 200;
const SLACK_LIMIT: usize = 3900;
const DISCORD_LIMIT: usize = 2000;
/// Discord's flag for "no link previews".
const SUPPRESS_EMBEDS: u32 = 4;

/// How things stand.
#[derive(Default)]
pub struct RunStatus {
    pub(super) run: Option<String>,
    /// When the run's work began, and when it last started or ended.
    pub(super) worked: Option<(Timestamp, Timestamp)>,
    pub(super) drained: bool,
    pub(super) headline: String,
    pub(super) progress: Progress,
    pub(super) cost_usd: f64,
    pub(super) needs: Vec<Need>,
    pub(super) failures: Vec<String>,
}

impl RunStatus {
    /// `view` must be live: work that only waits for a runner is not drained.
    pub fn new(view: &View, around: &SummaryContext) -> Self {
        let needs = needs::list(view, around);
        let history = view.context.history;
        let failures = view
            .in_state(State::Failed)
            .filter_map(|row| Some(format!("{}: {}", row.item.title, row.outcome()?.cause)));
        let uncollected = view
            .rows
            .iter()
            .any(|row| row.state.is_final() && history.unfinished(&row.item.key).is_some());
        Self {
            run: view.run.map(|run| run.id.clone()),
            worked: view.run.map(|run| (run.started, run.last_work)),
            drained: !view.is_busy() && !uncollected,
            headline: summary::headline(view, needs.len()),
            progress: Progress::of(
                view.rows
                    .iter()
                    .filter(|row| !row.is_being_edited())
                    .map(|row| row.state),
            ),
            cost_usd: cost_and_time::spend(view).usd().unwrap_or(0.0),
            failures: failures.take(NAMED).collect(),
            needs,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Occasion {
    Drained,
    NeedsYou,
    Morning,
}

/// What a command and a plain webhook get. Programs rely on these fields: add, and never change.
#[derive(Serialize)]
pub struct Message {
    event: Occasion,
    project: String,
    run_id: Option<String>,
    headline: String,
    progress: Progress,
    cost_usd: f64,
    needs_you: Vec<String>,
    failures: Vec<String>,
    summary: String,
    run_folder: Option<String>,
    /// All of it, for a person to read.
    text: String,
}

impl Message {
    pub fn new(project: &Project, tidings: &RunStatus, event: Occasion, told: &Told) -> Self {
        let secrets = Secrets::from_environment();
        let safe =
            |words: &str| disarmed(&text::truncate(&text::one_line(&secrets.mask(words)), LINE));
        let mut needs: Vec<_> = tidings.needs.iter().collect();
        needs.sort_by_key(|need| told.knows(&need.id));
        let needs_you: Vec<_> = needs
            .iter()
            .take(NAMED)
            .map(|need| safe(&need.text))
            .collect();
        let failures: Vec<_> = tidings
            .failures
            .iter()
            .map(|failure| safe(failure))
            .collect();
        let name = safe(
            &project
                .root
                .file_name()
                .unwrap_or_default()
                .to_string_lossy(),
        );
        let occasion = match event {
            Occasion::Drained => "nothing more can run",
            Occasion::NeedsYou => "something needs you",
            Occasion::Morning => "this morning",
        };
        let mut lines = vec![
            format!("fbatch in {name}: {occasion}"),
            tidings.headline.clone(),
        ];
        lines.extend(needs_you.iter().map(|need| format!("• {need}")));
        lines.extend(
            failures
                .iter()
                .filter(|_| event != Occasion::NeedsYou)
                .map(|failure| format!("• Failed: {failure}")),
        );
        lines.push(format!("See {}", safe(&project.summary_file())));
        Self {
            event,
            project: name,
            run_id: tidings.run.clone(),
            headline: tidings.headline.clone(),
            progress: tidings.progress,
            cost_usd: tidings.cost_usd,
            needs_you,
            failures,
            summary: project.summary_file(),
            run_folder: tidings.run.as_ref().map(|run| project.run_dir(run)),
            text: lines.join("\n"),
        }
    }

    pub fn body(&self, channel: Channel) -> Value {
        match channel {
            Channel::Command | Channel::Webhook => json!(self),
            Channel::Slack => {
                let escaped = self
                    .text
                    .replace('&', "&amp;")
                    .replace('<', "&lt;")
                    .replace('>', "&gt;");
                json!({"text": within(&escaped, SLACK_LIMIT), "mrkdwn": false, "unfurl_links": false, "unfurl_media": false})
            }
            Channel::Discord => {
                let escape = |c| {
                    "\\*_~`|[]"
                        .contains(c)
                        .then_some('\\')
                        .into_iter()
                        .chain([c])
                };
                let content = within(
                    &self.text.chars().flat_map(escape).collect::<String>(),
                    DISCORD_LIMIT,
                );
                json!({"content": content, "allowed_mentions": {"parse": []}, "flags": SUPPRESS_EMBEDS})
            }
        }
    }
}

/// Breaks `@name` and `<!channel>` with a space of no width, since a plain webhook or a command may feed a chat too.
fn disarmed(words: &str) -> String {
    words.replace('@', "@\u{200b}").replace("<!", "<\u{200b}!")
}

/// Drops whole lines from before the last, so that no escape is cut in two. It counts as the strictest service does.
fn within(text: &str, limit: usize) -> String {
    const GAP: &str = "…\n";
    let length = |text: &str| text.encode_utf16().count();
    let Some((head, last)) = text.rsplit_once('\n').filter(|_| length(text) > limit) else {
        return text.to_owned();
    };
    let mut used = length(GAP) + length(last);
    let fitting = head.lines().take_while(|line| {
        used += length(line) + 1;
        used <= limit
    });
    fitting.map(|line| format!("{line}\n")).collect::<String>() + GAP + last
}
