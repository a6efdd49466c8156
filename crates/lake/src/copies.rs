//! Keeping one copy of a thing that several parts have read, such as a run that is in two files.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

use crate::ErrorKind::DifferingCopies;
use crate::files::{FileReader, FileWriter};
use crate::keys::{self, Duplicates, KeyHash};
use crate::manifest::Record;
use crate::names::Namer;
use crate::{Error, Result, Store, Table, cells};

/// How to choose among the copies of a thing.
///
/// A thing is a row of `table`, with the rows of each table whose key begins with the same columns.
pub struct Copies<'a> {
    /// The table that has one row for each thing.
    pub table: &'a str,
    /// Its column that copies are compared by.
    pub column: &'a str,
    /// Takes the thing's key as text, a copy, and a copy from a later part.
    pub choose: &'a Chooser,
}

type Chooser = dyn Fn(&str, &[u8], &[u8]) -> Choice;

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
    /// Neither: the export fails for this reason.
    Refuse(String),
}

/// Takes the rows of the losing copies out of the parts. The files that had them stay as they are.
pub(crate) fn resolve(
    store: &Store,
    records: &mut [Record],
    duplicates: &Duplicates,
    copies: &Copies<'_>,
    namer: &mut Namer,
) -> Result<()> {
    let parts: BTreeSet<u32> = duplicates.values().flatten().copied().collect();
    let file = tempfile::tempfile().map_err(Error::scratch)?;
    let mut best = BestCopies { file, places: BTreeMap::new() };
    for &part in &parts {
        best.compare(store, part, &mut records[part as usize], duplicates, copies)?;
    }
    for part in parts {
        let has_lost = |hash: &KeyHash| best.places.get(hash).is_some_and(|it| it.part != part);
        if !duplicates.iter().any(|(hash, parts)| parts.contains(&part) && has_lost(hash)) {
            continue;
        }
        let tables = &mut records[part as usize].tables;
        let Some(key) = tables.get(copies.table).map(|table| table.key.clone()) else { continue };
        for table in tables.values_mut().filter(|table| table.key.starts_with(&key)) {
            for file in std::mem::take(&mut table.files) {
                let written = FileReader::fetch(store, table, &file)?;
                match without(&written, table, key.len(), has_lost)? {
                    Some(output) => table.files.push(output.upload(store, namer.data(part))?),
                    None => table.files.push(file),
                }
            }
        }
    }
    Ok(())
}

/// The best copy of each thing so far. They may be many and large, so they are kept in a file.
struct BestCopies {
    file: File,
    places: BTreeMap<KeyHash, Place>,
}

struct Place {
    part: u32,
    offset: u64,
    length: usize,
}

impl BestCopies {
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

    /// Compares each copy in `part` with the best so far, and notes in `record` what is skipped.
    fn compare(
        &mut self,
        store: &Store,
        part: u32,
        record: &mut Record,
        duplicates: &Duplicates,
        copies: &Copies<'_>,
    ) -> Result<()> {
        let Some(table) = record.tables.get(copies.table) else { return Ok(()) };
        let Some(column) = table.position(copies.column) else {
            return Err(Error::damaged(format!(
                "{} has no column {}",
                copies.table, copies.column
            )));
        };
        for file in &table.files {
            let columns = (0..table.key.len()).chain([column]);
            for group in FileReader::fetch(store, table, file)?.groups(columns) {
                for mut key in cells::rows(&group?) {
                    let copy = key.pop().flatten().unwrap_or_default();
                    let hash = keys::hash(key.iter().copied());
                    if !duplicates.contains_key(&hash) {
                        continue;
                    }
                    let name: Vec<_> =
                        key.into_iter().flatten().map(String::from_utf8_lossy).collect();
                    let choice = match self.get(&hash).map_err(Error::scratch)? {
                        Some(earlier) => (copies.choose)(&name.join("/"), &earlier, copy),
                        None => Choice::Later,
                    };
                    match choice {
                        Choice::Earlier => {}
                        Choice::Later => self.set(hash, part, copy).map_err(Error::scratch)?,
                        Choice::Skip(reason) => record.skipped.push(reason),
                        Choice::Refuse(why) => return Err(Error::new(DifferingCopies, why)),
                    }
                }
            }
        }
        Ok(())
    }
}

/// `file` without the rows whose first `key_len` columns have lost, or `None` if it has no such row.
fn without(
    file: &FileReader,
    table: &Table,
    key_len: usize,
    has_lost: impl Fn(&KeyHash) -> bool,
) -> Result<Option<FileWriter>> {
    let mut kept: Vec<Vec<bool>> = Vec::new();
    for key in file.groups(0..key_len) {
        kept.push(cells::rows(&key?).map(|key| !has_lost(&keys::hash(key))).collect());
    }
    if !kept.iter().any(|rows| rows.contains(&false)) {
        return Ok(None);
    }
    let mut output = FileWriter::new(table)?;
    for (group, kept) in file.groups(0..table.columns.len()).zip(&kept) {
        output.add_group(group?.into_iter().map(|column| column.select(kept)).collect())?;
    }
    Ok(Some(output))
}
