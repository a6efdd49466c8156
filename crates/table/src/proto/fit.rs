//! How well bytes fit a message type, for guessing which type they are.

use super::read::Reader;
use super::types::{Kind, MessageId};
use crate::{Types, Value};
use rowcast_proto::wire::{self, Wire};

/// Bytes that a message type describes completely.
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
    /// Nothing if there is no such message, or `bytes` have anything that it does not describe.
    pub fn fit(&self, name: &str, bytes: &[u8]) -> Option<Fit> {
        let id = self.find(name)?;
        let (fields, evidence) = (&self.message(id).fields, self.evidence(id, bytes, 0)?);
        let (mut reader, mut present) = (Reader::new(self), Vec::new());
        let emit = |position: usize, value: Value, is_present: bool| {
            present.extend(is_present.then(|| (fields[position].name.clone(), value)))
        };
        reader.fields(id, bytes, emit).ok()?;
        reader.complete.then_some(Fit { declared: fields.len(), present, evidence })
    }

    /// A string must also be readable, which protobuf does not ask.
    fn evidence(&self, id: MessageId, bytes: &[u8], depth: usize) -> Option<usize> {
        let fields = &self.message(id).fields;
        wire::fields(bytes).try_fold(0, |total, field| {
            let (number, value) = field.ok()?;
            let more = match (&fields.iter().find(|field| field.number == number)?.kind, value) {
                (Kind::Message(inner), Wire::Bytes(bytes)) if depth < 16 => {
                    1 + self.evidence(*inner, bytes, depth + 1)?
                }
                (Kind::Text, Wire::Bytes(bytes)) => {
                    let is_readable =
                        |text: &str| !text.contains(|c: char| c.is_control() && !c.is_whitespace());
                    str::from_utf8(bytes).is_ok_and(is_readable).then_some(1)?
                }
                (Kind::Scaled(_) | Kind::Decimal | Kind::Formatted(_), _) => 2,
                _ => 0,
            };
            Some(total + more)
        })
    }
}
