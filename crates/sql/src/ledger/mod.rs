//! Checking a ledger against balances. The database does the sums, so their size costs no memory.

mod mismatches;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use rowcast_table::{Column, ColumnType, Row, TableInfo};

pub use mismatches::Mismatch;

use crate::backend::{Backend, TextRow};
use crate::catalog::{self, KnownTable};
use crate::dialect::Lifetime;
use crate::{Error, Recorded, Result, history};

const ROWS_PER_APPEND: usize = 2000;

/// The tables of a ledger, by name.
#[derive(Clone, Copy, Debug)]
pub struct LedgerTables {
    /// It has `height`, `app_hash` and `balance_change_count`, which is null for a block without a ledger.
    pub blocks: &'static str,
    /// It has `height`, `address`, `denom` and a signed `amount`.
    pub changes: &'static str,
    /// It has `address`, `denom` and `amount`, and may keep a history.
    pub balances: &'static str,
}

/// One end of a span of blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// Before its first block.
    Opening,
    /// After its last.
    Closing,
}

/// A ledger as it was at one moment, with scratch tables for the balances at both ends of a span, and
/// for the mismatches. Nothing is committed. Each method fails if the database does.
///
/// A span is the heights of its two ends, so its blocks are those after the first.
pub struct Ledger {
    db: Box<dyn Backend>,
    tables: LedgerTables,
    /// What follows `FROM` for the blocks and for the changes.
    blocks: String,
    changes: String,
    sides: [TableInfo; 2],
    buffers: [Vec<Row>; 2],
    found: TableInfo,
    /// The number that the next mismatch gets.
    next_number: u64,
}

impl Ledger {
    /// `db` is in the transaction of a comparison, and names that begin with `scratch` are free.
    pub(crate) fn new(
        mut db: Box<dyn Backend>,
        known: &BTreeMap<String, KnownTable>,
        tables: LedgerTables,
        scratch: &str,
    ) -> Result<Ledger> {
        let side = |name: &str| {
            let key = ["address", "denom"].map(|name| Column::new(name, ColumnType::Text));
            TableInfo::new(format!("{scratch}_{name}"), key, [Column::whole("amount")])
                .map_err(Error::settings)
        };
        let (sides, found) = ([side("a")?, side("b")?], mismatches::table(scratch)?);
        for table in sides.iter().chain([&found]) {
            db.execute(&db.create_table(table.name(), table, Lifetime::Scratch))?;
        }
        if let Some(add_key) = db.add_key(found.name(), &found) {
            db.execute(&add_key)?;
        }

        // A table that is unread, was dropped, or is older than the ledger has none of its rows.
        let relation = |name: &str, needed: &str, columns: &str| match known.get(name) {
            Some(table) if table.info.column(needed).is_ok() => db.relation(name),
            _ => format!("(SELECT 0 AS height, {columns} WHERE FALSE)"),
        };
        let count = "balance_change_count";
        let blocks = relation(tables.blocks, count, &format!("0 AS {count}, '' AS app_hash"));
        let changes = relation(tables.changes, "amount", "'' AS address, '' AS denom, 0 AS amount");
        let buffers = Default::default();
        Ok(Ledger { db, tables, blocks, changes, sides, buffers, found, next_number: 0 })
    }

    /// The height below which the blocks or their changes were pruned; 0 if neither was.
    pub fn pruned_before(&mut self) -> Result<u64> {
        catalog::pruned_before(&mut *self.db, &[self.tables.blocks, self.tables.changes])
    }

    /// The heights whose blocks say that they have a ledger, from `first` on.
    pub fn heights(&mut self, first: u64) -> Result<Vec<RangeInclusive<u64>>> {
        self.stretches(&self.counts(first))
    }

    /// The heights, from `first` on, that have more or fewer changes than their blocks count.
    pub fn miscounted(&mut self, first: u64) -> Result<Vec<RangeInclusive<u64>>> {
        let (counts, changes) = (self.counts(first), &self.changes);
        self.stretches(&format!(
            "SELECT height FROM (
                {counts} UNION ALL SELECT height, -count(*) FROM {changes} AS c WHERE height >= {first} GROUP BY height
             ) AS counts GROUP BY height HAVING sum(number) <> 0"
        ))
    }

    /// How many changes the blocks of a span count.
    pub fn change_count(&mut self, [from, to]: [u64; 2]) -> Result<u64> {
        let counts = self.counts(from + 1);
        let sql = format!("SELECT sum(number) FROM ({counts} AND height <= {to}) AS counts");
        Ok(self.db.values(&sql)?.concat().parse().unwrap_or_default())
    }

    /// The highest of `heights` whose block has an app hash, with that hash.
    pub fn last_app_hash(&mut self, heights: RangeInclusive<u64>) -> Result<Option<(u64, String)>> {
        let (blocks, (first, last)) = (&self.blocks, heights.into_inner());
        let found = self.db.values(&format!(
            "SELECT height, app_hash FROM {blocks} AS b
             WHERE height BETWEEN {first} AND {last} AND app_hash IS NOT NULL ORDER BY height DESC LIMIT 1"
        ))?;
        let Ok([height, hash]) = <[String; 2]>::try_from(found) else { return Ok(None) };
        Ok(height.parse().ok().map(|height| (height, hash)))
    }

    /// The heights that the balances' history answers for, if they keep one.
    pub fn history(&mut self) -> Result<Option<Recorded>> {
        Ok(history::recorded(&mut *self.db)?.remove(self.tables.balances))
    }

    /// Forgets the balances of a side.
    pub fn clear(&mut self, side: Side) -> Result<()> {
        self.buffers[side as usize].clear();
        self.db.end_appends()?;
        self.db.execute(&self.db.truncate(self.sides[side as usize].name()))
    }

    /// Makes the closing balances the opening ones, and the other way round.
    pub fn swap_sides(&mut self) -> Result<()> {
        self.flush()?;
        self.sides.swap(0, 1);
        Ok(())
    }

    /// Adds a balance to a side: an address, a denom and an amount.
    pub fn add(&mut self, side: Side, balance: Row) -> Result<()> {
        self.buffers[side as usize].push(balance);
        if self.buffers[side as usize].len() < ROWS_PER_APPEND {
            return Ok(());
        }
        self.append(side)
    }

    /// Adds all that the table of balances has to a side; with a `height`, all that its history has there.
    pub fn add_stored(&mut self, side: Side, height: Option<u64>) -> Result<()> {
        self.flush()?;
        let rows = match height {
            Some(height) => self.versions_at(&height.to_string()),
            None => self.db.relation(self.tables.balances),
        };
        let side = self.side_relation(side);
        self.db.execute(&format!("INSERT INTO {side} SELECT address, denom, amount FROM {rows}"))
    }

    fn append(&mut self, side: Side) -> Result<()> {
        let rows = std::mem::take(&mut self.buffers[side as usize]);
        if rows.is_empty() {
            return Ok(());
        }
        self.db.append(&self.side_relation(side), &self.sides[side as usize], &rows)
    }

    fn flush(&mut self) -> Result<()> {
        self.append(Side::Opening)?;
        self.append(Side::Closing)?;
        self.db.end_appends()
    }

    fn side_relation(&self, side: Side) -> String {
        self.db.relation(self.sides[side as usize].name())
    }

    fn history_relation(&self) -> String {
        self.db.relation(&format!("{}_history", self.tables.balances))
    }

    /// What follows `FROM` for the versions `v` that held at `height`, which is an expression.
    fn versions_at(&self, height: &str) -> String {
        let history = self.history_relation();
        format!("{history} AS v WHERE v._from <= {height} AND (v._to IS NULL OR v._to > {height})")
    }

    /// The query for the `height` and the `number` of changes of each block with a ledger.
    fn counts(&self, first: u64) -> String {
        format!(
            "SELECT height, balance_change_count AS number FROM {} AS b
             WHERE balance_change_count IS NOT NULL AND height >= {first}",
            self.blocks
        )
    }

    /// The runs of consecutive heights in the answer to `query`, in order.
    fn stretches(&mut self, query: &str) -> Result<Vec<RangeInclusive<u64>>> {
        let rows = self.db.select(&format!(
            "SELECT min(height), max(height) FROM (
                SELECT height, height - row_number() OVER (ORDER BY height) AS run FROM ({query}) AS heights
             ) AS runs GROUP BY run ORDER BY 1"
        ))?;
        let height = |text: &Option<String>| text.as_ref()?.parse().ok();
        let stretch = |row: &TextRow| Some(height(&row[0])?..=height(&row[1])?);
        let stretches: Option<Vec<_>> = rows.iter().map(stretch).collect();
        stretches.ok_or_else(|| self.foreign_value())
    }

    fn foreign_value(&self) -> Error {
        self.db.conflict(self.tables.changes, "holds a value that rowcast did not write")
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        self.db.rollback();
    }
}
