//! Turns the columnar blocks of Pebble 2 into the rows that all other formats have.

use super::block::BlockBuilder;
use super::columns::Columns;
use crate::lsm::coding::{Malformed, kind, put_varint, take_fixed};

/// The start of the name of the one division of keys into columns that is read.
pub(super) const KEY_SCHEMA: &[u8] = b"DefaultKeySchema(";

/// The prefix of a value that is in its entry.
const IN_PLACE: &[u8] = &[0];

/// What a block holds.
#[derive(Clone, Copy)]
pub(super) enum Content {
    Data,
    Index,
    Tombstones,
    /// The metaindex and the properties.
    Names,
}

pub(super) fn to_rows(block: &[u8], content: Content) -> Result<Vec<u8>, Malformed> {
    let skipped = if matches!(content, Content::Data | Content::Tombstones) { 4 } else { 0 };
    let (columns, mut rows) = (Columns::new(block, skipped)?, BlockBuilder::default());
    // Without rows, the columns lack even their headers.
    if columns.rows > 0 {
        match content {
            Content::Data => data(&columns, &mut rows),
            Content::Index => index(&columns, &mut rows),
            Content::Tombstones => {
                tombstones(&columns, take_fixed(&mut &block[..], 4)? as usize, &mut rows)
            }
            Content::Names => names(&columns, &mut rows),
        }?;
    }
    Ok(rows.finish())
}

fn data(columns: &Columns, rows: &mut BlockBuilder) -> Result<(), Malformed> {
    let (mut prefixes, suffixes) = (columns.keys(0)?, columns.slices(1, columns.rows)?);
    let (trailers, values) = (columns.numbers(2)?, columns.slices(4, columns.rows)?);
    let is_external = columns.bits(5)?;
    for row in 0..columns.rows {
        let [shared, bundle, rest] = prefixes.next_key()?;
        let trailer = trailers.get(row)?.to_le_bytes();
        // In rows only a set has a prefix, and in columns only a value that is elsewhere.
        let prefix = match (trailer[0], is_external.get(row)?) {
            (kind::SET, false) => IN_PLACE,
            (kind::SET, true) | (_, false) => &[],
            (_, true) => return Err(Malformed),
        };
        rows.add(
            &[shared, bundle, rest, suffixes.get(row)?, &trailer],
            &[prefix, values.get(row)?],
        )?;
    }
    Ok(())
}

fn index(columns: &Columns, rows: &mut BlockBuilder) -> Result<(), Malformed> {
    let separators = columns.slices(0, columns.rows)?;
    let (offsets, sizes) = (columns.numbers(1)?, columns.numbers(2)?);
    let mut handle = Vec::new();
    for row in 0..columns.rows {
        handle.clear();
        put_varint(&mut handle, offsets.get(row)?);
        put_varint(&mut handle, sizes.get(row)?);
        rows.add(&[separators.get(row)?, &[0; 8]], &[&handle])?;
    }
    Ok(())
}

/// Each bound comes with the first row of the tombstones that go from there to the next bound.
fn tombstones(columns: &Columns, count: usize, rows: &mut BlockBuilder) -> Result<(), Malformed> {
    // A span has a tombstone and two bounds.
    if count > 2 * columns.rows {
        return Err(Malformed);
    }
    let (bounds, first_rows) = (columns.slices(0, count)?, columns.numbers(1)?);
    let trailers = columns.numbers(2)?;
    for end in 1..count {
        // The first is the newest.
        let row = first_rows.index(end - 1)?;
        if row < first_rows.index(end)?.min(columns.rows) {
            let trailer = trailers.get(row)?.to_le_bytes();
            rows.add(&[bounds.get(end - 1)?, &trailer], &[bounds.get(end)?])?;
        }
    }
    Ok(())
}

fn names(columns: &Columns, rows: &mut BlockBuilder) -> Result<(), Malformed> {
    let (names, values) = (columns.slices(0, columns.rows)?, columns.slices(1, columns.rows)?);
    (0..columns.rows).try_for_each(|row| rows.add(&[names.get(row)?], &[values.get(row)?]))
}
