//! A layout's `[orm]` section. It is only data here; `rowcast-orm` makes the decoder.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::{Deserializer, Error};

/// Where a store keeps tables of the Cosmos ORM. Their keys and indexes are in the options of the
/// protobuf messages, but this much exists only in a chain's Go code.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct OrmLayout {
    /// The bytes before every key, written in hex as `"0x07"`.
    #[serde(default, deserialize_with = "hex_bytes")]
    pub prefix: Vec<u8>,
    /// Each file id, with the file's import name or its package.
    #[serde(deserialize_with = "files_by_id")]
    pub files: BTreeMap<u32, String>,
    /// Needed only if a primary key holds a time or a duration.
    pub time_encoding: Option<TimeEncoding>,
    /// What the tables' names start with; by default the store's name.
    pub table_prefix: Option<String>,
    /// Other names for the tables of some messages.
    #[serde(default)]
    pub rename: BTreeMap<String, String>,
    /// Types, such as `decimal`, for plain string and bytes fields.
    #[serde(default)]
    pub columns: BTreeMap<String, String>,
}

/// How the ORM writes a `Timestamp` or a `Duration` in a key. Descriptors do not say.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum TimeEncoding {
    /// That of v1.0.0-alpha.12 and of Regen: 12 bytes, in which unset is zero.
    Alpha,
    /// That of v1.0.0-beta.3, the last release.
    Beta,
    /// That of the untagged code after it, in which negative durations sort too.
    Final,
}

fn hex_bytes<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    let wrong = || D::Error::custom("write the prefix as hex in quotes, as in prefix = \"0x07\"");
    let text = String::deserialize(deserializer).map_err(|_| wrong())?.to_ascii_lowercase();
    hex::decode(text.trim().trim_start_matches("0x")).map_err(|_| wrong())
}

fn files_by_id<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<BTreeMap<u32, String>, D::Error> {
    let mut files = BTreeMap::new();
    for (id, name) in BTreeMap::<String, String>::deserialize(deserializer)? {
        let number = id.parse().ok().filter(|number| *number > 0 && !files.contains_key(number));
        let wrong = || {
            D::Error::custom(format!(
                "`{id}` is not a file id of its own; count from 1, as in 1 = \"shop/state.proto\""
            ))
        };
        files.insert(number.ok_or_else(wrong)?, name);
    }
    if files.is_empty() {
        return Err(D::Error::custom("name at least one file, as in 1 = \"shop/state.proto\""));
    }
    Ok(files)
}
