//! Temporal's messages, walked by their descriptors.
//!
//! Whatever form a history comes in, it becomes one *canonical* protobuf serialization, in which
//! equal messages have equal bytes. What protobuf has no place for goes into the private fields
//! below, which other readers skip. They are part of the stored format.

mod canonical;
mod json;
mod json_payload;
mod view;
mod walk;
pub(crate) mod write;

pub(crate) use canonical::canonical;
pub(crate) use json::{MessageSeed, Name};
pub(crate) use json_payload::decode_base64;
pub(crate) use view::{Member, View};
pub(crate) use walk::{Rewrite, rewrite, visit};

/// In any message: a JSON member that the descriptors lack, as its name (1) and its text (2).
pub(crate) const UNKNOWN_MEMBER: u32 = 500_001;
/// In a payload: its data is only what the settings keep, and this describes the original.
pub(crate) const REDUCED: u32 = 500_002;
/// In a payload: its data was rebuilt from a readable form, and may have lost digits. In an
/// event: it was rebuilt from a form that has only whole seconds, and not every field.
pub(crate) const APPROXIMATE: u32 = 500_003;
/// In a payload: it could not be parsed, and its data is what stood in its place.
pub(crate) const DAMAGED: u32 = 500_004;

/// Stands in for free text that the settings do not keep, such as a failure's message.
pub(crate) const LEFT_OUT_TEXT: &[u8] = b"(left out by rowcast)";

pub(crate) struct Message {
    pub(crate) role: Role,
    /// Whether a payload can occur in it, at any depth.
    pub(crate) has_payloads: bool,
    /// In order of their numbers.
    pub(crate) fields: &'static [Field],
}

/// Messages that stand for more than their fields.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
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

pub(crate) struct Field {
    pub(crate) name: &'static str,
    pub(crate) json_name: &'static str,
    pub(crate) number: u32,
    pub(crate) kind: Kind,
    pub(crate) shape: Shape,
}

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Bool,
    Int,
    #[allow(dead_code, reason = "whether it occurs depends on the API's version")]
    Uint,
    Float,
    Double,
    Text,
    Bytes,
    Enum(&'static Enum),
    Message(&'static Message),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shape {
    /// Zero is the same as absent.
    Implicit,
    Optional,
    List,
    /// A list of entries, each of a text key (1) and a value (2).
    Map,
}

pub(crate) struct Enum {
    /// Such as `EVENT_TYPE_`.
    pub(crate) prefix: &'static str,
    /// Without the prefix.
    pub(crate) values: &'static [(i32, &'static str)],
}

include!(concat!(env!("OUT_DIR"), "/api.rs"));

impl Role {
    /// Whether it has one field, which paths and JSON show in its place.
    pub(crate) fn is_wrapper(self) -> bool {
        matches!(self, Role::Payloads | Role::PayloadMap | Role::SearchAttributes)
    }
}

impl Message {
    #[inline]
    pub(crate) fn by_number(&self, number: u32) -> Option<&'static Field> {
        let fields = self.fields;
        // Most messages leave no number out.
        let unbroken =
            fields.get((number as usize).wrapping_sub(1)).filter(|it| it.number == number);
        unbroken.or_else(|| fields.get(fields.binary_search_by_key(&number, |it| it.number).ok()?))
    }

    #[inline]
    pub(crate) fn by_name(&self, name: &str) -> Option<&'static Field> {
        self.fields.iter().find(|field| same_name(field.name, name))
    }

    /// Takes `eventId`, `event_id` or `EventID`.
    fn by_any_name(&self, name: &str) -> Option<&'static Field> {
        let exact = self.fields.iter().find(|field| same_name(field.json_name, name));
        exact.or_else(|| self.fields.iter().find(|field| same_words(field.name, name)))
    }
}

impl Field {
    /// Whether it is one of an event's `..._event_attributes`.
    #[inline]
    pub(crate) fn is_attributes(&self) -> bool {
        self.name.ends_with("_event_attributes")
    }
}

impl Enum {
    pub(crate) fn name(&self, number: i32) -> Option<&'static str> {
        let has_number = |value: &&(i32, &str)| value.0 == number;
        let unbroken = self.values.get(number as usize).filter(has_number);
        unbroken.or_else(|| self.values.iter().find(has_number)).map(|value| value.1)
    }

    /// Takes `EVENT_TYPE_TIMER_FIRED`, `TIMER_FIRED` or `TimerFired`.
    fn number(&self, name: &str) -> Option<i32> {
        let short = name.strip_prefix(self.prefix).unwrap_or(name);
        let exact = self.values.iter().find(|value| value.1 == short);
        let loose = |value: &&(i32, &str)| {
            same_words(value.1, short)
                || letters(self.prefix).chain(letters(value.1)).eq(letters(name))
        };
        exact.or_else(|| self.values.iter().find(loose)).map(|value| value.0)
    }

    /// A name that the descriptors lack, spelt as the others are.
    fn respell(&self, name: &str) -> String {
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

pub(crate) fn same_words(a: &str, b: &str) -> bool {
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
