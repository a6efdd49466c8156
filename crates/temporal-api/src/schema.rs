//! The descriptors of Temporal's messages, as static tables that `build.rs` writes.

#![allow(missing_docs, reason = "fields and variants have protobuf's own names")]

/// A type of message.
pub struct Message {
    pub role: Role,
    /// Whether a payload can occur in it, at any depth.
    pub has_payloads: bool,
    /// In order of their numbers.
    pub fields: &'static [Field],
}

/// Messages that stand for more than their fields.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Plain,
    Payload,
    Payloads,
    /// A memo or a header.
    PayloadMap,
    SearchAttributes,
    Failure,
    Timestamp,
    Duration,
}

/// A field of a [`Message`].
pub struct Field {
    pub name: &'static str,
    pub(crate) json_name: &'static str,
    pub number: u32,
    pub kind: Kind,
    pub shape: Shape,
}

/// The type of a field's values.
#[derive(Clone, Copy)]
pub enum Kind {
    Bool,
    Int,
    Uint,
    Float,
    Double,
    Text,
    Bytes,
    Enum(&'static Enum),
    Message(&'static Message),
}

/// How many values a field has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    /// Zero is the same as absent.
    Implicit,
    Optional,
    List,
    /// A list of entries, each of a text key (1) and a value (2).
    Map,
}

/// The names of an enum's values.
pub struct Enum {
    /// Such as `EVENT_TYPE_`.
    prefix: &'static str,
    /// Without the prefix.
    values: &'static [(i32, &'static str)],
}

include!(concat!(env!("OUT_DIR"), "/api.rs"));

impl Role {
    /// Whether it has one field, which paths and JSON show in its place.
    pub fn is_wrapper(self) -> bool {
        matches!(self, Role::Payloads | Role::PayloadMap | Role::SearchAttributes)
    }
}

impl Message {
    #[inline]
    pub fn by_number(&self, number: u32) -> Option<&'static Field> {
        let fields = self.fields;
        // Most messages leave no number out.
        let guess = fields.get((number as usize).wrapping_sub(1)).filter(|it| it.number == number);
        guess.or_else(|| fields.get(fields.binary_search_by_key(&number, |it| it.number).ok()?))
    }

    #[inline]
    pub fn by_name(&self, name: &str) -> Option<&'static Field> {
        self.fields.iter().find(|field| same_name(field.name, name))
    }

    /// Takes `eventId`, `event_id` or `EventID`.
    pub(crate) fn by_any_name(&self, name: &str) -> Option<&'static Field> {
        let exact = self.fields.iter().find(|field| same_name(field.json_name, name));
        exact.or_else(|| self.fields.iter().find(|field| same_words(field.name, name)))
    }
}

impl Field {
    /// Whether it is one of an event's `..._event_attributes`.
    #[inline]
    pub fn is_attributes(&self) -> bool {
        self.name.ends_with("_event_attributes")
    }
}

impl Enum {
    pub fn name(&self, number: i32) -> Option<&'static str> {
        let has_number = |value: &&(i32, &str)| value.0 == number;
        let guess = self.values.get(number as usize).filter(has_number);
        guess.or_else(|| self.values.iter().find(has_number)).map(|value| value.1)
    }

    /// Takes `EVENT_TYPE_TIMER_FIRED`, `TIMER_FIRED` or `TimerFired`.
    pub(crate) fn number(&self, name: &str) -> Option<i32> {
        let short = name.strip_prefix(self.prefix).unwrap_or(name);
        let exact = self.values.iter().find(|value| value.1 == short);
        let loose = |value: &&(i32, &str)| {
            same_words(value.1, short)
                || letters(self.prefix).chain(letters(value.1)).eq(letters(name))
        };
        exact.or_else(|| self.values.iter().find(loose)).map(|value| value.0)
    }

    /// A name that the descriptors lack, spelt as the others are.
    pub(crate) fn respell(&self, name: &str) -> String {
        let mut spelt = String::new();
        let mut follows_lower_case = false;
        for c in name.chars() {
            if c.is_ascii_uppercase() && follows_lower_case {
                spelt.push('_');
            }
            follows_lower_case = c.is_ascii_lowercase();
            spelt.push(c.to_ascii_uppercase());
        }
        spelt.strip_prefix(self.prefix).unwrap_or(&spelt).to_owned()
    }
}

/// Names are looked up for each cell of each row, and their first bytes spare most calls of `memcmp`.
#[inline]
fn same_name(a: &str, b: &str) -> bool {
    a.len() == b.len() && a.as_bytes().first() == b.as_bytes().first() && a == b
}

fn letters(name: &str) -> impl Iterator<Item = u8> {
    name.bytes().filter(|&byte| byte != b'_').map(|byte| byte.to_ascii_lowercase())
}

/// Whether two names differ only in case and underscores.
pub fn same_words(a: &str, b: &str) -> bool {
    letters(a).eq(letters(b))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A path leaves the attributes' own name out, so it would not tell two such fields apart.
    #[test]
    fn no_attribute_with_payloads_has_the_name_of_a_field_of_the_event() {
        let mut checked = 0;
        for attributes in EVENT.fields.iter().filter(|field| field.is_attributes()) {
            let Kind::Message(message) = attributes.kind else { panic!("{}", attributes.name) };
            for field in message.fields {
                if matches!(field.kind, Kind::Message(inner) if inner.has_payloads) {
                    assert!(EVENT.by_name(field.name).is_none() && field.name != "pending");
                    checked += 1;
                }
            }
        }
        assert!(checked > 50);
    }
}
