//! A rendering as JSON, and as text for people.

use std::fmt;

use super::{Content, Rendering};
use crate::json::{encode_base64, quoted};
use crate::{Error, LayerInfo};

impl Rendering {
    /// The first error at any depth.
    pub fn error(&self) -> Option<Error> {
        match &self.content {
            Content::Unreadable(error) => Some(error.clone()),
            Content::List(members) => members.iter().enumerate().find_map(|(position, member)| {
                Some(member.error()?.at_argument(position, member.name.as_deref()))
            }),
            _ => None,
        }
    }

    /// The value alone, as JSON. Text is a string, bytes are a base64 string, and a list is an array.
    ///
    /// # Errors
    /// If any of it is unreadable.
    pub fn value_json(&self) -> Result<String, Error> {
        self.error().map_or_else(|| Ok(self.bare_value()), Err)
    }

    /// Like [`Rendering::value_json`], without copying a value that is JSON already.
    ///
    /// # Errors
    /// If any of it is unreadable.
    pub fn into_value_json(self) -> Result<String, Error> {
        match self.content {
            Content::Json(json) => Ok(json),
            _ => self.value_json(),
        }
    }

    /// The value, with the members of a list as their values alone.
    fn bare_value(&self) -> String {
        self.value(Rendering::bare_value)
    }

    fn value(&self, member: fn(&Rendering) -> String) -> String {
        match &self.content {
            Content::Null | Content::Unreadable(_) => "null".to_owned(),
            Content::Json(json)
            | Content::Fields(json)
            | Content::External { reference: json, .. } => json.clone(),
            Content::Text(text) => quoted(text),
            Content::Bytes(bytes) => quoted(&encode_base64(bytes)),
            Content::List(members) => {
                format!("[{}]", members.iter().map(member).collect::<Vec<_>>().join(","))
            }
        }
    }

    /// All of it, as a JSON object: `name`, `layers`, `encoding`, `message_type`, `size`, `kind`,
    /// `value` and `error`. The value of a list is an array of such objects.
    pub fn to_json(&self) -> String {
        let optional = |text: Option<&str>| text.map_or("null".to_owned(), quoted);
        let layer = |layer: &LayerInfo| {
            let (encoding, key) = (quoted(&layer.encoding), optional(layer.key.as_deref()));
            format!(r#"{{"encoding":{encoding},"key":{key}}}"#)
        };
        let (kind, error) = match &self.content {
            Content::Null => ("null", None),
            Content::Json(_) => ("json", None),
            Content::Text(_) => ("text", None),
            Content::Bytes(_) => ("bytes", None),
            Content::Fields(_) => ("fields", None),
            Content::List(_) => ("list", None),
            Content::External { .. } => ("external", None),
            Content::Unreadable(error) => ("unreadable", Some(error.to_string())),
        };
        format!(
            r#"{{"name":{},"layers":[{}],"encoding":{},"message_type":{},"size":{},"kind":"{kind}","value":{},"error":{}}}"#,
            optional(self.name.as_deref()),
            self.layers.iter().map(layer).collect::<Vec<_>>().join(","),
            optional(self.encoding.as_deref()),
            optional(self.message_type.as_deref()),
            self.size,
            self.value(Rendering::to_json),
            optional(error.as_deref()),
        )
    }

    fn write(&self, f: &mut fmt::Formatter<'_>, indent: usize) -> fmt::Result {
        let layers = self.layers.iter().map(|layer| match &layer.key {
            Some(key) => format!("{} (key {key})", layer.encoding),
            None => layer.encoding.clone(),
        });
        let inner = match (&self.content, &self.encoding, &self.message_type) {
            (Content::Unreadable(_), None, _) => None,
            (_, None, _) => Some("no encoding".to_owned()),
            (_, Some(encoding), None) => Some(encoding.clone()),
            (_, Some(encoding), Some(message_type)) => Some(format!("{encoding} ({message_type})")),
        };
        let name = self.name.as_ref().map_or(String::new(), |name| format!("{name}: "));
        let layers = layers.chain(inner).collect::<Vec<_>>().join(" > ");
        write!(f, "{:indent$}{}, {} bytes", "", printable(&(name + &layers)), self.size)?;

        let body = match &self.content {
            Content::List(members) => {
                let write = |it: &Rendering| writeln!(f).and_then(|()| it.write(f, indent + 2));
                return members.iter().try_for_each(write);
            }
            Content::Text(text) => text.clone(),
            Content::Bytes(bytes) => format!("base64 {}", encode_base64(bytes)),
            Content::Fields(json) => format!("by field number: {json}"),
            Content::External { reference, size } => {
                let size = size.map_or(String::new(), |size| format!(", {size} bytes"));
                format!("in external storage{size}: {reference}")
            }
            Content::Unreadable(error) => format!("unreadable: {error}"),
            Content::Null | Content::Json(_) => self.bare_value(),
        };
        body.lines().try_for_each(|line| write!(f, "\n{:indent$}  {}", "", printable(line)))
    }
}

/// A payload's text must not steer the terminal, or reorder what is beside it.
fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        let is_layout = matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if c.is_control() || is_layout {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

impl fmt::Display for Rendering {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(f, 0)
    }
}
