//! Private folders in `TMPDIR`, which outlive neither their process nor, after a kill, the next one.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::packing::head;

const PREFIX: &str = "rowcast-scratch-";
/// Its owner holds a lock on this file, which ends with the process. It has the lines of [`machine`].
const LOCK: &str = "lock";
const MAX_LOCK_BYTES: u64 = 1024;
const CONTENT: &str = "content";
const REMOVED: &str = "removed";

/// This process's folders. Whoever adds to one holds the mutex, so that none grows while it is removed.
static OWN: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

fn own() -> MutexGuard<'static, Vec<PathBuf>> {
    OWN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A folder that only its owner can enter, and that is removed when it is dropped.
#[derive(Debug)]
pub struct Scratch {
    folder: PathBuf,
    content: PathBuf,
    _lock: File,
}

impl Scratch {
    /// Makes one, after removing those that killed processes have left.
    ///
    /// # Errors
    /// If `TMPDIR` cannot be written to.
    pub fn new() -> io::Result<Scratch> {
        Scratch::remove_abandoned();
        let mut own = own();
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder = builder.prefix(PREFIX).tempdir()?;
        let mut lock = File::create_new(folder.path().join(LOCK))?;
        // Where files cannot be locked, no other process gets the lock either.
        let _ = lock.lock();
        // Until the file names a machine, no process takes the folder for abandoned.
        lock.write_all(machine().join("\n").as_bytes())?;
        fs::create_dir(folder.path().join(CONTENT))?;
        let folder = folder.keep();
        own.push(folder.clone());
        Ok(Scratch { content: folder.join(CONTENT), folder, _lock: lock })
    }

    /// Where its files go.
    pub fn path(&self) -> &Path {
        &self.content
    }

    /// Removes the folders of this user's processes that were killed on this machine. Any other stays.
    pub fn remove_abandoned() {
        for entry in fs::read_dir(std::env::temp_dir()).into_iter().flatten().flatten() {
            if entry.file_name().to_string_lossy().starts_with(PREFIX)
                && entry.metadata().is_ok_and(|about| about.is_dir() && is_private(&about))
                && let Some(_lock) = abandoned_lock(&entry.path().join(LOCK))
            {
                remove(&entry.path());
            }
        }
    }

    /// Removes this process's folders, and calls `exit`, which is to end the process. It is for a thread
    /// that has received a signal. Meanwhile, any other thread that makes or drops one waits.
    pub fn remove_all_and(exit: impl FnOnce()) {
        let own = own();
        own.iter().for_each(|folder| remove(folder));
        exit();
    }

    pub(crate) fn create_folder(&self, name: &Path) -> io::Result<()> {
        let _own = own();
        fs::create_dir_all(self.content.join(name))
    }

    pub(crate) fn create_file(&self, name: &Path) -> io::Result<File> {
        let (_own, path) = (own(), self.content.join(name));
        File::create(&path).or_else(|error| match path.parent() {
            Some(parent) if error.kind() == io::ErrorKind::NotFound => {
                fs::create_dir_all(parent).and_then(|()| File::create(&path))
            }
            _ => Err(error),
        })
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let mut own = own();
        remove(&self.folder);
        own.retain(|folder| *folder != self.folder);
    }
}

fn remove(folder: &Path) {
    // A thread that is still reading must find all of the files or none.
    let _ = fs::rename(folder.join(CONTENT), folder.join(REMOVED));
    // The lock goes last, so that the next process finishes a removal that was cut short.
    for name in [REMOVED, CONTENT] {
        let _ = fs::remove_dir_all(folder.join(name));
    }
    let _ = fs::remove_file(folder.join(LOCK));
    let _ = fs::remove_dir(folder);
}

/// What tells this machine from others that share `TMPDIR`, and may not see its locks. Its name outlasts
/// a restart, and its kernel's boot id is the same in containers that each have a new name.
fn machine() -> Vec<String> {
    let boot_id = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok();
    let names = [whoami::hostname().ok(), boot_id].into_iter().flatten();
    names.map(|name| name.trim().to_owned()).filter(|name| !name.is_empty()).collect()
}

/// Takes the lock at `path`, if a process of this machine made it and has ended.
fn abandoned_lock(path: &Path) -> Option<File> {
    path.symlink_metadata().ok().filter(fs::Metadata::is_file)?;
    let lock = File::options().read(true).write(true).open(path).ok()?;
    let owner = String::from_utf8(head(&lock, MAX_LOCK_BYTES).ok()?).ok()?;
    let is_local = machine().iter().any(|name| owner.lines().any(|line| line == name));
    (is_local && lock.try_lock().is_ok()).then_some(lock)
}

/// Whether only this user can change what is in the folder.
#[cfg(unix)]
fn is_private(folder: &fs::Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;
    // A network file system may map users, so a new file shows who this one is there.
    let own = || tempfile::tempfile()?.metadata();
    folder.mode() & 0o777 == 0o700 && own().is_ok_and(|own| own.uid() == folder.uid())
}

#[cfg(not(unix))]
fn is_private(_: &fs::Metadata) -> bool {
    true
}
