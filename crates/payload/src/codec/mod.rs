//! Layers around a payload. Each holds the whole serialized payload beneath it, metadata included.

mod compression;
#[cfg(feature = "aes")]
mod encryption;
mod migration;
#[cfg(feature = "deflate")]
mod zlib;

use std::fmt;
use std::sync::Arc;

pub use compression::Compression;
pub use migration::Migration;

#[cfg(feature = "aes")]
use crate::Keyring;
use crate::envelope::KEY_ID;
use crate::{Allowance, Error, ErrorKind, Payload, Payloads, encoding};

/// Temporal takes 2 MiB after compression, and external storage somewhat more.
pub(crate) const DEFAULT_MAX_BYTES: usize = 64 << 20;
/// Of layers, and of lists within lists. Real payloads have two or three.
pub(crate) const MAX_DEPTH: usize = 16;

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
#[derive(Clone)]
#[must_use]
pub struct Codecs {
    compression: Compression,
    layers: Vec<Arc<dyn Layer>>,
    #[cfg(feature = "aes")]
    keyring: Keyring,
    encrypts: bool,
    max_bytes: usize,
    allowance: Option<Allowance>,
}

/// The bytes that one call may still unpack. Layers, members and nested lists all draw on it, so
/// many small bombs get no further than one large one.
pub(crate) struct Budget {
    left: usize,
    limit: usize,
    fell_short: bool,
    /// Whether `left` is what the allowance had left, as that was less than one call may unpack.
    is_allowance_binding: bool,
    allowance: Option<Allowance>,
}

impl Budget {
    pub(crate) fn spend(&mut self, bytes: usize) -> Result<(), Error> {
        self.left = self.left.checked_sub(bytes).ok_or_else(|| self.exhaust())?;
        if let Some(allowance) = &self.allowance {
            allowance.spend(bytes);
        }
        Ok(())
    }

    /// Most data states no length, so it is first tried within the room that needs no waiting.
    fn expand(&mut self, compression: Compression, data: &[u8]) -> Result<Vec<u8>, Error> {
        loop {
            let room = self.allowance.as_ref().map_or(usize::MAX, Allowance::room);
            if let Some(inner) = compression.expand(data, room.min(self.left))? {
                return Ok(inner);
            }
            match &self.allowance {
                Some(allowance) if room < self.left => allowance.make_room(room + 1),
                _ => return Err(self.exhaust()),
            }
        }
    }

    /// Spends only if that much is left.
    pub(crate) fn affords(&mut self, bytes: usize) -> bool {
        if bytes > self.left {
            self.note_shortfall();
        }
        bytes <= self.left && self.spend(bytes).is_ok()
    }

    /// Fails if a limit below the default has made something less readable, so that the caller can
    /// try again with a higher one.
    pub(crate) fn check_shortfall(&mut self) -> Result<(), Error> {
        if self.fell_short && self.limit < DEFAULT_MAX_BYTES { Err(self.exhaust()) } else { Ok(()) }
    }

    /// For building `list` out of `outer`.
    pub(crate) fn spend_on_list(&mut self, outer: &Payload, list: &Payloads) -> Result<(), Error> {
        self.spend(outer.data.len() + list.payloads.iter().map(overhead).sum::<usize>())
    }

    fn note_shortfall(&mut self) {
        self.fell_short = true;
        if let Some(allowance) = &self.allowance
            && self.is_allowance_binding
        {
            allowance.note_shortfall();
        }
    }

    fn exhaust(&mut self) -> Error {
        self.note_shortfall();
        self.left = 0;
        Error::new(
            ErrorKind::TooLarge,
            format!("the payloads unpack to more than {} bytes", self.limit),
        )
    }
}

/// Roughly the memory that a payload takes beyond its bytes.
fn overhead(payload: &Payload) -> usize {
    128 * (1 + payload.metadata.len())
}

pub(crate) fn too_deep() -> Error {
    Error::new(ErrorKind::TooLarge, format!("the payload nests more than {MAX_DEPTH} deep"))
}

impl Default for Codecs {
    fn default() -> Codecs {
        Codecs {
            compression: Compression::None,
            layers: Vec::new(),
            #[cfg(feature = "aes")]
            keyring: Keyring::new(),
            encrypts: false,
            max_bytes: DEFAULT_MAX_BYTES,
            allowance: None,
        }
    }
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
        Codecs { max_bytes, ..self }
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

    #[cfg(feature = "aes")]
    pub(crate) fn has_keys(&self) -> bool {
        !self.keyring.is_empty()
    }

    pub(crate) fn budget(&self) -> Budget {
        let mut budget = Budget {
            left: self.max_bytes,
            limit: self.max_bytes,
            fell_short: false,
            is_allowance_binding: false,
            allowance: self.allowance.clone(),
        };
        if let Some(allowance) = &self.allowance {
            let left = allowance.limit().saturating_sub(allowance.spent());
            if left < budget.left {
                (budget.left, budget.limit) = (left, allowance.limit());
                budget.is_allowance_binding = true;
            }
        }
        budget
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
            budget.spend(prost::Message::encoded_len(&payload) + overhead(&payload))?;
            payload = smaller;
        }
        let mut serialized = |payload: &Payload| {
            let bytes = payload.to_bytes();
            budget.spend(bytes.len() + overhead(payload)).map(|()| bytes)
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
        for depth in 0.. {
            let Some(encoding) = payload.encoding().filter(|encoding| self.is_layer(encoding))
            else {
                break;
            };
            if depth == MAX_DEPTH {
                return Err(too_deep());
            }
            on_layer(&payload, encoding);
            let inner = match (self.own_layer(encoding), Compression::of_encoding(encoding)) {
                (Some(layer), _) => layer.unwrap(payload, budget.left)?,
                (None, Some(compression)) => budget.expand(compression, &payload.data)?,
                #[cfg(feature = "aes")]
                (None, None) => encryption::decrypt(&self.keyring, payload)?,
                #[cfg(not(feature = "aes"))]
                (None, None) => return Err(needs_feature("aes")),
            };
            let length = inner.len();
            budget.spend(length)?;
            payload = Payload::from_vec(inner).map_err(|error| error.within("inside a layer"))?;
            // Protobuf skips unknown fields, so other bytes could pass for an empty payload.
            if payload.encoding().is_none() && prost::Message::encoded_len(&payload) != length {
                return Err(Error::malformed(
                    "inside a layer: the bytes are not a serialized Payload",
                ));
            }
            budget.spend(overhead(&payload))?;
        }
        Ok(payload)
    }
}

fn needs_feature(feature: &str) -> Error {
    Error::new(
        ErrorKind::Unsupported,
        format!("this needs the `{feature}` feature of rowcast-payload"),
    )
}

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
