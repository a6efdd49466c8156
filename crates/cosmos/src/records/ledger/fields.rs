//! Protobuf fields, read as the chain reads them. A sender may give any field more than once.

use rowcast_proto::wire::{self, Wire};

/// The values of a repeated field of messages or bytes, or the pieces of a single message.
pub(super) fn repeated(message: &[u8], wanted: u32) -> impl Iterator<Item = &[u8]> {
    wire::fields(message).filter_map(move |field| match field {
        Ok((number, Wire::Bytes(bytes))) if number == wanted => Some(bytes),
        _ => None,
    })
}

/// The values of the field `inner` of the message in `outer`, whose pieces are merged.
pub(super) fn nested(message: &[u8], outer: u32, inner: u32) -> impl Iterator<Item = &[u8]> {
    repeated(message, outer).flat_map(move |piece| repeated(piece, inner))
}

/// The value of a varint field. Where it repeats, the last counts.
pub(super) fn number(message: &[u8], wanted: u32) -> Option<u64> {
    wire::fields(message).fold(None, |last, field| match field {
        Ok((number, Wire::Varint(value))) if number == wanted => Some(value),
        _ => last,
    })
}
