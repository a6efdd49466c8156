//! One column of a row group, in memory.

use std::ops::Range;

use bytes::Bytes;
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::column::writer::ColumnWriter;
use parquet::data_type::{AsBytes, ByteArray, DataType, FixedLenByteArray};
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

    pub(crate) fn write(self, column: &mut ColumnWriter<'_>) -> Result<(), ParquetError> {
        fn numbers<T, const N: usize>(bytes: &[u8], read: fn([u8; N]) -> T) -> Vec<T> {
            bytes.as_chunks().0.iter().copied().map(read).collect()
        }
        let (levels, bytes) = (Some(&self.levels[..]), Bytes::from(self.bytes));
        let arrays = ranges(&self.ends).map(|range| ByteArray::from(bytes.slice(range)));
        match column {
            ColumnWriter::BoolColumnWriter(column) => {
                column.write_batch(&numbers(&bytes, |[byte]| byte == 1), levels, None)
            }
            ColumnWriter::Int32ColumnWriter(column) => {
                column.write_batch(&numbers(&bytes, i32::from_ne_bytes), levels, None)
            }
            ColumnWriter::Int64ColumnWriter(column) => {
                column.write_batch(&numbers(&bytes, i64::from_ne_bytes), levels, None)
            }
            ColumnWriter::DoubleColumnWriter(column) => {
                column.write_batch(&numbers(&bytes, f64::from_ne_bytes), levels, None)
            }
            ColumnWriter::ByteArrayColumnWriter(column) => {
                column.write_batch(&arrays.collect::<Vec<_>>(), levels, None)
            }
            ColumnWriter::FixedLenByteArrayColumnWriter(column) => column.write_batch(
                &arrays.map(FixedLenByteArray::from).collect::<Vec<_>>(),
                levels,
                None,
            ),
            _ => Err(foreign()),
        }
        .map(drop)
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
            _ => Err(foreign()),
        }
    }
}

fn ranges(ends: &[usize]) -> impl Iterator<Item = Range<usize>> {
    [0].iter().chain(ends).zip(ends).map(|(start, end)| *start..*end)
}

pub(crate) fn foreign() -> ParquetError {
    ParquetError::General("its columns are not those that rowcast wrote".into())
}
