use std::fs;
use std::path::Path;

use crate::proto::{Message, delimited};
use crate::tree::{Hash, Node, Store, app_hash, zigzag};

const LOG_BLOCK: usize = 32 << 10;
const HEADER: usize = 7;

/// Writes `stores`, which are in name order, as a small `application.db` of IAVL v1 trees that is
/// all in LevelDB's journal. `edit` may change each record first. Returns the app hash.
pub fn write_database(
    folder: &Path,
    height: u64,
    stores: Vec<Store>,
    edit: impl FnMut(&[u8], &mut Vec<u8>),
) -> String {
    write_heights(folder, [(height, stores, true)], edit)
}

pub(crate) type Records = Vec<(Vec<u8>, Vec<u8>)>;

/// Each height comes with its stores, and whether their trees are retained. No two share a node.
pub(crate) fn write_heights(
    folder: &Path,
    heights: impl IntoIterator<Item = (u64, Vec<Store>, bool)>,
    mut edit: impl FnMut(&[u8], &mut Vec<u8>),
) -> String {
    let (mut records, mut last_hash) = (Records::new(), String::new());
    for (height, stores, is_retained) in heights {
        last_hash = commit(height, stores, is_retained, &mut records);
    }
    records.iter_mut().for_each(|(key, value)| edit(key, value));
    write_records(folder, records);
    last_hash
}

/// Writes a LevelDB database that has these keys and values in its journal.
pub fn write_records(folder: &Path, records: Records) {
    let mut batch = [&1_u64.to_le_bytes()[..], &(records.len() as u32).to_le_bytes()].concat();
    for (key, value) in records {
        batch.extend([vec![1], delimited(&key), delimited(&value)].concat());
    }
    // The comparator; journal 1; next file 2; last sequence 0.
    let manifest =
        [&[1][..], &delimited(b"leveldb.BytewiseComparator"), &[2, 1, 3, 2, 4, 0]].concat();
    fs::create_dir_all(folder).unwrap();
    for (name, bytes) in [
        ("000001.log", log_of(&batch)),
        ("MANIFEST-000000", log_of(&manifest)),
        ("CURRENT", b"MANIFEST-000000\n".into()),
    ] {
        // A follower may be reading.
        fs::write(folder.join("next.tmp"), bytes)
            .and_then(|()| fs::rename(folder.join("next.tmp"), folder.join(name)))
            .unwrap();
    }
}

fn commit(height: u64, stores: Vec<Store>, is_retained: bool, records: &mut Records) -> String {
    let (mut roots, start) = (Vec::new(), records.len());
    for store in stores {
        let name = store.name.clone();
        let root = store.build(height, &mut |nonce, node| {
            records.push(node_record(&name, nonce, &node, |nonce| (height, nonce)));
        });

        roots.push((name, root));
    }
    records.truncate(if is_retained { records.len() } else { start });
    records.extend(commit_records(height, &roots));
    app_hash(&roots)
}

/// `id` gives the version and the nonce of the node that has a number.
pub(crate) fn node_record(
    store: &str,
    number: u32,
    node: &Node<'_>,
    id: impl Fn(u32) -> (u64, u32),
) -> (Vec<u8>, Vec<u8>) {
    let value = match *node {
        Node::Leaf { key, value } => [zigzag(&[0, 1]), delimited(key), delimited(value)].concat(),
        Node::Inner { key, height, size, hash, right } => {
            let (left, right) = (id(number + 1), id(right));
            let children = zigzag(&[0, left.0, left.1.into(), right.0, right.1.into()]);
            [zigzag(&[height, size]), delimited(key), delimited(&hash), children].concat()
        }
    };
    let (version, nonce) = id(number);
    (
        [b"s/k:", store.as_bytes(), b"/s", &version.to_be_bytes(), &nonce.to_be_bytes()].concat(),
        value,
    )
}

pub(crate) fn commit_records(height: u64, roots: &[(String, Hash)]) -> [(Vec<u8>, Vec<u8>); 2] {
    let latest = Message::new().number(1, height);
    let info = roots.iter().fold(latest.clone(), |info, (name, root)| {
        info.bytes(2, Message::new().bytes(1, name).bytes(2, latest.clone().bytes(2, root)))
    });
    [(format!("s/{height}").into(), info.0), ("s/latest".into(), latest.0)]
}

/// A record log that holds one record.
fn log_of(record: &[u8]) -> Vec<u8> {
    let last = (record.len() - 1) / (LOG_BLOCK - HEADER);
    let fragments = record.chunks(LOG_BLOCK - HEADER).enumerate().flat_map(|(position, data)| {
        let kind = match (position == 0, position == last) {
            (true, true) => 1,
            (true, false) => 2,
            (false, false) => 3,
            (false, true) => 4,
        };
        let checksum =
            crc32c::crc32c(&[&[kind], data].concat()).rotate_right(15).wrapping_add(0xa282_ead8);
        [&checksum.to_le_bytes()[..], &(data.len() as u16).to_le_bytes(), &[kind], data].concat()
    });
    fragments.collect()
}
