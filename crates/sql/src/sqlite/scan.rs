//! A whole table, row by row, as the values that were written.

use rowcast_table::{ColumnType, Row, TableInfo, Value};
use rusqlite::types::ValueRef;

use super::connection::Sqlite;
use crate::backend::Visit;
use crate::dialect::{names, quote};
use crate::{Result, select};

pub(super) fn run(db: &Sqlite, table: &TableInfo, visit: &mut Visit<'_>) -> Result<()> {
    let (columns, key) = (names(table.columns()), names(table.key_columns()));
    let sql = format!("SELECT {columns} FROM {} ORDER BY {key}", quote(table.name()));
    let mut statement = db.connection.prepare(&sql).map_err(|error| db.explain(&error))?;
    let mut rows = statement.raw_query();
    while let Some(row) = rows.next().map_err(|error| db.explain(&error))? {
        let cells = table.columns().iter().enumerate();
        let row: Option<Row> =
            cells.map(|(at, column)| value(row.get_ref(at).ok()?, column.ty)).collect();
        if visit(row.ok_or_else(|| select::foreign_value(db, table))?).is_break() {
            break;
        }
    }
    Ok(())
}

fn value(cell: ValueRef<'_>, ty: ColumnType) -> Option<Value> {
    match (cell, ty) {
        (ValueRef::Null, _) => Some(Value::Null),
        (ValueRef::Integer(flag), ColumnType::Bool) => Some((flag != 0).into()),
        (ValueRef::Integer(number), ColumnType::Int32 | ColumnType::Int64) => Some(number.into()),
        (ValueRef::Integer(number), ColumnType::Uint64) => {
            u64::try_from(number).ok().map(Value::from)
        }
        (ValueRef::Real(number), ColumnType::Float) => Some(number.into()),
        (ValueRef::Blob(bytes), ColumnType::Bytes) => Some(bytes.into()),
        (ValueRef::Text(text), _) => select::parse(str::from_utf8(text).ok()?, ty),
        _ => None,
    }
}
