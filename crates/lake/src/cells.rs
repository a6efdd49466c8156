//! One column of a row group, in memory.

use std::ops::Range;

use bytes::Bytes;
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::column::writer::{ColumnWriter, ColumnWriterImpl};
use parquet::data_type::{AsBytes, ByteArray, DataType};
use parquet::errors::ParquetError;

/// Values of any one type, as their bytes. Numbers are in the machine's own order.
#[derive(Default)]
pub(crate) struct Cells {
    /// For each row, 1 if it has a value.
    levels: Vec<i16>,
    /// Where in `bytes` each value ends.
    ends: Vec<usize>,
    bytes: Vec<u8>,
}

impl Cells {
    pub(crate) fn push(&mut self, value: Option<&[u8]>) {
        self.levels.push(value.is_some().into());
        if let Some(value) = value {
            self.bytes.extend_from_slice(value);
            self.ends.push(self.bytes.len());
        }
    }

    pub(crate) fn rows(&self) -> usize {
        self.levels.len()
    }

    pub(crate) fn values(&self) -> usize {
        self.ends.len()
    }

    pub(crate) fn size(&self) -> usize {
        self.bytes.len() + size_of_val(&self.ends[..]) + size_of_val(&self.levels[..])
    }

    pub(crate) fn last(&self) -> Option<&[u8]> {
        let start = self.ends.len().checked_sub(2).map_or(0, |before| self.ends[before]);
        (self.levels.last() == Some(&1)).then(|| &self.bytes[start..])
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Option<&[u8]>> {
        let mut values = ranges(&self.ends).map(|range| &self.bytes[range]);
        self.levels.iter().map(move |level| if *level == 1 { values.next() } else { None })
    }

    /// The rows for which `kept` is true.
    pub(crate) fn select(self, kept: &[bool]) -> Cells {
        let mut selected = Cells::default();
        for (cell, _) in self.iter().zip(kept).filter(|(_, is_kept)| **is_kept) {
            selected.push(cell);
        }
        selected
    }

    pub(crate) fn write(self, column: &mut ColumnWriter<'_>) -> Result<(), ParquetError> {
        fn all<T: DataType>(
            column: &mut ColumnWriterImpl<'_, T>,
            levels: &[i16],
            values: impl Iterator<Item = T::T>,
        ) -> Result<(), ParquetError> {
            column.write_batch(&values.collect::<Vec<_>>(), Some(levels), None).map(drop)
        }
        fn chunks<const N: usize>(bytes: &[u8]) -> impl Iterator<Item = [u8; N]> {
            bytes.as_chunks().0.iter().copied()
        }
        use ColumnWriter::*;
        let (levels, bytes) = (&self.levels, Bytes::from(self.bytes));
        let arrays = ranges(&self.ends).map(|range| ByteArray::from(bytes.slice(range)));
        match column {
            BoolColumnWriter(it) => all(it, levels, bytes.iter().map(|byte| *byte == 1)),
            Int32ColumnWriter(it) => all(it, levels, chunks(&bytes).map(i32::from_ne_bytes)),
            Int64ColumnWriter(it) => all(it, levels, chunks(&bytes).map(i64::from_ne_bytes)),
            DoubleColumnWriter(it) => all(it, levels, chunks(&bytes).map(f64::from_ne_bytes)),
            ByteArrayColumnWriter(it) => all(it, levels, arrays),
            FixedLenByteArrayColumnWriter(it) => all(it, levels, arrays.map(Into::into)),
            _ => Err(schema_mismatch()),
        }
    }

    pub(crate) fn read(column: ColumnReader) -> Result<Cells, ParquetError> {
        fn all<T: DataType>(mut column: ColumnReaderImpl<T>) -> Result<Cells, ParquetError> {
            let (mut cells, mut levels, mut values) = (Cells::default(), Vec::new(), Vec::new());
            while column.read_records(1024, Some(&mut levels), None, &mut values)?.0 > 0 {
                let mut values = values.drain(..);
                for level in levels.drain(..) {
                    let value = if level == 1 { values.next() } else { None };
                    cells.push(value.as_ref().map(AsBytes::as_bytes));
                }
            }
            Ok(cells)
        }
        match column {
            ColumnReader::BoolColumnReader(column) => all(column),
            ColumnReader::Int32ColumnReader(column) => all(column),
            ColumnReader::Int64ColumnReader(column) => all(column),
            ColumnReader::DoubleColumnReader(column) => all(column),
            ColumnReader::ByteArrayColumnReader(column) => all(column),
            ColumnReader::FixedLenByteArrayColumnReader(column) => all(column),
            _ => Err(schema_mismatch()),
        }
    }
}

/// The cells of `columns`, row by row.
pub(crate) fn rows(columns: &[Cells]) -> impl Iterator<Item = Vec<Option<&[u8]>>> {
    let mut cells: Vec<_> = columns.iter().map(Cells::iter).collect();
    let count = columns.first().map_or(0, Cells::rows);
    (0..count).map(move |_| cells.iter_mut().map(|column| column.next().flatten()).collect())
}

fn ranges(ends: &[usize]) -> impl Iterator<Item = Range<usize>> {
    [0].iter().chain(ends).zip(ends).map(|(start, end)| *start..*end)
}

pub(crate) fn schema_mismatch() -> ParquetError {
    ParquetError::General("its columns are not those that rowcast wrote".into())
}
