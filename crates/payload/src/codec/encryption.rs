//! AES-256-GCM as the samples of all five SDKs lay it out: nonce, ciphertext, tag.

use aws_lc_rs::aead::{Aad, NONCE_LEN, Nonce};

use crate::envelope::KEY_ID;
use crate::key_id::TAG_BYTES;
use crate::keyring::random;
use crate::{Error, ErrorKind, Keyring, Payload, encoding, key_id};

pub(super) fn encrypt(keyring: &Keyring, inner: &[u8]) -> Result<Payload, Error> {
    let (id, key) = keyring.active_key()?;
    let mut nonce = [0; NONCE_LEN];
    random(&mut nonce)?;
    let mut data = Vec::with_capacity(NONCE_LEN + inner.len() + TAG_BYTES);
    data.extend_from_slice(&nonce);
    data.extend_from_slice(inner);
    let nonce = Nonce::assume_unique_for_key(nonce);
    let tag = key.cipher().seal_in_place_separate_tag(nonce, Aad::empty(), &mut data[NONCE_LEN..]);
    let tag = tag.map_err(|_| Error::too_large("the payload is too large to encrypt"))?;
    data.extend_from_slice(tag.as_ref());
    Ok(Payload::new(encoding::ENCRYPTED, data).with(KEY_ID, id))
}

pub(super) fn decrypt(keyring: &Keyring, outer: Payload) -> Result<Vec<u8>, Error> {
    let unsupported = |what: &str| {
        Err(Error::unsupported(format!("the payload is encrypted {what}, which is not supported")))
    };
    if outer.metadata.contains_key("encryption-dek") {
        return unsupported("with a data key of its own, as Temporal Proxy does");
    }
    if outer.text("encryption-cipher").is_some_and(|it| !it.to_ascii_uppercase().contains("GCM")) {
        return unsupported("with another cipher than AES-GCM");
    }
    let id = outer.metadata.get(KEY_ID).map_or(&[][..], Vec::as_slice);
    let key = keyring.key(id)?;
    if !key_id::can_be_whole(&outer.data) {
        return Err(Error::malformed("the encrypted data is cut short"));
    }
    key.open(outer.data).ok_or_else(|| {
let message = format!("key {} does not decrypt the payload: it is another key, or the payload was changed or cut short", keyring.label(id));
Error::new(ErrorKind::Authentication, message)
})
}
