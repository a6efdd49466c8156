//! Payloads in a JSON history. Three styles occur, even within one list:
//!
//! - full: `{"metadata": {"encoding": "<base64>"}, "data": "<base64>"}`;
//! - the UI's readable: the same, with plain metadata and the value itself as `data`;
//! - the HTTP API's shorthand: the value alone.

use std::fmt;

use rowcast_payload::encoding;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::text::{Name, decode_base64, minify, string, write_object};
use crate::marks::{APPROXIMATE, DAMAGED};
use crate::{Field, PAYLOAD, same_words, write};

const MESSAGE_TYPE_MEMBER: &str = "_protoMessageType";

type Members<'a> = Vec<(Name<'a>, &'a RawValue)>;

fn members(json: &RawValue) -> Option<Members<'_>> {
    struct InOrder;
    impl<'de> Visitor<'de> for InOrder {
        type Value = Members<'de>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Members<'de>, A::Error> {
            std::iter::from_fn(|| map.next_entry().transpose()).collect()
        }
    }
    json.get().starts_with('{').then(|| json.deserialize_map(InOrder).ok())?
}

fn member<'a>(members: &Members<'a>, name: &str) -> Option<&'a RawValue> {
    let found = members.iter().find(|(Name(own), _)| same_words(own, name));
    found.map(|member| member.1).filter(|json| json.get() != "null")
}

pub(super) fn unknown_member(name: &str, json: &RawValue, out: &mut Vec<u8>) {
    if json.get() != "null" {
        write::unknown_member(out, name.as_bytes(), &minify(json.get()));
    }
}

pub(super) struct PayloadReader {
    /// Without it, a payload that could be either shorthand or full is full.
    pub(super) is_shorthand: bool,
    /// Appends a payload's fields other than its metadata and data, which are ordinary ones.
    pub(super) read_field: fn(&'static Field, &RawValue, &mut Vec<u8>) -> serde_json::Result<()>,
}

impl PayloadReader {
    /// Appends the fields of a `Payloads`.
    pub(super) fn list(&self, json: &RawValue, out: &mut Vec<u8>) -> Option<()> {
        let items = |json| serde_json::from_str::<Vec<&RawValue>>(RawValue::get(json)).ok();
        let Some(members) = members(json) else {
            // A bare list is itself shorthand.
            let lenient = PayloadReader { is_shorthand: true, ..*self };
            for item in items(json)? {
                write::nested(out, 1, |out| {
                    if self.is_shorthand { shorthand(item, out) } else { lenient.one(item, out) }
                });
            }
            return Some(());
        };
        for (Name(name), json) in members {
            if same_words(&name, "payloads") && json.get() != "null" {
                for item in items(json)? {
                    write::nested(out, 1, |out| self.one(item, out));
                }
            } else {
                unknown_member(&name, json, out);
            }
        }
        Some(())
    }

    /// Appends the fields of a `Payload`.
    pub(super) fn one(&self, json: &RawValue, out: &mut Vec<u8>) {
        let Some(fields) = members(json) else { return shorthand(json, out) };
        let metadata = member(&fields, "metadata").map(members);
        let written =
            metadata.iter().flatten().find_map(|items| string(member(items, "encoding")?.get()));
        let is_name = |name: &Vec<u8>| {
            name.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace())
        };
        let decoded = written.as_deref().and_then(decode_base64).filter(is_name);
        let has_no_extras =
            fields.iter().all(|(Name(name), _)| PAYLOAD.by_any_name(name).is_some());
        let is_payload = match (&decoded, &written) {
            (Some(name), _) => has_no_extras || (!self.is_shorthand && name.contains(&b'/')),
            (None, Some(_)) => has_no_extras && !self.is_shorthand,
            (None, None) => has_no_extras && !self.is_shorthand && !matches!(metadata, Some(None)),
        };
        if !is_payload {
            return shorthand(json, out);
        }

        let is_readable = decoded.is_none() && written.is_some();
        let name = decoded.as_deref().or(written.as_deref()).unwrap_or_default();
        for (Name(key), json) in metadata.flatten().unwrap_or_default() {
            let text = string(json.get()).unwrap_or_else(|| minify(json.get()).into());
            let bytes = if is_readable { None } else { decode_base64(&text) };
            item(out, &key, bytes.as_deref().unwrap_or(&text));
        }
        let mut mark = None;
        for (Name(key), json) in &fields {
            match PAYLOAD.by_any_name(key) {
                Some(Field { name: "metadata", .. }) => {}
                Some(Field { name: "data", .. }) => {
                    let text = string(json.get());
                    let is_value = name.starts_with(b"json") && (is_readable || text.is_none());
                    match text.as_deref().map(decode_base64) {
                        _ if json.get() == "null" && !(is_value && is_readable) => {}
                        Some(Some(data)) if !is_value => write::bytes(out, 2, &data),
                        _ => {
                            write::bytes(out, 2, &minify(json.get()));
                            mark = mark.or(Some(if is_value { APPROXIMATE } else { DAMAGED }));
                        }
                    }
                }
                Some(field) => {
                    let start = out.len();
                    if (self.read_field)(field, json, out).is_err() {
                        out.truncate(start);
                        mark = Some(DAMAGED);
                    }
                }
                None => unknown_member(key, json, out),
            }
        }
        if let Some(mark) = mark {
            write::mark(out, mark);
        }
    }
}

fn item(out: &mut Vec<u8>, key: &str, value: &[u8]) {
    write::nested(out, 1, |out| {
        write::bytes(out, 1, key.as_bytes());
        write::bytes(out, 2, value);
    });
}

fn shorthand(json: &RawValue, out: &mut Vec<u8>) {
    let mut fields = members(json).unwrap_or_default();
    let typed = fields.iter().position(|(Name(name), _)| name == MESSAGE_TYPE_MEMBER);
    match typed.and_then(|at| string(fields.remove(at).1.get())) {
        Some(message_type) => {
            item(out, "encoding", encoding::PROTOBUF_JSON.as_bytes());
            item(out, "messageType", &message_type);
            let rest = fields.into_iter().map(|(Name(name), json)| (name.into_owned(), json));
            write::bytes(out, 2, &minify(&write_object(rest)));
        }
        None if json.get() == "null" => item(out, "encoding", encoding::NULL.as_bytes()),
        None => {
            item(out, "encoding", encoding::JSON.as_bytes());
            write::bytes(out, 2, &minify(json.get()));
        }
    }
    write::mark(out, APPROXIMATE);
}
