//! Bech32 addresses.

use rowcast_table::{DecodeError, Text};

const ALPHABET: &[u8; 32] = b"qpzry9x8gf2tvdw0s3jn54khce6mua7l";
const MAX_PREFIX: usize = 83;
const MAX_ADDRESS: usize = 255;

/// What the checksum's top five bits feed back into it.
const FEEDBACK: [u32; 32] = {
    let generators = [0x3b6a_57b2, 0x2650_8e6d, 0x1ea1_19fa, 0x3d42_33dd, 0x2a14_62b3];
    let mut table = [0; 32];
    let mut top = 1_usize;
    while top < 32 {
        table[top] = table[top & (top - 1)] ^ generators[top.trailing_zeros() as usize];
        top += 1;
    }
    table
};

/// Writes addresses with one prefix.
///
/// Nearly every row has an address, so this keeps the prefix's checksum and allocates nothing of
/// its own, which the `bech32` crate cannot do. The tests compare the two.
#[derive(Clone, Debug)]
pub(crate) struct Bech32 {
    prefix: String,
    checksum: u32,
}

fn absorb(checksum: u32, group: u8) -> u32 {
    (checksum & 0x01ff_ffff) << 5 ^ u32::from(group) ^ FEEDBACK[(checksum >> 25) as usize]
}

impl Bech32 {
    pub(crate) fn new(prefix: &str) -> Option<Bech32> {
        let prefix = bech32::Hrp::parse(prefix).ok()?.to_lowercase();
        let groups = prefix
            .bytes()
            .map(|byte| byte >> 5)
            .chain([0])
            .chain(prefix.bytes().map(|byte| byte & 31));
        Some(Bech32 { checksum: groups.fold(1, absorb), prefix })
    }

    pub(crate) fn encode(&self, address: &[u8]) -> Result<Text, DecodeError> {
        if address.is_empty() || address.len() > MAX_ADDRESS {
            return Err(DecodeError::new("an address has 1 to 255 bytes"));
        }
        let mut text = [b'1'; MAX_PREFIX + 1 + (8 * MAX_ADDRESS).div_ceil(5) + 6];
        text[..self.prefix.len()].copy_from_slice(self.prefix.as_bytes());
        let mut length = self.prefix.len() + 1;
        let mut put = |group: u32| {
            text[length] = ALPHABET[group as usize & 31];
            length += 1;
            group as u8 & 31
        };
        let (mut checksum, mut pending, mut bits) = (self.checksum, 0_u32, 0);
        for &byte in address {
            pending = pending << 8 | u32::from(byte);
            bits += 8;
            while bits >= 5 {
                bits -= 5;
                checksum = absorb(checksum, put(pending >> bits));
            }
        }
        if bits > 0 {
            checksum = absorb(checksum, put(pending << (5 - bits)));
        }
        let checksum = [0; 6].into_iter().fold(checksum, absorb) ^ 1;
        for shift in [25, 20, 15, 10, 5, 0] {
            put(checksum >> shift);
        }
        Ok(Text::from_bytes(&text[..length]))
    }
}

/// The prefix of `text`, if it is the Bech32 form of `address`.
pub(crate) fn prefix_of(text: &[u8], address: &[u8]) -> Option<String> {
    let (prefix, bytes) = bech32::decode(str::from_utf8(text).ok()?).ok()?;
    (bytes == address).then(|| prefix.to_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_the_bech32_crate_at_every_length() {
        for prefix in ["a", "cosmosvaloper", "addr_safro", &"x".repeat(83)] {
            for length in 1..=255_u8 {
                let address: Vec<u8> = (0..length).map(|i| i.wrapping_mul(151) ^ length).collect();
                let expected =
                    bech32::encode::<bech32::Bech32>(bech32::Hrp::parse(prefix).unwrap(), &address)
                        .unwrap();
                assert_eq!(
                    Bech32::new(prefix).unwrap().encode(&address).unwrap().as_str(),
                    expected
                );
                assert_eq!(prefix_of(expected.as_bytes(), &address).as_deref(), Some(prefix));
            }
        }
        assert!(Bech32::new("a").unwrap().encode(&[0; 256]).is_err());
    }
}
