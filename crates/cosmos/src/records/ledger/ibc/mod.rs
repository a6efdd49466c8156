//! `ibc_packet_events`: each stage of a packet that took effect on this chain.

mod acknowledgement;
mod packet;
mod relays;
mod transfer;

use std::ops::Range;

use rowcast_table::{Text, Value};

use crate::event::Event;
use crate::records::steps::{Part, Step};
use crate::records::tables::{PACKET_EVENTS, Rows, count, text};
use packet::{PacketId, Payload, Stage, TRANSFER_PORT};
use relays::{Relay, Relays};

/// The events of each incoming transfer that ended in an error, which undoes its effects.
///
/// Old releases of ibc-go emit them as they are. Newer ones drop or rename them, as do all that run on
/// SDK 0.50, which `msg_index` shows. A contract's error is left alone, as wasmd keeps the effects
/// whatever the contract answers.
pub(in crate::records) fn reverted(step: &Step) -> Vec<Range<usize>> {
    let (mut reverted, mut receive) = (Vec::new(), None);
    for (index, event) in step.events() {
        match Stage::of(event) {
            Some(Stage::Receive) => receive = Some((index, event)),
            Some(Stage::WriteAcknowledgement) => {
                if let Some((start, received)) = receive.take()
                    && event.get("packet_dst_port") == Some(TRANSFER_PORT)
                    && event.get("msg_index").is_none()
                    && PacketId::of_event(received) == PacketId::of_event(event)
                    && acknowledgement::written_error(event).is_some()
                {
                    reverted.push(start + 1..index);
                }
            }
            // An acknowledgement that a later message writes undoes nothing.
            Some(Stage::Acknowledge | Stage::Timeout) => receive = None,
            None if receive.is_some() && starts_message(event) => receive = None,
            _ => {}
        }
    }
    reverted
}

fn starts_message(event: Event<'_>) -> bool {
    event.kind == b"message" && event.get("action").is_some()
}

pub(super) fn add_rows(part: &Part, rows: &mut Rows) {
    for step in &part.steps {
        let mut relays = None;
        for (index, event) in step.effects() {
            let Some(stage) = Stage::of(event) else { continue };
            let Some(id) = PacketId::of_event(event) else { continue };
            let relay = relays.get_or_insert_with(|| Relays::of(step)).get(stage, id);
            if relay.is_some_and(|relay| relay.is_redundant) {
                continue;
            }
            let error = error(step, index, event, relay);
            let mut token_index = 0;
            packet::each_payload(event, relay.map(|relay| relay.data), |payload: Payload<'_>| {
                for token in transfer::tokens(&payload) {
                    let row = [
                        Value::Int(part.height.cast_signed()),
                        count(index),
                        count(token_index),
                        step.tx_index().map(count).into(),
                        text(event.kind),
                        stage.direction().into(),
                        payload.source_port.map(text).into(),
                        text(id.source),
                        payload.destination_port.map(text).into(),
                        text(id.destination),
                        id.sequence.into(),
                        error.clone().into(),
                    ];
                    rows.push((PACKET_EVENTS, row.into_iter().chain(token).collect()));
                    token_index += 1;
                }
            });
        }
    }
}

/// The error that the event at `index` acknowledges its packet with.
fn error(step: &Step, index: usize, event: Event<'_>, relay: Option<Relay<'_>>) -> Option<Text> {
    match (Stage::of(event)?, relay) {
        (Stage::WriteAcknowledgement, _) => acknowledgement::written_error(event),
        (Stage::Acknowledge, Some(relay)) => {
            acknowledgement::error(relay.acknowledgement, packet::is_v2(event))
        }
        // A contract or a module has relayed it, so only the transfer module's own event tells.
        (Stage::Acknowledge, None) => {
            let later = step.events.get(index + 1 - step.first_event..)?;
            let later = later.iter().filter_map(|bytes| Event::parse(bytes));
            later
                .take_while(|event| Stage::of(*event).is_none() && !starts_message(*event))
                .filter(|event| event.kind == b"fungible_token_packet")
                .find_map(|event| event.get("error"))
                .map(Text::from_bytes)
        }
        _ => None,
    }
}
