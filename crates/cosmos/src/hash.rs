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
            let mut text = Preimage::of(&[0]);
            text.bytes(name.as_bytes());
            text.bytes(&sha256(root));
            text.finish()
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
    let mut text = Preimage::of_node(0, 1, version);
    text.bytes(key);
    text.bytes(&sha256(value));
    text.finish()
}

pub(crate) fn inner(height: u64, size: u64, version: u64, left: &Hash, right: &Hash) -> Hash {
    let mut text = Preimage::of_node(height, size, version);
    text.bytes(left);
    text.bytes(right);
    text.finish()
}

/// Gathers small parts, as handing each to the hasher would cost as much as the hashing.
struct Preimage {
    hasher: Sha256,
    gathered: [u8; 160],
    length: usize,
}

impl Preimage {
    #[inline]
    fn of(numbers: &[u64]) -> Preimage {
        let mut text = Preimage { hasher: Sha256::new(), gathered: [0; _], length: 0 };
        numbers.iter().for_each(|number| text.varint(*number));
        text
    }

    #[inline]
    fn of_node(height: u64, size: u64, version: u64) -> Preimage {
        // Zigzag, of numbers that are never negative.
        Preimage::of(&[height << 1, size << 1, version << 1])
    }

    #[inline]
    fn varint(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.gathered[self.length] = number as u8 | 0x80;
            (self.length, number) = (self.length + 1, number >> 7);
        }
        self.gathered[self.length] = number as u8;
        self.length += 1;
    }

    #[inline]
    fn bytes(&mut self, bytes: &[u8]) {
        self.varint(bytes.len() as u64);
        // There must be room left for another varint.
        if self.length + bytes.len() + 10 <= self.gathered.len() {
            self.gathered[self.length..][..bytes.len()].copy_from_slice(bytes);
            self.length += bytes.len();
        } else {
            self.hasher.update(&self.gathered[..std::mem::take(&mut self.length)]);
            self.hasher.update(bytes);
        }
    }

    #[inline]
    fn finish(self) -> Hash {
        self.hasher.chain_update(&self.gathered[..self.length]).finalize().into()
    }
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
