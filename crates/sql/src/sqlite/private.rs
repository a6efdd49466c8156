//! Keeping a file and its logs from other users.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

/// Creates the file, unless it is there, so that no other user can ever have had it open. SQLite
/// gives the logs that it makes the mode of their file.
pub(super) fn create(path: &Path) -> io::Result<()> {
    match File::options().write(true).create_new(true).mode(0o600).open(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => restrict(path),
        created => created.map(drop),
    }
}

/// A file that only its group may read was shared on purpose, and keeps its mode.
fn restrict(path: &Path) -> io::Result<()> {
    for suffix in ["", "-wal", "-shm", "-journal"] {
        let mut name = path.as_os_str().to_owned();
        name.push(suffix);
        let mode = match fs::metadata(&name) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            metadata => metadata?.permissions().mode(),
        };
        if mode & 0o007 != 0 {
            fs::set_permissions(&name, Permissions::from_mode(mode & 0o700)).map_err(|error| {
                let problem = "it would hold decrypted values, and cannot be closed to other users";
                io::Error::new(error.kind(), format!("{problem}: {error}"))
            })?;
        }
    }
    Ok(())
}
