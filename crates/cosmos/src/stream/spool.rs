//! The plugin's file for a block: [`MAGIC`]; the requests of `ListenFinalizeBlock`, which may be
//! empty, and of `ListenCommit`, each after its length in 8 bytes; and a CRC-32C of all that. Numbers
//! are big-endian. It gets its name only when it is whole and on the disk.

use std::path::Path;

use super::files::{Found, Streamed, read_file};
use crate::block::{BlockInfo, Write};
use crate::messages::{self, Exchange, ListenCommitRequest};
use crate::{Error, Result};

/// It shows an empty folder to be a spool, and its writer holds a lock on it.
pub(crate) const MARKER: &str = "SPOOL";
const MAGIC: &[u8] = b"rowcast spool 1\n";

/// Writes the file of block `height` as `unfinished`, and renames it once it is on the disk.
#[cfg(all(unix, feature = "grpc"))]
pub(crate) fn write(unfinished: &Path, height: u64, requests: [&[u8]; 2]) -> std::io::Result<()> {
    use std::io::Write;
    let [first, second] = requests.map(|request| (request.len() as u64).to_be_bytes());
    let (mut file, mut sum) = (std::fs::File::create(unfinished)?, 0);
    for part in [MAGIC, &first, requests[0], &second, requests[1]] {
        file.write_all(part)?;
        sum = crc32c::crc32c_append(sum, part);
    }
    file.write_all(&sum.to_be_bytes())?;
    file.sync_all()?;
    let name = format!("block-{height}{}", super::files::SPOOL_ENDING);
    std::fs::rename(unfinished, unfinished.with_file_name(name))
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

pub(super) fn read(path: &Path, height: u64) -> Result<Found> {
    let Some(file) = read_file(path)? else { return Ok(Found::Absent) };
    if file.starts_with(b"rowcast spool ") && file.len() >= MAGIC.len() && !file.starts_with(MAGIC)
    {
        return Err(failure!(
            Unsupported,
            "{} was written by a newer rowcast; upgrade this one",
            path.display()
        ));
    }
    let damaged = |problem: &str| {
        let way = "Delete it, and give the node's home for the block to be read from there";
        Error::damaged(path.display(), format!("{problem}. {way}"))
    };
    let requests = requests(&file).ok_or_else(|| damaged("it does not match its checksum"))?;
    let [finalize, commit] = requests.map(|request| file.slice_ref(request));
    let ListenCommitRequest { block_height, change_set } =
        messages::parse(&commit).ok_or_else(|| damaged("its commit is malformed"))?;
    if block_height != height {
        return Err(damaged(&format!("it holds block {block_height}")));
    }
    let mut info = BlockInfo::at(height);
    if !finalize.is_empty() {
        let Exchange { request, response } = messages::read(&finalize);
        info.read_finalize(&request, &response.unwrap_or_default()).map_err(|it| damaged(&it))?;
    }
    let writes = change_set.iter().map(|pair| Write::parse(pair)).collect::<Option<_>>();
    let writes = writes.ok_or_else(|| damaged("a change is not a StoreKVPair"))?;
    Ok(Found::Complete(Box::new(Streamed { info, writes })))
}
