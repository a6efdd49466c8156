//! Checks a serialized message against its descriptor, and brings it to the canonical form: fields
//! in order of their numbers, maps in order of their keys, lists unpacked, and no implicit zeros.

use rowcast_proto::wire::{self, Wire};
use rowcast_proto::{DecodeError, Timestamp};

use crate::marks::{DAMAGED, UNKNOWN_MEMBER};
use crate::{Field, Kind, Message, Role, Shape, View, write};

/// Deep enough for a failure's chain of causes, the only thing that nests far.
const MAX_DEPTH: usize = 120;

type Outcome = Result<(), DecodeError>;

/// Appends the canonical form of `bytes`, in which equal messages have equal bytes.
///
/// # Errors
/// If they are not a `ty`. A payload that is not well-formed is marked [`DAMAGED`] instead.
pub fn canonical(ty: &'static Message, bytes: &[u8], out: &mut Vec<u8>) -> Result<(), DecodeError> {
    Sorter { stack: Vec::with_capacity(32), depth: 0 }.message(ty, bytes, out)
}

struct Sorter<'a> {
    depth: usize,
    /// The fields of each message that is being written, the innermost last.
    stack: Vec<(u32, Wire<'a>)>,
}

impl<'a> Sorter<'a> {
    fn message(&mut self, ty: &'static Message, bytes: &'a [u8], out: &mut Vec<u8>) -> Outcome {
        if self.depth == MAX_DEPTH {
            return Err(DecodeError::new(format!("it nests more than {MAX_DEPTH} deep")));
        }
        let (base, start) = (self.stack.len(), out.len());
        self.depth += 1;
        let result = self.fields(ty, bytes, out);
        self.depth -= 1;
        self.stack.truncate(base);
        match (ty.role, result) {
            (Role::Payload, Err(_)) => {
                out.truncate(start);
                write::bytes(out, 2, bytes);
                write::mark(out, DAMAGED);
                Ok(())
            }
            (Role::Timestamp, Ok(())) => {
                let [seconds, nanos] = View::new(ty, &out[start..]).seconds_and_nanos();
                Timestamp::from_unix(seconds, nanos.try_into().unwrap_or(-1)).map(drop)
            }
            (_, result) => result,
        }
    }

    fn fields(&mut self, ty: &'static Message, bytes: &'a [u8], out: &mut Vec<u8>) -> Outcome {
        let base = self.stack.len();
        for field in wire::fields(bytes) {
            self.stack.push(field?);
        }
        let order = |&(number, value): &(u32, Wire<'a>)| {
            let is_map = || ty.by_number(number).is_some_and(|field| field.shape == Shape::Map);
            match value {
                Wire::Bytes(entry) if number == UNKNOWN_MEMBER || is_map() => {
                    (number, Some(wire::bytes_field(entry, 1).unwrap_or_default()))
                }
                _ => (number, None),
            }
        };
        if !self.stack[base..].is_sorted_by(|a, b| a.0 < b.0) {
            self.stack[base..].sort_by_key(order);
        }
        let end = self.stack.len();
        for at in base..end {
            let (number, value) = self.stack[at];
            let is_repeated = at + 1 < end
                && self.stack[at + 1].0 == number
                && order(&self.stack[at + 1]) == order(&self.stack[at]);
            match ty.by_number(number) {
                // Readers disagree on which of the two counts.
                Some(field) if is_repeated && field.shape != Shape::List => {
                    return Err(DecodeError::new(format!("`{}` is given twice", field.name)));
                }
                // A chain of causes would otherwise repeat that word in the message.
                Some(field) if field.name == "cause" => self.value(field, value, out)?,
                Some(field) => self.value(field, value, out).map_err(|it| it.within(field.name))?,
                None if is_repeated && number == UNKNOWN_MEMBER => {
                    return Err(DecodeError::new("an unknown member is given twice"));
                }
                None => write::field(out, number, value),
            }
        }
        Ok(())
    }

    fn value(&mut self, field: &Field, value: Wire<'a>, out: &mut Vec<u8>) -> Outcome {
        match (field.kind, value) {
            (Kind::Message(ty), Wire::Bytes(bytes)) => {
                return write::nested(out, field.number, |out| self.message(ty, bytes, out));
            }
            (Kind::Bool | Kind::Int | Kind::Uint | Kind::Enum(_), Wire::Bytes(mut packed))
                if field.shape == Shape::List =>
            {
                while !packed.is_empty() {
                    let item =
                        wire::take_varint(&mut packed).ok_or(DecodeError::new("cut short"))?;
                    write::field(out, field.number, Wire::Varint(item));
                }
            }
            (Kind::Bool | Kind::Int | Kind::Uint | Kind::Enum(_), Wire::Varint(_))
            | (Kind::Text | Kind::Bytes, Wire::Bytes(_))
            | (Kind::Float, Wire::Fixed32(_))
            | (Kind::Double, Wire::Fixed64(_)) => {
                let is_zero = matches!(
                    value,
                    Wire::Varint(0) | Wire::Bytes([]) | Wire::Fixed32(0) | Wire::Fixed64(0)
                );
                if !is_zero || field.shape != Shape::Implicit {
                    write::field(out, field.number, value);
                }
            }
            _ => return Err(DecodeError::new("it has the wrong wire type")),
        }
        Ok(())
    }
}
