//! Finds a genesis document in the first bytes of a file.

use std::io::Read;
use std::path::Path;

use memchr::memmem;

use super::scanner::{Scanner, Text};
use crate::Result;

/// The document must show itself within so many bytes, which leaves room for a node's log before it.
const HEAD: u64 = 1 << 20;
/// Members that no other document has on top. In any order that a program writes, one comes early.
const TOP_MEMBERS: [&str; 3] = ["app_state", "genesis_time", "initial_height"];
/// The RPC answers with `{"result":{"genesis":...}}`.
pub(super) const WRAPPERS: [&str; 2] = ["result", "genesis"];
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// As much of the text's beginning as can be read. Reading the rest reports what is wrong.
pub(super) fn head(path: &Path) -> Vec<u8> {
    let mut head = Vec::new();
    let _ = Text::open(path).and_then(|text| text.take(HEAD).read_to_end(&mut head));
    head
}

/// Whether a text that begins with `head` is a genesis document, if perhaps in the wrong encoding.
pub(crate) fn begins_like(head: &[u8]) -> bool {
    start(head).is_some() || is_utf16(head)
}

/// Windows PowerShell's `>` writes this encoding.
pub(super) fn is_utf16(head: &[u8]) -> bool {
    let has_mark = head.starts_with(b"\xff\xfe") || head.starts_with(b"\xfe\xff");
    // `decode` goes by the mark, whichever encoding it is called on.
    has_mark && start(encoding_rs::UTF_8.decode(head).0.as_bytes()).is_some()
}

/// The offset of the document, which is the text's beginning or that of a line.
pub(super) fn start(head: &[u8]) -> Option<u64> {
    // What follows a NUL is a file in an archive.
    let head = &head[..memchr::memchr(0, head).unwrap_or(head.len())];
    TOP_MEMBERS
        .iter()
        .chain(&["accounts"])
        .find(|name| memmem::find(head, name.as_bytes()).is_some())?;
    let text = head.strip_prefix(BYTE_ORDER_MARK).unwrap_or(head).trim_ascii_start();
    let lines = memmem::find_iter(head, b"\n{").map(|end| end + 1);
    let mut scanner = Scanner::of(head);
    for start in [head.len() - text.len()].into_iter().chain(lines).map(|start| start as u64) {
        if start >= scanner.offset() {
            let mut is_genesis = false;
            // The head ends anywhere, and a log line may be no JSON.
            let _ = scanner
                .jump(start)
                .and_then(|()| look_for_top_member(&mut scanner, &WRAPPERS, &mut is_genesis));
            if is_genesis {
                return Some(start);
            }
        }
    }
    None
}

fn look_for_top_member(
    scanner: &mut Scanner,
    wrappers: &[&str],
    is_genesis: &mut bool,
) -> Result<()> {
    let read = &mut |scanner: &mut Scanner, name: &str| {
        *is_genesis |= TOP_MEMBERS.contains(&name);
        match wrappers.iter().position(|wrapper| *wrapper == name) {
            Some(at) if scanner.peek()? == b'{' => {
                look_for_top_member(scanner, &wrappers[at + 1..], is_genesis)
            }
            // `app_state` alone is recognised, so that it can be refused as that.
            _ if name == "auth" && scanner.peek()? == b'{' => {
                let read = &mut |scanner: &mut Scanner, name: &str| {
                    *is_genesis |= name == "accounts";
                    scanner.skip().map(drop)
                };
                scanner.members(read).map(drop)
            }
            _ => scanner.skip().map(drop),
        }
    };
    scanner.members(read).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_document_and_no_other() {
        for (head, expected) in [
            ("{\"app_hash\":\"\",\"app_state\":{\"au", Some(0)),
            ("\u{feff} {\r\n  \"genesis_time\": \"20", Some(4)),
            ("{\"jsonrpc\":\"2.0\",\"id\":-1,\"result\":{\"genesis\":{\"genesis_time\":", Some(0)),
            ("INF up\n{\"level\":\"info\"}\n{oops\n{\"app_state\":{", Some(30)),
            ("{\"events\":[{\"input\":{\"app_state\":{}}}]}", None),
            ("{\"eventId\":\"1\",\"note\":\"app_state\"}\n{\"eventId\":\"2\"}", None),
            ("genesis.json\0\n{\"app_state\":{", None),
            ("[{\"app_state\":{}}]", None),
        ] {
            assert_eq!(start(head.as_bytes()), expected, "{head}");
        }
    }
}
