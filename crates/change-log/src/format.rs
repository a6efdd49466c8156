//! The lines of a change log, as `docs/change-logs.md` describes them.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use encoding_rs::UTF_8;
use rowcast_engine::Block;
use serde::Deserialize;
use serde_json::value::RawValue;

const FORMAT: &str = "rowcast-changes";
const VERSION: u32 = 1;

/// Whether a file's first line is a header, or a block that lacks one. A wrong encoding passes here,
/// so that [`Header::parse`] can name it.
pub(crate) fn resembles_log(line: &[u8]) -> bool {
    let line = UTF_8.decode(line).0.to_ascii_lowercase();
    line.contains(&format!("\"{FORMAT}\""))
        || line.trim_start_matches(['{', ' ']).starts_with("\"height\"")
            && line.contains("\"changes\"")
}

#[derive(Deserialize)]
pub(crate) struct Header {
    format: String,
    version: u32,
    pub(crate) stream: String,
    /// The height of the store's first block, before which it was empty.
    #[serde(default = "one")]
    pub(crate) first_height: u64,
}

fn one() -> u64 {
    1
}

impl Header {
    pub(crate) fn parse(line: &[u8]) -> Result<Header, String> {
        let (line, encoding, had_errors) = UTF_8.decode(line);
        // Lines are found and resumed by their bytes, which only works in UTF-8.
        if encoding != UTF_8 {
            return Err(format!("the log is in {}; save it as UTF-8", encoding.name()));
        } else if had_errors {
            return Err("this is not UTF-8 text; save the log as UTF-8".into());
        }
        let header: Header = parse(line.as_bytes()).map_err(|problem| {
            format!("{problem}. A log begins with a header such as {{\"format\": \"{FORMAT}\", \"version\": {VERSION}, \"stream\": \"mine\"}}")
        })?;
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        if !header.format.eq_ignore_ascii_case(FORMAT) {
            Err(format!("`format` must be \"{FORMAT}\""))
        } else if header.version != VERSION {
            let version = header.version;
            Err(format!(
                "this is version {version} of the format, and this rowcast reads {VERSION}"
            ))
        } else if !(1..=63).contains(&header.stream.len()) || !header.stream.bytes().all(is_plain) {
            Err("`stream` must be a name of up to 63 letters, digits, dots, hyphens and underscores".into())
        } else {
            Ok(header)
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Line<'a> {
    height: u64,
    #[serde(borrow)]
    changes: Vec<Change<'a>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Change<'a> {
    store: String,
    key: Option<String>,
    key_hex: Option<String>,
    key_base64: Option<String>,
    value: Option<String>,
    value_hex: Option<String>,
    value_base64: Option<String>,
    #[serde(borrow)]
    value_json: Option<&'a RawValue>,
    #[serde(default)]
    delete: bool,
}

fn parse<'a, T: Deserialize<'a>>(line: &'a [u8]) -> Result<T, String> {
    // The caller knows the line's true number.
    serde_json::from_slice(line.trim_ascii_end())
        .map_err(|error| error.to_string().replace(" at line 1 column", " at column"))
}

/// The bytes of a key or value, in whichever one form it is given.
fn bytes(
    name: &str,
    text: [Option<String>; 2],
    hex: Option<String>,
    base64: Option<String>,
) -> Result<Option<Vec<u8>>, String> {
    let hex = hex.map(|digits| hex::decode(digits).map_err(|_| format!("`{name}_hex` is not hex")));
    let base64 = base64.map(|text| {
        BASE64_STANDARD.decode(text).map_err(|_| format!("`{name}_base64` is not base64"))
    });
    let mut given =
        text.into_iter().flatten().map(|text| Ok(text.into_bytes())).chain(hex).chain(base64);
    match (given.next(), given.next()) {
        (only, None) => only.transpose(),
        _ => Err(format!("a change has its {name} in two forms")),
    }
}

pub(crate) struct Parsed {
    pub(crate) height: u64,
    pub(crate) block: Block,
    pub(crate) stores: Vec<String>,
}

pub(crate) fn block(line: &[u8]) -> Result<Parsed, String> {
    let Line { height, changes } = parse(line)?;
    if i64::try_from(height).is_err() {
        return Err("a height must be below 2^63".into());
    }
    let (mut block, mut stores) = (Block::new(), Vec::new());
    for change in changes {
        let key = bytes("key", [change.key, None], change.key_hex, change.key_base64)?;
        let key = key.ok_or("a change needs `key`, `key_hex` or `key_base64`")?;
        let json = change.value_json.map(|json| json.get().to_owned());
        let value = bytes("value", [change.value, json], change.value_hex, change.value_base64)?;
        match (value, change.delete) {
            (Some(value), false) => block.set(&change.store, &key, &value),
            (None, true) => block.delete(&change.store, &key),
            _ => return Err("a change needs either a value or \"delete\": true".into()),
        }
        if stores.last() != Some(&change.store) {
            stores.push(change.store);
        }
    }
    Ok(Parsed { height, block, stores })
}
