//! The protobuf wire format, written.

use rowcast_proto::wire::Wire;

use crate::Member;
use crate::marks::UNKNOWN_MEMBER;

#[inline]
fn encode_varint(mut number: u64, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

/// Appends a field.
#[inline]
pub fn field(out: &mut Vec<u8>, number: u32, value: Wire<'_>) {
    let tag = |out: &mut _, wire_type: u64| encode_varint(u64::from(number) << 3 | wire_type, out);
    match value {
        Wire::Varint(value) => {
            tag(out, 0);
            encode_varint(value, out);
        }
        Wire::Fixed64(value) => {
            tag(out, 1);
            out.extend_from_slice(&value.to_le_bytes());
        }
        Wire::Bytes(bytes) => {
            tag(out, 2);
            encode_varint(bytes.len() as u64, out);
            out.extend_from_slice(bytes);
        }
        Wire::Fixed32(value) => {
            tag(out, 5);
            out.extend_from_slice(&value.to_le_bytes());
        }
    }
}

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
            encode_varint(length as u64 >> 7, out);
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
