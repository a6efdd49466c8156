//! PostgreSQL's spelling.

use itertools::{Itertools, chain};
use rowcast_table::{Column, ColumnType, Index, Key, TableInfo, Value, View};

use super::connection::Postgres;
use crate::dialect::{Dialect, Lifetime, literal, names, quote, starts_as_given};

impl Dialect for Postgres {
    fn relation(&self, name: &str) -> String {
        format!("{}.{}", quote(&self.schema), quote(name))
    }

    fn type_name(&self, ty: ColumnType) -> &'static str {
        match ty {
            ColumnType::Bool => "boolean",
            ColumnType::Int32 => "integer",
            ColumnType::Int64 => "bigint",
            ColumnType::Uint64 | ColumnType::Decimal => "numeric",
            ColumnType::Float => "double precision",
            ColumnType::Text => "text",
            ColumnType::Bytes => "bytea",
            ColumnType::Time => "timestamptz",
            ColumnType::Json => "jsonb",
        }
    }

    fn bytes_literal(&self, bytes: &[u8]) -> String {
        format!("'\\x{}'", hex::encode(bytes))
    }

    fn as_hex(&self, column: &str) -> String {
        format!("encode({column}, 'hex')")
    }

    fn position(&self, text: &str, needle: &str) -> String {
        format!("strpos({text}, {needle})")
    }

    fn failure(&self, message: &str, ty: &str) -> String {
        format!("CAST(CAST({message} AS text) AS {ty})")
    }

    /// The prefixes are arrays, which need one cast for each column, where rows need one for each cell.
    fn rows_among(&self, table: &TableInfo, prefixes: &[Key], last: Option<&Column>) -> String {
        let (relation, length) = (self.relation(table.name()), prefixes[0].0.len());
        let arrays = table.key_columns()[..length].iter().enumerate().map(|(position, column)| {
            let cells = prefixes.iter().map(|key| self.constant(&key.0[position])).join(",");
            format!("ARRAY[{cells}]::{}[]", self.type_name(column.ty))
        });
        let names = (1..=length).map(|number| format!("column{number}")).join(", ");
        let given = format!("unnest({}) AS given({names})", arrays.format(", "));
        let matches = starts_as_given("t", table, length);
        let Some(last) = last else { return format!("{given} JOIN {relation} AS t ON {matches}") };
        format!(
            "{given} CROSS JOIN LATERAL (SELECT * FROM {relation} AS t WHERE {matches} ORDER BY t.{} DESC LIMIT 1) AS t",
            quote(&last.name)
        )
    }

    fn create_table(&self, name: &str, table: &TableInfo, lifetime: Lifetime) -> String {
        let key = table.key_columns().iter().map(|column| match column.ty {
            ColumnType::Text => format!("{} COLLATE \"C\" NOT NULL", self.column(column)),
            _ => format!("{} NOT NULL", self.column(column)),
        });
        let values = table.value_columns().iter().map(|column| self.column(column));
        // Unlogged and not temporary, which would need a privilege beyond the schema.
        let kind = if lifetime == Lifetime::Scratch { "UNLOGGED " } else { "" };
        let columns = chain(key, values).join(",\n    ");
        format!("CREATE {kind}TABLE {} (\n    {columns}\n);", self.relation(name))
    }

    /// Building the key after a load is twice as fast.
    fn add_key(&self, name: &str, table: &TableInfo) -> Option<String> {
        let key = names(table.key_columns());
        Some(format!("ALTER TABLE {} ADD PRIMARY KEY ({key});", self.relation(name)))
    }

    fn index_parts(&self, _: &TableInfo, index: &Index) -> Vec<String> {
        let parts = index.parts.iter().map(|part| {
            let Some((last, steps)) = part.path.split_last() else { return quote(&part.column) };
            let steps = steps.iter().map(|key| format!(" -> {}", literal(key))).join("");
            format!("({}{steps} ->> {})", quote(&part.column), literal(last))
        });
        parts.collect()
    }

    fn view<'a>(&self, view: &'a View) -> (&'static str, &'a str) {
        ("CREATE VIEW", &view.postgres)
    }

    fn notify(&self, stream: &str, height: Option<u64>) -> String {
        let news = serde_json::json!({"schema": self.schema, "stream": stream, "height": height});
        format!("NOTIFY rowcast, {}", literal(&news.to_string()))
    }

    fn cell(&self, value: &Value, column: &Column) -> String {
        format!("CAST({} AS {})", self.constant(value), self.type_name(column.ty))
    }
}
