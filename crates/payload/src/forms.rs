//! Payloads in the forms that files have: wire bytes, base64 or JSON, of one payload or of a list.

use std::collections::BTreeMap;

use rowcast_proto::wire::{self, Wire};
use serde_json::value::RawValue;

use crate::json::{decode_base64, encode_base64};
use crate::{Error, Payload, Payloads};

/// How a [`Document`] is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Form {
    /// Serialized protobuf.
    Wire,
    /// That, in base64.
    Base64,
    /// Protobuf's JSON form.
    Json,
}

/// The content of a file: one payload, or a list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Document {
    /// A `Payload`.
    One(Payload),
    /// A `Payloads`.
    Many(Payloads),
}

impl Document {
    /// Recognises the form by the content. Text may have a byte-order mark, be UTF-16, or be wrapped.
    ///
    /// # Errors
    /// If the bytes are none of the forms.
    pub fn recognise(bytes: &[u8]) -> Result<(Document, Form), Error> {
        if let Some(document) = Document::from_wire(bytes) {
            return Ok((document, Form::Wire));
        }
        let problem = "this is not a whole Payload or Payloads, as wire bytes, base64 or JSON";
        let none_of_them = || Error::malformed(problem);
        let text = decode_text(bytes).ok_or_else(none_of_them)?;
        let text = text.trim();
        if text.is_empty() {
            return Err(Error::malformed("it is empty"));
        } else if text.starts_with(['{', '[']) {
            return Ok((Document::from_json(text)?, Form::Json));
        }
        let unwrapped: String = text.trim_matches('"').split_whitespace().collect();
        let document = decode_base64(&unwrapped).and_then(|bytes| Document::from_wire(&bytes));
        Ok((document.ok_or_else(none_of_them)?, Form::Base64))
    }

    /// A list also parses as one payload, as both start with field 1. Its metadata keys are then
    /// serialized entries, which start with a control character.
    fn from_wire(bytes: &[u8]) -> Option<Document> {
        let has_fields_to = |last: u32| {
            wire::fields(bytes)
                .all(|it| matches!(it, Ok((number, Wire::Bytes(_))) if number <= last))
        };
        let is_sane = |payload: &Payload| {
            payload.metadata.keys().all(|key| !key.is_empty() && !key.contains(char::is_control))
        };
        if bytes.is_empty() || !has_fields_to(3) {
            return None;
        }
        if let Some(payload) = Payload::from_bytes(bytes).ok().filter(is_sane) {
            return Some(Document::One(payload));
        }
        let list = Payloads::from_bytes(bytes).ok()?;
        (has_fields_to(1) && list.payloads.iter().all(is_sane)).then_some(Document::Many(list))
    }

    fn from_json(text: &str) -> Result<Document, Error> {
        let is_payload = |text: &str| {
            has_only(text, &["metadata", "data", "externalPayloads", "external_payloads"])
        };
        match serde_json::from_str::<Vec<&RawValue>>(text) {
            Ok(members) if members.iter().all(|member| is_payload(member.get())) => {
                Payloads::from_members(&members).map(Document::Many)
            }
            _ if has_only(text, &["payloads"]) => {
                Payloads::from_json(text.as_bytes()).map(Document::Many)
            }
            _ if is_payload(text) => Payload::from_json(text.as_bytes()).map(Document::One),
            _ if let Err(error) = serde_json::from_str::<&RawValue>(text) => {
                let place = format!("line {}, column {}", error.line(), error.column());
                Err(Error::malformed(format!("this is not whole JSON: see {place}")))
            }
            _ => Err(Error::malformed(
                "this is not whole JSON with `payloads`, or with `metadata` and `data`, and nothing else",
            )),
        }
    }

    /// The payloads, in order.
    pub fn payloads(&self) -> &[Payload] {
        match self {
            Document::One(payload) => std::slice::from_ref(payload),
            Document::Many(list) => &list.payloads,
        }
    }

    /// Writes it in `form`. Text ends with a newline.
    pub fn to_bytes(&self, form: Form) -> Vec<u8> {
        match (form, self) {
            (Form::Wire, Document::One(payload)) => payload.to_bytes(),
            (Form::Wire, Document::Many(list)) => list.to_bytes(),
            (Form::Base64, _) => (encode_base64(&self.to_bytes(Form::Wire)) + "\n").into(),
            (Form::Json, Document::One(payload)) => (payload.to_json() + "\n").into(),
            (Form::Json, Document::Many(list)) => (list.to_json() + "\n").into(),
        }
    }
}

/// Whether `json` is an object of some of these members. Any other would be lost.
fn has_only(json: &str, names: &[&str]) -> bool {
    let members: BTreeMap<String, &RawValue> = serde_json::from_str(json).unwrap_or_default();
    !members.is_empty() && members.keys().all(|name| names.contains(&name.as_str()))
}

/// UTF-8, or with a byte-order mark UTF-16, which is what a redirect in PowerShell writes.
pub(crate) fn decode_text(bytes: &[u8]) -> Option<String> {
    let (text, _, had_errors) = encoding_rs::UTF_8.decode(bytes);
    (!had_errors).then(|| text.into_owned())
}
