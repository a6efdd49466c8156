//! One of CometBFT's databases, which a running node may be writing and compacting.

use std::fmt::Display;
use std::path::Path;

use bytes::Bytes;
use prost::Message;
use rowcast_kv::KvReader;

use super::keys::KeyLayout;
use crate::{Error, ErrorKind, Result, iavl};

pub(super) struct Database {
    db: Box<dyn KvReader>,
    pub(super) keys: KeyLayout,
}

impl Database {
    pub(super) fn open(folder: &Path) -> Result<Database> {
        let mut db = rowcast_kv::open(folder).map_err(|error| match error {
            rowcast_kv::Error::Unsupported { .. } => failure!(
                Unsupported,
                "{error}, and rowcast reads only goleveldb and Pebble. The node's RPC gives the same blocks"
            ),
            rowcast_kv::Error::UnsupportedFeature { .. } => {
                failure!(Unsupported, "{error}. The node's RPC gives the same blocks")
            }
            error => error.into(),
        })?;
        Ok(Database { keys: KeyLayout::of(&mut *db)?, db })
    }

    pub(super) fn path(&self) -> &Path {
        self.db.path()
    }

    pub(super) fn is_outdated(&self) -> bool {
        self.db.is_outdated()
    }

    pub(super) fn refresh(&mut self) -> Result<()> {
        if self.db.is_outdated() {
            self.db.refresh()?;
        }
        // A new node makes its databases first, and then says which keys they have.
        self.keys = KeyLayout::of(&mut *self.db)?;
        Ok(())
    }

    pub(super) fn damaged(&self, height: u64, problem: impl Display) -> Error {
        Error::damaged(format!("block {height} of {}", self.path().display()), problem)
    }

    /// A value that belongs to the block of `height`.
    pub(super) fn get(&mut self, height: u64, key: &[u8]) -> Result<Option<Bytes>> {
        match iavl::get(&mut *self.db, key) {
            Err(error) if error.kind() == ErrorKind::Damaged => {
                Err(failure!(Damaged, "block {height} cannot be read, as {error}"))
            }
            found => Ok(found?.map(Bytes::from)),
        }
    }

    /// The record of how far the database is. A new node has none.
    pub(super) fn record<M: Message + Default>(&mut self, key: &[u8]) -> Result<Option<M>> {
        let Some(bytes) = iavl::get(&mut *self.db, key)? else { return Ok(None) };
        let place = self.path().display();
        match M::decode(&bytes[..]) {
            Ok(record) => Ok(Some(record)),
            // The block store's record was JSON then.
            Err(_) if bytes.starts_with(b"{\"") => Err(failure!(
                Unsupported,
                "{place} is from before Tendermint 0.34, and rowcast reads only later blocks"
            )),
            Err(_) => Err(Error::damaged(place, "the record of its height is not protobuf")),
        }
    }

    /// Whether it has a header under a key of the ordered layout.
    pub(super) fn has_ordered_headers(&mut self) -> Result<bool> {
        let first = self.db.scan(&KeyLayout::Ordered.meta(0))?.next().transpose()?;
        Ok(first.is_some_and(|(key, _)| key < KeyLayout::Ordered.part(0, 0)))
    }
}
