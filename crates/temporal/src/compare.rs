//! Which of two copies of a run to keep.

use std::cmp::Ordering;

use rowcast_payload::encoding;
use rowcast_proto::wire::Wire;
use serde_json::Value;

use crate::api::{APPROXIMATE, DAMAGED, LEFT_OUT_TEXT, Member, REDUCED, Role, Shape, View};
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

/// Whether indexing `offered` would replace `held`. Both are values of `temporal_histories.history`,
/// for one run. `None` if they are different histories.
pub fn is_better_copy(offered: &[u8], held: &[u8]) -> Option<bool> {
    match judge(offered, held) {
        Verdict::Differs(_) => None,
        verdict => Some(verdict == Verdict::Better),
    }
}

/// How `offered` stands to `held`.
pub(crate) fn judge(offered: &[u8], held: &[u8]) -> Verdict {
    if offered == held {
        return Verdict::Same;
    }
    let [offered, held] = [offered, held].map(|history| events(history).collect::<Vec<_>>());
    let lengths = [&offered, &held].map(|events| (stored_length(events), events.len()));
    let mut score = Score::default();
    for (ours, theirs) in offered.iter().zip(&held).take(lengths[0].0.min(lengths[1].0)) {
        if score.event(*ours, *theirs).is_none() {
            return Verdict::Differs(ours.id());
        }
    }
    match lengths[0].cmp(&lengths[1]).then(score.exactness.cmp(&0)).then(score.fields.cmp(&0)) {
        Ordering::Greater => Verdict::Better,
        Ordering::Equal => Verdict::Same,
        Ordering::Less if lengths[0].0 < lengths[1].0 => Verdict::Shorter,
        Ordering::Less => Verdict::Worse,
    }
}

/// A server shows an open run with a workflow task at its end that it may never store.
fn stored_length(events: &[Event<'_>]) -> usize {
    let is_tentative = |event: &&Event<'_>| {
        matches!(&*event.kind(), "WORKFLOW_TASK_SCHEDULED" | "WORKFLOW_TASK_STARTED")
    };
    events.len() - events.iter().rev().take(2).take_while(is_tentative).count()
}

/// How far the first copy is ahead of the second. Its methods return `None` where they disagree.
#[derive(Default)]
struct Score {
    exactness: i64,
    /// An older tool drops the fields that it does not know.
    fields: i64,
}

impl Score {
    fn event(&mut self, a: Event<'_>, b: Event<'_>) -> Option<()> {
        let is_rebuilt = [a, b].map(|event| event.view.has_flag(APPROXIMATE));
        if is_rebuilt[0] == is_rebuilt[1] {
            return self.message(a.view, b.view);
        }
        // A rebuilt event has lost too much to be compared field by field.
        self.exactness += if is_rebuilt[0] { -1 } else { 1 };
        let outline = |event: Event<'_>| (event.kind(), event.time().map(|time| time.to_unix().0));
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
        let is_encoded =
            [a, b].map(|failure| failure.bytes_at("message") == PLACEHOLDER.as_bytes());
        let is_restored = a.ty.role == Role::Failure && is_encoded[0] != is_encoded[1];
        self.exactness += i64::from(is_restored) * if is_encoded[0] { 1 } else { -1 };

        for field in a.ty.fields {
            if is_restored && matches!(field.name, "message" | "stack_trace" | "encoded_attributes")
            {
                continue;
            }
            let [ours, theirs] = [a, b].map(|view| {
                view.numbered(field.number)
                    .map(|value| Member::Known(field, value))
                    .collect::<Vec<_>>()
            });
            if ours.len() != theirs.len() {
                let (only, sign) = match (&ours[..], &theirs[..]) {
                    (only, []) => (only, 1),
                    ([], only) => (only, -1),
                    _ => return None,
                };
                // No tool drops a value, or the event's own substance.
                let is_essential = |inner: View<'_>| {
                    !inner.bytes.is_empty()
                        && (inner.ty.role.is_wrapper() || inner.ty.role == Role::Failure)
                };
                if a.ty.role.is_wrapper()
                    || field.shape == Shape::Map && field.name == "details"
                    || only.iter().filter_map(|member| member.message()).any(is_essential)
                {
                    return None;
                }
                self.fields += sign
                    * i64::from(only.iter().any(|member| {
                        member.message().is_none_or(|inner| !inner.bytes.is_empty())
                    }));
                continue;
            }
            for (ours, theirs) in ours.into_iter().zip(theirs) {
                match (ours, theirs, ours.message().zip(theirs.message())) {
                    (_, _, Some((ours, theirs))) => self.message(ours, theirs)?,
                    (Member::Known(_, ours), Member::Known(_, theirs), None)
                        if ours == theirs
                            || [ours, theirs].contains(&Wire::Bytes(LEFT_OUT_TEXT)) => {}
                    _ => return None,
                }
            }
        }
        Some(())
    }

    fn payload(&mut self, a: View<'_>, b: View<'_>) -> Option<()> {
        let ranks = [a, b].map(Rank::of);
        self.exactness += ranks[0].cmp(&ranks[1]) as i64;
        let data = [a, b].map(|payload| payload.bytes_at("data"));
        let agree = match ranks {
            [Rank::Damaged, _] | [_, Rank::Damaged] => true,
            _ if a.has_flag(REDUCED) || b.has_flag(REDUCED) => {
                let is_comparable = !ranks.contains(&Rank::Approximate)
                    && a.metadata("encoding") == b.metadata("encoding");
                !is_comparable || original_size(a) == original_size(b)
            }
            // One may have had only its outer layer taken off.
            [Rank::Encoded, Rank::Encoded] => {
                a.metadata("encoding") != b.metadata("encoding") || data[0] == data[1]
            }
            // Without the key there is no telling.
            [Rank::Encoded, _] | [_, Rank::Encoded] => true,
            _ if data[0] == data[1] => true,
            _ => match data.map(|data| {
                serde_json::from_slice::<Value>(if data.is_empty() { b"null" } else { data })
            }) {
                [Ok(ours), Ok(theirs)] => {
                    is_alike(&ours, &theirs, ranks.contains(&Rank::Approximate))
                }
                [Err(_), Err(_)] => ranks.contains(&Rank::Approximate),
                _ => false,
            },
        };
        agree.then_some(())
    }
}

/// The further up, the nearer to what the server stored.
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
        match (payload.has_flag(DAMAGED), payload.has_flag(APPROXIMATE)) {
            (true, _) => Rank::Damaged,
            (_, true) => Rank::Approximate,
            _ if plain.iter().any(|plain| plain.as_bytes() == name) && !is_reference => Rank::Plain,
            _ => Rank::Encoded,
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
