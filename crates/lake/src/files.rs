//! Writing and reading one Parquet file.

use std::collections::BTreeMap;
use std::fs::File;
use std::sync::Arc;

use parquet::basic::{Compression, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::metadata::SortingColumn;
use parquet::file::properties::WriterProperties;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::file::writer::SerializedFileWriter;

use crate::cells::{self, Cells};
use crate::{DataFile, Error, ErrorKind, Field, Store, Table, types};

/// Statistics of text are cut to this, which leaves an address or a workflow id whole.
const STATISTICS_BYTES: usize = 256;

/// A file that is built on the local disk, and goes to the store whole.
pub(crate) struct Draft {
    writer: SerializedFileWriter<File>,
    columns: Vec<Field>,
    rows: u64,
    overflows: BTreeMap<String, u64>,
}

impl Draft {
    pub(crate) fn new(table: &Table) -> Result<Draft, Error> {
        // A number that overflows is null, wherever it sorts.
        let sorted =
            table.columns.iter().take(table.key.len()).take_while(|key| key.overflow.is_none());
        let sorted = (0..).zip(sorted).map(|(column_idx, _)| SortingColumn {
            column_idx,
            descending: false,
            nulls_first: false,
        });
        let properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_sorting_columns(Some(sorted.collect()))
            .set_statistics_truncate_length(Some(STATISTICS_BYTES))
            .build();
        let file = tempfile::tempfile().map_err(Error::scratch)?;
        let writer = types::schema(&table.columns)
            .and_then(|schema| {
                SerializedFileWriter::new(file, Arc::new(schema), Arc::new(properties))
            })
            .map_err(Error::scratch)?;
        Ok(Draft { writer, columns: table.columns.clone(), rows: 0, overflows: BTreeMap::new() })
    }

    pub(crate) fn size(&self) -> usize {
        self.writer.bytes_written()
    }

    pub(crate) fn add_group(&mut self, group: Vec<Cells>) -> Result<(), Error> {
        let rows = group.first().map_or(0, Cells::rows);
        if rows == 0 {
            return Ok(());
        }
        self.rows += rows as u64;
        for column in &self.columns {
            let at = self.columns.iter().position(|it| Some(&it.name) == column.overflow.as_ref());
            if let Some(count) = at.map(|at| group[at].values()).filter(|count| *count > 0) {
                *self.overflows.entry(column.name.clone()).or_default() += count as u64;
            }
        }
        let write = || -> Result<(), ParquetError> {
            let mut writer = self.writer.next_row_group()?;
            for cells in group {
                let mut column = writer.next_column()?.ok_or_else(cells::foreign)?;
                cells.write(column.untyped())?;
                column.close()?;
            }
            writer.close().map(drop)
        };
        write().map_err(Error::scratch)
    }

    pub(crate) fn upload(self, store: &Store, path: String) -> Result<DataFile, Error> {
        let bytes = store.upload(self.writer.into_inner().map_err(Error::scratch)?, &path)?;
        Ok(DataFile { path, rows: self.rows, bytes, overflows: self.overflows })
    }
}

/// A file that a [`Draft`] became.
pub(crate) struct Written {
    reader: SerializedFileReader<File>,
    place: String,
}

impl Written {
    pub(crate) fn fetch(store: &Store, table: &Table, file: &DataFile) -> Result<Written, Error> {
        let place = format!("{store}/{}", file.path);
        let reader = SerializedFileReader::new(store.fetch(&file.path)?).and_then(|reader| {
            let is_ours =
                *reader.metadata().file_metadata().schema() == types::schema(&table.columns)?;
            is_ours.then_some(reader).ok_or_else(cells::foreign)
        });
        Ok(Written { reader: reader.map_err(|error| damaged(&place, &error))?, place })
    }

    pub(crate) fn groups(&self) -> usize {
        self.reader.num_row_groups()
    }

    pub(crate) fn read(
        &self,
        group: usize,
        columns: impl IntoIterator<Item = usize>,
    ) -> Result<Vec<Cells>, Error> {
        let cells = self.reader.get_row_group(group).and_then(|group| {
            columns
                .into_iter()
                .map(|column| Cells::read(group.get_column_reader(column)?))
                .collect()
        });
        cells.map_err(|error| damaged(&self.place, &error))
    }
}

fn damaged(place: &str, error: &ParquetError) -> Error {
    Error::new(ErrorKind::Damaged, format!("{place} is damaged: {error}"))
}
