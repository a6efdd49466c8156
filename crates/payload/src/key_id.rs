//! Key ids can be secrets: Temporal's Java sample uses the key itself. These are their stand-ins.

use sha2::{Digest, Sha256};

use crate::Payload;
use crate::envelope::KEY_ID;

const PREFIX: &str = "sha256:";
const FINGERPRINT_DIGITS: usize = 12;

/// The lengths of an AES key as bytes, as base64 with and without padding, and as hex.
const KEY_LENGTHS: [usize; 8] = [16, 22, 24, 32, 43, 44, 48, 64];

pub(crate) fn is_concealed(id: &[u8]) -> bool {
    let digits = id.strip_prefix(PREFIX.as_bytes());
    digits.is_some_and(|digits| digits.len() == 64 && digits.iter().all(u8::is_ascii_hexdigit))
}

pub(crate) fn concealed(id: &[u8]) -> String {
    if is_concealed(id) {
        return String::from_utf8_lossy(id).into_owned();
    }
    // Each encrypted payload comes by here, and formatting byte by byte takes longer than decrypting.
    let digits = Sha256::digest(id).into_iter().flat_map(|byte| [byte >> 4, byte & 15]);
    let mut text = String::with_capacity(PREFIX.len() + 64);
    text.push_str(PREFIX);
    text.extend(digits.filter_map(|digit| char::from_digit(digit.into(), 16)));
    text
}

pub(crate) fn fingerprint(id: &[u8]) -> String {
    let mut text = concealed(id);
    text.truncate(PREFIX.len() + FINGERPRINT_DIGITS);
    text
}

impl Payload {
    /// Replaces a key id that is as long as a key, and so may be one, by its hash. The payload can
    /// then be stored without giving its key away. A keyring of this crate still opens it; other
    /// codecs do not. Returns whether anything changed.
    pub fn conceal_key_id(&mut self) -> bool {
        let id = self.metadata.get_mut(KEY_ID).filter(|id| KEY_LENGTHS.contains(&id.len()));
        id.map(|id| *id = concealed(id).into()).is_some()
    }
}
