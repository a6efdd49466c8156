//! Unpacks the sources that are archives, with progress.

use std::path::{Path, PathBuf};

use rowcast_cosmos::{Aliases, Archive, Needs, Probed, Unpacked};
use rowcast_engine::Shutdown;

use crate::{Diagnostic, Error, Progress};

pub(crate) type Watch<'a> = &'a mut dyn FnMut(Progress<'_>);

/// Unpacks `archive`, and has `aliases` give its name to the result.
pub(crate) fn unpack(
    archive: Archive,
    needs: Needs,
    aliases: &mut Aliases,
    shutdown: &Shutdown,
    watch: Watch,
) -> Result<Unpacked, rowcast_cosmos::Error> {
    watch(Progress::Began(&format!("Unpacking {}", archive.name())));
    let total = archive.size();
    let unpacked =
        archive.unpack(needs, shutdown, &mut |read| watch(Progress::Unpacking { read, total }))?;
    unpacked.add_to(aliases);
    Ok(unpacked)
}

/// Replaces each of `paths` that is an archive by what it holds. One that is given twice is unpacked once.
pub(crate) fn unpack_all(
    paths: &mut [PathBuf],
    needs: Needs,
    aliases: &mut Aliases,
    watch: Watch,
) -> Result<Vec<Unpacked>, Error> {
    let mut all = Vec::new();
    for position in 0..paths.len() {
        let given = paths[position].clone();
        let archive = match Archive::probe(&given)? {
            Probed::Archive(archive) => archive,
            Probed::Pipe(_) if position == 0 => return Err(no_state(&given)),
            Probed::Pipe(_) | Probed::Other => continue,
        };
        let unpacked = unpack(archive, needs, aliases, &Shutdown::new(), watch)?;
        for path in paths.iter_mut().filter(|path| **path == given) {
            unpacked.path().clone_into(path);
        }
        all.push(unpacked);
    }
    Ok(all)
}

fn no_state(pipe: &Path) -> Error {
    let name = if pipe == Path::new("-") { Path::new("standard input") } else { pipe }.display();
    Error::settings(format!("{name} has no archive of a node's files"))
}

/// Makes `diagnostic` name the archives, and not the folders that they were unpacked to.
pub(crate) fn rename(diagnostic: &mut Diagnostic, aliases: &Aliases) {
    diagnostic.message = aliases.rename(&diagnostic.message);
}

/// The same for an error.
pub(crate) fn renamed(mut error: Error, aliases: &Aliases) -> Error {
    rename(&mut error.diagnostic, aliases);
    error
}

/// The same for all that `watch` is told.
pub(crate) fn renaming<'a>(
    watch: Watch<'a>,
    aliases: &'a Aliases,
) -> impl FnMut(Progress<'_>) + 'a {
    move |progress| match progress {
        Progress::Began(step) => watch(Progress::Began(&aliases.rename(step))),
        Progress::Warning(warning) => {
            let mut warning = warning.clone();
            rename(&mut warning, aliases);
            watch(Progress::Warning(&warning));
        }
        other => watch(other),
    }
}
