//! Gives a worktree its own copy of a `go.work` that is not committed.
//!
//! The user's file names the modules of their checkout, so Go would test those or refuse to run.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};

use super::Checkouts;
use super::checkouts::resolve_links;
use crate::base::error::{IfFound, IoContext, Result};
use crate::fs::dir;
use crate::process::ProcessSpec;

pub(super) fn redirect(checkouts: &Checkouts, process: &mut ProcessSpec) -> Result<()> {
    let Some(original) = workspace_file(checkouts) else {
        return Ok(());
    };
    if checkouts
        .redirect_path(&original)?
        .is_some_and(|own| own.exists())
    {
        return Ok(());
    }
    let Some(text) = fs::read_to_string(&original)
        .if_found()
        .context("read", &original)?
    else {
        return Ok(());
    };

    let copy = map_paths(&text, |path| {
        let path = resolve_links(&dir::parent(&original).join(path));
        match checkouts.user_path(&path) {
            Some(relative) => checkouts.in_worktree(&relative),
            None => path,
        }
    });

    let path = checkouts.support_file("work");
    checkouts.write_support_file(&path, &copy)?;
    process.env("GOWORK", path);
    Ok(())
}

/// The file that Go uses in the user's checkout, unless the worktree has its own.
fn workspace_file(checkouts: &Checkouts) -> Option<PathBuf> {
    let named = env::var_os("GOWORK").filter(|value| !value.is_empty() && value != "auto");
    if let Some(named) = named {
        return Some(PathBuf::from(named)).filter(|path| path.is_absolute());
    }
    if checkouts.own_dirs().any(|dir| dir.join("go.work").exists()) {
        return None;
    }

    let mut candidates = checkouts
        .project_root
        .ancestors()
        .map(|dir| dir.join("go.work"));
    candidates.find(|path| path.is_file())
}

/// Replaces the directory at the end of each `use` and `replace` line.
fn map_paths(text: &str, map: impl Fn(&Path) -> PathBuf) -> String {
    let mut mapped = String::new();

    for line in text.lines() {
        let code = line.split("//").next().unwrap_or(line).trim_end();
        let (start, last) = match code
            .strip_suffix('"')
            .and_then(|code| code.rsplit_once('"'))
        {
            Some(parts) => parts,
            None => code.rsplit_once(char::is_whitespace).unwrap_or(("", code)),
        };

        let is_used = matches!(start.trim(), "" | "use") && !matches!(last, "" | "(" | ")");
        if is_used || last.starts_with(['.', '/']) {
            mapped += &format!(
                "{} \"{}\"\n",
                start.trim_end(),
                map(Path::new(last)).display()
            );
        } else {
            mapped += &format!("{code}\n");
        }
    }
    mapped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_directories_are_replaced() {
        let text = "go 1.22\nuse (\n\t./a // one\n\t\"b c\"\n)\nreplace x.io/y => ../y\n";

        assert_eq!(
            map_paths(text, |path| Path::new("/w").join(path)),
            "go 1.22\nuse (\n \"/w/./a\"\n \"/w/b c\"\n)\nreplace x.io/y => \"/w/../y\"\n"
        );
    }
}
