//! The hashes that tie every key and value to a block header.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use sha2::block_api::compress256;
use sha2::{Digest, Sha256};

use crate::{Error, Result};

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

    fn from_str(text: &str) -> Result<AppHash> {
        let text = text.trim();
        let digits = text.strip_prefix("0x").or(text.strip_prefix("0X")).unwrap_or(text);
        let bytes = hex::decode(digits).or_else(|_| STANDARD.decode(text)).unwrap_or_default();
        AppHash::from_bytes(&bytes)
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
            let hasher = Sha256::new_with_prefix([1]).chain_update(merkle_root(left));
            hasher.chain_update(merkle_root(right)).finalize().into()
        }
    }
}

pub(crate) fn sha256(bytes: &[u8]) -> Hash {
    let mut text = Preimage::of(&[]);
    text.append(bytes);
    text.finish()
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

/// SHA-256 over the library's compression function. A node is one or two blocks, for which its
/// hasher's buffering is a large part of the cost.
struct Preimage {
    state: [u32; 8],
    /// What is not yet hashed, and zeros after it.
    blocks: [[u8; 64]; 3],
    filled: usize,
    hashed: u64,
}

/// SHA-256's initial state, from FIPS 180-4.
const INITIAL_STATE: [u32; 8] = [
    0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19,
];

impl Preimage {
    /// This leaves room for a varint and the padding.
    const MAX_FILLED: usize = 170;

    #[inline(always)]
    fn of(numbers: &[u64]) -> Preimage {
        let mut text = Preimage { state: INITIAL_STATE, blocks: [[0; _]; _], filled: 0, hashed: 0 };
        numbers.iter().for_each(|number| text.varint(*number));
        text
    }

    #[inline(always)]
    fn of_node(height: u64, size: u64, version: u64) -> Preimage {
        // Zigzag, of numbers that are never negative.
        Preimage::of(&[height << 1, size << 1, version << 1])
    }

    #[inline(always)]
    fn varint(&mut self, mut number: u64) {
        let buffer = self.blocks.as_flattened_mut();
        while number >= 0x80 {
            buffer[self.filled] = number as u8 | 0x80;
            (self.filled, number) = (self.filled + 1, number >> 7);
        }
        buffer[self.filled] = number as u8;
        self.filled += 1;
    }

    #[inline(always)]
    fn bytes(&mut self, bytes: &[u8]) {
        self.varint(bytes.len() as u64);
        self.append(bytes);
    }

    #[inline(always)]
    fn append(&mut self, mut bytes: &[u8]) {
        if self.filled + bytes.len() > Preimage::MAX_FILLED {
            bytes = self.hash_whole_blocks(bytes);
        }
        self.blocks.as_flattened_mut()[self.filled..][..bytes.len()].copy_from_slice(bytes);
        self.filled += bytes.len();
    }

    /// Hashes the whole blocks of the buffer followed by `bytes`, and returns the rest of `bytes`.
    fn hash_whole_blocks<'a>(&mut self, bytes: &'a [u8]) -> &'a [u8] {
        let (start, rest) = bytes.split_at(bytes.len().min(self.filled.wrapping_neg() % 64));
        self.blocks.as_flattened_mut()[self.filled..][..start.len()].copy_from_slice(start);
        let (filled, (whole, rest)) = (self.filled + start.len(), rest.as_chunks());
        compress256(&mut self.state, &self.blocks[..filled / 64]);
        compress256(&mut self.state, whole);
        self.hashed += 64 * (filled / 64 + whole.len()) as u64;
        let partial = self.blocks.get(filled / 64).copied().unwrap_or([0; _]);
        (self.blocks, self.filled) = ([partial, [0; _], [0; _]], filled % 64);
        rest
    }

    #[inline(always)]
    fn finish(&mut self) -> Hash {
        let (count, bits) =
            ((self.filled + 9).div_ceil(64), 8 * (self.hashed + self.filled as u64));
        self.blocks.as_flattened_mut()[self.filled] = 0x80;
        self.blocks[count - 1][56..].copy_from_slice(&bits.to_be_bytes());
        compress256(&mut self.state, &self.blocks[..count]);
        let mut hash = [0; 32];
        hash.copy_from_slice(self.state.map(u32::to_be_bytes).as_flattened());
        hash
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
    fn agrees_with_the_hasher_wherever_the_parts_end() {
        let bytes: Vec<u8> = (1..=255).cycle().take(400).collect();
        for first in 0..bytes.len() {
            assert_eq!(sha256(&bytes[..first]), Sha256::digest(&bytes[..first]));
            for second in [0, 1, 32, 127, 300] {
                let (mut text, mut whole) = (Preimage::of(&[]), Vec::new());
                for part in [&bytes[..first], &bytes[..second], &bytes[..32]] {
                    text.bytes(part);
                    prost::encoding::encode_varint(part.len() as u64, &mut whole);
                    whole.extend(part);
                }
                assert_eq!(text.finish(), Sha256::digest(whole), "{first} and {second}");
            }
        }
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
