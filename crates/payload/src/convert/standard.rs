//! The standard converters, one for each encoding.

use std::sync::Arc;

use serde::Serialize;
use serde::de::value::{self, BytesDeserializer};

use super::finite::Finite;
use super::{Converter, Target, Value};
use crate::envelope::MESSAGE_TYPE;
use crate::{Error, Payload, Payloads, encoding};

/// In the order of the official SDKs.
pub(super) fn converters() -> Vec<Arc<dyn Converter>> {
    vec![Arc::new(Verbatim), Arc::new(Null), Arc::new(Bytes), Arc::new(Protobuf), Arc::new(Json)]
}

/// A payload stands for itself, so that one can be passed on without being understood.
struct Verbatim;

impl Converter for Verbatim {
    fn encode(&self, value: &Value<'_>) -> Result<Option<Payload>, Error> {
        Ok(value.downcast().cloned())
    }

    fn decode(&self, payload: &Payload, target: &mut Target<'_>) -> Result<(), Error> {
        if let Some(place) = target.downcast() {
            *place = Some(payload.clone());
        }
        Ok(())
    }
}

struct Null;

impl Converter for Null {
    fn encode(&self, value: &Value<'_>) -> Result<Option<Payload>, Error> {
        // Writing stops at the fifth byte, so this costs next to nothing.
        let mut start = [0; 4];
        let is_null = value.serializable().is_some_and(|value| {
            serde_json::to_writer(&mut start[..], &value).is_ok() && value.serialize(Finite).is_ok()
        });
        Ok((is_null && start == *b"null").then(|| Payload::new(encoding::NULL, [])))
    }

    fn decode(&self, payload: &Payload, target: &mut Target<'_>) -> Result<(), Error> {
        match payload.encoding() {
            Some(encoding::NULL) => target.deserialize(serde_json::Value::Null),
            _ => Ok(()),
        }
    }
}

struct Bytes;

impl Converter for Bytes {
    fn encode(&self, value: &Value<'_>) -> Result<Option<Payload>, Error> {
        let bytes = (value.downcast::<Vec<u8>>().map(Vec::as_slice))
            .or_else(|| value.downcast::<Option<Vec<u8>>>()?.as_deref())
            .or_else(|| value.downcast::<&[u8]>().copied());
        Ok(bytes.map(|bytes| Payload::new(encoding::BYTES, bytes)))
    }

    fn decode(&self, payload: &Payload, target: &mut Target<'_>) -> Result<(), Error> {
        if payload.encoding() != Some(encoding::BYTES) {
            return Ok(());
        }
        if let Some(place) = target.downcast() {
            *place = Some(payload.data.clone());
        } else if let Some(place) = target.downcast() {
            *place = Some(Some(payload.data.clone()));
        } else {
            target.deserialize(BytesDeserializer::<value::Error>::new(&payload.data))?;
        }
        Ok(())
    }
}

struct Protobuf;

impl Converter for Protobuf {
    fn encode(&self, value: &Value<'_>) -> Result<Option<Payload>, Error> {
        let Some(message) = value.message else { return Ok(None) };
        let payload = Payload::new(encoding::PROTOBUF, message.bytes());
        Ok(Some(payload.with(MESSAGE_TYPE, message.type_name())))
    }

    fn decode(&self, payload: &Payload, target: &mut Target<'_>) -> Result<(), Error> {
        if target.wanted_message(payload)?.is_none() {
            return Ok(());
        }
        match (payload.encoding(), target.downcast()) {
            // The Go SDK nests lists as JSON, and that form needs no descriptors.
            (Some(encoding::PROTOBUF_JSON), Some(place)) => {
                *place = Some(Payloads::from_json(&payload.data)?)
            }
            (Some(encoding::PROTOBUF), _) => target.0.read_message(&payload.data)?,
            _ => {}
        }
        Ok(())
    }
}

struct Json;

impl Converter for Json {
    fn encode(&self, value: &Value<'_>) -> Result<Option<Payload>, Error> {
        let Some(value) = value.serializable() else { return Ok(None) };
        let json = value.serialize(Finite).and_then(|()| serde_json::to_vec(&value));
        Ok(Some(Payload::new(encoding::JSON, json.map_err(Error::conversion)?)))
    }

    fn decode(&self, payload: &Payload, target: &mut Target<'_>) -> Result<(), Error> {
        if !matches!(payload.encoding(), Some(encoding::JSON | encoding::PROTOBUF_JSON)) {
            return Ok(());
        }
        // Python writes these bare, although they are not JSON.
        if let (Some(place), b"NaN" | b"Infinity" | b"-Infinity") =
            (target.downcast::<f64>(), &payload.data[..])
        {
            *place = str::from_utf8(&payload.data).ok().and_then(|text| text.parse().ok());
            return Ok(());
        }
        let mut json = serde_json::Deserializer::from_slice(&payload.data);
        target.deserialize(&mut json)?;
        if target.0.is_filled() { json.end().map_err(Error::conversion) } else { Ok(()) }
    }
}
