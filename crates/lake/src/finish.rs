//! The last step: checking the parts, and publishing the manifest.

use std::collections::{BTreeMap, BTreeSet};

use crate::files::FileWriter;
use crate::manifest::{self, Record, Versioned};
use crate::names::{self, Namer};
use crate::store::Sizes;
use crate::{Blocks, Copies, Error, Manifest, Result, Store, copies, keys, parts, widen};

/// Checks that the parts in `store` cover their source exactly once, puts their files in the tables'
/// folders, publishes the manifest, and deletes what attempts have left. It is safe to run again, or
/// twice at once.
///
/// A key that is in two parts is an error, unless `copies` can choose between them.
///
/// # Errors
/// If a part is missing, damaged or of another export, or the store fails. No manifest is made
/// then. Also if a file of the manifest has been damaged since.
pub fn finish(store: &Store, copies: Option<&Copies<'_>>) -> Result<Manifest> {
    let manifest = read_or_publish(store, names::MANIFEST, || {
        place(store, read_or_publish(store, names::PLAN, || assemble(store, copies))?)
    })?;
    let sizes = store.sizes("")?;
    let mut files = manifest.tables.values().flat_map(|table| &table.files);
    if let Some(file) = files.find(|file| sizes.get(&file.path) != Some(&file.bytes)) {
        return Err(Error::damaged(format!(
            "{store}/{} is in the manifest, but is missing or has changed. Export again, to an empty place",
            file.path
        )));
    }
    store.discard(unlisted(&sizes, &manifest));
    Ok(manifest)
}

/// Reads `path`, or else makes and writes it. The first process to write it wins.
fn read_or_publish(
    store: &Store,
    path: &str,
    make: impl FnOnce() -> Result<Manifest>,
) -> Result<Manifest> {
    if let Some(found) = manifest::read(store, path)? {
        return Ok(found);
    }
    match make() {
        Ok(own) => manifest::publish(store, path, own),
        // Another process may have got further, and deleted what this one was reading.
        Err(error) => manifest::read(store, path).ok().flatten().ok_or(error),
    }
}

/// Makes the plan: the manifest, with the paths that its files have under `_parts`.
fn assemble(store: &Store, copies: Option<&Copies<'_>>) -> Result<Manifest> {
    let mut records = parts::read_checked(store)?;
    let unread = leave_out_unread(&mut records);
    let mut tables = parts::definitions(store, &records)?;
    let mut namer = Namer::new()?;
    for name in tables.keys() {
        if let Some(copies) = copies.filter(|copies| copies.table == name) {
            let duplicates = keys::duplicates(store, &records, name, usize::MAX)?;
            copies::resolve(store, &mut records, &duplicates, copies, &mut namer)?;
        } else if let Some((_, parts)) = keys::duplicates(store, &records, name, 1)?.pop_first() {
            return Err(Error::conflict(format!(
                "parts {} and {} of {store} have rows of {name} with the same key; a layout may map two keys to one row",
                parts[0], parts[1]
            )));
        }
    }
    for (name, table) in &mut tables {
        widen::widen(store, name, table, &mut records, &mut namer)?;
        let parts = records.iter_mut().filter_map(|record| record.tables.remove(name));
        table.files = parts.flat_map(|part| part.files).filter(|file| file.rows > 0).collect();
        // Engines take a table's columns from its files.
        if table.files.is_empty() {
            table.files.push(FileWriter::new(table)?.upload(store, namer.data(0))?);
        }
    }
    let (origin, parts) = (records[0].origin.clone(), records.len() as u32);
    let warnings = records.iter().flat_map(|record| record.warnings.clone()).collect();
    let blocks = Blocks::of_all(records.iter().filter_map(|record| record.blocks.as_ref()));
    let incomplete = records.iter().flat_map(|record| record.incomplete.clone());
    let incomplete = incomplete.filter(|(name, _)| tables.contains_key(name)).collect();
    let skipped = records.into_iter().flat_map(|record| record.skipped).collect();
    let format = Manifest::FORMAT;
    Ok(Manifest { format, origin, parts, skipped, warnings, unread, incomplete, blocks, tables })
}

/// Takes the tables that were not read out of all parts, and returns the reasons.
fn leave_out_unread(records: &mut [Record]) -> BTreeMap<String, String> {
    let mut unread = BTreeMap::new();
    // The last reason stays. As in an index, missing results go before what the other blocks lack.
    let mut parts = Vec::from_iter(records.iter().enumerate());
    parts.sort_by_key(|(_, part)| part.blocks.as_ref().map(|it| !it.without_results.is_empty()));
    for (index, record) in parts {
        for (name, reason) in &record.unread {
            let mut tables = records.iter().map(|it| it.tables.get(name));
            let has_changes = tables.clone().flatten().any(|table| table.first_height.is_some());
            let is_read = if has_changes {
                // Changes say from which height on they are known, but cannot end or have a hole.
                tables.position(|it| it.is_some()).is_some_and(|first| first > index)
            } else {
                // As in an index, only a table without rows counts as not read.
                tables.flatten().any(|table| table.rows() > 0)
            };
            if !is_read {
                unread.insert(name.clone(), reason.clone());
            }
        }
    }
    for record in records {
        record.tables.retain(|name, _| !unread.contains_key(name));
    }
    unread
}

/// Leaves the tables' folders with the files of `plan` and no others of rowcast's. Returns the
/// manifest, which is still to be published.
///
/// The plan is written once, so every process that finishes an export puts the same files there, and
/// can go on where a killed one stopped.
fn place(store: &Store, mut plan: Manifest) -> Result<Manifest> {
    let sizes = store.sizes("")?;
    let mut moves = Vec::new();
    for (name, table) in &mut plan.tables {
        for file in &mut table.files {
            let to = names::published(name, &file.path);
            let from = std::mem::replace(&mut file.path, to.clone());
            let is_placed = sizes.contains_key(&to);
            let path = if is_placed { &to } else { &from };
            if sizes.get(path) != Some(&file.bytes) {
                return Err(Error::damaged(format!(
                    "{store}/{path} is missing or has changed. Export again, to an empty place"
                )));
            }
            if !is_placed {
                moves.push((from, to));
            }
        }
    }
    store.copy(&moves)?;
    store.delete(unlisted(&sizes, &plan).filter(|path| path.ends_with(".parquet")))?;
    Ok(plan)
}

/// The files that rowcast has named, and that `manifest` does not list.
fn unlisted<'a>(files: &'a Sizes, manifest: &'a Manifest) -> impl Iterator<Item = &'a String> {
    let listed: BTreeSet<&String> = manifest::paths(&manifest.tables).collect();
    files.keys().filter(move |path| names::is_ours(path) && !listed.contains(path))
}
