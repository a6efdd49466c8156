//! Bech32 addresses.

use rowcast_table::{DecodeError, Text};

const ALPHABET: &[u8; 32] = b"qpzry9x8gf2tvdw0s3jn54khce6mua7l";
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

const fn absorb(checksum: u32, group: u8) -> u32 {
    (checksum & 0x01ff_ffff) << 5 ^ group as u32 ^ FEEDBACK[(checksum >> 25) as usize]
}

/// The checksum is linear, so what its middle and its top ten bits become in four steps can be looked
/// up side by side.
static FOUR_STEPS: [[u32; 1024]; 2] = {
    let (mut tables, mut index) = ([[0; 1024]; 2], 0);
    while index < 2048 {
        let bits = (index as u32 % 1024) << (10 + index / 1024 * 10);
        tables[index / 1024][index % 1024] = absorb(absorb(absorb(absorb(bits, 0), 0), 0), 0);
        index += 1;
    }
    tables
};

static LETTER_PAIRS: [[u8; 2]; 1024] = {
    let (mut pairs, mut bits) = ([[0; 2]; 1024], 0);
    while bits < 1024 {
        pairs[bits] = [ALPHABET[bits / 32], ALPHABET[bits % 32]];
        bits += 1;
    }
    pairs
};

fn absorb_four(checksum: u32, groups: u32) -> u32 {
    let [middle, top] = [10, 20].map(|shift| (checksum >> shift) as usize % 1024);
    (checksum % 1024) << 20 ^ groups ^ FOUR_STEPS[0][middle] ^ FOUR_STEPS[1][top]
}

impl Bech32 {
    pub(crate) fn new(prefix: &str) -> Option<Bech32> {
        let prefix = bech32::Hrp::parse(prefix).ok()?.to_lowercase();
        let high_bits = prefix.bytes().map(|byte| byte >> 5);
        let groups = high_bits.chain([0]).chain(prefix.bytes().map(|byte| byte & 31));
        Some(Bech32 { checksum: groups.fold(1, absorb), prefix })
    }

    /// For addresses whose prefix the state does not show. It writes none, as any would be made up.
    pub(crate) fn unknown() -> Bech32 {
        Bech32 { prefix: String::new(), checksum: 0 }
    }

    pub(crate) fn encode(&self, address: &[u8]) -> Result<Text, DecodeError> {
        if self.prefix.is_empty() {
            return Err(DecodeError::new("the state does not show the prefix of such an address"));
        }
        if address.is_empty() || address.len() > MAX_ADDRESS {
            return Err(DecodeError::new("an address has 1 to 255 bytes"));
        }
        let length = self.prefix.len() + 1 + (8 * address.len()).div_ceil(5) + 6;
        Ok(match [b'1'; 80].get_mut(..length) {
            Some(text) => self.write(address, text),
            None => self.write(address, &mut vec![b'1'; length]),
        })
    }

    /// Appends the bytes of `text`, if it is an address with this prefix. Otherwise some may be appended.
    pub(crate) fn decode(&self, text: &str, out: &mut Vec<u8>) -> Option<()> {
        let (prefix, rest) = text.as_bytes().split_at_checked(self.prefix.len())?;
        let (letters, check) = rest.strip_prefix(b"1")?.split_last_chunk::<6>()?;
        let (mut checksum, mut all_groups) = (self.checksum, 0);
        let mut take = |letter: &u8| {
            let group = GROUPS[usize::from(*letter)];
            (checksum, all_groups) = (absorb(checksum, group), all_groups | group);
            u32::from(group)
        };
        let (mut bits, mut count) = (0, 0);
        for letter in letters {
            (bits, count) = (bits << 5 | take(letter), count + 5);
            if count >= 8 {
                count -= 8;
                out.push((bits >> count) as u8);
            }
        }
        check.iter().for_each(|letter| _ = take(letter));
        let is_whole = count < 5 && bits % (1 << count) == 0;
        let is_valid = checksum == 1 && all_groups < 32 && is_whole;
        let has_length = (1..=MAX_ADDRESS).contains(&(5 * letters.len() / 8));
        (is_valid && has_length && prefix.eq_ignore_ascii_case(self.prefix.as_bytes()))
            .then_some(())
    }

    /// `text` has the right length, and the separator in its place.
    fn write(&self, address: &[u8], text: &mut [u8]) -> Text {
        let letter = |group: u64| ALPHABET[group as usize & 31];
        text[..self.prefix.len()].copy_from_slice(self.prefix.as_bytes());
        let ((fives, rest), data) = (address.as_chunks::<5>(), &mut text[self.prefix.len() + 1..]);
        let (whole, tail) = data.split_at_mut(8 * fives.len());
        let mut checksum = self.checksum;
        for (&[a, b, c, d, e], letters) in fives.iter().zip(whole.as_chunks_mut::<8>().0) {
            let bits = u64::from_be_bytes([0, 0, 0, a, b, c, d, e]);
            let pairs = [30, 20, 10, 0].map(|shift| LETTER_PAIRS[(bits >> shift) as usize % 1024]);
            letters.copy_from_slice(pairs.as_flattened());
            checksum =
                absorb_four(absorb_four(checksum, (bits >> 20) as u32), bits as u32 & 0xf_ffff);
        }
        let bits =
            rest.iter().fold(0, |bits, &byte| bits << 8 | u64::from(byte)) << (40 - 8 * rest.len());
        let (last, check) = tail.split_at_mut(tail.len() - 6);
        for (position, place) in last.iter_mut().enumerate() {
            let group = bits >> (35 - 5 * position);
            (*place, checksum) = (letter(group), absorb(checksum, group as u8 & 31));
        }
        let checksum = u64::from(absorb(absorb(absorb_four(checksum, 0), 0), 0) ^ 1);
        for (position, place) in check.iter_mut().enumerate() {
            *place = letter(checksum >> (25 - 5 * position));
        }
        Text::from_bytes(text)
    }
}

/// The value of each letter of the alphabet, in either case. Any other byte has `u8::MAX`.
static GROUPS: [u8; 256] = {
    let (mut groups, mut group) = ([u8::MAX; 256], 0);
    while group < 32 {
        groups[ALPHABET[group] as usize] = group as u8;
        groups[ALPHABET[group].to_ascii_uppercase() as usize] = group as u8;
        group += 1;
    }
    groups
};

/// The length of an address of 16 bytes, with a prefix of one letter.
pub(crate) const MIN_ADDRESS_TEXT: usize = 2 + MIN_LETTERS;
const MIN_LETTERS: usize = 26 + 6;
const MAX_LETTERS: usize = (8 * MAX_ADDRESS).div_ceil(5) + 6;
const MAX_PREFIX: usize = 83;

/// Whether `text` is the Bech32 form of 16 to 255 bytes, with any prefix.
///
/// Every text of every transaction is tried, and most fail within their last few characters.
pub(crate) fn is_address(text: &[u8]) -> bool {
    if !(MIN_ADDRESS_TEXT..=MAX_PREFIX + 1 + MAX_LETTERS).contains(&text.len()) {
        return false;
    }
    let group = |letter: &u8| GROUPS[usize::from(*letter)];
    let letters = text.iter().rev().take_while(|letter| group(letter) != u8::MAX).count();
    let ([prefix @ .., b'1'], data) = text.split_at(text.len() - letters) else { return false };
    if !(MIN_LETTERS..=MAX_LETTERS).contains(&letters)
        || (letters - 6) * 5 % 8 > 4
        || !(1..=MAX_PREFIX).contains(&prefix.len())
        || !prefix.iter().all(u8::is_ascii_graphic)
    {
        return false;
    }
    let lower = || prefix.iter().map(u8::to_ascii_lowercase);
    let groups = lower().map(|byte| byte >> 5).chain([0]).chain(lower().map(|byte| byte & 31));
    groups.chain(data.iter().map(group)).fold(1, absorb) == 1
        && !(text.iter().any(u8::is_ascii_uppercase) && text.iter().any(u8::is_ascii_lowercase))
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
                let mut decoded = Vec::new();
                Bech32::new(prefix).unwrap().decode(&expected, &mut decoded).unwrap();
                assert_eq!(decoded, address);
                assert_eq!(is_address(expected.as_bytes()), length >= 16);
            }
        }
        assert!(Bech32::new("a").unwrap().encode(&[0; 256]).is_err());
    }

    #[test]
    fn an_address_has_one_case_and_no_wrong_letter() {
        let address = Bech32::new("cosmos").unwrap().encode(&[7; 20]).unwrap().to_string();
        assert!(is_address(address.to_uppercase().as_bytes()));
        assert!(!is_address(address.replacen('c', "C", 1).as_bytes()));
        for position in 0..address.len() {
            let mut wrong = address.clone().into_bytes();
            wrong[position] = if wrong[position] == b'z' { b'y' } else { b'z' };
            assert!(!is_address(&wrong));
            let wrong = String::from_utf8(wrong).unwrap();
            assert_eq!(Bech32::new("cosmos").unwrap().decode(&wrong, &mut Vec::new()), None);
        }
    }
}
