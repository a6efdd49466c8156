//! The hashes that tie every key and value to a block header.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use base64::Engine;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::Error;

pub(crate) type Hash = [u8; 32];

/// The root hash of each store. A memory store of SDK 0.45 or 0.46 has one of zero length.
pub(crate) type StoreRoots = BTreeMap<String, Vec<u8>>;

/// The hash of a chain's whole state. That of height N is in the header of block N + 1.
///
/// It displays as lower-case hex, and parses from hex in either case or from base64.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AppHash(#[serde(with = "hex")] Hash);

impl AppHash {
    pub(crate) fn from_bytes(bytes: &[u8]) -> Option<AppHash> {
        bytes.try_into().ok().map(AppHash)
    }

    pub(crate) fn of(roots: &StoreRoots) -> AppHash {
        let leaves = roots.iter().map(|(name, root)| {
            let mut hasher = Sha256::new_with_prefix([0]);
            write_bytes(&mut hasher, name.as_bytes());
            write_bytes(&mut hasher, &sha256(root));
            hasher.finalize().into()
        });
        AppHash(merkle_root(&leaves.collect::<Vec<Hash>>()))
    }
}

impl fmt::Display for AppHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl FromStr for AppHash {
    type Err = Error;

    fn from_str(text: &str) -> Result<AppHash, Error> {
        let text = text.trim();
        let digits = text.strip_prefix("0x").or(text.strip_prefix("0X")).unwrap_or(text);
        let bytes = hex::decode(digits)
            .ok()
            .or_else(|| base64::engine::general_purpose::STANDARD.decode(text).ok());
        let hash = bytes.and_then(|bytes| bytes.try_into().ok());
        hash.map(AppHash)
            .ok_or_else(|| Error::settings("an app hash is 32 bytes: 64 hex digits, or base64"))
    }
}

/// A transaction's part in the `data_hash` of its block's header.
pub(crate) fn transaction_leaf(transaction: &[u8]) -> Hash {
    Sha256::new_with_prefix([0]).chain_update(sha256(transaction)).finalize().into()
}

pub(crate) fn merkle_root(leaves: &[Hash]) -> Hash {
    match leaves {
        [] => empty_tree(),
        [leaf] => *leaf,
        _ => {
            let (left, right) = leaves.split_at(leaves.len().next_power_of_two() / 2);
            Sha256::new_with_prefix([1])
                .chain_update(merkle_root(left))
                .chain_update(merkle_root(right))
                .finalize()
                .into()
        }
    }
}

pub(crate) fn sha256(bytes: &[u8]) -> Hash {
    Sha256::digest(bytes).into()
}

pub(crate) fn empty_tree() -> Hash {
    sha256(&[])
}

pub(crate) fn leaf(version: u64, key: &[u8], value: &[u8]) -> Hash {
    let mut hasher = node_header(0, 1, version);
    write_bytes(&mut hasher, key);
    write_bytes(&mut hasher, &sha256(value));
    hasher.finalize().into()
}

pub(crate) fn inner(height: u64, size: u64, version: u64, left: &Hash, right: &Hash) -> Hash {
    let mut hasher = node_header(height, size, version);
    write_bytes(&mut hasher, left);
    write_bytes(&mut hasher, right);
    hasher.finalize().into()
}

fn node_header(height: u64, size: u64, version: u64) -> Sha256 {
    let mut hasher = Sha256::new();
    // Zigzag, of numbers that are never negative.
    [height, size, version].into_iter().for_each(|number| write_varint(&mut hasher, number << 1));
    hasher
}

fn write_bytes(hasher: &mut Sha256, bytes: &[u8]) {
    write_varint(hasher, bytes.len() as u64);
    hasher.update(bytes);
}

#[inline]
fn write_varint(hasher: &mut Sha256, mut number: u64) {
    while number >= 0x80 {
        hasher.update([number as u8 | 0x80]);
        number >>= 7;
    }
    hasher.update([number as u8]);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hashes_a_small_state() {
        let a = leaf(1, b"a", b"1");
        let root = inner(1, 2, 2, &a, &leaf(2, b"b", b""));
        assert_eq!(
            hex::encode(root),
            "e4c567c46cb6ac9d4cafb3428c78c75605a12704d2ba9e0779f71b6505be362d"
        );
        let roots = [("acc", a), ("bank", root), ("gov", empty_tree())];
        let hash = AppHash::of(&roots.map(|(name, root)| (name.to_owned(), root.to_vec())).into());
        assert_eq!(
            hash.to_string(),
            "c5169c9e5443104476e803b991431843359e7b15bf1c83325bbdfaba8443be39"
        );
    }

    #[test]
    fn parses_the_forms_that_rpc_and_rest_print() {
        let hash = AppHash([0xab; 32]);
        for text in [
            "AB".repeat(32),
            format!("0x{hash}"),
            "q6urq6urq6urq6urq6urq6urq6urq6urq6urq6urq6s=".into(),
        ] {
            assert_eq!(text.parse::<AppHash>().unwrap(), hash);
        }
        assert!("abab".parse::<AppHash>().is_err());
    }
}
