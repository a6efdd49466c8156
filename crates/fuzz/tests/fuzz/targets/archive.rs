//! Providers' archives: their frames, their tar headers, and the names of their entries.

use std::fs;
use std::io::Write;
use std::path::Path;

use rowcast_cosmos::{Archive, Needs, Probed};
use rowcast_engine::Shutdown;
use tar::{Builder, EntryType, Header};

use super::{Scratch, Target, gzip, join, part, split};

/// In mode 0 the one part is the file. In the others, each three are an entry: its type, its name and its
/// content. Their tar is plain, or in gzip, lz4 or zstd.
pub(crate) const ARCHIVE: Target = Target { name: "archive", run, seeds };

fn pack(mode: u8, parts: &[&[u8]]) -> Vec<u8> {
    let mut builder = Builder::new(Vec::new());
    for entry in parts.chunks(3) {
        let (mut header, content) = (Header::new_gnu(), part(entry, 2));
        header.set_entry_type(EntryType::new(entry[0].first().copied().unwrap_or(b'0')));
        header.as_old_mut().name.iter_mut().zip(part(entry, 1)).for_each(|(to, from)| *to = *from);
        header.set_size(content.len() as u64);
        header.set_cksum();
        builder.append(&header, content).unwrap();
    }
    let tar = builder.into_inner().unwrap();
    match mode {
        1 => tar,
        2 => gzip(&tar),
        3 => {
            let mut encoder = lz4_flex::frame::FrameEncoder::new(Vec::new());
            encoder.write_all(&tar).unwrap();
            encoder.finish().unwrap()
        }
        _ => zstd::encode_all(&tar[..], 1).unwrap(),
    }
}

fn has_only_files(path: &Path) -> bool {
    let kind = path.symlink_metadata().unwrap().file_type();
    let entries = || fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path());
    kind.is_file() || kind.is_dir() && entries().all(|path| has_only_files(&path))
}

fn run(input: &[u8]) -> bool {
    let ((mode, parts), scratch) = (split(input), Scratch::new());
    let bytes = if mode % 5 == 0 { parts[0].to_vec() } else { pack(mode % 5, &parts) };
    let Ok(Probed::Archive(archive)) = Archive::probe(&scratch.write("archive", bytes)) else {
        return false;
    };
    let mut needs = Needs::default();
    (needs.blocks, needs.height) = (mode & 8 != 0, (mode & 16 != 0).then_some(7));
    let Ok(unpacked) = archive.unpack(needs, &Shutdown::new(), &mut |_| {}) else { return false };
    let source = unpacked.path().to_owned();
    assert!(source.starts_with(std::env::temp_dir()) && has_only_files(&source));
    drop(unpacked);
    assert!(!source.exists());
    true
}

fn seeds() -> Vec<Vec<u8>> {
    let sparse_data = [&b"1\n600\n2\n"[..], &[0; 504], b"ab"].concat();
    let entries: [[&[u8]; 3]; 8] = [
        [b"0", b"./data/snapshots/7/3/0", b"chunk"],
        [b"L", b"././@LongLink", b"data/application.db/CURRENT\0"],
        [b"0", b"short", b"MANIFEST-000001\n"],
        [
            b"x",
            b"PaxHeaders/log",
            b"22 GNU.sparse.major=1\n27 GNU.sparse.realsize=900\n45 GNU.sparse.name=data/application.db/1.log\n",
        ],
        [b"0", b"GNUSparseFile.0/1.log", &sparse_data],
        [b"0", b"data/blockstore.db/CURRENT", b""],
        [b"2", b"data/memiavl.db/current", b""],
        [b"0", b"config/genesis.json", b"{}"],
    ];
    let parts = entries.as_flattened();
    let tar = pack(1, parts);
    let block = lz4_flex::block::compress(&tar);
    let legacy = [&b"\x02\x21\x4c\x18"[..], &(block.len() as u32).to_le_bytes(), &block].concat();
    let skippable = [&b"\x50\x2a\x4d\x18\x01\0\0\0x"[..], &pack(4, parts)].concat();
    let files =
        [tar, pack(2, parts), pack(3, parts), legacy, skippable].map(|file| join(0, &[file]));
    (1..5).map(|mode| join(mode, parts)).chain(files).collect()
}
