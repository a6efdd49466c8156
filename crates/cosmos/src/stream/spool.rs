//! The plugin's file for a block: [`MAGIC`]; the requests of `ListenFinalizeBlock`, which may be
//! empty, and of `ListenCommit`, each after its length in 8 bytes; and a CRC-32C of all that. Numbers
//! are big-endian. It gets its name only when it is whole and on the disk.

use std::io;
use std::path::Path;

use rowcast_proto::wire::bytes_field;

use super::{BlockInfo, Found, Streamed, Write, number, read as read_file, repeated};
use crate::{Error, ErrorKind};

pub(crate) const ENDING: &str = ".spool";
/// It shows an empty folder to be a spool, and its writer holds a lock on it.
pub(crate) const MARKER: &str = "SPOOL";
const MAGIC: &[u8] = b"rowcast spool 1\n";

#[cfg_attr(not(unix), allow(dead_code))]
pub(crate) fn write(out: &mut impl io::Write, finalize: &[u8], commit: &[u8]) -> io::Result<()> {
    let [first, second] = [finalize, commit].map(|request| (request.len() as u64).to_be_bytes());
    let parts = [MAGIC, &first, finalize, &second, commit];
    parts.iter().try_for_each(|part| out.write_all(part))?;
    out.write_all(&parts.iter().fold(0, |sum, part| crc32c::crc32c_append(sum, part)).to_be_bytes())
}

fn requests(file: &[u8]) -> Option<[&[u8]; 2]> {
    let (body, sum) = file.split_last_chunk()?;
    let mut rest =
        body.strip_prefix(MAGIC).filter(|_| crc32c::crc32c(body) == u32::from_be_bytes(*sum))?;
    let mut next = || {
        let length = u64::from_be_bytes(rest.split_off(..8)?.try_into().ok()?);
        rest.split_off(..usize::try_from(length).ok()?)
    };
    Some([next()?, next()?])
}

pub(super) fn read(path: &Path, height: u64) -> Result<Found, Error> {
    let Some(file) = read_file(path)? else { return Ok(Found::Absent) };
    if file.starts_with(b"rowcast spool ") && file.len() >= MAGIC.len() && !file.starts_with(MAGIC)
    {
        return Err(Error::new(
            ErrorKind::Unsupported,
            format!("{} was written by a newer rowcast; upgrade this one", path.display()),
        ));
    }
    let damaged = |problem: &str| {
        Error::damaged(
            path.display(),
            format!(
                "{problem}. Delete it, and give the node's home for the block to be read from there"
            ),
        )
    };
    let [finalize, commit] =
        requests(&file).ok_or_else(|| damaged("it does not match its checksum"))?;
    if number(commit, 1) != height {
        return Err(damaged(&format!("it holds block {}", number(commit, 1))));
    }
    let mut info = BlockInfo::at(height);
    if !finalize.is_empty() {
        let [request, response] =
            [1, 2].map(|field| bytes_field(finalize, field).unwrap_or_default());
        info.read_finalize(request, response).map_err(|problem| damaged(&problem))?;
    }
    let writes = repeated(commit, 3).map(Write::parse).collect::<Option<_>>();
    Ok(Found::Whole(Box::new(Streamed {
        info,
        writes: writes.ok_or_else(|| damaged("a change is not a StoreKVPair"))?,
    })))
}
