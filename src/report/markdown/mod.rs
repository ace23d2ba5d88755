//! Renders reports as markdown.
//!
//! Quotations and fenced blocks hold a worker's text. Everything else is what fbatch saw itself.

mod accept_all;
mod archive;
mod changes;
mod cost_and_time;
mod evidence;
mod facts;
mod job_report;
mod lessons;
mod needs;
mod overview;
mod results;
mod review;
mod revision;
mod summary;
mod writer;

pub use self::archive::{ArchiveEntry, archive_entry};
pub use self::job_report::{IterationOutput, Synthesis, files_report, iterations_report};
pub use self::lessons::lessons;
pub use self::revision::revision_section;
pub use self::summary::{Edition, strip_markers, summary};
pub(super) use self::summary::{SectionKind, SummaryPage};
pub(super) use self::writer::break_comments;
