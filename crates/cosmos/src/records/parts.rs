//! Cuts a block into parts that can be decoded side by side.
//!
//! Events and balance changes are numbered through the whole block, so one quick pass counts them.

use super::ledger::{self, ChangeCount};
use super::steps::{Part, Step, Transaction};
use crate::block::BlockInfo;
use crate::coverage::Depth;
use crate::event::Event;
use crate::messages::{self, TxResult};

/// Rows take about eight times the bytes that they are made from.
const PART_BYTES: usize = 192 << 10;
/// A block's own events may be many, as when an epoch pays every staker.
const EVENTS_PER_STEP: usize = 500;

pub(crate) struct Parts {
    parts: Vec<Part>,
    balance_changes: Option<usize>,
    pub(crate) depth: Depth,
}

impl Parts {
    /// `may_have_ledger` is false where the chain's state shows an SDK that has no events for one.
    pub(crate) fn of(block: &BlockInfo, may_have_ledger: bool) -> Parts {
        let (mut parts, mut room) = (Vec::<Part>::new(), 0_usize);
        let (mut changes, mut events) = (ChangeCount::default(), 0);
        let mut has_results = block.events.is_some();
        for mut step in steps(block) {
            if room == 0 {
                let first_change = Some(changes.so_far());
                parts.push(Part { height: block.height, first_change, steps: Vec::new() });
                room = PART_BYTES;
            }
            room = room.saturating_sub(step.size());
            step.first_event = events;
            events += step.events.len();
            has_results &= step.transaction.as_ref().is_none_or(|it| it.result.is_some());
            step.reverted = ledger::reverted(&step);
            changes.add(&step);
            if let Some(part) = parts.last_mut() {
                part.steps.push(step);
            }
        }
        let depth = if block.transactions.is_none() {
            Depth::Header
        } else if !has_results {
            Depth::Transactions
        } else if !may_have_ledger || !changes.is_complete() {
            Depth::Results
        } else {
            Depth::Ledger
        };
        if depth < Depth::Ledger {
            parts.iter_mut().for_each(|part| part.first_change = None);
        }
        Parts { parts, balance_changes: (depth == Depth::Ledger).then(|| changes.so_far()), depth }
    }

    /// `None` if the block has no ledger.
    pub(super) fn balance_changes(&self) -> Option<usize> {
        self.balance_changes
    }

    pub(crate) fn events(&self) -> impl Iterator<Item = Event<'_>> {
        let steps = self.parts.iter().flat_map(|part| &part.steps);
        steps.flat_map(Step::events).map(|(_, event)| event)
    }

    pub(super) fn into_parts(self) -> Vec<Part> {
        self.parts
    }
}

/// In the order in which they happened. Their events are not numbered yet.
fn steps(block: &BlockInfo) -> impl Iterator<Item = Step> {
    let own = |position: usize| {
        let events = block.events.as_ref().map_or(&[][..], |events| &events[position]);
        events.chunks(EVENTS_PER_STEP).map(|some| Step::new(None, some.to_vec()))
    };
    let transactions = block.transactions.iter().flatten().enumerate().map(|(index, given)| {
        let mut result: Option<TxResult> = given.result.as_ref().and_then(messages::parse);
        let events = result.as_mut().map(|it| std::mem::take(&mut it.events)).unwrap_or_default();
        let transaction = Transaction { index, bytes: given.bytes.clone(), result };
        Step::new(Some(transaction), events)
    });
    own(0).chain(transactions).chain(own(1))
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;

    use super::*;
    use crate::block;

    #[test]
    fn a_damaged_result_is_not_a_success_and_leaves_no_ledger() {
        let read = |result: &'static [u8]| {
            let transaction =
                block::Transaction { bytes: Bytes::new(), result: Some(result.into()) };
            let (transactions, events) = (Some(vec![transaction]), Some(Default::default()));
            let parts = Parts::of(&BlockInfo { transactions, events, ..BlockInfo::at(1) }, true);
            let transaction = parts.parts[0].steps[0].transaction.as_ref().unwrap();
            (transaction.result.as_ref().map(|result| result.code), parts.depth)
        };
        assert_eq!(read(&[0x08, 5]), (Some(5), Depth::Ledger));
        assert_eq!(read(&[0x08, 5, 0x1a, 9]), (None, Depth::Transactions));
    }
}
