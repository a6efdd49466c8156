//! Says what a source is when it is only text, as a download or a command that has failed leaves.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::Path;

const HEAD_BYTES: usize = 1024;

type Pipe = Box<dyn Read + Send>;

pub(super) fn describe_file(path: &Path) -> Option<&'static str> {
    let file = path.is_file().then(|| File::open(path))?;
    describe(&head(&mut file.ok()?).ok()?)
}

/// `pipe` still gives all of its bytes afterwards.
pub(super) fn describe_pipe(pipe: &mut Pipe) -> io::Result<Option<&'static str>> {
    let head = head(pipe)?;
    let description = describe(&head);
    *pipe = Box::new(Cursor::new(head).chain(std::mem::replace(pipe, Box::new(io::empty()))));
    Ok(description)
}

fn head(reader: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    reader.take(HEAD_BYTES as u64).read_to_end(&mut head).map(|_| head)
}

/// `None` for JSON, and for what is no text. It quotes nothing, as the text may hold a secret.
fn describe(head: &[u8]) -> Option<&'static str> {
    let text = head.strip_prefix(b"\xef\xbb\xbf").unwrap_or(head).trim_ascii_start();
    // An escape begins a colour in a node's log.
    let is_binary = |byte: &u8| *byte < b' ' && !b"\t\n\r\x1b".contains(byte);
    match text {
        [] if head.len() < HEAD_BYTES => Some("empty"),
        [] | [b'{' | b'[', ..] => None,
        _ if text.iter().any(is_binary) => None,
        [b'<', ..] => Some("HTML or XML, such as a server's error page"),
        _ => Some("plain text, such as a command's error message"),
    }
}
