//! The messages that carry values. Their fields are Temporal's, number for number.

use std::collections::BTreeMap;
use std::ops::Range;

use prost::Message;
use rowcast_proto::wire::{self, Wire};

use crate::{Error, encoding};

/// Real payloads have a handful. An empty field is 2 bytes on the wire and many more in memory, so
/// counts are checked before anything is built.
pub(crate) const MAX_FIELDS: usize = 1000;
const MAX_PAYLOADS: usize = 100_000;

pub(crate) const MESSAGE_TYPE: &str = "messageType";
pub(crate) const SEARCH_TYPE: &str = "type";
pub(crate) const KEY_ID: &str = "encryption-key-id";
pub(crate) const PAYLOADS_TYPE: &str = "temporal.api.common.v1.Payloads";

/// Bytes, and the metadata that says how to read them.
///
/// `Debug` shows the encoding and the sizes only: data and key ids can both be secrets.
#[derive(Clone, PartialEq, Eq, Message)]
#[prost(skip_debug)]
pub struct Payload {
    /// `encoding`, and whatever else that encoding needs.
    #[prost(btree_map = "string, bytes", tag = "1")]
    pub metadata: BTreeMap<String, Vec<u8>>,
    /// The bytes.
    #[prost(bytes = "vec", tag = "2")]
    pub data: Vec<u8>,
    /// The objects in external storage that `data` refers to.
    #[prost(message, repeated, tag = "3")]
    pub external_payloads: Vec<ExternalPayloadDetails>,
}

/// What is known of a payload in external storage.
#[derive(Clone, Copy, PartialEq, Eq, Message)]
pub struct ExternalPayloadDetails {
    /// Its serialized size.
    #[prost(int64, tag = "1")]
    pub size_bytes: i64,
}

/// One [`Payload`] per argument, each with its own metadata.
#[derive(Clone, PartialEq, Eq, Message)]
#[non_exhaustive]
pub struct Payloads {
    /// The arguments, by position.
    #[prost(message, repeated, tag = "1")]
    pub payloads: Vec<Payload>,
}

impl Payload {
    /// A payload of `data` in `encoding`.
    pub fn new(encoding: &str, data: impl Into<Vec<u8>>) -> Payload {
        Payload { data: data.into(), ..Payload::default() }.with("encoding", encoding)
    }

    /// Sets one item of metadata.
    #[must_use]
    pub fn with(mut self, key: &str, value: impl Into<Vec<u8>>) -> Payload {
        self.metadata.insert(key.to_owned(), value.into());
        self
    }

    /// An item of metadata, if it is text.
    pub fn text(&self, key: &str) -> Option<&str> {
        str::from_utf8(self.metadata.get(key)?).ok()
    }

    /// The outermost encoding, in today's spelling: `json` reads as `json/plain`.
    pub fn encoding(&self) -> Option<&str> {
        self.text("encoding").map(encoding::current)
    }

    /// The argument's name. It is for people: decoding goes by position.
    pub fn name(&self) -> Option<&str> {
        self.text("name")
    }

    /// The full name of the protobuf message that it holds.
    pub fn message_type(&self) -> Option<&str> {
        self.text(MESSAGE_TYPE)
    }

    /// Reads the wire form.
    ///
    /// # Errors
    /// If the bytes are not a payload, or it has more than 1,000 fields.
    pub fn from_bytes(bytes: &[u8]) -> Result<Payload, Error> {
        let (payload, data) = Payload::parse(bytes)?;
        Ok(match data {
            Some(data) => Payload { data: bytes[data].to_vec(), ..payload },
            None => payload,
        })
    }

    /// Like [`Payload::from_bytes`], but the buffer becomes the data, which may be 64 MiB.
    pub(crate) fn from_vec(mut bytes: Vec<u8>) -> Result<Payload, Error> {
        let (payload, data) = Payload::parse(&bytes)?;
        let Some(data) = data else { return Ok(payload) };
        bytes.truncate(data.end);
        bytes.drain(..data.start);
        Ok(Payload { data: bytes, ..payload })
    }

    /// With a range, the payload still lacks its data, which is that range of `bytes`.
    fn parse(bytes: &[u8]) -> Result<(Payload, Option<Range<usize>>), Error> {
        if wire::fields(bytes).nth(MAX_FIELDS).is_some() {
            return Err(too_many(MAX_FIELDS, "fields in one payload"));
        }
        Payload::parse_usual(bytes)
            .or_else(|| Some((Payload::decode(bytes).ok()?, None)))
            .ok_or_else(|| Error::malformed("the bytes are not a serialized Payload"))
    }

    /// The fast path, for just metadata and data as the SDKs write them. Prost would copy each twice.
    fn parse_usual(bytes: &[u8]) -> Option<(Payload, Option<Range<usize>>)> {
        let (mut payload, mut range) = (Payload::default(), None);
        for field in wire::fields(bytes) {
            match field.ok()? {
                (1, Wire::Bytes(mut entry)) => {
                    let (1, Wire::Bytes(key)) = wire::take_field(&mut entry)? else { return None };
                    let (2, Wire::Bytes(value)) = wire::take_field(&mut entry)? else {
                        return None;
                    };
                    if !entry.is_empty() {
                        return None;
                    }
                    payload.metadata.insert(str::from_utf8(key).ok()?.to_owned(), value.to_vec());
                }
                (2, Wire::Bytes(data)) => {
                    let start = data.as_ptr().addr() - bytes.as_ptr().addr();
                    range = Some(start..start + data.len());
                }
                _ => return None,
            }
        }
        Some((payload, range))
    }

    /// The wire form.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.encode_to_vec()
    }

    /// Whether it stands in for a payload that is kept elsewhere, in Temporal's or Datadog's form.
    pub fn is_external_reference(&self) -> bool {
        self.message_type() == Some("temporal.api.sdk.v1.ExternalStorageReference")
            || self.encoding() == Some("json/external-storage-reference")
            || self.metadata.contains_key("temporal.io/remote-codec")
    }

    /// Whether it is a search attribute, which the server must be able to read.
    pub(crate) fn is_search_attribute(&self) -> bool {
        const TYPES: [&str; 7] =
            ["Text", "Keyword", "Int", "Double", "Bool", "Datetime", "KeywordList"];
        self.text(SEARCH_TYPE).is_some_and(|ty| TYPES.contains(&ty))
            && self.encoding() == Some(encoding::JSON)
    }

    /// Roughly the memory that it takes beyond its bytes.
    pub(crate) fn overhead(&self) -> usize {
        128 * (1 + self.metadata.len())
    }
}

impl std::fmt::Debug for Payload {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut fields = f.debug_struct("Payload");
        fields.field("encoding", &self.text("encoding")).field("metadata", &self.metadata.keys());
        fields.field("bytes", &self.data.len()).finish_non_exhaustive()
    }
}

impl Payloads {
    /// Reads the wire form.
    ///
    /// # Errors
    /// If the bytes are not a list of payloads, or it has more than 100,000.
    pub fn from_bytes(bytes: &[u8]) -> Result<Payloads, Error> {
        let mut list = Collector::default();
        for field in wire::fields(bytes) {
            match field {
                Ok((1, Wire::Bytes(payload))) => list.push(Payload::from_bytes(payload)?)?,
                Ok((2..=wire::MAX_FIELD_NUMBER, _)) => {}
                _ => return Err(Error::malformed("the bytes are not a serialized Payloads")),
            }
        }
        Ok(list.payloads.into())
    }

    /// The wire form.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.encode_to_vec()
    }
}

impl prost::Name for Payloads {
    const NAME: &str = "Payloads";
    const PACKAGE: &str = "temporal.api.common.v1";
}

impl From<Vec<Payload>> for Payloads {
    fn from(payloads: Vec<Payload>) -> Payloads {
        Payloads { payloads }
    }
}

impl FromIterator<Payload> for Payloads {
    fn from_iter<I: IntoIterator<Item = Payload>>(payloads: I) -> Payloads {
        Vec::from_iter(payloads).into()
    }
}

/// Builds a list out of input that is not trusted.
#[derive(Default)]
pub(crate) struct Collector {
    pub(crate) payloads: Vec<Payload>,
    metadata_items: usize,
}

impl Collector {
    pub(crate) fn push(&mut self, payload: Payload) -> Result<(), Error> {
        self.metadata_items += payload.metadata.len();
        if self.payloads.len() == MAX_PAYLOADS {
            return Err(too_many(MAX_PAYLOADS, "payloads in one list"));
        } else if self.metadata_items > 4 * MAX_PAYLOADS {
            return Err(too_many(4 * MAX_PAYLOADS, "items of metadata in one list"));
        }
        self.payloads.push(payload);
        Ok(())
    }
}

pub(crate) fn too_many(limit: usize, what: &str) -> Error {
    Error::too_large(format!("there are more than {limit} {what}"))
}

/// A protobuf message as Temporal's server stores it, with its encoding in a field.
#[derive(Clone, PartialEq, Eq, Message)]
pub struct DataBlob {
    /// A [`BlobEncoding`].
    #[prost(enumeration = "BlobEncoding", tag = "1")]
    pub encoding_type: i32,
    /// The message.
    #[prost(bytes = "vec", tag = "2")]
    pub data: Vec<u8>,
}

/// How a [`DataBlob`] is encoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
#[repr(i32)]
#[non_exhaustive]
pub enum BlobEncoding {
    /// Not stated. Its payload is plain bytes.
    Unspecified = 0,
    /// Binary protobuf.
    Proto3 = 1,
    /// Protobuf as JSON.
    Json = 2,
}

impl TryFrom<DataBlob> for Payload {
    type Error = Error;

    fn try_from(blob: DataBlob) -> Result<Payload, Error> {
        let encoding = match BlobEncoding::try_from(blob.encoding_type) {
            Ok(BlobEncoding::Unspecified) => encoding::BYTES,
            Ok(BlobEncoding::Proto3) => encoding::PROTOBUF,
            Ok(BlobEncoding::Json) => encoding::PROTOBUF_JSON,
            Err(_) => {
                let problem = format!("a DataBlob has the unknown encoding {}", blob.encoding_type);
                return Err(Error::unsupported(problem));
            }
        };
        Ok(Payload::new(encoding, blob.data))
    }
}

impl TryFrom<Payload> for DataBlob {
    type Error = Error;

    /// A blob has no layers, so the payload must have been decoded.
    fn try_from(payload: Payload) -> Result<DataBlob, Error> {
        let encoding = match payload.encoding() {
            Some(encoding::BYTES) => BlobEncoding::Unspecified,
            Some(encoding::PROTOBUF) => BlobEncoding::Proto3,
            Some(encoding::PROTOBUF_JSON | encoding::JSON) => BlobEncoding::Json,
            other => {
                let problem = format!("a DataBlob cannot have the encoding {other:?}");
                return Err(Error::unsupported(problem));
            }
        };
        Ok(DataBlob { encoding_type: encoding.into(), data: payload.data })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_form_reads_as_prost_reads_it_whatever_byte_is_changed() {
        let once = Payload::new("a/b", "data").with("k", "v").to_bytes();
        let twice = [once.clone(), Payload::new("c", "later").to_bytes()].concat();
        assert!(Payload::parse_usual(&twice).is_some());
        for (at, byte) in (0..twice.len()).flat_map(|at| (0..=255).map(move |byte| (at, byte))) {
            let mut bytes = twice.clone();
            bytes[at] = byte;
            for bytes in [&bytes[..], &bytes[..=at]] {
                assert_eq!(Payload::from_bytes(bytes).ok(), Payload::decode(bytes).ok());
            }
        }
    }
}
