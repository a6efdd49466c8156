//! Whether rows that earlier schemas wrote mean the same under a new one.
//!
//! A row keeps the bytes of a removed field, so every earlier schema counts. Each has passed this
//! check, so a field is compared with the last that had its number.

use std::collections::BTreeSet;

use prost_reflect::{
    EnumDescriptor, EnumValueDescriptor, FieldDescriptor, Kind, MessageDescriptor, OneofDescriptor,
};

use super::Schema;

/// What each earlier schema had in one place, the latest first.
type History<T> = [Option<T>];
/// The messages that were compared, as they can contain themselves.
type Seen = BTreeSet<(Vec<Option<String>>, String)>;

/// Fails with what has changed that must not. `earlier` has the latest schema first.
pub(crate) fn check(earlier: &[Schema], new: &Schema) -> Result<(), String> {
    let Some(old) = earlier.first() else { return Ok(()) };
    if old.name() != new.name() {
        let (old, new) = (old.name(), new.name());
        return Err(format!("the store is `{old}`, not `{new}`; keep its name, or open another"));
    }
    let mut seen = Seen::new();
    for before in &old.tables {
        let name = before.name();
        let Some(after) = new.tables.iter().find(|table| table.prefix == before.prefix) else {
            return Err(format!(
                "`{name}` is gone, or has another id or prefix; declare it as before"
            ));
        };
        if !after.primary.has_entries_of(&before.primary) || after.sequence != before.sequence {
            return Err(format!(
                "the primary key of `{name}` has changed; keep it, and add an index or a new table"
            ));
        }
        // An indexer would leave the old table behind, with rows that look current.
        let sql_name = &before.definition.sql_name;
        if after.definition.sql_name != *sql_name {
            return Err(format!("the SQL table of `{name}` must stay `{sql_name}`; use `rename`"));
        }
        let message = |schema: &Schema| {
            Some(schema.tables.iter().find(|it| it.prefix == before.prefix)?.message.clone())
        };
        check_message(&earlier.iter().map(message).collect::<Vec<_>>(), &after.message, &mut seen)?;
    }
    Ok(())
}

fn project<T, U>(history: &History<T>, part: impl Fn(&T) -> Option<U>) -> Vec<Option<U>> {
    history.iter().map(|whole| whole.as_ref().and_then(&part)).collect()
}

/// The latest that a schema had, and whether it has been removed since.
fn last<T>(history: &History<T>) -> Option<(&T, bool)> {
    history.iter().enumerate().find_map(|(age, it)| Some((it.as_ref()?, age > 0)))
}

fn check_message(
    history: &History<MessageDescriptor>,
    new: &MessageDescriptor,
    seen: &mut Seen,
) -> Result<(), String> {
    let Some((old, _)) = last(history) else { return Ok(()) };
    let names = project(history, |it| Some(it.full_name().to_owned()));
    if !seen.insert((names, new.full_name().to_owned())) {
        return Ok(());
    }
    for before in old.fields() {
        if new.get_field_by_name(before.name()).is_some_and(|it| it.number() != before.number()) {
            let (name, number) = (before.full_name(), before.number());
            return Err(format!("`{name}` has another number; keep it at {number}"));
        }
    }
    for field in new.fields() {
        check_field(&project(history, |it| it.get_field(field.number())), &field, seen)?;
    }
    // Of two members of a oneof only one is read, so rows must never have held both.
    for oneof in new.oneofs() {
        for old in history.iter().flatten() {
            let members = oneof.fields().filter_map(|field| old.get_field(field.number()));
            let mut oneofs = members.map(|field| (oneof_of(&field), field));
            if let Some((first_oneof, first)) = oneofs.next()
                && let Some((_, other)) = oneofs.find(|(other, _)| *other != first_oneof)
            {
                return Err(format!(
                    "`{}` and `{}` were not in one oneof; keep them apart, and add new fields",
                    first.full_name(),
                    other.name()
                ));
            }
        }
    }
    Ok(())
}

fn oneof_of(field: &FieldDescriptor) -> Option<OneofDescriptor> {
    field.containing_oneof().filter(|oneof| !oneof.is_synthetic())
}

fn check_field(
    history: &History<FieldDescriptor>,
    new: &FieldDescriptor,
    seen: &mut Seen,
) -> Result<(), String> {
    let Some((old, was_removed)) = last(history) else { return Ok(()) };
    let refuse = |problem: &str| {
        let name = new.full_name();
        if !was_removed {
            return Err(format!("`{name}` {problem}; keep it as it was, and add a new field"));
        }
        Err(format!(
            "`{name}` has the number of the removed field `{}`, which old rows can still hold, and \
             {problem}; give it a number that was never used",
            old.name()
        ))
    };
    if !has_type_of(old, new) {
        return refuse("has another type");
    }
    if was_removed && old.name() != new.name() {
        return refuse("has another name");
    }
    if oneof_of(old).is_some() != oneof_of(new).is_some() {
        return refuse("has moved into or out of a oneof");
    }
    // A patch keeps a field that it does not know beside the member that it sets.
    if was_removed && oneof_of(new).is_some_and(|oneof| oneof.fields().len() > 1) {
        return refuse("is in a oneof whose other members may have been set since");
    }
    // A row without the field means zero under one schema, and unset under the other.
    if old.supports_presence() != new.supports_presence() {
        return refuse("has gained or lost `optional`");
    }
    if old.field_descriptor_proto().default_value != new.field_descriptor_proto().default_value {
        return refuse("has another default");
    }
    match new.kind() {
        Kind::Message(new) => {
            check_message(&project(history, |it| it.kind().as_message().cloned()), &new, seen)
        }
        Kind::Enum(new) => check_enum(&project(history, |it| it.kind().as_enum().cloned()), &new)
            .or_else(|problem| refuse(&format!("has another type: {problem}"))),
        _ => Ok(()),
    }
}

fn has_type_of(old: &FieldDescriptor, new: &FieldDescriptor) -> bool {
    let shape = |field: &FieldDescriptor| {
        let kind = field.kind();
        // A Duration has the fields of a Timestamp.
        let well_known = kind.as_message().filter(|it| it.package_name() == "google.protobuf");
        let well_known = well_known.map(|it| it.full_name().to_owned());
        (field.is_list(), field.is_map(), std::mem::discriminant(&kind), well_known)
    };
    shape(old) == shape(new)
}

fn check_enum(history: &History<EnumDescriptor>, new: &EnumDescriptor) -> Result<(), String> {
    let Some((old, _)) = last(history) else { return Ok(()) };
    for before in old.values() {
        if new.get_value_by_name(before.name()).is_some_and(|it| it.number() != before.number()) {
            return Err(format!("`{}` was number {}", before.name(), before.number()));
        }
    }
    // An enum can be renamed, or its values can. Both at once make it another enum.
    let is_kept = |value: EnumValueDescriptor| new.get_value_by_name(value.name()).is_some();
    let mut shared = old.values().filter(|it| new.get_value(it.number()).is_some()).peekable();
    if old.full_name() != new.full_name() && !(shared.peek().is_some() && shared.all(is_kept)) {
        return Err(format!("`{}` lacks the values of `{}`", new.full_name(), old.full_name()));
    }
    for number in new.values().map(|value| value.number()) {
        if let Some((before, true)) = last(&project(history, |it| it.get_value(number)))
            && new.get_value_by_name(before.name()).is_none()
        {
            return Err(format!("{number} was the number of `{}`", before.name()));
        }
    }
    Ok(())
}
