//! Values to payloads and back.

mod arguments;
mod finite;
mod standard;
mod value;

use std::any::type_name;
use std::sync::Arc;

pub use arguments::{FromArguments, ToArguments};
pub use value::{FromPayload, Named, Proto, Target, ToPayload, Value};

use crate::{Codec, Codecs, Error, ErrorKind, Payload, Payloads, encoding};

/// One encoding, or one type's special treatment.
///
/// A [`DataConverter`] asks its converters in turn, so each passes on what is not its own.
pub trait Converter: Send + Sync {
    /// The payload for `value`, or `None` to pass.
    ///
    /// # Errors
    /// If the value is this converter's, but cannot be encoded.
    fn encode(&self, value: &Value<'_>) -> Result<Option<Payload>, Error>;

    /// Fills `target` from `payload`, which has no layers, or leaves it empty to pass.
    ///
    /// # Errors
    /// If the payload is this converter's, but cannot be read as the target's type.
    fn decode(&self, payload: &Payload, target: &mut Target<'_>) -> Result<(), Error>;
}

/// Encodes values as payloads, and decodes them.
///
/// | Value | Encoding |
/// |---|---|
/// | `None`, `()`, anything else that is JSON's `null` | `binary/null` |
/// | `Vec<u8>` | `binary/plain`, untouched |
/// | a prost message in [`Proto`], and [`Payloads`] | `binary/protobuf`, with `messageType` |
/// | a [`Payload`] | its own |
/// | anything else that serde can write, but no NaN or infinity | `json/plain` |
#[derive(Clone)]
#[must_use]
pub struct DataConverter {
    converters: Vec<Arc<dyn Converter>>,
    codecs: Codecs,
}

impl Default for DataConverter {
    fn default() -> DataConverter {
        DataConverter { converters: standard::converters(), codecs: Codecs::new() }
    }
}

impl DataConverter {
    /// The standard converters, and no layers.
    pub fn new() -> DataConverter {
        DataConverter::default()
    }

    /// Asks `converter` before all those already there.
    pub fn with(mut self, converter: impl Converter + 'static) -> DataConverter {
        self.converters.insert(0, Arc::new(converter));
        self
    }

    /// Passes each payload through `codecs`.
    pub fn codecs(self, codecs: Codecs) -> DataConverter {
        DataConverter { codecs, ..self }
    }

    /// The payload for one value.
    ///
    /// # Errors
    /// If no converter takes it, or it cannot be encoded.
    pub fn encode(&self, value: &impl ToPayload) -> Result<Payload, Error> {
        self.codecs.encode(self.convert(&value.value())?)
    }

    /// The value of one payload.
    ///
    /// # Errors
    /// If a layer cannot be taken off, or what is inside is not a `T`.
    pub fn decode<T: FromPayload>(&self, payload: &Payload) -> Result<T, Error> {
        self.read(&self.codecs.decode(payload.clone())?)
    }

    /// A payload for each member of a tuple. Wrap a member in [`Named`] to give it a name.
    ///
    /// # Errors
    /// As for [`DataConverter::encode`]; the error names the argument.
    pub fn encode_arguments(&self, arguments: &impl ToArguments) -> Result<Payloads, Error> {
        let convert = |(position, value): (usize, &Value<'_>)| {
            self.convert(value).map_err(|error| error.at_argument(position, value.name))
        };
        let plain = arguments.values().iter().enumerate().map(convert).collect::<Result<_, _>>();
        self.codecs.encode_all(plain?)
    }

    /// A tuple of the arguments, by position. Names play no part, so renaming one is safe.
    ///
    /// Extra arguments are ignored, unread. A missing one reads as null: an `Option` is `None`, and
    /// most other types are an error of [`ErrorKind::MissingArgument`].
    ///
    /// # Errors
    /// As for [`DataConverter::decode`]; the error names the argument.
    pub fn decode_arguments<T: FromArguments>(&self, payloads: &Payloads) -> Result<T, Error> {
        let wanted = payloads.payloads.iter().take(T::COUNT).cloned().collect();
        T::from_arguments(self, &self.codecs.decode_all(wanted)?.payloads)
    }

    fn convert(&self, value: &Value<'_>) -> Result<Payload, Error> {
        let payload = self.converters.iter().find_map(|it| it.encode(value).transpose());
        let payload =
            payload.ok_or_else(|| Error::unsupported("no converter takes the value"))??;
        Ok(match value.name {
            Some(name) => payload.with("name", name),
            None => payload,
        })
    }

    fn read<T: FromPayload>(&self, payload: &Payload) -> Result<T, Error> {
        let value = T::fill(&mut |target| {
            for converter in &self.converters {
                converter.decode(payload, target)?;
                if target.0.is_filled() {
                    break;
                }
            }
            Ok(())
        });
        value?.ok_or_else(|| {
            let (encoding, wanted) = (payload.encoding().unwrap_or_default(), type_name::<T>());
            Error::unsupported(format!("no converter reads the encoding {encoding:?} as {wanted}"))
        })
    }

    fn argument<T: FromPayload>(&self, payloads: &[Payload], position: usize) -> Result<T, Error> {
        if let Some(payload) = payloads.get(position) {
            return self.read(payload).map_err(|error| error.at_argument(position, payload.name()));
        }
        self.read(&Payload::new(encoding::NULL, [])).map_err(|_| {
            let problem = format!("it is required, and there are only {}", payloads.len());
            Error::new(ErrorKind::MissingArgument, problem).at_argument(position, None)
        })
    }
}
