//! A key id can be a secret: Temporal's Java sample uses the key itself. This tells such an id from
//! a name, and makes its stand-ins. A keyring of this crate takes a stand-in for the id.

use sha2::{Digest, Sha256};

const PREFIX: &str = "sha256:";
/// Of a hash that is cut to the length of the id.
const MASK_PREFIX: &str = "sha256#";
const FINGERPRINT_DIGITS: usize = 12;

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
    // Each encrypted payload comes by here, and formatting byte by byte takes longer than decrypting.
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

    let hex = |text: &[u8]| -> Option<Vec<u8>> {
        let digit = |byte: &u8| char::from(*byte).to_digit(16);
        let byte = |pair: &[u8]| Some((digit(pair.first()?)? << 4 | digit(pair.get(1)?)?) as u8);
        text.chunks(2).map(byte).collect()
    };
    let base64 = |text: &[u8]| crate::json::decode_base64(str::from_utf8(text).ok()?);
    let tail = id.rsplit(|byte| *byte == b':').next().filter(|tail| tail.len() < id.len());
    let spellings = [id].into_iter().chain(tail).filter(|text| (16..=64).contains(&text.len()));
    let keys = spellings.flat_map(move |text| [Some(text.to_vec()), hex(text), base64(text)]);
    keys.flatten().filter_map(|key| {
        let ciphers = [&AES_128_GCM, &AES_192_GCM, &AES_256_GCM];
        UnboundKey::new(ciphers.into_iter().find(|cipher| cipher.key_len() == key.len())?, &key)
            .ok()
    })
}

/// Whether `id` has the form of a key.
#[cfg(feature = "aes")]
pub fn could_be_key(id: &[u8]) -> bool {
    spelled_keys(id).next().is_some()
}

/// Whether `id` is the very key of `data`, an AES-GCM nonce, ciphertext and tag. The tag proves it.
#[cfg(feature = "aes")]
pub fn decrypts(id: &[u8], data: &[u8]) -> bool {
    use aws_lc_rs::aead::{Aad, LessSafeKey, Nonce};

    let Some((nonce, sealed)) = data.split_first_chunk() else { return false };
    spelled_keys(id).any(|key| {
        let (nonce, mut opened) =
            (Nonce::assume_unique_for_key(*nonce), zeroize::Zeroizing::new(sealed.to_vec()));
        LessSafeKey::new(key).open_in_place(nonce, Aad::empty(), &mut opened).is_ok()
    })
}

#[cfg(feature = "aes")]
impl crate::Payload {
    /// Replaces a key id that [is the key](decrypts) by its hash. The payload can then be stored
    /// without giving its key away. A keyring of this crate still opens it; other codecs do not.
    /// Returns whether anything changed.
    pub fn conceal_key_id(&mut self) -> bool {
        match self.metadata.get_mut(crate::envelope::KEY_ID) {
            Some(id) if decrypts(id, &self.data) => *id = concealed(id).into(),
            _ => return false,
        }
        true
    }
}

#[cfg(all(test, feature = "aes"))]
mod tests {
    use aws_lc_rs::aead::{self, Aad, LessSafeKey, Nonce, UnboundKey};

    use super::*;
    use crate::Payload;

    #[test]
    fn an_id_is_concealed_only_if_it_is_the_key() {
        for cipher in [&aead::AES_128_GCM, &aead::AES_192_GCM, &aead::AES_256_GCM] {
            let key = &b"test-key-test-key-test-key-test!"[..cipher.key_len()];
            let (mut sealed, nonce) = (b"value".to_vec(), [7; 12]);
            LessSafeKey::new(UnboundKey::new(cipher, key).unwrap())
                .seal_in_place_append_tag(
                    Nonce::assume_unique_for_key(nonce),
                    Aad::empty(),
                    &mut sealed,
                )
                .unwrap();
            let is_secret = |id: &[u8]| {
                let payload = Payload::new("binary/encrypted", [&nonce[..], &sealed].concat());
                payload.with("encryption-key-id", id).conceal_key_id()
            };
            let hex: String = key.iter().map(|byte| format!("{byte:02X}")).collect();
            let base64 = crate::json::encode_base64(key);
            for id in [key, hex.as_bytes(), base64.as_bytes(), format!("v1:{hex}").as_bytes()] {
                assert!(is_secret(id));
                assert_eq!(masked(id).len(), id.len());
                assert!(concealed(id).starts_with(&concealed(&masked(id))));
            }
            assert!(!is_secret(&b"orders-prod-2026-orders-prod-2026"[..key.len()]));
        }
    }
}
