//! Inputs that are too large, or too deliberate, for mutations to reach.

use std::fs::{self, File};
use std::io::{self, Read};

use rowcast_cosmos::{NodeSource, Options};
use rowcast_engine::{Discard, Engine};
use rowcast_temporal::HistoryFiles;
use rowcast_testkit::proto::{Message, varint};
use rowcast_testkit::{Store, write_database};
use tempfile::TempDir;

fn refusal(path: &std::path::Path) -> String {
    let mut source = NodeSource::open(path, Options::default()).unwrap();
    Engine::new().run(&mut source, &mut Discard).unwrap_err().to_string()
}

/// Why an archive is refused in which `member` follows the record.
fn refusal_of_member(mut header: tar::Header, member: impl Read) -> String {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("dump");
    let mut archive = tar::Builder::new(File::create(&path).unwrap());
    let (mut first, record) = (tar::Header::new_gnu(), Message::new().number(1, 1).number(2, 3).0);
    first.set_size(record.len() as u64);
    archive.append_data(&mut first, "_snapshot", &record[..]).unwrap();
    archive.append_data(&mut header, "0", member).unwrap();
    refusal(&path)
}

#[test]
fn an_archives_long_name_is_not_read_to_its_end() {
    let mut header = tar::Header::new_gnu();
    header.set_entry_type(tar::EntryType::GNULongName);
    header.set_size(1 << 32);
    let refusal = refusal_of_member(header, io::repeat(b'a').take(20 << 20));
    assert!(refusal.contains("headers take more than"), "{refusal}");
}

#[test]
fn an_archives_sparse_chunk_is_not_read() {
    let mut header = tar::Header::new_gnu();
    header.set_entry_type(tar::EntryType::GNUSparse);
    header.set_size(0);
    let gnu = header.as_gnu_mut().unwrap();
    gnu.set_real_size(1 << 50);
    gnu.sparse[0].set_offset(1 << 50);
    gnu.sparse[0].set_length(0);
    let refusal = refusal_of_member(header, io::empty());
    assert!(refusal.contains("is missing"), "{refusal}");
}

#[test]
fn a_store_that_a_commit_names_twice_is_refused() {
    let folder = TempDir::new().unwrap();
    let store = Store::new("memory", [(b"forged".into(), b"row".into())]);
    // The second has no root, like a memory store, and is the one that the app hash would cover.
    write_database(folder.path(), 1, vec![store], |key, value| {
        if key == b"s/1" {
            value.extend(Message::new().bytes(2, Message::new().bytes(1, "memory")).0);
        }
    });
    assert!(refusal(folder.path()).contains("commit record of height 1 is malformed"));
}

#[test]
fn an_exports_item_is_refused_by_its_length() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("export");
    fs::write(&path, [&[0x0a][..], &varint(1 << 30), b"\x0a\x04\x0a\x02\x08\x01"].concat())
        .unwrap();
    let mut files = HistoryFiles::new(vec![path], None, Default::default());
    Engine::new().run(&mut files, &mut Discard).unwrap();
    assert!(files.take_summary().problems[0].message.contains("larger than 512 MiB"));
}
