//! Keeping one copy of a thing that several parts have read, such as a run that is in two files.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

use crate::cells::Cells;
use crate::files::{Draft, Written};
use crate::keys::{self, KeyHash};
use crate::manifest::Record;
use crate::names::Namer;
use crate::{Error, ErrorKind, Store, Table};

/// How to choose among the copies of a thing.
///
/// A thing is a row of [`table`](Copies::table), with the rows of each table whose key begins with
/// the same columns.
pub trait Copies {
    /// The table that has one row for each thing.
    fn table(&self) -> &str;

    /// Its column that copies are judged by.
    fn column(&self) -> &str;

    /// Chooses between a copy and one from a `later` part. `name` is their key, as text.
    ///
    /// # Errors
    /// With the reason, if no export can be made of the two.
    fn choose(&mut self, name: &str, earlier: &[u8], later: &[u8]) -> Result<Choice, String>;
}

/// Which of two [`Copies`] to keep.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Choice {
    /// The earlier one.
    Earlier,
    /// The later one.
    Later,
    /// The earlier one, with this among what the manifest lists as skipped.
    Skip(String),
}

/// Takes the rows of the losing copies out of the parts. The files that had them stay as they are.
pub(crate) fn resolve(
    store: &Store,
    records: &mut [Record],
    shared: &BTreeMap<KeyHash, Vec<u32>>,
    copies: &mut dyn Copies,
    namer: &mut Namer,
) -> Result<(), Error> {
    let parts: BTreeSet<u32> = shared.values().flatten().copied().collect();
    let mut best =
        Best { file: tempfile::tempfile().map_err(Error::scratch)?, places: BTreeMap::new() };
    for &part in &parts {
        let Record { tables, skipped, .. } = &mut records[part as usize];
        let Some(table) = tables.get(copies.table()) else { continue };
        skipped.extend(judge(store, part, table, shared, copies, &mut best)?);
    }
    for part in parts {
        let has_lost =
            |hash: &KeyHash| best.places.get(hash).is_some_and(|place| place.part != part);
        if !shared.iter().any(|(hash, parts)| parts.contains(&part) && has_lost(hash)) {
            continue;
        }
        let tables = &mut records[part as usize].tables;
        let Some(owner) = tables.get(copies.table()).map(|table| table.key.clone()) else {
            continue;
        };
        for table in tables.values_mut().filter(|table| table.key.starts_with(&owner)) {
            for file in std::mem::take(&mut table.files) {
                match without(&Written::fetch(store, table, &file)?, table, owner.len(), has_lost)?
                {
                    Some(draft) => table.files.push(draft.upload(store, namer.data(part))?),
                    None => table.files.push(file),
                }
            }
        }
    }
    Ok(())
}

/// The best copy of each thing so far. They may be many and large, so they wait on the disk.
struct Best {
    file: File,
    places: BTreeMap<KeyHash, Place>,
}

struct Place {
    part: u32,
    offset: u64,
    length: usize,
}

impl Best {
    fn get(&mut self, hash: &KeyHash) -> io::Result<Option<Vec<u8>>> {
        let Some(place) = self.places.get(hash) else { return Ok(None) };
        let mut copy = vec![0; place.length];
        self.file.seek(SeekFrom::Start(place.offset))?;
        self.file.read_exact(&mut copy).map(|()| Some(copy))
    }

    fn set(&mut self, hash: KeyHash, part: u32, copy: &[u8]) -> io::Result<()> {
        let offset = self.file.seek(SeekFrom::End(0))?;
        self.places.insert(hash, Place { part, offset, length: copy.len() });
        self.file.write_all(copy)
    }
}

/// Returns what was skipped.
fn judge(
    store: &Store,
    part: u32,
    table: &Table,
    shared: &BTreeMap<KeyHash, Vec<u32>>,
    copies: &mut dyn Copies,
    best: &mut Best,
) -> Result<Vec<String>, Error> {
    let mut skipped = Vec::new();
    let column =
        table.columns.iter().position(|column| column.name == copies.column()).ok_or_else(
            || {
                Error::new(
                    ErrorKind::Damaged,
                    format!("{} has no column {}", copies.table(), copies.column()),
                )
            },
        )?;
    for file in &table.files {
        let file = Written::fetch(store, table, file)?;
        for group in 0..file.groups() {
            let (key, judged) =
                (file.read(group, 0..table.key.len())?, file.read(group, [column])?);
            let mut cells: Vec<_> = key.iter().map(Cells::iter).collect();
            for copy in judged.iter().flat_map(Cells::iter).map(Option::unwrap_or_default) {
                let key: Vec<_> = cells.iter_mut().map(|column| column.next().flatten()).collect();
                let hash = keys::hash(key.iter().copied());
                if !shared.contains_key(&hash) {
                    continue;
                }
                let name: Vec<_> = key.into_iter().flatten().map(String::from_utf8_lossy).collect();
                let earlier = best.get(&hash).map_err(Error::scratch)?;
                let choice = earlier.map_or(Ok(Choice::Later), |earlier| {
                    copies.choose(&name.join("/"), &earlier, copy)
                });
                match choice.map_err(|reason| Error::new(ErrorKind::Conflict, reason))? {
                    Choice::Earlier => {}
                    Choice::Later => best.set(hash, part, copy).map_err(Error::scratch)?,
                    Choice::Skip(reason) => skipped.push(reason),
                }
            }
        }
    }
    Ok(skipped)
}

/// `file` without the rows whose first `owner_len` columns have lost. `None` if it has none.
fn without(
    file: &Written,
    table: &Table,
    owner_len: usize,
    has_lost: impl Fn(&KeyHash) -> bool,
) -> Result<Option<Draft>, Error> {
    let mut losses: Vec<Vec<bool>> = Vec::new();
    for group in 0..file.groups() {
        losses.push(keys::hashes(&file.read(group, 0..owner_len)?).iter().map(&has_lost).collect());
    }
    if !losses.iter().flatten().any(|is_lost| *is_lost) {
        return Ok(None);
    }
    let mut draft = Draft::new(table)?;
    for (group, losses) in losses.iter().enumerate() {
        let keep = |cells: Cells| {
            let mut kept = Cells::default();
            cells
                .iter()
                .zip(losses)
                .filter(|(_, is_lost)| !**is_lost)
                .for_each(|(cell, _)| kept.push(cell));
            kept
        };
        draft
            .add_group(file.read(group, 0..table.columns.len())?.into_iter().map(keep).collect())?;
    }
    Ok(Some(draft))
}
