//! Checks that blocks, the state and what the tables have of either are one chain.
//!
//! A header's hash covers all earlier blocks, so one height at which two sources agree stands for
//! those below it.

use std::collections::BTreeMap;

use rowcast_engine::{Feed, Select};
use rowcast_table::Value;

use super::cursor::Stored;
use crate::block::BlockInfo;
use crate::chain::another_chain;
use crate::records::{block_key, blocks_table};
use crate::{ChainState, Error, Remedy, Result};

#[derive(Clone, Default)]
struct Hashes {
    block: Option<String>,
    app: Option<String>,
}

/// What the tables say of some heights.
#[derive(Default)]
pub(super) struct Recorded {
    hashes: BTreeMap<u64, Hashes>,
    /// The height of an unverified snapshot, whose hash may lack a memory store.
    uncertain: Option<u64>,
    /// Whether a hash has been compared, and was the same.
    pub(super) has_agreed: bool,
}

impl Recorded {
    /// Reads what is needed to check the block of `height`, and the blocks after it up to the state's.
    pub(super) fn around(height: u64, chain: Option<&ChainState>, feed: &mut Feed) -> Result<Self> {
        let table = blocks_table()?;
        let columns = vec![table.column("hash")?, table.column("app_hash")?];
        let keys = [height.saturating_sub(1), height].map(block_key);
        let mut recorded = Recorded::default();
        for row in feed.select(Select::new(table, columns).among(keys))? {
            let text = |value: &Value| match value {
                Value::Text(text) => Some(text.to_string()),
                _ => None,
            };
            if let [Value::Int(height), block, app] = &row[..] {
                let hashes = Hashes { block: text(block), app: text(app) };
                recorded.hashes.insert(height.cast_unsigned(), hashes);
            }
        }
        if let Some(chain @ ChainState { height, app_hash: Some(hash), .. }) = chain {
            recorded.hashes.entry(*height).or_default().app = Some(hash.to_string());
            recorded.uncertain = Some(*height).filter(|_| !chain.has_certain_hash());
        }
        Ok(recorded)
    }

    /// Checks `block`, which is from `place`, and records it for the check of the next.
    pub(super) fn admit(&mut self, block: &BlockInfo, place: &str) -> Result<()> {
        let hashes = |block: &Option<_>, app: Option<crate::AppHash>| Hashes {
            block: block.as_ref().map(hex::encode),
            app: app.map(|hash| hash.to_string()),
        };
        let parent = block.height.saturating_sub(1);
        // A chain's first header has a hash from its genesis file, and no parent.
        if block.parent_hash.is_some() {
            self.compare(parent, &hashes(&block.parent_hash, block.previous_app_hash), place)?;
        }
        let own = hashes(&block.hash, block.app_hash);
        self.compare(block.height, &own, place)?;
        self.hashes.remove(&parent);
        self.hashes.insert(block.height, own);
        Ok(())
    }

    fn compare(&mut self, height: u64, found: &Hashes, place: &str) -> Result<()> {
        let Some(known) = self.hashes.get(&height) else { return Ok(()) };
        for (what, found, known) in
            [("hash", &found.block, &known.block), ("app hash", &found.app, &known.app)]
        {
            let (Some(found), Some(known)) = (found, known) else { continue };
            if found != known {
                let finding = format!(
                    "block {height} has {what} {found} in {place}, and {known} in the database"
                );
                return Err(self.conflict(height, &finding));
            }
            self.has_agreed = true;
        }
        Ok(())
    }

    fn conflict(&self, height: u64, finding: &str) -> Error {
        let cause =
            "The source is another chain's, or its node was rolled back and went another way";
        let error = failure!(Conflict, "{finding}. {cause}").with(Remedy::UseAnotherDatabase);
        if self.uncertain == Some(height) { error.with(Remedy::NameMemoryStores) } else { error }
    }
}

pub(super) fn check_id(ours: Option<&str>, theirs: Option<&str>) -> Result<()> {
    match (ours, theirs) {
        (Some(a), Some(b)) if a != b => Err(another_chain(ours, theirs)),
        _ => Ok(()),
    }
}

/// What the tables' blocks say of a state that is about to be loaded. They cannot be asked during the load.
#[derive(Default)]
pub(crate) struct StateCheck {
    recorded: Recorded,
    /// The blocks' chain id and prefix, unless an earlier state has been held against those.
    names: [Option<String>; 2],
}

impl StateCheck {
    pub(crate) fn new(height: u64, feed: &mut Feed) -> Result<StateCheck> {
        let stored = Stored::new(&feed.checkpoints()?)?;
        if stored.cursors().next().is_none() {
            return Ok(StateCheck::default());
        }
        let names = match stored.chain {
            None => [stored.chain_id(), stored.prefixes().account_prefix],
            Some(_) => Default::default(),
        };
        Ok(StateCheck { recorded: Recorded::around(height, None, feed)?, names })
    }

    /// Checks the state, once it has been hashed.
    pub(crate) fn admit(self, state: &ChainState) -> Result<()> {
        let StateCheck { mut recorded, names: [id, prefix] } = self;
        recorded.uncertain = Some(state.height).filter(|_| !state.has_certain_hash());
        let found = Hashes { block: None, app: state.app_hash.map(|hash| hash.to_string()) };
        recorded.compare(state.height, &found, &state.source)?;
        if recorded.has_agreed {
            return Ok(());
        }
        match (prefix.as_deref(), state.bech32_prefix()) {
            (Some(ours), Some(theirs)) if ours != theirs => {
                Err(another_chain(id.as_deref(), state.chain_id.as_deref()))
            }
            _ => check_id(id.as_deref(), state.chain_id.as_deref()),
        }
    }
}
