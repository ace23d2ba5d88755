//! The boxes that the user ticks in the summary.

use super::{Model, SUMMARY};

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
        } else if let Some(runs) = self.allowed_runs.get_mut(title_above(&summary, line)) {
            *runs += 1;
        }

        self.log.push(format!("tick {line}"));
        let ticked = line.replacen("[ ]", "[x]", 1);
        self.save_file(SUMMARY, &summary.replacen(line, &ticked, 1));
    }
}

/// The last word of the heading that a box is under.
fn title_above<'a>(summary: &'a str, line: &str) -> &'a str {
    let (above, _) = summary.split_once(line).unwrap();
    let heading = above.lines().rfind(|line| line.starts_with('#')).unwrap();
    heading.rsplit(' ').next().unwrap()
}
