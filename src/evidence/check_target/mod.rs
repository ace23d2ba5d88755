//! The ways in which a check in a worktree can test the user's checkout, and how to tell of each.
//!
//! [`paths`] finds paths in text, and [`commands`] and [`python`] judge the commands of a check.

pub mod commands;
pub mod paths;
pub mod python;

use std::path::{Path, PathBuf};

use crate::base::text::{self, code_span};
use crate::model::stored::{Evidence, EvidenceKind};

/// How many causes one result names. The rest usually have the same fix.
const MAX_WARNINGS: usize = 3;

/// Something that ties a check to other code than the branch's. A path is relative to the top of
/// the checkout, unless it lies outside.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Leak {
    /// An install in the worktree has changed a Python environment outside it.
    RepointedInstall { environment: PathBuf },
    /// The check starts Python with `option`, so that an editable install cannot be redirected.
    EditableInstall { option: String, source: PathBuf },
    /// An installed copy of a module is not what the branch has.
    InstalledCopy { environment: PathBuf, file: PathBuf },
    /// Python loaded an extension that was built in the checkout, from other sources.
    BuiltExtension(PathBuf),
    /// Python loaded a module that the user has not committed.
    UncommittedModule(PathBuf),
    /// The check runs a program that only the checkout has.
    Program(PathBuf),
    /// A script, or a relative argument, names a path in the checkout.
    NamedPath { named_in: String, path: PathBuf },
    /// A search path leads to a directory that only the checkout has.
    SearchPath { variable: String, path: PathBuf },
    /// A symbolic link leads into the checkout.
    Link { link: PathBuf, target: PathBuf },
    /// A tool searches upwards for this file, and finds the checkout's.
    ParentFile(PathBuf),
    /// Cargo is told to build in a directory that other checkouts use too.
    SharedBuildDir(PathBuf),
    /// The search failed with this error.
    Unknown(String),
}

impl Leak {
    fn message(&self) -> String {
        match self {
            Self::RepointedInstall { environment } => format!(
                "your Python environment {} now holds the project from a worktree, so install it \
                 there again, and let `setup` make a virtualenv of its own",
                span(environment)
            ),
            Self::EditableInstall { option, source } => format!(
                "with {}, Python can import {} from your checkout, so drop that or let `setup` \
                 make a virtualenv",
                code_span(option),
                span(source)
            ),
            Self::InstalledCopy { environment, file } => format!(
                "{} holds another version of {} than the branch, so install the project with \
                 `pip install -e`",
                span(environment),
                span(file)
            ),
            Self::BuiltExtension(path) => format!(
                "the check loaded {}, which was built in your checkout, so build it in the check",
                span(path)
            ),
            Self::UncommittedModule(path) => format!(
                "the check imported {}, which only your checkout has, so commit it or add it to \
                 `copy`",
                span(path)
            ),
            Self::Program(path) => format!(
                "the check runs {} from your checkout and may test the code there, so commit it, \
                 add it to `copy` or build it in the check",
                span(path)
            ),
            Self::NamedPath { named_in, path } => format!(
                "{} names {} in your checkout, so use a path inside the worktree",
                code_span(named_in),
                span(path)
            ),
            Self::SearchPath { variable, path } => format!(
                "{} leads to {}, which only your checkout has, so build it in the check or add it \
                 to `copy`",
                code_span(variable),
                span(path)
            ),
            Self::Link { link, target } => format!(
                "the link {} leads to {} in your checkout, so let `setup` make it anew in the \
                 worktree",
                span(link),
                span(target)
            ),
            Self::ParentFile(path) => format!(
                "the branch lacks {}, so the check finds that of your checkout until you commit \
                 it or move the worktrees out of the project",
                span(path)
            ),
            Self::SharedBuildDir(path) => format!(
                "Cargo builds in {}, where it can reuse the build of another checkout, so take \
                 that directory out of the check",
                span(path)
            ),
            Self::Unknown(error) => format!(
                "fbatch cannot tell whether the check tested the branch: {}",
                text::one_line(error)
            ),
        }
    }
}

/// Warns of the first few leaks, and of only one of each kind.
pub fn warnings(mut leaks: Vec<Leak>) -> Vec<Evidence> {
    leaks.sort();
    leaks.dedup_by_key(|leak| std::mem::discriminant(leak));

    leaks
        .iter()
        .take(MAX_WARNINGS)
        .map(|leak| Evidence::warning(EvidenceKind::CheckTarget, leak.message()))
        .collect()
}

fn span(path: &Path) -> String {
    if path.as_os_str().is_empty() {
        return code_span(".");
    }
    code_span(&path.to_string_lossy())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_leak_is_told_once_and_holds_the_merge() {
        let leaks = vec![
            Leak::Program("b.sh".into()),
            Leak::ParentFile("Cargo.toml".into()),
            Leak::Program("a.sh".into()),
        ];

        let warnings = warnings(leaks);

        assert_eq!(warnings.len(), 2);
        assert!(warnings[0].message.contains("`a.sh`"));
        assert!(warnings.iter().all(Evidence::holds_merge));
    }
}
