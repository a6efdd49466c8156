//! Checks a block and its results against the hashes that the chain has for them.
//!
//! A header's hash covers its transactions. The next header has that hash, and the hash of each
//! result's code, data and gas. No hash covers events or logs.

use bytes::Bytes;
use prost::Message;
use rowcast_proto::wire::{self, Wire};
use sha2::{Digest, Sha256};

use crate::AppHash;
use crate::block::{BlockInfo, Results, Transaction};
use crate::hash::{self, Hash};
use crate::messages::{self, BlockId, Header};

/// What the chain says of a block once it has run: the next header, or for the last block, the node's state.
#[derive(Clone, Default)]
pub(super) struct Seal {
    pub(super) block_id: BlockId,
    pub(super) results_hash: Bytes,
    pub(super) app_hash: Bytes,
}

impl Seal {
    pub(super) fn of_next(header: &Header) -> Seal {
        Seal {
            block_id: messages::read(&header.last_block_id),
            results_hash: header.last_results_hash.clone(),
            app_hash: header.app_hash.clone(),
        }
    }
}

/// A block as a source gave it.
#[cfg(feature = "rpc")]
pub(super) struct Unproven {
    /// A serialized [`Header`].
    pub(super) header: Bytes,
    pub(super) transactions: Vec<Bytes>,
    /// `None` if the node has not kept them.
    pub(super) results: Option<Results>,
}

/// The fields of an `ExecTxResult` that the results hash covers.
#[derive(Message)]
struct HashedResult {
    /// Wider than in CometBFT, so that no bit of it escapes the hash.
    #[prost(uint64, tag = "1")]
    code: u64,
    #[prost(bytes = "bytes", tag = "2")]
    data: Bytes,
    #[prost(int64, tag = "5")]
    gas_wanted: i64,
    #[prost(int64, tag = "6")]
    gas_used: i64,
}

fn leaf(bytes: &[u8]) -> Hash {
    Sha256::new_with_prefix([0]).chain_update(bytes).finalize().into()
}

/// The root of CometBFT's Merkle tree over `items`.
pub(super) fn root(items: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Hash {
    hash::merkle_root(&Vec::from_iter(items.into_iter().map(|item| leaf(item.as_ref()))))
}

/// A block's hash: the root over its header's fields, each as a message. `None` if it is not protobuf.
pub(super) fn header_hash(header: &[u8]) -> Option<Hash> {
    /// `version`, `time` and `last_block_id`. The others are wrapped, as the only field of a message.
    const MESSAGES: [u32; 3] = [1, 4, 5];
    let mut fields: [Vec<u8>; 14] = Default::default();
    for field in wire::fields(header) {
        let (number, value) = field.ok()?;
        let encoded = fields.get_mut((number as usize).checked_sub(1)?)?;
        encoded.clear();
        match value {
            Wire::Bytes(message) if MESSAGES.contains(&number) => encoded.extend(message),
            Wire::Bytes([]) | Wire::Varint(0) => {}
            value => wire::put_field(encoded, 1, value),
        }
    }
    Some(root(&fields))
}

/// What a header says of its block, if it is that of `height` and has this `hash`.
pub(super) fn prove_header(height: u64, header: &Bytes, hash: &Bytes) -> Result<BlockInfo, String> {
    if header_hash(header).is_none_or(|found| found[..] != *hash) {
        return Err("its header does not match its hash".to_owned());
    }
    let header: Header = messages::read(header);
    if header.height != height {
        return Err(format!("it has the header of block {}", header.height));
    }
    let mut info = BlockInfo { hash: Some(hash.clone()), ..BlockInfo::at(height) };
    info.read_header(&header);
    Ok(info)
}

/// Whether the data hash of a serialized `header` is the root of these `transactions`.
pub(super) fn has_transactions(header: &Bytes, transactions: &[Bytes]) -> bool {
    let leaves = Vec::from_iter(transactions.iter().map(|bytes| hash::transaction_leaf(bytes)));
    hash::merkle_root(&leaves)[..] == messages::read::<Header>(header).data_hash
}

/// Whether these are the results of the transactions of the block that `seal` is for.
pub(super) fn has_results(seal: &Seal, results: &[Bytes]) -> bool {
    let hashed = |result: &Bytes| {
        // prost passes over a group, and a result that has one is not read.
        wire::fields(result).try_for_each(|field| field.map(drop)).ok()?;
        Some(leaf(&HashedResult::decode(result.clone()).ok()?.encode_to_vec()))
    };
    let leaves: Option<Vec<Hash>> = results.iter().map(hashed).collect();
    leaves.is_some_and(|leaves| hash::merkle_root(&leaves)[..] == seal.results_hash)
}

/// The block of `height`, or what is wrong with it.
#[cfg(feature = "rpc")]
pub(super) fn prove(height: u64, block: Unproven, seal: &Seal) -> Result<BlockInfo, String> {
    let Unproven { header, transactions, results } = block;
    let info = prove_header(height, &header, &seal.block_id.hash)?;
    if !has_transactions(&header, &transactions) {
        return Err("its transactions do not match the hash in its header".to_owned());
    }
    prove_results(info, transactions, results, seal)
}

/// Completes a block whose header and `transactions` are proven.
pub(super) fn prove_results(
    mut info: BlockInfo,
    transactions: Vec<Bytes>,
    results: Option<Results>,
    seal: &Seal,
) -> Result<BlockInfo, String> {
    let mut outcomes = Vec::new().into_iter();
    if let Some(results) = results {
        // The results hash is the same for every block without transactions, on any chain.
        let is_of_another_block = !results.app_hash.is_empty() && results.app_hash != seal.app_hash;
        if is_of_another_block
            || results.transactions.len() != transactions.len()
            || !has_results(seal, &results.transactions)
        {
            return Err("its results do not match their hash".to_owned());
        }
        outcomes = results.transactions.into_iter();
        info.events = Some(results.events);
    }
    let with_result = |bytes| Transaction { bytes, result: outcomes.next() };
    info.transactions = Some(transactions.into_iter().map(with_result).collect());
    info.app_hash = AppHash::from_bytes(&seal.app_hash);
    Ok(info)
}
