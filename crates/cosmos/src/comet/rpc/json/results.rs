//! The result of `block_results`.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::attributes::{self, Encoding};
use super::values::{Message, Number, Text, parse};
use crate::block::Results;
use crate::comet::rpc::fault::{Cause, Fault};
use crate::messages::ResponseFinalizeBlock;

#[derive(Clone, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Attribute<'a> {
    key: Text<'a>,
    value: Text<'a>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Event<'a> {
    r#type: Text<'a>,
    attributes: Option<Vec<Attribute<'a>>>,
}

type Events<'a> = Option<Vec<Event<'a>>>;

impl Event<'_> {
    fn encode(&self, encoding: Encoding) -> Result<Message, Fault> {
        let mut event = Message::default().bytes(1, self.r#type.get());
        for Attribute { key, value } in self.attributes.iter().flatten() {
            let pair = match encoding {
                Encoding::Text => Message::default().bytes(1, key.get()).bytes(2, value.get()),
                Encoding::Base64 => {
                    Message::default().bytes(1, key.base64()?).bytes(2, value.base64()?)
                }
            };
            event = event.message(2, &pair);
        }
        Ok(event)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct TxResult<'a> {
    code: Number,
    data: Text<'a>,
    log: Text<'a>,
    gas_wanted: Number,
    gas_used: Number,
    events: Events<'a>,
    codespace: Text<'a>,
}

impl TxResult<'_> {
    fn encode(self, encoding: Encoding) -> Result<Bytes, Fault> {
        let result = Message::default().number(1, self.code).bytes(2, self.data.base64()?);
        let mut result =
            result.bytes(3, self.log.get()).number(5, self.gas_wanted).number(6, self.gas_used);
        for event in self.events.iter().flatten() {
            result = result.message(7, &event.encode(encoding)?);
        }
        Ok(result.bytes(8, self.codespace.get()).finish())
    }
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct BlockResults<'a> {
    height: Number,
    /// They are parsed one at a time, as all together would take as much memory again as the reply.
    txs_results: Option<Vec<&'a RawValue>>,
    begin_block_events: Events<'a>,
    end_block_events: Events<'a>,
    finalize_block_events: Events<'a>,
    /// From 0.38 it is there, though at first always `null`.
    #[serde(default, deserialize_with = "present")]
    app_hash: Option<Text<'a>>,
    #[serde(flatten)]
    others: BTreeMap<String, IgnoredAny>,
}

fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(json: D) -> Result<Option<T>, D::Error> {
    T::deserialize(json).map(Some)
}

/// `version` is that of the node, as far as it is known.
pub(in crate::comet::rpc) fn results(
    json: &str,
    height: u64,
    version: &str,
) -> Result<Results, Fault> {
    let reply: BlockResults = parse(json)?;
    if reply.height.0 != height {
        return Err(Fault::invalid(format!("it has the results of block {}", reply.height.0)));
    } else if reply.others.keys().any(|name| name.ends_with("events")) {
        return Err(Fault::invalid("it has events in a list that CometBFT does not have"));
    }
    let transactions = reply.txs_results.unwrap_or_default();
    let own = [reply.begin_block_events, reply.end_block_events, reply.finalize_block_events];
    let parsed = || transactions.iter().map(|json| parse::<TxResult>(json.get()));
    let events = own.iter().cloned().chain(parsed().map(|result| result.ok()?.events));
    let pairs = events.flatten().flatten().flat_map(|event| event.attributes.unwrap_or_default());
    let pairs = pairs.map(|Attribute { key, value }| (key, value));
    let has_finalize_block = reply.app_hash.is_some();
    let encoding = attributes::encoding(pairs, version, has_finalize_block).ok_or_else(|| {
        Fault::new(Cause::Ambiguous, "encodes events otherwise than its version of CometBFT does")
    })?;

    let [begun, ended, finalized] = own.map(|events| -> Result<Vec<Bytes>, Fault> {
        events.iter().flatten().map(|event| Ok(event.encode(encoding)?.finish())).collect()
    });
    let tx_results = parsed().map(|result| result?.encode(encoding));
    let (tx_results, events) = (tx_results.collect::<Result<_, _>>()?, finalized?);
    // Unlike the other hashes it is base64, whose padding keeps it apart from a fork's hex.
    let app_hash = reply.app_hash.unwrap_or_default();
    let app_hash = app_hash.hex().or_else(|_| app_hash.base64())?.into();
    if events.is_empty() {
        return Ok(Results { transactions: tx_results, events: [begun?, ended?], app_hash });
    }
    Ok(ResponseFinalizeBlock { events, tx_results, app_hash }.into())
}

#[cfg(test)]
mod tests {
    use rowcast_testkit::proto::Message;

    use super::*;

    #[test]
    fn a_result_has_each_field_that_is_not_empty() {
        let json = r#"{"height": "7", "txs_results": [{}, {
            "code": 11, "data": "AAE=", "log": "a\n\u003c", "gas_wanted": "-1", "gas_used": 3,
            "events": [{"type": "t", "attributes": [{"key": "a2V5", "value": null}]}], "codespace": "sdk"
        }]}"#;
        let event = Message::new().bytes(1, "t").bytes(2, Message::new().bytes(1, "key"));
        let failed = Message::new().number(1, 11).bytes(2, [0, 1]).bytes(3, "a\n<");
        let failed = failed.number(5, u64::MAX).number(6, 3).bytes(7, event).bytes(8, "sdk");
        assert_eq!(results(json, 7, "0.34.35").unwrap().transactions, [Vec::new(), failed.0]);
    }

    #[test]
    fn an_app_hash_is_kept_if_there_is_one() {
        for (json, expected) in
            [("null", &[][..]), (r#""Cv8=""#, &[10, 255]), (r#""0AFF""#, &[10, 255])]
        {
            let json = format!(r#"{{"height": "7", "app_hash": {json}}}"#);
            assert_eq!(results(&json, 7, "0.38.0").unwrap().app_hash, expected);
        }
    }

    #[test]
    fn events_under_another_name_are_not_passed_over() {
        assert!(results(r#"{"height": "7", "validator_updates": []}"#, 7, "").is_ok());
        assert!(results(r#"{"height": "7", "block_events": []}"#, 7, "").is_err());
    }
}
