//! Messages as JSON columns: protobuf's own field names, enums without their prefixes, numbers as
//! numbers, and each payload's value in its place.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rowcast_table::wire::Wire;
use rowcast_table::{Json, JsonWriter, Text};

use super::payloads::{Contents, is_removal};
use crate::api::{Kind, Member, Role, Shape, View};

pub(super) fn written(write: impl FnOnce(&mut JsonWriter)) -> Json {
    let mut json = JsonWriter::new();
    write(&mut json);
    json.finish()
}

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
        let has_values =
            payloads().next().is_none() || payloads().any(|payload| self.value(payload).is_ok());
        has_values.then(|| {
            written(|json| {
                json.array(|json| payloads().for_each(|payload| self.message(payload, json)))
            })
        })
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
        written(|json| {
            json.object(|json| {
                map.0.iter().for_each(|(key, payload)| {
                    self.message(*payload, json.key(&Text::from_bytes(key)))
                })
            })
        })
    }

    pub(super) fn message(&self, view: View<'_>, json: &mut JsonWriter) {
        let is_wrapper = view.ty.role.is_wrapper()
            && view.members().all(|member| matches!(member, Member::Known(..)));
        match (view.ty.role, view.ty.fields) {
            (Role::Payload, _) => match self.value(view) {
                Ok(value) => json.json(value),
                Err(why) => json.object(|json| json.key(&"_unavailable".into()).text(&why.into())),
            },
            (Role::Timestamp, _) => json.text(
                &view.as_time().map(|time| time.to_string()).unwrap_or_default().as_str().into(),
            ),
            (Role::Duration, _) => json.text(&duration(view.nanos()).as_str().into()),
            (_, [only]) if is_wrapper => {
                self.field(only.shape, &view.members().collect::<Vec<_>>(), json)
            }
            _ => self.object(&view.members().collect::<Vec<_>>(), json),
        }
    }

    pub(super) fn object(&self, members: &[Member<'_>], json: &mut JsonWriter) {
        let is_same_field = |a: &Member<'_>, b: &Member<'_>| match (a, b) {
            (Member::Known(a, _), Member::Known(b, _)) => a.number == b.number,
            (Member::Numbered(a, _), Member::Numbered(b, _)) => a == b,
            _ => false,
        };
        json.object(|json| {
            for items in members.chunk_by(is_same_field) {
                let (name, shape): (Text, Shape) = match items {
                    [Member::Known(field, _), ..] => (field.name.into(), field.shape),
                    [Member::Numbered(number, _)] => {
                        (format!("_{number}").as_str().into(), Shape::Optional)
                    }
                    [Member::Numbered(number, _), ..] => {
                        (format!("_{number}").as_str().into(), Shape::List)
                    }
                    [Member::Named(name, _), ..] => (Text::from_bytes(name), Shape::Optional),
                    [] => continue,
                };
                self.field(shape, items, json.key(&name));
            }
        });
    }

    fn field(&self, shape: Shape, items: &[Member<'_>], json: &mut JsonWriter) {
        match shape {
            Shape::List => json.array(|json| items.iter().for_each(|item| self.item(*item, json))),
            Shape::Map => json.object(|json| {
                for entry in items.iter().filter_map(|item| item.message()) {
                    json.key(&Text::from_bytes(entry.bytes_at("key")));
                    match entry.members().find(
                        |member| matches!(member, Member::Known(field, _) if field.number == 2),
                    ) {
                        Some(value) => self.item(value, json),
                        None => json.text(&Text::default()),
                    }
                }
            }),
            Shape::Implicit | Shape::Optional => {
                items.iter().take(1).for_each(|item| self.item(*item, json))
            }
        }
    }

    pub(super) fn item(&self, member: Member<'_>, json: &mut JsonWriter) {
        member.opaque().inspect(|bytes| self.note_hidden(bytes));
        let (kind, value) = match self.censor(member) {
            Member::Known(field, value) => (Some(field.kind), value),
            Member::Numbered(_, value) => (None, value),
            Member::Named(_, text) => {
                return match Json::parse(text) {
                    Ok(value) => json.json(&value),
                    Err(_) => json.text(&Text::from_bytes(text)),
                };
            }
        };
        match (kind, value) {
            (Some(Kind::Message(ty)), Wire::Bytes(bytes)) => {
                self.message(View::new(ty, bytes), json)
            }
            (Some(Kind::Text), Wire::Bytes(bytes)) => json.text(&Text::from_bytes(bytes)),
            (_, Wire::Bytes(bytes)) => json.text(&STANDARD.encode(bytes).as_str().into()),
            (Some(Kind::Bool), Wire::Varint(flag)) => json.bool(flag != 0),
            (Some(Kind::Enum(names)), Wire::Varint(number)) => match names.name(number as i32) {
                Some(name) => json.text(&name.into()),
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
