//! A node's `blockstore.db`, and the results in its `state.db`.

use std::path::{Path, PathBuf};

use rowcast_engine::Shutdown;

use super::database::Database;
use super::headers::{BLOCKS_FOLDER, Headers, Meta};
use super::keys::NODE_STATE;
use super::proof::{self, Seal};
use super::stored::{self, Block, Data, State};
use crate::block::{BlockInfo, Results};
use crate::input::{BlockSource, Span};
use crate::messages;
use crate::{Error, Result};

pub(crate) const STATE_FOLDER: &str = "state.db";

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

pub(crate) struct BlockStore {
    blocks: Headers,
    /// `None` if the folder has no `state.db`.
    results: Option<Database>,
    /// The node's record of the last block that it has run.
    state: Option<State>,
    /// The header that sealed the last block read, whose own block is likely to be next.
    next: Option<Meta>,
}

impl BlockStore {
    pub(crate) fn open(data: &Path) -> Result<BlockStore> {
        let (blocks, state) = (Headers::open(data)?, data.join(STATE_FOLDER));
        let results = if state.is_dir() { Some(Database::open(&state)?) } else { None };
        Ok(BlockStore { blocks, results, state: None, next: None })
    }

    fn refresh_state(&mut self) -> Result<()> {
        let Some(results) = &mut self.results else { return Ok(()) };
        results.refresh()?;
        self.state = results.record(NODE_STATE)?;
        Ok(())
    }

    /// Events are under no hash, so another chain's could pass for those of empty blocks.
    fn check_chain(&mut self, chain_id: Option<&str>) -> Result<()> {
        let (Some(results), Some(state), Some(ours)) = (&self.results, &self.state, chain_id)
        else {
            return Ok(());
        };
        // A chain that changes its id in place has the new one in its state first.
        let mut names_our_block = || {
            let meta = self.blocks.meta(state.last_block_height).ok().flatten();
            meta.is_some_and(|meta| meta.has_id(&state.seal().block_id))
        };
        if state.chain_id == ours || names_our_block() {
            return Ok(());
        }
        Err(failure!(
            Conflict,
            "{} is of chain {}, and {} of chain {ours}",
            results.path().display(),
            state.chain_id.escape_ascii(),
            self.place()
        ))
    }

    fn meta(&mut self, height: u64) -> Result<Meta> {
        match self.next.take() {
            Some(meta) if meta.info.height == height => Ok(meta),
            _ => self.blocks.meta(height)?.ok_or_else(|| self.blocks.lacks(height)),
        }
    }

    fn seal(&mut self, height: u64) -> Result<Seal> {
        self.next = self.blocks.meta(height + 1)?;
        match (&self.next, &self.state) {
            (Some(next), _) => Ok(Seal::of_next(&messages::read(&next.header))),
            (None, Some(state)) if state.last_block_height == height => Ok(state.seal()),
            _ => Err(self.blocks.lacks(height + 1)),
        }
    }

    /// `None` if the node has discarded or pruned them.
    fn results(&mut self, height: u64, count: usize, seal: &Seal) -> Result<Option<Results>> {
        let Some(db) = &mut self.results else { return Ok(None) };
        let Some(bytes) = db.get(height, &db.keys.results(height))? else { return Ok(None) };
        let results = stored::results(&bytes, count, seal);
        results.map(Some).map_err(|problem| db.damaged(height, problem))
    }

    /// The error for a block of which the two databases, or two of its records, disagree.
    fn damaged(&self, height: u64, problem: &str) -> Error {
        let data = self.blocks.path().parent().unwrap_or(Path::new(""));
        Error::damaged(format!("block {height} of {}", data.display()), problem)
    }
}

impl BlockSource for BlockStore {
    fn place(&self) -> String {
        self.blocks.path().display().to_string()
    }

    fn has_news(&mut self) -> bool {
        self.results.as_ref().map_or_else(|| self.blocks.is_outdated(), Database::is_outdated)
    }

    fn refresh(&mut self, _: &Shutdown) -> Result<Span> {
        self.next = None;
        // A node stores a block before it runs it, so in this order the store has what the state names.
        self.refresh_state()?;
        let Some((base, stored)) = self.blocks.refresh()? else { return Ok(Span::default()) };
        if self.state.is_none() {
            // The node may have begun just now, and its results must not be taken for discarded.
            self.refresh_state()?;
        }
        let last = match &self.state {
            Some(state) if state.last_block_height <= stored => state.last_block_height,
            _ => stored - 1,
        };
        // The newest header may be damaged, which is for the reading of its block to report.
        let mut headers = [stored, base].into_iter().filter_map(|it| self.blocks.get(it).ok()?);
        let chain_id = headers.find_map(|header| header.chain_id);
        self.check_chain(chain_id.as_deref())?;
        let caveat = self.results.is_none().then(|| {
            format!("there is no state.db beside {}, so the blocks have no results, and the last of them waits", self.place())
        });
        Ok(Span { chain_id, heights: (base..=last).into(), caveat })
    }

    fn block(&mut self, height: u64, _: u64, _: &Shutdown) -> Result<BlockInfo> {
        let meta = self.meta(height)?;
        let seal = self.seal(height)?;
        if !meta.has_id(&seal.block_id) {
            return Err(self.damaged(height, "the chain goes on from a block with another hash"));
        }
        let Block { header, data } = self.blocks.block(height, &seal.block_id)?;
        if header != meta.header {
            return Err(self.damaged(height, "its parts have another header"));
        }
        // The parts' hash has proven the transactions, so a data hash that differs is not damage.
        let Data { txs: mut transactions, square_hash } = messages::read(&data);
        let data_hash = messages::read::<messages::Header>(&header).data_hash;
        if !square_hash.is_empty() && square_hash == data_hash {
            transactions = transactions.into_iter().map(stored::without_blobs).collect();
        } else if !proof::has_transactions(&header, &transactions) {
            return Err(self.blocks.of_a_fork(height, "transactions"));
        }
        let results = self.results(height, transactions.len(), &seal)?;
        proof::prove_results(meta.info, transactions, results, &seal)
            .map_err(|problem| self.damaged(height, &problem))
    }
}
