//! What to tell a user who has given a file that is no snapshot.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::locate::DATABASE;
use crate::{Error, ErrorKind};

pub(crate) fn head(path: &Path) -> std::io::Result<Vec<u8>> {
    let mut head = Vec::new();
    File::open(path)?.take(512).read_to_end(&mut head).map(|_| head)
}

/// Explains a file that is not a snapshot archive. Most are a provider's packed data folder.
pub(crate) fn explain(path: &Path) -> Error {
    let head = match head(path) {
        Ok(head) => head,
        Err(error) => return Error::io(path, &error),
    };
    if is_trace(&head) {
        let message = format!(
            "{} is the output of --trace-store, which cannot give a chain's state: it also logs the writes of \
             simulations, of the mempool and of failed transactions, and nothing marks those that were \
             committed. Index the node's home with --follow instead",
            path.display()
        );
        return Error::new(ErrorKind::Unsupported, message);
    }
    let file = shell_word(&path.to_string_lossy());
    let unpack = match head[..] {
        [0x04, 0x22, 0x4d, 0x18, ..] | [0x02, 0x21, 0x4c, 0x18, ..] => {
            Some(format!("lz4 -dc {file}"))
        }
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Some(format!("zstd -dc {file}")),
        [0xfd, b'7', b'z', b'X', b'Z', ..] => Some(format!("xz -dc {file}")),
        [0x1f, 0x8b, ..] => Some(format!("gzip -dc {file}")),
        _ => head.get(257..262).filter(|magic| *magic == b"ustar").map(|_| format!("cat {file}")),
    };
    let message = match unpack {
        Some(unpack) => format!(
            "{} is an archive, but not an intact one from `snapshots dump`. If it packs Temporal histories, unpack it \
             and index the folder. If it packs a node's data folder, unpack the one database that is needed, and index that:\n\n    mkdir node \
             && {unpack} | tar -x -C node --wildcards '*{DATABASE}/*'\n    rowcast index node",
            path.display()
        ),
        None => format!(
            "{} is not a snapshot archive. For a database or a snapshot's chunks, give the folder",
            path.display()
        ),
    };
    Error::new(ErrorKind::Unrecognised, message)
}

/// Whether a file that begins with `head` is a node's `--trace-store` output.
pub(crate) fn is_trace(head: &[u8]) -> bool {
    let text: String = String::from_utf8_lossy(head)
        .chars()
        .filter(|c| !c.is_whitespace() && *c != '\u{feff}')
        .collect();
    let operation = text.strip_prefix("{\"operation\":\"").and_then(|rest| rest.split_once('"'));
    operation.is_some_and(|(name, _)| {
        ["write", "delete", "read", "iterKey", "iterValue"].contains(&name)
    })
}

fn shell_word(text: &str) -> String {
    match text.chars().all(|c| c.is_alphanumeric() || "/._-+".contains(c)) {
        true => text.to_owned(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}
