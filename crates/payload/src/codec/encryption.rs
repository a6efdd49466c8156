//! AES-256-GCM as the samples of all five SDKs lay it out: nonce, ciphertext, tag.

use aws_lc_rs::aead::{Aad, NONCE_LEN, Nonce};

use crate::envelope::KEY_ID;
use crate::keyring::random;
use crate::{Error, ErrorKind, Keyring, Payload, encoding};

const TAG_LEN: usize = 16;

pub(super) fn encrypt(keyring: &Keyring, inner: &[u8]) -> Result<Payload, Error> {
    let (id, key) = keyring.active_key()?;
    let mut nonce = [0; NONCE_LEN];
    random(&mut nonce)?;
    let mut data = Vec::with_capacity(NONCE_LEN + inner.len() + TAG_LEN);
    data.extend_from_slice(&nonce);
    data.extend_from_slice(inner);
    let tag = key.cipher().seal_in_place_separate_tag(
        Nonce::assume_unique_for_key(nonce),
        Aad::empty(),
        &mut data[NONCE_LEN..],
    );
    data.extend_from_slice(
        tag.map_err(|_| Error::new(ErrorKind::TooLarge, "the payload is too large to encrypt"))?
            .as_ref(),
    );
    Ok(Payload::new(encoding::ENCRYPTED, data).with(KEY_ID, id))
}

pub(super) fn decrypt(keyring: &Keyring, outer: Payload) -> Result<Vec<u8>, Error> {
    let unsupported = |what: &str| {
        Err(Error::new(
            ErrorKind::Unsupported,
            format!("the payload is encrypted {what}, which is not supported"),
        ))
    };
    if outer.metadata.contains_key("encryption-dek") {
        return unsupported("with a data key of its own, as Temporal Proxy does");
    } else if outer
        .text("encryption-cipher")
        .is_some_and(|cipher| !cipher.to_ascii_uppercase().contains("GCM"))
    {
        return unsupported("with another cipher than AES-GCM");
    }
    let id = outer.metadata.get(KEY_ID).map_or(&[][..], Vec::as_slice);
    let key = keyring.key(id)?;
    let mut data = outer.data;
    let Some(&nonce) = data.first_chunk().filter(|_| data.len() >= NONCE_LEN + TAG_LEN) else {
        return Err(Error::malformed("the encrypted data is cut short"));
    };
    let opened = key.cipher().open_within(
        Nonce::assume_unique_for_key(nonce),
        Aad::empty(),
        &mut data,
        NONCE_LEN..,
    );
    let length = opened.map(|inner| inner.len()).map_err(|_| {
        let message = format!("key {} does not decrypt the payload: it is another key, or the payload was changed or cut short", keyring.label(id));
        Error::new(ErrorKind::Authentication, message)
    })?;
    data.truncate(length);
    Ok(data)
}
