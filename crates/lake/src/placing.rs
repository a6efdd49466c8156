//! Filling the tables' folders, which no attempt ever writes to.
//!
//! The plan is written once, so every process that finishes an export puts the same files there, and
//! can go on where a killed one stopped.

use std::collections::BTreeSet;

use crate::{Error, ErrorKind, Manifest, Store, manifest, names};

/// Leaves the tables' folders with the files of `plan` and no others of rowcast's. Returns the
/// manifest, which is still to be published.
pub(crate) fn place(store: &Store, mut plan: Manifest) -> Result<Manifest, Error> {
    let (sizes, mut moves) = (store.sizes()?, Vec::new());
    for (name, table) in &mut plan.tables {
        for file in &mut table.files {
            let from = std::mem::take(&mut file.path);
            file.path = names::published(name, &from);
            match (sizes.get(&file.path), sizes.get(&from)) {
                (Some(bytes), _) if *bytes == file.bytes => {}
                (None, Some(bytes)) if *bytes == file.bytes => {
                    moves.push((from, file.path.clone()))
                }
                (placed, _) => {
                    let path = if placed.is_some() { &file.path } else { &from };
                    let message = format!(
                        "{store}/{path} is missing or has changed. Export again, to an empty place"
                    );
                    return Err(Error::new(ErrorKind::Damaged, message));
                }
            }
        }
    }
    store.duplicate(&moves)?;
    let kept: BTreeSet<&String> = manifest::paths(&plan.tables).collect();
    let is_stray =
        |path: &String| path.ends_with(".parquet") && names::is_ours(path) && !kept.contains(path);
    store.delete(sizes.into_keys().filter(is_stray))?;
    Ok(plan)
}
