//! The protobuf messages of CometBFT and the SDK that are read, with only the fields that are used.
//!
//! Old versions and forks give some field numbers other types, and put any bytes in strings. So text
//! and nested messages are declared as bytes, and [`parse`] leaves out a field that does not fit.

use bytes::Bytes;
use prost::Message;
use rowcast_proto::wire;
use rowcast_table::Timestamp;

/// `None` if `bytes` are not protobuf. The message's fields share their memory.
pub(crate) fn parse<M: Message + Default>(bytes: &Bytes) -> Option<M> {
    // prost alone would pass over a group, which the SDK refuses.
    wire::fields(bytes).try_for_each(|field| field.map(drop)).ok()?;
    if let Ok(message) = M::decode(bytes.clone()) {
        return Some(message);
    }
    let (mut message, mut rest) = (M::default(), &bytes[..]);
    while !rest.is_empty() {
        let start = bytes.len() - rest.len();
        wire::take_field(&mut rest)?;
        let field = bytes.slice(start..bytes.len() - rest.len());
        if M::decode(field.clone()).is_ok() {
            message.merge(field).ok()?;
        }
    }
    Some(message)
}

/// The same, with an empty message for bytes that are not protobuf.
pub(crate) fn read<M: Message + Default>(bytes: &Bytes) -> M {
    parse(bytes).unwrap_or_default()
}

/// Reads a `Timestamp`. Go's zero time, of the year 1, means that there is none.
pub(crate) fn time(bytes: &Bytes) -> Option<Timestamp> {
    let prost_types::Timestamp { seconds, nanos } = read(bytes);
    Timestamp::from_unix(seconds, nanos).ok().filter(|_| seconds > 0 && nanos >= 0)
}

#[derive(Message)]
pub(crate) struct Header {
    #[prost(bytes = "bytes", tag = "2")]
    pub(crate) chain_id: Bytes,
    #[prost(uint64, tag = "3")]
    pub(crate) height: u64,
    #[prost(bytes = "bytes", tag = "4")]
    pub(crate) time: Bytes,
    #[prost(bytes = "bytes", tag = "5")]
    pub(crate) last_block_id: Bytes,
    #[prost(bytes = "bytes", tag = "7")]
    pub(crate) data_hash: Bytes,
    #[prost(bytes = "bytes", tag = "11")]
    pub(crate) app_hash: Bytes,
    #[prost(bytes = "bytes", tag = "12")]
    pub(crate) last_results_hash: Bytes,
    #[prost(bytes = "bytes", tag = "14")]
    pub(crate) proposer_address: Bytes,
}

#[derive(Clone, Message)]
pub(crate) struct BlockId {
    #[prost(bytes = "bytes", tag = "1")]
    pub(crate) hash: Bytes,
    #[prost(message, optional, tag = "2")]
    pub(crate) parts: Option<PartSetHeader>,
}

#[derive(Clone, Message)]
pub(crate) struct PartSetHeader {
    #[prost(uint32, tag = "1")]
    pub(crate) total: u32,
    #[prost(bytes = "bytes", tag = "2")]
    pub(crate) hash: Bytes,
}

#[derive(Message)]
pub(crate) struct RequestBeginBlock {
    #[prost(bytes = "bytes", tag = "1")]
    pub(crate) hash: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    pub(crate) header: Bytes,
}

#[derive(Message)]
pub(crate) struct ResponseBeginBlock {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    pub(crate) events: Vec<Bytes>,
}

#[derive(Message)]
pub(crate) struct ResponseEndBlock {
    #[prost(bytes = "bytes", repeated, tag = "3")]
    pub(crate) events: Vec<Bytes>,
}

#[derive(Message)]
pub(crate) struct ResponseCommit {
    #[prost(bytes = "bytes", tag = "2")]
    pub(crate) app_hash: Bytes,
}

#[derive(Message)]
pub(crate) struct RequestFinalizeBlock {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    pub(crate) txs: Vec<Bytes>,
    #[prost(bytes = "bytes", tag = "4")]
    pub(crate) hash: Bytes,
    #[prost(uint64, tag = "5")]
    pub(crate) height: u64,
    #[prost(bytes = "bytes", tag = "6")]
    pub(crate) time: Bytes,
    #[prost(bytes = "bytes", tag = "8")]
    pub(crate) proposer_address: Bytes,
}

#[derive(Message)]
pub(crate) struct ResponseFinalizeBlock {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    pub(crate) events: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "2")]
    pub(crate) tx_results: Vec<Bytes>,
    #[prost(bytes = "bytes", tag = "5")]
    pub(crate) app_hash: Bytes,
}

/// `ListenFinalizeBlockRequest`, and the `DeliverTx` of a `BlockMetadata`.
#[derive(Message)]
pub(crate) struct Exchange {
    #[prost(bytes = "bytes", tag = "1")]
    pub(crate) request: Bytes,
    #[prost(bytes = "bytes", optional, tag = "2")]
    pub(crate) response: Option<Bytes>,
}

#[derive(Message)]
pub(crate) struct ListenCommitRequest {
    #[prost(uint64, tag = "1")]
    pub(crate) block_height: u64,
    #[prost(bytes = "bytes", repeated, tag = "3")]
    pub(crate) change_set: Vec<Bytes>,
}

/// `ExecTxResult`, and the `ResponseDeliverTx` before it.
#[derive(Message)]
pub(crate) struct TxResult {
    #[prost(int64, tag = "1")]
    pub(crate) code: i64,
    #[prost(bytes = "bytes", optional, tag = "2")]
    pub(crate) data: Option<Bytes>,
    #[prost(bytes = "bytes", tag = "3")]
    pub(crate) log: Bytes,
    #[prost(int64, tag = "5")]
    pub(crate) gas_wanted: i64,
    #[prost(int64, tag = "6")]
    pub(crate) gas_used: i64,
    #[prost(bytes = "bytes", repeated, tag = "7")]
    pub(crate) events: Vec<Bytes>,
    #[prost(bytes = "bytes", tag = "8")]
    pub(crate) codespace: Bytes,
}

#[derive(Message)]
pub(crate) struct TxRaw {
    #[prost(bytes = "bytes", tag = "1")]
    pub(crate) body: Bytes,
    #[prost(bytes = "bytes", optional, tag = "2")]
    pub(crate) auth_info: Option<Bytes>,
}

#[derive(Message)]
pub(crate) struct TxBody {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    pub(crate) messages: Vec<Bytes>,
    #[prost(bytes = "bytes", tag = "2")]
    pub(crate) memo: Bytes,
}

#[derive(Message)]
pub(crate) struct AuthInfo {
    #[prost(bytes = "bytes", optional, tag = "2")]
    pub(crate) fee: Option<Bytes>,
}

#[derive(Message)]
pub(crate) struct CommitRecord {
    #[prost(bytes = "bytes", repeated, tag = "2")]
    pub(crate) stores: Vec<Bytes>,
    #[prost(bytes = "bytes", tag = "3")]
    pub(crate) time: Bytes,
}

#[derive(Message)]
pub(crate) struct StoreInfo {
    #[prost(bytes = "bytes", optional, tag = "1")]
    pub(crate) name: Option<Bytes>,
    #[prost(bytes = "bytes", tag = "2")]
    pub(crate) commit_id: Bytes,
}

#[derive(Message)]
pub(crate) struct CommitId {
    #[prost(uint64, tag = "1")]
    pub(crate) version: u64,
    #[prost(bytes = "bytes", tag = "2")]
    pub(crate) hash: Bytes,
}

#[derive(Message)]
pub(crate) struct SnapshotRecord {
    #[prost(uint64, tag = "1")]
    pub(crate) height: u64,
    #[prost(uint64, tag = "2")]
    pub(crate) format: u64,
    #[prost(bytes = "bytes", tag = "5")]
    pub(crate) metadata: Bytes,
}

#[derive(Message)]
pub(crate) struct SnapshotMetadata {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    pub(crate) chunk_hashes: Vec<Bytes>,
}

/// The first field of a `RequestDeliverTx`, an `Any` or a `HistoricalInfo`: the transaction, the type
/// URL or the header.
pub(crate) fn first_field(bytes: &Bytes) -> Bytes {
    bytes.slice_ref(wire::bytes_field(bytes, 1).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use rowcast_testkit::proto::Message;

    use super::*;

    #[test]
    fn a_field_of_another_type_is_left_out_and_the_rest_is_read() {
        let fork = Message::new().bytes(1, "text").number(2, 7).bytes(3, [0xff]).number(6, 9);
        let result: TxResult = parse(&fork.0.into()).unwrap();
        assert_eq!(
            (result.code, result.data, &result.log[..], result.gas_used),
            (0, None, &[0xff][..], 9)
        );
        assert!(parse::<TxResult>(&Bytes::from_static(&[0x1a, 5, 0])).is_none());
    }

    #[test]
    fn bytes_with_a_group_are_not_a_message() {
        assert!(parse::<TxRaw>(&Bytes::from_static(&[0x0a, 0, 0x23, 0x24])).is_none());
    }
}
