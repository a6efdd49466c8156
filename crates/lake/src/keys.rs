//! Finding the keys that are in more than one part, from their hashes.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};

use sha2::{Digest, Sha256};

use crate::manifest::Record;
use crate::{Error, Result, Store, Table};

pub(crate) type KeyHash = [u8; 16];
/// Each hash that several parts have, with those parts in order.
pub(crate) type Duplicates = BTreeMap<KeyHash, Vec<u32>>;

/// Hashes are partitioned into spill files of about this many, and each is sorted in memory.
const SPILL_KEYS: u64 = 2_000_000;
/// All spill files are open at once.
const MAX_SPILLS: u64 = 512;

pub(crate) fn hash<'a>(key: impl IntoIterator<Item = Option<&'a [u8]>>) -> KeyHash {
    let mut hasher = Sha256::new();
    for cell in key {
        hasher.update(cell.map_or(u32::MAX, |cell| cell.len() as u32).to_le_bytes());
        hasher.update(cell.unwrap_or_default());
    }
    let digest = hasher.finalize();
    std::array::from_fn(|position| digest[position])
}

/// Searches the keys of `table` in all parts, until `enough` duplicates are found.
pub(crate) fn duplicates(
    store: &Store,
    records: &[Record],
    table: &str,
    enough: usize,
) -> Result<Duplicates> {
    let files = (0..).zip(records).filter_map(|(part, it)| Some((part, it.keys.get(table)?)));
    if files.clone().count() < 2 {
        return Ok(Duplicates::new());
    }
    let rows: u64 = records.iter().filter_map(|it| it.tables.get(table)).map(Table::rows).sum();
    let spills = (0..rows.div_ceil(SPILL_KEYS).clamp(1, MAX_SPILLS))
        .map(|_| tempfile::tempfile().map(BufWriter::new));
    let mut spills: Vec<_> = spills.collect::<Result<_, _>>().map_err(Error::scratch)?;
    for (part, path) in files {
        partition(store.fetch(path)?, part, &mut spills).map_err(Error::scratch)?;
    }
    let mut duplicates = BTreeMap::new();
    for spill in spills {
        let hashes = sorted(spill).map_err(Error::scratch)?;
        let repeated = hashes.chunk_by(|a, b| a.0 == b.0).filter(|copies| copies.len() > 1);
        for copies in repeated.take(enough - duplicates.len()) {
            duplicates.insert(copies[0].0, copies.iter().map(|(_, part)| *part).collect());
        }
    }
    Ok(duplicates)
}

fn partition(file: File, part: u32, spills: &mut [BufWriter<File>]) -> io::Result<()> {
    let (mut file, mut hash) = (BufReader::new(file), KeyHash::default());
    while !file.fill_buf()?.is_empty() {
        file.read_exact(&mut hash)?;
        let spill = &mut spills[usize::from(u16::from_le_bytes([hash[0], hash[1]])) % spills.len()];
        spill.write_all(&hash)?;
        spill.write_all(&part.to_le_bytes())?;
    }
    Ok(())
}

fn sorted(spill: BufWriter<File>) -> io::Result<Vec<(KeyHash, u32)>> {
    let mut spill = BufReader::new(spill.into_inner()?);
    spill.rewind()?;
    let (mut records, mut hash, mut part) = (Vec::new(), KeyHash::default(), [0; 4]);
    while !spill.fill_buf()?.is_empty() {
        spill.read_exact(&mut hash)?;
        spill.read_exact(&mut part)?;
        records.push((hash, u32::from_le_bytes(part)));
    }
    records.sort_unstable();
    Ok(records)
}
