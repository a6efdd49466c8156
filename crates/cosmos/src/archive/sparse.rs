//! Sparse files in pax archives, in GNU's formats 0.0, 0.1 and 1.0. The tar crate reads only the older form.

use std::io::{self, Read};

use tar::PaxExtensions;

use crate::packing::TAR_BLOCK;

/// Of a map that precedes the data. One in the headers is within their limit.
const MAX_MAP_BYTES: usize = 1 << 20;

/// What an entry's pax headers say of its holes.
#[derive(Default)]
pub(super) struct Sparse {
    /// The file's true name. The entry's own is then made up.
    pub(super) name: Option<String>,
    /// The size with the holes. `None` if the file is not sparse.
    pub(super) size: Option<u64>,
    /// The offset and the length of each piece in turn. In format 1.0 they precede the data instead.
    map: Vec<u64>,
    has_map_in_data: bool,
}

fn malformed() -> io::Error {
    io::Error::other("the map of a sparse file is malformed")
}

fn number(text: &[u8]) -> io::Result<u64> {
    str::from_utf8(text).ok().and_then(|text| text.parse().ok()).ok_or_else(malformed)
}

impl Sparse {
    pub(super) fn new(headers: PaxExtensions<'_>) -> io::Result<Sparse> {
        let mut sparse = Sparse::default();
        // The tar crate cannot split the binary attributes of macOS, which do not matter.
        for header in headers.flatten() {
            let Some(key) = header.key_bytes().strip_prefix(b"GNU.sparse.") else { continue };
            let value = header.value_bytes();
            match key {
                b"name" => sparse.name = Some(String::from_utf8_lossy(value).into_owned()),
                b"size" | b"realsize" => sparse.size = Some(number(value)?),
                b"major" => sparse.has_map_in_data = number(value)? > 0,
                b"offset" | b"numbytes" | b"map" => {
                    for text in value.split(|byte| *byte == b',') {
                        sparse.map.push(number(text)?);
                    }
                }
                _ => {}
            }
        }
        Ok(sparse)
    }

    /// The offset and the length of each piece. It leaves `data` at the first.
    pub(super) fn pieces(mut self, data: &mut dyn Read) -> io::Result<Vec<[u64; 2]>> {
        if self.has_map_in_data {
            self.map = read_map(data)?;
        }
        let (pieces, []) = self.map.as_chunks() else { return Err(malformed()) };
        let mut end = 0;
        for &[offset, length] in pieces {
            end = offset.checked_add(length).filter(|_| offset >= end).ok_or_else(malformed)?;
        }
        if Some(end) > self.size { Err(malformed()) } else { Ok(pieces.to_vec()) }
    }
}

/// Lines of decimal numbers, padded to whole blocks. The first counts the pairs that follow.
fn read_map(data: &mut dyn Read) -> io::Result<Vec<u64>> {
    let (mut numbers, mut line, mut block) = (Vec::<u64>::new(), Vec::new(), [0; TAR_BLOCK]);
    for _ in 0..MAX_MAP_BYTES / TAR_BLOCK {
        data.read_exact(&mut block)?;
        for byte in block {
            if byte != b'\n' {
                line.push(byte);
                continue;
            }
            numbers.push(number(&std::mem::take(&mut line))?);
            if numbers[0].checked_mul(2) == Some(numbers.len() as u64 - 1) {
                return Ok(numbers.split_off(1));
            }
        }
    }
    Err(malformed())
}
