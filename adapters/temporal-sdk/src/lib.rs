//! Encrypts and compresses payloads in the official Temporal Rust SDK, with the codecs of
//! [`rowcast_payload`].
//!
//! ```
//! use rowcast_payload::{Codecs, Compression, Key, Keyring};
//! use rowcast_temporal_sdk::RowcastCodec;
//! # use temporalio_common_wasm as temporalio_common;
//! use temporalio_common::data_converters::{
//!     DataConverter, DefaultFailureConverter, PayloadConverter,
//! };
//!
//! // A real worker reads its keys with `Keyring::load`.
//! let keyring = Keyring::single("main", Key::generate()?);
//! let codecs = Codecs::new().compress(Compression::Zlib).encrypt(keyring);
//!
//! let converter = DataConverter::new(
//!     PayloadConverter::default(),
//!     // `true` moves failure messages and stack traces into a payload, so they are encrypted too.
//!     DefaultFailureConverter::new(true),
//!     RowcastCodec::new(codecs),
//! );
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Give the converter to a client with `ClientOptions::new(namespace).data_converter(converter)`.
//! A worker uses the converter of its client. The SDK never passes search attributes to a codec,
//! so they stay readable.
//!
//! # Features
//!
//! `vendored-protox`, on by default, builds the SDK's protobuf types without `protoc`.

use std::fmt;

use futures_util::future::{self, BoxFuture};
use rowcast_payload::{Codec, Error, ExternalPayloadDetails, Payload, Payloads};
use temporalio_common_wasm::data_converters::{
    PayloadCodec, PayloadConversionError, SerializationContextData,
};
use temporalio_protos::temporal::api::common::v1 as sdk;

/// A rowcast [`Codec`] as the SDK's [`PayloadCodec`].
///
/// The codec runs on the calling task, so it should not wait for I/O. If one payload fails, its
/// whole batch fails with a [`PayloadConversionError::EncodingError`] that holds the [`Error`].
pub struct RowcastCodec {
    codec: Box<dyn Codec>,
}

impl RowcastCodec {
    /// Wraps one codec, or a chain such as [`Codecs`](rowcast_payload::Codecs).
    pub fn new(codec: impl Codec + 'static) -> Self {
        Self { codec: Box::new(codec) }
    }
}

impl fmt::Debug for RowcastCodec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RowcastCodec").finish_non_exhaustive()
    }
}

impl PayloadCodec for RowcastCodec {
    fn encode(
        &self,
        _: &SerializationContextData,
        payloads: Vec<sdk::Payload>,
    ) -> BoxFuture<'static, Result<Vec<sdk::Payload>, PayloadConversionError>> {
        Box::pin(future::ready(convert(payloads, |list| self.codec.encode_all(list))))
    }

    fn decode(
        &self,
        _: &SerializationContextData,
        payloads: Vec<sdk::Payload>,
    ) -> BoxFuture<'static, Result<Vec<sdk::Payload>, PayloadConversionError>> {
        Box::pin(future::ready(convert(payloads, |list| self.codec.decode_all(list))))
    }
}

fn convert(
    payloads: Vec<sdk::Payload>,
    step: impl Fn(Payloads) -> Result<Payloads, Error>,
) -> Result<Vec<sdk::Payload>, PayloadConversionError> {
    step(payloads.into_iter().map(from_sdk).collect())
        .map(|list| list.payloads.into_iter().map(to_sdk).collect())
        .map_err(|error| PayloadConversionError::EncodingError(Box::new(error)))
}

// Both directions name every field, so one added on either side is a compile error, not lost data.
fn from_sdk(sdk::Payload { metadata, data, external_payloads }: sdk::Payload) -> Payload {
    let external_payloads = external_payloads
        .into_iter()
        .map(|sdk::payload::ExternalPayloadDetails { size_bytes }| ExternalPayloadDetails {
            size_bytes,
        })
        .collect();
    Payload { metadata: metadata.into_iter().collect(), data, external_payloads }
}

fn to_sdk(Payload { metadata, data, external_payloads }: Payload) -> sdk::Payload {
    let external_payloads = external_payloads
        .into_iter()
        .map(|ExternalPayloadDetails { size_bytes }| sdk::payload::ExternalPayloadDetails {
            size_bytes,
        })
        .collect();
    sdk::Payload { metadata: metadata.into_iter().collect(), data, external_payloads }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use rowcast_payload::{Codecs, Compression, ErrorKind, Key, Keyring};
    use temporalio_common_wasm::data_converters::{
        DataConverter, DefaultFailureConverter, PayloadConverter,
    };

    use super::*;

    const CONTEXT: &SerializationContextData = &SerializationContextData::None;

    /// Each call has a new key under the same id.
    fn codec() -> RowcastCodec {
        let keyring = Keyring::single("main", Key::generate().unwrap());
        RowcastCodec::new(Codecs::new().compress(Compression::Zlib).encrypt(keyring))
    }

    fn ready<T>(future: impl Future<Output = T>) -> T {
        future.now_or_never().expect("codecs never wait")
    }

    fn batch() -> Vec<sdk::Payload> {
        let full = sdk::Payload {
            metadata: [
                ("encoding".to_owned(), b"binary/plain".to_vec()),
                ("not-utf8".to_owned(), vec![0xff, 0]),
            ]
            .into(),
            data: b"secret".repeat(100),
            external_payloads: [7, i64::MAX]
                .map(|size_bytes| sdk::payload::ExternalPayloadDetails { size_bytes })
                .into(),
        };
        vec![full, sdk::Payload::default()]
    }

    #[test]
    fn round_trip_keeps_every_field_and_the_order() {
        let codec = codec();
        let encoded = ready(codec.encode(CONTEXT, batch())).unwrap();
        for payload in &encoded {
            assert_eq!(payload.metadata["encoding"], b"binary/encrypted");
            assert!(!payload.data.windows(6).any(|window| window == b"secret"));
        }
        assert_eq!(ready(codec.decode(CONTEXT, encoded)).unwrap(), batch());
    }

    #[test]
    fn values_round_trip_through_a_data_converter() {
        let converter = DataConverter::new(
            PayloadConverter::default(),
            DefaultFailureConverter::default(),
            codec(),
        );
        let payload = ready(converter.to_payload(CONTEXT, &"secret".to_owned())).unwrap();
        assert_eq!(payload.metadata["encoding"], b"binary/encrypted");
        assert_eq!(ready(converter.from_payload::<String>(CONTEXT, payload)).unwrap(), "secret");
    }

    #[test]
    fn a_wrong_key_is_an_error() {
        let encoded = ready(codec().encode(CONTEXT, batch())).unwrap();
        match ready(codec().decode(CONTEXT, encoded)) {
            Err(PayloadConversionError::EncodingError(error)) => {
                assert_eq!(error.downcast::<Error>().unwrap().kind(), ErrorKind::Authentication);
            }
            other => panic!("expected an encoding error, got {other:?}"),
        }
    }
}
