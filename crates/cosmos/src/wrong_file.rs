//! What to tell a user who has given a file that is no snapshot.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::{Error, Remedy};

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
    let place = path.display();
    if is_trace(&head) {
        let error = failure!(
            Unsupported,
            "{place} is the output of the node's --trace-store, which cannot give a chain's state: it also logs the \
             writes of simulations, of the mempool and of failed transactions, and nothing marks those that were committed"
        );
        return error.with(Remedy::FollowNode);
    }
    let file = shell_word(&path.to_string_lossy());
    let unpack = match head[..] {
        [0x04, 0x22, 0x4d, 0x18, ..] | [0x02, 0x21, 0x4c, 0x18, ..] => "lz4 -dc",
        [0x28, 0xb5, 0x2f, 0xfd, ..] => "zstd -dc",
        [0xfd, b'7', b'z', b'X', b'Z', ..] => "xz -dc",
        [0x1f, 0x8b, ..] => "gzip -dc",
        _ if head.get(257..262) == Some(b"ustar") => "cat",
        _ => {
            return failure!(
                Unrecognised,
                "{place} is not a snapshot archive. For a database or a snapshot's chunks, give the folder"
            );
        }
    };
    let command =
        format!("mkdir node && {unpack} {file} | tar -x -C node --wildcards '*application.db/*'");
    failure!(Unrecognised, "{place} is an archive, but not an intact one from `snapshots dump`")
        .with(Remedy::Unpack(command))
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

fn shell_word(text: &str) -> String {
    if text.chars().all(|c| c.is_alphanumeric() || "/._-+".contains(c)) {
        return text.to_owned();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}
