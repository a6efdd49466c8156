//! The tables' schema, and rows whose cells go by name.

#[rustfmt::skip]
mod definitions;

use std::sync::LazyLock;

use rowcast_engine::{Condition, Select};
use rowcast_table::{Column, ColumnId, ColumnType, Key, Row, TableId, TableInfo, TableSchema};
use rowcast_table::{Updates, Value};

pub(crate) use definitions::*;

use crate::history::Id;

pub(crate) static SCHEMA: LazyLock<TableSchema> = LazyLock::new(|| {
    let column = |&(name, ty): &(&str, ColumnType)| Column::new(name, ty);
    let mut schema = TableSchema::new();
    for table in ALL {
        let key = table.owner.iter().chain(table.key).map(column);
        let values = table.values.iter().copied().flatten().map(column);
        let info = TableInfo::new(table.name, key, values);
        info.and_then(|info| schema.add(info)).expect("the definitions are valid");
        for columns in table.indexes {
            schema.add_index(table.name, columns).expect("the definitions are valid");
        }
    }
    schema
});

impl Table {
    pub(crate) fn id(&self) -> TableId {
        let position = ALL.iter().position(|table| std::ptr::eq(*table, self));
        SCHEMA.iter().nth(position.expect("every table is in ALL")).expect("and so in the schema").0
    }

    pub(crate) fn column(&self, name: &str) -> ColumnId {
        SCHEMA[self.id()].column(name).expect("columns are named only by this crate")
    }

    pub(crate) fn select(&self, columns: &[&str]) -> Select {
        let columns = columns.iter().map(|name| self.column(name)).collect();
        Select::new(SCHEMA[self.id()].clone(), columns)
    }

    /// The same, of the rows that belong to these owners.
    pub(crate) fn select_of<'a>(
        &self,
        owners: impl IntoIterator<Item = &'a Id>,
        columns: &[&str],
    ) -> Select {
        self.select(columns).among(owners.into_iter().map(Id::key))
    }

    pub(crate) fn equals(&self, column: &str, text: &str) -> Condition {
        Condition::Equals(self.column(column), text.into())
    }

    /// A row of `owner` whose other columns are null.
    pub(crate) fn row(&self, owner: &Id) -> NamedRow {
        let table = self.id();
        let columns = SCHEMA[table].columns();
        let mut cells = Vec::with_capacity(columns.len());
        cells.extend(owner.parts().iter().cloned().map(Value::Text));
        cells.resize_with(columns.len(), Value::default);
        NamedRow { table, columns, cells, last: 0 }
    }

    /// A row as [`Table::select`] gave it back.
    pub(crate) fn named(&self, select: &Select, cells: Row) -> (Id, NamedRow) {
        let owner = Id::of_key(&cells[..self.owner.len()]);
        let mut row = self.row(&owner);
        let key = 0..self.owner.len() + self.key.len();
        for (position, cell) in key.chain(select.columns.iter().map(|it| it.index())).zip(cells) {
            row.cells[position] = cell;
        }
        (owner, row)
    }
}

/// A row whose cells go by name.
pub(crate) struct NamedRow {
    table: TableId,
    columns: &'static [Column],
    cells: Row,
    /// The last that was set. Cells are mostly set in order.
    last: usize,
}

impl NamedRow {
    #[inline(always)]
    fn position(&self, name: &str) -> usize {
        let mut positions = (self.last..self.columns.len()).chain(0..self.last);
        let position = positions.find(|position| self.columns[*position].name == name);
        position.expect("columns are named only by this crate")
    }

    #[inline(always)]
    pub(crate) fn set(&mut self, name: &str, value: impl Into<Value>) -> &mut NamedRow {
        self.last = self.position(name);
        self.cells[self.last] = value.into();
        self
    }

    pub(crate) fn get(&self, name: &str) -> &Value {
        &self.cells[self.position(name)]
    }

    pub(crate) fn key(&self) -> Key {
        Key(self.cells[..SCHEMA[self.table].key_columns().len()].to_vec())
    }

    pub(crate) fn text(&self, name: &str) -> Option<&str> {
        if let Value::Text(text) = self.get(name) { Some(text.as_str()) } else { None }
    }

    /// Text as it was before it was escaped for storing.
    pub(crate) fn string(&self, name: &str) -> Option<String> {
        let Value::Text(text) = self.get(name) else { return None };
        Some(String::from_utf8_lossy(&text.to_bytes()).into_owned())
    }

    pub(crate) fn int(&self, name: &str) -> i64 {
        if let Value::Int(number) = self.get(name) { *number } else { 0 }
    }

    pub(crate) fn take_bytes(&mut self, name: &str) -> Vec<u8> {
        let position = self.position(name);
        let cell = std::mem::take(&mut self.cells[position]);
        if let Value::Bytes(bytes) = cell { bytes } else { Vec::new() }
    }

    pub(crate) fn finish(self, out: &mut Updates) {
        out.replace(self.table, self.cells);
    }
}
