//! Tells a worker's own files from what its tools wrote, by the conventions of those tools. What
//! matches none is work.

use std::path::{Path, PathBuf};

use crate::evidence::directories::BUILD_DIRS;

/// How much of a file's start [`of_file`] needs.
pub const START_BYTES: usize = 64;

/// Directories that only a tool writes to, wherever they are.
const TOOL_DIRS: &str = "\
    .angular .astro .benchmarks .build .bundle .cache .ccls-cache .dart_tool .deps .direnv \
    .docusaurus .eggs .elixir_ls .expo .gradle .hypothesis .ipynb_checkpoints .kotlin .libs \
    .mypy_cache .next .nox .npm .nuxt .nx .nyc_output .output .parcel-cache .phpunit.cache .pixi \
    .pnpm-store .pytest_cache .pytype .rollup.cache .ruff_cache .sass-cache .stack-work .svelte-kit \
    .swc .terraform .tox .tshy .tshy-build .turbo .venv .vite .vitest .wireit .yarn .zig-cache \
    CMakeFiles DerivedData Pods __pycache__ __pypackages__ autom4te.cache bower_components \
    dist-newstyle elm-stuff htmlcov lcov-report node_modules playwright-report site-packages \
    storybook-static zig-cache zig-out";
const TOOL_DIR_EXTENSIONS: &str = "dist-info dSYM egg-info";

/// Those of the tools' directories in which projects also commit files.
const SHARED_TOOL_DIRS: &str = ".benchmarks .bundle .output .yarn Pods";

/// Files by which a tool marks a directory as its own.
const TOOL_DIR_MARKERS: &str = "\
    CACHEDIR.TAG CMakeCache.txt build.ninja conda-meta pyvenv.cfg .rustc_info.json";

/// Like [`BUILD_DIRS`], these probably hold build output if git ignores them.
const REPORT_DIRS: &str = "_site coverage test-results";

/// Directories that hold build output if a file beside them has this name or extension.
const BUILD_DIRS_BESIDE: [(&str, &str); 7] = [
    ("bin obj", "csproj fsproj vbproj"),
    ("cjs es esm lib out types umd", "tsconfig.json"),
    ("deps", "mix.exs"),
    ("out", "foundry.toml build.gradle build.gradle.kts"),
    ("public resources", "hugo.toml gatsby-config.js"),
    ("site", "mkdocs.yml"),
    ("vendor", "composer.json go.mod Gemfile"),
];

const COMPILED_EXTENSIONS: &str = "\
    a beam class dll dylib elc gcda gch gcno hi ko la lo o pch pdb profdata profraw pyc pyd pyo \
    rlib rmeta so tsbuildinfo";

/// These also name text: translations, and the structures of proteins.
const COMPILED_OR_TEXT_EXTENSIONS: &str = "hi ko pdb";

/// Entries that show that a build wrote the directory which holds them.
const BUILD_SIGNS: &str = "\
    .ninja_log Makefile.cmake autoload.php classes generated generated-sources intermediates \
    maven-status modules.txt";
const BUILD_SIGN_EXTENSIONS: &str = "\
    a beam class dll dylib egg-info jar map o rlib so tsbuildinfo wasm whl";

/// Build directories whose name nobody gives to their own source.
const SURE_BUILD_DIRS: &str = "_build _site deps obj test-results vendor";

/// Source that builds seldom write.
const SOURCE_EXTENSIONS: &str = "\
    R bash c cc clj cpp cs dart erl ex exs go h hpp hs ipynb java jl jsx kt lua ml php pl ps1 py r \
    rb rs scala scss sh sql svelte swift ts tsx vue zig";

/// Tables of results, which builds seldom write either.
const DATA_EXTENSIONS: &str = "csv jsonl parquet tsv xlsx";

/// Source that builds write as often as people do.
const WEB_EXTENSIONS: &str = "cjs css html js mjs";

const TOOL_FILES: &str = "\
    .DS_Store .coverage .dirstamp .eslintcache .phpunit.result.cache .rspec_status .stylelintcache \
    .testmondata CMakeCache.txt Cargo.lock Gemfile.lock Thumbs.db _version.py cmake_install.cmake \
    compile_commands.json composer.lock config.log config.status cover.out coverage.json \
    coverage.lcov coverage.out coverage.txt coverage.xml junit.xml lcov.info next-env.d.ts \
    nosetests.xml package-lock.json pnpm-lock.yaml poetry.lock uv.lock yarn.lock";

/// How programs begin: ELF, then Mach-O for one processor and for several.
const PROGRAM_STARTS: [&[u8]; 3] = [b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"];

const BY_PRODUCT_DIRS: &str = ".tmp log logs temp tmp";
const BY_PRODUCT_EXTENSIONS: &str = "\
    aux bak cache d db db-shm db-wal exe fdb_latexmk fls lock log map orig pid prof sqlite sqlite3 \
    swp tmp toc trs";

/// Who most likely wrote a file that git ignores.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileOrigin {
    /// A build or a test run makes it again, so it is not kept.
    BuildOutput,
    /// Probably left by a tool. It is kept, with no warning.
    ByProduct,
    Work,
}

/// What becomes of a file in a directory that only its name marks as build output. The most
/// valuable come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum BuildDirFile {
    /// It looks written by hand, so it is kept and named.
    Work,
    /// It may be written by hand, so it is kept.
    PossibleWork,
    /// Source or prose that a build probably wrote. It is kept while there is room.
    BuiltSource,
    /// It is kept if there is still room.
    Other,
}

/// Whether `dir` is a tool's own, or lies in one that is so by its name. `holds` says whether it has
/// an entry of some name.
pub fn is_tool_dir(dir: &Path, holds: impl Fn(&str) -> bool) -> bool {
    dir.ancestors()
        .any(|dir| has_name(dir, TOOL_DIRS) || has_extension(dir, TOOL_DIR_EXTENSIONS))
        || TOOL_DIR_MARKERS.split_whitespace().any(holds)
}

/// Whether the ignored directory `dir` holds build output. `beside` lists its parent.
pub fn is_build_dir(dir: &Path, beside: impl Fn() -> Vec<PathBuf>) -> bool {
    let has_beside = |names| {
        let is_listed = |path: &PathBuf| has_name(path, names) || has_extension(path, names);
        beside().iter().any(is_listed)
    };

    BUILD_DIRS.iter().any(|name| dir.ends_with(name))
        || has_name(dir, REPORT_DIRS)
        || BUILD_DIRS_BESIDE
            .iter()
            .any(|(dirs, names)| has_name(dir, dirs) && has_beside(names))
}

/// Whether a file is prose, which a worker may have written even into a build directory.
fn is_document(path: &Path) -> bool {
    let name = path.file_stem().unwrap_or_default().to_string_lossy();
    has_extension(path, "md") && !is_listed(&name, "CHANGELOG LICENSE README")
}

/// Whether a file is plain text, other than what a bundler or a site's build puts beside its output.
fn is_note(path: &Path) -> bool {
    let name = path.file_stem().unwrap_or_default().to_string_lossy();
    has_extension(path, "txt") && !name.contains('.') && !is_listed(&name, "LICENSE robots")
}

/// Whether `dir` is, or lies in, a tool's directory in which projects also commit files.
pub fn is_in_shared_tool_dir(dir: &Path) -> bool {
    dir.ancestors().any(|dir| has_name(dir, SHARED_TOOL_DIRS))
}

/// Whether the file `path`, with these first bytes, is a compiler's.
pub fn is_compiled(path: &Path, start: &[u8]) -> bool {
    has_extension(path, COMPILED_EXTENSIONS)
        && (start.contains(&0) || !has_extension(path, COMPILED_OR_TEXT_EXTENSIONS))
}

/// Whether the entry `path` shows that a build wrote the directory which holds it. Running a
/// script leaves `__pycache__` too, so that is no sign.
pub fn is_build_sign(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    has_name(path, BUILD_SIGNS)
        || has_extension(path, BUILD_SIGN_EXTENSIONS)
        || name.starts_with("bdist.")
        || name.ends_with(".min.js")
        || is_type_declaration(path)
}

fn is_type_declaration(path: &Path) -> bool {
    path.to_string_lossy().ends_with(".d.ts")
}

/// Judges the file `path` in `build_dir`. `has_sign` says whether a sign of a build is beside it,
/// or beside a directory that holds it.
pub fn of_file_in_build_dir(path: &Path, build_dir: &Path, has_sign: bool) -> BuildDirFile {
    let is_source = has_extension(path, DATA_EXTENSIONS)
        || (has_extension(path, SOURCE_EXTENSIONS) && !is_type_declaration(path));
    let is_built = has_sign
        || has_name(build_dir, SURE_BUILD_DIRS)
        // Setuptools copies a package there.
        || (build_dir.ends_with("build") && path.starts_with(build_dir.join("lib")));

    let is_written = is_document(path) || (is_note(path) && !is_built);

    if (is_written && path.parent() == Some(build_dir)) || (is_source && !is_built) {
        BuildDirFile::Work
    } else if !is_source && !is_document(path) && !has_extension(path, WEB_EXTENSIONS) {
        BuildDirFile::Other
    } else if is_built {
        BuildDirFile::BuiltSource
    } else {
        BuildDirFile::PossibleWork
    }
}

/// Tells what the file `path` is, given its first bytes.
pub fn of_file(path: &Path, start: &[u8]) -> FileOrigin {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let mut parents = path.ancestors().skip(1);

    if is_compiled(path, start)
        || has_name(path, TOOL_FILES)
        || name.starts_with(".coverage.")
        || PROGRAM_STARTS.iter().any(|magic| start.starts_with(magic))
        || parents.clone().any(|dir| is_tool_dir(dir, |_| false))
    {
        FileOrigin::BuildOutput
    } else if is_document(path) {
        FileOrigin::Work
    } else if has_extension(path, BY_PRODUCT_EXTENSIONS)
        || is_type_declaration(path)
        || parents.any(|dir| has_name(dir, BY_PRODUCT_DIRS))
    {
        FileOrigin::ByProduct
    } else {
        FileOrigin::Work
    }
}

fn has_name(path: &Path, names: &str) -> bool {
    path.file_name()
        .is_some_and(|name| is_listed(&name.to_string_lossy(), names))
}

fn has_extension(path: &Path, extensions: &str) -> bool {
    path.extension()
        .is_some_and(|extension| is_listed(&extension.to_string_lossy(), extensions))
}

fn is_listed(word: &str, list: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn origin(path: &str) -> FileOrigin {
        of_file(Path::new(path), b"text")
    }

    #[test]
    fn what_matches_no_convention_is_work() {
        for path in ["plans/map.md", ".env", "data/rows.csv", "tmp/notes.md"] {
            assert_eq!(origin(path), FileOrigin::Work, "{path}");
        }
    }

    #[test]
    fn what_a_build_makes_again_is_not_kept() {
        for path in [
            "src/a.o",
            "a/__pycache__/b",
            ".coverage.host.1",
            "a.egg-info/PKG-INFO",
        ] {
            assert_eq!(origin(path), FileOrigin::BuildOutput, "{path}");
        }
        assert_eq!(
            of_file(Path::new("server"), b"\x7fELF"),
            FileOrigin::BuildOutput
        );
    }

    #[test]
    fn logs_and_scratch_files_are_kept_quietly() {
        for path in ["debug.log", "tmp/upload.png", "test.sqlite3"] {
            assert_eq!(origin(path), FileOrigin::ByProduct, "{path}");
        }
    }

    #[test]
    fn source_in_a_build_directory_is_work_unless_a_build_shows() {
        for (path, has_sign, expected) in [
            ("build/findings.md", true, BuildDirFile::Work),
            ("build/plan.py", false, BuildDirFile::Work),
            ("build/results.csv", false, BuildDirFile::Work),
            ("build/plan.py", true, BuildDirFile::BuiltSource),
            ("build/lib/tides/a.py", false, BuildDirFile::BuiltSource),
            ("build/index.js", false, BuildDirFile::PossibleWork),
            ("build/README.md", false, BuildDirFile::Other),
        ] {
            let judged = of_file_in_build_dir(Path::new(path), Path::new("build"), has_sign);
            assert_eq!(judged, expected, "{path}");
        }
    }

    #[test]
    fn text_with_a_compilers_extension_is_work() {
        assert_eq!(origin("1abc.pdb"), FileOrigin::Work);
        assert!(is_compiled(Path::new("app.pdb"), b"Microsoft C/C++\0"));
    }

    #[test]
    fn a_common_name_is_a_build_directory_only_beside_its_tool() {
        let out = Path::new("out");

        assert!(is_build_dir(out, || vec!["tsconfig.json".into()]));
        assert!(!is_build_dir(out, || vec!["report.py".into()]));
        assert!(is_tool_dir(out, |name| name == "CACHEDIR.TAG"));
    }
}
