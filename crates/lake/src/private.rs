//! Keeping an export in a folder from the machine's other users.
//!
//! Every row is first written under `_parts`, which is closed before that. Its mode also tells later
//! processes, which may have no keys, that the export is private.

use std::fs;
use std::io;
use std::path::Path;

use crate::names;

/// The bits of the group and of others.
const SHARED: u32 = 0o077;
/// Marks a folder that is meant for all users, such as `/tmp`.
const STICKY: u32 = 0o1000;

/// Closes what an export has in `root`, and `root` itself if it has nothing else.
pub(crate) fn restrict_export(root: &Path) -> io::Result<()> {
    fs::create_dir_all(root.join(names::PARTS))?;
    let mut is_shared = mode(root)? & STICKY != 0;
    for entry in fs::read_dir(root)? {
        let path = entry?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let mut own = Vec::new();
        for file in fs::read_dir(&path).into_iter().flatten().flatten() {
            if name == names::PARTS
                || names::is_ours(&format!("{name}/{}", file.file_name().display()))
            {
                own.push(file.path());
            }
        }
        if own.is_empty() && name != names::PARTS && name != names::MANIFEST {
            is_shared = true;
        } else {
            own.iter().chain([&path]).try_for_each(|path| restrict(path))?;
        }
    }
    if !is_shared {
        // It may be another user's, as a mounted volume is. What it holds is closed anyway.
        let _ = restrict(root);
    }
    Ok(())
}

/// Closes the file at `path` under `root`, and its folder there, if the export is private.
pub(crate) fn inherit(root: &Path, path: &str) -> io::Result<()> {
    if !mode(&root.join(names::PARTS)).is_ok_and(|mode| mode & SHARED == 0) {
        return Ok(());
    }
    if let Some((folder, _)) = path.split_once('/') {
        restrict(&root.join(folder))?;
    }
    restrict(&root.join(path))
}

fn restrict(path: &Path) -> io::Result<()> {
    match mode(path).and_then(|mode| set_mode(path, mode & !SHARED)) {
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
    Ok(SHARED)
}

#[cfg(not(unix))]
fn set_mode(_: &Path, _: u32) -> io::Result<()> {
    Ok(())
}
