//! Private folders in `TMPDIR`, which outlive neither their process nor, after a kill, the next one.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

const PREFIX: &str = "rowcast-scratch-";
/// Its owner holds a lock on this file, which ends with the process.
const LOCK: &str = "lock";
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
        loop {
            let folder = builder.prefix(PREFIX).tempdir()?;
            // Until it is locked, another process may take it for abandoned and remove it.
            let lock = match File::create_new(folder.path().join(LOCK)) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                lock => lock?,
            };
            // Where files cannot be locked, no other process gets the lock either.
            let _ = lock.lock();
            if folder.path().join(LOCK).exists() {
                fs::create_dir(folder.path().join(CONTENT))?;
                let folder = folder.keep();
                own.push(folder.clone());
                return Ok(Scratch { content: folder.join(CONTENT), folder, _lock: lock });
            }
        }
    }

    /// Where its files go.
    pub fn path(&self) -> &Path {
        &self.content
    }

    /// Removes the folders of processes that were killed. Those of running ones stay.
    pub fn remove_abandoned() {
        for entry in fs::read_dir(std::env::temp_dir()).into_iter().flatten().flatten() {
            let is_scratch = entry.file_name().to_string_lossy().starts_with(PREFIX);
            if !is_scratch || !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                continue;
            }
            let (folder, lock) = (entry.path(), entry.path().join(LOCK));
            if !lock.symlink_metadata().is_ok_and(|lock| lock.is_file()) {
                let _ = fs::remove_dir(&folder);
            } else if let Ok(lock) = File::options().write(true).open(lock)
                && lock.try_lock().is_ok()
            {
                remove(&folder);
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
    let _ = fs::remove_dir_all(folder.join(REMOVED));
    let _ = fs::remove_dir_all(folder);
}
