//! Which files configure test runners and linters, and which parts of them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use globset::{Glob, GlobSet};
use serde_json::Value;

use super::{BranchFiles, Side};
use crate::base::error::Result;
use crate::base::paths::file_name;

/// In place of a tool's name: the rule is for a test runner, and holds whatever the check runs.
const ALWAYS: &str = "";

/// Files that hold nothing but a tool's settings. `*` stands for any text.
const WHOLE_FILES: &[(&str, &str)] = &[
    (
        ALWAYS,
        "pytest.ini .pytest.ini pytest.toml .coveragerc .rspec phpunit.xml* *.runsettings",
    ),
    (
        ALWAYS,
        "jest.config.* vitest.config.* vitest.workspace.* .mocharc* ava.config.* .nycrc* .c8rc*",
    ),
    (
        ALWAYS,
        "karma.conf.* playwright.config.* cypress.config.* nextest.toml",
    ),
    ("nox", "noxfile.py"),
    ("rake", "Rakefile"),
    ("task", "Taskfile.y*"),
    ("ruff", "ruff.toml .ruff.toml"),
    ("flake8", ".flake8"),
    ("mypy", "mypy.ini .mypy.ini"),
    ("pyright", "pyrightconfig.json"),
    ("pylint", "pylintrc .pylintrc"),
    ("pre-commit", ".pre-commit-config.yaml"),
    ("eslint", "eslint.config.* .eslintrc* .eslintignore"),
    ("prettier", "prettier.config.* .prettierrc* .prettierignore"),
    ("biome", "biome.json*"),
    ("xo", "xo.config.* .xo-config*"),
    ("tsc", "tsconfig*.json"),
    ("clippy", "clippy.toml .clippy.toml"),
    ("fmt", "rustfmt.toml .rustfmt.toml"),
    ("golangci-lint", ".golangci.*"),
    ("rubocop", ".rubocop*.yml"),
    ("shellcheck", ".shellcheckrc"),
    ("phpstan", "phpstan*.neon*"),
    ("swiftlint", ".swiftlint.yml"),
    ("credo", ".credo.exs"),
];

const INI_FILES: &str = "setup.cfg tox.ini";
const BUILD_SCRIPTS: &str = "pom.xml build.gradle* *.csproj CMakeLists.txt mix.exs";

/// Which changes to a setting can weaken a check.
#[derive(Clone, Copy)]
enum Harm {
    Any,
    /// It lists what is tested, so it may grow.
    Loss,
    /// It lists what is left out, so it may shrink.
    Gain,
}

/// Parts of files that serve several purposes: the files, the tool, and patterns for settings as
/// [`flatten`] writes them, or for lines.
const PARTS: &[(&str, &str, Harm, &str)] = &[
    (
        "package.json",
        ALWAYS,
        Harm::Any,
        "jest.* vitest.* mocha.* ava.* c8.* nyc.* tap.*",
    ),
    ("package.json", ALWAYS, Harm::Loss, "workspaces*"),
    (
        "package.json",
        "eslint",
        Harm::Any,
        "eslintConfig.* eslintIgnore*",
    ),
    ("package.json", "prettier", Harm::Any, "prettier*"),
    ("package.json", "xo", Harm::Any, "xo.*"),
    (".gitmodules", ALWAYS, Harm::Loss, "url*"),
    (".npmrc", ALWAYS, Harm::Any, "script-shell* node-options*"),
    ("pnpm-workspace.yaml", ALWAYS, Harm::Loss, "packages=*"),
    ("pnpm-workspace.yaml", ALWAYS, Harm::Gain, "packages=!*"),
    (
        "pyproject.toml",
        ALWAYS,
        Harm::Any,
        "tool.pytest.* tool.coverage.*",
    ),
    (
        "pyproject.toml tox.toml",
        "tox",
        Harm::Any,
        "tool.tox.*commands* env*commands*",
    ),
    ("pyproject.toml", "ruff", Harm::Any, "tool.ruff.*"),
    ("pyproject.toml", "mypy", Harm::Any, "tool.mypy.*"),
    ("pyproject.toml", "pyright", Harm::Any, "tool.pyright.*"),
    ("pyproject.toml", "pylint", Harm::Any, "tool.pylint.*"),
    ("pyproject.toml", "black", Harm::Any, "tool.black.*"),
    ("pyproject.toml", "poe", Harm::Any, "tool.poe.*"),
    ("pyproject.toml", "pdm", Harm::Any, "tool.pdm.scripts.*"),
    (
        "pyproject.toml",
        "hatch",
        Harm::Any,
        "tool.hatch.envs.*.scripts.*",
    ),
    (
        INI_FILES,
        ALWAYS,
        Harm::Any,
        "pytest.* tool:pytest.* coverage:*",
    ),
    (
        INI_FILES,
        "tox",
        Harm::Any,
        "testenv*.commands* testenv*.ignore_* testenv*.set*env=*",
    ),
    (INI_FILES, "tox", Harm::Loss, "tox.env*list=*"),
    (INI_FILES, "flake8", Harm::Any, "flake8.*"),
    (INI_FILES, "mypy", Harm::Any, "mypy*"),
    (
        "Cargo.toml",
        ALWAYS,
        Harm::Loss,
        "workspace.members=* workspace.default-members=* test.*",
    ),
    (
        "Cargo.toml",
        ALWAYS,
        Harm::Gain,
        "workspace.exclude=* package.autotests=false",
    ),
    (
        "Cargo.toml",
        ALWAYS,
        Harm::Gain,
        "lib.*test=false lib.harness=false bin.*.test=false",
    ),
    (
        "Cargo.toml",
        ALWAYS,
        Harm::Gain,
        "test.*=false test.*.required-features=*",
    ),
    (
        "Cargo.toml",
        ALWAYS,
        Harm::Gain,
        "profile.test.*=false profile.dev.debug-assertions=false",
    ),
    (
        "Cargo.toml",
        "clippy",
        Harm::Loss,
        "lints.* workspace.lints.*",
    ),
    (
        "Cargo.toml",
        "clippy",
        Harm::Gain,
        "lints.*=allow workspace.lints.*=allow",
    ),
    (
        "CMakeLists.txt",
        ALWAYS,
        Harm::Loss,
        "add_test* enable_testing* add_subdirectory(test*",
    ),
    (
        BUILD_SCRIPTS,
        ALWAYS,
        Harm::Gain,
        "*skipTests* *test.skip* *testFailureIgnore* <exclude>*Test*",
    ),
    (
        BUILD_SCRIPTS,
        ALWAYS,
        Harm::Gain,
        "*ignoreFailures* *excludeTestsMatching* *test.enabled*",
    ),
    (
        BUILD_SCRIPTS,
        ALWAYS,
        Harm::Gain,
        "*WILL_FAIL* *DISABLED*TRUE* <IsTestProject>false* test_paths:*",
    ),
];

/// Each list of file names in the tables above, compiled.
static FILE_NAMES: LazyLock<BTreeMap<&str, GlobSet>> = LazyLock::new(|| {
    let whole_files = WHOLE_FILES.iter().map(|&(_, names)| names);
    let shared_files = PARTS.iter().map(|&(names, ..)| names);
    let lists: BTreeSet<&str> = whole_files.chain(shared_files).collect();
    lists
        .into_iter()
        .map(|names| (names, glob_set(names)))
        .collect()
});

/// Whether the branch changes, in `path`, the settings of a test runner or of one of `tools`.
pub fn are_changed(path: &str, tools: &BTreeSet<String>, files: &dyn BranchFiles) -> Result<bool> {
    let name = file_name(path);
    let applies = |tool: &str, names: &str| {
        (tool == ALWAYS || tools.contains(tool)) && FILE_NAMES[names].is_match(name)
    };

    let is_cargo_config = path.ends_with(".cargo/config") || path.ends_with(".cargo/config.toml");
    if is_cargo_config || WHOLE_FILES.iter().any(|(tool, names)| applies(tool, names)) {
        return Ok(true);
    }
    let is_vite_config = name.starts_with("vite.config.");
    if !is_vite_config && !serves_several_purposes(path) {
        return Ok(false);
    }

    let old_text = files.read(Side::Base, path)?.unwrap_or_default();
    let new_text = files.read(Side::Branch, path)?.unwrap_or_default();
    if is_vite_config {
        return Ok(test_block(&old_text) != test_block(&new_text));
    }

    let old = settings(name, &old_text);
    let new = settings(name, &new_text);
    let mut parts = PARTS
        .iter()
        .filter(|(names, tool, ..)| applies(tool, names));
    let harms_part = parts.any(|&(_, _, harm, patterns)| {
        let patterns = glob_set(patterns);
        let is_lost = old
            .difference(&new)
            .any(|setting| patterns.is_match(setting));
        let is_gained = new
            .difference(&old)
            .any(|setting| patterns.is_match(setting) && !is_harmless(setting, &old));
        match harm {
            Harm::Any => is_lost || is_gained,
            Harm::Loss => is_lost,
            Harm::Gain => is_gained,
        }
    });

    // The first default member leaves all the others out.
    let has_default_members = |settings: &BTreeSet<String>| {
        settings
            .iter()
            .any(|setting| setting.starts_with("workspace.default-members="))
    };
    Ok(harms_part || (has_default_members(&new) && !has_default_members(&old)))
}

pub fn serves_several_purposes(path: &str) -> bool {
    PARTS
        .iter()
        .any(|(names, ..)| FILE_NAMES[names].is_match(file_name(path)))
}

/// Whether a new setting only declares a marker or a further test target.
fn is_harmless(setting: &str, old: &BTreeSet<String>) -> bool {
    let is_marker = setting.contains("pytest.") && setting.contains(".markers=");
    let is_own_harness = setting.starts_with("test.")
        && setting
            .strip_suffix("harness=false")
            .is_some_and(|target| !old.iter().any(|own| own.starts_with(target)));
    is_marker || is_own_harness
}

/// The settings in a file. One that cannot be parsed has none, which is a change if it had some.
fn settings(name: &str, text: &str) -> BTreeSet<String> {
    let value: Option<Value> = match name.rsplit('.').next() {
        Some("json") => serde_json::from_str(text).ok(),
        Some("toml") => toml::from_str(text).ok(),
        Some("yaml") => serde_yaml::from_str(text).ok(),
        Some("ini" | "cfg") => return ini_settings(text),
        _ => return text.lines().map(|line| line.trim().to_owned()).collect(),
    };

    let mut settings = BTreeSet::new();
    flatten("", &value.unwrap_or_default(), &mut settings);
    settings
}

/// Writes `a.b=value` for each value, and for each element of a list. A table in a list goes by its
/// `name`.
fn flatten(key: &str, value: &Value, settings: &mut BTreeSet<String>) {
    match value {
        Value::Object(table) => {
            for (name, value) in table {
                flatten(
                    format!("{key}.{name}").trim_start_matches('.'),
                    value,
                    settings,
                );
            }
        }
        Value::Array(elements) => {
            for element in elements {
                match element["name"].as_str() {
                    Some(name) => flatten(&format!("{key}.{name}"), element, settings),
                    None => flatten(key, element, settings),
                }
            }
        }
        Value::String(text) => drop(settings.insert(format!("{key}={text}"))),
        other => drop(settings.insert(format!("{key}={other}"))),
    }
}

/// Writes `section.key=line` for each line of each value.
fn ini_settings(text: &str) -> BTreeSet<String> {
    let mut settings = BTreeSet::new();
    let mut section = "";
    let mut key = "";

    for line in text.lines() {
        let mut value = line.trim();
        if value.starts_with(['#', ';']) {
            continue;
        }
        if line.starts_with('[') {
            section = value.trim_matches(['[', ']']);
            continue;
        }
        if !line.starts_with([' ', '\t'])
            && let Some(parts) = line.split_once(['=', ':'])
        {
            key = parts.0.trim();
            value = parts.1.trim();
        }
        if !value.is_empty() {
            settings.insert(format!("{section}.{key}={value}"));
        }
    }
    settings
}

/// The `test: { … }` of a Vite configuration, without spaces.
fn test_block(text: &str) -> String {
    let compact: String = text.split_whitespace().collect();
    let block = compact.split_once("test:{").map_or("", |parts| parts.1);

    let mut depth = 1;
    let is_inside = |sign: &char| {
        depth += i32::from(*sign == '{') - i32::from(*sign == '}');
        depth > 0
    };
    block.chars().take_while(is_inside).collect()
}

/// Compiles `patterns`, which are separated by spaces.
fn glob_set(patterns: &str) -> GlobSet {
    let globs: std::result::Result<Vec<Glob>, _> = patterns.split(' ').map(Glob::new).collect();
    globs
        .and_then(GlobSet::new)
        .expect("the patterns are valid constants")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_pattern_for_a_setting_compiles_and_matches_its_own_text() {
        for (.., patterns) in PARTS {
            let globs = glob_set(patterns);
            for pattern in patterns.split(' ') {
                assert!(globs.is_match(pattern.replace('*', "a/b")), "{pattern}");
            }
        }
    }
}
