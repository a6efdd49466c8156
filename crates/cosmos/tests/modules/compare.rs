//! Other people's decoding as JSON, and whether our rows say the same.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use bigdecimal::BigDecimal;
use jiff::SignedDuration;
use jiff::civil::{DateTime, date};
use rowcast_engine::RAW_TABLE;
use serde_json::{Value, json};

use crate::chain::Tables;
use crate::structs::{self, Node};

/// The fields that hold their value times 10^18, by the name of their struct. The structs have
/// lost the options that say so.
const SCALED: &[(&str, &str)] = &[
    ("DecCoin", "amount"),
    ("Validator", "delegator_shares"),
    ("CommissionRates", "rate max_rate max_change_rate"),
    ("Delegation", "shares"),
    ("RedelegationEntry", "shares_dst"),
    ("ValidatorSlashEvent", "fraction"),
    ("DelegatorStartingInfo", "stake"),
    ("Minter", "inflation annual_provisions"),
    ("Params", "min_commission_rate community_tax base_proposer_reward bonus_proposer_reward"),
    ("Params", "min_signed_per_window slash_fraction_double_sign slash_fraction_downtime"),
    ("Params", "inflation_rate_change inflation_max inflation_min goal_bonded"),
];

/// Tables that code fills, and that have tests of their own.
const DECODED_BY_CODE: [&str; 6] = [
    "slashing_missed_blocks",
    "transfer_denoms",
    "ibc_escrow_accounts",
    "wasm_contract_state",
    "cw20_",
    "cw721_",
];

/// What `bytes` say as the message `name`.
pub(crate) fn message(name: &str, bytes: &[u8]) -> Value {
    to_json(&structs::decode(name, bytes).expect(name))
}

pub(crate) fn any(type_url: &str, bytes: &[u8]) -> Value {
    let mut inner = match structs::decode(&type_url[1..], bytes) {
        Some(Node::Word(_)) => json!({}),
        Some(node) => to_json(&node),
        None => json!({ "value": bytes }),
    };
    inner["@type"] = type_url.into();
    inner
}

fn to_json(node: &Node) -> Value {
    let name = match node {
        Node::Text(text) => return json!(text),
        Node::Word(word) if word == "None" => return Value::Null,
        Node::Word(word) => return word.parse().unwrap_or_else(|_| json!(word)),
        Node::List(items) => return items.iter().map(to_json).collect(),
        Node::Variant(_, inner) => return to_json(inner),
        Node::Struct(name, _) => name.as_str(),
    };
    let mut object: Value = node.fields().iter().map(|(name, it)| (name, to_json(it))).collect();
    for (_, fields) in SCALED.iter().filter(|(owner, _)| *owner == name) {
        for field in fields.split(' ') {
            if let Some(value) = object.get_mut(field) {
                *value = unscale(value);
            }
        }
    }
    if let Some(msg) = object.get_mut("msg").filter(|msg| msg.is_array()) {
        *msg = serde_json::from_slice(&byte_list(msg).unwrap()).unwrap_or_default();
    }
    let span = || {
        let part = |name: &str| object[name].as_i64().unwrap();
        SignedDuration::new(part("seconds"), part("nanos") as i32)
    };
    match name {
        "Any" => any(object["type_url"].as_str().unwrap(), &byte_list(&object["value"]).unwrap()),
        "Timestamp" => json!(format!("{}Z", date(1970, 1, 1).at(0, 0, 0, 0) + span())),
        "Duration" => json!(format!("{}e-9", span().as_nanos())),
        _ => object,
    }
}

pub(crate) fn unscale(digits: &Value) -> Value {
    let digits = byte_list(digits).map_or(text(digits), |bytes| String::from_utf8(bytes).unwrap());
    json!((!digits.is_empty()).then(|| format!("{digits}e-18")))
}

fn byte_list(list: &Value) -> Option<Vec<u8>> {
    list.as_array()?.iter().map(|byte| byte.as_u64()?.try_into().ok()).collect()
}

pub(crate) fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// Generated code has `Bonded` for `BOND_STATUS_BONDED`.
pub(crate) fn is_enum_value(ours: &str, theirs: &str) -> bool {
    let mut endings = std::iter::successors(Some(ours), |rest| Some(rest.split_once('_')?.1));
    theirs.starts_with(char::is_uppercase)
        && endings.any(|ending| ending.replace('_', "") == theirs.to_uppercase())
}

fn is_default(value: &Value) -> bool {
    value.is_null() || ["", "0", "false", "[]"].contains(&text(value).as_str())
}

fn same_scalar(ours: &str, theirs: &str) -> bool {
    let number = |text: &str| text.trim_end_matches('s').parse::<BigDecimal>().ok();
    let time = |text: &str| text.strip_suffix('Z')?.parse::<DateTime>().ok();
    // Columns, which always have six decimals, are cut to microseconds.
    let tolerance = if ours.len() == "2023-11-14T22:13:20.000000Z".len() { 1000 } else { 1 };
    let is_near =
        |(a, b): (DateTime, DateTime)| (0..tolerance).contains(&a.duration_until(b).as_nanos());
    ours == theirs
        || is_enum_value(ours, theirs)
        || number(ours).is_some_and(|ours| Some(ours) == number(theirs))
        || time(ours).zip(time(theirs)).is_some_and(is_near)
}

/// Fields that only we have are those of other versions, and must be unset.
pub(crate) fn assert_same(ours: &Value, theirs: &Value, place: &str) {
    let agrees = match (ours, theirs) {
        (Value::Object(our_fields), Value::Object(their_fields)) => {
            for (name, value) in their_fields {
                assert_same(&ours[name], value, &format!("{place}.{name}"));
            }
            our_fields.iter().all(|(name, value)| {
                their_fields.contains_key(name)
                    || ["_id", "_raw"].contains(&&**name)
                    || is_default(value)
            })
        }
        (Value::Array(ours), Value::Array(theirs)) => {
            ours.iter().zip(theirs).for_each(|(ours, theirs)| assert_same(ours, theirs, place));
            ours.len() == theirs.len()
        }
        (Value::String(ours), Value::Array(_)) => {
            byte_list(theirs).is_some_and(|bytes| *ours == BASE64_STANDARD.encode(bytes))
        }
        (Value::Null, _) => theirs.is_null() || theirs == "",
        _ => same_scalar(&text(ours), &text(theirs)),
    };
    assert!(agrees, "{place}: we have {ours}, and they have {theirs}");
}

/// Every row is one of `expected`, and each of those is there.
pub(crate) fn assert_rows(tables: &Tables, expected: &[(&str, Value)], chain: &str) {
    let id = |name: &str, row: &Value| {
        let table = tables.0.get(name).unwrap_or_else(|| panic!("{chain}: {name} lacks {row}"));
        let key = table.key.iter().filter(|column| *column != "_id");
        format!("{chain}: {name}{:?}", key.map(|column| text(&row[column])).collect::<Vec<_>>())
    };
    let mut ours = BTreeMap::new();
    for (name, table) in &tables.0 {
        // Those that are filled from the `params` store are compared with the genesis file.
        let is_legacy = name.ends_with("_params") && expected.iter().all(|row| row.0 != name);
        if name != RAW_TABLE
            && !is_legacy
            && !DECODED_BY_CODE.iter().any(|prefix| name.starts_with(prefix))
        {
            ours.extend(table.rows.iter().map(|row| (id(name, row), row)));
        }
    }
    for (name, theirs) in expected {
        let id = id(name, theirs);
        assert_same(ours.remove(&id).unwrap_or_else(|| panic!("{id} is missing")), theirs, &id);
    }
    assert!(ours.is_empty(), "nothing checks {:#?}", ours.keys());
}
