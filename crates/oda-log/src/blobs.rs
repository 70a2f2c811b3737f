//! Attachments and long outputs: files named by their hash, stored once for all chats.
//!
//! A chat reads its files from its own folder, where each is a hard link to the one copy in the shared folder.
//! So the link count says whether any chat still needs a file, and a chat's folder is whole by itself.

use std::fs;
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::disk::if_found;
use crate::{Disk, RealDisk};

#[derive(Clone, Debug)]
pub struct Blobs {
    pub shared: PathBuf,
    pub own: PathBuf,
}

impl Blobs {
    /// Stores `content` durably and returns its BLAKE3 hash.
    pub fn store(&self, content: &mut dyn Read) -> io::Result<[u8; 32]> {
        RealDisk.create_folder(&self.shared)?;
        let mut file = NamedTempFile::new_in(&self.shared)?;
        io::copy(content, &mut file)?;
        let hash = hash_of(file.path())?;
        let shared = self.shared.join(hash.to_hex().as_str());
        // Either copy may have been changed, by a command with full permissions for one.
        if if_found(hash_of(&shared))? != Some(hash) {
            file.as_file()
                .set_permissions(fs::Permissions::from_mode(0o400))?;
            file.as_file().sync_all()?;
            file.persist(&shared)?;
        }
        let own = self.own.join(hash.to_hex().as_str());
        if if_found(hash_of(&own))?.is_some_and(|found| found != hash) {
            fs::remove_file(own)?;
        }
        self.adopt([shared])?;
        Ok(hash.into())
    }

    /// Gives this chat the files of another.
    pub fn inherit(&self, other: &Self) -> io::Result<()> {
        let files = other.files()?;
        if files.is_empty() {
            Ok(())
        } else {
            self.adopt(files)
        }
    }

    /// Removes this chat's files, and the shared copies that no other chat has.
    pub fn release(&self) -> io::Result<()> {
        for file in self.files()? {
            fs::remove_file(&file)?;
            let shared = self.shared.join(file.file_name().unwrap_or_default());
            if if_found(fs::metadata(&shared))?.is_some_and(|metadata| metadata.nlink() == 1) {
                if_found(fs::remove_file(shared))?;
            }
        }
        Ok(())
    }

    fn files(&self) -> io::Result<Vec<PathBuf>> {
        let Some(entries) = if_found(fs::read_dir(&self.own))? else {
            return Ok(Vec::new());
        };
        entries.map(|entry| Ok(entry?.path())).collect()
    }

    fn adopt(&self, files: impl IntoIterator<Item = PathBuf>) -> io::Result<()> {
        RealDisk.create_folder(&self.own)?;
        for file in files {
            let own = self.own.join(file.file_name().unwrap_or_default());
            // Some file systems have no hard links, and all limit their number.
            if !own.exists() && fs::hard_link(&file, &own).is_err() {
                let copy = NamedTempFile::new_in(&self.own)?;
                fs::copy(&file, copy.path())?;
                copy.as_file().sync_all()?;
                copy.persist(&own)?;
            }
        }
        RealDisk.sync_folder(&self.own)
    }
}

fn hash_of(path: &Path) -> io::Result<blake3::Hash> {
    Ok(blake3::Hasher::new()
        .update_reader(fs::File::open(path)?)?
        .finalize())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn storing_a_file_again_mends_a_copy_that_was_changed() {
        let root = tempfile::tempdir().unwrap();
        let blobs = Blobs {
            shared: root.path().join("blobs"),
            own: root.path().join("a"),
        };
        let name = blake3::Hash::from(blobs.store(&mut &b"notes"[..]).unwrap()).to_hex();
        let own = blobs.own.join(name.as_str());
        assert!(fs::metadata(&own).unwrap().permissions().readonly());
        fs::set_permissions(&own, fs::Permissions::from_mode(0o600)).unwrap();
        fs::write(&own, "changed").unwrap();
        blobs.store(&mut &b"notes"[..]).unwrap();
        assert_eq!(fs::read(own).unwrap(), b"notes");
    }

    #[test]
    fn a_file_is_stored_once_and_goes_with_its_last_chat() {
        let root = tempfile::tempdir().unwrap();
        let chat = |id: &str| Blobs {
            shared: root.path().join("blobs"),
            own: root.path().join(id),
        };
        let [a, b, branch] = ["a", "b", "branch"].map(chat);
        let name = blake3::Hash::from(a.store(&mut &b"picture"[..]).unwrap()).to_hex();
        b.store(&mut &b"picture"[..]).unwrap();
        branch.inherit(&a).unwrap();
        assert_eq!(
            fs::metadata(a.shared.join(name.as_str())).unwrap().nlink(),
            4
        );

        a.release().unwrap();
        b.release().unwrap();
        assert_eq!(
            fs::read(branch.own.join(name.as_str())).unwrap(),
            b"picture"
        );
        branch.release().unwrap();
        assert_eq!(fs::read_dir(&a.shared).unwrap().count(), 0);
    }
}
