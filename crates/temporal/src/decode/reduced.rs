//! What stands in a stored history for a payload whose value was left out, wholly or in part.

use prost::Message;
use rowcast_payload::Payload;
use rowcast_proto::wire;
use rowcast_table::DecodedPayload;

use crate::api::marks::{LEFT_OUT_TEXT, REDUCED};
use crate::api::{self, HISTORY, View, write};

const KINDS: [&str; 6] = ["json", "null", "bytes", "fields", "list", "external"];

/// What is remembered of a payload whose data was left out. Part of the stored format.
#[derive(Message)]
pub(super) struct Reduced {
    #[prost(uint64, tag = "1")]
    size: u64,
    #[prost(string, repeated, tag = "2")]
    layers: Vec<String>,
    #[prost(string, repeated, tag = "3")]
    key_fingerprints: Vec<String>,
    #[prost(string, optional, tag = "4")]
    message_type: Option<String>,
    #[prost(string, optional, tag = "5")]
    kind: Option<String>,
    #[prost(string, optional, tag = "6")]
    error: Option<String>,
}

impl Reduced {
    pub(super) fn of(payload: View<'_>) -> Option<Reduced> {
        Reduced::decode(wire::bytes_field(payload.bytes, REDUCED)?).ok()
    }

    /// Makes `reading` of the stored `payload` say what that of the original did.
    pub(super) fn restore(self, payload: &Payload, reading: &mut DecodedPayload) {
        let kept = || Ok(String::from_utf8_lossy(&payload.data).into_owned());
        reading.value = self.error.map_or_else(kept, Err);
        reading.size = self.size.try_into().unwrap_or(usize::MAX);
        reading.kind = KINDS.into_iter().find(|kind| self.kind.as_deref() == Some(kind));
        (reading.layers, reading.key_fingerprints) = (self.layers, self.key_fingerprints);
        reading.message_type = self.message_type;
    }
}

/// The length of the payload's data, before any of it was left out.
pub(crate) fn original_size(payload: View<'_>) -> u64 {
    Reduced::of(payload).map_or(payload.bytes_at("data").len() as u64, |reduced| reduced.size)
}

/// Whether `history` is one that was stored with less than all values.
pub(crate) fn is_reduced(history: &[u8]) -> bool {
    let (mut field, mut is_reduced) = (Vec::new(), false);
    write::bytes(&mut field, REDUCED, &[]);
    // Nearly no history has the field's tag anywhere, and a search is faster than a walk.
    if memchr::memmem::find(history, &field[..field.len() - 1]).is_some() {
        api::each_payload(View::new(HISTORY, history), |it| {
            is_reduced |= Reduced::of(it).is_some()
        });
    }
    is_reduced || memchr::memmem::find(history, LEFT_OUT_TEXT).is_some()
}

pub(super) fn reduce(payload: &Payload, reading: DecodedPayload, error: Option<String>) -> Vec<u8> {
    let mut kept = Payload::default();
    if let Some(name) = payload.metadata.get("encoding") {
        kept = kept.with("encoding", name.clone());
    }
    if let (Ok(json), None) = (reading.value, &error) {
        kept.data = json.into();
    }
    let reduced = Reduced {
        size: reading.size as u64,
        layers: reading.layers,
        key_fingerprints: reading.key_fingerprints,
        message_type: reading.message_type,
        kind: reading.kind.map(str::to_owned),
        error,
    };
    let mut bytes = kept.to_bytes();
    write::bytes(&mut bytes, REDUCED, &reduced.encode_to_vec());
    bytes
}
