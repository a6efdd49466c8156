//! The SQL text of tables and indexes, for each database.

use rowcast_table::{Column, ColumnType, Index, MAX_NAME_BYTES, TableInfo};
use sha2::{Digest, Sha256};

pub(crate) enum Dialect {
    Sqlite,
    Postgres { schema: String },
}

pub(crate) fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub(crate) fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// `render` of each column's quoted name, with `separator` between them.
pub(crate) fn join<'a>(
    columns: impl IntoIterator<Item = &'a Column>,
    separator: &str,
    render: impl Fn(&str) -> String,
) -> String {
    columns
        .into_iter()
        .map(|column| render(&quote(&column.name)))
        .collect::<Vec<_>>()
        .join(separator)
}

pub(crate) fn names<'a>(columns: impl IntoIterator<Item = &'a Column>) -> String {
    join(columns, ", ", str::to_owned)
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
    let parts = index.parts.iter().map(ToString::to_string);
    let full = [table.name().to_owned()].into_iter().chain(parts).collect::<Vec<_>>().join(" ");
    let readable = full.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    hashed_name(&readable, &full)
}

/// As much of `readable` as fits in a name, and a hash of `identity` that keeps it apart from others.
pub(crate) fn hashed_name(readable: &str, identity: &str) -> String {
    format!("{readable:.0$}_{1}", MAX_NAME_BYTES - 9, hex::encode(&Sha256::digest(identity)[..4]))
}

pub(crate) fn postgres_type(ty: ColumnType) -> &'static str {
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

fn sqlite_type(ty: ColumnType) -> &'static str {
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

impl Dialect {
    /// How statements refer to the table called `name`.
    pub(crate) fn relation(&self, name: &str) -> String {
        match self {
            Dialect::Sqlite => quote(name),
            Dialect::Postgres { schema } => format!("{}.{}", quote(schema), quote(name)),
        }
    }

    pub(crate) fn list_relations(&self) -> String {
        match self {
            Dialect::Sqlite => {
                "SELECT lower(name) FROM sqlite_schema WHERE type IN ('table', 'view')".to_owned()
            }
            Dialect::Postgres { schema } => format!(
                "SELECT c.relname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE n.nspname = {} AND c.relkind <> 'i'",
                literal(schema)
            ),
        }
    }

    pub(crate) fn column(&self, column: &Column) -> String {
        format!("{} {}", quote(&column.name), self.type_name(column.ty)).trim_end().to_owned()
    }

    pub(crate) fn type_name(&self, ty: ColumnType) -> &'static str {
        match self {
            Dialect::Sqlite => sqlite_type(ty),
            Dialect::Postgres { .. } => postgres_type(ty),
        }
    }

    pub(crate) fn bytes_literal(&self, bytes: &[u8]) -> String {
        match self {
            Dialect::Sqlite => format!("x'{}'", hex::encode(bytes)),
            Dialect::Postgres { .. } => format!("'\\x{}'", hex::encode(bytes)),
        }
    }

    pub(crate) fn as_hex(&self, column: &str) -> String {
        match self {
            Dialect::Sqlite => format!("hex({column})"),
            Dialect::Postgres { .. } => format!("encode({column}, 'hex')"),
        }
    }

    /// Creates a table like `table` called `name`. In PostgreSQL its key is left to
    /// [`Dialect::add_key`], as building that after a load is twice as fast.
    pub(crate) fn create_table(&self, name: &str, table: &TableInfo, is_scratch: bool) -> String {
        // WITHOUT ROWID is smaller and faster, but a SQLite client that lacks the collation of any
        // of its columns cannot read such a table at all.
        let has_amounts = table.columns().iter().any(|column| column.ty == ColumnType::Decimal);
        let key =
            table.key_columns().iter().map(|column| match (self, self.type_name(column.ty)) {
                (Dialect::Postgres { .. }, "text") => {
                    format!("{} COLLATE \"C\" NOT NULL", self.column(column))
                }
                // Spelt so, the key has an index of its own; see `create_index` for why it needs one.
                (Dialect::Sqlite, "INTEGER") if has_amounts && table.key_columns().len() == 1 => {
                    format!("{} INT NOT NULL", quote(&column.name))
                }
                _ => format!("{} NOT NULL", self.column(column)),
            });
        let columns: Vec<String> =
            key.chain(table.value_columns().iter().map(|column| self.column(column))).collect();
        let (relation, columns) = (self.relation(name), columns.join(",\n    "));
        match self {
            // Not STRICT, with which clients before SQLite 3.37 could not open the file.
            Dialect::Sqlite => {
                format!(
                    "CREATE {}TABLE {relation} (\n    {columns},\n    PRIMARY KEY ({})\n){};",
                    if is_scratch { "TEMP " } else { "" },
                    names(table.key_columns()),
                    if has_amounts { "" } else { " WITHOUT ROWID" },
                )
            }
            // Unlogged and not temporary, which would need a privilege beyond the schema.
            Dialect::Postgres { .. } => {
                format!(
                    "CREATE {}TABLE {relation} (\n    {columns}\n);",
                    if is_scratch { "UNLOGGED " } else { "" }
                )
            }
        }
    }

    pub(crate) fn add_key(&self, name: &str, table: &TableInfo) -> Option<String> {
        matches!(self, Dialect::Postgres { .. }).then(|| {
            format!(
                "ALTER TABLE {} ADD PRIMARY KEY ({});",
                self.relation(name),
                names(table.key_columns())
            )
        })
    }

    /// A JSON path is indexed for queries with `column -> 'a' ->> 'b'`. Clients before SQLite 3.38 could
    /// not open a file with those operators, so there it is spelt as the query is rewritten.
    pub(crate) fn create_index(&self, table: &TableInfo, index: &Index) -> String {
        let parts = index.parts.iter().map(|part| match part.path.split_last() {
            None => quote(&part.column),
            Some(_) if matches!(self, Dialect::Sqlite) => {
                let path: String = part.path.iter().map(|key| format!(".\"{key}\"")).collect();
                format!("json_extract({}, {})", quote(&part.column), literal(&format!("${path}")))
            }
            Some((last, steps)) => {
                let steps: String =
                    steps.iter().map(|key| format!(" -> {}", literal(key))).collect();
                format!("({}{steps} ->> {})", quote(&part.column), literal(last))
            }
        });
        let mut parts: Vec<String> = parts.collect();
        // SQLite counts rows in its narrowest index. That must not be one with a collation that
        // other clients lack, so those end with the key, which also lets them cover more queries.
        let is_indexed =
            |column: &Column| index.parts.iter().any(|part| part.column == column.name);
        let has_amount = table
            .columns()
            .iter()
            .any(|column| column.ty == ColumnType::Decimal && is_indexed(column));
        if matches!(self, Dialect::Sqlite) && has_amount {
            parts.extend(
                table
                    .key_columns()
                    .iter()
                    .filter(|column| !is_indexed(column))
                    .map(|column| quote(&column.name)),
            );
        }
        let (name, relation) = (quote(&index_name(table, index)), self.relation(table.name()));
        format!("CREATE INDEX {name} ON {relation} ({});", parts.join(", "))
    }
}
