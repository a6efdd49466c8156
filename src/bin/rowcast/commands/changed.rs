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
            let mut fields = Vec::new();
            for (position, (column, value)) in table.columns().iter().zip(row).enumerate() {
                if is_shown(position) {
                    fields.push((column.name.clone(), Shown(value.clone())));
                }
            }
            Fields(fields)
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
        let sign = match (&self.a, &self.b) {
            (Some(_), Some(_)) => '~',
            (Some(_), None) => '-',
            (None, _) => '+',
        };
        let key: Vec<String> =
            self.key.0.iter().map(|(name, value)| format!("{name}={}", value.text())).collect();
        writeln!(out, "{sign} {} {}", self.table, printable(&key.join(" ")))?;
        if let (Some(a), Some(b)) = (&self.a, &self.b) {
            for ((name, a), (_, b)) in a.0.iter().zip(&b.0) {
                match (&a.0, &b.0) {
                    (Value::Json(a), Value::Json(b)) => {
                        print_members(name, a.as_str(), b.as_str(), out)?
                    }
                    _ => print_field(name, &format!("{} -> {}", a.text(), b.text()), out)?,
                }
            }
        } else if let Some(only) = self.a.as_ref().or(self.b.as_ref()) {
            only.0.iter().try_for_each(|(name, value)| print_field(name, &value.text(), out))?;
        }
        Ok(())
    }
}

fn print_field(name: &str, text: &str, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "    {}: {}", printable(name), printable(text))
}

/// Of two JSON objects with the same members, prints only those that differ.
fn print_members(path: &str, a: &str, b: &str, out: &mut dyn Write) -> io::Result<()> {
    let members = serde_json::from_str::<BTreeMap<String, &RawValue>>;
    match (members(a), members(b)) {
        _ if a == b => Ok(()),
        (Ok(a), Ok(b)) if a.keys().eq(b.keys()) => a.iter().try_for_each(|(name, value)| {
            print_members(&format!("{path}.{name}"), value.get(), b[name].get(), out)
        }),
        _ => print_field(path, &format!("{a} -> {b}"), out),
    }
}
