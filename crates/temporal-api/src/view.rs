//! A canonical message, read in place.

use std::borrow::Cow;

use rowcast_proto::wire::{self, Wire};
use rowcast_proto::{Text, Timestamp};

use crate::marks::{LEFT_OUT_TEXT, UNKNOWN_MEMBER};
use crate::{EMPTY, Field, Kind, Message, Role};

/// A canonical message. Its getters take a path such as `activity_type.name`. What is absent, or is
/// not in this type of message, reads as empty.
#[derive(Clone, Copy)]
pub struct View<'a> {
    /// Its type.
    pub ty: &'static Message,
    /// Its canonical form.
    pub bytes: &'a [u8],
}

/// One field of a message; a list has one for each item.
#[derive(Clone, Copy)]
pub enum Member<'a> {
    /// One that the descriptors have.
    Known(&'static Field, Wire<'a>),
    /// From a binary history, or one of our private fields.
    Numbered(u32, Wire<'a>),
    /// From a JSON history: its name and its text.
    Named(&'a [u8], &'a [u8]),
}

impl<'a> Member<'a> {
    /// Its value, if that is a message.
    #[inline]
    pub fn message(self) -> Option<View<'a>> {
        match self {
            Member::Known(&Field { kind: Kind::Message(ty), .. }, Wire::Bytes(bytes)) => {
                Some(View { ty, bytes })
            }
            _ => None,
        }
    }

    /// The content of an unknown member, if that could hold a payload.
    #[inline]
    pub fn opaque(self) -> Option<&'a [u8]> {
        match self {
            Member::Numbered(_, Wire::Bytes(bytes))
            | Member::Named(_, bytes @ [b'{' | b'[', ..]) => Some(bytes),
            _ => None,
        }
    }
}

/// The members of a message that are still to come.
struct Members<'a>(View<'a>);

impl<'a> Iterator for Members<'a> {
    type Item = Member<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Member<'a>> {
        let (number, value) = wire::take_field(&mut self.0.bytes)?;
        Some(match (self.0.ty.by_number(number), value) {
            (Some(field), _) => Member::Known(field, value),
            (None, Wire::Bytes(member)) if number == UNKNOWN_MEMBER => {
                let part = |number: u32| wire::bytes_field(member, number).unwrap_or_default();
                Member::Named(part(1), part(2))
            }
            (None, _) => Member::Numbered(number, value),
        })
    }
}

impl<'a> View<'a> {
    /// Reads `bytes`, which came from [`canonical`](crate::canonical).
    #[inline]
    pub fn new(ty: &'static Message, bytes: &'a [u8]) -> View<'a> {
        View { ty, bytes }
    }

    /// A message with no fields.
    pub fn empty() -> View<'a> {
        View::new(EMPTY, &[])
    }

    /// Its fields, known or not, in order.
    #[inline]
    pub fn members(self) -> impl Iterator<Item = Member<'a>> {
        Members(self)
    }

    /// The values of the field with this number.
    #[inline]
    pub fn numbered(self, number: u32) -> impl Iterator<Item = Wire<'a>> {
        let mut rest = self.bytes;
        std::iter::from_fn(move || {
            loop {
                let (found, value) =
                    wire::take_field(&mut rest).filter(|field| field.0 <= number)?;
                if found == number {
                    return Some(value);
                }
            }
        })
    }

    /// Whether it has one of the [`marks`](crate::marks).
    pub fn has_mark(self, number: u32) -> bool {
        self.numbered(number).next().is_some()
    }

    /// The message that holds the last step of `path`, and that step's field.
    fn holder(self, path: &str) -> Option<(View<'a>, &'static Field)> {
        match path.bytes().position(|byte| byte == b'.') {
            Some(dot) => self.get(&path[..dot])?.holder(&path[dot + 1..]),
            None => Some((self, self.ty.by_name(path)?)),
        }
    }

    fn value(self, path: &str) -> Option<Wire<'a>> {
        let (holder, field) = self.holder(path)?;
        holder.numbered(field.number).next()
    }

    /// The messages of a list, or the entries of a map.
    pub fn list(self, path: &str) -> impl Iterator<Item = View<'a>> + use<'a> {
        self.holder(path).into_iter().flat_map(|(holder, field)| {
            let values = holder.numbered(field.number);
            values.filter_map(move |value| Member::Known(field, value).message())
        })
    }

    /// A message.
    pub fn get(self, path: &str) -> Option<View<'a>> {
        let (holder, field) = self.holder(path)?;
        Member::Known(field, holder.numbered(field.number).next()?).message()
    }

    /// The keys and values of a map of messages.
    pub fn entries(self, path: &str) -> impl Iterator<Item = (&'a [u8], View<'a>)> + use<'a> {
        self.list(path).filter_map(|entry| Some((entry.bytes_at("key"), entry.get("value")?)))
    }

    /// The payloads of a `Payloads`, or the one that this is.
    pub fn payloads(self) -> impl Iterator<Item = View<'a>> {
        self.list("payloads").chain((self.ty.role == Role::Payload).then_some(self))
    }

    /// The content of a string or bytes.
    pub fn bytes_at(self, path: &str) -> &'a [u8] {
        match self.value(path) {
            Some(Wire::Bytes(bytes)) => bytes,
            _ => &[],
        }
    }

    /// A string, unless it is empty or was left out.
    pub fn text(self, path: &str) -> Option<Text> {
        let text = self.bytes_at(path);
        (!text.is_empty() && text != LEFT_OUT_TEXT).then(|| Text::from_bytes(text))
    }

    /// An integer, or a bool as 0 or 1.
    pub fn int(self, path: &str) -> i64 {
        match self.value(path) {
            Some(Wire::Varint(number)) => number.cast_signed(),
            _ => 0,
        }
    }

    /// For numbers that count from 1.
    pub fn nonzero(self, path: &str) -> Option<i64> {
        Some(self.int(path)).filter(|&number| number != 0)
    }

    /// The name of an enum's value without its prefix, or failing that its number.
    pub fn variant(self, path: &str) -> Option<Cow<'static, str>> {
        let (holder, field) = self.holder(path)?;
        let Kind::Enum(names) = field.kind else { return None };
        if let Some(Wire::Varint(number)) = holder.numbered(field.number).next() {
            let name = names.name(number as i32).map(Cow::Borrowed);
            return name.or_else(|| Some((number as i32).to_string().into()));
        }
        holder.members().find_map(|member| match member {
            Member::Named(name, json) if name == field.name.as_bytes() => {
                serde_json::from_slice::<String>(json).ok().map(Cow::Owned)
            }
            _ => None,
        })
    }

    /// Of a `Timestamp` or a `Duration`.
    pub(crate) fn seconds_and_nanos(mut self) -> [i64; 2] {
        let mut parts = [0; 2];
        while let Some(field) = wire::take_field(&mut self.bytes) {
            if let (number @ 1..=2, Wire::Varint(part)) = field {
                parts[number as usize - 1] = part.cast_signed();
            }
        }
        parts
    }

    /// This `Timestamp` or `Duration` in nanoseconds.
    pub fn nanos(self) -> i128 {
        let [seconds, nanos] = self.seconds_and_nanos().map(i128::from);
        seconds * 1_000_000_000 + nanos
    }

    /// This `Timestamp`.
    pub fn as_time(self) -> Option<Timestamp> {
        let [seconds, nanos] = self.seconds_and_nanos();
        Timestamp::from_unix(seconds, nanos.try_into().ok()?).ok()
    }

    /// The same, unless it is the year 1, which Go writes for a time that is not set.
    pub fn as_set_time(self) -> Option<Timestamp> {
        self.as_time().filter(|time| time.to_unix() != (-62_135_596_800, 0))
    }

    /// A `Timestamp` that is set.
    pub fn time(self, path: &str) -> Option<Timestamp> {
        self.get(path)?.as_set_time()
    }

    /// An item of a payload's metadata.
    pub fn metadata(self, key: &str) -> Option<&'a [u8]> {
        let entry = self.list("metadata").find(|entry| entry.bytes_at("key") == key.as_bytes());
        entry.map(|entry| entry.bytes_at("value"))
    }
}
