//! Keys: the bytes of each field, and the Rust types that stand for them.

mod field;
mod part;
mod time;
mod typed;

pub(crate) use field::{KeyField, decode, encode};
pub(crate) use part::{Kind, Part};
pub use typed::{Key, KeyOf, PrefixOf};
pub(crate) use typed::{fits, parts_of};

/// The least key after all that start with `prefix`, if there is one.
pub(crate) fn after_prefix(prefix: &[u8]) -> Option<Vec<u8>> {
    let last = prefix.iter().rposition(|byte| *byte != 0xff)?;
    Some([&prefix[..last], &[prefix[last] + 1]].concat())
}

/// The least key after `key`.
pub(crate) fn after_key(key: &[u8]) -> Vec<u8> {
    [key, &[0]].concat()
}
