//! Self-describing payloads: bytes, with metadata that says how to read them.
//!
//! A [`Payload`] may say "encrypted with key 7", and inside that "gzipped", and inside that "JSON".
//! So services can differ in their settings, and an application can change its encoding and its
//! keys while old payloads are still around. The bytes are those of Temporal's SDKs.
//!
//! - A [`DataConverter`] turns values into payloads and back, through small [`Converter`]s.
//! - [`Codecs`] compress and encrypt them, and peel whatever layers the metadata names.
//! - A [`Renderer`] makes any payload readable, without knowing its type.
//! - An [`Allowance`] or a [`Reservation`] keeps all that a process unpacks at once within one budget.
//!
//! ```
//! use rowcast_payload::{Codecs, Compression, DataConverter, Key, Keyring, Named};
//!
//! let mut keyring = Keyring::single("2026-06", Key::generate()?);
//! let before = DataConverter::new().codecs(Codecs::new().encrypt(keyring.clone()));
//! let payloads = before.encode_arguments(&("order-7", Named("quantity", 3)))?;
//!
//! // A new key and compression, while that payload is still on its way.
//! keyring.insert("2026-12", Key::generate()?);
//! keyring.activate("2026-12")?;
//! let after = DataConverter::new().codecs(Codecs::new().compress(Compression::Zlib).encrypt(keyring));
//!
//! let (order, quantity): (String, u32) = after.decode_arguments(&payloads)?;
//! assert_eq!((order.as_str(), quantity), ("order-7", 3));
//! # Ok::<(), rowcast_payload::Error>(())
//! ```
//!
//! # Features
//!
//! | Feature | Adds | Default |
//! |---|---|---|
//! | `aes` | AES-256-GCM and keyrings | yes |
//! | `keyring-file` | reading and editing keyring files, the crate's only I/O | yes |
//! | `deflate` | zlib and gzip | yes |
//! | `zstd`, `snappy` | those algorithms | no |
//! | `protobuf-json` | protobuf as JSON, given descriptors | no |
//! | `full` | all of these | no |
//!
//! A layer whose feature is off is an error when it is met, and is never passed on as data.

mod budget;
mod codec;
mod convert;
pub mod encoding;
mod envelope;
mod error;
mod forms;
mod json;
pub mod key_id;
#[cfg(feature = "aes")]
mod keyring;
#[cfg(feature = "keyring-file")]
mod keyring_file;
mod maps;
mod marker;
#[cfg(feature = "protobuf-json")]
mod message_types;
mod render;

pub use budget::{Allowance, Reservation};
pub use codec::{Codec, Codecs, Compression, Layer, LayerInfo, Migration};
pub use convert::{
    Converter, DataConverter, FromArguments, FromPayload, Named, Proto, Target, ToArguments,
    ToPayload, Value,
};
pub use envelope::{BlobEncoding, DataBlob, ExternalPayloadDetails, Payload, Payloads};
pub use error::{Error, ErrorKind};
pub use forms::{Document, Form};
#[cfg(feature = "aes")]
pub use keyring::{Key, Keyring};
#[cfg(feature = "keyring-file")]
pub use keyring_file::{KeyInfo, KeyringFile, NewKey};
pub use maps::{Header, Memo, SearchAttributes, SearchValue};
pub use marker::{LocalActivity, LocalActivityMarker};
#[cfg(feature = "protobuf-json")]
pub use message_types::{MessageTypes, ProtobufJson};
pub use render::{Content, Renderer, Rendering};
