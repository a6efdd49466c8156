//! A node's `blockstore.db`, and the results in its `state.db`.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use prost::Message;
use rowcast_engine::Shutdown;
use rowcast_kv::KvReader;
use rowcast_proto::wire;

use super::keys::{KeyLayout, NODE_STATE, STORE_STATE};
use super::proof::{self, Seal, Unproven};
use super::stored::{Block, BlockMeta, BlockStoreState, Data, LegacyResults, Part, State};
use crate::block::{BlockInfo, Results};
use crate::input::{BlockSource, Span};
use crate::messages::{self, BlockId, Header, ResponseFinalizeBlock};
use crate::{Error, Result};

pub(crate) const BLOCKS_FOLDER: &str = "blockstore.db";
const STATE_FOLDER: &str = "state.db";

/// The folder that has the block store, if `path` is a node's home or data folder, or is within that:
/// a database, or any level of its snapshots.
pub(crate) fn data_folder(path: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok()?;
    let is_member = |folder: &&Path| {
        folder.ends_with("snapshots") || folder.extension().is_some_and(|ending| ending == "db")
    };
    let above = path.ancestors().take(3).find(is_member).and_then(Path::parent);
    let folders = [path.join("data"), path.clone()].into_iter().chain(above.map(Path::to_owned));
    folders.into_iter().find(|folder| folder.join(BLOCKS_FOLDER).is_dir())
}

/// One of the two databases.
struct Database {
    db: Box<dyn KvReader>,
    keys: KeyLayout,
}

impl Database {
    fn open(folder: &Path) -> Result<Database> {
        let mut db = rowcast_kv::open(folder).map_err(|error| match error {
            rowcast_kv::Error::Unsupported { .. } => {
                failure!(Unsupported, "{error}, and rowcast reads only goleveldb")
            }
            error => error.into(),
        })?;
        Ok(Database { keys: KeyLayout::of(&mut *db)?, db })
    }

    fn refresh(&mut self) -> Result<()> {
        if self.db.is_outdated() {
            self.db.refresh()?;
        }
        Ok(())
    }

    fn damaged(&self, height: u64, problem: impl Display) -> Error {
        Error::damaged(format!("block {height} of {}", self.db.path().display()), problem)
    }

    /// A value that belongs to the block of `height`.
    fn get(&mut self, height: u64, key: &[u8]) -> Result<Option<Bytes>> {
        match self.db.get(key) {
            Ok(value) => Ok(value.map(Bytes::from)),
            Err(error @ rowcast_kv::Error::Io { .. }) => Err(error.into()),
            Err(error) => Err(self.damaged(height, error)),
        }
    }

    /// The record of how far the database is. It is empty before the node's first block.
    fn state<M: Message + Default>(&mut self, key: &[u8]) -> Result<M> {
        let bytes = self.db.get(key)?.unwrap_or_default();
        M::decode(&bytes[..]).map_err(|_| {
            let place = self.db.path().display();
            failure!(Unsupported, "{place} is damaged, or is from before Tendermint 0.34")
        })
    }
}

/// The headers of a block store, for tables that follow only the state.
pub(crate) struct Headers(Database);

impl Headers {
    pub(crate) fn open(data: &Path) -> Result<Headers> {
        Database::open(&data.join(BLOCKS_FOLDER)).map(Headers)
    }

    pub(crate) fn path(&self) -> &Path {
        self.0.db.path()
    }

    /// The lowest and the highest block that it has, whether or not that has run.
    pub(crate) fn refresh(&mut self) -> Result<Option<(u64, u64)>> {
        self.0.refresh()?;
        let BlockStoreState { base, height } = self.0.state(STORE_STATE)?;
        Ok((height > 0).then_some((base.max(1), height)))
    }

    /// What the header of block `height` says, if the store has it.
    pub(crate) fn get(&mut self, height: u64) -> Result<Option<BlockInfo>> {
        Ok(self.proven(height)?.map(|(info, _)| info))
    }

    fn proven(&mut self, height: u64) -> Result<Option<(BlockInfo, Header)>> {
        let Some(meta) = self.0.get(height, &self.0.keys.meta(height))? else { return Ok(None) };
        let BlockMeta { block_id, header } = messages::read(&meta);
        let info = proof::prove_header(height, &header, &messages::read::<BlockId>(&block_id).hash);
        let info = info.map_err(|problem| self.0.damaged(height, problem))?;
        Ok(Some((info, messages::read(&header))))
    }
}

pub(crate) struct BlockStore {
    blocks: Headers,
    /// `None` if the folder has no `state.db`.
    results: Option<Database>,
    /// The last block that has run, with what the node's state says of it.
    last_run: Option<(u64, Seal)>,
}

impl BlockStore {
    pub(crate) fn open(data: &Path) -> Result<BlockStore> {
        let state = data.join(STATE_FOLDER);
        let results = if state.is_dir() { Some(Database::open(&state)?) } else { None };
        Ok(BlockStore { blocks: Headers::open(data)?, results, last_run: None })
    }

    fn seal(&mut self, height: u64) -> Result<Seal> {
        if let Some((_, next)) = self.blocks.proven(height + 1)? {
            return Ok(Seal::of_next(&next));
        }
        match &self.last_run {
            Some((last, seal)) if *last == height => Ok(seal.clone()),
            _ => Err(self.lacks(height + 1)),
        }
    }

    /// The error for a block that was among the store's heights, and is not there.
    fn lacks(&mut self, height: u64) -> Error {
        match self.blocks.refresh() {
            Ok(Some((base, _))) if height < base => {
                failure!(
                    PrunedDuringRead,
                    "{} pruned block {height} while it was being read",
                    self.place()
                )
            }
            Ok(_) => self.blocks.0.damaged(height, "it is missing"),
            Err(error) => error,
        }
    }

    /// The serialized block, whose parts have the hash that `id` gives.
    fn join_parts(&mut self, height: u64, id: &BlockId) -> Result<Bytes> {
        let expected = id.parts.clone().unwrap_or_default();
        let mut parts = Vec::new();
        for index in 0..expected.total {
            let store = &mut self.blocks.0;
            let part = store.get(height, &store.keys.part(height, index))?;
            parts.push(messages::read::<Part>(&part.ok_or_else(|| self.lacks(height))?).bytes);
        }
        if proof::root(&parts)[..] != expected.hash {
            return Err(self.blocks.0.damaged(height, "its parts do not match their hash"));
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { parts.concat().into() })
    }

    fn results(&mut self, height: u64) -> Result<Option<Results>> {
        const APP_HASH: u32 = 5;
        let Some(state) = &mut self.results else { return Ok(None) };
        let Some(bytes) = state.get(height, &state.keys.results(height))? else { return Ok(None) };
        // The two forms number their fields alike, and only the newer one has an app hash.
        let results = if wire::bytes_field(&bytes, APP_HASH).is_some() {
            messages::parse::<ResponseFinalizeBlock>(&bytes).map(Results::from)
        } else {
            messages::parse(&bytes).and_then(|legacy: LegacyResults| {
                let events = crate::block::own_events(&legacy.begin_block, &legacy.end_block)?;
                Some(Results { transactions: legacy.deliver_txs, events })
            })
        };
        results.map(Some).ok_or_else(|| state.damaged(height, "its results are not protobuf"))
    }
}

impl BlockSource for BlockStore {
    fn place(&self) -> String {
        self.blocks.path().display().to_string()
    }

    fn has_news(&mut self) -> bool {
        self.results.as_ref().unwrap_or(&self.blocks.0).db.is_outdated()
    }

    fn refresh(&mut self, _: &Shutdown) -> Result<Span> {
        // A node stores a block before it runs it, so in this order the store has what the state names.
        if let Some(results) = &mut self.results {
            results.refresh()?;
            let state: State = results.state(NODE_STATE)?;
            let block_id = messages::read(&state.last_block_id);
            let seal =
                Seal { block_id, results_hash: state.last_results_hash, app_hash: state.app_hash };
            self.last_run = Some((state.last_block_height, seal));
        }
        let Some((base, stored)) = self.blocks.refresh()? else { return Ok(Span::default()) };
        let last = match self.last_run {
            Some((run, _)) if run <= stored => run,
            _ => stored - 1,
        };
        // The newest header may be damaged, which is for the reading of its block to report.
        let mut headers = [stored, base].into_iter().filter_map(|it| self.blocks.get(it).ok()?);
        let chain_id = headers.find_map(|header| header.chain_id);
        Ok(Span { chain_id, heights: (base..=last).into() })
    }

    fn block(&mut self, height: u64, _: u64, _: &Shutdown) -> Result<BlockInfo> {
        if self.blocks.proven(height)?.is_none() {
            return Err(self.lacks(height));
        }
        let seal = self.seal(height)?;
        let Block { header, data } = messages::read(&self.join_parts(height, &seal.block_id)?);
        let transactions = messages::read::<Data>(&data).txs;
        let block = Unproven { header, transactions, results: self.results(height)? };
        proof::prove(height, block, &seal).map_err(|problem| {
            let data = self.blocks.path().parent().unwrap_or(Path::new(""));
            Error::damaged(format!("block {height} of {}", data.display()), problem)
        })
    }
}
