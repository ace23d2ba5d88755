//! Checks the source against the layers that `docs/architecture.md` describes.
#![allow(clippy::unwrap_used)]

mod rules;
mod scan;

use std::fs;
use std::path::Path;

use rules::{MODULES, Rule};

/// Every place in `src/` that breaks `rule`, as `file:line: path`.
fn violations(rule: Rule) -> Vec<String> {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut found = Vec::new();
    let mut files = 0;

    for entry in walkdir::WalkDir::new(&src).sort_by_file_name() {
        let path = entry.unwrap().into_path();
        let name = path.strip_prefix(&src).unwrap().to_str().unwrap();
        if !is_product_code(name) {
            continue;
        }
        files += 1;
        found.extend(violations_in(
            rule,
            name,
            &fs::read_to_string(&path).unwrap(),
        ));
    }

    assert!(files > 100, "only {files} files were found in {src:?}");
    found
}

/// Whether a file belongs to a layer. Tests may use anything.
fn is_product_code(name: &str) -> bool {
    let Some(stem) = name.strip_suffix(".rs") else {
        return false;
    };
    !matches!(stem, "lib" | "main") && stem.split('/').all(|part| part != "tests")
}

fn violations_in(rule: Rule, file: &str, code: &str) -> Vec<String> {
    let stem = file.trim_end_matches(".rs").trim_end_matches("/mod");
    let module: Vec<String> = stem.split('/').map(str::to_owned).collect();

    scan::references(code, &module)
        .into_iter()
        .filter(|reference| rule(&module[0], &reference.path))
        .map(|reference| format!("src/{file}:{}: {}", reference.line, reference.path))
        .collect()
}

#[track_caller]
fn assert_none(rule: Rule, advice: &str) {
    let found = violations(rule);
    assert!(found.is_empty(), "{advice}\n{}", found.join("\n"));
}

#[test]
fn imports_point_downward() {
    assert_none(
        rules::is_upward_import,
        "Move what is shared to a lower layer, or pass it in:",
    );
}

#[test]
fn pure_layers_have_no_io_and_no_clock() {
    assert_none(
        rules::is_impure,
        "Do this in the caller, and pass the result in:",
    );
}

#[test]
fn system_calls_are_only_in_sys() {
    assert_none(
        rules::is_stray_system_call,
        "Wrap this in a function in src/sys/:",
    );
}

#[test]
fn every_module_has_a_layer_and_the_architecture_page_lists_them_in_order() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut on_disk: Vec<String> = fs::read_dir(root.join("src"))
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .map(|name| name.trim_end_matches(".rs").to_owned())
        .filter(|name| !matches!(name.as_str(), "lib" | "main") && !name.starts_with('.'))
        .collect();
    on_disk.sort();
    let mut listed = MODULES.to_vec();
    listed.sort_unstable();
    assert_eq!(on_disk, listed, "see MODULES in tests/layers/rules.rs");

    let page = fs::read_to_string(root.join("docs/architecture.md")).unwrap();
    let documented: Vec<&str> = page
        .lines()
        .filter_map(|row| {
            row.split('|')
                .nth(2)?
                .trim()
                .strip_prefix('`')?
                .strip_suffix('`')
        })
        .filter_map(|cell| cell.strip_suffix('/').or(cell.strip_suffix(".rs")))
        .filter(|name| MODULES.contains(name))
        .collect();
    assert_eq!(documented, MODULES);
}

#[test]
fn an_upward_import_is_found_however_it_is_written() {
    for code in [
        "use crate::runner::Runner;",
        "use crate::{base::text, runner};",
        "use crate::{base::{text, time}, runner::{self as other}};",
        "use super::super::runner;",
        "mod inner { use super::super::super::runner; }",
        "fn f() { println!(\"{}\", crate::runner::NAME); }",
        "#[cfg(test)] mod tests;\nuse crate::runner;",
        "#[cfg(not(test))] use crate::runner;",
        "use crate::*;",
    ] {
        let found = violations_in(rules::is_upward_import, "git/repo.rs", code);
        assert_eq!(found.len(), 1, "{code}: {found:?}");
    }

    for code in [
        "use crate::{base::text, git::refs};",
        "use super::runner;",
        "/// See [`crate::runner`].\nconst TEXT: &str = \"crate::runner\";",
        "#[cfg(test)] mod tests { use crate::runner; }",
        "pub(crate) fn runner() {}",
    ] {
        let found = violations_in(rules::is_upward_import, "git/repo.rs", code);
        assert!(found.is_empty(), "{code}: {found:?}");
    }
}

#[test]
fn io_and_clocks_are_found_in_a_pure_layer_and_allowed_elsewhere() {
    for code in [
        "use std::{fmt, fs};",
        "fn f() { std::env::var(\"A\"); }",
        "fn f() { jiff::Timestamp::now(); }",
        "fn f() { None.unwrap_or_else(Timestamp::now); }",
        "fn f(path: &Path) -> bool { path.exists() }",
        "use crate::base::clock::SystemClock;",
        "use crate::sys::files;",
    ] {
        assert_eq!(
            violations_in(rules::is_impure, "schedule/queue.rs", code).len(),
            1,
            "{code}"
        );
        assert!(
            violations_in(rules::is_impure, "runner/mod.rs", code).is_empty(),
            "{code}"
        );
    }
}

#[test]
fn a_system_call_is_found_outside_sys_and_allowed_inside() {
    for code in [
        "use std::{io, os::unix::fs::MetadataExt};",
        "fn f() { rustix::process::getpid(); }",
        "fn f() { unsafe { g() } }",
    ] {
        assert_eq!(
            violations_in(rules::is_stray_system_call, "fs/lock.rs", code).len(),
            1,
            "{code}"
        );
        assert!(
            violations_in(rules::is_stray_system_call, "sys/files.rs", code).is_empty(),
            "{code}"
        );
    }
}
