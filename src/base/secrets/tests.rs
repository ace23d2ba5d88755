use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::*;
use crate::base::text;

const TOKEN: &str = "ghp_0123456789";

fn secrets(variables: &[(&str, &str)]) -> Secrets {
    Secrets::from_variables(
        variables
            .iter()
            .map(|&(name, value)| (name.to_owned(), value.to_owned())),
    )
}

fn copied(secrets: &Secrets, text: &str) -> String {
    let mut copy = Vec::new();
    secrets.copy_masked(text.as_bytes(), &mut copy).unwrap();
    String::from_utf8(copy).unwrap()
}

#[test]
fn only_secret_looking_values_are_masked() {
    let secrets = secrets(&[
        ("GITHUB_TOKEN", TOKEN),
        ("DATABASE_URL", "postgres://app:hunter2hunter2@db/app"),
        ("KEYBOARD", "dvorak-layout"),
        ("MY_KEY", "short"),
    ]);

    assert_eq!(
        secrets.mask("ghp_0123456789 app:hunter2hunter2@db dvorak-layout short"),
        "[masked GITHUB_TOKEN] app:[masked DATABASE_URL]@db dvorak-layout short"
    );
}

#[test]
fn a_database_password_is_masked_and_a_working_directory_is_not() {
    for (name, value, masked) in [
        ("MYSQL_PWD", "hunter2hunter2", "[masked MYSQL_PWD]"),
        (
            "C",
            "Server=x;Password=two words;A=b",
            "Server=x;Password=[masked C];A=b",
        ),
        ("C", "Uid=me;Pwd=hunter2hunter2", "Uid=me;Pwd=[masked C]"),
        (
            "C",
            "password='two words' host=db",
            "password='[masked C]' host=db",
        ),
        (
            "C",
            "x://db?password=hunter22&a=b",
            "x://db?password=[masked C]&a=b",
        ),
        ("PWD", "/moved/project", "/moved/project"),
        ("OLDPWD", "/moved/project", "/moved/project"),
    ] {
        assert_eq!(secrets(&[(name, value)]).mask(value), masked);
    }
}

#[test]
fn a_secret_is_masked_however_json_escapes_it() {
    for secret in [r#"say "open" now"#, r"back\slash\es", "one\ntwo\n\tthree"] {
        let secrets = secrets(&[("KEY", secret)]);
        let once = json!(secret).to_string();
        let twice = json!(once).to_string();

        assert_eq!(secrets.mask(secret), "[masked KEY]");
        assert_eq!(secrets.mask(&text::one_line(secret)), "[masked KEY]");
        assert_eq!(copied(&secrets, &once), r#""[masked KEY]""#);
        assert_eq!(copied(&secrets, &twice), r#""\"[masked KEY]\"""#);
    }

    let secrets = secrets(&[("KEY", "pä/ss&word")]);
    for spelling in [r"p\u00e4/ss&word", r"pä\/ss&word", r"pä/ss\u0026word"] {
        assert_eq!(secrets.mask(spelling), "[masked KEY]");
    }
}

#[test]
fn a_secret_that_holds_or_overlaps_another_is_masked_whole() {
    let secrets = secrets(&[
        ("A_KEY", "abcdefgh"),
        ("B_KEY", "abcdefgh-and-more"),
        ("C_KEY", "and-more-again"),
    ]);

    for mask in [Secrets::mask, copied] {
        assert_eq!(
            mask(&secrets, "<abcdefgh-and-more-again>"),
            "<[masked B_KEY]>"
        );
        assert_eq!(
            mask(&secrets, "abcdefghabcdefgh"),
            "[masked A_KEY]".repeat(2)
        );
    }
}

#[test]
fn what_a_cut_leaves_of_a_secret_is_masked() {
    let secrets = secrets(&[("KEY", TOKEN), ("WEBHOOK", "https://example.com/a")]);

    for at in 4..=TOKEN.len() - 4 {
        let (start, end) = TOKEN.split_at(at);
        assert_eq!(
            secrets.mask(&text::truncate(TOKEN, at + 1)),
            "[masked KEY]…"
        );
        assert_eq!(secrets.mask(&format!("…{end} x")), "…[masked KEY] x");
        assert_eq!(secrets.mask_start(&format!("x {start}")), "x [masked KEY]");

        let note = format!("{GAP_NOTE_START}9{GAP_NOTE_END}");
        assert_eq!(
            copied(&secrets, &format!("{start}{note}{end}")),
            format!("[masked KEY]{note}[masked KEY]")
        );
    }
    assert_eq!(secrets.mask("see https://…"), "see https://…");
}

#[test]
fn a_secret_that_colours_split_is_masked() {
    let secrets = secrets(&[("KEY", TOKEN)]);

    assert_eq!(secrets.mask("\x1b[31mghp_\x1b[m0123456789"), "[masked KEY]");
    assert_eq!(secrets.mask("\x1b[31mred"), "\x1b[31mred");
}

#[test]
fn a_secret_that_colours_split_is_masked_in_a_stream_wherever_a_chunk_ends() {
    let secrets = secrets(&[("KEY", TOKEN)]);
    let (on, off) = ("\x1b[01;31m\x1b[K", "\x1b[m\x1b[K");
    let coloured: String = TOKEN.chars().map(|c| format!("{on}{c}{off}")).collect();

    for before_end in (0..1000).step_by(37) {
        let padding = ".".repeat(CHUNK_BYTES as usize - before_end);
        let copy = copied(&secrets, &format!("{padding}é{coloured}!"));
        let expected = format!("é{on}[masked KEY]{off}!");
        assert_eq!(copy.strip_prefix(&padding), Some(expected.as_str()));
    }
}

#[test]
fn a_secret_is_masked_wherever_a_chunk_ends() {
    let secrets = secrets(&[("KEY", TOKEN)]);

    for before_end in 0..80 {
        let padding = ".".repeat(CHUNK_BYTES as usize - before_end);
        let copy = copied(&secrets, &format!("{padding}{TOKEN}!"));
        assert_eq!(copy.strip_prefix(&padding), Some("[masked KEY]!"));
    }
}

#[test]
fn a_secret_that_is_a_word_of_the_type_is_masked_only_in_text() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    enum Status {
        Succeeded,
    }
    let secrets = secrets(&[("PASSWORD", "Succeeded"), ("KEY", TOKEN)]);
    let value = |first: &str, last: &str| (first.to_owned(), Status::Succeeded, last.to_owned());

    assert_eq!(
        secrets.mask_value(value("Succeeded", TOKEN)),
        Ok(value("[masked PASSWORD]", "[masked KEY]"))
    );
}

#[test]
fn the_keys_and_numbers_of_a_workers_object_are_masked() {
    let secrets = secrets(&[("KEY", TOKEN), ("PASSWORD", "12345678")]);
    let fields = [("a".to_owned(), json!([{TOKEN: 12_345_678}, 1]))];

    assert_eq!(
        Value::from(secrets.mask_object::<Map<_, _>>(fields)),
        json!({"a": [{"[masked KEY]": "[masked PASSWORD]"}, 1]})
    );
}
