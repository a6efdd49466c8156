//! A key id can be a secret: Temporal's Java sample uses the key itself. This tells such an id from
//! a name, and makes its stand-ins. A keyring of this crate takes a stand-in for the id.

use sha2::{Digest, Sha256};

const PREFIX: &str = "sha256:";
/// The prefix of a hash that is cut to the length of the id.
const MASK_PREFIX: &str = "sha256#";
const FINGERPRINT_DIGITS: usize = 12;
const NONCE_BYTES: usize = 12;
pub(crate) const TAG_BYTES: usize = 16;

/// Whether `id` is a stand-in.
pub fn is_concealed(id: &[u8]) -> bool {
    let whole = id.strip_prefix(PREFIX.as_bytes()).filter(|digits| digits.len() == 64);
    let cut = || id.strip_prefix(MASK_PREFIX.as_bytes()).filter(|digits| digits.len() >= 9);
    whole.or_else(cut).is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit))
}

/// The stand-in for `id`: `sha256:` and its hash. Of a stand-in, it is as much as that still has.
pub fn concealed(id: &[u8]) -> String {
    let mut text = String::with_capacity(PREFIX.len() + 64);
    text.push_str(PREFIX);
    if is_concealed(id) {
        text.extend(id[PREFIX.len()..].iter().take(64).map(|digit| char::from(*digit)));
        return text;
    }
    // This runs for each encrypted payload, and `format!` for each byte is slower than decrypting.
    let digits = Sha256::digest(id).into_iter().flat_map(|byte| [byte >> 4, byte & 15]);
    text.extend(digits.filter_map(|digit| char::from_digit(digit.into(), 16)));
    text
}

/// A stand-in that is as long as `id`, so that it can replace the id inside data of any format.
pub fn masked(id: &[u8]) -> Vec<u8> {
    let hash = concealed(id);
    let digits = hash.bytes().skip(PREFIX.len()).cycle();
    MASK_PREFIX.bytes().chain(digits).take(id.len()).collect()
}

pub(crate) fn fingerprint(id: &[u8]) -> String {
    let mut text = concealed(id);
    text.truncate(PREFIX.len() + FINGERPRINT_DIGITS);
    text
}

/// The AES keys that `id` could spell: as it is, in hex or in base64, alone or after a `:`.
#[cfg(feature = "aes")]
fn spelled_keys(id: &[u8]) -> impl Iterator<Item = aws_lc_rs::aead::UnboundKey> {
    use aws_lc_rs::aead::{AES_128_GCM, AES_192_GCM, AES_256_GCM, UnboundKey};

    let base64 = |text: &[u8]| crate::json::decode_base64(str::from_utf8(text).ok()?);
    let tail = id.rsplit(|byte| *byte == b':').next().filter(|tail| tail.len() < id.len());
    let spellings = [id].into_iter().chain(tail).filter(|text| (16..=64).contains(&text.len()));
    let keys =
        spellings.flat_map(move |text| [Some(text.to_vec()), hex::decode(text).ok(), base64(text)]);
    keys.flatten().filter_map(|key| {
        let mut ciphers = [&AES_128_GCM, &AES_192_GCM, &AES_256_GCM].into_iter();
        ciphers.find_map(|cipher| UnboundKey::new(cipher, &key).ok())
    })
}

/// Whether `id` has the form of a key.
#[cfg(feature = "aes")]
pub fn could_be_key(id: &[u8]) -> bool {
    spelled_keys(id).next().is_some()
}

/// Whether `id` is the very key of `data`: an AES-GCM nonce and then ciphertext, with the tag before
/// or after that. The tag proves it. Where that is cut off or also covers other data, the start of a
/// serialized payload in the plaintext does.
#[cfg(feature = "aes")]
pub fn decrypts(id: &[u8], data: &[u8]) -> bool {
    use aws_lc_rs::aead::{Aad, LessSafeKey, Nonce};
    use zeroize::Zeroizing;

    /// How a payload's metadata names its encoding. No wrong key gives these 80 bits.
    const ENCODING_ENTRY: &[u8] = b"\x0a\x08encoding";
    const START_BYTES: usize = 256;

    let Some((nonce, rest)) = data.split_first_chunk() else { return false };
    let nonce = || Nonce::assume_unique_for_key(*nonce);
    let (tag, after_tag) = rest.split_at(rest.len().min(TAG_BYTES));
    spelled_keys(id).map(LessSafeKey::new).any(|key| {
        let starts_as_payload = |ciphertext: &[u8]| {
            // GCM is a stream cipher, so sealing ciphertext again decrypts it, with no tag to check.
            let mut start =
                Zeroizing::new(ciphertext[..ciphertext.len().min(START_BYTES)].to_vec());
            key.seal_in_place_separate_tag(nonce(), Aad::empty(), &mut start).is_ok()
                && start.windows(ENCODING_ENTRY.len()).any(|bytes| bytes == ENCODING_ENTRY)
        };
        let opens = |sealed: Vec<u8>| {
            key.open_in_place(nonce(), Aad::empty(), &mut Zeroizing::new(sealed)).is_ok()
        };
        starts_as_payload(rest)
            || starts_as_payload(after_tag)
            || opens(rest.to_vec())
            || opens([after_tag, tag].concat())
    })
}

/// Whether `data` has room for a nonce and a tag. If it has not, a failure to [decrypt](decrypts)
/// it proves nothing about an id.
pub fn can_be_whole(data: &[u8]) -> bool {
    data.len() >= NONCE_BYTES + TAG_BYTES
}

#[cfg(all(test, feature = "aes"))]
mod tests {
    use aws_lc_rs::aead::{self, Aad, LessSafeKey, Nonce, UnboundKey};

    use super::*;
    use crate::Payload;

    const KEY: &[u8] = b"test-key-test-key-test-key-test!";
    const NAME: &[u8] = b"orders-prod-2026-orders-prod-2026";

    /// The nonce, the ciphertext and the tag.
    fn seal(cipher: &'static aead::Algorithm, plain: &[u8], aad: &[u8]) -> [Vec<u8>; 3] {
        let (mut data, nonce) = (plain.to_vec(), [7; 12]);
        let tag = LessSafeKey::new(UnboundKey::new(cipher, &KEY[..cipher.key_len()]).unwrap())
            .seal_in_place_separate_tag(
                Nonce::assume_unique_for_key(nonce),
                Aad::from(aad),
                &mut data,
            )
            .unwrap();
        [nonce.to_vec(), data, tag.as_ref().to_vec()]
    }

    #[test]
    fn an_id_decrypts_only_if_it_spells_the_key() {
        for cipher in [&aead::AES_128_GCM, &aead::AES_192_GCM, &aead::AES_256_GCM] {
            let (key, data) = (&KEY[..cipher.key_len()], seal(cipher, b"value", b"").concat());
            let hex: String = key.iter().map(|byte| format!("{byte:02X}")).collect();
            let base64 = crate::json::encode_base64(key);
            for id in [key, hex.as_bytes(), base64.as_bytes(), format!("v1:{hex}").as_bytes()] {
                assert!(decrypts(id, &data));
                assert_eq!(masked(id).len(), id.len());
                assert!(concealed(id).starts_with(&concealed(&masked(id))));
            }
            assert!(!decrypts(&NAME[..key.len()], &data));
        }
    }

    #[test]
    fn a_key_is_proved_wherever_the_tag_is_and_without_it() {
        let (cipher, payload) = (&aead::AES_256_GCM, Payload::new("json/plain", "1").to_bytes());
        let tag_first = |[nonce, data, tag]: [Vec<u8>; 3]| [nonce, tag, data].concat();
        for data in [
            tag_first(seal(cipher, b"value", b"")),
            tag_first(seal(cipher, &payload, b""))[..40].to_vec(),
            seal(cipher, &payload, b"").concat()[..24].to_vec(),
            seal(cipher, &payload, b"context").concat(),
        ] {
            assert!(decrypts(KEY, &data) && !decrypts(&NAME[..32], &data));
        }
    }
}
