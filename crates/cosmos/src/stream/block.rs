//! A block as a node streams it, and the ABCI messages that describe it.

use rowcast_proto::wire::{self, Wire, bytes_field};
use rowcast_table::Timestamp;

use crate::AppHash;

/// A key that a block wrote.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Write {
    pub(crate) store: String,
    pub(crate) key: Vec<u8>,
    /// `None` for a deletion.
    pub(crate) value: Option<Vec<u8>>,
    /// What it held before. Only a database knows.
    pub(crate) old: Option<Vec<u8>>,
}

impl Write {
    /// Reads a `StoreKVPair`. No other message that shares its files passes for one.
    pub(crate) fn parse(pair: &[u8]) -> Option<Write> {
        let (mut store, mut is_deletion, mut key, mut value) = ("", false, &[][..], &[][..]);
        for field in wire::fields(pair) {
            match field.ok()? {
                (1, Wire::Bytes(name)) => store = str::from_utf8(name).ok()?,
                (2, Wire::Varint(flag)) => is_deletion = flag != 0,
                (3, Wire::Bytes(bytes)) => key = bytes,
                (4, Wire::Bytes(bytes)) => value = bytes,
                (1..=4, _) => return None,
                _ => {}
            }
        }
        let is_named = !store.is_empty() && !store.contains(char::is_control);
        (is_named && !key.is_empty()).then(|| Write {
            store: store.to_owned(),
            key: key.to_vec(),
            value: (!is_deletion).then(|| value.to_vec()),
            old: None,
        })
    }
}

#[derive(Default)]
pub(crate) struct Transaction {
    pub(crate) bytes: Vec<u8>,
    /// A `ResponseDeliverTx`, or the `ExecTxResult` that has its fields.
    pub(crate) result: Option<Vec<u8>>,
}

/// Whatever a source leaves out is `None` or empty.
#[derive(Default)]
pub(crate) struct BlockInfo {
    pub(crate) height: u64,
    pub(crate) chain_id: Option<String>,
    pub(crate) time: Option<Timestamp>,
    pub(crate) hash: Option<Vec<u8>>,
    pub(crate) proposer: Option<Vec<u8>>,
    /// Of the state after the block, and before it.
    pub(crate) app_hash: Option<AppHash>,
    pub(crate) previous_app_hash: Option<AppHash>,
    pub(crate) transactions: Option<Vec<Transaction>>,
    /// The block's own events, from before its transactions and from after them.
    pub(crate) events: [Vec<Vec<u8>>; 2],
}

pub(crate) struct Streamed {
    pub(crate) info: BlockInfo,
    pub(crate) writes: Vec<Write>,
}

pub(crate) fn repeated(message: &[u8], number: u32) -> impl Iterator<Item = &[u8]> {
    wire::fields(message).filter_map(move |field| match field {
        Ok((found, Wire::Bytes(bytes))) if found == number => Some(bytes),
        _ => None,
    })
}

pub(crate) fn number(message: &[u8], number: u32) -> u64 {
    let found = wire::fields(message).filter_map(|field| match field {
        Ok((found, Wire::Varint(value))) if found == number => Some(value),
        _ => None,
    });
    found.last().unwrap_or_default()
}

/// Go's zero time, of the year 1, means that there is none.
pub(crate) fn time(timestamp: &[u8]) -> Option<Timestamp> {
    let (seconds, nanos) =
        (number(timestamp, 1).cast_signed(), number(timestamp, 2).try_into().ok()?);
    Timestamp::from_unix(seconds, nanos).ok().filter(|_| seconds > 0)
}

fn owned(message: &[u8], number: u32) -> Option<Vec<u8>> {
    bytes_field(message, number).filter(|bytes| !bytes.is_empty()).map(<[u8]>::to_vec)
}

fn check(messages: &[&[u8]]) -> Result<(), String> {
    let mut fields = messages.iter().flat_map(|message| wire::fields(message));
    fields.try_for_each(|field| field.map(drop)).map_err(|error| error.to_string())
}

impl BlockInfo {
    pub(crate) fn at(height: u64) -> BlockInfo {
        BlockInfo { height, ..BlockInfo::default() }
    }

    fn check_height(&self, stated: u64) -> Result<(), String> {
        match stated == 0 || stated == self.height {
            true => Ok(()),
            false => Err(format!("it describes block {stated}")),
        }
    }

    /// Takes in what a header adds to what is known.
    pub(crate) fn read_header(&mut self, header: &[u8]) {
        let chain_id = owned(header, 2).and_then(|id| String::from_utf8(id).ok());
        self.chain_id =
            self.chain_id.take().or(chain_id.filter(|id| !id.contains(char::is_control)));
        self.time = self.time.or_else(|| time(bytes_field(header, 4)?));
        self.previous_app_hash =
            self.previous_app_hash.or_else(|| AppHash::from_bytes(bytes_field(header, 11)?));
        self.proposer = self.proposer.take().or_else(|| owned(header, 14));
    }

    /// Before SDK 0.50: the request and response of `BeginBlock`, and the response of `EndBlock`.
    pub(super) fn read_begin_and_end(
        &mut self,
        request: &[u8],
        begun: &[u8],
        ended: &[u8],
    ) -> Result<(), String> {
        check(&[request, begun, ended])?;
        let header = bytes_field(request, 2).unwrap_or_default();
        self.read_header(header);
        self.hash = owned(request, 1);
        self.events = [(begun, 1), (ended, 3)]
            .map(|(response, field)| repeated(response, field).map(<[u8]>::to_vec).collect());
        self.check_height(number(header, 3))
    }

    /// From SDK 0.50: the request and response of `FinalizeBlock`.
    pub(super) fn read_finalize(&mut self, request: &[u8], response: &[u8]) -> Result<(), String> {
        check(&[request, response])?;
        (self.hash, self.proposer) = (owned(request, 4), owned(request, 8));
        self.time = bytes_field(request, 6).and_then(time);
        self.app_hash = bytes_field(response, 5).and_then(AppHash::from_bytes);
        let mut results = repeated(response, 2).map(<[u8]>::to_vec);
        self.transactions = Some(
            repeated(request, 1)
                .map(|bytes| Transaction { bytes: bytes.to_vec(), result: results.next() })
                .collect(),
        );
        let is_last = |attribute: &[u8]| {
            bytes_field(attribute, 1) == Some(b"mode")
                && bytes_field(attribute, 2) == Some(b"EndBlock")
        };
        for event in repeated(response, 1) {
            self.events[usize::from(repeated(event, 2).any(is_last))].push(event.to_vec());
        }
        self.check_height(number(request, 5))
    }
}
