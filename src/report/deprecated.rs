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
