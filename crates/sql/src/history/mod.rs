//! The `<table>_history` tables, and the record of the heights that they cover.

mod functions;
mod prune;
mod write;

use std::collections::{BTreeMap, BTreeSet};

use rowcast_engine::RAW_TABLE;
use rowcast_table::{Keeps, TableInfo, TableSchema};

pub(crate) use functions::{function_name, prepare as prepare_functions};
pub(crate) use prune::prune;
pub(crate) use write::{begin_at, reconcile, record, restart};

use crate::backend::Backend;
use crate::catalog::{self, KnownTable};
use crate::dialect::{Dialect, literal, names};
use crate::{Error, ErrorKind, load, tables};

pub(crate) const RECORDED: &str = "_rowcast_history";
/// In the meta table, what the name of a table comes after if its oldest rows were pruned.
const PRUNED: &str = "pruned ";
pub(crate) const HOLES: &str = "_rowcast_holes";

/// The heights that a table's history answers for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Recorded {
    /// The stream whose heights they are.
    pub stream: String,
    /// The first.
    pub since: u64,
    /// The last, which is where the stream stands.
    pub until: u64,
    /// The first and last height of each stretch between them whose blocks were not seen.
    pub holes: Vec<[u64; 2]>,
}

impl Recorded {
    /// Why it has no answer for `height`.
    fn objection(&self, height: u64) -> Option<String> {
        let Recorded { since, until, holes, .. } = self;
        match holes.iter().find(|[first, last]| (*first..=*last).contains(&height)) {
            Some([first, last]) => Some(format!("its history has a hole from {first} to {last}")),
            None => (!(*since..=*until).contains(&height))
                .then(|| format!("its history covers {since} to {until}")),
        }
    }
}

/// By the name of the table.
pub(crate) fn recorded(db: &mut dyn Backend) -> Result<BTreeMap<String, Recorded>, Error> {
    let (streams, relations) = (catalog::streams(db)?, db.relations()?);
    let [registry, holes] = [RECORDED, HOLES].map(|name| db.dialect().relation(name));
    let holes =
        db.select(&format!("SELECT stream, first_height, last_height FROM {holes} ORDER BY 2"))?;
    let number = |text: &Option<String>| text.as_ref()?.parse::<u64>().ok();
    let rows = db.select(&format!("SELECT name, stream, since FROM {registry}"))?;
    let parse = |row: &Vec<Option<String>>| {
        let (name, stream, since) = (row[0].clone()?, row[1].clone()?, number(&row[2])?);
        let own = holes.iter().filter(|hole| hole[0] == row[1]);
        let holes = own
            .filter_map(|hole| Some([number(&hole[1])?, number(&hole[2])?]))
            .filter(|[_, last]| *last >= since);
        let until =
            streams.get(&stream).and_then(|stream| stream.checkpoint.height).unwrap_or(since);
        // Dropping a history is the way to end it.
        relations
            .contains(&format!("{name}_history"))
            .then(|| (name, Recorded { stream, since, until, holes: holes.collect() }))
    };
    Ok(rows.iter().filter_map(parse).collect())
}

/// How a transaction begins.
pub(crate) struct Start<'a> {
    pub(crate) stream: &'a str,
    /// The tables that were there.
    pub(crate) known: &'a BTreeMap<String, KnownTable>,
    /// The height of their rows, for blocks to build on. A load has none.
    pub(crate) held: Option<u64>,
    /// The first height that it writes.
    pub(crate) height: u64,
    pub(crate) is_backdated: bool,
}

/// Makes the histories that are missing. Gives, for each table of `schema`, that which it has.
pub(crate) fn prepare(
    db: &mut dyn Backend,
    schema: &TableSchema,
    start: &Start<'_>,
) -> Result<Vec<Option<TableInfo>>, Error> {
    let recorded = recorded(db)?;
    // Once the raw table has a history, so does each new table: its rows may come from there.
    let raw = recorded.get(RAW_TABLE).filter(|raw| raw.stream == start.stream);
    let once_kept =
        db.select(&format!("SELECT name FROM {}", db.dialect().relation(RECORDED)))?.concat();
    let (hidden, mut histories) = (catalog::unread(db)?, Vec::new());
    for table in schema.tables() {
        let (is_new, is_kept) =
            (!start.known.contains_key(table.name()), recorded.contains_key(table.name()));
        let is_wanted = match table.keeps() {
            Keeps::Latest => is_kept || is_new && raw.is_some(),
            keeps => keeps == Keeps::History,
        };
        // All streams share the raw table, and its history can have only one's heights.
        let is_anothers =
            recorded.get(table.name()).is_some_and(|kept| kept.stream != start.stream);
        if !is_wanted || is_anothers || hidden.contains_key(table.name()) {
            histories.push(None);
            continue;
        }
        let history = table.history().map_err(|error| {
            tables::conflict(db, table.name(), &format!("cannot keep a history: {error}"))
        })?;
        let known = start.known.get(history.name()).filter(|_| is_kept);
        tables::prepare(db, start.stream, &history, known)?;
        let since = match (start.held, raw) {
            _ if is_kept => None,
            (_, Some(raw))
                if is_new
                    && start.is_backdated
                    && !once_kept.contains(&Some(table.name().into())) =>
            {
                Some(raw.since)
            }
            (Some(held), _) if !is_new => {
                let (from, to, columns) = (
                    db.dialect().relation(table.name()),
                    db.dialect().relation(history.name()),
                    names(table.columns()),
                );
                let stores = catalog::streams(db)?
                    .remove(start.stream)
                    .into_iter()
                    .flat_map(|own| own.stores.into_keys());
                let is_own = load::scope(table, &stores.collect());
                db.execute(&format!("INSERT INTO {to} ({columns}, _from) SELECT {columns}, {held} FROM {from} AS o WHERE {is_own}"))?;
                Some(held)
            }
            _ => Some(start.height),
        };
        tables::finish(db, &history, known.is_none())?;
        if let Some(since) = since {
            db.execute(&format!(
                "INSERT INTO {} VALUES ({}, {}, {since}) ON CONFLICT (name) DO UPDATE SET stream = excluded.stream, since = excluded.since",
                db.dialect().relation(RECORDED),
                literal(table.name()),
                literal(start.stream)
            ))?;
        }
        histories.push(Some(history));
    }
    Ok(histories)
}

/// Records that the heights from `first` until `next` are not covered, and forgets any later holes.
pub(crate) fn note_hole(
    db: &mut dyn Backend,
    stream: &str,
    first: u64,
    next: u64,
) -> Result<(), Error> {
    let (holes, stream) = (db.dialect().relation(HOLES), literal(stream));
    let mut sql = format!(
        "DELETE FROM {holes} WHERE stream = {stream} AND first_height >= {};",
        first.min(next)
    );
    // A stream that has gone back has its heights anew.
    sql += &format!(
        "UPDATE {holes} SET last_height = {next} - 1 WHERE stream = {stream} AND last_height >= {next};"
    );
    if first < next {
        sql += &format!("INSERT INTO {holes} VALUES ({stream}, {first}, {})", next - 1);
    }
    db.execute(&sql)
}

/// A query's view of the database as of one height.
pub(crate) struct AsOf<'a> {
    pub(crate) height: u64,
    pub(crate) tables: &'a [TableInfo],
    pub(crate) recorded: BTreeMap<String, Recorded>,
    pub(crate) views: BTreeSet<String>,
    settings: BTreeMap<String, String>,
    /// Whether the raw table has rows of several streams.
    is_raw_shared: bool,
}

impl<'a> AsOf<'a> {
    pub(crate) fn new(
        db: &mut dyn Backend,
        height: u64,
        tables: &'a [TableInfo],
    ) -> Result<AsOf<'a>, Error> {
        let with_heights =
            catalog::streams(db)?.into_values().filter(|stream| stream.checkpoint.height.is_some());
        let (views, settings) = (catalog::views(db)?.into_keys().collect(), catalog::settings(db)?);
        Ok(AsOf {
            height,
            tables,
            recorded: recorded(db)?,
            views,
            settings,
            is_raw_shared: with_heights.count() > 1,
        })
    }

    /// The height below which a table that only grows was pruned.
    fn pruned_before(&self, table: &str) -> u64 {
        self.settings
            .get(&format!("{PRUNED}{table}"))
            .and_then(|height| height.parse().ok())
            .unwrap_or_default()
    }

    /// That some table has the height, even if the query reads none.
    pub(crate) fn check(&self) -> Result<(), Error> {
        let longest = self.recorded.iter().min_by_key(|(_, recorded)| recorded.since);
        match longest {
            _ if self
                .recorded
                .values()
                .any(|recorded| recorded.objection(self.height).is_none()) =>
            {
                Ok(())
            }
            Some((_, recorded)) => {
                let objection = recorded.objection(self.height).unwrap_or_default();
                Err(Error::new(
                    ErrorKind::NotRecorded,
                    format!("height {} is not recorded in the database: {objection}", self.height),
                ))
            }
            None => Err(Error::new(
                ErrorKind::NotRecorded,
                "the database keeps no history; index with --history",
            )),
        }
    }

    pub(crate) fn check_table(&self, table: &str) -> Result<(), Error> {
        let objection = match self.recorded.get(table) {
            _ if table == RAW_TABLE && self.is_raw_shared => {
                Some("several streams share it, each with its own heights".to_owned())
            }
            Some(recorded) => recorded.objection(self.height),
            None if self
                .tables
                .iter()
                .any(|known| known.name() == table && self.is_by_height(known)) =>
            {
                let first = self.pruned_before(table);
                (self.height < first).then(|| format!("it was pruned before {first}"))
            }
            None => Some("it keeps no history; index with --history".to_owned()),
        };
        let message =
            |objection| format!("height {} of {table} is not recorded: {objection}", self.height);
        objection
            .map_or(Ok(()), |objection| Err(Error::new(ErrorKind::NotRecorded, message(objection))))
    }

    /// The table whose history `name` is.
    pub(crate) fn subject<'n>(&self, name: &'n str) -> Option<&'n str> {
        name.strip_suffix("_history").filter(|table| self.recorded.contains_key(*table))
    }

    /// Whether `table` only grows, by height.
    pub(crate) fn is_by_height(&self, table: &TableInfo) -> bool {
        table.keeps() == Keeps::Everything
            && table.columns()[0].name == "height"
            && self.subject(table.name()).is_none()
    }
}

/// The rows of `table` as of `height`, which is an expression.
pub(crate) fn rows_at(dialect: &Dialect, table: &str, columns: &str, height: &str) -> String {
    let history = dialect.relation(&format!("{table}_history"));
    format!(
        "SELECT {columns} FROM {history} WHERE _from <= {height} AND (_to IS NULL OR _to > {height})"
    )
}
