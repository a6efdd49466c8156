//! Giving another type to a column that an engine would sum wrongly.
//!
//! Engines pass over the null that stands for too large a number, and pyarrow's sums wrap around in
//! silence. So a column keeps its type only if its magnitudes add up to a number of that type. No
//! part can know that, and the last step rewrites the few tables for which it is not so.

use rowcast_table::Decimal;

use crate::cells::Cells;
use crate::files::{FileReader, FileWriter};
use crate::manifest::{Magnitudes, Record};
use crate::names::Namer;
use crate::types::{PRECISION, SCALE};
use crate::{Error, Field, FieldType, Result, Store, Table};

/// Adds the magnitudes of a row group.
pub(crate) fn measure(columns: &[Field], group: &[Cells], magnitudes: &mut Magnitudes) {
    for (column, cells) in columns.iter().zip(group).filter(|(it, _)| greatest(it.ty).is_some()) {
        let sum = magnitudes.entry(column.name.clone()).or_default();
        for cell in cells.iter().flatten() {
            *sum = sum.saturating_add(units(cell).unsigned_abs());
        }
    }
}

/// The greatest number of `ty`, if its sums can go wrong.
fn greatest(ty: FieldType) -> Option<u128> {
    match ty {
        FieldType::Bigint => Some(i64::MAX as u128),
        FieldType::Whole | FieldType::Fractional => Some(10_u128.pow(PRECISION as u32) - 1),
        _ => None,
    }
}

/// Reads a `bigint`, or a decimal of 38 digits without its point.
fn units(cell: &[u8]) -> i128 {
    match cell.try_into() {
        Ok(bigint) => i64::from_ne_bytes(bigint).into(),
        Err(_) => cell.try_into().map_or(0, i128::from_be_bytes),
    }
}

/// Rewrites the files of the table `name` in every part, if a column of it needs another type.
pub(crate) fn widen(
    store: &Store,
    name: &str,
    table: &mut Table,
    records: &mut [Record],
    namer: &mut Namer,
) -> Result<()> {
    let narrow = table.clone();
    let magnitudes = magnitudes(store, name, records)?;
    for column in &mut table.columns {
        let sum = magnitudes.get(&column.name).copied().unwrap_or(0);
        if greatest(column.ty).is_some_and(|greatest| sum > greatest) {
            column.ty = match column.ty {
                FieldType::Bigint => FieldType::Whole,
                // As floats, two keys could become one.
                _ if table.key.contains(&column.name) => FieldType::String,
                _ => FieldType::Double,
            };
        }
    }
    if table.columns == narrow.columns {
        return Ok(());
    }
    for (part, record) in (0..).zip(records) {
        for file in record.tables.get_mut(name).into_iter().flat_map(|own| &mut own.files) {
            let mut output = FileWriter::new(table)?;
            for group in FileReader::fetch(store, &narrow, file)?.groups(0..narrow.columns.len()) {
                output.add_group(convert(&narrow, table, group?)?)?;
            }
            *file = output.upload(store, namer.data(part))?;
            file.overflows.clear();
        }
    }
    Ok(())
}

/// The magnitudes of a table, summed over all parts.
fn magnitudes(store: &Store, name: &str, records: &[Record]) -> Result<Magnitudes> {
    let mut sums = Magnitudes::new();
    for record in records {
        let Some(table) = record.tables.get(name) else { continue };
        let own = match record.magnitudes.get(name) {
            Some(own) => own.clone(),
            None => measure_files(store, table)?,
        };
        for (column, magnitude) in own {
            let magnitude = if table.overflows(&column) > 0 { u128::MAX } else { magnitude };
            let sum = sums.entry(column).or_default();
            *sum = sum.saturating_add(magnitude);
        }
    }
    Ok(sums)
}

/// The record of a part in format 1 has no magnitudes, so its files are read.
fn measure_files(store: &Store, table: &Table) -> Result<Magnitudes> {
    let mut magnitudes = Magnitudes::new();
    for file in &table.files {
        for group in FileReader::fetch(store, table, file)?.groups(0..table.columns.len()) {
            measure(&table.columns, &group?, &mut magnitudes);
        }
    }
    Ok(magnitudes)
}

/// A decimal that becomes something else has every number, exactly, in its overflow column.
fn convert(narrow: &Table, wide: &Table, mut group: Vec<Cells>) -> Result<Vec<Cells>> {
    for (position, (from, to)) in narrow.columns.iter().zip(&wide.columns).enumerate() {
        if from == to {
            continue;
        }
        let mut values = Cells::default();
        if let Some(overflow) = narrow.overflow_position(from) {
            let scale = if from.ty == FieldType::Whole { 0 } else { SCALE };
            let mut texts = Cells::default();
            for (cell, text) in group[position].iter().zip(group[overflow].iter()) {
                let text = match cell {
                    Some(cell) => Some(digits(units(cell), scale)?),
                    None => text.map(|text| String::from_utf8_lossy(text).into_owned()),
                };
                texts.push(text.as_deref().map(str::as_bytes));
                if to.ty == FieldType::Double {
                    let float = text.map(|text| text.parse().unwrap_or(f64::NAN).to_ne_bytes());
                    values.push(float.as_ref().map(|it| &it[..]));
                } else {
                    values.push(texts.last());
                }
            }
            group[overflow] = texts;
        } else {
            for cell in group[position].iter() {
                let decimal = cell.map(|cell| units(cell).to_be_bytes());
                values.push(decimal.as_ref().map(|it| &it[..]));
            }
        }
        group[position] = values;
    }
    Ok(group)
}

/// `units` divided by 10<sup>`scale`</sup>, as an index shows it.
fn digits(units: i128, scale: usize) -> Result<String> {
    let number = Decimal::from_scaled(units.to_string().as_bytes(), scale as u8);
    number.map(|number| number.to_string()).map_err(|error| Error::damaged(error.to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digits_are_written_without_padding() {
        assert_eq!(
            [digits(0, 18), digits(100, 0), digits(-5, 2), digits(1000, 2)].map(Result::unwrap),
            ["0", "100", "-0.05", "10"]
        );
    }
}
