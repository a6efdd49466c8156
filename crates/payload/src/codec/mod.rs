//! Layers around a payload. Each holds the whole serialized payload beneath it, metadata included.

mod budget;
mod compression;
#[cfg(feature = "aes")]
mod encryption;
mod migration;
#[cfg(feature = "deflate")]
mod zlib;

use std::fmt;
use std::sync::Arc;

use prost::Message;

pub(crate) use budget::Budget;
pub use compression::Compression;
pub use migration::Migration;

#[cfg(feature = "aes")]
use crate::Keyring;
use crate::budget::DEFAULT_MAX_BYTES;
use crate::envelope::KEY_ID;
use crate::{Allowance, Error, Payload, Payloads, encoding};

/// Turns a payload into another, and back.
pub trait Codec: Send + Sync {
    /// Adds the codec's layers.
    ///
    /// # Errors
    /// If the payload cannot be encoded.
    fn encode(&self, payload: Payload) -> Result<Payload, Error>;

    /// Takes off the layers that the codec knows, and returns any other payload as it is.
    ///
    /// # Errors
    /// If a layer that it knows cannot be taken off.
    fn decode(&self, payload: Payload) -> Result<Payload, Error>;

    /// Encodes each payload, all or none.
    ///
    /// # Errors
    /// As for [`Codec::encode`]; the error names the argument.
    fn encode_all(&self, list: Payloads) -> Result<Payloads, Error> {
        each(list, |payload| self.encode(payload))
    }

    /// Decodes each payload, all or none.
    ///
    /// # Errors
    /// As for [`Codec::decode`]; the error names the argument.
    fn decode_all(&self, list: Payloads) -> Result<Payloads, Error> {
        each(list, |payload| self.decode(payload))
    }
}

/// A layer of one's own, for [`Codecs::layer`].
pub trait Layer: Send + Sync {
    /// The `encoding` of the payloads that it makes.
    fn encoding(&self) -> &str;

    /// Wraps a serialized payload.
    ///
    /// # Errors
    /// If it cannot.
    fn wrap(&self, inner: &[u8]) -> Result<Payload, Error>;

    /// The serialized payload in `outer`, of at most `limit` bytes.
    ///
    /// # Errors
    /// If `outer` is corrupt, or holds more.
    fn unwrap(&self, outer: Payload, limit: usize) -> Result<Vec<u8>, Error>;
}

/// One layer that a payload had.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LayerInfo {
    /// Such as `binary/zlib`.
    pub encoding: String,
    /// For encryption, the key in a form that is safe to show: its id if that is an ordinary name
    /// in the keyring, and otherwise a fingerprint of the id, which may itself be a secret.
    pub key: Option<String>,
    /// The fingerprint of the key's id, which is the same with any keyring or none.
    pub fingerprint: Option<String>,
}

/// A chain of layers: compression, then one's own, then encryption.
///
/// The settings say only how to encode. Decoding takes off whatever layers the metadata names.
#[derive(Clone, Default)]
#[must_use]
pub struct Codecs {
    compression: Compression,
    layers: Vec<Arc<dyn Layer>>,
    #[cfg(feature = "aes")]
    keyring: Keyring,
    encrypts: bool,
    max_bytes: Option<usize>,
    allowance: Option<Allowance>,
}

impl Codecs {
    /// Codecs that add nothing, and take off any compression.
    pub fn new() -> Codecs {
        Codecs::default()
    }

    /// Compresses the payloads that this makes smaller.
    pub fn compress(self, compression: Compression) -> Codecs {
        Codecs { compression, ..self }
    }

    /// Adds a layer of one's own, outside those added before.
    pub fn layer(mut self, layer: impl Layer + 'static) -> Codecs {
        self.layers.push(Arc::new(layer));
        self
    }

    /// Encrypts with the keyring's active key, and decrypts with any of its keys. If no key is
    /// active, encoding fails and never falls back on plaintext.
    #[cfg(feature = "aes")]
    pub fn encrypt(self, keyring: Keyring) -> Codecs {
        Codecs { keyring, encrypts: true, ..self }
    }

    /// Decrypts with the keyring, and does not encrypt.
    #[cfg(feature = "aes")]
    pub fn decrypt(self, keyring: Keyring) -> Codecs {
        Codecs { keyring, encrypts: false, ..self }
    }

    /// The most that one call may unpack, over all its layers and payloads; 64 MiB by default.
    pub fn max_bytes(self, max_bytes: usize) -> Codecs {
        Codecs { max_bytes: Some(max_bytes), ..self }
    }

    /// Counts all that later calls unpack against `allowance`. They may then block, until the
    /// process has the memory for them.
    pub fn allowance(self, allowance: Allowance) -> Codecs {
        Codecs { allowance: Some(allowance), ..self }
    }

    /// The outermost layer of `payload`, if it has one.
    pub fn outer_layer(&self, payload: &Payload) -> Option<LayerInfo> {
        let encoding = payload.encoding().filter(|encoding| self.is_layer(encoding))?;
        let key = payload.metadata.get(KEY_ID).filter(|_| encoding == encoding::ENCRYPTED);
        let fingerprint = key.map(|id| crate::key_id::fingerprint(id));
        #[cfg(feature = "aes")]
        let key = key.map(|id| self.keyring.label(id));
        #[cfg(not(feature = "aes"))]
        let key = fingerprint.clone();
        Some(LayerInfo { encoding: encoding.to_owned(), key, fingerprint })
    }

    /// The keys that it decrypts with.
    #[cfg(feature = "aes")]
    pub fn keyring(&self) -> &Keyring {
        &self.keyring
    }

    /// The serialized payload under the outermost layer alone, if that is a sound compression of
    /// at most `limit` bytes.
    pub fn decompress(payload: &Payload, limit: usize) -> Option<Vec<u8>> {
        Compression::of_encoding(payload.encoding()?)?.expand(&payload.data, limit).ok()?
    }

    pub(crate) fn budget(&self) -> Budget {
        Budget::new(self.max_bytes.unwrap_or(DEFAULT_MAX_BYTES), self.allowance.clone())
    }

    fn own_layer(&self, encoding: &str) -> Option<&dyn Layer> {
        self.layers.iter().find(|layer| layer.encoding() == encoding).map(Arc::as_ref)
    }

    fn is_layer(&self, encoding: &str) -> bool {
        encoding == encoding::ENCRYPTED
            || Compression::of_encoding(encoding).is_some()
            || self.own_layer(encoding).is_some()
    }

    /// Spends what decoding will, so that nothing is written that could not be read back.
    fn wrap(&self, mut payload: Payload, budget: &mut Budget) -> Result<Payload, Error> {
        if let Some(smaller) = self.compression.shrink(&payload)? {
            budget.spend(payload.encoded_len() + payload.overhead())?;
            payload = smaller;
        }
        let mut serialized = |payload: &Payload| {
            let bytes = payload.to_bytes();
            budget.spend(bytes.len() + payload.overhead()).map(|()| bytes)
        };
        for layer in &self.layers {
            payload = layer.wrap(&serialized(&payload)?)?;
        }
        #[cfg(feature = "aes")]
        if self.encrypts {
            payload = encryption::encrypt(&self.keyring, &serialized(&payload)?)?;
        }
        Ok(payload)
    }

    /// Calls `on_layer` with each layer's payload and encoding before it is taken off.
    pub(crate) fn peel(
        &self,
        mut payload: Payload,
        budget: &mut Budget,
        mut on_layer: impl FnMut(&Payload, &str),
    ) -> Result<Payload, Error> {
        let mut depth = 0;
        while let Some(encoding) = payload.encoding().filter(|encoding| self.is_layer(encoding)) {
            budget::check_depth(depth)?;
            depth += 1;
            on_layer(&payload, encoding);
            let inner = match (self.own_layer(encoding), Compression::of_encoding(encoding)) {
                (Some(layer), _) => layer.unwrap(payload, budget.left)?,
                (None, Some(compression)) => budget.expand(compression, &payload.data)?,
                #[cfg(feature = "aes")]
                (None, None) => encryption::decrypt(&self.keyring, payload)?,
                #[cfg(not(feature = "aes"))]
                (None, None) => return Err(Error::needs_feature("aes")),
            };
            let length = inner.len();
            budget.spend(length)?;
            payload = Payload::from_vec(inner).map_err(|error| error.within("inside a layer"))?;
            // Protobuf skips unknown fields, so other bytes could pass for an empty payload.
            if payload.encoding().is_none() && payload.encoded_len() != length {
                let problem = "inside a layer: the bytes are not a serialized Payload";
                return Err(Error::malformed(problem));
            }
            budget.spend(payload.overhead())?;
        }
        Ok(payload)
    }
}

/// Changes each payload, all or none. An error names the argument.
pub(crate) fn each<T, C: FromIterator<T>>(
    list: Payloads,
    mut change: impl FnMut(Payload) -> Result<T, Error>,
) -> Result<C, Error> {
    let change =
        |(position, payload)| change(payload).map_err(|error| error.at_argument(position, None));
    list.payloads.into_iter().enumerate().map(change).collect()
}

impl Codec for Codecs {
    fn encode(&self, payload: Payload) -> Result<Payload, Error> {
        self.wrap(payload, &mut self.budget())
    }

    fn decode(&self, payload: Payload) -> Result<Payload, Error> {
        self.peel(payload, &mut self.budget(), |_, _| {})
    }

    fn encode_all(&self, list: Payloads) -> Result<Payloads, Error> {
        let mut budget = self.budget();
        each(list, |payload| self.wrap(payload, &mut budget))
    }

    fn decode_all(&self, list: Payloads) -> Result<Payloads, Error> {
        let mut budget = self.budget();
        each(list, |payload| self.peel(payload, &mut budget, |_, _| {}))
    }
}

impl fmt::Debug for Codecs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Codecs")
            .field("compression", &self.compression)
            .field("encrypts", &self.encrypts)
            .finish_non_exhaustive()
    }
}
