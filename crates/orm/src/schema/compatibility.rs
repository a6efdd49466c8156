//! Whether rows that one schema wrote mean the same under another.

use std::collections::BTreeSet;

use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};

use super::Schema;

/// Fails with what has changed that must not.
pub(crate) fn check(old: &Schema, new: &Schema) -> Result<(), String> {
    if old.name() != new.name() {
        return Err(format!("the store is `{}`, not `{}`", old.name(), new.name()));
    }
    let mut seen = BTreeSet::new();
    for before in &old.tables {
        let name = before.name();
        let after = (new.tables.iter().find(|table| table.prefix == before.prefix))
            .ok_or_else(|| format!("`{name}` is gone, or has another id or prefix"))?;
        if !after.primary.has_entries_of(&before.primary) || after.sequence != before.sequence {
            return Err(format!("the primary key of `{name}` has changed"));
        }
        // An indexer would leave the old table behind, with rows that look current.
        let sql_name = &before.definition.sql_name;
        if after.definition.sql_name != *sql_name {
            return Err(format!("the SQL table of `{name}` must stay `{sql_name}`; use `rename`"));
        }
        check_fields(&before.message, &after.message, &mut seen)?;
    }
    Ok(())
}

fn check_fields(
    old: &MessageDescriptor,
    new: &MessageDescriptor,
    seen: &mut BTreeSet<(String, String)>,
) -> Result<(), String> {
    if !seen.insert((old.full_name().to_owned(), new.full_name().to_owned())) {
        return Ok(());
    }
    let shape = |field: &FieldDescriptor| {
        let oneof = field.containing_oneof().filter(|oneof| !oneof.is_synthetic());
        (field.is_list(), field.is_map(), oneof.is_some(), std::mem::discriminant(&field.kind()))
    };
    for before in old.fields() {
        let name = before.full_name();
        if new.get_field_by_name(before.name()).is_some_and(|it| it.number() != before.number()) {
            return Err(format!("`{name}` has another number"));
        }
        let Some(after) = new.get_field(before.number()) else { continue };
        let has_other_type = match (before.kind(), after.kind()) {
            _ if shape(&before) != shape(&after) => true,
            (Kind::Message(old), Kind::Message(new)) => {
                check_fields(&old, &new, seen)?;
                // A Duration has the fields of a Timestamp.
                let is_well_known = |it: &MessageDescriptor| it.package_name() == "google.protobuf";
                (is_well_known(&old) || is_well_known(&new)) && old.full_name() != new.full_name()
            }
            (Kind::Enum(old), Kind::Enum(new)) => old.values().any(|value| {
                new.get_value_by_name(value.name()).is_some_and(|it| it.number() != value.number())
            }),
            _ => false,
        };
        if has_other_type {
            return Err(format!("`{name}` has another type"));
        }
    }
    Ok(())
}
