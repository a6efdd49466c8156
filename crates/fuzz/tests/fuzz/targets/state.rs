//! IAVL trees in a node's database, and snapshots. Whatever has the true app hash has the true rows.

use std::path::Path;
use std::sync::LazyLock;

use rowcast_cosmos::{AppHash, ChainState, NodeSource, Options};
use rowcast_engine::RAW_TABLE;
use rowcast_table::{Row, Value};
use rowcast_testkit::ledger::{Ledger, State};
use rowcast_testkit::proto::{Message, delimited, varint};
use sha2::{Digest, Sha256};

use super::leveldb::{self, Pairs};
use super::rows::Rows;
use super::{Scratch, Target, gzip, join, part, read_all, split};

/// Two heights, of stores that no layout is for.
static LEDGER: LazyLock<Ledger> = LazyLock::new(|| {
    let mut state = State::default();
    state.set("x", &[b"a"], "1").set("x", &[b"b"], "2").set("x", &[b"c"], "").set(
        "y",
        &[b"k"],
        "v",
    );
    let mut ledger = Ledger::new(state);
    ledger
        .push(|state| _ = state.delete("x", &[b"a"]).set("x", &[b"d"], "4").set("x", &[b"e"], "5"));
    ledger
});

fn check(path: &Path, options: Options) -> Option<()> {
    let (rows, report) = Rows::of(&mut NodeSource::open(path, options).ok()?)?;
    let found = ChainState::from_checkpoint(&report.checkpoint?).unwrap();
    let height = (1..=2)
        .find(|height| found.app_hash == LEDGER.app_hash(*height).parse::<AppHash>().ok())?;
    let expected = LEDGER.state(height).0.iter().flat_map(|(store, entries)| {
        entries
            .iter()
            .map(|(key, value)| vec![Value::from(&store[..]), key[..].into(), value[..].into()])
    });
    let found: Vec<Row> = rows.table(RAW_TABLE).map(|row| row[..3].to_vec()).collect();
    assert_eq!(found, expected.collect::<Vec<_>>());
    Some(())
}

/// The database's keys and values in turn. An odd mode reads it from its oldest height, block by block.
pub(crate) const IAVL: Target = Target { name: "iavl", run: iavl, seeds: iavl_seeds };

fn iavl(input: &[u8]) -> bool {
    let ((mode, parts), mut options) = (split(input), Options::default());
    options.history = mode % 2 == 1;
    check(&leveldb::database_of(&parts).path(), options).is_some()
}

/// Adds the nodes of the tree that the ledger makes of `entries`, in the legacy format. Returns its
/// height and its hash.
fn legacy(
    store: &str,
    version: u64,
    entries: &[(&Vec<u8>, &Vec<u8>)],
    out: &mut Pairs,
) -> (u64, Vec<u8>) {
    let (height, key, hashed, stored) = match entries.split_at(entries.len().div_ceil(2)) {
        ([(key, value)], []) => (
            0,
            *key,
            [delimited(key), delimited(&Sha256::digest(value))].concat(),
            delimited(value),
        ),
        (left, right) => {
            let children = [left, right].map(|half| legacy(store, version, half, out));
            let hashes = [delimited(&children[0].1), delimited(&children[1].1)].concat();
            (children[0].0 + 1, right[0].0, hashes.clone(), hashes)
        }
    };
    let header = [height, entries.len() as u64, version].map(|number| varint(2 * number)).concat();
    let hash = Sha256::digest([&header[..], &hashed].concat()).to_vec();
    out.push((
        [format!("s/k:{store}/n").as_bytes(), &hash].concat(),
        [header, delimited(key), stored].concat(),
    ));
    (height, hash)
}

fn iavl_seeds() -> Vec<Vec<u8>> {
    let scratch = Scratch::new();
    LEDGER.write_database(&scratch.path(), 1..=2);
    let [current, _] = leveldb::read(&scratch).unwrap();
    let mut old: Pairs =
        current.iter().filter(|(key, _)| !key.starts_with(b"s/k:")).cloned().collect();
    for version in 1..=2 {
        for (store, entries) in &LEDGER.state(version).0 {
            let (_, root) = legacy(store, version, &Vec::from_iter(entries), &mut old);
            old.push((
                [format!("s/k:{store}/r").as_bytes(), &version.to_be_bytes()].concat(),
                root,
            ));
        }
    }
    let parts =
        [current, old].map(|pairs| pairs.into_iter().flat_map(<[_; 2]>::from).collect::<Vec<_>>());
    parts.iter().flat_map(|parts| [0, 1].map(|mode| join(mode, parts))).collect()
}

/// The inflated items, and the node's record. By the mode they are in chunk files, in an archive or
/// in a gzipped one; or else the first part is a whole archive.
pub(crate) const SNAPSHOT: Target =
    Target { name: "snapshot", run: snapshot, seeds: snapshot_seeds };

fn members(items: &[u8], record: &[u8]) -> [(&'static str, Vec<u8>); 3] {
    let packed = read_all(flate2::bufread::ZlibEncoder::new(items, flate2::Compression::fast()));
    let (first, second) = packed.split_at(items.len() % packed.len());
    [("_snapshot", record.to_vec()), ("0", first.to_vec()), ("1", second.to_vec())]
}

fn archive(members: [(&str, Vec<u8>); 3]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, bytes) in members {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        archive.append_data(&mut header, name, &bytes[..]).unwrap();
    }
    archive.into_inner().unwrap()
}

fn snapshot(input: &[u8]) -> bool {
    let ((mode, parts), scratch) = (split(input), Scratch::new());
    let members = members(parts[0], part(&parts, 1));
    let path = match mode % 4 {
        0 => {
            members.iter().for_each(|(name, bytes)| drop(scratch.write(name, bytes)));
            scratch.path()
        }
        1 => scratch.write("dump", archive(members)),
        2 => scratch.write("dump", gzip(&archive(members))),
        _ => scratch.write("dump", parts[0]),
    };
    check(&path, Options::default()).is_some()
}

fn snapshot_seeds() -> Vec<Vec<u8>> {
    let scratch = Scratch::new();
    LEDGER.write_snapshot(&scratch.path(), 2);
    let packed = std::fs::read(scratch.path().join("2/3/0")).unwrap();
    let extension = delimited(&Message::new().bytes(3, Message::new().bytes(1, "wasm")).0);
    let items = [read_all(flate2::bufread::ZlibDecoder::new(&packed[..])), extension].concat();
    let record = Message::new().number(1, 2).number(2, 3);
    let hashes = members(&items, &[])[1..]
        .iter()
        .fold(Message::new(), |hashes, (_, chunk)| hashes.bytes(1, Sha256::digest(chunk)));
    vec![
        join(0, &[&items, &record.0]),
        join(1, &[&items, &record.clone().bytes(5, hashes).0]),
        join(2, &[&items, &record.0]),
        join(3, &[archive(members(&items, &record.0))]),
    ]
}
