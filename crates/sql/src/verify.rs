//! Comparing the tables with a whole state, in scratch copies that are never committed.

use std::collections::BTreeMap;
use std::time::SystemTime;

use itertools::Itertools;
use rowcast_engine::{Batch, LoadEnd, Loader, RAW_TABLE, Sink, StreamState};
use rowcast_table::{Column, Retention, Row, TableId, TableInfo, TableSchema, Value};

use crate::backend::{Access, Backend};
use crate::catalog::{self, KnownTable};
use crate::dialect::{Lifetime, differs, join, same_key};
use crate::{Error, Ledger, LedgerTables, Result, Target, load, select, tables};

const EXAMPLES: usize = 5;

/// A [`Sink`] that writes nothing: it compares the state that it is given with the tables. It sees
/// them as they were when it was opened, so a follower may go on meanwhile.
pub struct Verifier {
    db: Box<dyn Backend>,
    streams: BTreeMap<String, StreamState>,
    known: BTreeMap<String, KnownTable>,
    comparisons: Vec<Comparison>,
    /// Reported only at the end, so that the source's own error comes first if it is another chain.
    mismatch: Option<Error>,
}

/// How one table compares with the source.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Comparison {
    /// The table, with the columns that were compared.
    pub table: TableInfo,
    /// The rows that the source has.
    pub rows: u64,
    /// Those of them that the database lacks.
    pub missing: u64,
    /// Those that the database has with other values.
    pub different: u64,
    /// The rows that only the database has.
    pub extra: u64,
    /// The first few of each kind, as the database and as the source has them.
    pub examples: Vec<[Option<Row>; 2]>,
}

impl Verifier {
    /// Connects to `target`.
    ///
    /// # Errors
    /// As for [`Reader::open`](crate::Reader::open).
    pub fn open(target: &Target) -> Result<Verifier> {
        let mut db = target.connect(Access::Read)?;
        db.begin_comparing()?;
        catalog::require(&mut *db)?;
        let (streams, known) = (catalog::streams(&mut *db)?, catalog::tables(&mut *db)?);
        Ok(Verifier { db, streams, known, comparisons: Vec::new(), mismatch: None })
    }

    /// Where `stream` stands.
    pub fn stream(&self, stream: &str) -> Option<&StreamState> {
        self.streams.get(stream)
    }

    /// Where each stream stands, by its name.
    pub fn streams(&self) -> &BTreeMap<String, StreamState> {
        &self.streams
    }

    /// As [`Verifier::finish`], and goes on to the ledger, which it sees as of the same moment.
    ///
    /// # Errors
    /// Also if the database cannot make scratch tables.
    pub fn into_ledger(self, tables: LedgerTables) -> Result<(Vec<Comparison>, Ledger)> {
        let scratch = format!("rowcast_verify_{}", nonce());
        let ledger = Ledger::new(self.db, &self.known, tables, &scratch)?;
        self.mismatch.map_or(Ok((self.comparisons, ledger)), Err)
    }

    /// One for each table of the state that was given.
    ///
    /// # Errors
    /// If the database's tables are not those that the state was decoded to.
    pub fn finish(mut self) -> Result<Vec<Comparison>> {
        self.db.rollback();
        self.mismatch.map_or(Ok(self.comparisons), Err)
    }

    fn compare(&mut self, table: &TableInfo, scratch: &str, scope: &str) -> Result<Comparison> {
        // The wording of a raw entry's reason changes between versions, so it is not compared.
        let stored = self.known.get(table.name()).map_or(table, |known| &known.info);
        let values = table.value_columns().iter().filter(|column| {
            (table.name(), &*column.name) != (RAW_TABLE, "reason")
                && stored.columns().contains(column)
        });
        let table = TableInfo::new(table.name(), table.key_columns().to_vec(), values.cloned())
            .map_err(Error::settings)?;
        let db = &mut *self.db;
        let new = db.relation(scratch);
        let old = if self.known.contains_key(table.name()) {
            db.relation(table.name())
        } else {
            format!("(SELECT * FROM {new} WHERE FALSE)")
        };
        load::index_scratch(db, scratch, &table)?;
        let (same_key, differs) = (same_key(&table), differs(&table));
        let mut examples = Vec::new();
        let mut count = |rows: String, sides| {
            let count = db.count(&rows)?;
            if count > 0 {
                examples.extend(first_rows(db, &table, &rows, sides)?);
            }
            Ok::<_, Error>(count)
        };
        let (old, new_rows) = (format!("{old} AS o"), format!("{new} AS n"));
        let is_not_in = |rows: &str| format!("NOT EXISTS (SELECT 1 FROM {rows} WHERE {same_key})");
        let missing = count(format!("{new_rows} WHERE {}", is_not_in(&old)), [None, Some("n")])?;
        let different = format!("{old} JOIN {new_rows} ON {same_key} WHERE {differs}");
        let different = count(different, [Some("o"), Some("n")])?;
        let extra = format!("{old} WHERE {scope} AND {}", is_not_in(&new_rows));
        let extra = count(extra, [Some("o"), None])?;
        Ok(Comparison { rows: db.count(&new)?, table, missing, different, extra, examples })
    }
}

/// Two verifiers may run at once, and need different names.
fn nonce() -> u128 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos()
}

/// `sides` are the names, within `rows`, of the database's row and the source's.
fn first_rows(
    db: &mut dyn Backend,
    table: &TableInfo,
    rows: &str,
    sides: [Option<&str>; 2],
) -> Result<Vec<[Option<Row>; 2]>> {
    let columns = sides.iter().flatten().cartesian_product(table.columns());
    let columns = columns.map(|(side, column)| db.as_text(side, column)).join(", ");
    let side = sides[0].unwrap_or("n");
    let order = join(table.key_columns(), ", ", |name| format!("{side}.{name}"));
    let sql = format!("SELECT {columns} FROM {rows} ORDER BY {order} LIMIT {EXAMPLES}");
    let found = db.select(&sql)?;
    // What was tampered with need not be of its column's type.
    let value = |(column, text): (&Column, Option<String>)| {
        text.map_or(Value::Null, |text| {
            select::parse(&text, column.ty).unwrap_or_else(|| text.as_str().into())
        })
    };
    let pair = |cells: Vec<Option<String>>| {
        let mut cells = cells.into_iter();
        sides.map(|side| side.map(|_| table.columns().iter().zip(&mut cells).map(value).collect()))
    };
    Ok(found.into_iter().map(pair).collect())
}

impl Sink for Verifier {
    type Error = Error;

    fn claim(&mut self, _: &str) -> Result<Option<StreamState>> {
        Ok(None)
    }

    fn load<'a>(
        &'a mut self,
        stream: &'a str,
        schema: &'a TableSchema,
    ) -> Result<Box<dyn Loader<Error = Error> + 'a>> {
        let db = &mut *self.db;
        for (name, known) in &self.known {
            let is_alike = match schema.find(name) {
                _ if known.info.retention() == Retention::Everything => true,
                Some(id) => {
                    let (ours, theirs) = (known.info.columns(), schema[id].columns());
                    // A later release may add a column of its own, which its next commit makes.
                    let is_ours = |it: &Column| ours.contains(it) || it.name.starts_with('_');
                    theirs.iter().all(is_ours) && ours.iter().all(|column| theirs.contains(column))
                }
                None => known.stream != stream || db.count(&db.relation(name))? == 0,
            };
            if !is_alike {
                let problem = "was made with other layouts or definitions. Give those that it was indexed with";
                self.mismatch.get_or_insert(db.conflict(name, problem));
            }
        }
        let (nonce, mut scratch) = (nonce(), Vec::new());
        for (position, table) in schema.tables().iter().enumerate() {
            scratch.push(format!("_rowcast_verify_{nonce}_{position}"));
            db.execute(&db.create_table(&scratch[position], table, Lifetime::Scratch))?;
        }
        Ok(Box::new(Comparing { verifier: self, stream, schema, scratch }))
    }

    fn commit(&mut self, _: &str, _: Batch<'_>) -> Result<()> {
        Err(Error::settings("tables can be compared only with a whole state"))
    }
}

struct Comparing<'a> {
    verifier: &'a mut Verifier,
    stream: &'a str,
    schema: &'a TableSchema,
    scratch: Vec<String>,
}

impl Loader for Comparing<'_> {
    type Error = Error;

    fn write(&mut self, rows: Vec<(TableId, Row)>) -> Result<()> {
        load::append(&mut *self.verifier.db, self.schema, rows, &self.scratch)
    }

    fn commit(self: Box<Self>, end: &LoadEnd) -> Result<()> {
        let Comparing { verifier, stream, schema, scratch } = *self;
        verifier.db.end_appends()?;
        if verifier.mismatch.is_some() {
            return Ok(());
        }
        let mut stores = end.raw_stores.clone();
        stores.extend(catalog::stores(&mut *verifier.db, stream)?);
        for (table, scratch) in schema.tables().iter().zip(&scratch) {
            if table.retention() != Retention::Everything {
                let comparison =
                    verifier.compare(table, scratch, &tables::scope(table, &stores))?;
                verifier.comparisons.push(comparison);
            }
        }
        Ok(())
    }
}
