//! What a node records at each commit: its stores and their root hashes.

use std::collections::BTreeMap;

use rowcast_kv::Db;
use rowcast_proto::wire::{self, Wire};
use rowcast_table::Timestamp;

use crate::hash::StoreRoots;
use crate::{AppHash, Error, iavl, stream};

#[derive(Default)]
pub(crate) struct CommitInfo {
    /// All that counts towards the app hash, memory stores included.
    pub(crate) roots: StoreRoots,
    pub(crate) trees: BTreeMap<String, TreeCommit>,
    /// Plain database stores, which record a constant in place of a hash.
    pub(super) unhashed: Vec<String>,
    /// The block's, from SDK 0.47.2.
    pub(crate) time: Option<Timestamp>,
}

pub(crate) struct TreeCommit {
    /// Usually the height. A store that an upgrade added may count from 1.
    pub(super) version: u64,
    pub(super) root: Vec<u8>,
}

pub(super) fn latest_height(db: &mut Db) -> Result<Option<u64>, Error> {
    Ok(iavl::get(db, b"s/latest")?
        .and_then(|value| varint_field(&value, 1))
        .filter(|&height| height.cast_signed() > 0))
}

impl CommitInfo {
    pub(super) fn read(db: &mut Db, height: u64) -> Result<Option<CommitInfo>, Error> {
        let Some(record) = iavl::get(db, format!("s/{height}").as_bytes())? else {
            return Ok(None);
        };
        let malformed = || {
            Error::damaged(
                db.path().display(),
                format!("the commit record of height {height} is malformed"),
            )
        };
        CommitInfo::parse(&record).map(Some).ok_or_else(malformed)
    }

    fn parse(record: &[u8]) -> Option<CommitInfo> {
        let mut info = CommitInfo {
            time: wire::bytes_field(record, 3).and_then(stream::time),
            ..CommitInfo::default()
        };
        for field in wire::fields(record) {
            let (2, Wire::Bytes(store)) = field.ok()? else { continue };
            let name = str::from_utf8(wire::bytes_field(store, 1)?).ok()?.to_owned();
            let commit = wire::bytes_field(store, 2).unwrap_or_default();
            let root = wire::bytes_field(commit, 2).unwrap_or_default().to_vec();
            match root.len() {
                0 => {}
                32 => {
                    let tree = TreeCommit {
                        version: varint_field(commit, 1).unwrap_or(0),
                        root: root.clone(),
                    };
                    info.trees.insert(name.clone(), tree);
                }
                _ => info.unhashed.push(name.clone()),
            }
            // Of a name that came twice, one tree could be read and the other's root hashed.
            info.roots.insert(name, root).is_none().then_some(())?;
        }
        Some(info)
    }

    pub(crate) fn app_hash(&self) -> AppHash {
        AppHash::of(&self.roots)
    }
}

fn varint_field(message: &[u8], number: u32) -> Option<u64> {
    wire::fields(message).find_map(|field| match field {
        Ok((found, Wire::Varint(value))) if found == number => Some(value),
        _ => None,
    })
}
