//! Values as converters see them: with their types erased, and what they can do kept.

use std::any::Any;

use serde::de::DeserializeOwned;
use serde::{Deserializer, Serialize};

use crate::envelope::PAYLOADS_TYPE;
use crate::{Error, Payload, Payloads};

/// Marks a prost message as one, since Rust cannot tell it from a serde type by itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Proto<M>(pub M);

/// An argument with a name, which goes into its metadata, under any encryption.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Named<'a, T>(pub &'a str, pub T);

/// What a [`DataConverter`](crate::DataConverter) can encode: whatever is `Serialize` and owns its
/// data, and [`Proto`], [`Named`], [`Payload`] and [`Payloads`].
pub trait ToPayload {
    /// The value, for converters. For a type that only a converter of one's own encodes, return
    /// [`Value::opaque`].
    fn value(&self) -> Value<'_>;
}

/// What a [`DataConverter`](crate::DataConverter) can decode: whatever is `DeserializeOwned`, and
/// [`Proto`], [`Payload`] and [`Payloads`].
pub trait FromPayload: Sized {
    /// Has `decode` fill a target. For a type that only a converter of one's own decodes, return
    /// [`Target::opaque`].
    ///
    /// # Errors
    /// Those of `decode`.
    fn fill(decode: &mut Decode<'_>) -> Result<Option<Self>, Error>;
}

/// A value on its way to a payload.
pub struct Value<'a> {
    any: &'a dyn Any,
    serde: Option<&'a dyn erased_serde::Serialize>,
    pub(crate) message: Option<&'a dyn Message>,
    pub(crate) name: Option<&'a str>,
}

pub(crate) trait Message {
    fn type_name(&self) -> String;
    fn bytes(&self) -> Vec<u8>;
}

impl<'a> Value<'a> {
    /// A value that converters can only know by its type.
    pub fn opaque(value: &'a impl Any) -> Value<'a> {
        Value { any: value, serde: None, message: None, name: None }
    }

    /// The value, if it is a `T`. That of a [`Proto`] is the message.
    pub fn downcast<T: Any>(&self) -> Option<&'a T> {
        self.any.downcast_ref()
    }

    /// The value for any serde format to write, if it is a serde type.
    pub fn serializable(&self) -> Option<impl Serialize + use<'a>> {
        self.serde
    }
}

/// The place that a decoded value goes to.
pub struct Target<'a>(pub(crate) &'a mut dyn Slot);

/// An `Option` of the wanted type, and the ways of filling it that the type offers.
pub(crate) trait Slot {
    fn option(&mut self) -> &mut dyn Any;
    fn is_filled(&self) -> bool;
    fn deserialize(&mut self, from: &mut dyn erased_serde::Deserializer<'_>) -> Result<(), Error>;
    fn message_type(&self) -> Option<String>;
    fn read_message(&mut self, bytes: &[u8]) -> Result<(), Error>;
}

struct Holder<T> {
    value: Option<T>,
    deserialize: Option<Deserialize<T>>,
    message: Option<(String, ReadMessage<T>)>,
}

type Deserialize<T> = fn(&mut dyn erased_serde::Deserializer<'_>) -> Result<T, erased_serde::Error>;
type ReadMessage<T> = fn(&[u8]) -> Result<T, Error>;
type Decode<'a> = dyn FnMut(&mut Target<'_>) -> Result<(), Error> + 'a;

impl<T: Any> Holder<T> {
    const EMPTY: Holder<T> = Holder { value: None, deserialize: None, message: None };

    fn fill(mut self, decode: &mut Decode<'_>) -> Result<Option<T>, Error> {
        decode(&mut Target(&mut self)).map(|()| self.value)
    }
}

impl<T: Any> Slot for Holder<T> {
    fn option(&mut self) -> &mut dyn Any {
        &mut self.value
    }

    fn is_filled(&self) -> bool {
        self.value.is_some()
    }

    fn deserialize(&mut self, from: &mut dyn erased_serde::Deserializer<'_>) -> Result<(), Error> {
        self.value =
            self.deserialize.map(|read| read(from)).transpose().map_err(Error::conversion)?;
        Ok(())
    }

    fn message_type(&self) -> Option<String> {
        self.message.as_ref().map(|(name, _)| name.clone())
    }

    fn read_message(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.value = self.message.as_ref().map(|(_, read)| read(bytes)).transpose()?;
        Ok(())
    }
}

impl Target<'_> {
    /// Has `decode` fill a target that converters can only know by its type.
    ///
    /// # Errors
    /// Those of `decode`.
    pub fn opaque<T: Any>(decode: &mut Decode<'_>) -> Result<Option<T>, Error> {
        Holder::EMPTY.fill(decode)
    }

    /// The place for the value, if a `T` is wanted. That of a [`Proto`] is for the message.
    pub fn downcast<T: Any>(&mut self) -> Option<&mut Option<T>> {
        self.0.option().downcast_mut()
    }

    /// Fills it from any serde format, if it is a serde type.
    ///
    /// # Errors
    /// If the data does not fit that type.
    pub fn deserialize<'de>(&mut self, from: impl Deserializer<'de>) -> Result<(), Error> {
        self.0.deserialize(&mut <dyn erased_serde::Deserializer>::erase(from))
    }

    /// The name of the message that it wants, if it wants one. Most messages parse as any other, so
    /// it is an error if `payload` names another.
    pub(crate) fn wanted_message(&self, payload: &Payload) -> Result<Option<String>, Error> {
        match (self.0.message_type(), payload.message_type()) {
            (Some(wanted), Some(found)) if wanted != found => {
                Err(Error::conversion(format!("expected a {wanted}, and found a {found}")))
            }
            (wanted, _) => Ok(wanted),
        }
    }
}

impl<T: Serialize + Any> ToPayload for T {
    fn value(&self) -> Value<'_> {
        Value { serde: Some(self), ..Value::opaque(self) }
    }
}

impl<T: DeserializeOwned + Any> FromPayload for T {
    fn fill(decode: &mut Decode<'_>) -> Result<Option<T>, Error> {
        Holder { deserialize: Some(|from| erased_serde::deserialize(from)), ..Holder::EMPTY }
            .fill(decode)
    }
}

impl<T: ToPayload> ToPayload for Named<'_, T> {
    fn value(&self) -> Value<'_> {
        Value { name: Some(self.0), ..self.1.value() }
    }
}

impl<M: prost::Name> Message for M {
    fn type_name(&self) -> String {
        M::full_name()
    }

    fn bytes(&self) -> Vec<u8> {
        self.encode_to_vec()
    }
}

impl<M: prost::Name + Any> ToPayload for Proto<M> {
    fn value(&self) -> Value<'_> {
        Value { message: Some(&self.0), ..Value::opaque(&self.0) }
    }
}

impl<M: prost::Name + Default + Any> FromPayload for Proto<M> {
    fn fill(decode: &mut Decode<'_>) -> Result<Option<Self>, Error> {
        let read: ReadMessage<M> = |bytes| M::decode(bytes).map_err(Error::conversion);
        let holder = Holder { message: Some((M::full_name(), read)), ..Holder::EMPTY };
        Ok(holder.fill(decode)?.map(Proto))
    }
}

impl ToPayload for Payloads {
    fn value(&self) -> Value<'_> {
        Value { message: Some(self), ..Value::opaque(self) }
    }
}

impl FromPayload for Payloads {
    fn fill(decode: &mut Decode<'_>) -> Result<Option<Payloads>, Error> {
        Holder { message: Some((PAYLOADS_TYPE.to_owned(), Payloads::from_bytes)), ..Holder::EMPTY }
            .fill(decode)
    }
}

impl ToPayload for Payload {
    fn value(&self) -> Value<'_> {
        Value::opaque(self)
    }
}

impl FromPayload for Payload {
    fn fill(decode: &mut Decode<'_>) -> Result<Option<Payload>, Error> {
        Target::opaque(decode)
    }
}
