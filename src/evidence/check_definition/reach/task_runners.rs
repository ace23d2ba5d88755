//! Follows the recipes of make and just, and the scripts of a package's manifest.

use serde_json::Value;

use super::{Origin, Reach};
use crate::base::error::Result;
use crate::base::paths::file_name;
use crate::evidence::check_definition::arguments::{join, operands, option_value, parent, resolve};
use crate::evidence::check_definition::makefile::{Makefile, Plan};
use crate::evidence::check_definition::{ReachedCommand, Side};

const INSTALL_SCRIPTS: &[&str] = &["install", "prepare"];
const MAKEFILES: &[&str] = &["GNUmakefile", "makefile", "Makefile"];
const JUSTFILES: &[&str] = &["justfile", "Justfile", ".justfile"];
const MAX_MAKEFILES: usize = 200;

impl Reach<'_> {
    pub(super) fn follow_make(
        &mut self,
        program: &str,
        args: &[&str],
        dirs: &[String],
    ) -> Result<()> {
        let subdir = option_value(args, |flag| flag == "-C").unwrap_or(".");
        let dir = resolve(dirs, subdir).pop().unwrap_or_default();
        let names = match option_value(args, |flag| matches!(flag, "-f" | "--file" | "--justfile"))
        {
            Some(name) => vec![name],
            None if program == "just" => JUSTFILES.to_vec(),
            None => MAKEFILES.to_vec(),
        };
        let mut goals = operands(args, &["-C", "-f", "--file", "--justfile"]);
        goals.retain(|goal| !goal.contains(['=', '$']) && goal.parse::<u32>().is_err());
        if !self.visit(format!("{dir} {names:?} {goals:?}")) {
            return Ok(());
        }

        let (old, mut paths) = self.read_plan(Side::Base, &dir, &names, &goals)?;
        self.is_cut |= old.is_cut;
        if paths
            .iter()
            .any(|path| self.changed_paths.contains(path.as_str()))
        {
            let (new, new_paths) = self.read_plan(Side::Branch, &dir, &names, &goals)?;
            if !old.is_kept_by(&new) {
                paths.extend(new_paths);
                paths.iter().for_each(|path| self.note(path));
            }
        }

        for export in &old.exports {
            self.commands.push(ReachedCommand {
                file: Some(old.path.clone()),
                words: vec!["export".to_owned(), export.clone()],
            });
        }
        for line in &old.commands {
            self.follow_text_in(&old.path, line, std::slice::from_ref(&dir), Origin::Script)?;
        }
        Ok(())
    }

    /// Reads the first of `names` that exists, with its includes. Also returns the paths it tried.
    fn read_plan(
        &self,
        side: Side,
        dir: &str,
        names: &[&str],
        goals: &[&str],
    ) -> Result<(Plan, Vec<String>)> {
        let mut makefile = Makefile::default();
        let mut paths = Vec::new();
        for name in names {
            paths.push(join(dir, name));
            if let Some(text) = self.files.read(side, &join(dir, name))? {
                makefile.read(&text);
                break;
            }
        }

        let main_path = paths.last().cloned().unwrap_or_default();

        while paths.len() < MAX_MAKEFILES
            && let Some(include) = makefile.includes.pop()
        {
            let path = join(dir, &include);
            if !paths.contains(&path) {
                makefile.read(&self.files.read(side, &path)?.unwrap_or_default());
                paths.push(path);
            }
        }

        let mut plan = makefile.plan(goals);
        plan.path = main_path;
        plan.is_cut |= !makefile.includes.is_empty();
        Ok((plan, paths))
    }

    pub(super) fn follow_package_scripts(
        &mut self,
        program: &str,
        args: &[&str],
        dirs: &[String],
    ) -> Result<()> {
        const DIR_OPTIONS: &[&str] = &["--prefix", "-C", "--dir", "--cwd"];
        const WORKSPACE_WORDS: &[&str] = &[
            "-r",
            "--recursive",
            "-w",
            "-ws",
            "-F",
            "turbo",
            "lerna",
            "nx",
        ];

        let mut names = operands(args, DIR_OPTIONS);
        match names.first() {
            None | Some(&("ci" | "install" | "i")) => names = INSTALL_SCRIPTS.to_vec(),
            Some(&"t") => names = vec!["test"],
            // It may be a program, as in `pnpm exec tsx check.ts`.
            Some(_) => self.follow_command(args, false, dirs, Origin::Script)?,
        }

        let manifest = if program == "composer" {
            "composer.json"
        } else {
            "package.json"
        };
        let subdir = option_value(args, |flag| DIR_OPTIONS.contains(&flag)).unwrap_or(".");
        let mut paths = vec![join(
            &resolve(dirs, subdir).pop().unwrap_or_default(),
            manifest,
        )];

        let is_for_workspaces = args.iter().chain([&program]).any(|word| {
            WORKSPACE_WORDS.contains(word)
                || word.contains("workspace")
                || word.starts_with("--filter")
        });
        if is_for_workspaces {
            let added = self.files.added();
            let members = self
                .changed_paths
                .iter()
                .filter(|path| file_name(path) == manifest && !added.contains(path));
            paths.extend(members.map(|&path| path.to_owned()));
        }

        for path in paths {
            if self.visit(format!("{path} {names:?}")) {
                self.follow_manifest(&path, &names)?;
            }
        }
        Ok(())
    }

    fn follow_manifest(&mut self, path: &str, names: &[&str]) -> Result<()> {
        let scripts = |side| -> Result<_> {
            let manifest = self.files.read(side, path)?.unwrap_or_default();
            Ok(named_scripts(&manifest, names))
        };
        let old = scripts(Side::Base)?;
        if self.changed_paths.contains(path) && old != scripts(Side::Branch)? {
            self.note(path);
        }

        for (_, script) in old {
            self.follow_text_in(path, &script, &[parent(path).to_owned()], Origin::Script)?;
        }
        Ok(())
    }
}

/// The scripts of a manifest that running `names` runs, each with its name.
fn named_scripts(manifest: &str, names: &[&str]) -> Vec<(String, String)> {
    let is_named = |script: &str| {
        let hook_of = script.strip_prefix("pre").or(script.strip_prefix("post"));
        names.iter().any(|&name| match name.split_once('*') {
            Some((start, _)) => script.starts_with(start),
            None => script == name || hook_of == Some(name),
        })
    };

    // A manifest that cannot be parsed has no scripts, which is a change if it had some.
    let manifest: Value = serde_json::from_str(manifest).unwrap_or_default();
    let scripts = manifest["scripts"].as_object().into_iter().flatten();
    let mut named: Vec<(String, String)> = scripts
        .filter(|(name, _)| is_named(name))
        .map(|(name, script)| {
            (
                name.clone(),
                script
                    .as_str()
                    .map_or_else(|| script.to_string(), str::to_owned),
            )
        })
        .collect();
    named.sort();
    named
}
