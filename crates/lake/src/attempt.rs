//! One try at writing a part. Its files count only once its record is there.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::ops::Range;

use rowcast_engine::Part;
use rowcast_table::{TableInfo, Value};

use crate::cells::Cells;
use crate::files::FileWriter;
use crate::manifest::{self, Magnitudes, Record, Versioned};
use crate::names::{self, Namer};
use crate::{
    Blocks, Error, Manifest, Origin, Result, Segment, Store, Table, keys, parts, types, widen,
};

/// A row group is what an engine can skip, and what stays in memory.
const GROUP_ROWS: usize = 128 << 10;
const GROUP_BYTES: usize = 32 << 20;
const FILE_BYTES: usize = 256 << 20;

/// A try at one part. Any number may run at once, and the first to commit wins.
///
/// It writes only under `_parts`. Finishing the export deletes what a failed attempt has left there.
pub struct Attempt<'a> {
    store: &'a Store,
    part: Part,
    namer: Namer,
    record: Record,
}

impl<'a> Attempt<'a> {
    /// `input_digest` identifies what this part reads, where the [`Origin`] only samples it. An
    /// attempt that has read something else is then refused, and not taken for a retry.
    ///
    /// # Errors
    /// If `store` cannot be read, or has an export that `part` cannot belong to.
    pub fn begin(
        store: &'a Store,
        part: Part,
        input_digest: Option<String>,
    ) -> Result<Attempt<'a>> {
        let finished = match Manifest::read(store)? {
            None => manifest::read(store, names::PLAN)?,
            published => published,
        };
        if let Some(finished) = finished
            && (finished.parts != part.count() || store.read(&names::record(part))?.is_none())
        {
            let how = "it has a manifest that does not include this part";
            return Err(Error::conflict(occupied(store, how)));
        }
        // Only one part lists the others, as there may be very many.
        if part.index() == 0 && parts::list(store)?.iter().any(|it| it.count() != part.count()) {
            let how = "it has parts that are counted differently";
            return Err(Error::conflict(occupied(store, how)));
        }
        let record = Record { format: Record::FORMAT, input_digest, ..Record::default() };
        Ok(Attempt { store, part, namer: Namer::new()?, record })
    }

    /// Whether another attempt has written this part of the export of `origin` already.
    ///
    /// # Errors
    /// If the store fails, or has this part of another export.
    pub fn is_written(&self, origin: &Origin) -> Result<bool> {
        match manifest::read(self.store, &names::record(self.part))? {
            Some(stored) => self.check_same(&stored, origin).map(|()| true),
            None => Ok(false),
        }
    }

    fn check_same(&self, stored: &Record, origin: &Origin) -> Result<()> {
        let same = stored.origin.check_same(origin);
        same.map_err(|error| error.reword(|how| occupied(self.store, how)))?;
        if stored.input_digest != self.record.input_digest {
            return Err(Error::conflict(occupied(self.store, "the source's files have changed")));
        }
        Ok(())
    }

    /// Begins a table. If other parts `may_have_same_keys`, [`finish`](crate::finish()) looks for those.
    ///
    /// # Errors
    /// If the part has a table of that name, or no scratch file can be made.
    pub fn table(
        &mut self,
        info: &TableInfo,
        may_have_same_keys: bool,
    ) -> Result<TableWriter<'_, 'a>> {
        if self.record.tables.contains_key(info.name()) {
            let name = info.name();
            let message = format!("two tables would be called {name}; rename the layout's");
            return Err(Error::conflict(message));
        }
        let table = types::describe(info);
        let key = &table.columns[..table.key.len()];
        let overflows = key.iter().filter_map(|column| table.overflow_position(column));
        let hashes = (may_have_same_keys && self.part != Part::WHOLE).then(tempfile::tempfile);
        Ok(TableWriter {
            name: info.name().to_owned(),
            hashes: hashes.transpose().map_err(Error::scratch)?.map(BufWriter::new),
            key_columns: (0..key.len()).chain(overflows).collect(),
            group: table.columns.iter().map(|_| Cells::default()).collect(),
            output: None,
            magnitudes: Magnitudes::new(),
            table,
            attempt: self,
        })
    }

    /// Has the manifest list something as left out.
    pub fn skip(&mut self, what: String) {
        self.record.skipped.push(what);
    }

    /// Has the manifest say why a table could not be read. An empty one would pass for the truth.
    pub fn leave_out(&mut self, table: String, reason: String) {
        self.record.unread.insert(table, reason);
    }

    /// Has the manifest say why a table lacks some of this part's entries, if any part has rows of it.
    pub fn mark_incomplete(&mut self, table: String, reason: String) {
        self.record.incomplete.insert(table, reason);
    }

    /// Says which blocks the part has. [`finish`](crate::finish()) checks that the `segments` of all
    /// parts are one chain, and have each of the [origin's blocks](Origin::block_heights) once.
    pub fn describe_blocks(&mut self, blocks: Blocks, segments: Vec<Segment>) {
        self.record.blocks = Some(blocks);
        self.record.segments = segments;
    }

    /// Has the manifest carry a warning, once, however many parts give it.
    pub fn warn(&mut self, warning: String) {
        self.record.warnings.push(warning);
    }

    /// Records that this part has the units `span` of `origin`. Returns the part's rows, which are
    /// those of another attempt if that was first.
    ///
    /// # Errors
    /// If the store fails, or has this part of another export.
    pub fn commit(self, origin: Origin, span: Range<u64>) -> Result<u64> {
        let own = Record { origin: origin.clone(), span, ..self.record.clone() };
        // After a failure the record may be there all the same, so the files must stay.
        let winner = manifest::publish(self.store, &names::record(self.part), own)?;
        let kept: BTreeSet<&String> = winner.paths().collect();
        self.store.discard(self.record.paths().filter(|path| !kept.contains(path)));
        self.check_same(&winner, &origin)?;
        Ok(winner.tables.values().map(Table::rows).sum())
    }
}

fn occupied(store: &Store, difference: &str) -> String {
    format!("{store} holds another export, as {difference}. Export to an empty place")
}

/// The rows of one table of a part. The part has them only after [`TableWriter::finish`].
pub struct TableWriter<'a, 's> {
    attempt: &'a mut Attempt<'s>,
    name: String,
    table: Table,
    /// The positions of the key's columns and of their overflow columns.
    key_columns: Vec<usize>,
    hashes: Option<BufWriter<File>>,
    group: Vec<Cells>,
    output: Option<FileWriter>,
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
    pub fn write(&mut self, row: &[Value]) -> Result<()> {
        if types::encode(row, &self.table.columns, &mut self.group).is_none() {
            return Err(Error::damaged(format!("a row does not fit the columns of {}", self.name)));
        }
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
    fn flush(&mut self, full: usize) -> Result<()> {
        if self.group[0].rows() > 0 {
            widen::measure(&self.table.columns, &self.group, &mut self.magnitudes);
            let output = self.output.take().map_or_else(|| FileWriter::new(&self.table), Ok)?;
            let group = self.group.iter_mut().map(std::mem::take).collect();
            self.output.insert(output).add_group(group)?;
        }
        if let Some(output) = self.output.take_if(|output| output.size() >= full) {
            let Attempt { store, part, namer, .. } = self.attempt;
            self.table.files.push(output.upload(store, namer.data(part.index()))?);
        }
        Ok(())
    }

    /// Writes what is left.
    ///
    /// # Errors
    /// If the disk or the store fails.
    pub fn finish(mut self) -> Result<()> {
        self.flush(0)?;
        let Attempt { store, part, namer, record } = self.attempt;
        if let Some(hashes) = self.hashes
            && !self.table.files.is_empty()
        {
            let path = namer.keys(part.index());
            store.upload(hashes.into_inner().map_err(Error::scratch)?, &path)?;
            record.keys.insert(self.name.clone(), path);
        }
        record.magnitudes.insert(self.name.clone(), self.magnitudes);
        record.tables.insert(self.name, self.table);
        Ok(())
    }
}
