//! Messages as JSON columns: protobuf's own field names, enums without their prefixes, numbers as
//! numbers, and each payload's value in its place.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rowcast_proto::wire::Wire;
use rowcast_table::{Json, JsonWriter};

use super::payloads::{Contents, LEFT_OUT, is_removal, unavailable, written};
use crate::api::marks::LEFT_OUT_TEXT;
use crate::api::{Kind, Member, Role, Shape, View};

/// A memo or search attributes, as upserts leave them.
#[derive(Default)]
pub(super) struct PayloadMap<'a>(BTreeMap<&'a [u8], View<'a>>);

impl<'a> PayloadMap<'a> {
    pub(super) fn of(map: Option<View<'a>>) -> PayloadMap<'a> {
        PayloadMap(map.into_iter().flat_map(entries).collect())
    }

    pub(super) fn upsert(&mut self, map: Option<View<'a>>) {
        for (key, payload) in map.into_iter().flat_map(entries) {
            if is_removal(payload) {
                self.0.remove(key);
            } else {
                self.0.insert(key, payload);
            }
        }
    }
}

fn entries<'a>(map: View<'a>) -> impl Iterator<Item = (&'a [u8], View<'a>)> {
    map.entries("fields").chain(map.entries("indexed_fields"))
}

impl Contents<'_> {
    /// An array of the arguments; nothing if there are some and none has a value.
    pub(super) fn arguments(&self, list: Option<View<'_>>) -> Option<Json> {
        let payloads = || list.into_iter().flat_map(View::payloads);
        if payloads().next().is_some() && payloads().all(|payload| self.value(payload).is_err()) {
            return None;
        }
        Some(written(|json| json.array(|json| payloads().for_each(|it| self.message(it, json)))))
    }

    /// The one value that a result nearly always is.
    pub(super) fn result(&self, list: Option<View<'_>>) -> Option<Json> {
        let mut payloads = list?.payloads();
        match (payloads.next()?, payloads.next()) {
            (only, None) => self.value(only).ok().cloned(),
            _ => self.arguments(list),
        }
    }

    pub(super) fn map(&self, map: &PayloadMap<'_>) -> Json {
        let members = |json: &mut JsonWriter| {
            for (key, payload) in &map.0 {
                self.message(*payload, json.key(key));
            }
        };
        written(|json| json.object(members))
    }

    pub(super) fn message(&self, view: View<'_>, json: &mut JsonWriter) {
        let is_wrapper = view.ty.role.is_wrapper()
            && view.members().all(|member| matches!(member, Member::Known(..)));
        match (view.ty.role, view.ty.fields) {
            (Role::Payload, _) => match self.value(view) {
                Ok(value) => json.json(value),
                Err(why) => unavailable(why, json),
            },
            (Role::Timestamp, _) => {
                json.text(view.as_time().map(|time| time.to_string()).unwrap_or_default())
            }
            (Role::Duration, _) => json.text(duration(view.nanos())),
            (_, [only]) if is_wrapper => self.field(only.shape, &mut view.members(), json),
            _ => self.object(view.members(), json),
        }
    }

    pub(super) fn object<'m>(&self, all: impl Iterator<Item = Member<'m>>, json: &mut JsonWriter) {
        let number = |member: &Member<'_>| match *member {
            Member::Known(field, _) => Some(field.number),
            Member::Numbered(number, _) => Some(number),
            Member::Named(..) => None,
        };
        let mut members = all.peekable();
        json.object(|json| {
            while let Some(first) = members.next() {
                let is_same_field = |next: &Member<'_>| number(next) == number(&first);
                match first {
                    Member::Known(field, _) => json.key(field.name),
                    Member::Named(name, _) => json.key(name),
                    Member::Numbered(number, _) => json.key(format!("_{number}")),
                };
                let shape = match first {
                    Member::Known(field, _) => field.shape,
                    Member::Numbered(..) if members.peek().is_some_and(is_same_field) => {
                        Shape::List
                    }
                    _ => Shape::Optional,
                };
                if matches!(shape, Shape::List | Shape::Map) {
                    let rest = std::iter::from_fn(|| members.next_if(is_same_field));
                    self.field(shape, &mut [first].into_iter().chain(rest), json);
                } else {
                    self.item(first, json);
                }
            }
        });
    }

    fn field(&self, shape: Shape, items: &mut dyn Iterator<Item = Member>, json: &mut JsonWriter) {
        if shape != Shape::Map {
            return json.array(|json| items.for_each(|item| self.item(item, json)));
        }
        json.object(|json| {
            for entry in items.filter_map(Member::message) {
                json.key(entry.bytes_at("key"));
                let is_value =
                    |it: &Member<'_>| matches!(it, Member::Known(own, _) if own.number == 2);
                match entry.members().find(is_value) {
                    Some(value) => self.item(value, json),
                    None => json.text(""),
                }
            }
        });
    }

    pub(super) fn item(&self, member: Member<'_>, json: &mut JsonWriter) {
        if let Some(bytes) = member.opaque() {
            self.note_hidden(bytes);
        }
        let (kind, value) = match self.censor(member) {
            Member::Known(field, value) => (Some(field.kind), value),
            Member::Numbered(_, value) => (None, value),
            Member::Named(_, text) => {
                return match Json::parse(text) {
                    Ok(value) => json.json(&value),
                    Err(_) => json.text(text),
                };
            }
        };
        match (kind, value) {
            (Some(Kind::Message(ty)), Wire::Bytes(it)) => self.message(View::new(ty, it), json),
            (Some(Kind::Text), Wire::Bytes(LEFT_OUT_TEXT)) => unavailable(LEFT_OUT, json),
            (Some(Kind::Text), Wire::Bytes(bytes)) => json.text(bytes),
            (_, Wire::Bytes(bytes)) => json.text(STANDARD.encode(bytes)),
            (Some(Kind::Bool), Wire::Varint(flag)) => json.bool(flag != 0),
            (Some(Kind::Enum(names)), Wire::Varint(number)) => match names.name(number as i32) {
                Some(name) => json.text(name),
                None => json.integer((number as i32).into()),
            },
            (Some(Kind::Int), Wire::Varint(number)) => json.integer(number.cast_signed().into()),
            (Some(Kind::Float), Wire::Fixed32(bits)) => {
                json.float(f32::from_bits(bits).to_string().parse().unwrap_or(f64::NAN))
            }
            (Some(Kind::Double), Wire::Fixed64(bits)) => json.float(f64::from_bits(bits)),
            (_, Wire::Varint(number) | Wire::Fixed64(number)) => json.integer(number.into()),
            (_, Wire::Fixed32(number)) => json.integer(number.into()),
        }
    }
}

fn duration(nanos: i128) -> String {
    let (sign, nanos) = (if nanos < 0 { "-" } else { "" }, nanos.unsigned_abs());
    let number = format!("{sign}{}.{:09}", nanos / 1_000_000_000, nanos % 1_000_000_000);
    number.trim_end_matches('0').trim_end_matches('.').to_owned() + "s"
}
