//! Writing and reading one Parquet file.

use std::collections::BTreeMap;
use std::fs::File;

use parquet::basic::{Compression, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::metadata::SortingColumn;
use parquet::file::properties::WriterProperties;
use parquet::file::reader::{FileReader as _, SerializedFileReader};
use parquet::file::writer::SerializedFileWriter;

use crate::cells::{self, Cells};
use crate::{DataFile, Error, Field, Result, Store, Table, types};

/// Statistics of text are cut to this, which leaves an address or a workflow id whole.
const STATISTICS_BYTES: usize = 256;

/// A file that is built on the local disk, and goes to the store whole.
pub(crate) struct FileWriter {
    writer: SerializedFileWriter<File>,
    /// Each column that may overflow, and the position of its overflow column.
    overflow_columns: Vec<(String, usize)>,
    rows: u64,
    overflows: BTreeMap<String, u64>,
}

impl FileWriter {
    pub(crate) fn new(table: &Table) -> Result<FileWriter> {
        // A number that overflows is null, so a column that may overflow is not sorted.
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
        let schema = types::schema(&table.columns).map_err(Error::scratch)?;
        let writer = SerializedFileWriter::new(file, schema.into(), properties.into());
        let overflow =
            |column: &Field| Some((column.name.clone(), table.overflow_position(column)?));
        Ok(FileWriter {
            writer: writer.map_err(Error::scratch)?,
            overflow_columns: table.columns.iter().filter_map(overflow).collect(),
            rows: 0,
            overflows: BTreeMap::new(),
        })
    }

    pub(crate) fn size(&self) -> usize {
        self.writer.bytes_written()
    }

    pub(crate) fn add_group(&mut self, group: Vec<Cells>) -> Result<()> {
        let rows = group.first().map_or(0, Cells::rows);
        if rows == 0 {
            return Ok(());
        }
        self.rows += rows as u64;
        for (name, position) in &self.overflow_columns {
            if let count @ 1.. = group[*position].values() {
                *self.overflows.entry(name.clone()).or_default() += count as u64;
            }
        }
        let write = || -> Result<(), ParquetError> {
            let mut writer = self.writer.next_row_group()?;
            for cells in group {
                let mut column = writer.next_column()?.ok_or_else(cells::schema_mismatch)?;
                cells.write(column.untyped())?;
                column.close()?;
            }
            writer.close().map(drop)
        };
        write().map_err(Error::scratch)
    }

    pub(crate) fn upload(self, store: &Store, path: String) -> Result<DataFile> {
        let bytes = store.upload(self.writer.into_inner().map_err(Error::scratch)?, &path)?;
        Ok(DataFile { path, rows: self.rows, bytes, overflows: self.overflows })
    }
}

/// A local copy of a file of the export.
pub(crate) struct FileReader {
    reader: SerializedFileReader<File>,
    place: String,
}

impl FileReader {
    pub(crate) fn fetch(store: &Store, table: &Table, file: &DataFile) -> Result<FileReader> {
        let place = format!("{store}/{}", file.path);
        let damaged = |error| damaged(&place, error);
        let reader = SerializedFileReader::new(store.fetch(&file.path)?).map_err(damaged)?;
        let expected = types::schema(&table.columns).map_err(damaged)?;
        if *reader.metadata().file_metadata().schema() != expected {
            return Err(damaged(cells::schema_mismatch()));
        }
        Ok(FileReader { reader, place })
    }

    /// Reads `columns`, one row group at a time.
    pub(crate) fn groups(
        &self,
        columns: impl Iterator<Item = usize> + Clone,
    ) -> impl Iterator<Item = Result<Vec<Cells>>> {
        let read = move |group| -> Result<_, ParquetError> {
            let group = self.reader.get_row_group(group)?;
            columns.clone().map(|column| Cells::read(group.get_column_reader(column)?)).collect()
        };
        let groups = 0..self.reader.num_row_groups();
        groups.map(move |group| read(group).map_err(|error| damaged(&self.place, error)))
    }
}

fn damaged(place: &str, error: ParquetError) -> Error {
    Error::damaged(format!("{place} is damaged: {error}"))
}
