//! What a node records at each commit: its stores and their root hashes.

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::Message;
use rowcast_kv::KvReader;
use rowcast_proto::wire;
use rowcast_table::Timestamp;

use crate::hash::StoreRoots;
use crate::iavl::{self, Root};
use crate::messages::{self, CommitId, CommitRecord, StoreInfo};
use crate::{AppHash, Error, Result};

const LATEST: &[u8] = b"s/latest";

#[derive(Default)]
pub(crate) struct CommitInfo {
    /// All that counts towards the app hash, memory stores included.
    pub(crate) roots: StoreRoots,
    pub(crate) trees: BTreeMap<String, Root>,
    /// Plain database stores, which record a constant in place of a hash.
    pub(super) unhashed: Vec<String>,
    /// The block's time, from SDK 0.47.2.
    pub(crate) time: Option<Timestamp>,
}

pub(super) fn latest_height(db: &mut dyn KvReader) -> Result<Option<u64>> {
    // The record is an `Int64Value`.
    let height = iavl::get(db, LATEST)?.and_then(|record| i64::decode(&record[..]).ok());
    Ok(height.filter(|&height| height > 0).map(i64::cast_unsigned))
}

/// Up to SDK 0.39, the latest height is a bare varint after its length. As protobuf, that length
/// would be the tag of a field 0.
pub(super) fn is_amino(db: &mut dyn KvReader) -> Result<bool> {
    let Some(record) = iavl::get(db, LATEST)? else { return Ok(false) };
    let [length @ 1..8, height @ ..] = &record[..] else { return Ok(false) };
    let mut rest = height;
    let is_number = wire::take_varint(&mut rest).is_some() && rest.is_empty();
    Ok(is_number && height.len() == usize::from(*length))
}

impl CommitInfo {
    pub(super) fn read(db: &mut dyn KvReader, height: u64) -> Result<Option<CommitInfo>> {
        let Some(record) = iavl::get(db, format!("s/{height}").as_bytes())? else {
            return Ok(None);
        };
        let Some(info) = CommitInfo::parse(&record.into()) else {
            let problem = format!("the commit record of height {height} is malformed");
            return Err(Error::damaged(db.path().display(), problem));
        };
        Ok(Some(info))
    }

    fn parse(record: &Bytes) -> Option<CommitInfo> {
        let CommitRecord { stores, time } = messages::parse(record)?;
        let mut info = CommitInfo { time: messages::time(&time), ..CommitInfo::default() };
        for store in &stores {
            let StoreInfo { name, commit_id } = messages::parse(store)?;
            let name = String::from_utf8(name?.into()).ok()?;
            let CommitId { version, hash } = messages::read(&commit_id);
            match hash[..].try_into() {
                Ok(hash) => _ = info.trees.insert(name.clone(), Root { version, hash }),
                Err(_) if hash.is_empty() => {}
                Err(_) => info.unhashed.push(name.clone()),
            }
            // If a name came twice, one tree could be read while the other's root is hashed.
            if info.roots.insert(name, hash.into()).is_some() {
                return None;
            }
        }
        Some(info)
    }

    /// The names of the stores that have trees.
    pub(super) fn stores(&self) -> Vec<String> {
        self.trees.keys().cloned().collect()
    }

    pub(crate) fn app_hash(&self) -> AppHash {
        AppHash::of(&self.roots)
    }
}
