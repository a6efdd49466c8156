//! Text that an application or an operator writes outside any payload. It is a value like the others.

use rowcast_proto::wire::Wire;

use super::failures::PLACEHOLDER;
use crate::Values;
use crate::api::marks::LEFT_OUT_TEXT;
use crate::api::{Field, Kind, Member, Role, Shape, View, write};

/// A path of one of these names keeps the fields that have it.
pub(crate) const FIELDS: [&str; 9] = [
    "message",
    "stack_trace",
    "reason",
    "cause",
    "notes",
    "control",
    "nexus_header",
    "header",
    "url",
];

/// Writes `view` with only the free text that `values` keeps.
pub(super) fn reduce(view: View<'_>, values: &Values, out: &mut Vec<u8>) {
    for member in view.members() {
        match (member, member.message()) {
            (Member::Known(field, _), Some(entry)) if is_header(field, entry) => {
                let name = String::from_utf8_lossy(entry.bytes_at("key"));
                let is_kept = values.keeps(&[field.name, &name]);
                write::nested(out, field.number, |out| {
                    for part in entry.members() {
                        match part {
                            Member::Known(value, _) if value.name == "value" && !is_kept => {
                                write::bytes(out, value.number, LEFT_OUT_TEXT)
                            }
                            _ => write::member(out, part),
                        }
                    }
                });
            }
            (Member::Known(field, _), Some(inner)) if inner.ty.role != Role::Payload => {
                write::nested(out, field.number, |out| reduce(inner, values, out))
            }
            (Member::Known(field, Wire::Bytes(text)), None)
                if is_free_text(field, text) && !values.keeps(&[field.name]) =>
            {
                write::bytes(out, field.number, LEFT_OUT_TEXT)
            }
            _ => write::member(out, member),
        }
    }
}

fn is_free_text(field: &Field, text: &[u8]) -> bool {
    matches!(field.kind, Kind::Text)
        && FIELDS.contains(&field.name)
        && text != PLACEHOLDER.as_bytes()
}

/// Nexus operations and callbacks have headers of plain text, which often hold credentials.
fn is_header(field: &Field, entry: View<'_>) -> bool {
    field.shape == Shape::Map
        && FIELDS.contains(&field.name)
        && matches!(entry.ty.fields, [_, Field { kind: Kind::Text, .. }])
}
