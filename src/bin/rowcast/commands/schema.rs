//! `rowcast schema`.

use std::io::Write;

use rowcast_sql::Reader;
use rowcast_table::{ColumnType, TableInfo};

use crate::cli::SchemaFlags;
use rowcast::settings::Format;
use rowcast::{Error, Settings};

const PROTO_HEADER: &str = r#"syntax = "proto3";

package rowcast;

import "google/protobuf/struct.proto";
import "google/protobuf/timestamp.proto";"#;

pub(super) fn run(
    flags: &SchemaFlags,
    settings: &Settings,
    out: &mut dyn Write,
) -> Result<(), Error> {
    let mut reader = Reader::open(&settings.target()?)?;
    let (mut tables, mut views) = (reader.tables()?, reader.views()?);
    views.retain(|view, _| {
        flags.tables.is_empty() || flags.tables.iter().any(|name| view.eq_ignore_ascii_case(name))
    });
    let unread = reader.unread()?;
    if let Some((table, reason)) =
        flags.tables.iter().find_map(|name| unread.get_key_value(&name.to_ascii_lowercase()))
    {
        return Err(Error::settings(format!("table {table} was not read: {reason}")));
    }
    let is_named = |table: &TableInfo, name: &str| table.name().eq_ignore_ascii_case(name);
    if let Some(unknown) = flags.tables.iter().find(|name| {
        !tables.iter().any(|table| is_named(table, name))
            && !views.contains_key(&name.to_ascii_lowercase())
    }) {
        return Err(Error::settings(format!(
            "there is no table `{unknown}`; the tables are {}",
            tables.iter().map(TableInfo::name).collect::<Vec<_>>().join(", ")
        )));
    }
    tables.retain(|table| {
        flags.tables.is_empty() || flags.tables.iter().any(|name| is_named(table, name))
    });

    let parts: Vec<String> = if settings.format == Some(Format::Proto) {
        [PROTO_HEADER.to_owned()].into_iter().chain(tables.iter().map(message)).collect()
    } else {
        tables.iter().map(|table| reader.definition(table)).chain(views.into_values()).collect()
    };
    Ok(writeln!(out, "{}", parts.join("\n\n"))?)
}

/// A message for one row of `table`.
fn message(table: &TableInfo) -> String {
    let capitalised = |word: &str| {
        word.get(..1).map_or(String::new(), |first| first.to_ascii_uppercase() + &word[1..])
    };
    let key: Vec<&str> = table.key_columns().iter().map(|column| column.name.as_str()).collect();
    let name: String = table.name().split('_').map(capitalised).collect();
    let mut text = format!(
        "// A row of {}. Its key is {}.\nmessage {name} {{\n",
        table.name(),
        key.join(", ")
    );
    for (position, column) in table.columns().iter().enumerate() {
        let (ty, note) = match column.ty {
            ColumnType::Bool => ("bool", ""),
            ColumnType::Int32 => ("int32", ""),
            ColumnType::Int64 => ("int64", ""),
            ColumnType::Uint64 => ("uint64", ""),
            ColumnType::Float => ("double", ""),
            ColumnType::Decimal => ("string", " // An exact number."),
            ColumnType::Text => ("string", ""),
            ColumnType::Bytes => ("bytes", ""),
            ColumnType::Time => ("google.protobuf.Timestamp", ""),
            ColumnType::Json => ("google.protobuf.Value", ""),
        };
        let label = if position < key.len() || ty.contains('.') { "" } else { "optional " };
        text += &format!("  {label}{ty} {} = {};{note}\n", column.name, position + 1);
    }
    text + "}"
}
