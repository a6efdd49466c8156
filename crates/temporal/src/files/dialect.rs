//! Events that are not laid out as Temporal's API has them. Each is translated or refused, as
//! reading it as it is would give rows with nothing in them.

use std::collections::BTreeMap;

use rowcast_table::DecodeError;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::api::json::{MessageSeed, write_object};
use crate::api::marks::APPROXIMATE;
use crate::api::{EVENT, Member, same_words, write};
use crate::history::{Events, events};

const MAX_DEPTH: usize = 128;

/// A payload of the encoding `binary/unknown` whose data is no base64, and so reads as damaged.
const LOST_PAYLOAD: &str = r#"{"metadata":{"encoding":"YmluYXJ5L3Vua25vd24="},"data":".."}"#;

type Object<'a> = BTreeMap<String, &'a RawValue>;

/// One event, with its attributes where the API has them.
pub(super) fn standard(one: Events) -> Result<Events, DecodeError> {
    let Some(event) = events(&one.bytes).next().filter(|event| event.attributes.is_none()) else {
        return Ok(one);
    };
    let name = format!("{}_event_attributes", event.kind().to_ascii_lowercase());
    let objects = event.view.members().filter_map(|member| match member {
        Member::Named(name, json @ [b'{', ..]) => Some((name, String::from_utf8_lossy(json))),
        _ => None,
    });
    let objects: Vec<_> = objects.collect();
    let named = |name| objects.iter().find(|it| same_words(&String::from_utf8_lossy(it.0), name));
    let is_web = named("details").is_some();
    let (holder, json) = if let Some((holder, json)) = named("details") {
        (*holder, write_object([(name, from_web(json, 0))]))
    } else if let Some((holder, json)) = named("attributes")
        // Go's `encoding/json` writes a oneof as an object around its field.
        && object(json).is_some_and(|inner| inner.keys().any(|key| same_words(key, &name)))
    {
        (*holder, json.to_string())
    } else if let (Some((other, _)), Some(_)) = (objects.first(), EVENT.by_name(&name)) {
        return Err(DecodeError::new(format!(
            "event {} has `{:.60}` in place of its attributes, which is not a known form of history",
            event.id,
            other.escape_ascii().to_string()
        )));
    } else {
        return Ok(one);
    };
    let mut out = Vec::new();
    for member in event.view.members() {
        if !matches!(member, Member::Named(own, _) if own == holder) {
            write::member(&mut out, member);
        }
    }
    let read = MessageSeed { ty: EVENT, out: &mut out, is_shorthand: is_web }.read(&json);
    read.map_err(|it| DecodeError::new(format!("in event {}: {}", event.id, reason(&it))))?;
    if is_web {
        write::mark(&mut out, APPROXIMATE);
    }
    Events::one(&out)
}

/// The message without its position, which is not one in the file.
pub(super) fn reason(error: &serde_json::Error) -> String {
    let text = error.to_string();
    text.rsplit_once(" at line ").map_or(&*text, |(reason, _)| reason).to_owned()
}

fn object(json: &str) -> Option<Object<'_>> {
    serde_json::from_str(json).ok()
}

fn items(json: &str) -> Option<Vec<&RawValue>> {
    serde_json::from_str(json).ok()
}

fn write_list(items: impl Iterator<Item = String>) -> String {
    format!("[{}]", items.collect::<Vec<_>>().join(","))
}

/// Undoes what Temporal's first web UI, `temporalio/web`, does to an event's attributes, as far as
/// that can be undone. Payloads come out in shorthand.
fn from_web(json: &str, depth: usize) -> String {
    if depth == MAX_DEPTH {
        return json.to_owned();
    } else if let Some(items) = items(json) {
        return write_list(items.iter().map(|item| from_web(item.get(), depth + 1)));
    }
    let Some(members) = object(json) else { return json.to_owned() };
    if let (Some(seconds), 1) = (members.get("duration"), members.len()) {
        return format!("{{\"seconds\":{seconds}}}");
    } else if let Some(payload) = single_payload(&members) {
        return payload;
    }
    // A oneof comes with a member that names its field.
    let names_a_oneof = |json: &RawValue| {
        let field = serde_json::from_str::<&str>(json.get()).ok().and_then(|it| members.get(it));
        field.is_some_and(|field| field.get().starts_with('{'))
    };
    let fields = members.iter().filter(|(_, json)| !names_a_oneof(json));
    write_object(fields.map(|(name, json)| {
        let translated = match name.as_str() {
            "payloads" => {
                items(json.get()).map(|it| write_list(it.into_iter().map(listed_payload)))
            }
            "memo" => payload_map("fields", json),
            "searchAttributes" => payload_map("indexedFields", json),
            _ => None,
        };
        (name.clone(), translated.unwrap_or_else(|| from_web(json.get(), depth + 1)))
    }))
}

/// Of a payload that is not JSON, there are only 20 characters of base64 and two dots.
fn listed_payload(json: &RawValue) -> String {
    let is_base64 = |c: char| c.is_ascii_alphanumeric() || c == '+' || c == '/';
    let start = json.get().strip_prefix('"').and_then(|text| text.strip_suffix("..\""));
    match start {
        Some(start) if start.len() == 20 && start.chars().all(is_base64) => LOST_PAYLOAD.to_owned(),
        _ => json.get().to_owned(),
    }
}

/// In a payload outside a list, bytes are parsed as JSON, or else given as text and in base64.
fn single_payload(members: &Object<'_>) -> Option<String> {
    let metadata = object(members.get("metadata")?.get())?;
    let encoding = metadata.get("encoding_base64").and(metadata.get("encoding"))?;
    Some(match members.get("data_base64") {
        Some(data) => {
            let exact = metadata.iter().filter_map(|(name, json)| {
                Some((name.strip_suffix("_base64")?.to_owned(), json.get().to_owned()))
            });
            format!(r#"{{"metadata":{},"data":{data}}}"#, write_object(exact))
        }
        None if encoding.get() == r#""binary/null""# => "null".to_owned(),
        None => members.get("data")?.get().to_owned(),
    })
}

/// Each value is its payload's data as text. A list has lost its keys, and gets `_0`, `_1` and so on.
fn payload_map(field: &str, json: &RawValue) -> Option<String> {
    let entries: Vec<(String, &RawValue)> = match object(json.get()) {
        Some(members) if members.get(field).is_some_and(|map| map.get().starts_with('{')) => {
            return None;
        }
        Some(members) => members.into_iter().collect(),
        None => (0..).map(|position| format!("_{position}")).zip(items(json.get())?).collect(),
    };
    let value = |json: &RawValue| match serde_json::from_str::<String>(json.get()) {
        Ok(text) if serde_json::from_str::<&RawValue>(&text).is_ok() => text,
        Ok(text) if text.is_empty() => "null".to_owned(),
        Ok(_) => LOST_PAYLOAD.to_owned(),
        Err(_) => json.get().to_owned(),
    };
    let map = write_object(entries.into_iter().map(|(name, json)| (name, value(json))));
    Some(write_object([(field.to_owned(), map)]))
}

/// Whether `json` has events of Cadence's, which share most of their names with Temporal's but not
/// their times, queues or values.
pub(super) fn is_of_cadence(json: &str) -> bool {
    fn has_such_event(value: &Value, depth: usize) -> bool {
        let members = match value {
            Value::Array(items) => return items.iter().any(|item| has_such_event(item, depth)),
            Value::Object(members) => members,
            _ => return false,
        };
        if !members.keys().any(|name| same_words(name, "event_id")) {
            return depth < 2 && members.values().any(|inner| has_such_event(inner, depth + 1));
        }
        members.iter().any(|(name, inner)| {
            let name = name.replace('_', "").to_ascii_lowercase();
            let mut fields = inner.as_object().into_iter().flat_map(|fields| fields.keys());
            name.starts_with("decisiontask") || fields.any(|field| same_words(field, "task_list"))
        })
    }
    let has = |word: &str| memchr::memmem::find(json.as_bytes(), word.as_bytes()).is_some();
    ["askList\"", "task_list\"", "ecisionTask"].into_iter().any(has)
        && serde_json::from_str(json).is_ok_and(|value| has_such_event(&value, 0))
}
