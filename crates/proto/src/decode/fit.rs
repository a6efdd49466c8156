//! How well bytes fit a message type, for guessing which type they are.

use crate::types::{Kind, MessageId};
use crate::wire::{self, Wire};
use crate::{Types, Value};

/// Bytes that are exactly a message of some type.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Fit {
    /// The fields that the type has.
    pub declared: usize,
    /// The name and value of each that the bytes carry.
    pub present: Vec<(String, Value)>,
    /// How many of those, at any depth, say more than a number or plain bytes would.
    pub evidence: usize,
}

impl Types {
    /// How `bytes` fit the message `name`. `None` if there is no such message, or
    /// `bytes` are not [what it would be written as](Types::check_round_trip).
    pub fn fit(&self, name: &str, bytes: &[u8]) -> Option<Fit> {
        let id = self.find(name)?;
        self.check_round_trip(id, bytes).ok()?;
        let (fields, evidence) = (&self.message(id).fields, self.evidence(id, bytes, 0)?);
        let mut present = Vec::new();
        let read = self.read_fields(id, bytes, |position, value, is_present| {
            if is_present {
                present.push((fields[position].name.clone(), value));
            }
        });
        read.ok().map(|_| Fit { declared: fields.len(), present, evidence })
    }

    /// `None` also for a string that is not readable, which protobuf itself would allow.
    fn evidence(&self, id: MessageId, bytes: &[u8], depth: usize) -> Option<usize> {
        let fields = &self.message(id).fields;
        // A message in place of the text would most likely begin with a line feed.
        let is_readable = |text: &str| {
            !text.starts_with(char::is_control)
                && !text.contains(|c: char| c.is_control() && !c.is_whitespace())
        };
        let mut total = 0;
        for field in wire::fields(bytes) {
            let (number, value) = field.ok()?;
            total += match (&fields.iter().find(|field| field.number == number)?.kind, value) {
                (Kind::Message(inner), Wire::Bytes(bytes)) if depth < 16 => {
                    1 + self.evidence(*inner, bytes, depth + 1)?
                }
                (Kind::Text, Wire::Bytes(bytes))
                    if str::from_utf8(bytes).is_ok_and(is_readable) =>
                {
                    1
                }
                (Kind::Text, Wire::Bytes(_)) => return None,
                (Kind::Scaled(_) | Kind::Decimal | Kind::Formatted(_), _) => 2,
                _ => 0,
            };
        }
        Some(total)
    }
}
