//! The top of the summary: the table of items, and the `Accept all` box.

use unicode_width::UnicodeWidthStr;

use super::summary::FAILED_ANCHOR;
use super::writer::{Writer, escape};
use super::{changes, evidence};
use crate::base::text;
use crate::model::history::Job;
use crate::report::summary::{ItemStatus, Need, OverviewRow, Summary};
use crate::report::{Spend, View};
use crate::schedule::budget::dollars;

const HEADER: [&str; 5] = ["Item", "State", "Evidence", "Size", "Cost"];
/// Titles are cut so that a row is no wider than this in an editor.
const MAX_ROW_COLUMNS: usize = 120;
const MIN_TITLE_COLUMNS: usize = 24;
/// The bars and the spaces around the cells of a row.
const BORDER_COLUMNS: usize = 3 * HEADER.len() + 1;

type Cells = [String; HEADER.len()];

/// Names the needs that have no row, which a long table would push off the screen.
pub fn write_other_needs(out: &mut Writer, summary: &Summary) {
    let mut kinds: Vec<_> = summary.needs.iter().filter_map(kind_without_row).collect();
    kinds.dedup();
    if !summary.tick_warnings.is_empty() {
        kinds.insert(0, "unclear ticks");
    }

    if !kinds.is_empty() && !summary.overview.rows.is_empty() {
        out.block(&format!("**Also under Needs you:** {}.", kinds.join(", ")));
    }
}

fn kind_without_row(need: &Need) -> Option<&'static str> {
    match need {
        Need::WorkerPaused { .. } => Some("a worker to fix"),
        Need::BudgetSpent { .. } => Some("the budget"),
        Need::DesignReview { .. } => Some("a design"),
        Need::Diagnostics { .. } => Some("a problem in your files"),
        Need::ConflictCopy { .. } => Some("an edit that was set aside"),
        Need::Error { .. } => Some("an error"),
        Need::NotCommitted { .. } => Some("a commit that failed"),
        Need::Question { .. } | Need::Review(_) | Need::Reappeared { .. } => None,
    }
}

pub fn write_table(out: &mut Writer, summary: &Summary) {
    let overview = &summary.overview;
    if overview.rows.is_empty() {
        return;
    }

    let mut table = vec![HEADER.map(str::to_owned)];
    table.extend(overview.rows.iter().map(|row| cells(row, summary)));

    let other_columns: usize = column_widths(&table)[1..].iter().sum();
    let room = MAX_ROW_COLUMNS.saturating_sub(other_columns + BORDER_COLUMNS);
    for (cells, row) in table[1..].iter_mut().zip(&overview.rows) {
        cells[0] = title_cell(&row.item.title, room.max(MIN_TITLE_COLUMNS));
    }

    let widths = column_widths(&table);
    table.insert(1, widths.map(|width| "-".repeat(width)));
    out.end_block();
    for cells in &table {
        out.line(&padded_row(cells, &widths));
    }
    out.end_block();

    let omitted: Vec<_> = overview
        .omitted
        .iter()
        .map(|(status, count)| format!("{count} {}", status_label(*status, summary.view)))
        .collect();
    if !omitted.is_empty() {
        out.block(&format!("Not in the table: {}.", omitted.join(", ")));
    }
}

/// A row's cells. That of the title is left empty, until it is known how much room there is.
fn cells(row: &OverviewRow, summary: &Summary) -> Cells {
    let status = status_label(row.status, summary.view);
    let finished = row.job.filter(|job| job.end.is_some());
    [
        String::new(),
        status,
        finished
            .map(|job| evidence::table_cell(job, summary))
            .unwrap_or_default(),
        finished
            .map(|job| changes::size_cell(job, summary))
            .unwrap_or_default(),
        row.job.map(cost_cell).unwrap_or_default(),
    ]
}

fn status_label(status: ItemStatus, view: &View) -> String {
    let label = match status {
        ItemStatus::Failed => return format!("[failed](#{FAILED_ANCHOR})"),
        ItemStatus::Paused(Some(until)) => {
            return format!("paused until {}", view.local_time(until));
        }
        ItemStatus::Paused(None) => "paused",
        ItemStatus::Question => "question",
        ItemStatus::LookAt => "look at",
        ItemStatus::CameBack => "came back",
        ItemStatus::PartialWork => "partial work",
        ItemStatus::Conflicts => "conflicts",
        ItemStatus::Review => "review",
        ItemStatus::Ready => "ready",
        ItemStatus::Running => "running",
        ItemStatus::Revising => "revising",
        ItemStatus::Updating => "updating",
        ItemStatus::Blocked => "blocked",
        ItemStatus::ToRevise => "to be revised",
        ItemStatus::ToUpdate => "to be updated",
        ItemStatus::Queued => "queued",
        ItemStatus::Cancelled => "cancelled",
        ItemStatus::Completed => "completed",
        ItemStatus::Decided(state) => return state.to_string(),
        ItemStatus::Skipped => "skipped",
    };
    label.to_owned()
}

fn cost_cell(job: &Job) -> String {
    let spend = Spend::of(job.attempts());
    match spend.usd() {
        Some(usd) if spend.attempts_of_unknown_cost > 0 => format!("over {}", dollars(usd)),
        Some(usd) if spend.estimated.is_some() => format!("{} est.", dollars(usd)),
        Some(usd) => dollars(usd),
        None if spend.attempts_of_unknown_cost > 0 => "unknown".to_owned(),
        None => String::new(),
    }
}

/// As much of a title as fits in `columns` once it is escaped.
fn title_cell(title: &str, columns: usize) -> String {
    let title = text::one_line(&text::truncate(title, 2 * columns));
    let cell = |columns| {
        let shortened = text::truncate_width(&title, columns);
        // A bar ends a cell even in a code span.
        if shortened.contains('|') {
            text::escape_markdown(&shortened)
        } else {
            escape(&shortened)
        }
    };

    (1..=columns)
        .rev()
        .map(cell)
        .find(|cell| cell.width() <= columns)
        .unwrap_or_default()
}

fn column_widths(table: &[Cells]) -> [usize; HEADER.len()] {
    std::array::from_fn(|column| {
        let widths = table.iter().map(|cells| cells[column].width());
        widths.max().unwrap_or(0)
    })
}

/// Pads the cells, so that the table can be read where it is not rendered.
fn padded_row(cells: &Cells, widths: &[usize]) -> String {
    let mut row = "|".to_owned();
    for (cell, width) in cells.iter().zip(widths) {
        row += &format!(" {cell}{} |", " ".repeat(width - cell.width()));
    }
    row
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_title_fits_its_column_with_its_escapes() {
        assert_eq!(title_cell("Fix `a` now", 11), "Fix `a` now");
        assert_eq!(title_cell("[a][b][c]", 10), r"\[a\]\[b…");
        assert_eq!(title_cell("潮汐表を直す", 7), "潮汐表…");
    }

    #[test]
    fn a_bar_in_a_title_is_escaped_even_in_code() {
        assert_eq!(title_cell("Run `a | b`", 30), r"Run \`a \| b\`");
    }
}
