//! Brings the user's files up to date with the ledger: archives, sources, pages and commits.
//!
//! [`Publisher`] is the way in. Files are changed only through [`LockedRecords`], which holds the
//! records lock. Commits, pruning and closing worktrees may be slow, so they run without it.
//!
//! Every step works out what is left to do and is safe to repeat, so any process can take over
//! after a crash.

mod archive_file;
mod archive_guard;
mod archive_journal;
mod archiver;
pub mod attachments;
mod commit;
mod commit_request;
mod conflict_copies;
mod generated_lines;
mod job_dir;
pub mod job_pages;
mod left_operation;
mod locked_records;
mod page_writer;
mod prune;
mod publisher;
mod revision_links;
mod rollover;
mod summary_file;
mod survey;
#[cfg(test)]
mod tests;
mod worktrees;

pub use self::commit::{CommitMode, commit_results, is_commit_pending, run_git_maintenance};
pub use self::conflict_copies::conflict_copies;
pub use self::locked_records::LockedRecords;
pub use self::page_writer::PageInputs;
pub use self::prune::prune;
pub use self::publisher::Publisher;
pub use self::summary_file::{read_summary, summary_context};
pub use self::survey::patches::PatchReader;
pub use self::survey::{last_survey, survey_branches};
pub use self::worktrees::{
    close_finished_worktrees, remove_idle_checkouts, remove_unwanted_checkouts,
};
