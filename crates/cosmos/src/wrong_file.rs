//! What to tell a user who has given a file that is no snapshot.

use std::fs::File;
use std::path::Path;

use flate2::read::MultiGzDecoder;

use crate::packing::{self, Packing};
use crate::{Error, Remedy};

const HEAD_BYTES: u64 = 512;

pub(crate) fn head(path: &Path) -> std::io::Result<Vec<u8>> {
    packing::head(File::open(path)?, HEAD_BYTES)
}

/// Explains a file that is not a snapshot archive.
pub(crate) fn explain(path: &Path) -> Error {
    let head = match head(path) {
        Ok(head) => head,
        Err(error) => return Error::io(path, &error),
    };
    let place = path.display();
    if is_trace(&head) {
        let error = failure!(
            Unsupported,
            "{place} is the output of the node's --trace-store, which cannot give a chain's state: it also logs the \
             writes of simulations, of the mempool and of failed transactions, and nothing marks those that were committed"
        );
        return error.with(Remedy::FollowNode);
    }
    match Packing::of(&head) {
        Some(packing @ (Packing::Xz | Packing::Bzip2 | Packing::Zip)) => {
            unread_packing(&place.to_string(), packing, path)
        }
        Some(Packing::Gzip) if !inflates(path) => {
            failure!(Unrecognised, "{place} is not a whole gzip: it is cut short or damaged")
        }
        Some(Packing::Gzip) | None => failure!(
            Unrecognised,
            "{place} is not a snapshot archive, a packed data folder or a genesis export. For a database or a snapshot's chunks, give the folder"
        ),
        Some(packing) => failure!(
            Unrecognised,
            "{place} is an archive, but not an intact one from `snapshots dump`"
        )
        .with(unpack_by_hand(packing, path)),
    }
}

fn inflates(path: &Path) -> bool {
    File::open(path).and_then(|file| packing::head(MultiGzDecoder::new(file), HEAD_BYTES)).is_ok()
}

/// The error for xz, bzip2 and zip. `file` is what the remedy's command reads.
pub(crate) fn unread_packing(place: &str, packing: Packing, file: &Path) -> Error {
    let name = packing.name();
    failure!(Unrecognised, "{place} is packed with {name}, and rowcast reads lz4, zstd and gzip")
        .with(Remedy::Decompress(packing.command(file)))
}

pub(crate) fn unpack_by_hand(packing: Packing, file: &Path) -> Remedy {
    Remedy::Unpack(format!("mkdir node && {} | tar -xf - -C node", packing.command(file)))
}

/// Whether a file that begins with `head` is a node's `--trace-store` output.
pub(crate) fn is_trace(head: &[u8]) -> bool {
    // The head may end within a character, which does not matter to how it begins.
    let text: String = encoding_rs::UTF_8.decode(head).0.split_whitespace().collect();
    let operation = text.strip_prefix("{\"operation\":\"").and_then(|rest| rest.split_once('"'));
    operation.is_some_and(|(name, _)| {
        ["write", "delete", "read", "iterKey", "iterValue"].contains(&name)
    })
}
