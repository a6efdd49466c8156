//! The keys of `blockstore.db` and `state.db`.

use rowcast_kv::KvReader;

use crate::{Result, iavl};

pub(super) const STORE_STATE: &[u8] = b"blockStore";
pub(super) const NODE_STATE: &[u8] = b"stateKey";

/// CometBFT 1 can have keys that sort by height. Each database says so by itself.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum KeyLayout {
    Text,
    Ordered,
}

impl KeyLayout {
    pub(super) fn of(db: &mut dyn KvReader) -> Result<KeyLayout> {
        match iavl::get(db, b"version")?.as_deref() {
            None | Some(b"" | b"v1") => Ok(KeyLayout::Text),
            Some(b"v2") => Ok(KeyLayout::Ordered),
            Some(other) => Err(failure!(
                Unsupported,
                "{} has key layout `{}`, and rowcast reads v1 and v2",
                db.path().display(),
                other.escape_ascii()
            )),
        }
    }

    pub(super) fn meta(self, height: u64) -> Vec<u8> {
        match self {
            KeyLayout::Text => format!("H:{height}").into(),
            KeyLayout::Ordered => ordered(&[0, height]),
        }
    }

    pub(super) fn part(self, height: u64, index: u32) -> Vec<u8> {
        match self {
            KeyLayout::Text => format!("P:{height}:{index}").into(),
            KeyLayout::Ordered => ordered(&[1, height, index.into()]),
        }
    }

    pub(super) fn results(self, height: u64) -> Vec<u8> {
        match self {
            KeyLayout::Text => format!("abciResponsesKey:{height}").into(),
            KeyLayout::Ordered => ordered(&[8, height]),
        }
    }
}

/// Go's `orderedcode` of signed numbers that are not negative: in n bytes, n one bits, a zero bit,
/// and the number.
fn ordered(numbers: &[u64]) -> Vec<u8> {
    let mut key = Vec::new();
    for &number in numbers {
        let length = (u64::BITS - number.leading_zeros()) / 7 + 1;
        let code = ((1_u128 << length) - 1) << (7 * length) | u128::from(number);
        key.extend(&code.to_be_bytes()[16 - length as usize..]);
    }
    key
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Go's `orderedcode.Append` gave the codes.
    #[test]
    fn numbers_on_both_sides_of_each_length_have_gos_codes() {
        let boundaries = [
            (6, "bf", "c040"),
            (13, "dfff", "e02000"),
            (20, "efffff", "f0100000"),
            (27, "f7ffffff", "f808000000"),
            (34, "fbffffffff", "fc0400000000"),
            (41, "fdffffffffff", "fe020000000000"),
            (48, "feffffffffffff", "ff01000000000000"),
            (55, "ff7fffffffffffff", "ff8080000000000000"),
            (62, "ffbfffffffffffffff", "ffc04000000000000000"),
        ];
        for (bits, below, at) in boundaries {
            assert_eq!(hex::encode(ordered(&[(1 << bits) - 1])), below);
            assert_eq!(hex::encode(ordered(&[1 << bits])), at);
        }
        assert_eq!(hex::encode(ordered(&[0, (1 << 63) - 1])), "80ffc07fffffffffffffff");
    }
}
