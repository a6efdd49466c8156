//! Blocks and their results from CometBFT's JSON-RPC.
//!
//! The reading thread makes every decision: [`read_ahead`] says which calls are due, [`pool`] which
//! address gets them, and [`tries`] when to give up. Each request has a thread that shares only the
//! [`budget`] of memory. It sends the calls once, and turns the [`json`] into the block store's protobuf.

mod address;
mod budget;
mod call;
mod client;
mod fault;
mod json;
mod node;
mod pace;
mod pool;
mod read_ahead;
mod request;
mod status;
mod tries;

use rowcast_engine::Shutdown;

use self::call::{Answer, Call};
use self::pool::Pool;
use self::read_ahead::{ReadAhead, Window};
use super::RpcOptions;
use super::proof::{self, Seal, Unproven};
use crate::block::BlockInfo;
use crate::input::{BlockSource, Span};
use crate::{ErrorKind, Result, messages};

pub(crate) struct Rpc {
    pool: Pool,
    ahead: ReadAhead,
    has_checked_lowest: bool,
}

impl Rpc {
    pub(crate) fn open(options: &RpcOptions) -> Result<Rpc> {
        Ok(Rpc { pool: Pool::new(options)?, ahead: ReadAhead::new(), has_checked_lowest: false })
    }

    /// Some pruned nodes say that they begin at height 0 or 1. Asking for that block shows where they do.
    fn check_lowest(&mut self, shutdown: &Shutdown) -> Result<()> {
        if self.pool.heights().first() != Some(1) {
            return Ok(());
        }
        match self.ahead.fetch(&mut self.pool, Window::only(Call::Block(1)), shutdown) {
            Err(error) if error.kind() == ErrorKind::Stopped => Err(error),
            // Any other failure matters only if the block is wanted, and is reported then.
            _ => Ok(()),
        }
    }

    /// The block of `height`, once its three calls have been settled.
    fn prove(&self, height: u64) -> Result<BlockInfo, String> {
        let answer = |call| self.ahead.answer(call);
        let (Some(Answer::Block(block)), Some(Answer::Block(next))) =
            (answer(Call::Block(height)), answer(Call::Block(height + 1)))
        else {
            return Err("it is missing".to_owned());
        };
        let results = match answer(Call::Results(height)) {
            Some(Answer::Results(results)) => Some(results.clone()),
            _ => None,
        };
        let (header, transactions) = (block.header.clone(), block.transactions.clone());
        let seal = Seal::of_next(&messages::read(&next.header));
        proof::prove(height, Unproven { header, transactions, results }, &seal)
    }
}

impl BlockSource for Rpc {
    fn place(&self) -> String {
        self.pool.place()
    }

    fn refresh(&mut self, shutdown: &Shutdown) -> Result<Span> {
        status::refresh(&mut self.pool, shutdown)?;
        if !self.has_checked_lowest {
            self.check_lowest(shutdown)?;
            self.has_checked_lowest = true;
        }
        Ok(Span {
            chain_id: self.pool.chain_id.clone(),
            heights: self.pool.heights(),
            caveat: None,
        })
    }

    fn block(&mut self, height: u64, last: u64, shutdown: &Shutdown) -> Result<BlockInfo> {
        let window = Window::new(height, last);
        loop {
            self.ahead.fetch(&mut self.pool, window, shutdown)?;
            match self.prove(height) {
                Ok(block) => {
                    self.ahead.advance(&mut self.pool, height, last)?;
                    return Ok(block);
                }
                Err(problem) => self.ahead.reject(window, &problem),
            }
        }
    }
}
