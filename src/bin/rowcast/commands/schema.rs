//! `rowcast schema`.

use std::io::Write;

use rowcast::settings::Format;
use rowcast::{Error, Settings};
use rowcast_sql::Reader;
use rowcast_table::{ColumnType, TableInfo};

use crate::cli::SchemaFlags;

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
    let unread = reader.unread()?;
    let names: Vec<String> = flags.tables.iter().map(|name| name.to_ascii_lowercase()).collect();
    if let Some((table, reason)) = names.iter().find_map(|name| unread.get_key_value(name)) {
        return Err(Error::settings(format!("table {table} was not read: {reason}")));
    }
    let known: Vec<&str> = tables.iter().map(TableInfo::name).collect();
    for (name, given) in names.iter().zip(&flags.tables) {
        if !known.iter().any(|it| it.eq_ignore_ascii_case(name)) && !views.contains_key(name) {
            let message =
                format!("there is no table `{given}`; the tables are {}", known.join(", "));
            return Err(Error::settings(message));
        }
    }
    if !names.is_empty() {
        tables.retain(|table| names.contains(&table.name().to_ascii_lowercase()));
        views.retain(|view, _| names.contains(&view.to_ascii_lowercase()));
    }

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
    let mut text = format!("// A row of {}. Its key is {}.\n", table.name(), key.join(", "));
    text += &format!("message {name} {{\n");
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
