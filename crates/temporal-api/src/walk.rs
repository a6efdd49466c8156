//! Finds payloads and failures wherever the descriptors put them, and rewrites them.

use std::fmt::Write;

use crate::{Member, Role, Shape, View, write};

/// Calls `found` with each payload and each failure in `view`, its path after `root`, and whether
/// it is a search attribute. A path reads like `failure.cause.encoded_attributes`, `input[0]` or
/// `memo["a b"]`; it leaves out wrappers, and the name of an event's attributes.
pub fn visit<'a>(view: View<'a>, root: &str, mut found: impl FnMut(View<'a>, &str, bool)) {
    within(view, &mut root.to_owned(), false, &mut found);
}

/// Calls `found` with each payload in `view`.
pub fn each_payload<'a>(view: View<'a>, mut found: impl FnMut(View<'a>)) {
    visit(view, "", |view, _, _| {
        if view.ty.role == Role::Payload {
            found(view);
        }
    });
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
        let Member::Known(field, _) = member else { continue };
        let Some(mut inner) = member.message() else { continue };
        let is_unnamed = field.is_attributes() && !std::mem::replace(&mut has_attributes, true);
        if !inner.ty.has_payloads {
            continue;
        }
        position = if previous == field.number { position + 1 } else { 0 };
        previous = field.number;
        if !view.ty.role.is_wrapper() && !is_unnamed {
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

/// Appends `view`, with the fields that `payload` writes in place of each payload's, and with each
/// unknown member as `unknown` leaves it.
pub fn rewrite<'a>(
    view: View<'a>,
    out: &mut Vec<u8>,
    payload: &mut impl FnMut(View<'a>, &mut Vec<u8>),
    unknown: impl Fn(Member<'a>) -> Member<'a> + Copy,
) {
    if view.ty.role == Role::Payload {
        return payload(view, out);
    }
    for member in view.members() {
        match (member, member.message()) {
            (Member::Known(field, _), Some(inner)) => {
                write::nested(out, field.number, |out| rewrite(inner, out, payload, unknown))
            }
            (Member::Known(..), None) => write::member(out, member),
            _ => write::member(out, unknown(member)),
        }
    }
}
