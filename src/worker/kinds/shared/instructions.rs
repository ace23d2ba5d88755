//! The instructions that ask a model to end its answer with a report.

use crate::worker::kinds::CallRequest;

const REPORT_KEYS: &str = "## How to report\n\n\
    Give your whole answer in your last message. End that message with one JSON object in a code \
    block that opens with ```fbatch-report, with these keys:\n\n\
    - \"finished\": true if the work is done, false if you could not do it.\n\
    - \"summary\": up to three sentences on the outcome, for someone who has read nothing else.\n\
    - \"lessons\": a list of strings, usually empty: what you learned that later work here should \
    know.\n\
    - \"questions\": a list of {\"question\": string, \"options\": [string]}, usually empty. Ask \
    only what you cannot go on without; the work then waits for the answer.\n";

const FILE_KEYS: &str = "\
    - \"processed\": the listed files that you have dealt with, changed or not, spelled as \
    listed.\n\
    - \"changes\": a list of {\"file\": string, \"change\": string}.\n\
    - \"errors\": a list of {\"file\": string, \"error\": string}, for files that you could not \
    do.\n\n\
    Add \"file\" to a question that is about one file.\n";

/// Returns the instructions for the report that `request` needs.
pub fn how_to_report(request: &CallRequest) -> String {
    let mut text = REPORT_KEYS.to_owned();
    if request.lists_files {
        text += FILE_KEYS;
    }
    if let Some(schema) = request.extra_schema {
        text += "\nThe same object must also have the properties of this JSON schema: ";
        text += &format!("{schema}\n");
    }
    text
}

/// Returns the prompt, followed by the instructions.
pub fn full_prompt(request: &CallRequest) -> String {
    format!(
        "{}\n\n{}",
        request.prompt.trim_end(),
        how_to_report(request)
    )
}
