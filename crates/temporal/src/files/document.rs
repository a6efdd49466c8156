//! The shapes that events come wrapped in.

use std::fmt;

use rowcast_table::{DecodeError, Text, wire};
use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::pieces::Piece;
use crate::api::{EVENT, MessageSeed, Name, decode_base64, same_words};
use crate::history::Events;

/// A history, or consecutive events of one.
#[derive(Default)]
pub(super) struct Fragment {
    pub(super) events: Events,
    /// The namespace, workflow id and run id, where the wrapping gives them.
    pub(super) ids: [Option<Text>; 3],
    pub(super) sequel: Sequel,
    pub(super) is_json: bool,
}

/// Whether more events of the run follow.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Sequel {
    #[default]
    None,
    Possible,
    Promised,
}

impl Fragment {
    pub(super) fn is_continued_by(&self, next: &Fragment) -> bool {
        self.sequel != Sequel::None
            && self.ids == next.ids
            && self.events.is_followed_by(&next.events)
    }

    pub(super) fn join(&mut self, next: Fragment) {
        self.events.bytes.extend_from_slice(&next.events.bytes);
        (self.events.last, self.sequel) = (next.events.last, next.sequel);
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
    fragment.events.extend(history)?;
    Ok(vec![fragment])
}

fn parse_json(json: &[u8], lines_before: usize) -> Result<Vec<Fragment>, DecodeError> {
    let json = str::from_utf8(json).map_err(|error| {
        let line = lines_before
            + 1
            + json[..error.valid_up_to()].iter().filter(|&&byte| byte == b'\n').count();
        DecodeError::new(format!("at line {line}: it is not UTF-8 text"))
    })?;
    let read = |shape: Shape| {
        let mut found = Found::default();
        let seed = Seed { found: &mut found, shape, is_shorthand: false };
        seed.deserialize(&mut serde_json::Deserializer::from_str(json)).map(|()| found).map_err(
            |error| {
                let text = error.to_string();
                let reason = if error.is_eof() {
                    "the JSON is cut short"
                } else {
                    text.rsplit_once(" at line ").map_or(&*text, |parts| parts.0)
                };
                DecodeError::new(format!(
                    "at line {}, column {}: {reason}",
                    lines_before + error.line(),
                    error.column()
                ))
            },
        )
    };
    let is_list = json.starts_with('[');
    let mut found = read(if is_list { Shape::Wrappers } else { Shape::Wrapper })?;
    if found.has_bare_events {
        found = read(if is_list { Shape::Events } else { Shape::Event })?;
        found.sequel = Sequel::Possible;
    } else if is_list && found.sequel == Sequel::None {
        // Google's archive cuts such a list over several files, and says nothing of it.
        found.sequel = Sequel::Possible;
    }
    let Found { mut fragments, ids, sequel, .. } = found;
    let last = fragments.last_mut().ok_or_else(|| {
        DecodeError::new(format!("at line {}: it is JSON, but has no events", lines_before + 1))
    })?;
    (last.ids, last.sequel) = (ids, sequel);
    Ok(fragments)
}

#[derive(Default)]
struct Found {
    fragments: Vec<Fragment>,
    ids: [Option<Text>; 3],
    sequel: Sequel,
    /// What was taken for a wrapper is an event.
    has_bare_events: bool,
    scratch: Vec<u8>,
}

impl Found {
    fn add(&mut self, events: Events) -> Result<(), DecodeError> {
        match self.fragments.last_mut().filter(|_| events.first != 1) {
            Some(last) => last.events.append(events)?,
            None => self.fragments.push(Fragment { events, is_json: true, ..Fragment::default() }),
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
enum Shape {
    /// A `History`, or an object around some.
    Wrapper,
    Wrappers,
    Event,
    Events,
}

struct Seed<'a> {
    found: &'a mut Found,
    shape: Shape,
    is_shorthand: bool,
}

/// Of an archive in S3.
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
            Shape::Wrapper | Shape::Wrappers => "a history",
            Shape::Event => "an event",
            Shape::Events => "a list of events",
        })
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let Seed { found, shape, is_shorthand } = self;
        let shape = if matches!(shape, Shape::Event | Shape::Events) {
            Shape::Event
        } else {
            Shape::Wrapper
        };
        while items.next_element_seed(Seed { found, shape, is_shorthand })?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        let Seed { found, shape, is_shorthand } = self;
        if matches!(shape, Shape::Event | Shape::Events) {
            found.scratch.clear();
            MessageSeed { ty: EVENT, out: &mut found.scratch, is_shorthand }.visit_map(members)?;
            return Events::one(&found.scratch)
                .and_then(|event| found.add(event))
                .map_err(A::Error::custom);
        }
        while let Some(Name(name)) = members.next_key()? {
            let is = |word: &str| same_words(&name, word);
            if is("events") {
                members.next_value_seed(Seed { found, shape: Shape::Events, is_shorthand })?;
            } else if is("history") {
                members.next_value_seed(Seed {
                    found,
                    shape: Shape::Wrapper,
                    is_shorthand: true,
                })?;
            } else if is("body") || is("items") {
                members.next_value_seed(Seed { found, shape: Shape::Wrappers, is_shorthand })?;
            } else if is("header") {
                let Header { namespace, workflow_id, run_id, is_last } = members.next_value()?;
                found.ids = [namespace, workflow_id, run_id]
                    .map(|id| id.as_deref().filter(|id| !id.is_empty()).map(Text::from));
                found.sequel = if is_last == Some(true) { Sequel::None } else { Sequel::Promised };
            } else if is("raw_history") {
                for Blob { data } in members.next_value::<Option<Vec<Blob>>>()?.unwrap_or_default()
                {
                    let mut events = Events::default();
                    let batch = decode_base64(data.as_bytes())
                        .ok_or(DecodeError::new("`data` is not base64"));
                    batch
                        .and_then(|batch| events.extend(&batch))
                        .and_then(|()| found.add(events))
                        .map_err(A::Error::custom)?;
                }
            } else if is("next_page_token") {
                let has_more =
                    members.next_value::<Option<String>>()?.is_some_and(|token| !token.is_empty());
                found.sequel = if has_more { Sequel::Promised } else { Sequel::None };
            } else {
                found.has_bare_events |= is("event_id") && found.fragments.is_empty();
                members.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}
