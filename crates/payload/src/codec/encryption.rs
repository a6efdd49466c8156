//! AES-256-GCM as the samples of all five SDKs lay it out: nonce, ciphertext, tag.

use crate::envelope::KEY_ID;
use crate::{Error, ErrorKind, Keyring, Payload, encoding, key_id};

pub(super) fn encrypt(keyring: &Keyring, inner: &[u8]) -> Result<Payload, Error> {
    let (id, key) = keyring.active_key()?;
    Ok(Payload::new(encoding::ENCRYPTED, key.seal(inner)?).with(KEY_ID, id))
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
        let label = keyring.label(id);
        let cause = "it is another key, or the payload was changed or cut short";
        let message = format!("key {label} does not decrypt the payload: {cause}");
        Error::new(ErrorKind::Authentication, message)
    })
}
