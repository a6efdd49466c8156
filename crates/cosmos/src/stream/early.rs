//! The SDK's first layout: a file for each ABCI call, with its request, some writes and its response.
//! A block's writes are heard only at its commit, so they are in the next block's `begin` file.

use std::collections::BTreeMap;

use bytes::Bytes;
use rowcast_proto::wire::take_delimited;

use super::files::{Files, Found, Streamed, read_file};
use crate::block::{BlockInfo, Transaction, Write};
use crate::{Error, Result, hash, messages};

struct Call {
    request: Bytes,
    writes: Vec<Write>,
    response: Bytes,
}

impl Call {
    /// A rewritten file can have a stale tail, so it ends at the first record that is no write.
    fn parse(file: &Bytes) -> Option<Call> {
        let mut rest = &file[..];
        let request = file.slice_ref(take_delimited(&mut rest)?);
        let mut writes = Vec::new();
        loop {
            let record = take_delimited(&mut rest)?;
            match Write::parse(record) {
                Some(write) => writes.push(write),
                None => return Some(Call { request, writes, response: file.slice_ref(record) }),
            }
        }
    }
}

/// The calls of one block in order, if all are finished.
fn calls(files: &Files, height: u64) -> Result<Option<Vec<Call>>> {
    let file = |ending: &str| read_file(&files.path(height, ending));
    // The last is read first, so that none can be added after the others were looked for.
    let Some(end) = file("-end")? else { return Ok(None) };
    let mut all = vec![file("-begin")?.unwrap_or_default()];
    while let Some(transaction) = file(&format!("-tx-{}", all.len() - 1))? {
        all.push(transaction);
    }
    Ok(all.iter().chain([&end]).map(Call::parse).collect())
}

fn describe(files: &Files, height: u64, calls: &[Call]) -> Result<BlockInfo> {
    let mut info = BlockInfo::at(height);
    if let [begin, transactions @ .., end] = calls {
        let header = info.read_begin_and_end([&begin.request, &begin.response, &end.response]);
        let damaged = |problem| Error::damaged(files.path(height, "-begin").display(), problem);
        let root = header.map_err(damaged)?.data_hash;
        let transaction = |call: &Call| Transaction {
            bytes: messages::first_field(&call.request),
            result: Some(call.response.clone()),
        };
        let all: Vec<Transaction> = transactions.iter().map(transaction).collect();
        // Only the header's hash shows that a file is missing, or left from an earlier try.
        let leaves: Vec<_> = all.iter().map(|it| hash::transaction_leaf(&it.bytes)).collect();
        let is_whole = root.is_empty() || hash::merkle_root(&leaves)[..] == root;
        info.transactions = is_whole.then_some(all);
    }
    Ok(info)
}

/// A commit flushes each store once, in key order. Only its last write can slip into a later file.
fn is_one_flush(calls: &[Call]) -> bool {
    let mut last: BTreeMap<&str, &[u8]> = BTreeMap::new();
    let mut writes = calls.iter().flat_map(|call| &call.writes);
    calls.iter().skip(1).map(|call| call.writes.len()).sum::<usize>() <= 1
        && writes.all(|write| {
            last.insert(&write.store, &write.key).is_none_or(|before| before < &write.key[..])
        })
}

pub(super) fn read(files: &Files, height: u64) -> Result<Found> {
    let Some(following) = calls(files, height + 1)? else { return Ok(Found::Unfinished) };
    if !is_one_flush(&following) {
        return Err(failure!(
            Unsupported,
            "{} has writes that no commit made, as SDK 0.46.0 to 0.46.2 also stream those of simulations and failed transactions. Index the node's application.db instead",
            files.path(height + 1, "-*").display()
        ));
    }
    let mut info = describe(files, height, &calls(files, height)?.unwrap_or_default())?;
    info.app_hash = describe(files, height + 1, &following)?.previous_app_hash;
    let writes: Vec<Write> = following.into_iter().flat_map(|call| call.writes).collect();
    // Writes wait in the node's memory for the next block, so a stop loses them.
    let is_lost =
        writes.is_empty() && (info.app_hash != info.previous_app_hash || info.app_hash.is_none());
    Ok(if is_lost { Found::Lost } else { Found::Complete(Box::new(Streamed { info, writes })) })
}
