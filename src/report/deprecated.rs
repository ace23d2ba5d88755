use crate::model::history::{History, Job};
use crate::model::stored::Question;

#[deprecated(note = "use report::shared_questions")]
pub fn open_questions(history: &History) -> Vec<(&Question, Vec<(&Job, &Question)>)> {
    super::shared_questions(history)
        .into_iter()
        .map(|one| (one.question, one.askers))
        .collect()
}

pub mod cost_and_time {
    #[deprecated(note = "use view.spend()")]
    pub fn spend(view: &crate::report::View) -> crate::report::Spend {
        view.spend()
    }
}

pub mod needs {
    use crate::report::summary::{self, SummaryContext};

    pub struct Need {
        pub id: String,
        pub text: String,
    }

    #[deprecated(note = "use report::summary::needs_of")]
    pub fn list(view: &crate::report::View, context: &SummaryContext) -> Vec<Need> {
        summary::needs_of(view, context)
            .iter()
            .map(|need| Need {
                id: need.id(),
                text: need.text(),
            })
            .collect()
    }
}

pub mod archive {
    use crate::model::history::Job;
    use crate::model::project::Project;
    use crate::publish::archive_file::ArchiveEntry;

    #[deprecated(note = "use report::markdown::archive_entry and its ArchiveEntry")]
    pub fn entry(job: &Job, project: &Project) -> Option<ArchiveEntry> {
        let entry = crate::report::markdown::archive_entry(job, project)?;
        Some(ArchiveEntry {
            text: entry.text,
            signature: entry.signature,
            may_be_written: entry.may_be_written,
        })
    }
}
