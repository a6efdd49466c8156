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
mod verdict;

use rowcast_engine::Shutdown;

use self::call::{Answer, Call};
use self::pool::Pool;
use self::read_ahead::{ReadAhead, Window};
use super::proof::{self, Seal, Unproven};
use crate::block::BlockInfo;
use crate::input::{BlockSource, Span};
use crate::{Error, ErrorKind, Options, Remedy, Result, messages};

pub(crate) struct Rpc {
    pool: Pool,
    ahead: ReadAhead,
    /// The first height that is wanted, if one was given.
    from: Option<u64>,
    has_checked_lowest: bool,
    /// The last span's lowest height, if an address that may have earlier blocks has not said. With the error
    /// for beginning there.
    doubtful_start: Option<(u64, Error)>,
}

impl Rpc {
    pub(crate) fn open(options: &Options) -> Result<Rpc> {
        Ok(Rpc {
            pool: Pool::new(&options.rpc)?,
            ahead: ReadAhead::new(),
            from: options.from,
            has_checked_lowest: false,
            doubtful_start: None,
        })
    }

    fn first_height(&self) -> u64 {
        self.from.unwrap_or(1).max(1)
    }

    /// Some pruned nodes say that they begin at height 0 or 1. Asking for the first block shows whether they have it.
    fn check_lowest(&mut self, shutdown: &Shutdown) -> Result<()> {
        if self.pool.heights().first() != Some(1) {
            return Ok(());
        }
        let first = Window::only(Call::Block(
            self.first_height().min(self.pool.heights().last().unwrap_or(1)),
        ));
        match self.ahead.fetch(&mut self.pool, first, shutdown) {
            Err(error) if matches!(error.kind(), ErrorKind::Stopped | ErrorKind::Conflict) => {
                Err(error)
            }
            // Any other failure matters only if the block is wanted, and is reported then.
            _ => Ok(()),
        }
    }

    /// Later runs go on from where the first began, so that must not depend on who happened to answer.
    fn doubt_start(&self) -> Option<(u64, Error)> {
        let lowest = self.pool.heights().first().filter(|it| *it > 1 && self.from.is_none())?;
        let doubts = Some(self.pool.doubts(0)).filter(|all| !all.is_empty())?;
        let error = self.pool.explain(&format!("the blocks below {lowest}"), &doubts);
        Some((lowest, error.with(Remedy::BeginAt(lowest))))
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
        let first_height = self.first_height();
        status::refresh(&mut self.pool, first_height, shutdown)?;
        if !self.has_checked_lowest {
            self.check_lowest(shutdown)?;
            self.has_checked_lowest = true;
        }
        self.doubtful_start = self.doubt_start();
        Ok(Span {
            chain_id: self.pool.chain_id.clone(),
            heights: self.pool.heights(),
            caveat: None,
        })
    }

    fn block(&mut self, height: u64, last: u64, shutdown: &Shutdown) -> Result<BlockInfo> {
        // A block that is asked for by itself is only probed.
        let begins_there = |(lowest, _): &mut (u64, Error)| height == *lowest && height < last;
        if let Some((_, error)) = self.doubtful_start.take_if(begins_there) {
            return Err(error);
        }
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
