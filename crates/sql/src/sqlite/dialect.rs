//! SQLite's spelling. Old clients, and those without our functions, must be able to read the file.

use itertools::{Itertools, chain};
use rowcast_table::{Column, ColumnType, Index, Key, TableInfo, View};

use super::connection::Sqlite;
use crate::catalog::TEMPORARY;
use crate::dialect::{Dialect, Lifetime, literal, names, quote, starts_as_given};

impl Dialect for Sqlite {
    fn relation(&self, name: &str) -> String {
        quote(name)
    }

    fn type_name(&self, ty: ColumnType) -> &'static str {
        match ty {
            ColumnType::Bool | ColumnType::Int32 | ColumnType::Int64 => "INTEGER",
            // Any type would turn the text of a large one into a float, or a small one into text.
            ColumnType::Uint64 => "",
            ColumnType::Decimal => "TEXT COLLATE decimal",
            ColumnType::Float => "REAL",
            ColumnType::Text | ColumnType::Time | ColumnType::Json => "TEXT",
            ColumnType::Bytes => "BLOB",
        }
    }

    fn bytes_literal(&self, bytes: &[u8]) -> String {
        format!("x'{}'", hex::encode(bytes))
    }

    fn as_hex(&self, column: &str) -> String {
        format!("hex({column})")
    }

    fn position(&self, text: &str, needle: &str) -> String {
        format!("instr({text}, {needle})")
    }

    fn failure(&self, message: &str, _: &str) -> String {
        format!("json_extract('{{}}', {message})")
    }

    fn sum(&self, amounts: &str) -> String {
        format!("decimal_sum({amounts})")
    }

    fn subtract(&self, a: &str, b: &str) -> String {
        format!("decimal_sub({a}, {b})")
    }

    fn truncate(&self, name: &str) -> String {
        format!("DELETE FROM {}", quote(name))
    }

    /// A join, as SQLite scans the table for `IN` with a list of rows.
    fn rows_among(&self, table: &TableInfo, prefixes: &[Key], last: Option<&Column>) -> String {
        let given = prefixes.iter().map(|key| self.tuple(&key.0, table.key_columns())).join(",");
        let relation = quote(table.name());
        let [t, l] = ["t", "l"].map(|alias| starts_as_given(alias, table, prefixes[0].0.len()));
        let rows = format!("(VALUES {given}) AS given CROSS JOIN {relation} AS t ON {t}");
        let Some(last) = last.map(|column| quote(&column.name)) else { return rows };
        format!("{rows} AND t.{last} = (SELECT max(l.{last}) FROM {relation} AS l WHERE {l})")
    }

    /// It is not STRICT, with which clients before SQLite 3.37 could not open the file.
    fn create_table(&self, name: &str, table: &TableInfo, lifetime: Lifetime) -> String {
        // WITHOUT ROWID is smaller and faster, but a client that lacks the collation of any
        // of its columns cannot read such a table at all.
        let has_amounts = table.columns().iter().any(|column| column.ty == ColumnType::Decimal);
        let options = if has_amounts { "" } else { " WITHOUT ROWID" };
        let key = table.key_columns().iter().map(|column| match self.type_name(column.ty) {
            // Spelt so, the key has an index of its own; see `index_parts` for why it needs one.
            "INTEGER" if has_amounts && table.key_columns().len() == 1 => {
                format!("{} INT NOT NULL", quote(&column.name))
            }
            _ => format!("{} NOT NULL", self.column(column)),
        });
        let values = table.value_columns().iter().map(|column| self.column(column));
        let primary_key = format!("PRIMARY KEY ({})", names(table.key_columns()));
        let parts = chain!(key, values, [primary_key]).join(",\n    ");
        let kind = if lifetime == Lifetime::Scratch { "TEMP " } else { "" };
        format!("CREATE {kind}TABLE {} (\n    {parts}\n){options};", quote(name))
    }

    /// Clients before SQLite 3.38 could not open a file with `->>`, so a path is spelt as the rewriter
    /// spells it in a query.
    fn index_parts(&self, table: &TableInfo, index: &Index) -> Vec<String> {
        let parts = index.parts.iter().map(|part| {
            let path = part.path.iter().map(|key| format!(".\"{key}\"")).join("");
            if path.is_empty() {
                return quote(&part.column);
            }
            format!("json_extract({}, {})", quote(&part.column), literal(&format!("${path}")))
        });
        // SQLite counts rows in its narrowest index. That must not be one with a collation that
        // other clients lack, so those end with the key, which also lets them cover more queries.
        let is_indexed = |it: &Column| index.parts.iter().any(|part| part.column == it.name);
        let has_amount =
            table.columns().iter().any(|it| it.ty == ColumnType::Decimal && is_indexed(it));
        let key = table.key_columns().iter().filter(|column| has_amount && !is_indexed(column));
        parts.chain(key.map(|column| quote(&column.name))).collect()
    }

    /// Other clients could not even list a view that needs our functions. Such a view stays out of the
    /// file, and is made as a temporary one for each query.
    fn view<'a>(&self, view: &'a View) -> (&'static str, &'a str) {
        (if view.computes_amounts { TEMPORARY } else { "CREATE VIEW" }, &view.sqlite)
    }
}
