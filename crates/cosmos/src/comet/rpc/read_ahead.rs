//! Decides which calls to make, and keeps their answers until the reader comes for them.
//!
//! Answers outlive a read, as a follower turns from a backfill to the tip and back.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rowcast_engine::Shutdown;

use super::call::{Answer, Call};
use super::fault::{Cause, Fault};
use super::pool::{Arrival, Choice, Pool};
use super::request::{Fetched, Order};
use super::tries::{Patience, Tries};
use crate::Result;
use crate::coverage::HeightSet;

const WINDOW_BLOCKS: u64 = 128;
/// Less than the budget, so that the window of a backfill leaves room for that of the tip.
const WINDOW_BYTES: usize = 24 << 20;
const BATCH_BYTES: usize = 2 << 20;
/// What a reply is taken to weigh before any has come, and after one that did not fit.
const CAUTIOUS_BYTES: usize = 8 << 20;
/// After so many blocks in a row without results, it is not bad luck at a load balancer.
const LONG_HOLE: u64 = 8;
/// An answer that no window has had for so long is dropped.
const MAX_IDLE: Duration = Duration::from_secs(60);

/// The calls that are to come, in the order in which they are needed: each block, and then its results.
/// A call's position is twice its height, and one more for results.
#[derive(Clone, Copy)]
pub(super) struct Window {
    first: u64,
    /// The reader waits for the calls up to this position.
    last_needed: u64,
    last: u64,
}

fn position(call: Call) -> u64 {
    2 * call.height().unwrap_or_default() + u64::from(matches!(call, Call::Results(_)))
}

fn call_at(position: u64) -> Call {
    if position.is_multiple_of(2) { Call::Block(position / 2) } else { Call::Results(position / 2) }
}

impl Window {
    /// For the blocks from `height` to `last`. Each needs the header of the next.
    pub(super) fn new(height: u64, last: u64) -> Window {
        let seal = |height| position(Call::Block(height + 1));
        let last = seal(last.clamp(height, height + WINDOW_BLOCKS));
        Window { first: position(Call::Block(height)), last_needed: seal(height), last }
    }

    pub(super) fn only(call: Call) -> Window {
        Window { first: position(call), last_needed: position(call), last: position(call) }
    }

    fn needed(self) -> impl Iterator<Item = Call> {
        (self.first..=self.last_needed).map(call_at)
    }
}

#[derive(Default)]
enum State {
    #[default]
    Unsent,
    UnderWay,
    /// With the index of the address that gave it.
    Answered(usize, Fetched),
}

struct Slot {
    state: State,
    tries: Tries,
    /// Its reply did not fit in the budget, so it waits until it is needed.
    is_large: bool,
    wanted: Instant,
}

impl Default for Slot {
    fn default() -> Slot {
        Slot {
            state: State::Unsent,
            tries: Tries::default(),
            is_large: false,
            wanted: Instant::now(),
        }
    }
}

pub(super) struct ReadAhead {
    slots: BTreeMap<Call, Slot>,
    /// The JSON to expect of a block, and of its results. Each jumps up, and sinks slowly.
    estimates: [Option<usize>; 2],
    /// The blocks whose results no address had.
    holes: HeightSet,
}

impl ReadAhead {
    pub(super) fn new() -> ReadAhead {
        ReadAhead { slots: BTreeMap::new(), estimates: [None; 2], holes: HeightSet::default() }
    }

    pub(super) fn answer(&self, call: Call) -> Option<&Answer> {
        match &self.slots.get(&call)?.state {
            State::Answered(_, fetched) => Some(&fetched.answer),
            _ => None,
        }
    }

    /// Waits until each call that is needed has an answer, or is for results that no address has.
    pub(super) fn fetch(
        &mut self,
        pool: &mut Pool,
        window: Window,
        shutdown: &Shutdown,
    ) -> Result<()> {
        loop {
            self.take_arrivals(pool);
            let settled = self.are_settled(pool, window);
            if settled.is_err() {
                // The next read begins with all its tries.
                self.slots.retain(|_, slot| !matches!(slot.state, State::Unsent));
                self.slots.values_mut().for_each(|slot| slot.tries = Tries::default());
            }
            if settled? {
                return Ok(());
            }
            self.launch(pool, window)?;
            pool.wait(shutdown)?;
        }
    }

    /// Discards the needed answers, which do not fit together. Any of them may be the wrong one.
    pub(super) fn reject(&mut self, window: Window, problem: &str) {
        for call in window.needed() {
            let slot = self.slots.entry(call).or_default();
            if let State::Answered(node, _) = std::mem::take(&mut slot.state) {
                slot.tries.add(node, Fault::invalid(problem));
            }
        }
    }

    /// The reader has the block of `height`. Requests go on while it is busy with that.
    pub(super) fn advance(&mut self, pool: &mut Pool, height: u64, last: u64) -> Result<()> {
        if self.answer(Call::Results(height)).is_none() {
            self.holes.insert(height..=height);
        }
        // A block that was asked for by itself was probed, and may be asked for again in its turn.
        let used = if height < last { height - 1..=height } else { height - 1..=height - 1 };
        let (window, now) = (Window::new(height, last), Instant::now());
        self.slots.retain(|call, slot| {
            if (window.first..=window.last).contains(&position(*call)) {
                slot.wanted = now;
            }
            let is_used = call.height().is_some_and(|height| used.contains(&height));
            matches!(slot.state, State::UnderWay) || !is_used && now - slot.wanted < MAX_IDLE
        });
        if height < last { self.launch(pool, Window::new(height + 1, last)) } else { Ok(()) }
    }

    fn take_arrivals(&mut self, pool: &mut Pool) {
        for Arrival { node, call, outcome } in pool.arrivals() {
            let slot = self.slots.entry(call).or_default();
            let estimate = &mut self.estimates[position(call) as usize % 2];
            slot.state = State::Unsent;
            match outcome {
                Some(Ok(fetched)) => {
                    *estimate = Some(fetched.json_bytes.max(estimate.unwrap_or(0) / 8 * 7));
                    slot.state = State::Answered(node, fetched);
                }
                Some(Err(Fault { cause: Cause::OverBudget, .. })) => {
                    *estimate = (*estimate).max(Some(CAUTIOUS_BYTES));
                    slot.is_large = true;
                }
                Some(Err(fault)) => slot.tries.add(node, fault),
                None => {}
            }
        }
        // What an address gave before it was barred may be the other chain's too.
        for slot in self.slots.values_mut() {
            if matches!(slot.state, State::Answered(node, _) if pool.nodes[node].barred.is_some()) {
                slot.state = State::Unsent;
            }
        }
    }

    fn are_settled(&self, pool: &mut Pool, window: Window) -> Result<bool> {
        for call in window.needed() {
            let tries = match self.slots.get(&call) {
                Some(Slot { state: State::Answered(..), .. }) => continue,
                Some(Slot { state: State::UnderWay, .. }) => return Ok(false),
                Some(slot) => &slot.tries,
                None => &Tries::default(),
            };
            match pool.choose(call, tries, self.patience(pool, call, tries), Instant::now()) {
                Choice::GiveUp if pool.lacks_results(call, tries) => {}
                Choice::GiveUp => return Err(pool.give_up(call, tries)),
                _ => return Ok(false),
            }
        }
        Ok(true)
    }

    /// For a call that is needed. The lack of results is believed soon only within a hole that is long,
    /// or that no results have come beside.
    fn patience(&self, pool: &Pool, call: Call, tries: &Tries) -> Patience {
        let Call::Results(height) = call else { return Patience::Full };
        let least =
            if pool.nodes.iter().any(|node| node.has_given_results) { LONG_HOLE } else { 1 };
        let is_within_hole = self.holes.within(height.saturating_sub(least)..=height).len()
            >= least
            && self.answer(Call::Results(height + 1)).is_none();
        if is_within_hole && tries.are_absences() { Patience::Short } else { Patience::Full }
    }

    fn launch(&mut self, pool: &mut Pool, window: Window) -> Result<()> {
        while !pool.is_busy()
            && let Some((node, calls)) = self.next_request(pool, window)
        {
            let order = self.order(pool, node, calls, window);
            pool.launch(node, order.clone())?;
            for call in order.calls.into_iter().filter(|call| *call != Call::Status) {
                self.slots.entry(call).or_default().state = State::UnderWay;
            }
        }
        Ok(())
    }

    /// How `calls` go to the address of `index`.
    fn order(&self, pool: &Pool, index: usize, mut calls: Vec<Call>, window: Window) -> Order {
        let last_cause = |call| Some(self.slots.get(call)?.tries.last(index)?.cause);
        let causes = Vec::from_iter(calls.iter().filter_map(last_cause));
        let reconnects = causes.iter().any(|cause| cause.is_absence() || *cause == Cause::Behind);
        let may_overdraw = matches!(calls[..], [call] if position(call) <= window.last_needed);

        // One node answers a whole batch, so a block or a `status` in it shows whose the results are.
        let node = &pool.nodes[index];
        let has_failed = causes.iter().any(|cause| cause.is_outage());
        let is_batch = calls.len() > 1 || !calls[0].names_chain() && node.takes_pair(has_failed);
        let lacks_chain = is_batch && !calls.iter().any(|call| call.names_chain());
        if lacks_chain || causes.contains(&Cause::Ambiguous) {
            calls.insert(0, Call::Status);
            calls.truncate(node.batch().max(2));
        }
        Order { calls, is_batch, reconnects, may_overdraw }
    }

    /// The first call that can go now, with those that can share its request, and their address.
    fn next_request(&self, pool: &Pool, window: Window) -> Option<(usize, Vec<Call>)> {
        let (now, unsent) = (Instant::now(), Slot::default());
        let (mut target, mut calls, mut window_bytes, mut batch_bytes) = (None, Vec::new(), 0, 0);
        for at in window.first..=window.last {
            let (call, is_needed) = (call_at(at), at <= window.last_needed);
            let slot = self.slots.get(&call).unwrap_or(&unsent);
            let bytes = match &slot.state {
                State::Answered(_, fetched) => fetched.memory.bytes(),
                _ => self.estimates[at as usize % 2].unwrap_or(CAUTIOUS_BYTES),
            };
            window_bytes += bytes;
            // No batch begins in the far half, as the window would feed it only two calls at a time.
            let is_far = calls.is_empty() && at - window.first > WINDOW_BLOCKS;
            if !is_needed && (window_bytes > WINDOW_BYTES || is_far) {
                break;
            }
            let has_room = !slot.is_large && pool.budget.has_room_for(batch_bytes + bytes);
            if !matches!(slot.state, State::Unsent) || !is_needed && !has_room {
                continue;
            }
            let patience =
                if is_needed { self.patience(pool, call, &slot.tries) } else { Patience::Short };
            let Choice::Node(node) = pool.choose(call, &slot.tries, patience, now) else {
                continue;
            };
            // What has failed goes alone, so that it takes nothing with it if it fails again.
            let can_share =
                has_room && slot.tries.are_absences() && batch_bytes + bytes <= BATCH_BYTES;
            if target.is_some_and(|target| target != node || !can_share) {
                continue;
            }
            calls.push(call);
            (target, batch_bytes) = (Some(node), batch_bytes + bytes);
            if !can_share || calls.len() >= pool.nodes[node].batch() {
                break;
            }
        }
        Some((target?, calls))
    }
}
