//! Read-only queries, and what the bookkeeping says.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use itertools::{Itertools, chain};
use rowcast_engine::StreamState;
use rowcast_table::{ColumnType, Row, TableInfo};

use crate::backend::{Access, Backend, Query};
use crate::dialect::Lifetime;
use crate::{
    CancelHandle, Error, ErrorKind, NewerModules, Output, Recorded, Result, Target, catalog,
    guesses, history, unread,
};

/// A read-only connection to a database that rowcast has written. Each method that returns a
/// `Result` fails if the database cannot be read.
pub struct Reader {
    db: Box<dyn Backend>,
    time_limit: Option<Duration>,
}

impl Reader {
    /// Connects to `target`.
    ///
    /// # Errors
    /// If it cannot be reached or opened, holds nothing of rowcast's, or a newer rowcast wrote it.
    pub fn open(target: &Target) -> Result<Reader> {
        Reader::new(target.connect(Access::Read)?)
    }

    pub(crate) fn new(mut db: Box<dyn Backend>) -> Result<Reader> {
        catalog::require(&mut *db)?;
        Ok(Reader { db, time_limit: None })
    }

    /// Has each query fail with [`ErrorKind::TimedOut`] once it has run this long.
    #[must_use]
    pub fn time_limit(self, limit: Duration) -> Reader {
        Reader { time_limit: Some(limit), ..self }
    }

    /// What cancels this reader's query on a server, where it would outlive the process. SQLite has none.
    pub fn cancel_handle(&self) -> Option<CancelHandle> {
        self.db.cancel_handle()
    }

    /// Where each stream stands, by its name.
    pub fn streams(&mut self) -> Result<BTreeMap<String, StreamState>> {
        catalog::streams(&mut *self.db)
    }

    /// The greatest height below which one of these append-only `tables` was pruned; 0 if none was.
    pub fn pruned_before(&mut self, tables: &[&str]) -> Result<u64> {
        catalog::pruned_before(&mut *self.db, tables)
    }

    /// The tables that rowcast made, in order of their names.
    pub fn tables(&mut self) -> Result<Vec<TableInfo>> {
        Ok(catalog::tables(&mut *self.db)?.into_values().map(|table| table.info).collect())
    }

    /// The tables that were not read, each with the reason. A query of one fails with it, and
    /// [`Reader::tables`] leaves them out.
    pub fn unread(&mut self) -> Result<BTreeMap<String, String>> {
        unread::reasons(&mut *self.db)
    }

    /// The modules that are newer than their layouts, and the tables that lack entries for it.
    pub fn newer_modules(&mut self) -> Result<NewerModules> {
        unread::newer::modules(&mut *self.db)
    }

    /// The tables of those modules that lack entries, now or at any recorded height, each with the
    /// reason. It includes those that have no rows.
    pub fn ever_incomplete(&mut self) -> Result<BTreeMap<String, String>> {
        unread::newer::ever_incomplete(&mut *self.db)
    }

    /// The tables that are guesses, whose entries are in the raw table too.
    pub fn guesses(&mut self) -> Result<Vec<String>> {
        Ok(guesses::stored(&mut *self.db)?.into_keys().collect())
    }

    /// The views that rowcast made, each with the statement that made it.
    pub fn views(&mut self) -> Result<BTreeMap<String, String>> {
        catalog::views(&mut *self.db)
    }

    /// The heights that each table's history covers, by the name of the table.
    pub fn history(&mut self) -> Result<BTreeMap<String, Recorded>> {
        history::recorded(&mut *self.db)
    }

    /// The statements that make `table`, with its key and indexes, in this kind of database.
    pub fn definition(&self, table: &TableInfo) -> String {
        let create = self.db.create_table(table.name(), table, Lifetime::Permanent);
        let indexes = table.indexes().iter().map(|index| self.db.create_index(table, index));
        chain!([create], self.db.add_key(table.name(), table), indexes).join("\n")
    }

    /// Runs one query. In either database, its numbers follow PostgreSQL's rules.
    ///
    /// # Errors
    /// If the query is wrong, would write, or cannot be answered exactly; or if `output` fails.
    pub fn query(&mut self, sql: &str, output: &mut dyn Output) -> Result<()> {
        self.at_one_moment(|reader| reader.answer(sql, None, output))
    }

    /// The same, with each table and view as it was at `height`.
    ///
    /// # Errors
    /// Also if the history of a table that it reads does not cover that height.
    pub fn query_at(&mut self, sql: &str, height: u64, output: &mut dyn Output) -> Result<()> {
        self.at_one_moment(|reader| reader.answer(sql, Some(height), output))
    }

    fn answer(&mut self, sql: &str, at: Option<u64>, output: &mut dyn Output) -> Result<()> {
        let tables = &self.tables()?;
        let as_of = at.map(|height| history::as_of(&mut *self.db, height, tables)).transpose()?;
        if let Some(as_of) = &as_of {
            as_of.check()?;
        }
        unread::newer::check_query(&mut *self.db, sql, as_of.as_ref())?;
        let columns = tables.iter().flat_map(TableInfo::columns);
        let floats = columns.filter(|column| column.ty == ColumnType::Float);
        output.stored_floats(floats.map(|column| column.name.to_string()).collect());
        let hidden = &catalog::hidden_tables(&mut *self.db)?;
        self.db.query(&Query { sql, tables, hidden, as_of: as_of.as_ref() }, output)
    }

    /// Visits every row of `table` in key order, as of one moment, and holds only a few at a time.
    ///
    /// # Errors
    /// If the table cannot be read, or `visit` fails.
    pub fn scan<E: From<Error>>(
        &mut self,
        table: &TableInfo,
        mut visit: impl FnMut(Row) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut visited = Ok(());
        self.at_one_moment(|reader| {
            reader.db.scan(table, &mut |row| {
                visited = visit(row);
                if visited.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            })
        })?;
        visited
    }

    fn at_one_moment(&mut self, read: impl FnOnce(&mut Reader) -> Result<()>) -> Result<()> {
        let began = Instant::now();
        let result = self.db.begin_reading(self.time_limit).and_then(|()| read(self));
        self.db.rollback();
        result.map_err(|error| match self.time_limit {
            Some(limit)
                if began.elapsed() >= limit && !matches!(error.kind(), ErrorKind::Output(_)) =>
            {
                let message = format!("the query was ended at its time limit, {limit:?}");
                Error::new(ErrorKind::TimedOut, message)
            }
            _ => unread::explain(error),
        })
    }
}
