//! Transcripts of the real agents' recorded output, and of events that those recordings lack.

use std::fs;

use serde_json::json;

use super::*;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/agents");

fn render(kind: Kind, log: &str) -> String {
    let mut transcript = Transcript::new(kind, Path::new("/project")).unwrap();
    let lines = log.lines().flat_map(|line| transcript.read_line(line));
    lines.map(|line| line + "\n").collect()
}

fn render_events(kind: Kind, events: &[Value]) -> String {
    let log: String = events.iter().map(|event| format!("{event}\n")).collect();
    render(kind, &log)
}

fn recorded(kind: Kind, name: &str) -> String {
    let log = fs::read_to_string(format!("{FIXTURES}/{}-{name}.jsonl", kind.name()));
    render(kind, &log.unwrap())
}

fn claude_call(id: &str, command: &str) -> Value {
    let block =
        json!({"type": "tool_use", "id": id, "name": "Bash", "input": {"command": command}});
    json!({"type": "assistant", "message": {"content": [block]}})
}

fn claude_result(id: &str, output: &str) -> Value {
    let block = json!({"type": "tool_result", "tool_use_id": id, "content": output});
    json!({"type": "user", "message": {"content": [block]}})
}

#[test]
fn claude_shows_its_calls_their_results_and_its_answer_once() {
    let transcript = recorded(Kind::Claude, "edit");

    let steps = "> Bash python3 build.py\n  | (Bash completed with no output)\n";
    let end = "\n\nThe long answer.\n\nReport: The map is mended.\nLesson: North is up.\n";
    assert!(transcript.contains("\n> Write map.txt\n"), "{transcript}");
    assert!(transcript.contains(steps), "{transcript}");
    assert!(transcript.ends_with(end), "{transcript}");
    assert_eq!(transcript.matches("The long answer.").count(), 1);
}

#[test]
fn codex_shows_each_call_once() {
    assert_eq!(
        recorded(Kind::Codex, "edit"),
        "- session 01a2abb3-5f71-7653-9059-aff8b4f86514\n\
         > Edit .fbatch/worktrees/map/map.txt\n\
         > Run python3 build.py\n\
         > Edit ideas/runs/1/map/notes.txt\n\n\
         The long answer.\n\n\
         Report: The map is mended.\n\
         Lesson: North is up.\n"
    );
}

#[test]
fn errors_and_denials_are_shown_once() {
    let cases = [
        (Kind::Claude, "401", "Error: Failed to authenticate."),
        (Kind::Claude, "401", "- retrying after an error"),
        (Kind::Claude, "lost", "Error: No conversation found"),
        (Kind::Claude, "denied", "  ! Permission to use Bash"),
        (Kind::Claude, "stop-hook", "- Stop hook feedback:"),
        (Kind::Codex, "limit", "Error: You’ve hit your usage limit."),
        (Kind::Codex, "stop-hook", "Question: Which bank?"),
    ];

    for (kind, name, part) in cases {
        let transcript = recorded(kind, name);
        assert_eq!(transcript.matches(part).count(), 1, "{transcript}");
    }
}

#[test]
fn no_recorded_event_is_shown_as_json() {
    let mut recordings = 0;
    for file in fs::read_dir(FIXTURES).unwrap() {
        let file_name = file.unwrap().file_name().into_string().unwrap();
        for kind in Kind::agents() {
            let name = file_name.strip_prefix(&format!("{}-", kind.name()));
            if let Some(name) = name.and_then(|name| name.strip_suffix(".jsonl")) {
                let transcript = recorded(kind, name);
                assert!(!transcript.lines().any(|line| line.starts_with("{\"type\"")));
                recordings += 1;
            }
        }
    }
    assert!(recordings > 40);
}

#[test]
fn results_are_short_and_name_their_call_if_it_is_not_above_them() {
    let numbers: String = (1..=100).map(|number| format!("{number}\n")).collect();
    let events = [
        claude_call("a", "seq 100"),
        claude_call("b", "echo\nhi"),
        claude_result("b", "hi"),
        claude_result("a", &numbers),
    ];

    assert_eq!(
        render_events(Kind::Claude, &events),
        "> Bash seq 100\n> Bash echo hi\n  | hi\n\
         < Bash seq 100\n  | 1\n  | 2\n  | … 96 more lines\n  | 99\n  | 100\n"
    );
}

#[test]
fn escape_codes_inside_events_do_not_reach_the_terminal() {
    let hostile = "a\u{1b}]0;title\u{7}\u{1b}[2Jb\u{202e}\u{8}";
    let item = |fields| json!({"type": "item.completed", "item": fields});
    let events = [
        item(json!({"type": "command_execution", "command": hostile,
                    "aggregated_output": hostile, "status": "failed"})),
        item(json!({"type": "agent_message", "text": hostile})),
        json!({"type": "error", "message": hostile}),
    ];

    assert_eq!(
        render_events(Kind::Codex, &events),
        "> Run ab\n  ! ab\n\nab\n\nError: ab\n"
    );
}

#[test]
fn other_output_is_kept_and_a_cut_event_is_shortened() {
    let check = "[fbatch: running make]\n\n{\"passed\": 3}\n42\n";
    assert_eq!(render(Kind::Claude, check), check);

    let cut = format!("{{\"type\":\"user\",\"text\":\"{}", "x".repeat(5000));
    assert!(render(Kind::Claude, &cut).chars().count() <= MAX_LINE_CHARS + 1);
}

#[test]
fn an_event_in_parts_is_read_whole() {
    let event = claude_call("a", "make").to_string();
    let (start, end) = event.split_at(20);
    let mut transcript = Transcript::new(Kind::Claude, Path::new("/project")).unwrap();

    transcript.read_part(start);

    assert_eq!(transcript.read_line(end), ["> Bash make"]);
}
