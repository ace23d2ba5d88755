//! Files on their way between machines, as a tar archive. Only plain files travel, and only to places inside the
//! folder that they are unpacked into.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::messages::LETTER;
use crate::base::error::{Error, IoContext, Result};

const LETTER_BYTES: u64 = 64 << 20;

/// Whether `path` names something inside the folder that it is joined to, and outside any git folder.
pub fn is_inside(path: &Path) -> bool {
    let plain =
        |part| matches!(part, Component::Normal(name) if !name.eq_ignore_ascii_case(".git"));
    !path.as_os_str().is_empty() && path.components().all(plain)
}

/// Packs `letter`, and each file or folder of `contents` that exists, under the name beside it.
pub fn pack(path: &Path, letter: &impl Serialize, contents: &[(PathBuf, PathBuf)]) -> Result<()> {
    let mut archive = tar::Builder::new(BufWriter::new(File::create(path).context("write", path)?));
    let mut add = |name: &Path, mode: u32, size: u64, content: &mut dyn Read| {
        let mut header = tar::Header::new_gnu();
        header.set_size(size);
        header.set_mode(mode);
        // The size is promised, whatever happens to the file meanwhile.
        archive
            .append_data(&mut header, name, content.chain(io::repeat(0)).take(size))
            .context("write", path)
    };
    let letter = serde_json::to_vec(letter).context("write", path)?;
    add(
        Path::new(LETTER),
        0o644,
        letter.len() as u64,
        &mut &letter[..],
    )?;
    for (name, source) in contents {
        let walk = walkdir::WalkDir::new(source).into_iter();
        let walk = walk
            .filter_entry(|entry| !entry.file_name().eq_ignore_ascii_case(".git"))
            .flatten();
        for entry in walk
            .filter(|entry| entry.file_type().is_file() || (entry.depth() == 0 && source.is_file()))
        {
            let mut file = match File::open(entry.path()) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                opened => opened.context("read", entry.path())?,
            };
            let found = file.metadata().context("read", entry.path())?;
            let within = entry
                .path()
                .strip_prefix(source)
                .into_iter()
                .flat_map(Path::components);
            let name: PathBuf = name.components().chain(within).collect();
            add(
                &name,
                found.permissions().mode() & 0o777,
                found.len(),
                &mut file,
            )?;
        }
    }
    archive
        .into_inner()
        .and_then(|mut file| file.flush())
        .context("write", path)
}

/// Unpacks into `folder`, which must hold no link, and returns the letter.
pub fn unpack<T: DeserializeOwned>(path: &Path, folder: &Path) -> Result<T> {
    let mut archive = tar::Archive::new(BufReader::new(File::open(path).context("read", path)?));
    let mut letter = None;
    for entry in archive.entries().context("read", path)? {
        let mut entry = entry.context("read", path)?;
        let name = entry.path().context("read", path)?.into_owned();
        if !is_inside(&name) || !entry.header().entry_type().is_file() {
            return Err(Error::Refused(format!(
                "{name:?} is not a plain file inside its parcel"
            )));
        }
        if name == Path::new(LETTER) {
            letter = Some(serde_json::from_reader(entry.take(LETTER_BYTES)).context("read", path)?);
            continue;
        }
        let target = folder.join(name);
        let mode = if entry.header().mode().is_ok_and(|mode| mode & 0o100 != 0) {
            0o777
        } else {
            0o666
        };
        target
            .parent()
            .map(fs::create_dir_all)
            .transpose()
            .context("create", &target)?;
        let file = File::options()
            .write(true)
            .create_new(true)
            .mode(mode)
            .open(&target);
        file.and_then(|mut file| io::copy(&mut entry, &mut file))
            .context("write", &target)?;
    }
    letter.ok_or_else(|| Error::Refused(format!("the parcel has no {LETTER}")))
}

/// Moves the unpacked files of `from` into the folder `to`, durably. A link or file in the way is replaced.
pub fn deliver(from: &Path, to: &Path) -> Result<()> {
    for entry in fs::read_dir(from).into_iter().flatten() {
        let entry = entry.context("read", from)?;
        let source = entry.path();
        let target = to.join(entry.file_name());
        let is_folder = fs::symlink_metadata(&target).is_ok_and(|found| found.is_dir());
        if source.is_dir() {
            if !is_folder {
                let _ = fs::remove_file(&target);
                fs::create_dir(&target).context("create", &target)?;
            }
            deliver(&source, &target)?;
            continue;
        }
        if is_folder {
            fs::remove_dir_all(&target).context("replace", &target)?;
        }
        if fs::rename(&source, &target).is_err() {
            // The two may be on different disks.
            let _ = fs::remove_file(&target);
            fs::copy(&source, &target).context("write", &target)?;
        }
        File::open(&target)
            .and_then(|file| file.sync_data())
            .context("sync", &target)?;
    }
    File::open(to)
        .and_then(|folder| folder.sync_all())
        .context("sync", to)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn files_arrive_with_their_bytes_and_links_neither_travel_nor_are_written_through() {
        let base = tempfile::tempdir().unwrap();
        let at = |path: &str| base.path().join(path);
        let long = format!("deep/{}", "é".repeat(100));
        ["from/deep", "from/.git", "to", "elsewhere"]
            .iter()
            .for_each(|path| fs::create_dir_all(at(path)).unwrap());
        for name in [&long, "run.sh", ".git/config"] {
            fs::write(at("from").join(name), name).unwrap();
        }
        fs::set_permissions(at("from/run.sh"), fs::Permissions::from_mode(0o4755)).unwrap();
        symlink(at("from/run.sh"), at("from/link")).unwrap();
        symlink(at("elsewhere"), at("to/deep")).unwrap();
        pack(
            &at("parcel"),
            &"words",
            &[("folder".into(), at("from")), ("log".into(), at("none"))],
        )
        .unwrap();
        assert_eq!(
            unpack::<String>(&at("parcel"), &at("open")).unwrap(),
            "words"
        );
        deliver(&at("open/folder"), &at("to")).unwrap();
        assert_eq!(fs::read_to_string(at("to").join(&long)).unwrap(), long);
        assert_eq!(
            fs::metadata(at("to/run.sh")).unwrap().permissions().mode() & 0o4100,
            0o100
        );
        assert_eq!(
            ["to", "elsewhere"].map(|path| fs::read_dir(at(path)).unwrap().count()),
            [2, 0]
        );
    }

    #[test]
    fn a_name_that_leads_out_and_all_that_is_no_plain_file_are_refused() {
        use tar::EntryType::{Fifo, Link, Regular, Symlink};
        let base = tempfile::tempdir().unwrap();
        let absolute = base.path().join("out").display().to_string();
        let names = [
            "../out",
            "a/../../out",
            &absolute,
            "a/.git/config",
            ".GIT/config",
        ]
        .map(|name| (name, Regular));
        for (name, kind) in names
            .into_iter()
            .chain([("a", Symlink), ("a", Link), ("a", Fifo)])
        {
            let mut header = tar::Header::new_old();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_entry_type(kind);
            header.set_size(0);
            header.set_cksum();
            let parcel = base.path().join("parcel");
            let mut archive = tar::Builder::new(Vec::new());
            archive.append(&header, io::empty()).unwrap();
            fs::write(&parcel, archive.into_inner().unwrap()).unwrap();
            let refusal = unpack::<String>(&parcel, &base.path().join("open"))
                .unwrap_err()
                .to_string();
            assert!(
                refusal.contains("not a plain file inside"),
                "{name}: {refusal}"
            );
            assert_eq!(fs::read_dir(base.path()).unwrap().count(), 1, "{name}");
        }
    }
}
