//! Finds the lines of tables, in which pipes and the row of dashes are only markup.
//!
//! The parser's own tables would not do: they drop the cells that the header has no column for.

use std::ops::Range;

#[derive(Clone, Copy)]
pub enum Row {
    Cells,
    Delimiter,
}

/// The bytes of each row, in order.
pub struct TableRows(Vec<(Range<usize>, Row)>);

impl TableRows {
    pub fn find(markdown: &str) -> Self {
        let mut rows = Vec::new();
        let mut lines = markdown.split_inclusive('\n').peekable();
        let mut is_in_table = false;
        let mut start = 0;

        while let Some(line) = lines.next() {
            let is_header = lines.peek().is_some_and(|next| is_delimiter(next));
            is_in_table = line.contains('|') && (is_in_table || is_header);

            let bytes = start..start + line.len();
            start = bytes.end;
            if is_in_table && is_delimiter(line) {
                rows.push((bytes, Row::Delimiter));
            } else if is_in_table {
                rows.push((bytes, Row::Cells));
            }
        }
        Self(rows)
    }

    /// The kind of row that holds this byte.
    pub fn at(&self, offset: usize) -> Option<Row> {
        let index = self.0.partition_point(|(bytes, _)| bytes.end <= offset);
        let (bytes, row) = self.0.get(index)?;
        bytes.contains(&offset).then_some(*row)
    }
}

fn is_delimiter(line: &str) -> bool {
    let is_allowed = |c: char| c.is_whitespace() || matches!(c, '|' | '-' | ':' | '>');
    line.contains('|') && line.contains('-') && line.chars().all(is_allowed)
}
