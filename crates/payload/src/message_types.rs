//! Protobuf as JSON, which takes the messages' descriptors.

use prost::Message;
use prost_reflect::{
    DescriptorPool, DeserializeOptions, DynamicMessage, MessageDescriptor, ReflectMessage,
    Value as FieldValue,
};

use crate::envelope::MESSAGE_TYPE;
use crate::{Converter, Error, Payload, Target, Value, encoding};

const MAX_DEPTH: usize = 64;

/// Protobuf message types by name. Cloning is cheap.
#[derive(Clone, Debug, Default)]
pub struct MessageTypes(Vec<DescriptorPool>);

impl MessageTypes {
    /// No types yet.
    pub fn new() -> MessageTypes {
        MessageTypes::default()
    }

    /// Adds those of an encoded `FileDescriptorSet` that includes its imports.
    ///
    /// # Errors
    /// If the bytes are not one.
    pub fn with(mut self, descriptor_set: &[u8]) -> Result<MessageTypes, Error> {
        self.0.push(DescriptorPool::decode(descriptor_set).map_err(Error::malformed)?);
        Ok(self)
    }

    /// The binary message that protobuf's JSON form stands for.
    ///
    /// # Errors
    /// If the type is unknown, or the JSON does not fit it.
    pub fn to_binary(&self, message_type: &str, json: &[u8]) -> Result<Vec<u8>, Error> {
        self.parse(message_type, json, &DeserializeOptions::new())
    }

    /// Protobuf's JSON form of a binary message.
    ///
    /// # Errors
    /// If the type is unknown, or the bytes do not fit it. That includes a field which its
    /// definition lacks, as the JSON would silently leave it out.
    pub fn to_json(&self, message_type: &str, binary: &[u8]) -> Result<String, Error> {
        let message =
            DynamicMessage::decode(self.find(message_type)?, binary).map_err(Error::conversion)?;
        check(&message, 0)?;
        serde_json::to_string(&message).map_err(Error::conversion)
    }

    fn parse(&self, name: &str, json: &[u8], how: &DeserializeOptions) -> Result<Vec<u8>, Error> {
        let mut json = serde_json::Deserializer::from_slice(json);
        let message = DynamicMessage::deserialize_with_options(self.find(name)?, &mut json, how);
        let message = message.and_then(|message| json.end().map(|()| message));
        Ok(message.map_err(Error::conversion)?.encode_to_vec())
    }

    fn find(&self, name: &str) -> Result<MessageDescriptor, Error> {
        let found = self.0.iter().find_map(|pool| pool.get_message_by_name(name));
        let name = name.escape_debug();
        found.ok_or_else(|| Error::unsupported(format!("there is no definition of {name}")))
    }
}

/// Refuses what JSON would lose, and nesting that would overflow the stack: prost-reflect limits
/// the depth of a message, but starts counting anew inside each `Any`.
fn check(message: &DynamicMessage, depth: usize) -> Result<(), Error> {
    let descriptor = message.descriptor();
    let name = descriptor.full_name();
    if depth > MAX_DEPTH {
        return Err(Error::too_large(format!("the message nests more than {MAX_DEPTH} deep")));
    }
    if message.unknown_fields().next().is_some() {
        return Err(Error::conversion(format!("a {name} has fields that its definition lacks")));
    }
    if name == "google.protobuf.Any"
        && let Some(inner) = unpack(message)
    {
        return check(&inner.map_err(Error::conversion)?, depth + 1);
    }
    message.fields().try_for_each(|(_, value)| check_field(value, depth))
}

fn check_field(value: &FieldValue, depth: usize) -> Result<(), Error> {
    match value {
        FieldValue::Message(message) => check(message, depth + 1),
        FieldValue::List(items) => items.iter().try_for_each(|it| check_field(it, depth)),
        FieldValue::Map(members) => members.values().try_for_each(|it| check_field(it, depth)),
        _ => Ok(()),
    }
}

/// The message in an `Any`, if its type is known.
fn unpack(any: &DynamicMessage) -> Option<Result<DynamicMessage, prost::DecodeError>> {
    let (url, value) = (any.get_field_by_number(1)?, any.get_field_by_number(2)?);
    let name = url.as_str()?.rsplit('/').next()?;
    let inner = any.descriptor().parent_pool().get_message_by_name(name)?;
    Some(DynamicMessage::decode(inner, value.as_bytes()?.clone()))
}

/// The [`Converter`] for `json/protobuf`, which the official SDKs prefer to the binary form. It
/// passes on messages whose types it does not have.
#[derive(Clone, Debug)]
pub struct ProtobufJson(pub MessageTypes);

impl Converter for ProtobufJson {
    fn encode(&self, value: &Value<'_>) -> Result<Option<Payload>, Error> {
        let Some(message) = value.message else { return Ok(None) };
        let name = message.type_name();
        if self.0.find(&name).is_err() {
            return Ok(None);
        }
        let json = self.0.to_json(&name, &message.bytes())?;
        Ok(Some(Payload::new(encoding::PROTOBUF_JSON, json).with(MESSAGE_TYPE, name)))
    }

    fn decode(&self, payload: &Payload, target: &mut Target<'_>) -> Result<(), Error> {
        let Some(name) = target.wanted_message(payload)? else { return Ok(()) };
        if payload.encoding() != Some(encoding::PROTOBUF_JSON) || self.0.find(&name).is_err() {
            return Ok(());
        }
        // As in the binary form, a newer writer's fields must not break an older reader.
        let options = DeserializeOptions::new().deny_unknown_fields(false);
        target.0.read_message(&self.0.parse(&name, &payload.data, &options)?)
    }
}
