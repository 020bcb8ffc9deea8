//! Compiled kernels on disk. The cache is disposable: whatever goes wrong with it only costs a rebuild.
//!
//! An entry is the artefact followed by the SHA-256 of its key and the artefact, so a damaged, half-written or
//! misplaced one is never used. Entries appear by an atomic rename, in a directory that only its owner can write.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::Result;

/// Past this size, the oldest entries are deleted.
const CAPACITY_BYTES: u64 = 256 << 20;

/// The artefact for `key`, which must cover all that it depends on.
pub fn cached(key: &[&[u8]], build: impl FnOnce() -> Result<Vec<u8>>) -> Result<Vec<u8>> {
    let name =
        key.iter().fold(Sha256::new(), |hash, part| hash.chain_update(Sha256::digest(part))).finalize();
    let name = format!("{name:x}");
    let directory = directory().inspect_err(|fault| log::debug!("no kernel cache: {fault}")).ok();
    if let Some(artefact) = directory.as_deref().and_then(|directory| read(directory, &name)) {
        return Ok(artefact);
    }
    let artefact = build()?;
    if let Some(Err(fault)) = directory.map(|directory| write(&directory, &name, &artefact)) {
        log::debug!("a kernel was not cached: {fault}");
    }
    Ok(artefact)
}

/// The directory that the user has chosen for our files.
pub fn chosen_root() -> Option<PathBuf> {
    std::env::var_os("FUSEMAT_CACHE_DIR").filter(|path| !path.is_empty()).map(PathBuf::from)
}

fn directory() -> io::Result<PathBuf> {
    let root =
        chosen_root().or_else(|| Some(dirs::cache_dir()?.join("fusemat"))).ok_or(io::ErrorKind::NotFound)?;
    let directory = root.join("kernels");
    create_private(&directory)?;
    Ok(directory)
}

#[cfg(unix)]
fn create_private(directory: &Path) -> io::Result<()> {
    use std::os::unix::fs::{DirBuilderExt, MetadataExt};
    fs::DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
    let metadata = fs::metadata(directory)?;
    // SAFETY: `geteuid` has no preconditions.
    let private = metadata.uid() == unsafe { libc::geteuid() } && metadata.mode() & 0o022 == 0;
    if private {
        Ok(())
    } else {
        Err(io::Error::other(format!("others can write to {}", directory.display())))
    }
}

#[cfg(not(unix))]
fn create_private(directory: &Path) -> io::Result<()> {
    fs::create_dir_all(directory)
}

fn checksum(name: &str, artefact: &[u8]) -> [u8; 32] {
    Sha256::new_with_prefix(name).chain_update(artefact).finalize().into()
}

fn read(directory: &Path, name: &str) -> Option<Vec<u8>> {
    let entry = fs::read(directory.join(name)).ok()?;
    let (artefact, sum) = entry.split_last_chunk()?;
    (checksum(name, artefact) == *sum).then(|| artefact.to_vec())
}

fn write(directory: &Path, name: &str, artefact: &[u8]) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(directory)?;
    file.write_all(artefact)?;
    file.write_all(&checksum(name, artefact))?;
    file.persist(directory.join(name))?;
    trim(directory, CAPACITY_BYTES)
}

/// Deletes the oldest files, among them any that a killed process left, until the rest fit.
fn trim(directory: &Path, capacity: u64) -> io::Result<()> {
    let describe = |entry: io::Result<fs::DirEntry>| {
        let (entry, metadata) =
            entry.and_then(|entry| entry.metadata().map(|metadata| (entry, metadata))).ok()?;
        Some((metadata.modified().ok()?, metadata.len(), entry.path()))
    };
    let mut files: Vec<_> = fs::read_dir(directory)?.filter_map(describe).collect();
    files.sort_unstable();
    let mut kept = 0;
    for (_, bytes, path) in files.into_iter().rev() {
        kept += bytes;
        if kept > capacity {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, UNIX_EPOCH};

    use super::*;

    #[test]
    fn only_a_whole_entry_under_its_own_name_is_read() {
        let directory = tempfile::tempdir().unwrap();
        let directory = directory.path();
        write(directory, "a", b"code").unwrap();
        assert_eq!(read(directory, "a").unwrap(), b"code");
        fs::copy(directory.join("a"), directory.join("b")).unwrap();
        assert_eq!(read(directory, "b"), None);
        let entry = fs::read(directory.join("a")).unwrap();
        fs::write(directory.join("a"), &entry[1..]).unwrap();
        assert_eq!(read(directory, "a"), None);
    }

    #[test]
    fn the_oldest_entries_are_trimmed() {
        let directory = tempfile::tempdir().unwrap();
        for (age, name) in ["old", "middle", "new"].into_iter().enumerate() {
            let file = fs::File::create(directory.path().join(name)).unwrap();
            file.set_len(10).and(file.set_modified(UNIX_EPOCH + Duration::from_secs(age as u64))).unwrap();
        }
        trim(directory.path(), 25).unwrap();
        assert_eq!(
            ["old", "middle", "new"].map(|name| directory.path().join(name).exists()),
            [false, true, true]
        );
    }
}
