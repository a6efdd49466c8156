//! The messages of a relayer, which say what the events leave out.
//!
//! A relay does nothing if its packet was relayed before or never sent. Up to ibc-go 5.0, such a no-op
//! still has its event, although nothing in it was proven. Not every relay can be seen among the
//! messages, as a contract may make one. So a no-op accounts for one event at most.

use std::collections::BTreeMap;

use rowcast_proto::wire;

use super::packet::{PacketId, Stage};
use crate::records::ledger::fields::{nested, number, repeated};
use crate::records::ledger::responses;
use crate::records::steps::Step;

/// How deep messages are followed into authz's `MsgExec`.
const MAX_DEPTH: usize = 16;

/// A message that relays a packet.
#[derive(Clone, Copy)]
pub(super) struct Relay<'a>(&'a [u8]);

impl<'a> Relay<'a> {
    const PACKET: u32 = 1;

    fn packet_field(self, field: u32) -> Option<&'a [u8]> {
        nested(self.0, Self::PACKET, field).last()
    }

    fn packet_id(self, is_v2: bool) -> Option<PacketId<'a>> {
        let [source, destination] = if is_v2 { [2, 3] } else { [3, 5] };
        let sequences = repeated(self.0, Self::PACKET).filter_map(|piece| number(piece, 1));
        Some(PacketId {
            sequence: sequences.last()?,
            source: self.packet_field(source)?,
            destination: self.packet_field(destination)?,
        })
    }

    /// The packet's data, before IBC v2.
    pub(super) fn data(self) -> Option<&'a [u8]> {
        self.packet_field(6)
    }

    /// Only for [`Stage::Acknowledge`]. It is bytes, or in IBC v2 a message, which may be in pieces.
    pub(super) fn acknowledgement(self, is_v2: bool) -> Vec<u8> {
        let pieces = repeated(self.0, 2);
        if is_v2 {
            pieces.flatten().copied().collect()
        } else {
            pieces.last().unwrap_or_default().to_vec()
        }
    }
}

/// What a packet's event stands for.
pub(super) enum Effect<'a> {
    Nothing,
    /// With its message, if that is known.
    Taken(Option<Relay<'a>>),
}

/// The relays of one stage of one packet.
#[derive(Default)]
struct Attempts<'a> {
    /// The first message that is not known to be a no-op.
    effective: Option<Relay<'a>>,
    no_ops: usize,
    events: usize,
    has_taken_effect: bool,
}

pub(super) struct Relays<'a> {
    attempts: BTreeMap<(Stage, PacketId<'a>), Attempts<'a>>,
    /// Whether each no-op certainly has an event. From SDK 0.46 on, only those of ibc-go 5.0 have one.
    no_ops_have_events: bool,
}

impl<'a> Relays<'a> {
    pub(super) fn of(step: &'a Step) -> Relays<'a> {
        const BODY: u32 = 1;
        const MESSAGES: u32 = 1;
        let no_ops_have_events = responses::are_before_046(step);
        let mut relays = Relays { attempts: BTreeMap::new(), no_ops_have_events };
        if let Some(transaction) = &step.transaction {
            let body = wire::bytes_field(&transaction.bytes, BODY).unwrap_or_default();
            relays.add_all(repeated(body, MESSAGES), responses::of(step), 0);
        }
        for (_, event) in step.events() {
            if let Some(stage @ (Stage::Receive | Stage::Acknowledge | Stage::Timeout)) =
                Stage::of(event)
                && let Some(id) = PacketId::of_event(event)
            {
                relays.attempts.entry((stage, id)).or_default().events += 1;
            }
        }
        relays
    }

    /// Judges the step's next event. A stage takes effect only once, so later events are no-ops.
    pub(super) fn next(&mut self, stage: Stage, id: PacketId<'a>) -> Effect<'a> {
        // A timeout from before the send must not stand in for the real one.
        if stage == Stage::Send
            && let Some(timeouts) = self.attempts.get_mut(&(Stage::Timeout, id))
        {
            timeouts.has_taken_effect = false;
        }
        let Some(attempts) = self.attempts.get_mut(&(stage, id)) else {
            return Effect::Taken(None);
        };
        let are_all_no_ops = self.no_ops_have_events && attempts.events <= attempts.no_ops;
        if attempts.has_taken_effect || (are_all_no_ops && attempts.effective.is_none()) {
            return Effect::Nothing;
        }
        attempts.has_taken_effect = true;
        Effect::Taken(attempts.effective.take())
    }

    fn add_all(
        &mut self,
        messages: impl Iterator<Item = &'a [u8]>,
        mut responses: impl Iterator<Item = &'a [u8]>,
        depth: usize,
    ) {
        for any in messages {
            let [type_url, message] = [1, 2].map(|n| wire::bytes_field(any, n).unwrap_or_default());
            let response = responses.next().unwrap_or_default();
            if type_url == b"/cosmos.authz.v1beta1.MsgExec" && depth < MAX_DEPTH {
                self.add_all(repeated(message, 2), repeated(response, 1), depth + 1);
            } else {
                self.add(type_url, Relay(message), response);
            }
        }
    }

    fn add(&mut self, type_url: &[u8], relay: Relay<'a>, response: &[u8]) -> Option<()> {
        const NO_OP: u64 = 1;
        let (version, name) = type_url.strip_prefix(b"/ibc.core.channel.")?.split_at_checked(3)?;
        let stage = match name {
            b"MsgRecvPacket" => Stage::Receive,
            b"MsgAcknowledgement" => Stage::Acknowledge,
            b"MsgTimeout" | b"MsgTimeoutOnClose" => Stage::Timeout,
            _ => return None,
        };
        let id = relay.packet_id(version == b"v2.")?;
        let attempts = self.attempts.entry((stage, id)).or_default();
        if number(response, 1) == Some(NO_OP) {
            attempts.no_ops += 1;
        } else {
            attempts.effective.get_or_insert(relay);
        }
        Some(())
    }
}
