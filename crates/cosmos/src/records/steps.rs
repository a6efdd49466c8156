//! The pieces of a block that rows are made from.

use std::ops::Range;

use bytes::Bytes;

use crate::event::Event;
use crate::messages::TxResult;

pub(super) struct Transaction {
    pub(super) index: usize,
    pub(super) bytes: Bytes,
    /// Without its events. `None` if it is unknown or damaged, as an empty one would be a success.
    pub(super) result: Option<TxResult>,
}

/// A transaction with its events, or some of the block's own events.
pub(super) struct Step {
    pub(super) transaction: Option<Transaction>,
    /// The number of its first event within the block.
    pub(super) first_event: usize,
    pub(super) events: Vec<Bytes>,
    /// The numbers of the events whose effects were undone, in order.
    pub(super) reverted: Vec<Range<usize>>,
}

impl Step {
    pub(super) fn new(transaction: Option<Transaction>, events: Vec<Bytes>) -> Step {
        Step { transaction, first_event: 0, events, reverted: Vec::new() }
    }

    pub(super) fn tx_index(&self) -> Option<usize> {
        self.transaction.as_ref().map(|transaction| transaction.index)
    }

    /// Each with its number within the block.
    pub(super) fn events(&self) -> impl Iterator<Item = (usize, Event<'_>)> {
        let events = self.events.iter().map(|bytes| Event::parse(bytes).unwrap_or_default());
        (self.first_event..).zip(events)
    }

    pub(super) fn is_reverted(&self, event: usize) -> bool {
        is_within(&self.reverted, event)
    }

    /// The events that tell what took effect.
    pub(super) fn effects(&self) -> impl Iterator<Item = (usize, Event<'_>)> {
        self.events().filter(|(index, _)| !self.is_reverted(*index))
    }

    pub(super) fn size(&self) -> usize {
        let own = self.transaction.as_ref().map_or(0, |transaction| transaction.bytes.len());
        own + self.events.iter().map(Bytes::len).sum::<usize>()
    }
}

/// Whether one of `ranges`, which are in order, has `event`.
pub(super) fn is_within(ranges: &[Range<usize>], event: usize) -> bool {
    let next = ranges.partition_point(|range| range.end <= event);
    ranges.get(next).is_some_and(|range| range.contains(&event))
}

/// Some steps of a block, which one thread decodes.
pub(super) struct Part {
    pub(super) height: u64,
    /// The number of its first balance change within the block. `None` if the block has no ledger.
    pub(super) first_change: Option<usize>,
    pub(super) steps: Vec<Step>,
}
