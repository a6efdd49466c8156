//! Keys, and the keyring that names them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use zeroize::Zeroizing;

use crate::json::{decode_base64, encode_base64};
use crate::key_id::{self, TAG_BYTES, fingerprint};
use crate::{Error, ErrorKind};

const KEY_BYTES: usize = 32;

/// An AES-256 key. Clones share it, it is wiped when the last is dropped, and it is never printed.
#[derive(Clone)]
pub struct Key(Arc<Secret>);

struct Secret {
    bytes: Zeroizing<Vec<u8>>,
    /// AWS-LC wipes its expanded copy itself.
    cipher: LessSafeKey,
}

pub(crate) fn keyring_error(message: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Keyring, message)
}

fn random(bytes: &mut [u8]) -> Result<(), Error> {
    getrandom::fill(bytes)
        .map_err(|error| keyring_error(format!("the system gave no random bytes: {error}")))
}

impl Key {
    /// A fresh key from the operating system's generator.
    ///
    /// # Errors
    /// If that fails.
    pub fn generate() -> Result<Key, Error> {
        let mut bytes = Zeroizing::new([0; KEY_BYTES]);
        random(&mut *bytes)?;
        Key::from_bytes(&*bytes)
    }

    /// A key of these bytes.
    ///
    /// # Errors
    /// If there are not 32.
    pub fn from_bytes(bytes: &[u8]) -> Result<Key, Error> {
        let key = UnboundKey::new(&AES_256_GCM, bytes).map_err(|_| {
            keyring_error(format!("a key has 32 bytes, and this has {}", bytes.len()))
        })?;
        let bytes = Zeroizing::new(bytes.to_vec());
        Ok(Key(Arc::new(Secret { bytes, cipher: LessSafeKey::new(key) })))
    }

    /// A key from base64 text, such as `openssl rand -base64 32` prints.
    ///
    /// # Errors
    /// If the text is not 32 bytes in base64.
    pub fn from_base64(text: &str) -> Result<Key, Error> {
        let bytes = decode_base64(text.trim()).map(Zeroizing::new);
        Key::from_bytes(&bytes.ok_or_else(|| keyring_error("the key is not base64"))?)
    }

    pub(crate) fn to_base64(&self) -> Zeroizing<String> {
        Zeroizing::new(encode_base64(&self.0.bytes))
    }

    /// A fresh nonce, the ciphertext and the tag.
    pub(crate) fn seal(&self, plain: &[u8]) -> Result<Vec<u8>, Error> {
        let mut nonce = [0; NONCE_LEN];
        random(&mut nonce)?;
        let mut data = Vec::with_capacity(NONCE_LEN + plain.len() + TAG_BYTES);
        data.extend_from_slice(&nonce);
        data.extend_from_slice(plain);
        let (nonce, text) = (Nonce::assume_unique_for_key(nonce), &mut data[NONCE_LEN..]);
        let tag = self.0.cipher.seal_in_place_separate_tag(nonce, Aad::empty(), text);
        let tag = tag.map_err(|_| Error::too_large("the payload is too large to encrypt"))?;
        data.extend_from_slice(tag.as_ref());
        Ok(data)
    }

    /// Decrypts a nonce, ciphertext and tag in place.
    pub(crate) fn open(&self, mut data: Vec<u8>) -> Option<Vec<u8>> {
        let nonce = Nonce::assume_unique_for_key(*data.first_chunk()?);
        let length =
            self.0.cipher.open_within(nonce, Aad::empty(), &mut data, NONCE_LEN..).ok()?.len();
        data.truncate(length);
        Some(data)
    }

    /// Whether `id` has the key in it, as it is, in hex or in base64.
    fn is_spelled_by(&self, id: &str) -> bool {
        let (base64, hex) = (self.to_base64(), Zeroizing::new(hex::encode(&*self.0.bytes)));
        id.as_bytes().windows(KEY_BYTES).any(|window| window == &self.0.bytes[..])
            || id.replace('-', "+").replace('_', "/").contains(base64.trim_end_matches('='))
            || id.to_ascii_lowercase().contains(&*hex)
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Key(..)")
    }
}

/// Keys by id. One may be active: it encrypts, and all decrypt.
#[derive(Clone, Default)]
pub struct Keyring {
    /// Each key, and whether its id may be shown.
    keys: BTreeMap<String, (Key, bool)>,
    active: Option<String>,
    /// The fingerprints of its file's retired keys, so that an error can say where the key is.
    pub(crate) retired: BTreeSet<String>,
}

pub(crate) fn looks_like_a_name(id: &str) -> bool {
    (1..=128).contains(&id.len())
        && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:/@".contains(&byte))
}

impl Keyring {
    /// A keyring without keys.
    pub fn new() -> Keyring {
        Keyring::default()
    }

    /// A keyring of one key, which is active.
    pub fn single(id: impl Into<String>, key: Key) -> Keyring {
        let id = id.into();
        let mut keyring = Keyring { active: Some(id.clone()), ..Keyring::new() };
        keyring.insert(id, key);
        keyring
    }

    /// Adds a key for reading, or replaces the key of that id.
    pub fn insert(&mut self, id: impl Into<String>, key: Key) {
        let id = id.into();
        let keys = self.keys.values().map(|(key, _)| key);
        let is_ordinary =
            looks_like_a_name(&id) && !keys.chain([&key]).any(|it| it.is_spelled_by(&id));
        for (other, (_, is_ordinary)) in &mut self.keys {
            *is_ordinary &= !key.is_spelled_by(other);
        }
        self.keys.insert(id, (key, is_ordinary));
    }

    /// Encrypts with this key from now on.
    ///
    /// # Errors
    /// If there is no such key.
    pub fn activate(&mut self, id: &str) -> Result<(), Error> {
        self.key(id.as_bytes())?;
        self.active = Some(id.to_owned());
        Ok(())
    }

    /// The id of the active key. To show it, use [`Keyring::label`].
    pub fn active(&self) -> Option<&str> {
        self.active.as_deref()
    }

    /// A key id in a form that is safe to show. An id can be a secret: Temporal's Java sample uses
    /// the key itself. So only an ordinary name in this keyring is shown as it is, and any other id
    /// as a fingerprint, `sha256:` and 12 digits.
    pub fn label(&self, id: impl AsRef<[u8]>) -> String {
        match self.find(id.as_ref()) {
            Some((name, (_, true))) => name.clone(),
            _ => fingerprint(id.as_ref()),
        }
    }

    /// Whether `id` has one of the keys in it, as it is, in hex or in base64.
    pub fn has_key_within(&self, id: &[u8]) -> bool {
        let text = String::from_utf8_lossy(id);
        id.len() >= KEY_BYTES
            && self.keys.values().any(|(key, _)| key.0.bytes[..] == *id || key.is_spelled_by(&text))
    }

    /// The id under which it has the key that `id` names, which differs if `id` is concealed.
    pub fn full_id(&self, id: &[u8]) -> Option<&str> {
        self.find(id).map(|(name, _)| name.as_str())
    }

    /// The fingerprint of a key id, which is the same with any keyring and for a concealed id.
    pub fn fingerprint(id: &[u8]) -> String {
        fingerprint(id)
    }

    /// Tries each key on the data of an encrypted payload, beginning with the one that `id` names.
    /// Returns the fingerprint of the key that fits, and the plaintext.
    pub fn try_keys(&self, id: Option<&[u8]>, data: &[u8]) -> Option<(String, Vec<u8>)> {
        let mut keys = id.and_then(|id| self.find(id)).into_iter().chain(&self.keys);
        let (name, plain) =
            keys.find_map(|(name, (key, _))| Some((name, key.open(data.into())?)))?;
        Some((fingerprint(name.as_bytes()), plain))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    fn find(&self, id: &[u8]) -> Option<(&String, &(Key, bool))> {
        let exact = self.keys.get_key_value(str::from_utf8(id).ok()?);
        if exact.is_some() || !key_id::is_concealed(id) {
            return exact;
        }
        let hash = key_id::concealed(id);
        self.keys.iter().find(|(name, _)| key_id::concealed(name.as_bytes()).starts_with(&hash))
    }

    pub(crate) fn key(&self, id: &[u8]) -> Result<&Key, Error> {
        let unknown = |message: &str| Err(Error::new(ErrorKind::UnknownKey, message));
        let problem = match self.find(id) {
            Some((_, (key, _))) => return Ok(key),
            None if id.is_empty() => {
                return unknown("the payload is encrypted, and has no `encryption-key-id`");
            }
            None if self.retired.contains(&fingerprint(id)) => {
                "the keyring lacks it until it is restored: it is retired"
            }
            None if self.keys.is_empty() => "no keyring was given",
            None => "the keyring lacks it",
        };
        let id = fingerprint(id);
        unknown(&format!("the key whose id has the fingerprint {id} is needed, and {problem}"))
    }

    pub(crate) fn active_key(&self) -> Result<(&str, &Key), Error> {
        let missing = || keyring_error("the keyring has no active key to encrypt with");
        let id = self.active().ok_or_else(missing)?;
        Ok((id, self.key(id.as_bytes())?))
    }
}

impl fmt::Debug for Keyring {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let keys: Vec<String> = self.keys.keys().map(|id| self.label(id)).collect();
        let active = self.active().map(|id| self.label(id));
        f.debug_struct("Keyring").field("keys", &keys).field("active", &active).finish()
    }
}
