//! Finding the keys that are in more than one part, from their hashes.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};

use sha2::{Digest, Sha256};

use crate::cells::Cells;
use crate::{Error, Store};

pub(crate) type KeyHash = [u8; 16];

/// Hashes are dealt into heaps of about this many, each of which is sorted in memory.
const HEAP_KEYS: u64 = 2_000_000;
/// Each is an open file.
const MAX_HEAPS: u64 = 512;

pub(crate) fn hash<'a>(key: impl IntoIterator<Item = Option<&'a [u8]>>) -> KeyHash {
    let mut hasher = Sha256::new();
    for cell in key {
        hasher.update(cell.map_or(u32::MAX, |cell| cell.len() as u32).to_le_bytes());
        hasher.update(cell.unwrap_or_default());
    }
    let digest = hasher.finalize();
    std::array::from_fn(|position| digest[position])
}

/// The hash of each row of `columns`.
pub(crate) fn hashes(columns: &[Cells]) -> Vec<KeyHash> {
    let mut cells: Vec<_> = columns.iter().map(Cells::iter).collect();
    let rows = 0..columns.first().map_or(0, Cells::rows);
    rows.map(|_| hash(cells.iter_mut().map(|column| column.next().flatten()))).collect()
}

/// Each hash that several of `files` have, with the parts that they are of, in order.
/// The search ends once `enough` are found.
pub(crate) fn shared(
    store: &Store,
    files: &[(u32, &str)],
    rows: u64,
    enough: usize,
) -> Result<BTreeMap<KeyHash, Vec<u32>>, Error> {
    let heaps = (0..rows.div_ceil(HEAP_KEYS).clamp(1, MAX_HEAPS))
        .map(|_| tempfile::tempfile().map(BufWriter::new));
    let mut heaps: Vec<_> = heaps.collect::<Result<_, _>>().map_err(Error::scratch)?;
    for (part, path) in files {
        deal(store.fetch(path)?, *part, &mut heaps).map_err(Error::scratch)?;
    }
    let mut shared = BTreeMap::new();
    for heap in heaps {
        let records = sorted(heap).map_err(Error::scratch)?;
        let repeated = records.chunk_by(|a, b| a.0 == b.0).filter(|copies| copies.len() > 1);
        for copies in repeated.take(enough - shared.len()) {
            shared.insert(copies[0].0, copies.iter().map(|(_, part)| *part).collect());
        }
    }
    Ok(shared)
}

fn deal(file: File, part: u32, heaps: &mut [BufWriter<File>]) -> io::Result<()> {
    let (mut file, mut hash) = (BufReader::new(file), KeyHash::default());
    while !file.fill_buf()?.is_empty() {
        file.read_exact(&mut hash)?;
        let heap = &mut heaps[usize::from(u16::from_le_bytes([hash[0], hash[1]])) % heaps.len()];
        heap.write_all(&hash)?;
        heap.write_all(&part.to_le_bytes())?;
    }
    Ok(())
}

fn sorted(heap: BufWriter<File>) -> io::Result<Vec<(KeyHash, u32)>> {
    let mut heap = BufReader::new(heap.into_inner()?);
    heap.rewind()?;
    let (mut records, mut hash, mut part) = (Vec::new(), KeyHash::default(), [0; 4]);
    while !heap.fill_buf()?.is_empty() {
        heap.read_exact(&mut hash)?;
        heap.read_exact(&mut part)?;
        records.push((hash, u32::from_le_bytes(part)));
    }
    records.sort_unstable();
    Ok(records)
}
