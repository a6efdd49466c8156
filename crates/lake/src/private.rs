//! Keeping an export in a folder from the machine's other users.
//!
//! Every row is first written under `_parts`, which is restricted before that. A file there tells later
//! processes, which may have no keys, that the export is private.

use std::fs;
use std::io;
use std::path::Path;

use rowcast_engine::private_mode;

use crate::names;

/// Marks a folder that is meant for all users, such as `/tmp`.
const STICKY: u32 = 0o1000;

/// Restricts what an export has in `root`, and `root` itself if it has nothing else.
pub(crate) fn restrict_export(root: &Path) -> io::Result<()> {
    fs::create_dir_all(root.join(names::PARTS))?;
    let was_private = root.join(names::PRIVATE).try_exists()?;
    let mut is_shared = mode(root)? & STICKY != 0;
    for entry in fs::read_dir(root)? {
        let path = entry?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let mut own = Vec::new();
        for file in fs::read_dir(&path).into_iter().flatten().flatten() {
            let is_ours = names::is_ours(&format!("{name}/{}", file.file_name().display()));
            if is_ours || name == names::PARTS {
                own.push(file.path());
            }
        }
        if own.is_empty() && name != names::PARTS && name != names::MANIFEST {
            is_shared = true;
        } else {
            own.iter().chain([&path]).try_for_each(|path| restrict(path, was_private))?;
        }
    }
    if !is_shared {
        // It may be another user's, as a mounted volume is. Its contents are private anyway.
        let _ = restrict(root, was_private);
    }
    if !was_private {
        fs::write(root.join(names::PRIVATE), [])?;
        inherit(root, names::PRIVATE)?;
    }
    Ok(())
}

/// Restricts the new file at `path` under `root`, and its table's folder, if the export is private.
pub(crate) fn inherit(root: &Path, path: &str) -> io::Result<()> {
    if !root.join(names::PRIVATE).try_exists()? {
        return Ok(());
    }
    if let Some((folder, _)) = path.split_once('/') {
        restrict(&root.join(folder), folder == names::PARTS)?;
    }
    restrict(&root.join(path), false)
}

fn restrict(path: &Path, was_private: bool) -> io::Result<()> {
    let restricted = mode(path).and_then(|mode| match private_mode(mode, was_private) {
        same if same == mode => Ok(()),
        private => set_mode(path, private),
    });
    match restricted {
        // Another process may be deleting what attempts have left.
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}

#[cfg(unix)]
fn mode(path: &Path) -> io::Result<u32> {
    Ok(std::os::unix::fs::MetadataExt::mode(&path.metadata()?))
}

#[cfg(unix)]
fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(mode))
}

/// Elsewhere a file has the access rules of its folder.
#[cfg(not(unix))]
fn mode(_: &Path) -> io::Result<u32> {
    Ok(0)
}

#[cfg(not(unix))]
fn set_mode(_: &Path, _: u32) -> io::Result<()> {
    Ok(())
}
