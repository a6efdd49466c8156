//! A fuzz target for each parser. `scripts/fuzz` runs them under libFuzzer, and `cargo test` on
//! their seeds, on seeded mutations of those, and on the inputs under `kept/`.
//!
//! A target panics when a property fails. It adds checksums, sizes and compression itself, so that
//! mutations reach what is behind them. An input is a byte that chooses a mode, and then parts.

mod archive;
mod blocks;
mod genesis;
mod histories;
mod leveldb;
mod payloads;
mod pebble;
mod round_trip;
mod rows;
mod state;
mod streams;
mod tables;

/// A parser, and inputs that it accepts.
pub(crate) struct Target {
    /// Its name for `scripts/fuzz`, and that of its folder under `kept/`.
    pub(crate) name: &'static str,
    /// Runs one input. Returns whether the parser accepted it.
    pub(crate) run: fn(&[u8]) -> bool,
    /// Inputs to start from.
    pub(crate) seeds: fn() -> Vec<Vec<u8>>,
}

/// All of them.
pub(crate) const TARGETS: [Target; 17] = [
    leveldb::JOURNAL,
    leveldb::TABLE,
    pebble::JOURNAL,
    pebble::TABLE,
    state::IAVL,
    state::SNAPSHOT,
    genesis::EXPORT,
    archive::ARCHIVE,
    streams::FILES,
    streams::SPOOL,
    blocks::STORE,
    tables::LAYOUT,
    tables::PROTOBUF,
    round_trip::ROUND_TRIP,
    tables::ORM,
    payloads::PAYLOAD,
    histories::HISTORY,
];

/// Unlike lengths, it survives the insertion and removal of bytes.
const SEPARATOR: &[u8] = b"\xf5\xf6\xf7";

/// The mode, and at least one part.
fn split(input: &[u8]) -> (u8, Vec<&[u8]>) {
    let (&mode, mut rest) = input.split_first().unwrap_or((&0, &[]));
    let mut parts = Vec::new();
    while let Some(at) = rest
        .array_windows::<3>()
        .position(|window| window[0] == SEPARATOR[0] && window == SEPARATOR)
    {
        parts.push(&rest[..at]);
        rest = &rest[at + SEPARATOR.len()..];
    }
    parts.push(rest);
    (mode, parts)
}

fn join(mode: u8, parts: &[impl AsRef<[u8]>]) -> Vec<u8> {
    [vec![mode], parts.iter().map(AsRef::as_ref).collect::<Vec<_>>().join(SEPARATOR)].concat()
}

fn part<'a>(parts: &[&'a [u8]], position: usize) -> &'a [u8] {
    parts.get(position).copied().unwrap_or_default()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    read_all(flate2::bufread::GzEncoder::new(bytes, flate2::Compression::fast()))
}

fn read_all(mut reader: impl std::io::Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).unwrap();
    bytes
}

/// A folder of one run's own. It lies deep, as sources look for a node's files above theirs.
struct Scratch(tempfile::TempDir);

impl Scratch {
    fn new() -> Scratch {
        let scratch = Scratch(tempfile::tempdir().unwrap());
        std::fs::create_dir_all(scratch.path()).unwrap();
        scratch
    }

    fn path(&self) -> std::path::PathBuf {
        self.0.path().join("home/input")
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> std::path::PathBuf {
        let path = self.path().join(name);
        std::fs::write(&path, bytes).unwrap();
        path
    }
}
