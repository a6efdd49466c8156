//! What a self-describing payload becomes in a table, wherever it comes from.

use rowcast_payload::{Content, Payload, Renderer, Rendering, encoding};

use crate::{Json, JsonWriter, Text};

/// A payload with its layers taken off, as far as that was possible.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DecodedPayload {
    /// The outermost encoding, as it is written.
    pub encoding: Option<Text>,
    /// The encodings of the layers that could be seen, the outermost first.
    pub layers: Vec<String>,
    /// The outermost key, in a form that is safe to show.
    pub key_id: Option<String>,
    /// The fingerprints of the ids of all keys that were met, nested payloads included.
    pub key_fingerprints: Vec<String>,
    /// The length of the outermost data.
    pub size: usize,
    /// The name of the protobuf message that it holds.
    pub message_type: Option<String>,
    /// What the value stands for: `json`, `null`, `bytes`, `fields`, `list` or `external`.
    pub kind: Option<&'static str>,
    /// The value as JSON text, for [`Json::parse`]; or why there is none, which quotes none of it.
    pub value: Result<String, String>,
}

impl DecodedPayload {
    /// Reads `payload`. Nothing fails: what cannot be read has the reason in place of its value.
    pub fn new(renderer: &Renderer, payload: &Payload) -> DecodedPayload {
        let rendering = renderer.render(payload);
        let mut key_fingerprints = Vec::new();
        collect_keys(&rendering, &mut key_fingerprints);
        let (layers, message_type) = (&rendering.layers, rendering.message_type.clone());
        let key_id = layers.iter().find_map(|layer| layer.key.clone());
        let layers = layers.iter().map(|layer| layer.encoding.clone()).collect();
        let value = value_of(rendering);
        DecodedPayload {
            encoding: payload.metadata.get("encoding").map(|name| Text::from_bytes(name)),
            layers,
            key_id,
            key_fingerprints,
            size: payload.data.len(),
            message_type,
            kind: value.as_ref().ok().map(|(kind, _)| *kind),
            value: value.map(|(_, json)| json),
        }
    }

    /// The layers, as an array.
    pub fn layers_json(&self) -> Json {
        let mut json = JsonWriter::with_capacity(2 + 20 * self.layers.len());
        json.array(|json| self.layers.iter().for_each(|layer| json.text(layer)));
        json.finish()
    }

    /// The value, if there is one and every sink can hold it.
    ///
    /// # Errors
    /// The reason why not, which quotes none of the value.
    pub fn json(&self) -> Result<Json, String> {
        Json::parse(self.value.as_ref().map_err(String::clone)?.as_bytes()).map_err(|_| {
            "the JSON repeats a key, nests too deep or has too large a number".to_owned()
        })
    }
}

fn collect_keys(rendering: &Rendering, keys: &mut Vec<String>) {
    for fingerprint in rendering.layers.iter().filter_map(|layer| layer.fingerprint.as_ref()) {
        if !keys.contains(fingerprint) {
            keys.push(fingerprint.clone());
        }
    }
    if let Content::List(members) = &rendering.content {
        members.iter().for_each(|member| collect_keys(member, keys));
    }
}

fn value_of(rendering: Rendering) -> Result<(&'static str, String), String> {
    let encoding = rendering.encoding.as_deref();
    let is_json = encoding.is_some_and(|name| name.starts_with("json/"));
    Ok(match rendering.content {
        Content::Unreadable(error) => return Err(error.to_string()),
        Content::Null => ("null", "null".to_owned()),
        Content::Json(json) => ("json", json),
        Content::Fields(json) => ("fields", json),
        Content::External { reference, .. } => {
            ("external", format!("{{\"_external\":{reference}}}"))
        }
        Content::List(members) => {
            let members = members.into_iter().map(|member| Ok(value_of(member)?.1));
            ("list", format!("[{}]", members.collect::<Result<Vec<_>, String>>()?.join(",")))
        }
        Content::Bytes(_) if matches!(encoding, Some(encoding::BYTES | encoding::PROTOBUF)) => {
            ("bytes", rendering.value_json().map_err(|error| error.to_string())?)
        }
        Content::Text(text) if encoding.is_none() && text.is_empty() => ("null", "null".to_owned()),
        Content::Text(text) if is_json && let Some(json) = quote_non_finite(&text) => {
            ("json", json)
        }
        _ if is_json => return Err("the data is not JSON".to_owned()),
        // The data of an unknown encoding is not shown, as it could be ciphertext.
        _ => {
            let name = encoding.ok_or("the payload names no encoding")?.escape_debug().to_string();
            return Err(format!("the encoding `{name:.80}` is not known"));
        }
    })
}

/// Python writes `NaN` and `Infinity` bare. As strings, they leave the rest of the value in reach.
fn quote_non_finite(mut text: &str) -> Option<String> {
    let (mut json, mut in_string, mut is_escaped) = (String::new(), false, false);
    while let Some(c) = text.chars().next() {
        let word = ["NaN", "Infinity", "-Infinity"].into_iter().find(|word| text.starts_with(word));
        if !in_string && let Some(word) = word {
            json.extend(["\"", word, "\""]);
            text = &text[word.len()..];
            continue;
        }
        in_string ^= c == '"' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        json.push(c);
        text = &text[c.len_utf8()..];
    }
    serde_json::from_str::<&serde_json::value::RawValue>(&json).is_ok().then_some(json)
}
