//! One try at writing a part. Its files count only once its record is there.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{BufWriter, Write};
use std::ops::Range;

use rowcast_engine::Part;
use rowcast_table::{TableInfo, Value};

use crate::cells::Cells;
use crate::files::Draft;
use crate::manifest::{self, Record, Stored};
use crate::names::{self, Namer};
use crate::widen::{self, Magnitudes};
use crate::{Error, ErrorKind, Manifest, Origin, Store, Table, keys, types};

/// A row group is what an engine can skip, and what is held in memory.
const GROUP_ROWS: usize = 128 << 10;
const GROUP_BYTES: usize = 32 << 20;
const FILE_BYTES: usize = 256 << 20;

fn check_same(
    store: &Store,
    held: &Record,
    origin: &Origin,
    input: &Option<String>,
) -> Result<(), Error> {
    let of_input =
        || (held.input_digest != *input).then(|| "the source's files have changed".into());
    held.origin
        .difference(origin)
        .or_else(of_input)
        .map_or(Ok(()), |how| Err(occupied(store, &how)))
}

fn occupied(store: &Store, difference: &str) -> Error {
    let message =
        format!("{store} holds another export, as {difference}. Export to an empty place");
    Error::new(ErrorKind::Conflict, message)
}

/// A try at one part. Any number may run at once, and the first to commit wins.
///
/// It writes only under `_parts`, and what a failed one has left there is deleted when the export is finished.
pub struct Attempt<'a> {
    store: &'a Store,
    part: Part,
    namer: Namer,
    tables: BTreeMap<String, Table>,
    keys: BTreeMap<String, String>,
    magnitudes: BTreeMap<String, Magnitudes>,
    unread: BTreeMap<String, String>,
    skipped: Vec<String>,
    warnings: Vec<String>,
    input_digest: Option<String>,
}

impl<'a> Attempt<'a> {
    /// Checks that `store` can be read, and has no finished export that `part` cannot be of.
    ///
    /// # Errors
    /// If that is not so.
    pub fn begin(store: &'a Store, part: Part) -> Result<Attempt<'a>, Error> {
        let finished = match Manifest::read(store)? {
            None => manifest::read(store, names::PLAN)?,
            published => published,
        };
        if let Some(finished) = finished
            && (finished.parts != part.count() || store.find(&names::record(part))?.is_none())
        {
            return Err(occupied(store, "it has a manifest that does not include this part"));
        }
        // Only one part looks, as there may be very many.
        let others = if part.index() == 0 { store.list(names::PARTS)? } else { Vec::new() };
        if others
            .iter()
            .filter_map(|it| names::part_of_record(&it.path))
            .any(|it| it.count() != part.count())
        {
            return Err(occupied(store, "it has parts that are counted differently"));
        }
        Ok(Attempt {
            store,
            part,
            namer: Namer::new()?,
            tables: BTreeMap::new(),
            keys: BTreeMap::new(),
            magnitudes: BTreeMap::new(),
            unread: BTreeMap::new(),
            skipped: Vec::new(),
            warnings: Vec::new(),
            input_digest: None,
        })
    }

    /// Identifies what this part reads, where the [`Origin`] only samples it. An attempt that has read
    /// something else is then refused, and not taken for a retry.
    pub fn set_input_digest(&mut self, digest: String) {
        self.input_digest = Some(digest);
    }

    /// Whether another attempt has written this part of the export of `origin` already.
    ///
    /// # Errors
    /// If the store fails, or has this part of another export.
    pub fn is_needless(&self, origin: &Origin) -> Result<bool, Error> {
        let record: Option<Record> = manifest::read(self.store, &names::record(self.part))?;
        record.map_or(Ok(false), |held| {
            check_same(self.store, &held, origin, &self.input_digest).map(|()| true)
        })
    }

    /// Begins a table. If other parts `may_have_same_keys`, [`finish`](crate::finish()) looks for those.
    ///
    /// # Errors
    /// If no scratch file can be made.
    pub fn table(
        &mut self,
        info: &TableInfo,
        may_have_same_keys: bool,
    ) -> Result<TableWriter<'_, 'a>, Error> {
        let table = types::describe(info);
        let hashes = (may_have_same_keys && self.part != Part::WHOLE).then(tempfile::tempfile);
        Ok(TableWriter {
            name: info.name().to_owned(),
            hashes: hashes.transpose().map_err(Error::scratch)?.map(BufWriter::new),
            key_columns: table.key_positions(),
            group: table.columns.iter().map(|_| Cells::default()).collect(),
            draft: None,
            magnitudes: Magnitudes::new(),
            table,
            attempt: self,
        })
    }

    /// Has the manifest list something as left out.
    pub fn skip(&mut self, what: String) {
        self.skipped.push(what);
    }

    /// Has the manifest say why a table could not be read. An empty one would pass for the truth.
    pub fn leave_out(&mut self, table: String, reason: String) {
        self.unread.insert(table, reason);
    }

    /// Has the manifest carry a warning, once, however many parts give it.
    pub fn warn(&mut self, warning: String) {
        self.warnings.push(warning);
    }

    /// Records that this part has the units `span` of `origin`. Returns
    /// the part's tables, which are those of another attempt if that was first.
    ///
    /// # Errors
    /// If the store fails, or has this part of another export.
    pub fn commit(
        self,
        origin: Origin,
        span: Range<u64>,
    ) -> Result<BTreeMap<String, Table>, Error> {
        let Attempt {
            store,
            part,
            tables,
            keys,
            magnitudes,
            unread,
            skipped,
            warnings,
            input_digest,
            ..
        } = self;
        let own = Record {
            format: Record::FORMAT,
            origin: origin.clone(),
            input_digest: input_digest.clone(),
            span,
            skipped,
            warnings,
            tables,
            keys,
            magnitudes,
            unread,
        };
        let written: Vec<String> = own.paths().cloned().collect();
        // After a failure the record may be there all the same, so the files must stay.
        let winner = manifest::publish(store, &names::record(part), own)?;
        let kept: BTreeSet<&String> = winner.paths().collect();
        store.discard(written.into_iter().filter(|path| !kept.contains(path)));
        check_same(store, &winner, &origin, &input_digest)?;
        Ok(winner.tables)
    }
}

impl Table {
    /// Where its key's columns are, with their overflow columns.
    pub(crate) fn key_positions(&self) -> Vec<usize> {
        let overflows =
            self.columns.iter().take(self.key.len()).filter_map(|key| key.overflow.as_ref());
        let position = |name: &String| self.columns.iter().position(|column| column.name == *name);
        self.key.iter().chain(overflows).filter_map(position).collect()
    }
}

/// The rows of one table of a part. The part has them only after [`TableWriter::finish`].
pub struct TableWriter<'a, 's> {
    attempt: &'a mut Attempt<'s>,
    name: String,
    table: Table,
    key_columns: Vec<usize>,
    hashes: Option<BufWriter<File>>,
    group: Vec<Cells>,
    draft: Option<Draft>,
    magnitudes: Magnitudes,
}

impl TableWriter<'_, '_> {
    /// Says from which height on this part knows the table's changes.
    pub fn begins_at(&mut self, height: u64) {
        self.table.first_height = Some(height);
    }

    /// Adds a row. Rows must come in the order of their keys.
    ///
    /// # Errors
    /// If it is not a row of the table, or the disk or the store fails. The writer is then of no use.
    pub fn write(&mut self, row: &[Value]) -> Result<(), Error> {
        types::encode(row, &self.table.columns, &mut self.group).ok_or_else(|| {
            Error::new(
                ErrorKind::Damaged,
                format!("a row does not fit the columns of {}", self.name),
            )
        })?;
        if let Some(hashes) = &mut self.hashes {
            let hash = keys::hash(self.key_columns.iter().map(|column| self.group[*column].last()));
            hashes.write_all(&hash).map_err(Error::scratch)?;
        }
        if self.group[0].rows() == GROUP_ROWS
            || self.group.iter().map(Cells::size).sum::<usize>() >= GROUP_BYTES
        {
            self.flush(FILE_BYTES)?;
        }
        Ok(())
    }

    /// Ends the row group, and the file too if that has `full` bytes.
    fn flush(&mut self, full: usize) -> Result<(), Error> {
        if self.group[0].rows() > 0 {
            widen::measure(&self.table.columns, &self.group, &mut self.magnitudes);
            let draft = self.draft.take().map_or_else(|| Draft::new(&self.table), Ok)?;
            self.draft
                .insert(draft)
                .add_group(self.group.iter_mut().map(std::mem::take).collect())?;
        }
        if let Some(draft) = self.draft.take_if(|draft| draft.size() >= full) {
            let Attempt { store, part, namer, .. } = self.attempt;
            self.table.files.push(draft.upload(store, namer.data(part.index()))?);
        }
        Ok(())
    }

    /// Writes what is left.
    ///
    /// # Errors
    /// If the disk or the store fails.
    pub fn finish(mut self) -> Result<(), Error> {
        self.flush(0)?;
        let Attempt { store, part, namer, tables, keys, magnitudes, .. } = self.attempt;
        if let Some(hashes) = self.hashes.filter(|_| !self.table.files.is_empty()) {
            let path = namer.keys(part.index());
            store.upload(hashes.into_inner().map_err(Error::scratch)?, &path)?;
            keys.insert(self.name.clone(), path);
        }
        magnitudes.insert(self.name.clone(), self.magnitudes);
        tables.insert(self.name, self.table);
        Ok(())
    }
}
