//! Committing a batch of blocks in one transaction.

use rowcast_engine::{Batch, Evidence, RAW_TABLE, TableChanges};
use rowcast_table::{Column, Key, Row, TableInfo, TableSchema};

use crate::backend::Backend;
use crate::history::{self, Head};
use crate::transaction::Transaction;
use crate::unread::{self, Reasons, Writes};
use crate::{Result, catalog, guesses, tables, views};

/// The schema of the last batch, whose tables are known to be in place.
pub(crate) struct Prepared {
    schema: TableSchema,
    /// For each of its tables, the history if it keeps one.
    histories: Vec<Option<TableInfo>>,
    /// Whether it is known to leave out no table of its stream.
    is_whole: bool,
    /// Its tables that are hidden as unread, and what shows that they are.
    hidden: Reasons,
    evidence: Evidence,
    /// The guesses that it has dropped for good, until the writer takes them.
    pub(crate) dropped: Vec<String>,
}

impl Prepared {
    /// Whether `name` is one of its tables or histories, and can be read.
    pub(crate) fn has(&self, name: &str) -> bool {
        self.schema.find(name).is_some() && !self.hidden.contains_key(name)
            || self.histories.iter().flatten().any(|history| history.name() == name)
    }

    /// Whether it still holds after another stream has prepared the tables as `other`.
    pub(crate) fn agrees_with(&self, other: &Prepared) -> bool {
        let names = self.schema.tables().iter().map(TableInfo::name);
        let mut shared = names.filter(|name| other.schema.find(name).is_some());
        shared.all(|name| self.hidden.contains_key(name) == other.hidden.contains_key(name))
    }
}

/// `prepared` is what the last call returned. Also returns whether a table or view may have changed.
pub(crate) fn commit(
    db: &mut dyn Backend,
    stream: &str,
    batch: Batch<'_>,
    stored: Option<u64>,
    mut prepared: Option<Prepared>,
) -> Result<(Prepared, bool)> {
    let Batch { schema, checkpoint, stores, is_backdated, .. } = batch;
    let heights: Vec<u64> = batch.blocks.iter().filter_map(|block| block.height).collect();
    let (first, advances) = (heights.first().copied(), checkpoint.height > stored);
    let head = Head { stream, schema, stored, first, is_backdated };
    let writes = Writes::of(&batch);
    let prepared = prepared.take_if(|prepared| {
        prepared.schema == *schema
            && (prepared.is_whole || !advances)
            && !prepared.hidden.keys().any(|name| writes.fills(name))
    });
    let is_new_schema = prepared.is_none();

    let mut transaction = Transaction::begin(db, is_new_schema)?;
    let db = &mut *transaction.db;
    let mut dropped = Vec::new();
    if is_new_schema {
        catalog::migrate(db)?;
        dropped = guesses::prepare(db, stream, schema, is_backdated && !advances)?;
    }
    let (mut prepared, mut restored) = match prepared {
        Some(prepared) => (prepared, Reasons::new()),
        None => prepare(db, &head, advances, &|name| writes.fills(name))?,
    };
    // Decoding again gives a table its past from that of the raw table.
    let has_past = is_backdated && !advances && history::recorded(db)?.contains_key(RAW_TABLE);
    unread::begin_histories(db, schema, |name| {
        let was_unread = !has_past && (restored.contains_key(name) || writes.fails_first(name));
        if was_unread { writes.first_row(name) } else { None }
    })?;

    history::record(db, &batch, &prepared.histories, stored)?;
    let heights: Vec<u64> = stored.into_iter().chain(heights).collect();
    for pair in heights.windows(2).filter(|pair| pair[0] + 1 < pair[1]) {
        history::note_hole(db, stream, pair[0] + 1, pair[1])?;
    }
    for changes in batch.fold() {
        // A hidden table has no row to delete.
        if !prepared.hidden.contains_key(schema[changes.table].name()) {
            apply(db, &schema[changes.table], changes)?;
        }
    }
    catalog::save_stream(db, stream, checkpoint, stores)?;

    let has_changed =
        is_new_schema || writes.may_change(db, &prepared.hidden, &mut prepared.evidence)?;
    if has_changed {
        let evidence = unread::evidence(db, stream, schema, &prepared.hidden)?;
        let unread = evidence.unread(schema);
        let mut outdated = prepared.hidden.clone();
        outdated.retain(|name, reason| unread.get(name) != Some(reason));
        if !outdated.is_empty() {
            let more;
            (prepared, more) = prepare(db, &head, advances, &|name| outdated.contains_key(name))?;
            restored.extend(more);
            unread::begin_histories(db, schema, |name| {
                if !has_past && outdated.contains_key(name) { checkpoint.height } else { None }
            })?;
        }
        let mut newly_unread = unread.clone();
        newly_unread.retain(|name, _| !prepared.hidden.contains_key(name));
        unread::hide(db, schema, &newly_unread, &restored)?;
        for (table, history) in schema.tables().iter().zip(&mut prepared.histories) {
            history.take_if(|_| unread.contains_key(table.name()));
        }
        if !newly_unread.is_empty() {
            views::reach_hidden(db, schema, &prepared.histories)?;
        }
        (prepared.hidden, prepared.evidence) = (unread, evidence);
    }
    prepared.dropped = dropped;
    transaction.commit()?;
    Ok((prepared, has_changed))
}

/// Puts the tables, their histories and the views in place, and also returns the tables that it has
/// restored. A hidden one is left alone unless it `is_needed`, as a swap waits for all its readers.
fn prepare(
    db: &mut dyn Backend,
    head @ &Head { stream, schema, first, .. }: &Head<'_>,
    advances: bool,
    is_needed: &dyn Fn(&str) -> bool,
) -> Result<(Prepared, Reasons)> {
    unread::newer::prepare(db, schema)?;
    let restored = unread::restore(db, schema, is_needed)?;
    let known = catalog::tables(db)?;
    let mut hidden = catalog::unread(db)?;
    hidden.retain(|name, _| schema.find(name).is_some());
    if advances {
        tables::check_owners(db, stream, schema, &known)?;
    }
    if first.is_some()
        && let Some(lost) =
            catalog::lost_tables(db, stream)?.iter().find(|lost| schema.find(lost).is_some())
    {
        let problem = "was dropped, and only a whole state can fill it again; index one";
        return Err(db.conflict(lost, problem));
    }
    for table in schema.tables().iter().filter(|table| !hidden.contains_key(table.name())) {
        let known = known.get(table.name());
        tables::prepare(db, stream, table, known)?;
        tables::finish(db, table, known.is_none())?;
    }
    views::prepare(db, schema)?;
    let histories = history::prepare(db, head, &known)?;
    db.expose_histories(schema, &histories)?;
    let (schema, evidence) = (schema.clone(), Evidence::default());
    let (is_whole, dropped) = (advances, Vec::new());
    Ok((Prepared { schema, histories, is_whole, hidden, evidence, dropped }, restored))
}

fn apply(db: &mut dyn Backend, table: &TableInfo, changes: TableChanges) -> Result<()> {
    let mut prefixes: Vec<Row> =
        changes.deleted_prefixes.into_iter().chain(changes.deleted).map(|Key(key)| key).collect();
    prefixes.sort_by_key(Vec::len);
    for same_length in prefixes.chunk_by(|a, b| a.len() == b.len()) {
        db.delete(table, same_length)?;
    }
    if !changes.replaced.is_empty() {
        db.replace(table, &changes.replaced)?;
    }
    for patch in changes.patched {
        let columns: Vec<&Column> =
            patch.columns.iter().map(|column| &table.columns()[column.index()]).collect();
        db.upsert(table, &columns, &patch.rows)?;
    }
    Ok(())
}
