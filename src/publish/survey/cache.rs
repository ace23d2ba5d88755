//! The file that keeps git's answers between passes and between processes.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::examine::Examined;
use super::overlaps::KnownConflicts;
use crate::base::error::{IfFound, IoContext, LogErr, Result};
use crate::fs::{dir, replace};
use crate::model::project::Project;
use crate::model::survey::Survey;

const FILE_NAME: &str = "survey.json";

/// It exists only while branches wait. One that cannot be read counts as empty.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Cache {
    pub survey: Survey,
    /// By the name of the branch.
    pub branches: BTreeMap<String, Examined>,
    pub conflicts: KnownConflicts,
}

impl Cache {
    pub fn exists(project: &Project) -> bool {
        path(project).exists()
    }

    pub fn load(project: &Project) -> Self {
        Self::read(project)
            .log_debug()
            .flatten()
            .unwrap_or_default()
    }

    fn read(project: &Project) -> Result<Option<Self>> {
        let path = path(project);
        let Some(json) = fs::read(&path).if_found().context("read", &path)? else {
            return Ok(None);
        };
        serde_json::from_slice(&json).context("read", &path)
    }

    pub fn save(&self, project: &Project) -> Result<()> {
        let path = path(project);
        if self.branches.is_empty() {
            return dir::remove_file(&path);
        }

        let json = serde_json::to_vec(self).context("write", &path)?;
        replace::write(&project.state_dir(), &path, &json)?;
        Ok(())
    }
}

fn path(project: &Project) -> PathBuf {
    project.state_dir().join(FILE_NAME)
}
