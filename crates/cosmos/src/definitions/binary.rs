//! Finds the file descriptors that generated Go code leaves in a program.

use std::io::Read;

use flate2::bufread::GzDecoder;
use memchr::memmem;
use rowcast_proto::wire;
use rowcast_table::Linker;

/// How gogoproto's generator starts each gzip.
const GZIP_HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 2, 0xff];
const MAX_FILE_BYTES: u64 = 16 << 20;
const EXTENSION: &[u8] = b".proto";
/// The field of a file's syntax, which comes last.
const LAST_FIELD: u64 = 12;

/// Returns how many it found. Gogoproto's copies go first, as modules encode with those.
pub(super) fn scan(program: &[u8], linker: &mut Linker) -> usize {
    let packed = memmem::find_iter(program, &GZIP_HEADER).filter_map(|start| {
        let mut file = Vec::new();
        GzDecoder::new(&program[start..])
            .take(MAX_FILE_BYTES)
            .read_to_end(&mut file)
            .ok()
            .map(|_| file)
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
    let starts_with_name = |length: &usize| {
        name_end
            .checked_sub(length + 2)
            .is_some_and(|start| program[start..].starts_with(&[0x0a, *length as u8]))
    };
    let file = &program[name_end - 2 - (EXTENSION.len()..128).find(starts_with_name)?..];
    let (mut rest, mut previous) = (file, 1);
    while previous < LAST_FIELD {
        let mut after = rest;
        let tag = wire::take_varint(&mut after)
            .filter(|tag| (previous..=LAST_FIELD).contains(&(tag >> 3)));
        let is_field = tag.is_some_and(|tag| match (tag >> 3, tag & 7) {
            (10 | 11, 0) => wire::take_varint(&mut after).is_some(),
            (_, 2) => wire::take_delimited(&mut after).is_some(),
            _ => false,
        });
        let Some(tag) = tag.filter(|_| is_field) else { break };
        (rest, previous) = (after, tag >> 3);
    }
    // Without a syntax its end is a guess, and such a file is not one of the SDK's.
    (previous == LAST_FIELD).then(|| &file[..file.len() - rest.len()])
}
