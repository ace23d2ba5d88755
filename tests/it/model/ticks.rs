//! The boxes that the user ticks in the summary.

use super::{LEDGER, Model, SUMMARY};

const ACCEPT: &str = "- [ ] Accept";
const RETRY: &str = "- [ ] Retry";

impl Model<'_> {
    /// Ticks one Accept or Retry box, if the page has any.
    pub fn tick_any_box(&mut self) {
        let summary = self.s.summary_or_empty();
        let boxes: Vec<_> = summary
            .lines()
            .filter(|line| line.starts_with(ACCEPT) || line.starts_with(RETRY))
            .collect();
        if boxes.is_empty() {
            return;
        }

        let line = boxes[self.rng.below(boxes.len())];
        if line.starts_with(ACCEPT) {
            let branch = line.split('`').nth(1).unwrap();
            self.accepted.insert(branch.to_owned());
        } else {
            let title = self.title_to_retry(line);
            *self.allowed_runs.get_mut(&title).unwrap() += 1;
        }

        self.log.push(format!("tick {line}"));
        let ticked = line.replacen("[ ]", "[x]", 1);
        self.save_file(SUMMARY, &summary.replacen(line, &ticked, 1));
    }

    fn title_to_retry(&self, line: &str) -> String {
        let command = line.split('`').nth(1).unwrap();
        let id = command.strip_prefix("fbatch retry ").unwrap();

        let ledger = self.s.read(LEDGER);
        let before_title = format!(r#""key":"{id}","title":""#);
        let (_, rest) = ledger.split_once(&before_title).unwrap();
        rest.split(['"', ' ']).next().unwrap().to_owned()
    }
}
