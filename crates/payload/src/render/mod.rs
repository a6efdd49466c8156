//! Any payload made readable, from its metadata alone.

mod fields;
mod text;

use serde_json::value::RawValue;

use crate::codec::{Budget, each};
use crate::{Allowance, Codecs, Error, LayerInfo, Payload, Payloads, encoding};

/// How many times its size a message counts against the limit, for the work of taking it apart.
const MESSAGE_COST: usize = 16;

/// Makes payloads readable.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Renderer {
    codecs: Codecs,
    #[cfg(feature = "protobuf-json")]
    types: crate::MessageTypes,
}

/// A payload, readable. `Display` gives a few lines of text that are safe for a terminal.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rendering {
    /// Its layers, the outermost first, as far as they could be seen.
    pub layers: Vec<LayerInfo>,
    /// The argument's name.
    pub name: Option<String>,
    /// The encoding under the layers.
    pub encoding: Option<String>,
    /// The protobuf message's name.
    pub message_type: Option<String>,
    /// The length of its outermost data.
    pub size: usize,
    /// What it holds.
    pub content: Content,
}

/// What a payload holds.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Content {
    /// No value.
    Null,
    /// JSON as it was written, so every number is exact; or a binary message as JSON.
    Json(String),
    /// Text that is not JSON, such as Python's `NaN`, or of an unknown encoding.
    Text(String),
    /// Bytes, or an unknown encoding that is not text.
    Bytes(Vec<u8>),
    /// A binary message without a definition that fits, as a JSON object by field number. Whether
    /// a field is text, a message or bytes is a guess.
    Fields(String),
    /// A nested list.
    List(Vec<Rendering>),
    /// A reference to a payload that is stored elsewhere.
    External {
        /// The reference, as JSON.
        reference: String,
        /// The stored payload's size, if that is stated.
        size: Option<i64>,
    },
    /// A layer could not be taken off.
    Unreadable(Error),
}

impl Renderer {
    /// What it takes layers off with.
    pub fn codecs(&self) -> &Codecs {
        &self.codecs
    }

    /// A renderer that takes layers off with `codecs`.
    pub fn new(codecs: Codecs) -> Renderer {
        Renderer {
            codecs,
            #[cfg(feature = "protobuf-json")]
            types: crate::MessageTypes::new(),
        }
    }

    /// Shows binary messages of these types as JSON.
    #[cfg(feature = "protobuf-json")]
    pub fn types(self, types: crate::MessageTypes) -> Renderer {
        Renderer { types, ..self }
    }

    /// As [`Codecs::allowance`].
    pub fn allowance(self, allowance: Allowance) -> Renderer {
        let mut renderer = self;
        renderer.codecs = renderer.codecs.allowance(allowance);
        renderer
    }

    /// Whether it has any key to decrypt with.
    #[cfg(feature = "aes")]
    pub fn has_keys(&self) -> bool {
        !self.codecs.keyring().is_empty()
    }

    /// Renders one payload. What cannot be read is [`Content::Unreadable`].
    pub fn render(&self, payload: &Payload) -> Rendering {
        self.render_within(payload.clone(), &mut self.codecs.budget(), 0)
    }

    /// Renders each payload, within one limit of size.
    pub fn render_all(&self, payloads: &[Payload]) -> Vec<Rendering> {
        let budget = &mut self.codecs.budget();
        payloads.iter().map(|payload| self.render_within(payload.clone(), budget, 0)).collect()
    }

    /// Decodes `list` for a viewer that shows only JSON, as Temporal's UI does: binary messages and
    /// nested lists become JSON payloads. Programs must not be given the result.
    ///
    /// # Errors
    /// As for [`Codec::decode_all`](crate::Codec::decode_all). Also if a message cannot be taken
    /// apart within a lowered [`Codecs::max_bytes`].
    pub fn for_display(&self, list: Payloads) -> Result<Payloads, Error> {
        let budget = &mut self.codecs.budget();
        each(list, |payload| {
            let plain = self.codecs.peel(payload, budget, |_, _| {})?;
            if plain.encoding() != Some(encoding::PROTOBUF)
                && plain.message_type() != Some(crate::envelope::PAYLOADS_TYPE)
            {
                return Ok(plain);
            }
            let rendering = self.render_within(plain.clone(), budget, 0);
            budget.check_shortfall()?;
            let encoding = match rendering.content {
                Content::Json(_) => encoding::PROTOBUF_JSON,
                Content::Fields(_) | Content::List(_) => encoding::JSON,
                _ => return Ok(plain),
            };
            Ok(Payload { data: rendering.value_json()?.into(), ..plain }.with("encoding", encoding))
        })
    }

    fn render_within(&self, payload: Payload, budget: &mut Budget, depth: usize) -> Rendering {
        let (size, mut layers, mut name) = (payload.data.len(), Vec::new(), None);
        let plain = self.codecs.peel(payload, budget, |layer, _| {
            layers.extend(self.codecs.outer_layer(layer));
            name = layer.name().map(str::to_owned).or(name.take());
        });
        let text = |get: fn(&Payload) -> Option<&str>| get(plain.as_ref().ok()?).map(str::to_owned);
        let name = text(Payload::name).or(name);
        let (encoding, message_type) = (text(Payload::encoding), text(Payload::message_type));
        let content = plain.and_then(|plain| self.content(plain, budget, depth));
        let content = content.unwrap_or_else(Content::Unreadable);
        Rendering { layers, name, encoding, message_type, size, content }
    }

    fn content(&self, plain: Payload, budget: &mut Budget, depth: usize) -> Result<Content, Error> {
        if let Some(list) = budget.open_list(&plain, depth)? {
            let render = |member| self.render_within(member, budget, depth + 1);
            return Ok(Content::List(list.payloads.into_iter().map(render).collect()));
        }
        let encoding = plain.encoding().unwrap_or_default();
        let is_json = serde_json::from_slice::<&RawValue>(&plain.data).is_ok();
        let is_text = |text: &str| encoding.starts_with("json/") || fields::is_readable(text);
        Ok(match encoding {
            encoding::NULL => Content::Null,
            encoding::BYTES => Content::Bytes(plain.data),
            encoding::PROTOBUF => self.message(plain, budget),
            _ if is_json && plain.is_external_reference() => {
                let size = plain.external_payloads.first().map(|details| details.size_bytes);
                Content::External { reference: json_text(plain.data), size }
            }
            _ if is_json && encoding.starts_with("json/") => Content::Json(json_text(plain.data)),
            _ if str::from_utf8(&plain.data).is_ok_and(is_text) => {
                Content::Text(String::from_utf8(plain.data).unwrap_or_default())
            }
            _ => Content::Bytes(plain.data),
        })
    }

    fn message(&self, plain: Payload, budget: &mut Budget) -> Content {
        if !budget.try_spend(plain.data.len().saturating_mul(MESSAGE_COST)) {
            return Content::Bytes(plain.data);
        }
        #[cfg(feature = "protobuf-json")]
        if let Some(json) =
            plain.message_type().and_then(|name| self.types.to_json(name, &plain.data).ok())
        {
            return Content::Json(json);
        }
        fields::dump(&plain.data, 0).map_or(Content::Bytes(plain.data), Content::Fields)
    }
}

/// Valid JSON without the white space around it, in the same buffer.
fn json_text(mut json: Vec<u8>) -> String {
    json.truncate(json.trim_ascii_end().len());
    json.drain(..json.len() - json.trim_ascii_start().len());
    String::from_utf8(json).unwrap_or_default()
}
