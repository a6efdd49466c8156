//! Finds payloads and failures wherever the descriptors put them, and rewrites them.

use std::fmt::Write;

use rowcast_proto::wire::Wire;

use super::{Member, Role, Shape, View, write};

/// Calls `found` with each payload and each failure in `view`, its path after `path`, and whether
/// it is a search attribute. A path reads like `failure.cause.encoded_attributes`, `input[0]` or
/// `memo["a b"]`; it leaves out wrappers, and the name of an event's attributes.
pub(crate) fn visit<'a>(
    view: View<'a>,
    path: &mut String,
    found: &mut impl FnMut(View<'a>, &str, bool),
) {
    within(view, path, false, found);
}

fn within<'a>(
    view: View<'a>,
    path: &mut String,
    is_search: bool,
    found: &mut impl FnMut(View<'a>, &str, bool),
) {
    if matches!(view.ty.role, Role::Payload | Role::Failure) {
        found(view, path, is_search);
    }
    let is_search = is_search || view.ty.role == Role::SearchAttributes;
    let (length, mut previous, mut position, mut has_attributes) = (path.len(), 0, 0, false);
    for member in view.members() {
        let (Member::Known(field, _), Some(mut inner)) = (member, member.message()) else {
            continue;
        };
        let is_silent = field.is_attributes() && !std::mem::replace(&mut has_attributes, true);
        if !inner.ty.has_payloads {
            continue;
        }
        position = if previous == field.number { position + 1 } else { 0 };
        previous = field.number;
        if !view.ty.role.is_wrapper() && !is_silent {
            path.extend([if length == 0 { "" } else { "." }, field.name]);
        }
        match field.shape {
            Shape::List => drop(write!(path, "[{position}]")),
            Shape::Map => {
                push_key(path, inner.bytes_at("key"));
                inner = inner.get("value").unwrap_or(View::empty());
            }
            Shape::Implicit | Shape::Optional => {}
        }
        within(inner, path, is_search, found);
        path.truncate(length);
    }
}

fn push_key(path: &mut String, key: &[u8]) {
    let is_plain = !key.is_empty()
        && key.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(byte));
    let _ = match (is_plain, str::from_utf8(key)) {
        (true, Ok(key)) => write!(path, ".{key}"),
        (false, Ok(key)) => write!(path, "[{}]", serde_json::Value::from(key)),
        (_, Err(_)) => write!(path, "[0x{}]", hex::encode(key)),
    };
}

pub(crate) trait Rewrite<'a> {
    /// Writes the fields that take the place of a payload's.
    fn payload(&mut self, payload: View<'a>, out: &mut Vec<u8>);

    /// What an unknown member becomes.
    fn unknown(&mut self, member: Member<'a>) -> Member<'a> {
        member
    }
}

pub(crate) fn rewrite<'a>(view: View<'a>, out: &mut Vec<u8>, change: &mut impl Rewrite<'a>) {
    if view.ty.role == Role::Payload {
        return change.payload(view, out);
    }
    for member in view.members() {
        let member = if let Member::Known(..) = member { member } else { change.unknown(member) };
        match (member, member.message()) {
            (Member::Known(field, _), Some(inner)) => {
                write::nested(out, field.number, |out| rewrite(inner, out, change))
            }
            _ => write::member(out, member),
        }
    }
}

impl<'a> Member<'a> {
    /// The content of an unknown member, if that could hold a payload.
    pub(crate) fn opaque(self) -> Option<&'a [u8]> {
        match self {
            Member::Numbered(_, Wire::Bytes(bytes))
            | Member::Named(_, bytes @ [b'{' | b'[', ..]) => Some(bytes),
            _ => None,
        }
    }
}
