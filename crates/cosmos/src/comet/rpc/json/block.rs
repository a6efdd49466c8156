//! The result of `block`.

use bytes::Bytes;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::values::{Message, Number, Text, parse};
use crate::comet::proof;
use crate::comet::rpc::call::Block;
use crate::comet::rpc::fault::{Cause, Fault};

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct BlockId<'a> {
    hash: Text<'a>,
    #[serde(alias = "part_set_header")]
    parts: Option<PartSetHeader<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct PartSetHeader<'a> {
    total: Number,
    hash: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Version {
    block: Number,
    app: Number,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Header<'a> {
    version: Version,
    chain_id: Text<'a>,
    height: Number,
    time: Text<'a>,
    last_block_id: Option<BlockId<'a>>,
    last_commit_hash: Text<'a>,
    data_hash: Text<'a>,
    validators_hash: Text<'a>,
    next_validators_hash: Text<'a>,
    consensus_hash: Text<'a>,
    app_hash: Text<'a>,
    last_results_hash: Text<'a>,
    evidence_hash: Text<'a>,
    proposer_address: Text<'a>,
}

impl Header<'_> {
    fn encode(self) -> Result<Bytes, Fault> {
        const NANOS: i128 = 1_000_000_000;
        let version = Message::default().number(1, self.version.block).number(2, self.version.app);
        let time = self.time.get().parse::<jiff::Timestamp>();
        let time = time.map_err(|_| Fault::invalid("its header has no time"))?.as_nanosecond();
        let [seconds, nanos] = [time.div_euclid(NANOS), time.rem_euclid(NANOS)];
        let time =
            Message::default().number(1, Number(seconds as u64)).number(2, Number(nanos as u64));
        let BlockId { hash, parts } = self.last_block_id.unwrap_or_default();
        let parts = parts.unwrap_or_default();
        let parts = Message::default().number(1, parts.total).bytes(2, parts.hash.hex()?);
        let parent = Message::default().bytes(1, hash.hex()?).message(2, &parts);

        let header = Message::default().message(1, &version).bytes(2, self.chain_id.get());
        let mut header = header.number(3, self.height).message(4, &time).message(5, &parent);
        for (field, hash) in (6..).zip([
            self.last_commit_hash,
            self.data_hash,
            self.validators_hash,
            self.next_validators_hash,
            self.consensus_hash,
            self.app_hash,
            self.last_results_hash,
            self.evidence_hash,
            self.proposer_address,
        ]) {
            header = header.bytes(field, hash.hex()?);
        }
        Ok(header.finish())
    }
}

pub(in crate::comet::rpc) fn block(
    json: &str,
    height: u64,
    chain_id: &str,
) -> Result<Block, Fault> {
    #[derive(Deserialize)]
    #[serde(bound(deserialize = "'de: 'a"))]
    struct Reply<'a> {
        block_id: BlockId<'a>,
        block: Option<Content<'a>>,
    }
    #[derive(Deserialize)]
    #[serde(bound(deserialize = "'de: 'a"))]
    struct Content<'a> {
        header: Header<'a>,
        data: Option<Data<'a>>,
    }
    #[derive(Deserialize)]
    #[serde(bound(deserialize = "'de: 'a"))]
    struct Data<'a> {
        txs: Option<Vec<Text<'a>>>,
        square_size: Option<IgnoredAny>,
    }
    let Reply { block_id, block } = parse(json)?;
    // A node says this of a block that it is pruning, and of any before it has one.
    let Content { header, data } = block.ok_or_else(|| Fault::new(Cause::Behind, "lacks it"))?;
    let header = header.encode()?;
    // The header is checked by itself, as the block before it takes its app hash from it.
    let info = proof::prove_header(height, &header, &block_id.hash.hex()?.into());
    match info.map_err(Fault::invalid)?.chain_id.unwrap_or_default() {
        id if id == chain_id => {}
        id => return Err(Fault::foreign(&id, chain_id)),
    }
    if data.as_ref().is_some_and(|data| data.square_size.is_some()) {
        let problem = "erasure-codes its blocks as Celestia does, so that only its block store can prove them";
        return Err(Fault::new(Cause::Unsupported, problem));
    }
    let transactions = data.and_then(|data| data.txs).unwrap_or_default();
    let transactions = transactions.iter().map(|text| text.base64().map(Bytes::from));
    Ok(Block { header, transactions: transactions.collect::<Result<_, _>>()? })
}

#[cfg(test)]
mod tests {
    use rowcast_testkit::proto::Message;

    use super::*;

    #[test]
    fn a_first_header_keeps_its_nanoseconds_and_its_empty_parent() {
        let json = r#"{
            "version": {"block": "11", "app": "2"}, "chain_id": "c-4", "height": "5200791",
            "time": "1970-01-01T00:01:40.12345678Z", "app_hash": "0aFF", "evidence_hash": null,
            "last_block_id": {"hash": "", "parts": {"total": 0, "hash": ""}}
        }"#;
        let expected = Message::new()
            .bytes(1, Message::new().number(1, 11).number(2, 2))
            .bytes(2, "c-4")
            .number(3, 5_200_791)
            .bytes(4, Message::new().number(1, 100).number(2, 123_456_780))
            .bytes(5, [0x12, 0])
            .bytes(11, [0x0a, 0xff]);
        assert_eq!(parse::<Header>(json).unwrap().encode().unwrap(), expected.0);
    }
}
