//! A run's history, and the ids that it gives away.

use std::borrow::Cow;
use std::fmt;

use rowcast_proto::wire::{self, Wire};
use rowcast_table::{DecodeError, Key, Text, Timestamp, Value};
use sha2::{Digest, Sha256};

use crate::api::{self, EVENT, HISTORY, Kind, Member, View, write};

/// The ids and a path must fit a primary key. Temporal's own limit is 1,000 bytes for an id.
const MAX_ID_BYTES: usize = 1700;

/// A namespace, a workflow id and a run id; or a namespace and a Schedule's id.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Id(Vec<Text>);

impl Id {
    pub(crate) fn new(parts: impl IntoIterator<Item = Text>) -> Result<Id, DecodeError> {
        let id = Id(parts.into_iter().collect());
        if id.0.iter().map(|part| part.as_str().len()).sum::<usize>() > MAX_ID_BYTES {
            return Err(DecodeError::new(format!("its ids take more than {MAX_ID_BYTES} bytes")));
        }
        Ok(id)
    }

    /// From the leading columns of a row.
    pub(crate) fn of_key(key: &[Value]) -> Id {
        let text = |part: &Value| if let Value::Text(it) = part { Some(it.clone()) } else { None };
        Id(key.iter().map_while(text).collect())
    }

    pub(crate) fn parts(&self) -> &[Text] {
        &self.0
    }

    /// One part as the server knows it, without the escapes of stored text.
    pub(crate) fn part(&self, position: usize) -> String {
        let bytes = self.0.get(position).map(Text::to_bytes).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    pub(crate) fn key(&self) -> Key {
        Key(self.0.iter().cloned().map(Value::Text).collect())
    }

    /// The key of its entry. Stored text has no NUL.
    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        self.0.iter().map(Text::as_str).collect::<Vec<_>>().join("\0").into()
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Result<Id, DecodeError> {
        Ok(Id(str::from_utf8(bytes)?.split('\0').map(Text::from_stored).collect()))
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0[..] {
            [namespace, workflow, run] => {
                write!(f, "run {run} of workflow `{workflow}` in namespace `{namespace}`")
            }
            [namespace, schedule] => write!(f, "Schedule `{schedule}` in namespace `{namespace}`"),
            parts => write!(f, "{parts:?}"),
        }
    }
}

/// An event, with the parts that are needed again and again.
#[derive(Clone, Copy)]
pub(crate) struct Event<'a> {
    pub(crate) view: View<'a>,
    pub(crate) id: i64,
    pub(crate) time: Option<Timestamp>,
    /// `None` if the descriptors lack it.
    kind: Option<&'static str>,
    pub(crate) attributes: Option<View<'a>>,
}

impl<'a> Event<'a> {
    fn new(view: View<'a>) -> Event<'a> {
        let mut event = Event { view, id: 0, time: None, kind: None, attributes: None };
        for member in view.members() {
            let Member::Known(field, value) = member else { continue };
            match (field.name, field.kind, value) {
                ("event_id", _, Wire::Varint(id)) => event.id = id.cast_signed(),
                ("event_time", ..) => event.time = member.message().and_then(View::as_set_time),
                ("event_type", Kind::Enum(names), Wire::Varint(number)) => {
                    event.kind = names.name(number as i32)
                }
                _ if field.is_attributes() => {
                    return Event { attributes: member.message(), ..event };
                }
                _ => {}
            }
        }
        event
    }

    /// Such as `TIMER_FIRED`.
    pub(crate) fn kind(self) -> Cow<'static, str> {
        let unknown = || self.view.variant("event_type").unwrap_or("UNSPECIFIED".into());
        self.kind.map_or_else(unknown, Cow::Borrowed)
    }

    pub(crate) fn attributes(self) -> View<'a> {
        self.attributes.unwrap_or(View::empty())
    }

    /// The run's status, if this event ends it.
    pub(crate) fn closing_status(self) -> Option<&'static str> {
        let statuses =
            ["COMPLETED", "FAILED", "TIMED_OUT", "CANCELED", "TERMINATED", "CONTINUED_AS_NEW"];
        let kind = self.kind();
        let ending = kind.strip_prefix("WORKFLOW_EXECUTION_")?;
        statuses.into_iter().find(|status| *status == ending)
    }

    pub(crate) fn is_reset(self) -> bool {
        self.kind() == "WORKFLOW_TASK_FAILED"
            && self.attributes().variant("cause").as_deref() == Some("RESET_WORKFLOW")
    }
}

/// The events of a canonical `History`.
pub(crate) fn events(history: &[u8]) -> impl Iterator<Item = Event<'_>> {
    View::new(HISTORY, history).list("events").map(Event::new)
}

pub(crate) fn event_count(history: &[u8]) -> usize {
    wire::fields(history).count()
}

/// Events with consecutive ids: a history, or a page of one.
#[derive(Default)]
pub(crate) struct Events {
    /// A canonical `History`.
    pub(crate) bytes: Vec<u8>,
    pub(crate) first: i64,
    pub(crate) last: i64,
}

impl Events {
    /// One serialized event.
    pub(crate) fn one(event: &[u8]) -> Result<Events, DecodeError> {
        let mut bytes = Vec::with_capacity(event.len() + 8);
        write::nested(&mut bytes, 1, |out| api::canonical(EVENT, event, out))?;
        let id = View::new(HISTORY, &bytes).get("events").map(|event| event.int("event_id"));
        match id {
            Some(id @ 1..) => Ok(Events { bytes, first: id, last: id }),
            _ => Err(DecodeError::new("it has no event id")),
        }
    }

    /// Adds the events of a serialized `History`.
    pub(crate) fn extend(&mut self, history: &[u8]) -> Result<(), DecodeError> {
        self.bytes.reserve(history.len());
        for field in wire::fields(history) {
            let event = match field {
                Ok((1, Wire::Bytes(event))) => Events::one(event),
                Ok(_) => Err(DecodeError::new("there is something other than an event")),
                Err(_) => Err(DecodeError::new("it is cut short or damaged")),
            };
            let event = event.map_err(|it| it.within(format_args!("after {} events", self.last)));
            self.append(event?)?;
        }
        Ok(())
    }

    pub(crate) fn is_followed_by(&self, more: &Events) -> bool {
        self.last == more.first - 1
    }

    pub(crate) fn append(&mut self, more: Events) -> Result<(), DecodeError> {
        if self.first == 0 {
            self.first = more.first;
        } else if !self.is_followed_by(&more) {
            let message = format!("event {} follows event {}", more.first, self.last);
            return Err(DecodeError::new(message));
        }
        self.last = more.last;
        self.bytes.extend_from_slice(&more.bytes);
        Ok(())
    }

    /// The bytes, if they begin where a history does.
    pub(crate) fn into_history(self) -> Result<Vec<u8>, DecodeError> {
        let first = events(&self.bytes).next().ok_or(DecodeError::new("it has no events"))?;
        if first.id != 1 {
            let message =
                format!("it begins at event {}, so it is only part of a history", first.id);
            return Err(DecodeError::new(message));
        } else if first.kind() != "WORKFLOW_EXECUTION_STARTED" {
            return Err(DecodeError::new("its first event does not start a workflow"));
        }
        Ok(self.bytes)
    }
}

/// A reset copies the first event with the old run's id in it, so the last reset names the run.
pub(crate) fn run_id(history: &[u8]) -> Option<Text> {
    // An event's type alone is quicker to read than the event.
    let could_be_reset = |event: &View<'_>| {
        event.variant("event_type").is_some_and(|kind| kind == "WORKFLOW_TASK_FAILED")
    };
    let failed_tasks = View::new(HISTORY, history).list("events").filter(could_be_reset);
    let resets = failed_tasks.map(Event::new).filter(|event| event.is_reset());
    let after_reset = resets.filter_map(|event| event.attributes().text("new_run_id")).last();
    after_reset.or_else(|| events(history).next()?.attributes().text("original_execution_run_id"))
}

/// Stands in for a missing id. It is made of what every form of a run, and every later copy, has.
pub(crate) fn made_up_id(history: &[u8]) -> Text {
    let mut seed = Vec::new();
    match events(history).next() {
        Some(first) if first.time.is_some() => {
            write::bytes(&mut seed, 1, first.view.bytes_at("event_time"));
            for path in ["workflow_type.name", "task_queue.name", "workflow_id", "identity"] {
                write::bytes(&mut seed, 1, first.attributes().bytes_at(path));
            }
        }
        _ => seed.extend_from_slice(history),
    }
    format!("unknown-{}", hex::encode(&Sha256::digest(seed)[..12])).as_str().into()
}
