//! Says where the work is that a branch could not hold.

pub mod origin;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use self::origin::FileOrigin;
use crate::base::text;
use crate::model::layout::LEFT_OUT;
use crate::model::stored::{Evidence, EvidenceKind};

const MAX_LISTED: usize = 5;

/// What was kept from a worktree. The names are those in the directory of kept files.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct KeptWork {
    /// The worker's files. Each ignored file or directory has the name by which it is shown.
    pub files: BTreeMap<String, String>,
    /// As `files`, for those that a tool probably left.
    pub by_products: BTreeMap<String, String>,
    /// The git directories of nested repositories.
    pub repositories: BTreeSet<String>,
    /// The refs that hold commits which the worker left on a detached HEAD.
    pub detached: BTreeSet<String>,
    pub submodules: BTreeMap<String, SubmoduleWork>,
    /// Files that git-crypt should encrypt, in a repository that is locked.
    pub unencrypted: BTreeSet<String>,
    /// Files that were encrypted, and that the worker's change would leave in plain text.
    pub decrypted: BTreeSet<String>,
    /// Files of the branch whose content is in the LFS store.
    pub lfs_files: BTreeSet<String>,
    /// Why something could not be kept.
    pub failure: Option<String>,
}

/// What a worker did in a submodule.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SubmoduleWork {
    /// It is at a commit that no remote has, and that has this branch in the user's submodule.
    Committed(String),
    /// Its commits are only in stashes or on other branches, or the worker removed it.
    SetAside,
    /// The worker wrote into its empty directory.
    NotCheckedOut,
}

/// Where the directory of kept files is.
pub enum KeptPlace {
    Here(String),
    /// On a cluster's machine. The directory travels back, and the repository does not.
    OtherMachine,
}

impl KeptWork {
    /// Adds `file`, which is or lies in the ignored `root`.
    pub fn add_file(&mut self, origin: FileOrigin, root: &Path, file: &Path) {
        let list = match origin {
            FileOrigin::Work => &mut self.files,
            FileOrigin::ByProduct => &mut self.by_products,
            FileOrigin::BuildOutput => return,
        };
        let root = root.to_string_lossy();
        let file = file.to_string_lossy();

        // Several files are shown by their directory.
        let shown = list.entry(root.to_string()).or_insert(file.to_string());
        if *shown != file {
            *shown = format!("{root}/");
        }
    }

    pub fn evidence(&self, place: &KeptPlace) -> Vec<Evidence> {
        let mut evidence = self.file_evidence(place);
        for (path, work) in &self.submodules {
            evidence.push(submodule_evidence(path, work, place));
        }

        if !self.detached.is_empty() {
            let refs = list(&self.detached);
            evidence.push(kept_warning(format!(
                "it left commits on a detached HEAD, which are off its branch and kept as {refs}"
            )));
        }

        if let KeptPlace::OtherMachine = place
            && !self.lfs_files.is_empty()
        {
            let files = list(&self.lfs_files);
            evidence.push(kept_warning(format!(
                "the LFS content of {files} is only on the machine that did the work, so run \
                 `git lfs push --object-id` there before you accept"
            )));
        }

        if let Some(cause) = &self.failure {
            let outcome = match place {
                KeptPlace::Here(_) => "its worktree stays",
                KeptPlace::OtherMachine => "it did not travel back",
            };
            evidence.push(kept_warning(format!(
                "some of its work could not be kept, so {outcome}: {cause}"
            )));
        }
        evidence
    }

    fn file_evidence(&self, place: &KeptPlace) -> Vec<Evidence> {
        let dir = place.describe("");
        let mut evidence = Vec::new();

        let is_told_elsewhere = |root: &String| {
            self.unencrypted.contains(root)
                || self.decrypted.contains(root)
                || lies_in_another(root, &self.files)
                || self.submodules.iter().any(|(path, work)| {
                    *work == SubmoduleWork::NotCheckedOut && Path::new(root).starts_with(path)
                })
        };
        let files = self
            .files
            .iter()
            .filter(|(root, _)| !is_told_elsewhere(root));
        let files: Vec<&String> = files.map(|(_, shown)| shown).collect();
        if !files.is_empty() {
            let files = list(files);
            evidence.push(kept_warning(format!(
                "it wrote files that git does not track, which are kept in {dir}: {files}"
            )));
        }

        if !self.unencrypted.is_empty() {
            let files = list(&self.unencrypted);
            evidence.push(kept_warning(format!(
                "git-crypt is locked, so files that it would encrypt are off the branch and kept \
                 in {dir}: {files}"
            )));
        }

        if !self.decrypted.is_empty() {
            let files = list(&self.decrypted);
            let message = format!(
                "it turned git-crypt off for {files}, so the plain text is off the branch and any \
                 edit to it is kept in {dir}"
            );
            evidence.push(Evidence::warning(EvidenceKind::Secret, message));
        }

        if !self.repositories.is_empty() {
            let repositories = list(&self.repositories);
            evidence.push(kept_warning(format!(
                "a branch cannot hold the history of a nested repository, so that is kept in \
                 {dir}: {repositories}"
            )));
        }

        if !self.by_products.is_empty() {
            let files = list(self.by_products.values());
            let message = format!("its logs and scratch files are kept in {dir}: {files}");
            evidence.push(Evidence::ok(EvidenceKind::Kept, message));
        }
        evidence
    }
}

impl KeptPlace {
    /// Says where the kept file `name` is.
    fn describe(&self, name: &str) -> String {
        match self {
            Self::Here(dir) => text::code_span(&format!("{dir}/{name}")),
            Self::OtherMachine => {
                let path = text::code_span(&format!("{LEFT_OUT}/{name}"));
                format!("{path} in its folder")
            }
        }
    }
}

fn submodule_evidence(path: &str, work: &SubmoduleWork, place: &KeptPlace) -> Evidence {
    let submodule = text::code_span(path);
    let bundle = place.describe(&format!("{path}.bundle"));

    let message = match (work, place) {
        (SubmoduleWork::Committed(branch), KeptPlace::Here(_)) => {
            let branch = text::code_span(branch);
            format!(
                "its commit in the submodule {submodule} exists only on this machine, so push \
                 that submodule's branch {branch} before you push the merge"
            )
        }
        (SubmoduleWork::Committed(_), KeptPlace::OtherMachine) => format!(
            "its commit in the submodule {submodule} is only in {bundle}, so fetch it into the \
             submodule and push it before you accept"
        ),
        (SubmoduleWork::SetAside, _) => {
            return kept_warning(format!(
                "its commits in the submodule {submodule} that the branch does not use are kept in \
                 {bundle}"
            ));
        }
        (SubmoduleWork::NotCheckedOut, _) => {
            let dir = place.describe(path);
            format!(
                "the submodule {submodule} is not checked out, so what it wrote there is off the \
                 branch and kept in {dir}"
            )
        }
    };
    Evidence::warning(EvidenceKind::Submodule, message)
}

/// Whether a directory around `root` is listed too, and so already names its files.
fn lies_in_another(root: &str, roots: &BTreeMap<String, String>) -> bool {
    let mut parents = Path::new(root).ancestors().skip(1);
    parents.any(|parent| roots.contains_key(&*parent.to_string_lossy()))
}

fn kept_warning(message: String) -> Evidence {
    Evidence::warning(EvidenceKind::Kept, message)
}

fn list<'a>(names: impl IntoIterator<Item = &'a String, IntoIter: ExactSizeIterator>) -> String {
    text::list_up_to(
        names.into_iter().map(|name| text::code_span(name)),
        MAX_LISTED,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn here() -> KeptPlace {
        KeptPlace::Here("runs/one/left-out".to_owned())
    }

    #[test]
    fn several_files_are_named_by_their_directory() {
        let mut kept = KeptWork::default();
        for (root, file) in [("a", "a/1"), ("a", "a/1"), ("b", "b/1"), ("b", "b/2")] {
            kept.add_file(FileOrigin::Work, Path::new(root), Path::new(file));
        }

        let evidence = kept.evidence(&here());

        assert_eq!(evidence.len(), 1);
        assert!(
            evidence[0]
                .message
                .ends_with("`runs/one/left-out/`: `a/1`; `b/`")
        );
    }

    #[test]
    fn a_directory_in_a_named_one_is_not_named_again() {
        let mut kept = KeptWork::default();
        for (root, file) in [("a", "a/b/1"), ("a", "a/b/2"), ("a/b", "a/b/1")] {
            kept.add_file(FileOrigin::Work, Path::new(root), Path::new(file));
        }

        assert!(kept.evidence(&here())[0].message.ends_with("`: `a/`"));
    }

    #[test]
    fn lfs_content_is_named_only_where_it_cannot_travel() {
        let kept = KeptWork {
            lfs_files: BTreeSet::from(["map.png".to_owned()]),
            ..KeptWork::default()
        };

        assert_eq!(kept.evidence(&here()), []);
        assert!(
            kept.evidence(&KeptPlace::OtherMachine)[0]
                .message
                .contains("`map.png`")
        );
    }

    #[test]
    fn only_a_submodule_that_the_branch_needs_holds_a_merge() {
        let holds = |work| submodule_evidence("lib", &work, &here()).holds_merge();

        assert!(holds(SubmoduleWork::Committed("fbatch/one".to_owned())));
        assert!(holds(SubmoduleWork::NotCheckedOut));
        assert!(!holds(SubmoduleWork::SetAside));
    }
}
