//! Whether an acknowledgement is an error.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rowcast_table::Text;
use serde::Deserialize;

use super::packet::{self, binary_attribute, hex_attribute};
use crate::event::Event;
use crate::hash::sha256;
use crate::records::ledger::fields::repeated;

/// IBC v2 has one error for all, which is the hash of this.
const UNIVERSAL_ERROR: &str = "UNIVERSAL_ERROR_ACKNOWLEDGEMENT";

/// ICS-4's envelope, or that of the fee middleware around it.
#[derive(Deserialize)]
struct Envelope {
    error: Option<String>,
    app_acknowledgement: Option<String>,
    #[serde(default)]
    underlying_app_success: bool,
}

/// The error in a `write_acknowledgement` event.
pub(super) fn written_error(event: Event<'_>) -> Option<Text> {
    if packet::is_v2(event) {
        error(&hex_attribute(event, "encoded_acknowledgement_hex")?, true)
    } else {
        error(&binary_attribute(event, "packet_ack_hex", "packet_ack")?, false)
    }
}

/// `None` for a success, and for an acknowledgement in an application's own format.
pub(super) fn error(acknowledgement: &[u8], is_v2: bool) -> Option<Text> {
    if !is_v2 {
        return in_envelope(acknowledgement);
    }
    repeated(acknowledgement, 1).find_map(|own| {
        let is_universal = *own == sha256(UNIVERSAL_ERROR.as_bytes())[..];
        if is_universal { Some(UNIVERSAL_ERROR.into()) } else { in_envelope(own) }
    })
}

fn in_envelope(acknowledgement: &[u8]) -> Option<Text> {
    let envelope: Envelope = serde_json::from_slice(acknowledgement).ok()?;
    let Some(wrapped) = envelope.app_acknowledgement else {
        return envelope.error.as_deref().filter(|error| !error.is_empty()).map(Text::from);
    };
    let wrapped = STANDARD.decode(wrapped).ok()?;
    let has_failed = !envelope.underlying_app_success;
    in_envelope(&wrapped).or_else(|| has_failed.then(|| Text::from_bytes(&wrapped)))
}
