//! Comparing the tables with a whole state, in scratch copies that are never committed.

use std::collections::BTreeMap;
use std::time::SystemTime;

use rowcast_engine::{Batch, LoadEnd, Loader, RAW_TABLE, Select, Sink, StreamState};
use rowcast_table::{Column, Keeps, Row, TableId, TableInfo, TableSchema, Value};

use crate::backend::{self, Access, Backend};
use crate::catalog::{self, KnownTable};
use crate::dialect::{join, quote};
use crate::{Error, ErrorKind, Target, load, reader, tables, values};

const EXAMPLES: usize = 5;

/// A [`Sink`] that writes nothing: it compares the state that it is given with the tables. It sees
/// them as they were when it was opened, so a follower may go on meanwhile.
pub struct Verifier {
    db: Box<dyn Backend>,
    streams: BTreeMap<String, StreamState>,
    known: BTreeMap<String, KnownTable>,
    comparisons: Vec<Comparison>,
    /// It waits for the end, as another chain's state would cause it too.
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
    pub fn open(target: &Target) -> Result<Verifier, Error> {
        let mut db = backend::connect(target, Access::Read)?;
        db.begin_comparing()?;
        if !catalog::is_present(&mut *db)? {
            return Err(reader::not_indexed(db.place()));
        }
        let (streams, known) = (catalog::streams(&mut *db)?, catalog::tables(&mut *db)?);
        Ok(Verifier { db, streams, known, comparisons: Vec::new(), mismatch: None })
    }

    /// Where `stream` stands.
    pub fn stream(&self, stream: &str) -> Option<&StreamState> {
        self.streams.get(stream)
    }

    /// One for each table of the state that was given.
    ///
    /// # Errors
    /// If the database's tables are not those that the state was decoded to.
    pub fn finish(mut self) -> Result<Vec<Comparison>, Error> {
        self.db.rollback();
        self.mismatch.map_or(Ok(self.comparisons), Err)
    }

    fn compare(
        &mut self,
        table: &TableInfo,
        scratch: &str,
        in_scope: &str,
    ) -> Result<Comparison, Error> {
        // A reason is in the words of whichever version wrote it.
        let stored = self.known.get(table.name()).map_or(table, |known| &known.info);
        let values = table.value_columns().iter().filter(|column| {
            (table.name(), &*column.name) != (RAW_TABLE, "reason")
                && stored.columns().contains(column)
        });
        let table = TableInfo::new(table.name(), table.key_columns().to_vec(), values.cloned())
            .map_err(Error::settings)?;
        let db = &mut *self.db;
        let new = db.dialect().relation(scratch);
        let old = if self.known.contains_key(table.name()) {
            db.dialect().relation(table.name())
        } else {
            format!("(SELECT * FROM {new} WHERE FALSE)")
        };
        if let Some(add_key) = db.dialect().add_key(scratch, &table) {
            db.execute(&format!("{add_key} ANALYZE {new}"))?;
        }
        let same_key = join(table.key_columns(), " AND ", |name| format!("o.{name} = n.{name}"));
        let differs = join(table.value_columns(), "", |name| {
            format!(" OR o.{name} IS DISTINCT FROM n.{name}")
        });
        let kinds = [
            (
                format!("{new} AS n WHERE NOT EXISTS (SELECT 1 FROM {old} AS o WHERE {same_key})"),
                [None, Some("n")],
            ),
            (
                format!("{old} AS o JOIN {new} AS n ON {same_key} WHERE FALSE{differs}"),
                [Some("o"), Some("n")],
            ),
            (
                format!(
                    "{old} AS o WHERE {in_scope} AND NOT EXISTS (SELECT 1 FROM {new} AS n WHERE {same_key})"
                ),
                [Some("o"), None],
            ),
        ];
        let (mut counts, mut examples) = ([0; 3], Vec::new());
        for ((rows, sides), count) in kinds.iter().zip(&mut counts) {
            *count = db.count(rows)?;
            if *count > 0 {
                examples.extend(first_rows(db, &table, rows, *sides)?);
            }
        }
        let [missing, different, extra] = counts;
        Ok(Comparison { rows: db.count(&new)?, table, missing, different, extra, examples })
    }
}

/// `sides` are the names, within `rows`, of the database's row and the source's.
fn first_rows(
    db: &mut dyn Backend,
    table: &TableInfo,
    rows: &str,
    sides: [Option<&str>; 2],
) -> Result<Vec<[Option<Row>; 2]>, Error> {
    let shown = |side: &str, column: &Column| {
        values::shown(db.dialect(), &format!("{side}.{}", quote(&column.name)), column.ty)
    };
    let columns: Vec<String> = sides
        .iter()
        .flatten()
        .flat_map(|side| table.columns().iter().map(|column| shown(side, column)))
        .collect();
    let order =
        join(table.key_columns(), ", ", |name| format!("{}.{name}", sides[0].unwrap_or("n")));
    let found = db.select(&format!(
        "SELECT {} FROM {rows} ORDER BY {order} LIMIT {EXAMPLES}",
        columns.join(", ")
    ))?;
    // What was tampered with need not be of its column's type.
    let value = |(column, text): (&Column, Option<String>)| {
        text.map_or(Value::Null, |text| {
            values::parse(&text, column.ty).unwrap_or_else(|| text.as_str().into())
        })
    };
    let pair = |cells: Vec<Option<String>>| {
        let mut cells = cells.into_iter();
        sides.map(|side| side.map(|_| table.columns().iter().zip(&mut cells).map(value).collect()))
    };
    Ok(found.into_iter().map(pair).collect())
}

fn only_states() -> Error {
    Error::new(ErrorKind::Settings, "tables can be compared only with a whole state")
}

impl Sink for Verifier {
    type Error = Error;

    fn claim(&mut self, _: &str) -> Result<Option<StreamState>, Error> {
        Ok(None)
    }

    fn load<'a>(
        &'a mut self,
        stream: &'a str,
        schema: &'a TableSchema,
    ) -> Result<Box<dyn Loader<Error = Error> + 'a>, Error> {
        let db = &mut *self.db;
        for (name, known) in
            self.known.iter().filter(|(_, known)| known.info.keeps() != Keeps::Everything)
        {
            let is_alike = match schema.find(name) {
                Some(id) => {
                    let (ours, theirs) = (known.info.columns(), schema[id].columns());
                    // A later release may add a column of its own, which the next `index` makes.
                    let is_ours = |it: &Column| ours.contains(it) || it.name.starts_with('_');
                    theirs.iter().all(is_ours) && ours.iter().all(|column| theirs.contains(column))
                }
                None => known.stream != stream || db.count(&db.dialect().relation(name))? == 0,
            };
            if !is_alike {
                self.mismatch.get_or_insert(tables::conflict(
                    db,
                    name,
                    "was made with other layouts or definitions. Give those that it was indexed with",
                ));
            }
        }
        // Two of us may be at work at once.
        let nonce = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let mut scratch = Vec::new();
        for (position, table) in schema.tables().iter().enumerate() {
            scratch.push(format!("_rowcast_verify_{nonce}_{position}"));
            db.execute(&db.dialect().create_table(&scratch[position], table, true))?;
        }
        Ok(Box::new(Comparing { verifier: self, stream, schema, scratch }))
    }

    fn commit(&mut self, _: &str, _: Batch<'_>) -> Result<(), Error> {
        Err(only_states())
    }

    fn select(&mut self, _: &Select) -> Result<Vec<Row>, Error> {
        Err(only_states())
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

    fn write(&mut self, rows: Vec<(TableId, Row)>) -> Result<(), Error> {
        load::append(&mut *self.verifier.db, self.schema, rows, |table| {
            &self.scratch[table.index()]
        })
    }

    fn commit(self: Box<Self>, end: &LoadEnd) -> Result<(), Error> {
        let Comparing { verifier, stream, schema, scratch } = *self;
        verifier.db.end_appends()?;
        if verifier.mismatch.is_some() {
            return Ok(());
        }
        let mut stores = end.raw_stores.clone();
        stores.extend(
            verifier.streams.get(stream).into_iter().flat_map(|held| held.stores.keys().cloned()),
        );
        for (table, scratch) in schema
            .tables()
            .iter()
            .zip(&scratch)
            .filter(|(table, _)| table.keeps() != Keeps::Everything)
        {
            let comparison = verifier.compare(table, scratch, &load::scope(table, &stores))?;
            verifier.comparisons.push(comparison);
        }
        Ok(())
    }
}
