//! Reading the records of all parts, and checking that they make one export.

use std::collections::{BTreeMap, BTreeSet};

use rowcast_engine::Part;

use crate::keys::KeyHash;
use crate::manifest::{self, Record};
use crate::{Error, Result, Store, Table, blocks, names};

/// The most missing parts that a message names.
const MAX_NAMED: usize = 10;

/// The parts that are finished.
pub(crate) fn list(store: &Store) -> Result<BTreeSet<Part>> {
    Ok(store.sizes(names::PARTS)?.keys().filter_map(|path| names::part_of_record(path)).collect())
}

/// Returns the records of all parts in order. There is at least one.
pub(crate) fn read_checked(store: &Store) -> Result<Vec<Record>> {
    let parts = list(store)?;
    let (Some(&first), Some(&last)) = (parts.first(), parts.last()) else {
        return Err(Error::incomplete(format!("{store} has no finished part")));
    };
    let mixed = |other: Part, how: &str| {
        format!(
            "parts {first} and {other} of {store} are of different exports, as {how}. Delete the records of the wrong ones from {}/, and run what is then missing",
            names::PARTS
        )
    };
    if first.count() != last.count() {
        return Err(Error::conflict(mixed(last, "they are counted differently")));
    }
    check_complete(store, &parts, first.count())?;
    let mut records: Vec<Record> = Vec::new();
    for &part in &parts {
        let Some(record) = manifest::read::<Record>(store, &names::record(part))? else {
            return Err(Error::incomplete(format!("part {part} of {store} was deleted meanwhile")));
        };
        let same = records.first().unwrap_or(&record).origin.check_same(&record.origin);
        same.map_err(|error| error.reword(|how| mixed(part, how)))?;
        records.push(record);
    }
    check_coverage(store, &records)?;
    check_blocks(store, &records)?;
    check_files(store, &parts, &records)?;
    Ok(records)
}

fn check_complete(store: &Store, parts: &BTreeSet<Part>, count: u32) -> Result<()> {
    let all = (0..count).filter_map(|index| Part::new(index, count).ok());
    let missing: Vec<Part> = all.filter(|part| !parts.contains(part)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let named: Vec<String> = missing.iter().take(MAX_NAMED).map(Part::to_string).collect();
    Err(Error::incomplete(format!(
        "{store} lacks {} of its {count} parts: {}{}. Run what is missing, and then finish again",
        missing.len(),
        named.join(", "),
        if missing.len() > MAX_NAMED { " and more" } else { "" }
    )))
}

fn check_coverage(store: &Store, records: &[Record]) -> Result<()> {
    let ends = [0].into_iter().chain(records.iter().map(|record| record.span.end));
    let starts = records.iter().map(|record| record.span.start).chain([records[0].origin.units]);
    match ends.zip(starts).enumerate().find(|(_, (end, start))| end != start) {
        None => Ok(()),
        Some((part, (end, start))) => Err(Error::conflict(format!(
            "the parts of {store} do not cover their source exactly once: the first {part} reach unit {end}, and what follows begins at {start}. Export again, to an empty place"
        ))),
    }
}

fn check_blocks(store: &Store, records: &[Record]) -> Result<()> {
    let Some(heights) = records[0].origin.block_heights else { return Ok(()) };
    let segments = records
        .iter()
        .enumerate()
        .flat_map(|(part, record)| record.segments.iter().map(move |segment| (part, segment)));
    let broken = |how: &str| {
        format!("the parts of {store} are not one chain, as {how}. Export again, to an empty place")
    };
    blocks::check_chain(heights, segments.collect()).map_err(|error| error.reword(broken))
}

fn check_files(store: &Store, parts: &BTreeSet<Part>, records: &[Record]) -> Result<()> {
    let sizes = store.sizes("")?;
    for (&part, record) in parts.iter().zip(records) {
        let files = record.tables.values().flat_map(|table| &table.files);
        let hashes = record.keys.iter().map(|(table, path)| {
            let rows = record.tables.get(table).map_or(0, Table::rows);
            (path, rows.saturating_mul(size_of::<KeyHash>() as u64))
        });
        let mut expected = files.map(|file| (&file.path, file.bytes)).chain(hashes);
        if let Some((path, _)) = expected.find(|(path, bytes)| sizes.get(*path) != Some(bytes)) {
            return Err(Error::damaged(format!(
                "{store}/{path} is missing or has changed. Delete {}, and run part {part} again",
                names::record(part)
            )));
        }
    }
    Ok(())
}

/// The tables of all parts, without files. A part lacks those of a store that its heights do not have.
pub(crate) fn definitions(store: &Store, records: &[Record]) -> Result<BTreeMap<String, Table>> {
    let mut tables: BTreeMap<String, Table> = BTreeMap::new();
    for (name, own) in records.iter().flat_map(|record| &record.tables) {
        let without_files = || Table { files: Vec::new(), ..own.clone() };
        let table = tables.entry(name.clone()).or_insert_with(without_files);
        table.first_height = table.first_height.min(own.first_height);
        if table.key != own.key || table.columns != own.columns {
            let message = format!("the parts of {store} have different columns for {name}");
            return Err(Error::conflict(message));
        }
    }
    if tables.is_empty() {
        return Err(Error::incomplete(format!("no part of {store} found anything to export")));
    }
    Ok(tables)
}
