//! A block, whichever source it is from, and how ABCI's messages describe it.

use std::collections::BTreeMap;

use bytes::Bytes;
use rowcast_proto::wire::{self, Wire};
use rowcast_table::Timestamp;

use crate::AppHash;
use crate::event::Event;
use crate::messages::{
    self, BlockId, Header, RequestBeginBlock, RequestFinalizeBlock, ResponseBeginBlock,
    ResponseEndBlock, ResponseFinalizeBlock,
};

/// A key that a block wrote.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Write {
    pub(crate) store: String,
    pub(crate) key: Vec<u8>,
    /// `None` for a deletion.
    pub(crate) value: Option<Vec<u8>>,
    /// The value before the block. Only a database knows it.
    pub(crate) old: Option<Vec<u8>>,
}

impl Write {
    /// Reads a `StoreKVPair`, in place as there is one for each entry. No other message that shares
    /// its files passes for one.
    pub(crate) fn parse(pair: &[u8]) -> Option<Write> {
        const STORE_KEY: u32 = 1;
        const DELETE: u32 = 2;
        const KEY: u32 = 3;
        const VALUE: u32 = 4;
        let (mut store, mut is_deletion, mut key, mut value) = ("", false, &[][..], &[][..]);
        for field in wire::fields(pair) {
            match field.ok()? {
                (STORE_KEY, Wire::Bytes(name)) => store = str::from_utf8(name).ok()?,
                (DELETE, Wire::Varint(flag)) => is_deletion = flag != 0,
                (KEY, Wire::Bytes(bytes)) => key = bytes,
                (VALUE, Wire::Bytes(bytes)) => value = bytes,
                (STORE_KEY..=VALUE, _) => return None,
                _ => {}
            }
        }
        if store.is_empty() || store.contains(char::is_control) || key.is_empty() {
            return None;
        }
        let value = (!is_deletion).then(|| value.to_vec());
        Some(Write { store: store.to_owned(), key: key.to_vec(), value, old: None })
    }
}

/// The number of sets and of deletions in each store.
pub(crate) type WriteCounts = BTreeMap<String, [usize; 2]>;

pub(crate) fn count_writes(writes: &[Write]) -> WriteCounts {
    let mut counts: BTreeMap<&str, [usize; 2]> = BTreeMap::new();
    for write in writes {
        counts.entry(&write.store).or_default()[usize::from(write.value.is_none())] += 1;
    }
    counts.into_iter().map(|(store, counts)| (store.to_owned(), counts)).collect()
}

#[derive(Clone)]
pub(crate) struct Transaction {
    pub(crate) bytes: Bytes,
    /// A [`messages::TxResult`].
    pub(crate) result: Option<Bytes>,
}

/// What running a block gave.
#[derive(Clone)]
pub(crate) struct Results {
    /// A [`messages::TxResult`] for each transaction.
    pub(crate) transactions: Vec<Bytes>,
    pub(crate) events: OwnEvents,
    /// Empty before CometBFT 0.38, and where a node leaves it out.
    pub(crate) app_hash: Bytes,
}

/// A block's own events, from before its transactions and from after them.
pub(crate) type OwnEvents = [Vec<Bytes>; 2];

impl From<ResponseFinalizeBlock> for Results {
    fn from(response: ResponseFinalizeBlock) -> Results {
        let mut events = OwnEvents::default();
        for event in response.events {
            let mut attributes = Event::parse(&event).unwrap_or_default().attributes();
            let is_last = attributes.any(|pair| matches!(pair, (b"mode", b"EndBlock")));
            drop(attributes);
            events[usize::from(is_last)].push(event);
        }
        Results { transactions: response.tx_results, events, app_hash: response.app_hash }
    }
}

/// The events in the responses of `BeginBlock` and `EndBlock`, if those are protobuf.
pub(crate) fn own_events(begun: &Bytes, ended: &Bytes) -> Option<OwnEvents> {
    let begun: ResponseBeginBlock = messages::parse(begun)?;
    let ended: ResponseEndBlock = messages::parse(ended)?;
    Some([begun.events, ended.events])
}

/// Whatever a source leaves out is `None`.
#[derive(Clone, Default)]
pub(crate) struct BlockInfo {
    pub(crate) height: u64,
    pub(crate) chain_id: Option<String>,
    pub(crate) time: Option<Timestamp>,
    pub(crate) hash: Option<Bytes>,
    pub(crate) parent_hash: Option<Bytes>,
    pub(crate) proposer: Option<Bytes>,
    /// The hash of the state after the block.
    pub(crate) app_hash: Option<AppHash>,
    pub(crate) previous_app_hash: Option<AppHash>,
    pub(crate) transactions: Option<Vec<Transaction>>,
    pub(crate) events: Option<OwnEvents>,
    pub(crate) write_counts: Option<WriteCounts>,
}

const MALFORMED: &str = "not a protobuf message";

fn non_empty(bytes: Bytes) -> Option<Bytes> {
    (!bytes.is_empty()).then_some(bytes)
}

impl Header {
    /// Staking's copy of a header.
    pub(crate) fn of_historical_info(info: &[u8]) -> Header {
        messages::read(&messages::first_field(&Bytes::copy_from_slice(info)))
    }

    pub(crate) fn chain_id(&self) -> Option<String> {
        let id = str::from_utf8(&self.chain_id).ok()?;
        (!id.is_empty() && !id.contains(char::is_control)).then(|| id.to_owned())
    }
}

impl BlockInfo {
    pub(crate) fn at(height: u64) -> BlockInfo {
        BlockInfo { height, ..BlockInfo::default() }
    }

    fn check_height(&self, stated: u64) -> Result<(), String> {
        if stated != 0 && stated != self.height {
            return Err(format!("it describes block {stated}"));
        }
        Ok(())
    }

    /// Takes in what a header adds to what is known.
    pub(crate) fn read_header(&mut self, header: &Header) {
        self.chain_id = self.chain_id.take().or_else(|| header.chain_id());
        self.time = self.time.or_else(|| messages::time(&header.time));
        self.previous_app_hash = self.previous_app_hash.or(AppHash::from_bytes(&header.app_hash));
        self.proposer = self.proposer.take().or(non_empty(header.proposer_address.clone()));
        let parent: BlockId = messages::read(&header.last_block_id);
        self.parent_hash = self.parent_hash.take().or(non_empty(parent.hash));
    }

    /// Before SDK 0.50: the request and response of `BeginBlock`, and the response of `EndBlock`.
    /// Returns the header.
    pub(crate) fn read_begin_and_end(
        &mut self,
        [request, begun, ended]: [&Bytes; 3],
    ) -> Result<Header, String> {
        let request: RequestBeginBlock = messages::parse(request).ok_or(MALFORMED)?;
        let header = messages::read(&request.header);
        self.read_header(&header);
        self.hash = non_empty(request.hash);
        self.events = Some(own_events(begun, ended).ok_or(MALFORMED)?);
        self.check_height(header.height)?;
        Ok(header)
    }

    /// From SDK 0.50: the request and response of `FinalizeBlock`.
    pub(crate) fn read_finalize(
        &mut self,
        request: &Bytes,
        response: &Bytes,
    ) -> Result<(), String> {
        let request: RequestFinalizeBlock = messages::parse(request).ok_or(MALFORMED)?;
        let response: ResponseFinalizeBlock = messages::parse(response).ok_or(MALFORMED)?;
        self.hash = non_empty(request.hash);
        self.proposer = non_empty(request.proposer_address);
        self.time = messages::time(&request.time);
        self.app_hash = AppHash::from_bytes(&response.app_hash);
        let Results { transactions, events, .. } = response.into();
        let mut results = transactions.into_iter();
        let with_result = |bytes| Transaction { bytes, result: results.next() };
        self.transactions = Some(request.txs.into_iter().map(with_result).collect());
        self.events = Some(events);
        self.check_height(request.height)
    }
}
