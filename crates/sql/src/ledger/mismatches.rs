//! Finding the balances that their changes do not explain, and keeping those until they are asked for.

use std::ops::Range;

use itertools::{Itertools, chain};
use rowcast_table::{Column, ColumnType, Decimal, TableInfo, Text, Value};

use super::{Ledger, Side};
use crate::backend::TextRow;
use crate::{Error, Result};

const ROWS_PER_PAGE: u64 = 1000;

/// A balance that is not its earlier value plus its changes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mismatch {
    /// Whose it is.
    pub address: String,
    /// What it counts.
    pub denom: String,
    /// The height of the opening balance. The changes are those of the blocks after it.
    pub opening_height: u64,
    /// The height of the closing balance.
    pub closing_height: u64,
    /// The balance at the opening height.
    pub opening: Decimal,
    /// The sum of its changes.
    pub changes: Decimal,
    /// The balance at the closing height.
    pub closing: Decimal,
    /// The closing balance, less the opening one and the changes.
    pub unexplained: Decimal,
}

/// Its key is a number, as an address and a denom from an event may be too long for one.
pub(super) fn table(scratch: &str) -> Result<TableInfo> {
    let values = chain!(
        ["address", "denom"].map(|name| Column::new(name, ColumnType::Text)),
        ["opening_height", "closing_height"].map(|name| Column::new(name, ColumnType::Int64)),
        ["opening", "changes", "closing", "unexplained"].map(Column::whole),
    );
    TableInfo::new(format!("{scratch}_found"), [Column::new("number", ColumnType::Int64)], values)
        .map_err(Error::settings)
}

fn parse(row: TextRow) -> Option<Mismatch> {
    let [_, address, denom, from, to, amounts @ ..] = <[_; 9]>::try_from(row).ok()?;
    // A sum of no rows is null.
    let [opening, changes, closing, unexplained] =
        amounts.map(|amount| amount.as_deref().unwrap_or("0").parse().ok());
    Some(Mismatch {
        address: address.unwrap_or_default(),
        denom: denom.unwrap_or_default(),
        opening_height: from?.parse().ok()?,
        closing_height: to?.parse().ok()?,
        opening: opening?,
        changes: changes?,
        closing: closing?,
        unexplained: unexplained?,
    })
}

fn pages(numbers: Range<u64>) -> impl Iterator<Item = String> {
    let end = numbers.end;
    numbers.step_by(ROWS_PER_PAGE as usize).map(move |first| {
        format!("number >= {first} AND number < {}", end.min(first + ROWS_PER_PAGE))
    })
}

impl Ledger {
    /// Whether the changes of a span lead from the opening balances to the closing ones. A balance that
    /// is the same at both ends may be left out of both.
    pub fn adds_up(&mut self, span: [u64; 2]) -> Result<bool> {
        self.flush()?;
        let mismatches = self.of_sides(span);
        Ok(self.db.select(&format!("SELECT 1 FROM {mismatches} LIMIT 1"))?.is_empty())
    }

    /// Keeps each balance for which they do not, and returns the numbers that those were given.
    pub fn record(&mut self, span: [u64; 2]) -> Result<Range<u64>> {
        self.flush()?;
        self.insert(&span[0].to_string(), &self.of_sides(span))
    }

    /// The same for each block of a span by itself, against the history of the balances.
    pub fn record_by_history(&mut self, span: [u64; 2]) -> Result<Range<u64>> {
        self.flush()?;
        let (history, [from, to]) = (self.history_relation(), span);
        let within = |end: &str| format!("{history} WHERE {end} > {from} AND {end} <= {to}");
        let terms =
            [("_to", within("_to")), ("height", self.changes_of(span)), ("_from", within("_from"))];
        let numbers = self.insert("height - 1", &self.mismatches_of(terms))?;

        // A balance that a block left alone has no version that begins or ends there.
        let (found, versions) =
            (self.db.relation(self.found.name()), self.versions_at("f.closing_height"));
        let balance = format!(
            "(SELECT v.amount FROM {versions} AND v.address = f.address AND v.denom = f.denom LIMIT 1)"
        );
        self.db.execute(&format!(
            "UPDATE {found} AS f SET opening = {balance}, closing = {balance}
             WHERE number >= {} AND opening IS NULL AND closing IS NULL",
            numbers.start
        ))?;
        Ok(numbers)
    }

    /// Among the mismatches with these `numbers`, gives each that was left out of both sides its
    /// balance. `look_up` takes an address and a denom, and returns `None` if there is no such balance.
    ///
    /// # Errors
    /// Also if `look_up` fails.
    pub fn fill_unchanged<E: From<Error>>(
        &mut self,
        numbers: Range<u64>,
        mut look_up: impl FnMut(&Text, &Text) -> Result<Option<Value>, E>,
    ) -> Result<(), E> {
        let found = self.db.relation(self.found.name());
        let columns = ["opening", "closing"].map(Column::whole);
        for page in pages(numbers) {
            let mut filled = Vec::new();
            for row in self.db.select(&format!(
                "SELECT number, address, denom FROM {found} WHERE {page} AND opening IS NULL AND closing IS NULL"
            ))? {
                let [Some(number), Some(address), Some(denom)] = &row[..] else { continue };
                let number = number.parse().map_err(|_| self.foreign_value())?;
                if let Some(amount) = look_up(&Text::from_stored(address), &Text::from_stored(denom))? {
                    filled.push(vec![Value::Int(number), amount.clone(), amount]);
                }
            }
            if !filled.is_empty() {
                self.db.upsert(&self.found, &columns.each_ref(), &filled)?;
            }
        }
        Ok(())
    }

    /// The number that the next mismatch will get.
    pub fn next_number(&self) -> u64 {
        self.next_number
    }

    /// Forgets the mismatches with these numbers.
    pub fn discard(&mut self, numbers: Range<u64>) -> Result<()> {
        self.db.end_appends()?;
        let (found, Range { start, end }) = (self.db.relation(self.found.name()), numbers);
        self.db.execute(&format!("DELETE FROM {found} WHERE number >= {start} AND number < {end}"))
    }

    /// How many mismatches are kept.
    pub fn mismatch_count(&mut self) -> Result<u64> {
        self.db.end_appends()?;
        self.db.count(&self.db.relation(self.found.name()))
    }

    /// All of them, in the order of their numbers. It holds only a few at a time.
    pub fn mismatches(&mut self) -> impl Iterator<Item = Result<Mismatch>> {
        let found = self.db.relation(self.found.name());
        let read = pages(0..self.next_number).map(move |page| {
            let rows =
                self.db.select(&format!("SELECT * FROM {found} WHERE {page} ORDER BY number"))?;
            let mismatches: Option<Vec<Mismatch>> = rows.into_iter().map(parse).collect();
            mismatches.ok_or_else(|| self.foreign_value())
        });
        read.flatten_ok()
    }

    fn changes_of(&self, [from, to]: [u64; 2]) -> String {
        format!("{} AS c WHERE height > {from} AND height <= {to}", self.changes)
    }

    fn of_sides(&self, span: [u64; 2]) -> String {
        let height = span[1].to_string();
        let [opening, closing] = [Side::Opening, Side::Closing].map(|it| self.side_relation(it));
        self.mismatches_of([opening, self.changes_of(span), closing].map(|rows| (&*height, rows)))
    }

    /// What follows `FROM` for the mismatches. `terms` are the opening balances, the changes and the
    /// closing balances: for each the height that a row counts towards, and what follows `FROM`.
    fn mismatches_of(&self, terms: [(&str, String); 3]) -> String {
        const NAMES: [&str; 3] = ["opening", "changes", "closing"];
        let db = &*self.db;
        let null = db.cell(&Value::Null, &Column::whole("amount"));
        let term = |(own, (height, rows)): (&str, (&str, String))| {
            let amounts = NAMES
                .map(|name| format!("{} AS {name}", if name == own { "amount" } else { &null }));
            format!("SELECT {height} AS height, address, denom, {} FROM {rows}", amounts.join(", "))
        };
        let terms = NAMES.into_iter().zip(terms).map(term).join(" UNION ALL ");
        let sums = NAMES.map(|name| format!("{} AS {name}", db.sum(name))).join(", ");
        let [opening, changes, closing] = NAMES.map(|name| format!("coalesce({name}, 0)"));
        let unexplained = db.subtract(&db.subtract(&closing, &opening), &changes);
        // The cast may round in SQLite, but never to zero.
        format!(
            "(SELECT sums.*, {unexplained} AS unexplained FROM (
                SELECT height, address, denom, {sums} FROM ({terms}) AS terms GROUP BY height, address, denom
             ) AS sums) AS balances WHERE CAST(unexplained AS numeric) <> 0"
        )
    }

    /// The balances' keys sort by their bytes in both databases, and a union takes that order from them.
    fn insert(&mut self, opening_height: &str, mismatches: &str) -> Result<Range<u64>> {
        let (found, first) = (self.db.relation(self.found.name()), self.next_number);
        self.db.execute(&format!(
            "INSERT INTO {found} SELECT {first} + row_number() OVER (ORDER BY height, address, denom) - 1,
                address, denom, {opening_height}, height, opening, changes, closing, unexplained FROM {mismatches}"
        ))?;
        let end = self.db.values(&format!("SELECT max(number) + 1 FROM {found}"))?;
        self.next_number = first.max(end.concat().parse().unwrap_or_default());
        Ok(first..self.next_number)
    }
}
