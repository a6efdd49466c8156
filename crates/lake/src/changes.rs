//! From the versions of a table's rows to the changes that made them.

use rowcast_table::{Column, ColumnType, Row, SchemaError, TableInfo, Value};

/// Turns the rows of a [history](TableInfo::history) into those of `<table>_changes`: the key,
/// `_height`, the values and `_deleted`.
pub struct Changes {
    table: TableInfo,
    since: i64,
    /// The deletion that ended the last version, unless the next begins at its height.
    pending: Option<Row>,
}

impl Changes {
    /// For the changes of `table` at height `since` and later.
    ///
    /// # Errors
    /// If the new name would be too long, or `table` has a column `_height` or `_deleted`.
    pub fn new(table: &TableInfo, since: u64) -> Result<Changes, SchemaError> {
        let key = [table.key_columns(), &[Column::new("_height", ColumnType::Int64)]].concat();
        let values = [table.value_columns(), &[Column::new("_deleted", ColumnType::Bool)]].concat();
        let table = TableInfo::new(format!("{}_changes", table.name()), key, values)?;
        Ok(Changes { table, since: since.try_into().unwrap_or(i64::MAX), pending: None })
    }

    /// The table of changes.
    pub fn table(&self) -> &TableInfo {
        &self.table
    }

    /// Takes the next version in key order, and gives the changes that are certain now.
    pub fn push(&mut self, mut version: Row) -> impl Iterator<Item = Row> + use<> {
        let height = self.table.key_columns().len() - 1;
        let deletion =
            self.pending.take().filter(|row| row.get(..=height) != version.get(..=height));
        let is_wanted =
            |value: Option<&Value>| matches!(value, Some(Value::Int(at)) if *at >= self.since);
        if let Some(end) = version.pop().filter(|end| is_wanted(Some(end))) {
            let mut row: Row = version.iter().take(height).cloned().chain([end]).collect();
            row.resize(version.len(), Value::Null);
            row.push(true.into());
            self.pending = Some(row);
        }
        version.push(false.into());
        deletion.into_iter().chain(is_wanted(version.get(height)).then_some(version))
    }

    /// The last change, if it was still pending.
    pub fn finish(self) -> Option<Row> {
        self.pending
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_that_no_other_follows_at_once_ends_in_a_deletion() {
        let [key, value] = ["k", "v"].map(|name| [Column::new(name, ColumnType::Int64)]);
        let table = TableInfo::new("t", key, value).unwrap();
        let versions =
            [(1, 1, Some(3)), (1, 3, Some(5)), (1, 6, Some(7)), (2, 7, None), (3, 1, Some(9))];
        let changes_since = |since| {
            let (mut changes, mut rows) = (Changes::new(&table, since).unwrap(), Vec::new());
            for (key, from, to) in versions {
                rows.extend(changes.push(vec![key.into(), from.into(), 0.into(), to.into()]));
            }
            rows.extend(changes.finish());
            rows
        };
        let set = |key: i32, at: i32| vec![key.into(), at.into(), 0.into(), false.into()];
        let gone = |key: i32, at: i32| vec![key.into(), at.into(), Value::Null, true.into()];
        let all = [
            set(1, 1),
            set(1, 3),
            gone(1, 5),
            set(1, 6),
            gone(1, 7),
            set(2, 7),
            set(3, 1),
            gone(3, 9),
        ];
        assert_eq!(changes_since(1), all);
        assert_eq!(changes_since(5), [gone(1, 5), set(1, 6), gone(1, 7), set(2, 7), gone(3, 9)]);
    }
}
