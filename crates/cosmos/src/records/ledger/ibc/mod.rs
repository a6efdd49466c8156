//! `ibc_packet_events`: each stage of a packet that took effect on this chain.

mod acknowledgement;
mod packet;
mod relays;
mod transfer;

use std::ops::Range;

use rowcast_table::{Text, Value};

use super::responses;
use crate::event::Event;
use crate::records::steps::{Part, Step};
use crate::records::tables::{PACKET_EVENTS, Rows, count, text};
use packet::{PacketId, Payload, Stage, TRANSFER_PORT};
use relays::{Effect, Relay, Relays};

/// The events of each incoming transfer that ended in an error, which undoes its effects.
///
/// Old releases of ibc-go emit them as they are. Newer ones drop or rename them, as do all that run on
/// SDK 0.50, which `msg_index` shows.
pub(in crate::records) fn reverted(step: &Step) -> Vec<Range<usize>> {
    failed_receives(step, |port| port == Some(TRANSFER_PORT))
}

/// The events of each other incoming packet that ended in an error, where ibc-go may be one that emits
/// what it undoes. wasmd undoes the effects if the error is its own, and keeps them if it is the
/// contract's, which may have the same text.
pub(super) fn maybe_reverted(step: &Step) -> Vec<Range<usize>> {
    if !responses::are_before_046(step) {
        return Vec::new();
    }
    failed_receives(step, |port| port != Some(TRANSFER_PORT))
}

fn failed_receives(step: &Step, is_wanted: fn(Option<&[u8]>) -> bool) -> Vec<Range<usize>> {
    let (mut failed, mut receive) = (Vec::new(), None);
    for (index, event) in step.events() {
        match Stage::of(event) {
            Some(Stage::Receive) => receive = Some((index, event)),
            Some(Stage::WriteAcknowledgement) => {
                if let Some((start, received)) = receive.take()
                    && is_wanted(event.get("packet_dst_port"))
                    && event.get("msg_index").is_none()
                    && PacketId::of_event(received) == PacketId::of_event(event)
                    && acknowledgement::written_error(event).is_some()
                {
                    failed.push(start + 1..index);
                }
            }
            // An acknowledgement that a later message writes undoes nothing.
            Some(Stage::Acknowledge | Stage::Timeout) => receive = None,
            None if receive.is_some() && starts_message(event) => receive = None,
            _ => {}
        }
    }
    failed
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
            let effect = relays.get_or_insert_with(|| Relays::of(step)).next(stage, id);
            let Effect::Taken(relay) = effect else { continue };
            let error = error(step, index, event, relay);
            let mut token_index = 0;
            packet::each_payload(event, relay.and_then(Relay::data), |payload: Payload<'_>| {
                for token in transfer::tokens(&payload) {
                    let error = error
                        .as_ref()
                        .filter(|it| transfer::is_in_row(it.as_str().len(), token_index));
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
                        error.cloned().into(),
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
    match Stage::of(event)? {
        Stage::WriteAcknowledgement => acknowledgement::written_error(event),
        Stage::Acknowledge => {
            let is_v2 = packet::is_v2(event);
            relay
                .and_then(|relay| acknowledgement::error(&relay.acknowledgement(is_v2), is_v2))
                .or_else(|| refund_error(step, index))
        }
        _ => None,
    }
}

/// The error for which the transfer module says that it has refunded the packet acknowledged at `index`.
/// Nothing else tells if a contract has relayed it, or if the acknowledgement is oddly written.
fn refund_error(step: &Step, index: usize) -> Option<Text> {
    let later = step.events.get(index + 1 - step.first_event..)?;
    let later = later.iter().filter_map(|bytes| Event::parse(bytes));
    later
        .take_while(|event| Stage::of(*event).is_none() && !starts_message(*event))
        .filter(|event| event.kind == b"fungible_token_packet")
        .find_map(|event| event.get("error"))
        .map(Text::from_bytes)
}
