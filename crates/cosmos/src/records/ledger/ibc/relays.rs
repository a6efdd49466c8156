//! The messages of a relayer, which say what the events leave out.

use std::collections::BTreeMap;

use rowcast_proto::wire;

use super::packet::{PacketId, Stage, number, repeated};
use crate::records::steps::Step;

/// How deep messages are followed into authz's `MsgExec`.
const MAX_DEPTH: usize = 16;

#[derive(Clone, Copy)]
pub(super) struct Relay<'a> {
    /// The packet's data, before IBC v2.
    pub(super) data: &'a [u8],
    /// Only for [`Stage::Acknowledge`].
    pub(super) acknowledgement: &'a [u8],
    /// Whether the chain did nothing, as the packet was relayed before or never sent. On SDK 0.45 such a
    /// message still has its event, although nothing in it was proven.
    pub(super) is_redundant: bool,
}

#[derive(Default)]
pub(super) struct Relays<'a>(BTreeMap<(Stage, PacketId<'a>), Relay<'a>>);

impl<'a> Relays<'a> {
    pub(super) fn of(step: &'a Step) -> Relays<'a> {
        const BODY: u32 = 1;
        const MESSAGES: u32 = 1;
        let mut relays = Relays::default();
        let Some(transaction) = &step.transaction else { return relays };
        let data = transaction.result.as_ref().and_then(|result| result.data.as_deref());
        // `TxMsgData` lists them in its first field before SDK 0.46, and in its second from then on.
        let list = |field| repeated(data.unwrap_or_default(), field);
        let listed = if list(2).next().is_some() { list(2) } else { list(1) };
        let responses = listed.map(|any| wire::bytes_field(any, 2).unwrap_or_default());
        let body = wire::bytes_field(&transaction.bytes, BODY).unwrap_or_default();
        relays.add_all(repeated(body, MESSAGES), responses, 0);
        relays
    }

    pub(super) fn get(&self, stage: Stage, id: PacketId<'a>) -> Option<Relay<'a>> {
        self.0.get(&(stage, id)).copied()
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
                self.add(type_url, message, response);
            }
        }
    }

    fn add(&mut self, type_url: &[u8], message: &'a [u8], response: &[u8]) -> Option<()> {
        const NO_OP: u64 = 1;
        let (version, name) = type_url.strip_prefix(b"/ibc.core.channel.")?.split_at_checked(3)?;
        let stage = match name {
            b"MsgRecvPacket" => Stage::Receive,
            b"MsgAcknowledgement" => Stage::Acknowledge,
            b"MsgTimeout" | b"MsgTimeoutOnClose" => Stage::Timeout,
            _ => return None,
        };
        let packet = wire::bytes_field(message, 1)?;
        let relay = Relay {
            data: wire::bytes_field(packet, 6).unwrap_or_default(),
            acknowledgement: wire::bytes_field(message, 2).unwrap_or_default(),
            is_redundant: number(response, 1) == Some(NO_OP),
        };
        let id = PacketId::of_packet(packet, version == b"v2.")?;
        let known = self.0.entry((stage, id)).or_insert(relay);
        if known.is_redundant {
            *known = relay;
        }
        Some(())
    }
}
