//! SQL text: what both databases spell alike, and the [`Dialect`] for what they do not.

use itertools::Itertools;
use rowcast_table::{Column, ColumnType, Index, Key, MAX_NAME_BYTES, TableInfo, Value, View};
use sha2::{Digest, Sha256};

/// How long a table lives.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lifetime {
    Permanent,
    /// It is dropped or rolled back in the transaction that makes it.
    Scratch,
}

/// One database's spelling. No method does I/O.
pub(crate) trait Dialect {
    /// How statements refer to the table called `name`.
    fn relation(&self, name: &str) -> String;

    fn type_name(&self, ty: ColumnType) -> &'static str;

    fn bytes_literal(&self, bytes: &[u8]) -> String;

    fn as_hex(&self, column: &str) -> String;

    /// The position of `needle` in `text`, from 1.
    fn position(&self, text: &str, needle: &str) -> String;

    /// An expression of PostgreSQL's type `ty` whose error repeats the literal `message`. It must fail in every
    /// client, so it uses no function of ours.
    fn failure(&self, message: &str, ty: &str) -> String;

    /// A `FROM` in which `t` is the rows that start with one of `prefixes`, which are not empty. With
    /// `last`, the one key column that they lack, it is only the last row of each, by one look-up.
    fn rows_among(&self, table: &TableInfo, prefixes: &[Key], last: Option<&Column>) -> String;

    /// Creates a table like `table` called `name`. [`Dialect::add_key`] must follow.
    fn create_table(&self, name: &str, table: &TableInfo, lifetime: Lifetime) -> String;

    /// For a database that builds a key faster after a load.
    fn add_key(&self, _name: &str, _table: &TableInfo) -> Option<String> {
        None
    }

    /// A JSON path is indexed for queries with `column -> 'a' ->> 'b'`.
    fn index_parts(&self, table: &TableInfo, index: &Index) -> Vec<String>;

    /// The words that create `view`, and its query.
    fn view<'a>(&self, view: &'a View) -> (&'static str, &'a str);

    /// The exact sum of a column of amounts.
    fn sum(&self, amounts: &str) -> String {
        format!("sum({amounts})")
    }

    /// The exact difference of two amounts.
    fn subtract(&self, a: &str, b: &str) -> String {
        format!("({a} - {b})")
    }

    /// Empties a scratch table, and frees its room at once.
    fn truncate(&self, name: &str) -> String {
        format!("TRUNCATE {}", self.relation(name))
    }

    /// A statement that tells listeners of a commit.
    fn notify(&self, _stream: &str, _height: Option<u64>) -> String {
        String::new()
    }

    /// `value`, to be compared with or stored in `column`.
    fn cell(&self, value: &Value, _column: &Column) -> String {
        self.constant(value)
    }

    fn constant(&self, value: &Value) -> String {
        match value {
            Value::Null => "NULL".to_owned(),
            Value::Bool(flag) => flag.to_string(),
            Value::Int(number) => number.to_string(),
            Value::Uint(number) if i64::try_from(*number).is_ok() => number.to_string(),
            Value::Uint(number) => literal(&number.to_string()),
            Value::Float(number) => format!("{number:e}"),
            Value::Decimal(number) => literal(number.as_str()),
            Value::Text(text) => literal(text.as_str()),
            Value::Bytes(bytes) => self.bytes_literal(bytes),
            Value::Time(time) => literal(&time.sortable()),
            Value::Json(json) => literal(json.as_str()),
        }
    }

    fn tuple(&self, values: &[Value], columns: &[Column]) -> String {
        let mut cells = values.iter().zip(columns).map(|(value, column)| self.cell(value, column));
        format!("({})", cells.join(","))
    }

    /// A column of `alias`, in the form that [`parse`](crate::select::parse) reads.
    fn as_text(&self, alias: &str, column: &Column) -> String {
        let name = format!("{alias}.{}", quote(&column.name));
        match column.ty {
            ColumnType::Bytes => {
                format!("CASE WHEN {name} IS NOT NULL THEN {} END", self.as_hex(&name))
            }
            _ => name,
        }
    }

    fn column(&self, column: &Column) -> String {
        format!("{} {}", quote(&column.name), self.type_name(column.ty)).trim_end().to_owned()
    }

    fn create_index(&self, table: &TableInfo, index: &Index) -> String {
        let (name, relation) = (quote(&index_name(table, index)), self.relation(table.name()));
        let parts = self.index_parts(table, index).join(", ");
        format!("CREATE INDEX {name} ON {relation} ({parts});")
    }
}

pub(crate) fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// `text` as a string in either database's SQL.
pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// `render` of each column's quoted name, with `separator` between them.
pub(crate) fn join<'a>(
    columns: impl IntoIterator<Item = &'a Column>,
    separator: &str,
    render: impl Fn(&str) -> String,
) -> String {
    columns.into_iter().map(|column| render(&quote(&column.name))).join(separator)
}

pub(crate) fn names<'a>(columns: impl IntoIterator<Item = &'a Column>) -> String {
    join(columns, ", ", str::to_owned)
}

/// Whether the old row `o` and the new row `n` have the same key.
pub(crate) fn same_key(table: &TableInfo) -> String {
    join(table.key_columns(), " AND ", |name| format!("o.{name} = n.{name}"))
}

/// Whether those two rows differ outside the key.
pub(crate) fn differs(table: &TableInfo) -> String {
    let any = join(table.value_columns(), " OR ", |it| format!("o.{it} IS DISTINCT FROM n.{it}"));
    if any.is_empty() { "FALSE".to_owned() } else { any }
}

/// Whether the first `length` key columns of `alias` are those of the row `given`.
pub(crate) fn starts_as_given(alias: &str, table: &TableInfo, length: usize) -> String {
    let equal =
        |(at, key): (_, &Column)| format!("{alias}.{} = given.column{at}", quote(&key.name));
    (1..=length).zip(table.key_columns()).map(equal).join(" AND ")
}

/// The end of an `INSERT` that sets `values` where the key exists.
pub(crate) fn on_conflict(table: &TableInfo, values: &[&Column]) -> String {
    let key = names(table.key_columns());
    match join(values.iter().copied(), ", ", |name| format!("{name} = excluded.{name}")) {
        assignments if assignments.is_empty() => format!("ON CONFLICT ({key}) DO NOTHING"),
        assignments => format!("ON CONFLICT ({key}) DO UPDATE SET {assignments}"),
    }
}

/// A readable name that no other index has, thanks to a hash of what is indexed.
pub(crate) fn index_name(table: &TableInfo, index: &Index) -> String {
    let full = format!("{} {}", table.name(), index.parts.iter().join(" "));
    let readable = full.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    hashed_name(&readable, &full)
}

/// The name that an unread table has while a view stands in for it.
pub(crate) fn hidden_name(table: &str) -> String {
    hashed_name(&format!("_rowcast_unread_{table}"), table)
}

/// As much of `readable` as fits in a name, and a hash of `identity` that keeps it apart from others.
pub(crate) fn hashed_name(readable: &str, identity: &str) -> String {
    format!("{readable:.0$}_{1}", MAX_NAME_BYTES - 9, hex::encode(&Sha256::digest(identity)[..4]))
}
