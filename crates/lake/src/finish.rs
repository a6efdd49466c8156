//! The last step: checking the parts, and publishing the manifest.

use std::collections::{BTreeMap, BTreeSet};

use rowcast_engine::Part;

use crate::files::Draft;
use crate::manifest::{self, Record, Stored};
use crate::names::{self, Namer};
use crate::{
    Content, Copies, Error, ErrorKind, Manifest, Store, Table, copies, keys, placing, widen,
};

/// Checks that the parts in `store` cover their source exactly once, puts their files in the
/// tables' folders, publishes the manifest, and deletes what attempts have left. It is safe to run again, or twice at once.
///
/// A key that is in two parts is an error, unless `copies` can choose between them.
///
/// # Errors
/// If a part is missing, damaged or of another export, or the store fails. No manifest is made
/// then. Also if a file of the manifest has been damaged since.
pub fn finish(store: &Store, copies: Option<&mut dyn Copies>) -> Result<Manifest, Error> {
    let manifest = read_or_publish(store, names::MANIFEST, || {
        placing::place(store, read_or_publish(store, names::PLAN, || assemble(store, copies))?)
    })?;
    let sizes = store.sizes()?;
    let mut files = manifest.tables.values().flat_map(|table| &table.files);
    if let Some(file) = files.find(|file| sizes.get(&file.path) != Some(&file.bytes)) {
        let message = format!(
            "{store}/{} is in the manifest, but is missing or has changed. Export again, to an empty place",
            file.path
        );
        return Err(Error::new(ErrorKind::Damaged, message));
    }
    let kept: BTreeSet<&String> = manifest::paths(&manifest.tables).collect();
    store.discard(sizes.into_keys().filter(|path| names::is_ours(path) && !kept.contains(path)));
    Ok(manifest)
}

/// What is at `path`, once this process or another has written it.
fn read_or_publish(
    store: &Store,
    path: &str,
    make: impl FnOnce() -> Result<Manifest, Error>,
) -> Result<Manifest, Error> {
    if let Some(found) = manifest::read(store, path)? {
        return Ok(found);
    }
    match make() {
        Ok(own) => manifest::publish(store, path, own),
        // Another process may have got further, and deleted what this one was reading.
        Err(error) => manifest::read(store, path).ok().flatten().ok_or(error),
    }
}

fn assemble(store: &Store, mut copies: Option<&mut dyn Copies>) -> Result<Manifest, Error> {
    let (mut records, mut namer) = (records(store)?, Namer::new()?);
    check_coverage(store, &records)?;
    check_files(store, &records)?;
    let unread = leave_out_unread(&mut records);
    let mut tables = definitions(store, &records)?;

    for name in tables.keys() {
        let files = (0..)
            .zip(&records)
            .filter_map(|(part, record)| Some((part, &**record.keys.get(name)?)));
        let files: Vec<(u32, &str)> = files.collect();
        if files.len() < 2 {
            continue;
        }
        let rows =
            records.iter().filter_map(|record| record.tables.get(name)).map(Table::rows).sum();
        let copies = copies.as_deref_mut().filter(|copies| copies.table() == name);
        let shared =
            keys::shared(store, &files, rows, if copies.is_some() { usize::MAX } else { 1 })?;
        match (shared.values().next(), copies) {
            (None, _) => {}
            (Some(_), Some(copies)) => {
                copies::resolve(store, &mut records, &shared, copies, &mut namer)?
            }
            (Some(parts), None) => {
                let message = format!(
                    "parts {} and {} of {store} have rows of {name} with the same key; a layout may map two keys to one row",
                    parts[0], parts[1]
                );
                return Err(Error::new(ErrorKind::Conflict, message));
            }
        }
    }

    for (name, table) in &mut tables {
        widen::widen(store, name, table, &mut records, &mut namer)?;
        let parts = records.iter_mut().filter_map(|record| record.tables.remove(name));
        table.files = parts.flat_map(|part| part.files).filter(|file| file.rows > 0).collect();
        // Engines take a table's columns from its files.
        if table.files.is_empty() {
            table.files.push(Draft::new(table)?.upload(store, namer.data(0))?);
        }
    }
    let (origin, parts) = (records[0].origin.clone(), records.len() as u32);
    let warnings = records.iter().flat_map(|record| record.warnings.clone()).collect();
    let skipped = records.into_iter().flat_map(|record| record.skipped).collect();
    Ok(Manifest { format: Manifest::FORMAT, origin, parts, skipped, warnings, unread, tables })
}

/// Takes the tables that were not read out of all parts, and returns the reasons.
fn leave_out_unread(records: &mut [Record]) -> BTreeMap<String, String> {
    let mut unread = BTreeMap::new();
    for (index, record) in records.iter().enumerate() {
        for (name, reason) in &record.unread {
            let mut tables = records.iter().map(|it| it.tables.get(name));
            let is_read = match record.origin.content {
                // Changes say from which height on they are known, but cannot end or have a hole.
                Content::Changes => {
                    tables.position(|it| it.is_some()).is_some_and(|first| first > index)
                }
                // As in an index, only a table without rows counts as not read.
                _ => tables.flatten().any(|table| table.rows() > 0),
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

/// Those of all parts, of which there is at least one, in order.
fn records(store: &Store) -> Result<Vec<Record>, Error> {
    let found = store.list(names::PARTS)?;
    let parts: BTreeSet<Part> =
        found.iter().filter_map(|it| names::part_of_record(&it.path)).collect();
    let Some((first, last)) = parts.first().zip(parts.last()) else {
        return Err(Error::new(ErrorKind::Incomplete, format!("{store} has no finished part")));
    };
    if first.count() != last.count() {
        return Err(mixed(store, *first, *last, "they are counted differently"));
    }
    let is_missing =
        |index: &u32| !Part::new(*index, first.count()).is_ok_and(|part| parts.contains(&part));
    let missing: Vec<u32> = (0..first.count()).filter(is_missing).collect();
    if !missing.is_empty() {
        let some: Vec<String> =
            missing.iter().take(10).map(|index| format!("{index}/{}", first.count())).collect();
        let message = format!(
            "{store} lacks {} of its {} parts: {}{}. Run what is missing, and then finish again",
            missing.len(),
            first.count(),
            some.join(", "),
            if missing.len() > some.len() { " and more" } else { "" }
        );
        return Err(Error::new(ErrorKind::Incomplete, message));
    }
    let mut records: Vec<Record> = Vec::new();
    for part in &parts {
        let record: Record = manifest::read(store, &names::record(*part))?.ok_or_else(|| {
            Error::new(
                ErrorKind::Incomplete,
                format!("part {part} of {store} was deleted meanwhile"),
            )
        })?;
        if let Some(difference) =
            records.first().and_then(|it| it.origin.difference(&record.origin))
        {
            return Err(mixed(store, *first, *part, &difference));
        }
        records.push(record);
    }
    Ok(records)
}

fn mixed(store: &Store, one: Part, other: Part, difference: &str) -> Error {
    let message = format!(
        "parts {one} and {other} of {store} are of different exports, as {difference}. Delete the records of the wrong ones from {}/, and run what is then missing",
        names::PARTS
    );
    Error::new(ErrorKind::Conflict, message)
}

fn check_coverage(store: &Store, records: &[Record]) -> Result<(), Error> {
    let ends = [0].into_iter().chain(records.iter().map(|record| record.span.end));
    let starts = records.iter().map(|record| record.span.start).chain([records[0].origin.units]);
    match ends.zip(starts).enumerate().find(|(_, (end, start))| end != start) {
        None => Ok(()),
        Some((part, (end, start))) => Err(Error::new(
            ErrorKind::Conflict,
            format!(
                "the parts of {store} do not cover their source exactly once: the first {part} reach unit {end}, and what follows begins at {start}. Export again, to an empty place"
            ),
        )),
    }
}

fn check_files(store: &Store, records: &[Record]) -> Result<(), Error> {
    let sizes = store.sizes()?;
    for (index, record) in (0..).zip(records) {
        let data = record
            .tables
            .values()
            .flat_map(|table| &table.files)
            .map(|file| (&file.path, file.bytes));
        let hashes = record.keys.iter().map(|(table, path)| {
            let rows = record.tables.get(table).map_or(0, Table::rows);
            (path, rows.saturating_mul(size_of::<keys::KeyHash>() as u64))
        });
        if let Some((path, _)) =
            data.chain(hashes).find(|(path, bytes)| sizes.get(*path) != Some(bytes))
        {
            let part = Part::new(index, records.len() as u32).unwrap_or_default();
            let message = format!(
                "{store}/{path} is missing or has changed. Delete {}, and run part {part} again",
                names::record(part)
            );
            return Err(Error::new(ErrorKind::Damaged, message));
        }
    }
    Ok(())
}

/// The tables of all parts, without files. A part lacks those of a store that its heights do not have.
fn definitions(store: &Store, records: &[Record]) -> Result<BTreeMap<String, Table>, Error> {
    let mut tables: BTreeMap<String, Table> = BTreeMap::new();
    for (name, own) in records.iter().flat_map(|record| &record.tables) {
        let table = tables
            .entry(name.clone())
            .or_insert_with(|| Table { files: Vec::new(), ..own.clone() });
        table.first_height = table.first_height.min(own.first_height);
        if (&table.key, &table.columns) != (&own.key, &own.columns) {
            let message = format!("the parts of {store} have different columns for {name}");
            return Err(Error::new(ErrorKind::Conflict, message));
        }
    }
    if tables.is_empty() {
        return Err(Error::new(
            ErrorKind::Incomplete,
            format!("no part of {store} found anything to export"),
        ));
    }
    Ok(tables)
}
