//! Which of two copies of a run to keep.

use std::cmp::Ordering;

use rowcast_payload::encoding;
use rowcast_proto::wire::Wire;
use serde_json::Value;

use crate::api::marks::{APPROXIMATE, DAMAGED, LEFT_OUT_TEXT, REDUCED};
use crate::api::{Field, Member, Role, Shape, View};
use crate::decode::{PLACEHOLDER, original_size};
use crate::history::{Event, events};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    /// It is longer, or as long and nearer to what the server stored.
    Better,
    Same,
    /// It is less exact, or lacks only a workflow task that may never be stored.
    Worse,
    Shorter,
    /// It is another history, from this event on.
    Differs(i64),
}

/// Whether indexing `offered` would replace `stored`. Both are values of `temporal_histories.history`,
/// for one run. `None` if they are different histories.
pub fn is_better_copy(offered: &[u8], stored: &[u8]) -> Option<bool> {
    match compare(offered, stored) {
        Verdict::Differs(_) => None,
        verdict => Some(verdict == Verdict::Better),
    }
}

/// How `offered` compares with `stored`.
pub(crate) fn compare(offered: &[u8], stored: &[u8]) -> Verdict {
    if offered == stored {
        return Verdict::Same;
    }
    let [offered, stored] = [offered, stored].map(|history| events(history).collect::<Vec<_>>());
    let [our_length, their_length] = [&offered, &stored].map(|events| durable_length(events));
    let mut score = Score::default();
    for (ours, theirs) in offered.iter().zip(&stored).take(our_length.min(their_length)) {
        if score.event(*ours, *theirs).is_none() {
            return Verdict::Differs(ours.id);
        }
    }
    let by_length = (our_length, offered.len()).cmp(&(their_length, stored.len()));
    match by_length.then(score.exactness.cmp(&0)).then(score.fields.cmp(&0)) {
        Ordering::Greater => Verdict::Better,
        Ordering::Equal => Verdict::Same,
        Ordering::Less if our_length < their_length => Verdict::Shorter,
        Ordering::Less => Verdict::Worse,
    }
}

/// The events that will stay. A server shows an open run with a last task that it may never store.
fn durable_length(events: &[Event<'_>]) -> usize {
    let is_tentative = |event: &&Event<'_>| {
        matches!(&*event.kind(), "WORKFLOW_TASK_SCHEDULED" | "WORKFLOW_TASK_STARTED")
    };
    events.len() - events.iter().rev().take(2).take_while(is_tentative).count()
}

/// How far the first copy is ahead of the second. Its methods return `None` where they disagree.
#[derive(Default)]
struct Score {
    exactness: i64,
    /// Fields that only one copy has, as an older tool drops those that it does not know.
    fields: i64,
}

impl Score {
    fn event(&mut self, a: Event<'_>, b: Event<'_>) -> Option<()> {
        let is_rebuilt = [a, b].map(|event| event.view.has_mark(APPROXIMATE));
        if is_rebuilt[0] == is_rebuilt[1] {
            return self.message(a.view, b.view);
        }
        // A rebuilt event has lost too much to be compared field by field.
        self.exactness += if is_rebuilt[0] { -1 } else { 1 };
        let outline = |event: Event<'_>| (event.kind(), event.time.map(|time| time.to_unix().0));
        (outline(a) == outline(b)).then_some(())
    }

    fn message(&mut self, a: View<'_>, b: View<'_>) -> Option<()> {
        if a.bytes == b.bytes {
            return Some(());
        }
        match a.ty.role {
            Role::Payload => return self.payload(a, b),
            Role::Timestamp | Role::Duration => return None,
            _ => {}
        }
        // Some tools put a failure's text back, and drop the payload that held it.
        let is_encoded = [a, b].map(|it| it.bytes_at("message") == PLACEHOLDER.as_bytes());
        let is_restored = a.ty.role == Role::Failure && is_encoded[0] != is_encoded[1];
        if is_restored {
            self.exactness += if is_encoded[0] { 1 } else { -1 };
        }
        for field in a.ty.fields {
            let is_text = matches!(field.name, "message" | "stack_trace" | "encoded_attributes");
            if !(is_restored && is_text) {
                self.field(field, a, b)?;
            }
        }
        Some(())
    }

    fn field(&mut self, field: &'static Field, a: View<'_>, b: View<'_>) -> Option<()> {
        let message = |value| Member::Known(field, value).message();
        let [ours, theirs] = [a, b].map(|view| view.numbered(field.number).collect::<Vec<_>>());
        if ours.len() == theirs.len() {
            for (ours, theirs) in ours.into_iter().zip(theirs) {
                if let (Some(ours), Some(theirs)) = (message(ours), message(theirs)) {
                    self.message(ours, theirs)?;
                } else if ours != theirs && ![ours, theirs].contains(&Wire::Bytes(LEFT_OUT_TEXT)) {
                    return None;
                }
            }
            return Some(());
        }
        let (only, sign) = match (&ours[..], &theirs[..]) {
            (only, []) => (only, 1),
            ([], only) => (only, -1),
            _ => return None,
        };
        // A tool may drop a field that it does not know, but never values or a failure.
        let is_essential = |inner: View<'_>| {
            !inner.bytes.is_empty()
                && (inner.ty.role.is_wrapper() || inner.ty.role == Role::Failure)
        };
        if a.ty.role.is_wrapper()
            || field.shape == Shape::Map && field.name == "details"
            || only.iter().filter_map(|value| message(*value)).any(is_essential)
        {
            return None;
        }
        if only.iter().any(|value| message(*value).is_none_or(|inner| !inner.bytes.is_empty())) {
            self.fields += sign;
        }
        Some(())
    }

    fn payload(&mut self, a: View<'_>, b: View<'_>) -> Option<()> {
        let ranks = [a, b].map(Rank::of);
        self.exactness += ranks[0].cmp(&ranks[1]) as i64;
        let data = [a, b].map(|payload| payload.bytes_at("data"));
        let is_rounded = ranks.contains(&Rank::Approximate);
        let is_same_encoding = a.metadata("encoding") == b.metadata("encoding");
        let parse = |data| serde_json::from_slice(if data == b"" { b"null" } else { data });
        let agree = match ranks {
            [Rank::Damaged, _] | [_, Rank::Damaged] => true,
            _ if a.has_mark(REDUCED) || b.has_mark(REDUCED) => {
                is_rounded || !is_same_encoding || original_size(a) == original_size(b)
            }
            // One may have had only its outer layer taken off.
            [Rank::Encoded, Rank::Encoded] => !is_same_encoding || data[0] == data[1],
            // They cannot be compared without the key.
            [Rank::Encoded, _] | [_, Rank::Encoded] => true,
            _ if data[0] == data[1] => true,
            _ => match data.map(parse) {
                [Ok(ours), Ok(theirs)] => is_alike(&ours, &theirs, is_rounded),
                [Err(_), Err(_)] => is_rounded,
                _ => false,
            },
        };
        agree.then_some(())
    }
}

/// How near a payload is to what the server stored. Later variants are nearer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Damaged,
    Approximate,
    Plain,
    Encoded,
}

impl Rank {
    fn of(payload: View<'_>) -> Rank {
        let plain = [encoding::NULL, encoding::BYTES, encoding::JSON, encoding::PROTOBUF_JSON];
        let name = payload.metadata("encoding").unwrap_or_default().trim_ascii();
        let is_reference = payload.get("external_payloads").is_some()
            || payload.metadata("temporal.io/remote-codec").is_some();
        if payload.has_mark(DAMAGED) {
            Rank::Damaged
        } else if payload.has_mark(APPROXIMATE) {
            Rank::Approximate
        } else if plain.iter().any(|plain| plain.as_bytes() == name) && !is_reference {
            Rank::Plain
        } else {
            Rank::Encoded
        }
    }
}

fn is_alike(a: &Value, b: &Value, is_rounded: bool) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) if is_rounded => a.as_f64() == b.as_f64(),
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_alike(a, b, is_rounded))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len()
                && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| is_alike(a, b, is_rounded)))
        }
        // These may have lost digits here, and so only look equal.
        (Value::Number(a), _) if a.is_f64() => false,
        _ => a == b,
    }
}
