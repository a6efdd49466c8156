//! The sequential step for blocks: each brings the cursor up to date, and is then fed.

use std::sync::Arc;

use rowcast_engine::{Block, Checkpoint, Feed};
use rowcast_table::TableDecoder;

use super::cursor::{Cursor, Stored};
use crate::block::BlockInfo;
use crate::context::Context;
use crate::coverage::Coverage;
use crate::records::{Parts, Records, Shape};
use crate::{Options, Result, modules};

/// A decoder, with all that it was made from. Making one takes too long to do at each read.
pub(super) struct Decoder {
    made_from: (Context, Shape),
    records: Records,
    pub(super) shared: Arc<dyn TableDecoder>,
}

pub(super) struct Recorder<'a> {
    pub(super) cursor: Cursor,
    /// What all of the chain's streams have read.
    pub(super) coverage: Coverage,
    /// Up to this height, the state shows an SDK that has no events for a ledger.
    without_ledger_until: u64,
    options: &'a Options,
    decoder: &'a mut Option<Decoder>,
}

impl<'a> Recorder<'a> {
    /// `cursor` is that of the stream which it feeds.
    pub(super) fn new(
        cursor: Option<Cursor>,
        stored: &Stored,
        options: &'a Options,
        decoder: &'a mut Option<Decoder>,
    ) -> Result<Recorder<'a>> {
        let (mut cursor, coverage) = (cursor.unwrap_or_else(Cursor::empty), stored.coverage());
        cursor.chain_id = stored.chain_id();
        cursor.context = stored.prefixes();
        cursor.context.apply_prefix(options)?;
        let old_state = stored.chain.as_ref().filter(|it| it.details.context.is_before_043);
        let without_ledger_until = old_state.map_or(0, |chain| chain.height);
        Ok(Recorder { cursor, coverage, without_ledger_until, options, decoder })
    }

    pub(super) fn decoder(&mut self) -> Result<&Decoder> {
        let shape =
            Shape { depth: self.coverage.least_depth(), has_indexes: self.cursor.has_indexes };
        let context = &self.cursor.context;
        let is_current = |it: &Decoder| it.made_from.0 == *context && it.made_from.1 == shape;
        let decoder = match self.decoder.take().filter(is_current) {
            Some(decoder) => decoder,
            None => {
                let records = modules::records(context, self.options, shape)?;
                Decoder {
                    made_from: (context.clone(), shape),
                    shared: Arc::new(records.clone()),
                    records,
                }
            }
        };
        Ok(self.decoder.insert(decoder))
    }

    /// Takes in the prefixes that a block's events show, where the state has not shown them.
    pub(super) fn learn_prefixes(&mut self, parts: &Parts) {
        let context = &mut self.cursor.context;
        for event in parts.events() {
            let (known, key) = match event.kind {
                b"coin_received" => (&mut context.account_prefix, "receiver"),
                b"transfer" => (&mut context.account_prefix, "recipient"),
                b"commission" | b"rewards" => (&mut context.validator_prefix, "validator"),
                _ => continue,
            };
            if known.is_none() {
                let address = event.get(key).and_then(|bytes| str::from_utf8(bytes).ok());
                *known = address.and_then(|it| Some(bech32::decode(it).ok()?.0.to_lowercase()));
            }
        }
    }

    pub(super) fn add(&mut self, info: &BlockInfo, feed: &mut Feed) -> Result<()> {
        let parts = Parts::of(info, info.height > self.without_ledger_until);
        if self.cursor.context.account_prefix.is_none() {
            self.learn_prefixes(&parts);
        }
        self.cursor.coverage.add(info.height, parts.depth);
        self.coverage.add(info.height, parts.depth);
        let checkpoint = self.cursor.to_checkpoint(Some(info.height))?;
        let (Decoder { records, shared, .. }, mut block) = (self.decoder()?, Block::new());
        records.add_to(&mut block, shared, info, parts);
        Ok(feed.block(shared, block, checkpoint)?)
    }

    /// The checkpoint of a commit that adds no block.
    pub(super) fn checkpoint(&self) -> Result<Checkpoint> {
        self.cursor.to_checkpoint(self.coverage.blocks.last())
    }

    /// Builds the indexes that are missing.
    pub(super) fn finish(&mut self, feed: &mut Feed) -> Result<()> {
        self.cursor.has_indexes = true;
        let checkpoint = self.checkpoint()?;
        Ok(feed.block(&self.decoder()?.shared, Block::new(), checkpoint)?)
    }
}
