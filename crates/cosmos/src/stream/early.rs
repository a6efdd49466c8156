//! The SDK's first layout: a file for each ABCI call, with its request, some writes and its response.
//! A block's writes are heard only at its commit, so they are in the next block's `begin` file.

use std::collections::BTreeMap;

use rowcast_proto::wire::{bytes_field, take_delimited};

use super::{BlockInfo, Files, Found, Streamed, Transaction, Write, read as read_file};
use crate::{Error, ErrorKind, hash};

#[derive(Default)]
struct Call {
    request: Vec<u8>,
    writes: Vec<Write>,
    response: Vec<u8>,
}

impl Call {
    /// A rewritten file can have a stale tail, so it ends at the first record that is no write.
    fn parse(mut bytes: &[u8]) -> Option<Call> {
        let mut call = Call { request: take_delimited(&mut bytes)?.to_vec(), ..Call::default() };
        loop {
            let record = take_delimited(&mut bytes)?;
            match Write::parse(record) {
                Some(write) => call.writes.push(write),
                None => return Some(Call { response: record.to_vec(), ..call }),
            }
        }
    }
}

/// Those of one block in order, if all are finished.
fn calls(files: &Files, height: u64) -> Result<Option<Vec<Call>>, Error> {
    let file = |ending: &str| read_file(&files.path(height, ending));
    // The last is read first, so that none can be added after the others were looked for.
    let Some(end) = file("-end")? else { return Ok(None) };
    let mut all = vec![file("-begin")?.unwrap_or_default()];
    while let Some(transaction) = file(&format!("-tx-{}", all.len() - 1))? {
        all.push(transaction);
    }
    Ok(all.iter().chain([&end]).map(|bytes| Call::parse(bytes)).collect())
}

fn describe(files: &Files, height: u64, calls: &[Call]) -> Result<BlockInfo, Error> {
    let mut info = BlockInfo::at(height);
    if let [begin, transactions @ .., end] = calls {
        let read = info.read_begin_and_end(&begin.request, &begin.response, &end.response);
        read.map_err(|problem| Error::damaged(files.path(height, "-begin").display(), problem))?;
        let transaction = |call: &Call| Transaction {
            bytes: bytes_field(&call.request, 1).unwrap_or_default().to_vec(),
            result: Some(call.response.clone()),
        };
        let all: Vec<Transaction> = transactions.iter().map(transaction).collect();
        // Only the header's hash shows that a file is missing, or left from an earlier try.
        let root = bytes_field(&begin.request, 2).and_then(|header| bytes_field(header, 7));
        let leaves: Vec<_> = all.iter().map(|it| hash::transaction_leaf(&it.bytes)).collect();
        let is_whole =
            root.is_none_or(|root| root.is_empty() || hash::merkle_root(&leaves) == root);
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

pub(super) fn read(files: &Files, height: u64) -> Result<Found, Error> {
    let Some(following) = calls(files, height + 1)? else { return Ok(Found::Unfinished) };
    if !is_one_flush(&following) {
        let message = format!(
            "{} has writes that no commit made, as SDK 0.46.0 to 0.46.2 also stream those of simulations and failed transactions. Index the node's application.db instead",
            files.path(height + 1, "-*").display()
        );
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    let mut info = describe(files, height, &calls(files, height)?.unwrap_or_default())?;
    info.app_hash = describe(files, height + 1, &following)?.previous_app_hash;
    let writes: Vec<Write> = following.into_iter().flat_map(|call| call.writes).collect();
    // Writes wait in the node's memory for the next block, so a stop loses them.
    let is_lost =
        writes.is_empty() && (info.app_hash != info.previous_app_hash || info.app_hash.is_none());
    Ok(if is_lost { Found::Lost } else { Found::Whole(Box::new(Streamed { info, writes })) })
}
