//! A packet as IBC's events and messages describe it. In IBC v2, clients take the place of channels,
//! and each of a packet's payloads has its own ports.

use std::borrow::Cow;

use rowcast_proto::wire;

use crate::event::Event;
use crate::records::ledger::fields::repeated;

pub(super) const TRANSFER_PORT: &[u8] = b"transfer";

/// ICS-24 allows 64. Identifiers are indexed, so they must be short.
const MAX_ID_BYTES: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stage {
    Send,
    Receive,
    WriteAcknowledgement,
    Acknowledge,
    Timeout,
}

impl Stage {
    pub(super) fn of(event: Event<'_>) -> Option<Stage> {
        Some(match event.kind {
            b"send_packet" => Stage::Send,
            b"recv_packet" => Stage::Receive,
            b"write_acknowledgement" => Stage::WriteAcknowledgement,
            b"acknowledge_packet" => Stage::Acknowledge,
            b"timeout_packet" => Stage::Timeout,
            _ => return None,
        })
    }

    pub(super) fn direction(self) -> &'static str {
        match self {
            Stage::Receive | Stage::WriteAcknowledgement => "in",
            Stage::Send | Stage::Acknowledge | Stage::Timeout => "out",
        }
    }
}

/// What tells a packet from the others of its direction.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PacketId<'a> {
    pub(super) sequence: u64,
    pub(super) source: &'a [u8],
    pub(super) destination: &'a [u8],
}

impl<'a> PacketId<'a> {
    pub(super) fn of_event(event: Event<'a>) -> Option<PacketId<'a>> {
        let end = |channel, client| {
            event.get(channel).or_else(|| event.get(client)).filter(|id| id.len() <= MAX_ID_BYTES)
        };
        Some(PacketId {
            sequence: str::from_utf8(event.get("packet_sequence")?).ok()?.parse().ok()?,
            source: end("packet_src_channel", "packet_source_client")?,
            destination: end("packet_dst_channel", "packet_dest_client")?,
        })
    }
}

/// What a packet carries for one application.
#[derive(Default)]
pub(super) struct Payload<'a> {
    pub(super) source_port: Option<&'a [u8]>,
    pub(super) destination_port: Option<&'a [u8]>,
    /// Only IBC v2 states the application's version and encoding.
    pub(super) format: Option<[&'a [u8]; 2]>,
    pub(super) data: &'a [u8],
}

pub(super) fn is_v2(event: Event<'_>) -> bool {
    event.get("packet_src_channel").is_none()
}

/// Visits each payload of the packet of `event`, and at least one. `relayed` is the data that the
/// relayer's message gives, as the events of acknowledgements and timeouts lack it.
pub(super) fn each_payload(
    event: Event<'_>,
    relayed: Option<&[u8]>,
    mut visit: impl FnMut(Payload<'_>),
) {
    const PAYLOADS: u32 = 5;
    if !is_v2(event) {
        let stated = binary_attribute(event, "packet_data_hex", "packet_data");
        return visit(Payload {
            source_port: event.get("packet_src_port"),
            destination_port: event.get("packet_dst_port"),
            format: None,
            data: stated.as_deref().or(relayed).unwrap_or_default(),
        });
    }
    let packet = hex_attribute(event, "encoded_packet_hex").unwrap_or_default();
    let mut payloads = repeated(&packet, PAYLOADS).peekable();
    if payloads.peek().is_none() {
        visit(Payload::default());
    }
    for payload in payloads {
        let [source_port, destination_port, version, encoding, data] =
            [1, 2, 3, 4, 5].map(|number| wire::bytes_field(payload, number));
        let format = Some([version, encoding].map(Option::unwrap_or_default));
        visit(Payload { source_port, destination_port, format, data: data.unwrap_or_default() });
    }
}

pub(super) fn hex_attribute(event: Event<'_>, key: &str) -> Option<Vec<u8>> {
    hex::decode(event.get(key)?).ok()
}

/// Bytes that an event gives in hex, as text, or both. The text has not always come through whole.
pub(super) fn binary_attribute<'a>(
    event: Event<'a>,
    in_hex: &str,
    as_text: &str,
) -> Option<Cow<'a, [u8]>> {
    hex_attribute(event, in_hex).map(Cow::Owned).or_else(|| event.get(as_text).map(Cow::Borrowed))
}
