//! LevelDB's manifest, journals and tables.

use rowcast_testkit::Random;
use rowcast_testkit::proto::{delimited, varint};

use super::{Scratch, Target, join, part, split};

pub(crate) type Pairs = Vec<(Vec<u8>, Vec<u8>)>;

const LOG_BLOCK: usize = 32 << 10;
const HEADER: usize = 7;
/// Journal 1; next file 3; last sequence 0.
const FIRST_EDIT: &[u8] = &[2, 1, 3, 3, 4, 0];

pub(super) fn checksum(bytes: &[u8]) -> [u8; 4] {
    crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}

fn log(records: &[&[u8]]) -> Vec<u8> {
    let mut log = Vec::new();
    for mut rest in records.iter().copied() {
        for is_first in std::iter::once(true).chain(std::iter::repeat(false)) {
            if LOG_BLOCK - log.len() % LOG_BLOCK < HEADER {
                log.resize(log.len().next_multiple_of(LOG_BLOCK), 0);
            }
            let room = LOG_BLOCK - log.len() % LOG_BLOCK - HEADER;
            let data = rest.split_off(..room.min(rest.len())).unwrap();
            let kind = [[3, 4], [2, 1]][usize::from(is_first)][usize::from(rest.is_empty())];
            let checked = [&[kind], data].concat();
            log.extend(
                [&checksum(&checked)[..], &(data.len() as u16).to_le_bytes(), &checked].concat(),
            );
            if rest.is_empty() {
                break;
            }
        }
    }
    log
}

fn batch<'a>(
    sequence: u64,
    writes: impl ExactSizeIterator<Item = (&'a [u8], Option<&'a [u8]>)>,
) -> Vec<u8> {
    let mut batch = [&sequence.to_le_bytes()[..], &(writes.len() as u32).to_le_bytes()].concat();
    for (key, value) in writes {
        batch.extend(
            [
                vec![value.is_some().into()],
                delimited(key),
                value.map(delimited).unwrap_or_default(),
            ]
            .concat(),
        );
    }
    batch
}

pub(super) fn database(edits: &[&[u8]]) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("CURRENT", "MANIFEST-000000\n");
    scratch.write("MANIFEST-000000", log(&[&[FIRST_EDIT], edits].concat()));
    scratch
}

/// A database of the parts, as keys and values in turn.
pub(crate) fn database_of(parts: &[&[u8]]) -> Scratch {
    let writes = parts.as_chunks().0.iter().map(|[key, value]| (*key, Some(*value)));
    let scratch = database(&[]);
    scratch.write("000001.log", log(&[&batch(1, writes)]));
    scratch
}

/// What a scan gives, and then a look-up of each of its keys.
pub(crate) fn read(scratch: &Scratch) -> Option<[Pairs; 2]> {
    let mut db = rowcast_kv::open(scratch.path()).ok()?;
    let scanned: Pairs = db.scan(b"").ok()?.collect::<Result<_, _>>().ok()?;
    let mut found = Pairs::new();
    for (key, _) in &scanned {
        found.extend(db.get(key).ok()?.map(|value| (key.clone(), value)));
        db.scan(&key[..key.len() / 2]).ok()?.next();
    }
    Some([scanned, found])
}

/// Flips one bit, which depends on all of `bytes`.
pub(super) fn damage(bytes: &mut [u8]) {
    let mut random = Random(crc32c::crc32c(bytes).into());
    if !bytes.is_empty() {
        bytes[random.below(bytes.len() as u64) as usize] ^= 1 << random.below(8);
    }
}

/// An edit of the manifest, then batches. Mode 1 has them unframed, and 2 across a block's end.
pub(crate) const JOURNAL: Target =
    Target { name: "leveldb-journal", run: journal, seeds: journal_seeds };

fn journal(input: &[u8]) -> bool {
    let (mode, parts) = split(input);
    let scratch = database(&parts[..1]);
    let filler = vec![1; LOG_BLOCK - 40 - input.len() % 64];
    let filler = batch(0, [(&b"filler"[..], Some(&filler[..]))].into_iter());
    let batches = [&[&filler[..]][..usize::from(mode % 3 == 2)], &parts[1..]].concat();
    let read_with = |journal: &[u8]| {
        scratch.write("000001.log", journal);
        read(&scratch)
    };
    let mut journal = if mode % 3 == 1 { batches.concat() } else { log(&batches) };
    let Some(whole) = read_with(&journal) else { return false };
    assert!(whole[0] == whole[1] && whole[0].is_sorted_by(|a, b| a.0 < b.0));

    // Damage may pass for a last batch that was never finished, and for nothing else.
    damage(&mut journal);
    if let Some(damaged) = read_with(&journal).filter(|damaged| mode % 3 != 1 && *damaged != whole)
    {
        assert_eq!(Some(damaged), read_with(&log(&batches[..batches.len() - 1])));
    }
    true
}

fn journal_seeds() -> Vec<Vec<u8>> {
    let first = batch(1, [(&b"a"[..], Some(&b"1"[..])), (b"b", Some(&[7; 90]))].into_iter());
    let second = batch(3, [(&b"a"[..], None), (b"c", Some(&b""[..]))].into_iter());
    let edit =
        [&[1][..], &delimited(b"leveldb.BytewiseComparator"), &[5, 0, 1, b'k', 6, 0, 9, 9, 0]]
            .concat();
    vec![
        join(0, &[&edit, &first, &second]),
        join(1, &[&edit, &log(&[&first, &second])]),
        join(2, &[&edit, &first, &second]),
    ]
}

/// An edit of the manifest, the filters, the end of the index, and then each data block's index key
/// and its bytes, which end with their compression. The mode is the table's level.
pub(crate) const TABLE: Target = Target { name: "leveldb-table", run: table, seeds: table_seeds };

pub(super) const ONE_RESTART: [u8; 8] = [0, 0, 0, 0, 1, 0, 0, 0];

pub(super) fn entry(shared: u8, key: &[u8], value: &[u8]) -> Vec<u8> {
    [&[shared][..], &varint(key.len() as u64), &varint(value.len() as u64), key, value].concat()
}

fn internal(key: &[u8], sequence: u64, is_set: bool) -> Vec<u8> {
    [key, &(sequence << 8 | u64::from(is_set)).to_le_bytes()].concat()
}

fn table(input: &[u8]) -> bool {
    let (level, parts) = split(input);
    let mut file = Vec::new();
    let mut add = |block: &[u8]| {
        let handle =
            [file.len(), block.len().saturating_sub(1)].map(|number| varint(number as u64));
        file.extend([block, &checksum(block)].concat());
        handle.concat()
    };
    let blocks = parts.get(3..).unwrap_or_default().as_chunks().0.iter();
    let index: Vec<u8> = blocks.flat_map(|[key, block]| entry(0, key, &add(block))).collect();
    let filters = entry(0, b"filter.leveldb.BuiltinBloomFilter", &add(part(&parts, 1)));
    let mut footer = [
        add(&[&filters[..], &ONE_RESTART, &[0]].concat()),
        add(&[&index, part(&parts, 2)].concat()),
    ]
    .concat();
    footer.resize(40, 0);
    footer.extend(0xdb47_7524_8b80_fb57_u64.to_le_bytes());

    let [smallest, largest] = [&b""[..], &[0xff; 4]].map(|key| delimited(&internal(key, 0, true)));
    let edit =
        [vec![7, level % 3, 2], varint((file.len() + footer.len()) as u64), smallest, largest];
    let scratch = database(&[&edit.concat(), parts[0]]);
    let read_with = |file: &[u8]| {
        scratch.write("000002.ldb", [file, &footer].concat());
        read(&scratch)
    };
    let Some(whole) = read_with(&file) else { return false };
    damage(&mut file);
    assert!(read_with(&file).is_none_or(|damaged| damaged == whole));
    true
}

fn table_seeds() -> Vec<Vec<u8>> {
    let first = [
        entry(0, &internal(b"apple", 9, false), b""),
        entry(5, &internal(b"", 4, true), b"old"),
        entry(2, &internal(b"ricot", 5, true), b"ripe"),
    ]
    .concat();
    let restarts = [0, first.len() as u32, 2].map(u32::to_le_bytes).concat();
    let plain =
        [first, entry(0, &internal(b"bean", 6, true), b"green"), restarts, vec![0]].concat();
    let block = [&entry(0, &internal(b"date", 7, true), b"dry")[..], &ONE_RESTART].concat();
    // Snappy, as one literal.
    let packed = [&[block.len() as u8, (block.len() as u8 - 1) << 2][..], &block, &[1]].concat();
    let filters = [0xff, 0xff, 6, 0, 0, 0, 0, 3, 0, 0, 0, 11, 0];
    let end = [&ONE_RESTART[..], &[0]].concat();
    let keys = [&b"c"[..], b"date"].map(|key| internal(key, 7, true));
    // The same file again, under the first table.
    let deeper = [vec![7, 2, 2], varint(255), delimited(&keys[0]), delimited(&keys[1])].concat();
    [(0, &[][..]), (1, &deeper)]
        .map(|(level, edit)| {
            join(level, &[edit, &filters, &end, &keys[0], &plain, &keys[1], &packed])
        })
        .into()
}
