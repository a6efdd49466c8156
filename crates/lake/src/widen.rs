//! Giving another type to a column that an engine would sum wrongly.
//!
//! Engines pass over the null that stands for too large a number, and pyarrow's sums wrap around in
//! silence. So a column keeps its type only if its magnitudes add up to a number of that type. No
//! part can know that, and the last step rewrites the few tables for which it is not so.

use std::collections::BTreeMap;

use crate::cells::Cells;
use crate::files::{Draft, Written};
use crate::manifest::Record;
use crate::names::Namer;
use crate::types::{PRECISION, SCALE};
use crate::{Error, Field, FieldType, Store, Table};

/// By column, the sum of its numbers' magnitudes, in units of their last digit. It saturates.
pub(crate) type Magnitudes = BTreeMap<String, u128>;

/// Adds those of a row group.
pub(crate) fn measure(columns: &[Field], group: &[Cells], magnitudes: &mut Magnitudes) {
    for (column, cells) in columns.iter().zip(group).filter(|(it, _)| greatest(it.ty).is_some()) {
        let sum = magnitudes.entry(column.name.clone()).or_default();
        for cell in cells.iter().flatten() {
            *sum = sum.saturating_add(units(cell).unsigned_abs());
        }
    }
}

/// For the types whose sums can go wrong.
fn greatest(ty: FieldType) -> Option<u128> {
    match ty {
        FieldType::Bigint => Some(i64::MAX as u128),
        FieldType::Whole | FieldType::Fractional => Some(10_u128.pow(PRECISION as u32) - 1),
        _ => None,
    }
}

/// Of a `bigint`, or of a decimal with 38 digits.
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
) -> Result<(), Error> {
    let (narrow, magnitudes) = (table.clone(), magnitudes(store, name, records)?);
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
            let (written, mut draft) = (Written::fetch(store, &narrow, file)?, Draft::new(table)?);
            for group in 0..written.groups() {
                let mut cells = written.read(group, 0..narrow.columns.len())?;
                convert(&narrow.columns, &table.columns, &mut cells);
                draft.add_group(cells)?;
            }
            *file = draft.upload(store, namer.data(part))?;
            file.overflows.clear();
        }
    }
    Ok(())
}

/// Those of a table, over all parts.
fn magnitudes(store: &Store, name: &str, records: &[Record]) -> Result<Magnitudes, Error> {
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

/// For a part in format 1, whose record does not have them.
fn measure_files(store: &Store, table: &Table) -> Result<Magnitudes, Error> {
    let mut magnitudes = Magnitudes::new();
    for file in &table.files {
        let written = Written::fetch(store, table, file)?;
        for group in 0..written.groups() {
            measure(&table.columns, &written.read(group, 0..table.columns.len())?, &mut magnitudes);
        }
    }
    Ok(magnitudes)
}

/// A decimal that becomes something else has every number, exactly, in its overflow column.
fn convert(narrow: &[Field], wide: &[Field], group: &mut [Cells]) {
    for (position, (from, to)) in narrow.iter().zip(wide).enumerate().filter(|(_, (a, b))| a != b) {
        let (mut values, mut texts) = (Cells::default(), Cells::default());
        match narrow.iter().position(|it| Some(&it.name) == from.overflow.as_ref()) {
            None => {
                for cell in group[position].iter() {
                    values.push(
                        cell.map(|cell| units(cell).to_be_bytes()).as_ref().map(|it| &it[..]),
                    );
                }
            }
            Some(overflow) => {
                let scale = if from.ty == FieldType::Whole { 0 } else { SCALE };
                for (cell, text) in group[position].iter().zip(group[overflow].iter()) {
                    let text = match cell {
                        Some(cell) => Some(digits(units(cell), scale)),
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
            }
        }
        group[position] = values;
    }
}

/// `units` divided by 10<sup>`scale`</sup>, as an index shows it.
fn digits(units: i128, scale: usize) -> String {
    let padded = format!("{:0width$}", units.unsigned_abs(), width = scale + 1);
    let (whole, fraction) = padded.split_at(padded.len() - scale);
    let sign = if units < 0 { "-" } else { "" };
    match fraction.trim_end_matches('0') {
        "" => format!("{sign}{whole}"),
        fraction => format!("{sign}{whole}.{fraction}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digits_are_written_without_padding() {
        assert_eq!(
            [digits(0, 18), digits(100, 0), digits(-5, 2), digits(1000, 2)],
            ["0", "100", "-0.05", "10"]
        );
    }
}
