//! How `verify` and `diff` show a row that differs.

use std::collections::BTreeMap;
use std::io::{self, Write};

use rowcast_table::{Row, TableInfo, Value};
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use crate::render::printable;

/// A value, in the form in which `rowcast sql` prints it.
struct Shown(Value);

impl Shown {
    fn text(&self) -> String {
        match &self.0 {
            Value::Null => "null".to_owned(),
            Value::Bool(flag) => flag.to_string(),
            Value::Int(number) => number.to_string(),
            Value::Uint(number) => number.to_string(),
            Value::Float(number) => format!("{number:?}"),
            Value::Decimal(number) => number.as_str().to_owned(),
            Value::Text(text) => text.as_str().to_owned(),
            Value::Bytes(bytes) => hex::encode(bytes),
            Value::Time(time) => time.to_string(),
            Value::Json(json) => json.to_string(),
        }
    }
}

impl Serialize for Shown {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0 {
            Value::Null => serializer.serialize_none(),
            Value::Bool(flag) => serializer.serialize_bool(*flag),
            Value::Int(number) if number.unsigned_abs() < 1 << 53 => {
                serializer.serialize_i64(*number)
            }
            Value::Json(json) if let Ok(raw) = serde_json::from_str::<&RawValue>(json.as_str()) => {
                raw.serialize(serializer)
            }
            _ => serializer.serialize_str(&self.text()),
        }
    }
}

/// In the table's order.
struct Fields(Vec<(String, Shown)>);

impl Serialize for Fields {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, value)| (name, value)))
    }
}

/// A row's key, and those of its other fields that differ on each side that has it.
#[derive(Serialize)]
pub(super) struct Changed {
    table: String,
    key: Fields,
    a: Option<Fields>,
    b: Option<Fields>,
}

impl Changed {
    pub(super) fn new(table: &TableInfo, rows: &[Option<Row>; 2]) -> Changed {
        let fields = |row: &Row, is_shown: &dyn Fn(usize) -> bool| {
            let cells = table
                .columns()
                .iter()
                .zip(row)
                .enumerate()
                .filter(|(position, _)| is_shown(*position));
            Fields(
                cells
                    .map(|(_, (column, value))| (column.name.clone(), Shown(value.clone())))
                    .collect(),
            )
        };
        let is_key = |position: usize| position < table.key_columns().len();
        let differs = |position: usize| {
            let [a, b] = rows
                .each_ref()
                .map(|row| row.as_ref().and_then(|row| row.get(position)).unwrap_or(&Value::Null));
            !is_key(position) && a != b
        };
        let [a, b] = rows.each_ref().map(|row| row.as_ref().map(|row| fields(row, &differs)));
        let key = fields(rows.iter().flatten().next().unwrap_or(&Row::new()), &is_key);
        Changed { table: table.name().to_owned(), key, a, b }
    }

    pub(super) fn print(&self, out: &mut dyn Write) -> io::Result<()> {
        let (sign, lines): (char, Vec<(String, String)>) = match (&self.a, &self.b) {
            (Some(a), Some(b)) => (
                '~',
                a.0.iter().zip(&b.0).flat_map(|((name, a), (_, b))| changes(name, a, b)).collect(),
            ),
            (a, b) => {
                let fields = a.iter().chain(b).flat_map(|fields| &fields.0);
                (
                    if a.is_some() { '-' } else { '+' },
                    fields.map(|(name, value)| (name.clone(), value.text())).collect(),
                )
            }
        };
        let key: Vec<String> =
            self.key.0.iter().map(|(name, value)| format!("{name}={}", value.text())).collect();
        writeln!(out, "{sign} {} {}", self.table, printable(&key.join(" ")))?;
        lines.iter().try_for_each(|(name, text)| {
            writeln!(out, "    {}: {}", printable(name), printable(text))
        })
    }
}

/// Within JSON objects, only the members that differ.
fn changes(name: &str, a: &Shown, b: &Shown) -> Vec<(String, String)> {
    fn within(path: String, a: &str, b: &str, found: &mut Vec<(String, String)>) {
        let members = |text| serde_json::from_str::<BTreeMap<String, &RawValue>>(text).ok();
        match members(a).zip(members(b)).filter(|(a, b)| a.keys().eq(b.keys())) {
            _ if a == b => {}
            Some((a, b)) => a.iter().zip(b.values()).for_each(|((name, a), b)| {
                within(format!("{path}.{name}"), a.get(), b.get(), found)
            }),
            None => found.push((path, format!("{a} -> {b}"))),
        }
    }
    let mut found = Vec::new();
    match (&a.0, &b.0) {
        (Value::Json(a), Value::Json(b)) => {
            within(name.to_owned(), a.as_str(), b.as_str(), &mut found)
        }
        _ => found.push((name.to_owned(), format!("{} -> {}", a.text(), b.text()))),
    }
    found
}
