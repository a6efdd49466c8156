//! Finds the file descriptors that generated Go code leaves in a program.

use std::io::Read;

use flate2::bufread::GzDecoder;
use memchr::memmem;
use rowcast_proto::wire::{self, Wire};
use rowcast_table::Linker;

/// How gogoproto's generator starts each gzip.
const GZIP_HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 2, 0xff];
const MAX_FILE_BYTES: u64 = 16 << 20;
const EXTENSION: &[u8] = b".proto";
/// The field of a file's syntax, which comes last.
const LAST_FIELD: u32 = 12;
const PUBLIC_IMPORT: u32 = 10;
const WEAK_IMPORT: u32 = 11;

/// Returns how many it found. Gogoproto's copies go first, as modules encode with those.
pub(super) fn scan(program: &[u8], linker: &mut Linker) -> usize {
    let packed = memmem::find_iter(program, &GZIP_HEADER).filter_map(|start| {
        let mut file = Vec::new();
        GzDecoder::new(&program[start..]).take(MAX_FILE_BYTES).read_to_end(&mut file).ok()?;
        Some(file)
    });
    let found = packed.filter(|file| linker.add_file(file)).count();
    let plain = memmem::find_iter(program, EXTENSION)
        .filter_map(|at| plain_file(program, at + EXTENSION.len()));
    found + plain.filter(|file| linker.add_file(file)).count()
}

/// The descriptor that protobuf-go embeds without a length, given where its name ends.
fn plain_file(program: &[u8], name_end: usize) -> Option<&[u8]> {
    // The package follows the name.
    program.get(name_end).filter(|tag| **tag == 0x12)?;
    let start = (EXTENSION.len()..128).find_map(|length| {
        let start = name_end.checked_sub(length + 2)?;
        program[start..].starts_with(&[0x0a, length as u8]).then_some(start)
    })?;
    let file = &program[start..];
    let (mut rest, mut previous) = (file, 1);
    while previous < LAST_FIELD {
        // Without a syntax its end is a guess, and such a file is not one of the SDK's.
        previous = match wire::take_field(&mut rest)? {
            (number, _) if !(previous..=LAST_FIELD).contains(&number) => return None,
            (number, Wire::Bytes(_))
            | (number @ (PUBLIC_IMPORT | WEAK_IMPORT), Wire::Varint(_)) => number,
            _ => return None,
        };
    }
    Some(&file[..file.len() - rest.len()])
}
