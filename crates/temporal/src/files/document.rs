//! The shapes that events come wrapped in.

use std::fmt;

use rowcast_proto::wire::{self, Wire};
use rowcast_table::{DecodeError, Text};
use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::dialect;
use super::pieces::Piece;
use crate::api::json::{MessageSeed, Name, decode_base64};
use crate::api::{EVENT, same_words};
use crate::history::Events;

/// A history, or consecutive events of one.
#[derive(Default)]
pub(super) struct Fragment {
    pub(super) events: Events,
    /// The namespace, workflow id and run id, where the wrapping gives them.
    pub(super) ids: [Option<Text>; 3],
    pub(super) continuation: Continuation,
    /// Whether its events came newest first.
    is_descending: bool,
    /// Pages that were read before `events` and follow it in the history, the newest first.
    later: Vec<Vec<u8>>,
}

/// Whether more events of the run follow.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Continuation {
    #[default]
    None,
    Possible,
    Promised,
}

impl Fragment {
    pub(super) fn is_continued_by(&self, next: &Fragment) -> bool {
        let may_descend =
            |part: &Fragment| part.is_descending || part.events.first == part.events.last;
        let ascends = !self.is_descending && self.events.is_followed_by(&next.events);
        let descends =
            may_descend(self) && may_descend(next) && next.events.is_followed_by(&self.events);
        self.continuation != Continuation::None && self.ids == next.ids && (ascends || descends)
    }

    pub(super) fn join(&mut self, next: Fragment) {
        if next.events.first > self.events.first {
            self.events.bytes.extend_from_slice(&next.events.bytes);
            self.events.last = next.events.last;
        } else {
            self.later.push(std::mem::replace(&mut self.events.bytes, next.events.bytes));
            (self.events.first, self.is_descending) = (next.events.first, true);
        }
        self.continuation = next.continuation;
    }

    pub(super) fn into_history(mut self) -> Result<Vec<u8>, DecodeError> {
        self.events.bytes.extend(self.later.iter().rev().flatten());
        self.events.into_history()
    }
}

pub(super) fn parse(piece: &Piece) -> Result<Vec<Fragment>, DecodeError> {
    let history = match piece {
        Piece::Json(json, lines) => return parse_json(json, *lines),
        Piece::History(history) => history,
        Piece::Execution(item) => {
            wire::bytes_field(item, 1).ok_or(DecodeError::new("it holds no history"))?
        }
    };
    let mut fragment = Fragment::default();
    let Err(error) = fragment.events.extend(history) else { return Ok(vec![fragment]) };
    let event = |field| match field {
        Ok((1, Wire::Bytes(event))) => Events::one(event).ok(),
        _ => None,
    };
    let events: Option<Vec<Events>> = wire::fields(history).map(event).collect();
    events.and_then(|events| arrange(events).ok()).filter(|all| all.len() == 1).ok_or(error)
}

/// Makes histories of the events, or batches of events, of one document. Those of one history may
/// be in any order; several histories must all be oldest first, or all newest first.
fn arrange(mut parts: Vec<Events>) -> Result<Vec<Fragment>, DecodeError> {
    let is_start = |part: &Events| part.first == 1;
    let is_descending = parts.len() > 1
        && parts.windows(2).all(|pair| is_start(&pair[0]) || pair[1].is_followed_by(&pair[0]))
        && parts.first().is_some_and(|first| !is_start(first));
    if is_descending {
        parts.split_inclusive_mut(is_start).for_each(<[Events]>::reverse);
    } else if parts.iter().filter(|part| is_start(part)).count() == 1 {
        parts.sort_by_key(|part| part.first);
    }
    let mut fragments: Vec<Fragment> = Vec::new();
    for events in parts {
        match fragments.last_mut() {
            Some(last) if !is_start(&events) => last.events.append(events)?,
            _ => fragments.push(Fragment { events, is_descending, ..Fragment::default() }),
        }
    }
    Ok(fragments)
}

fn parse_json(json: &[u8], lines_before: usize) -> Result<Vec<Fragment>, DecodeError> {
    let json = str::from_utf8(json).map_err(|error| {
        let line =
            lines_before + 1 + memchr::memchr_iter(b'\n', &json[..error.valid_up_to()]).count();
        DecodeError::new(format!("at line {line}: it is not UTF-8 text"))
    })?;
    if dialect::is_of_cadence(json) {
        let message = "it is a history of Cadence, and only Temporal's can be read";
        return Err(DecodeError::new(message));
    }
    let read = |shape: Shape| {
        let mut found = Found::default();
        let seed = Seed { found: &mut found, shape, is_shorthand: false };
        let Err(error) = seed.deserialize(&mut serde_json::Deserializer::from_str(json)) else {
            return Ok(found);
        };
        let (line, column) = (lines_before + error.line(), error.column());
        let why = if error.is_eof() { "the JSON is cut short" } else { &dialect::reason(&error) };
        Err(DecodeError::new(format!("at line {line}, column {column}: {why}")))
    };
    let is_list = json.starts_with('[');
    let mut found = read(Shape::Wrapper)?;
    if found.has_bare_events {
        found = read(if is_list { Shape::Events } else { Shape::Event })?;
        found.continuation = Continuation::Possible;
    } else if is_list && found.continuation == Continuation::None {
        // Google's archive cuts such a list over several files, and says nothing of it.
        found.continuation = Continuation::Possible;
    }
    let Found { parts, ids, continuation, .. } = found;
    let mut fragments = arrange(parts)?;
    let last = fragments.last_mut().ok_or_else(|| {
        DecodeError::new(format!("at line {}: it is JSON, but has no events", lines_before + 1))
    })?;
    (last.ids, last.continuation) = (ids, continuation);
    Ok(fragments)
}

#[derive(Default)]
struct Found {
    /// Events, and batches of them.
    parts: Vec<Events>,
    ids: [Option<Text>; 3],
    continuation: Continuation,
    /// Whether what was read as a wrapper turned out to be an event.
    has_bare_events: bool,
    scratch: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Shape {
    /// A `History`, an object around some, or a list of those.
    Wrapper,
    Event,
    Events,
}

struct Seed<'a> {
    found: &'a mut Found,
    shape: Shape,
    is_shorthand: bool,
}

/// The header of an archive in S3.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Header {
    namespace: Option<String>,
    #[serde(alias = "workflow_id")]
    workflow_id: Option<String>,
    #[serde(alias = "run_id")]
    run_id: Option<String>,
    #[serde(alias = "is_last")]
    is_last: Option<bool>,
}

#[derive(Deserialize)]
struct Blob {
    data: String,
}

impl<'de> DeserializeSeed<'de> for Seed<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Seed<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.shape {
            Shape::Wrapper => "a history",
            Shape::Event => "an event",
            Shape::Events => "a list of events",
        })
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let Seed { found, shape, is_shorthand } = self;
        let shape = if shape == Shape::Events { Shape::Event } else { shape };
        while items.next_element_seed(Seed { found, shape, is_shorthand })?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        let Seed { found, shape, is_shorthand } = self;
        if shape != Shape::Wrapper {
            found.scratch.clear();
            MessageSeed { ty: EVENT, out: &mut found.scratch, is_shorthand }.visit_map(members)?;
            let event = Events::one(&found.scratch).and_then(dialect::standard);
            found.parts.push(event.map_err(A::Error::custom)?);
            return Ok(());
        }
        while let Some(Name(name)) = members.next_key()? {
            let is = |word: &str| same_words(&name, word);
            if is("events") {
                members.next_value_seed(Seed { found, shape: Shape::Events, is_shorthand })?;
            } else if is("history") {
                members.next_value_seed(Seed { found, shape, is_shorthand: true })?;
            } else if is("body") || is("items") {
                members.next_value_seed(Seed { found, shape, is_shorthand })?;
            } else if is("header") {
                let Header { namespace, workflow_id, run_id, is_last } = members.next_value()?;
                found.ids = [namespace, workflow_id, run_id]
                    .map(|id| id.as_deref().filter(|id| !id.is_empty()).map(Text::from));
                found.continuation =
                    if is_last == Some(true) { Continuation::None } else { Continuation::Promised };
            } else if is("raw_history") {
                for blob in members.next_value::<Option<Vec<Blob>>>()?.unwrap_or_default() {
                    let batch = decode_base64(blob.data.as_bytes());
                    let batch = batch.ok_or_else(|| A::Error::custom("`data` is not base64"))?;
                    let mut events = Events::default();
                    events.extend(&batch).map_err(A::Error::custom)?;
                    found.parts.push(events);
                }
            } else if is("next_page_token") {
                let token = members.next_value::<Option<String>>()?.unwrap_or_default();
                found.continuation =
                    if token.is_empty() { Continuation::None } else { Continuation::Promised };
            } else {
                found.has_bare_events |= is("event_id") && found.parts.is_empty();
                members.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}
