//! Sending many rows at once: by `COPY`, or as arrays.

use bytes::Bytes;
use futures_util::SinkExt;
use itertools::Itertools;
use rowcast_table::{Column, Row, TableInfo};
use tokio_postgres::types::ToSql;

use super::connection::Postgres;
use super::encode;
use crate::Result;
use crate::dialect::{Dialect, names, quote};

/// One connection copies into one table at a time. Rows for the others wait until there are this
/// many bytes of them in all.
const WAITING_BYTES: usize = 1 << 20;
const ROWS_PER_STATEMENT: usize = 20_000;
/// From so many rows on, further round trips cost little.
pub(super) const MANY_ROWS: usize = 100;

impl Postgres {
    /// Adds `rows` to the `COPY` of `relation`, now or once enough are waiting.
    pub(super) fn copy_rows(&mut self, relation: &str, rows: &[Row]) -> Result<()> {
        let mut data = self.waiting.remove(relation).unwrap_or_default();
        encode::copy_lines(rows, &mut data);
        if self.copy.as_ref().is_some_and(|(current, _)| current == relation) {
            return self.send(relation, data);
        }
        self.waiting.insert(relation.to_owned(), data);
        if self.waiting.values().map(Vec::len).sum::<usize>() >= WAITING_BYTES {
            self.send_waiting()?;
        }
        Ok(())
    }

    fn send(&mut self, relation: &str, data: Vec<u8>) -> Result<()> {
        let mut copy = match self.copy.take_if(|(current, _)| current == relation) {
            Some((_, copy)) => copy,
            None => {
                self.end_copy()?;
                // FREEZE spares the first reader, and the first vacuum, rewriting every page.
                let sql = format!("COPY {relation} FROM STDIN (FREEZE)");
                Box::pin(self.wait(self.client.copy_in(&sql))?)
            }
        };
        self.wait(copy.send(data.into()))?;
        self.copy = Some((relation.to_owned(), copy));
        Ok(())
    }

    pub(super) fn send_waiting(&mut self) -> Result<()> {
        // The largest goes last, as its table is the likeliest to go on.
        let waiting = std::mem::take(&mut self.waiting).into_iter();
        let mut by_size = waiting.sorted_by_key(|(_, data)| data.len());
        by_size.try_for_each(|(relation, data)| self.send(&relation, data))
    }

    pub(super) fn end_copy(&mut self) -> Result<()> {
        self.copy.take().map_or(Ok(()), |(_, mut copy)| self.wait(copy.as_mut().finish()).map(drop))
    }

    /// One whole `COPY`, into a table that may be older than the transaction.
    pub(super) fn copy_into(&mut self, table: &TableInfo, rows: &[Row]) -> Result<()> {
        let (relation, columns) = (self.relation(table.name()), names(table.columns()));
        let sql = format!("COPY {relation} ({columns}) FROM STDIN");
        self.wait(async {
            let mut copy = std::pin::pin!(self.client.copy_in::<_, Bytes>(&sql).await?);
            for rows in rows.chunks(1000) {
                let mut data = Vec::new();
                encode::copy_lines(rows, &mut data);
                copy.send(data.into()).await?;
            }
            copy.finish().await.map(drop)
        })
    }

    /// Runs the statement that `around` makes of a `SELECT` that yields `rows`, and returns its rows.
    pub(super) fn with_rows(
        &mut self,
        columns: &[&Column],
        rows: &[Row],
        around: impl Fn(&str) -> String,
    ) -> Result<Vec<tokio_postgres::Row>> {
        // A planner that sees how long the arrays are scans a whole table, where look-ups are faster.
        let arrays = (1..=columns.len()).map(|at| format!("(SELECT ${at}::text[])")).join(", ");
        let cast =
            |it: &&Column| format!("{0}::{1} AS {0}", quote(&it.name), self.type_name(it.ty));
        let (casts, names) = (columns.iter().map(cast).join(", "), names(columns.iter().copied()));
        let sql = around(&format!("SELECT {casts} FROM unnest({arrays}) AS given({names})"));
        // A cached plan may be for a table that was far smaller, so many rows get a new one.
        let statement = match self.statements.get(&sql) {
            Some(statement) if rows.len() < MANY_ROWS => statement.clone(),
            _ => self.wait(self.client.prepare(&sql))?,
        };
        let mut returned = Vec::new();
        for rows in rows.chunks(ROWS_PER_STATEMENT) {
            let column = |at: usize| rows.iter().map(|row| encode::text(&row[at])).collect_vec();
            let arrays: Vec<_> = (0..columns.len()).map(column).collect();
            let arrays: Vec<_> = arrays.iter().map(|array| array as &(dyn ToSql + Sync)).collect();
            returned.extend(self.wait(self.client.query(&statement, &arrays))?);
        }
        self.statements.insert(sql, statement);
        Ok(returned)
    }
}
