//! The protobuf wire format, written.

pub use rowcast_proto::wire::put_field as field;
use rowcast_proto::wire::{Wire, put_varint};

use crate::Member;
use crate::marks::UNKNOWN_MEMBER;

/// Appends one of the [`marks`](crate::marks) that have no content.
pub fn mark(out: &mut Vec<u8>, number: u32) {
    field(out, number, Wire::Varint(1));
}

/// Appends a string, bytes or a serialized message.
#[inline]
pub fn bytes(out: &mut Vec<u8>, number: u32, bytes: &[u8]) {
    field(out, number, Wire::Bytes(bytes));
}

/// Appends a field that holds whatever `content` writes.
pub fn nested<T>(out: &mut Vec<u8>, number: u32, content: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    // Most lengths take the one byte that this leaves.
    bytes(out, number, &[]);
    let start = out.len();
    let result = content(out);
    match out.len() - start {
        length @ ..0x80 => out[start - 1] = length as u8,
        length => {
            out[start - 1] = length as u8 | 0x80;
            put_varint(out, length as u64 >> 7);
            let added = out.len() - start - length;
            out[start..].rotate_right(added);
        }
    }
    result
}

/// Appends a member as it was read.
pub fn member(out: &mut Vec<u8>, member: Member<'_>) {
    match member {
        Member::Known(known, value) => field(out, known.number, value),
        Member::Numbered(number, value) => field(out, number, value),
        Member::Named(name, json) => unknown_member(out, name, json),
    }
}

pub(crate) fn unknown_member(out: &mut Vec<u8>, name: &[u8], json: &[u8]) {
    nested(out, UNKNOWN_MEMBER, |out| {
        bytes(out, 1, name);
        bytes(out, 2, json);
    });
}
