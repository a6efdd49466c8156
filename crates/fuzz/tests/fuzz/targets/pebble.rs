//! What Pebble adds to LevelDB's manifest, journals and tables.

use rowcast_testkit::proto::{delimited, varint};

use super::leveldb::{ONE_RESTART, checksum, damage, database, entry, read};
use super::{Scratch, Target, join, part, split};

const SET: u8 = 1;
const RANGE_DELETE: u8 = 15;

fn pebble(edits: &[&[u8]]) -> Scratch {
    let scratch = database(edits);
    scratch.write("OPTIONS-000003", "[Version]\n  pebble_version=0.1\n");
    scratch
}

/// Each record as one fragment of the log `number`.
fn log(records: &[&[u8]], number: u32, has_sync_offsets: bool) -> Vec<u8> {
    let (kind, offset) = if has_sync_offsets { (9, &[0; 8][..]) } else { (5, &[][..]) };
    let fragment = |record: &&[u8]| {
        let checked = [&[kind][..], &number.to_le_bytes(), offset, record].concat();
        [&checksum(&checked)[..], &(record.len() as u16).to_le_bytes(), &checked].concat()
    };
    records.iter().flat_map(fragment).collect()
}

fn batch(sequence: u64, writes: &[(u8, &[&[u8]])]) -> Vec<u8> {
    let mut batch = [&sequence.to_le_bytes()[..], &(writes.len() as u32).to_le_bytes()].concat();
    for (kind, strings) in writes {
        batch.push(*kind);
        batch.extend(strings.iter().flat_map(|string| delimited(string)));
    }
    batch
}

/// An edit of the manifest, then batches, which are written over an older log. An odd mode has the
/// framing of Pebble 2.
pub(crate) const JOURNAL: Target =
    Target { name: "pebble-journal", run: journal, seeds: journal_seeds };

fn journal(input: &[u8]) -> bool {
    let (mode, parts) = split(input);
    let (scratch, batches) = (pebble(&parts[..1]), &parts[1..]);
    let stale = batch(1, &[(SET, &[b"stale", b"must not show"])]);
    let stale = log(&[&stale[..]; 40], 0, mode % 2 == 1);
    let read_with = |journal: &[u8]| {
        let tail = stale.get(journal.len()..).unwrap_or_default();
        scratch.write("000001.log", [journal, tail].concat());
        read(&scratch)
    };
    let mut journal = log(batches, 1, mode % 2 == 1);
    if journal.len() > 30_000 {
        return false;
    }
    let Some(whole) = read_with(&journal) else { return false };
    assert!(whole[0] == whole[1] && whole[0].is_sorted_by(|a, b| a.0 < b.0));
    scratch.write("000001.log", &journal);
    assert_eq!(read(&scratch).as_ref(), Some(&whole));

    // Damage may pass for a last batch that was never finished, and for nothing else.
    damage(&mut journal);
    if let Some(damaged) = read_with(&journal).filter(|damaged| *damaged != whole) {
        assert_eq!(Some(damaged), read_with(&log(&batches[..batches.len() - 1], 1, mode % 2 == 1)));
    }
    true
}

fn journal_seeds() -> Vec<Vec<u8>> {
    let sets = [b"a", b"b", b"c", b"d"].map(|key| [&key[..], b"value"]);
    let first = batch(10, &sets.each_ref().map(|set| (SET, &set[..])));
    // A range deletion, a single and a sized deletion, a range key, and an excise.
    let second = batch(
        14,
        &[
            (RANGE_DELETE, &[b"a", b"b"]),
            (7, &[b"b"]),
            (23, &[b"e", &[6]]),
            (21, &[b"a", b"\x01z"]),
        ],
    );
    let third = batch(18, &[(24, &[b"c", b"d"])]);
    // A backing file comes and goes.
    let edit = [4, 9, 105, 7, 99, 106, 7];
    [0, 1].map(|mode| join(mode, &[&edit[..], &first, &second, &third])).into()
}

/// An edit of the manifest, the properties, the filter, the tombstones, an index to use instead of
/// the right one, and then each data block's separator and its bytes. Each block ends with its
/// compression. The mode is the version of the table's format.
pub(crate) const TABLE: Target = Target { name: "pebble-table", run: table, seeds: table_seeds };

enum Column<'a> {
    Bits(u64),
    Numbers(Vec<u64>),
    Bytes(Vec<&'a [u8]>),
    /// In one bundle, without prefixes.
    Keys(Vec<&'a [u8]>),
}

fn put_numbers(block: &mut Vec<u8>, numbers: impl IntoIterator<Item = u64>) {
    block.push(4);
    block.resize(block.len().next_multiple_of(4), 0);
    block.extend(numbers.into_iter().flat_map(|number| (number as u32).to_le_bytes()));
}

fn put_slices(block: &mut Vec<u8>, slices: &[&[u8]]) {
    put_numbers(block, (0..=slices.len()).map(|end| slices[..end].concat().len() as u64));
    block.extend(slices.concat());
}

/// An uncompressed columnar block.
fn columnar(header: &[u8], rows: usize, columns: &[Column]) -> Vec<u8> {
    let mut block = [header, &[1, columns.len() as u8, 0], &(rows as u32).to_le_bytes()].concat();
    let headers = block.len();
    block.resize(headers + 5 * columns.len(), 0);
    for (position, column) in columns.iter().enumerate() {
        let start = (block.len() as u32).to_le_bytes();
        let kind = match column {
            Column::Bits(bits) => {
                block.resize((block.len() + 1).next_multiple_of(8), 0);
                block.extend(bits.to_le_bytes());
                1
            }
            Column::Numbers(numbers) => {
                put_numbers(&mut block, numbers.iter().copied());
                2
            }
            Column::Bytes(slices) => {
                put_slices(&mut block, slices);
                3
            }
            Column::Keys(keys) => {
                block.push(4);
                put_slices(&mut block, &[&[&[][..]], &keys[..]].concat());
                4
            }
        };
        block[headers + 5 * position..][..5].copy_from_slice(&[&[kind][..], &start].concat());
    }
    [block, vec![0, 0]].concat()
}

/// An uncompressed block of rows.
fn rows<K: AsRef<[u8]>, V: AsRef<[u8]>>(entries: &[(K, V)]) -> Vec<u8> {
    let entries = entries.iter().flat_map(|(key, value)| entry(0, key.as_ref(), value.as_ref()));
    entries.chain(ONE_RESTART).chain([0]).collect()
}

fn names<V: AsRef<[u8]>>(entries: &[(&str, V)], is_columnar: bool) -> Vec<u8> {
    if !is_columnar {
        return rows(entries);
    }
    let (keys, values) =
        entries.iter().map(|(key, value)| (key.as_bytes(), value.as_ref())).unzip();
    columnar(&[], entries.len(), &[Column::Bytes(keys), Column::Bytes(values)])
}

fn internal(key: &[u8], sequence: u64, kind: u8) -> Vec<u8> {
    [key, &(sequence << 8 | u64::from(kind)).to_le_bytes()].concat()
}

fn table(input: &[u8]) -> bool {
    let (mode, parts) = split(input);
    let (version, mut file) = (u32::from(mode % 8), Vec::new());
    let mut add = |block: &[u8]| {
        let place = [file.len() as u64, block.len().saturating_sub(1) as u64];
        file.extend([block, &checksum(block)].concat());
        place
    };
    let handle = |place: [u64; 2]| place.map(varint).concat();
    let blocks = parts.get(5..).unwrap_or_default().as_chunks().0.iter().take(64);
    let (keys, places): (Vec<_>, Vec<_>) = blocks.map(|[key, block]| (*key, add(block))).unzip();
    let index = if !part(&parts, 4).is_empty() {
        parts[4].to_vec()
    } else if version < 5 {
        let keys = keys.iter().map(|key| internal(key, 0, SET));
        rows(&Vec::from_iter(keys.zip(places.iter().copied().map(handle))))
    } else {
        let numbers = |at: usize| Column::Numbers(places.iter().map(|place| place[at]).collect());
        columnar(&[], keys.len(), &[Column::Bytes(keys), numbers(0), numbers(1)])
    };
    let metaindex = [
        ("fullfilter.rocksdb.BuiltinBloomFilter", handle(add(part(&parts, 2)))),
        ("rocksdb.properties", handle(add(part(&parts, 1)))),
        ("rocksdb.range_del2", handle(add(part(&parts, 3)))),
    ];
    let metaindex = add(&names(&metaindex, version >= 6));
    let mut footer = [vec![1], handle(metaindex), handle(add(&index))].concat();
    footer.resize(if version == 7 { 45 } else { 41 }, 0);
    let end = [&version.to_le_bytes()[..], &0xb3aa_9ff0_b3aa_9ff0_u64.to_le_bytes()].concat();
    if version >= 6 {
        footer.extend(checksum(&[&footer[..], &end].concat()));
    }
    footer.extend(end);

    // All of the file at level 6, and a part of it with a global sequence at level 0.
    let size = varint((file.len() + footer.len()) as u64);
    let bounds = |keys: [&[u8]; 2]| keys.map(|key| delimited(&internal(key, 1, SET))).concat();
    let whole = [&[100, 6, 2][..], &size, &bounds([b"", &[0xff; 4]]), &[1, 9]].concat();
    let backing = [&[105, 2][..], &size].concat();
    let part = [&[103, 0, 4, 9][..], &bounds([b"b", b"c"]), &[20, 20, 66, 2, 1]].concat();
    let scratch = pebble(&[&[whole, backing, part].concat(), parts[0]]);
    let read_with = |file: &[u8]| {
        scratch.write("000002.sst", [file, &footer].concat());
        read(&scratch)
    };
    let Some(whole) = read_with(&file) else { return false };
    damage(&mut file);
    assert!(read_with(&file).is_none_or(|damaged| damaged == whole));
    true
}

fn table_seeds() -> Vec<Vec<u8>> {
    let seed = |version: u8| {
        let properties = [("rocksdb.block.based.table.index.type", [0; 4])];
        let properties = names(&properties, version >= 7);
        let filter = [0xff, 0xff, 6, 1, 0, 0, 0, 0];
        let keys = vec![&b"apple"[..], b"bean", b"date"];
        let (data, tombstones) = if version < 5 {
            let value: &[u8] = if version < 3 { b"ripe" } else { b"\0ripe" };
            let data = Vec::from_iter(keys.iter().map(|key| (internal(key, 5, SET), value)));
            (rows(&data), rows(&[(internal(b"a", 7, RANGE_DELETE), b"b")]))
        } else {
            let data = [
                Column::Keys(keys),
                Column::Bytes(vec![b""; 3]),
                Column::Numbers(vec![0x501; 3]),
                Column::Bits(7),
                Column::Bytes(vec![b"ripe"; 3]),
                Column::Bits(0),
            ];
            let tombstones = [
                Column::Bytes(vec![b"a", b"b"]),
                Column::Numbers(vec![0, 1]),
                Column::Numbers(vec![0x70f]),
            ];
            (columnar(&[5, 0, 0, 0], 3, &data), columnar(&[2, 0, 0, 0], 1, &tombstones))
        };
        join(version, &[&[][..], &properties, &filter, &tombstones, &[], b"e", &data])
    };
    [1, 4, 5, 6, 7].map(seed).into()
}
