//! Draws a timeline's tracks as SVG.

use std::collections::BTreeSet;
use std::ops::Range;

use unicode_width::UnicodeWidthStr;

use super::axis::{AxisTick, COLUMNS, TimeAxis};
use super::{Bar, BarKind, Track};
use crate::base::{text, time};
use crate::report::html::escape;

// Sizes in pixels.
const LEFT_MARGIN: usize = 72;
const RIGHT_MARGIN: usize = 28;
const TOP_MARGIN: usize = 30;
const LEGEND_HEIGHT: usize = 34;
const WIDTH: usize = LEFT_MARGIN + COLUMNS + RIGHT_MARGIN;
const ROW_HEIGHT: usize = 28;
const BAR_HEIGHT: usize = 22;
/// A narrower bar has no name, and joins its neighbours.
const MIN_NAMED_BAR_WIDTH: usize = 12;
/// A guess at the width of one letter.
const LETTER_WIDTH: usize = 7;

// With more tracks than these, several share a row.
const MAX_SLOT_ROWS: usize = 12;
const MAX_WAIT_ROWS: usize = 3;

const MAX_NAME_CHARS: usize = 80;
/// A name that must be cut to fewer letters than this is left out.
const MIN_CUT_NAME_LETTERS: usize = 4;

/// The picture paints its own background, so it stays legible where a page's theme is not the
/// system's. On a phone, the names go and the labels of the axes grow.
const STYLE: &str = "\
    .tl{--ground:#fff;--ink:#424a53;--rule:#d8dee4;font:12px system-ui,sans-serif}\
    @media(prefers-color-scheme:dark){.tl{--ground:#0d1117;--ink:#b1bac4;--rule:#30363d}}\
    .tl .ground{fill:var(--ground)}\
    .tl .rule{stroke:var(--rule)}\
    .tl text{fill:var(--ink)}\
    .tl .name{fill:#fff}\
    @media(max-width:520px){.tl{font-size:18px}.tl .name{display:none}}";

pub(super) fn colour(kind: BarKind) -> &'static str {
    match kind {
        BarKind::Succeeded => "#1f6fd0",
        BarKind::Running => "#1a7f4b",
        BarKind::Stopped => "#6e7781",
        BarKind::Waited => "#9a6700",
        BarKind::Asked => "#8a4fd3",
        BarKind::Failed => "#d1242f",
    }
}

/// One row of the picture.
struct PlotRow<'a> {
    label: String,
    tracks: &'a [Track<'a>],
}

/// Draws the attempts in `slots` above the waits in `waits`.
pub fn draw(axis: &TimeAxis, slots: &[Track], waits: &[Track]) -> String {
    let rows = plot_rows(slots, waits);
    let bottom = TOP_MARGIN + rows.len() * ROW_HEIGHT;

    let mut svg = header(slots, bottom + LEGEND_HEIGHT);
    for tick in axis.ticks() {
        svg += &grid_line(&tick, bottom);
    }
    for (index, row) in rows.iter().enumerate() {
        svg += &draw_row(row, axis, TOP_MARGIN + index * ROW_HEIGHT);
    }

    let kinds = slots.iter().chain(waits).flatten().map(|bar| bar.kind);
    svg += &legend(&kinds.collect(), bottom);
    svg + "</svg>\n"
}

fn plot_rows<'a>(slots: &'a [Track<'a>], waits: &'a [Track<'a>]) -> Vec<PlotRow<'a>> {
    let mut rows = Vec::new();

    let slots_per_row = slots.len().div_ceil(MAX_SLOT_ROWS).max(1);
    for (index, tracks) in slots.chunks(slots_per_row).enumerate() {
        let first = index * slots_per_row + 1;
        let label = match tracks.len() {
            1 => format!("slot {first}"),
            count => format!("{first}–{}", first + count - 1),
        };
        rows.push(PlotRow { label, tracks });
    }

    let waits_per_row = waits.len().div_ceil(MAX_WAIT_ROWS).max(1);
    for tracks in waits.chunks(waits_per_row) {
        rows.push(PlotRow {
            label: "waits".to_owned(),
            tracks,
        });
    }
    rows
}

fn header(slots: &[Track], height: usize) -> String {
    let attempts = text::pluralize(slots.iter().map(Vec::len).sum(), "attempt");
    let slots = text::pluralize(slots.len(), "slot");
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" class=\"tl\" width=\"{WIDTH}\" \
         height=\"{height}\" viewBox=\"0 0 {WIDTH} {height}\" role=\"img\" \
         aria-label=\"Timeline: {attempts} in {slots}\">\n\
         <style>{STYLE}</style>\n\
         <rect class=\"ground\" fill=\"#fff\" width=\"{WIDTH}\" height=\"{height}\" rx=\"6\"/>\n"
    )
}

fn grid_line(tick: &AxisTick, bottom: usize) -> String {
    let x = LEFT_MARGIN + tick.column;
    let top = TOP_MARGIN - 6;
    let label = &tick.label;
    format!(
        "<path class=\"rule\" d=\"M{x} {top}V{bottom}\"/>\
         <text x=\"{x}\" y=\"18\" text-anchor=\"middle\">{label}</text>\n"
    )
}

fn draw_row(row: &PlotRow, axis: &TimeAxis, y: usize) -> String {
    let mut svg = format!(
        "<text x=\"{}\" y=\"{}\" text-anchor=\"end\">{}</text>\n",
        LEFT_MARGIN - 8,
        y + 15,
        row.label
    );

    // Bars that are too narrow for a name, or that share the row, are merged column by column.
    let mut merged = [None; COLUMNS];
    for bar in row.tracks.iter().flatten() {
        let columns = axis.columns(bar.start, bar.end);
        if columns.len() >= MIN_NAMED_BAR_WIDTH && row.tracks.len() == 1 {
            svg += &named_bar(bar, columns, y);
        } else {
            for kind in &mut merged[columns] {
                *kind = Some(bar.kind).max(*kind);
            }
        }
    }
    svg + &merged_bars(&merged, y)
}

fn named_bar(bar: &Bar, columns: Range<usize>, y: usize) -> String {
    let x = LEFT_MARGIN + columns.start;
    let width = columns.len() - 1;
    let colour = colour(bar.kind);
    let name = text::truncate(&text::one_line(bar.name), MAX_NAME_CHARS);

    let mut tooltip = format!("{}: {}", escape(&name), bar.kind.label());
    if bar.kind != BarKind::Running {
        tooltip += ", ";
        tooltip += &time::format_duration(time::between(bar.start, bar.end));
    }
    let mut svg = format!(
        "<g><title>{tooltip}</title>\
         <rect x=\"{x}\" y=\"{y}\" width=\"{width}\" height=\"{BAR_HEIGHT}\" rx=\"3\" \
         fill=\"{colour}\"/>"
    );

    let full_label = format!("{}{name}", bar.kind.sign());
    let label = text::truncate_width(&full_label, (width - 8) / LETTER_WIDTH);
    if label == full_label || label.width() >= MIN_CUT_NAME_LETTERS {
        // The inner picture cuts off what does not fit after all.
        svg += &format!(
            "<svg x=\"{x}\" y=\"{y}\" width=\"{}\" height=\"{BAR_HEIGHT}\">\
             <text class=\"name\" x=\"5\" y=\"15\">{}</text></svg>",
            width - 2,
            escape(&label)
        );
    }
    svg + "</g>\n"
}

/// Draws one shape for each stretch of columns of the same kind.
fn merged_bars(columns: &[Option<BarKind>], y: usize) -> String {
    let mut svg = String::new();
    let mut x = LEFT_MARGIN;

    for stretch in columns.chunk_by(|a, b| a == b) {
        let width = stretch.len();
        if let Some(kind) = stretch[0] {
            let colour = colour(kind);
            svg += &format!("<path d=\"M{x} {y}h{width}v{BAR_HEIGHT}H{x}\" fill=\"{colour}\"/>\n");
        }
        x += width;
    }
    svg
}

fn legend(kinds: &BTreeSet<BarKind>, bottom: usize) -> String {
    let mut svg = format!("<text y=\"{}\">", bottom + 22);
    for kind in kinds {
        svg += &format!(
            "<tspan dx=\"14\" fill=\"{}\">■</tspan> {}",
            colour(*kind),
            kind.label()
        );
    }
    svg + "</text>\n"
}
