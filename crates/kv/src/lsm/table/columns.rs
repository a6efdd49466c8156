//! The columns of Pebble's columnar blocks.

use crate::lsm::coding::{Malformed, take_byte, take_fixed};

const VERSION: u8 = 1;

// The types of column.
const BITS: u8 = 1;
const NUMBERS: u8 = 2;
const BYTES: u8 = 3;
const PREFIXED_BYTES: u8 = 4;

type Result<T> = std::result::Result<T, Malformed>;

pub(super) struct Columns<'a> {
    block: &'a [u8],
    /// For each column, its type and its offset.
    headers: &'a [[u8; 5]],
    pub(super) rows: usize,
}

impl<'a> Columns<'a> {
    /// `skipped` is the size of what this kind of block has before the common header.
    pub(super) fn new(block: &'a [u8], skipped: usize) -> Result<Columns<'a>> {
        let header = &mut block.get(skipped..).ok_or(Malformed)?;
        let version = take_byte(header)?;
        let (count, rows) = (take_fixed(header, 2)? as usize, take_fixed(header, 4)? as usize);
        // Rows differ, so each takes at least a byte.
        if version != VERSION || rows > block.len() {
            return Err(Malformed);
        }
        Ok(Columns { block, headers: header.as_chunks().0.get(..count).ok_or(Malformed)?, rows })
    }

    fn start(&self, column: usize, expected_type: u8) -> Result<usize> {
        match self.headers.get(column) {
            Some(&[found, a, b, c, d]) if found == expected_type => {
                Ok(u32::from_le_bytes([a, b, c, d]) as usize)
            }
            _ => Err(Malformed),
        }
    }

    fn from(&self, offset: usize) -> Result<&'a [u8]> {
        self.block.get(offset..).ok_or(Malformed)
    }

    pub(super) fn bits(&self, column: usize) -> Result<Bits<'a>> {
        let start = self.start(column, BITS)?;
        match take_byte(&mut self.from(start)?)? {
            0 => Ok(Bits(Some(self.from((start + 1).next_multiple_of(8))?))),
            1 => Ok(Bits(None)),
            _ => Err(Malformed),
        }
    }

    pub(super) fn numbers(&self, column: usize) -> Result<Numbers<'a>> {
        self.numbers_at(self.start(column, NUMBERS)?)
    }

    fn numbers_at(&self, start: usize) -> Result<Numbers<'a>> {
        let rest = &mut self.from(start)?;
        let encoding = take_byte(rest)?;
        let base = if encoding & 0x80 == 0 { 0 } else { take_fixed(rest, 8)? };
        let width @ (0 | 1 | 2 | 4 | 8) = usize::from(encoding & 0x7f) else {
            return Err(Malformed);
        };
        let aligned = (self.block.len() - rest.len()).next_multiple_of(width.max(1));
        Ok(Numbers { base, width, bytes: self.from(aligned)? })
    }

    pub(super) fn slices(&self, column: usize, count: usize) -> Result<Slices<'a>> {
        self.slices_at(self.start(column, BYTES)?, count)
    }

    fn slices_at(&self, start: usize, count: usize) -> Result<Slices<'a>> {
        let offsets = self.numbers_at(start)?;
        let data = offsets.bytes.get((count + 1) * offsets.width..).ok_or(Malformed)?;
        Ok(Slices { offsets, data })
    }

    pub(super) fn keys(&self, column: usize) -> Result<Keys<'a>> {
        let start = self.start(column, PREFIXED_BYTES)?;
        let bundle =
            1_usize.checked_shl(take_byte(&mut self.from(start)?)?.into()).ok_or(Malformed)?;
        let slices = self.slices_at(start + 1, self.rows + self.rows.div_ceil(bundle))?;
        let shared = slices.data.get(..slices.offsets.index(0)?).ok_or(Malformed)?;
        Ok(Keys { slices, bundle, row: 0, parts: [shared, &[], &[]] })
    }
}

/// `None` if all are clear.
pub(super) struct Bits<'a>(Option<&'a [u8]>);

impl Bits<'_> {
    pub(super) fn get(&self, row: usize) -> Result<bool> {
        let Some(bytes) = self.0 else { return Ok(false) };
        Ok(bytes.get(row / 8).ok_or(Malformed)? >> (row % 8) & 1 != 0)
    }
}

/// Differences from a base, all of one width.
pub(super) struct Numbers<'a> {
    base: u64,
    width: usize,
    bytes: &'a [u8],
}

impl Numbers<'_> {
    pub(super) fn get(&self, row: usize) -> Result<u64> {
        let mut rest = self.bytes.get(row * self.width..).ok_or(Malformed)?;
        self.base.checked_add(take_fixed(&mut rest, self.width)?).ok_or(Malformed)
    }

    pub(super) fn index(&self, row: usize) -> Result<usize> {
        self.get(row)?.try_into().map_err(|_| Malformed)
    }
}

pub(super) struct Slices<'a> {
    offsets: Numbers<'a>,
    data: &'a [u8],
}

impl<'a> Slices<'a> {
    pub(super) fn get(&self, row: usize) -> Result<&'a [u8]> {
        self.data.get(self.offsets.index(row)?..self.offsets.index(row + 1)?).ok_or(Malformed)
    }
}

/// Sorted keys, in bundles of a fixed number. Each bundle's prefix stands before its keys' suffixes.
pub(super) struct Keys<'a> {
    slices: Slices<'a>,
    bundle: usize,
    row: usize,
    parts: [&'a [u8]; 3],
}

impl<'a> Keys<'a> {
    /// The next row's key: the prefix of the block, that of the bundle, and the rest.
    pub(super) fn next_key(&mut self) -> Result<[&'a [u8]; 3]> {
        let slice = self.row + self.row / self.bundle;
        if self.row.is_multiple_of(self.bundle) {
            (self.parts[1], self.parts[2]) = (self.slices.get(slice)?, &[]);
        }
        // An empty suffix repeats the key before.
        if let suffix @ [_, ..] = self.slices.get(slice + 1)? {
            self.parts[2] = suffix;
        }
        self.row += 1;
        Ok(self.parts)
    }
}
