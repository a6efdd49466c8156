//! Payloads in protobuf's JSON form, as Temporal's tools and codec servers exchange them.
//!
//! Errors give a position and never serde's own text, which quotes the input.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::DecodePaddingMode;
use base64::engine::general_purpose::{GeneralPurpose, GeneralPurposeConfig};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::envelope::{Collector, MAX_FIELDS, too_many};
use crate::{Error, ExternalPayloadDetails, Payload, Payloads};

#[derive(Deserialize)]
struct ListForm<'a> {
    #[serde(borrow)]
    payloads: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
struct PayloadForm<'a> {
    #[serde(borrow)]
    metadata: Option<BTreeMap<String, Base64<'a>>>,
    #[serde(borrow)]
    data: Option<Base64<'a>>,
    #[serde(borrow, alias = "externalPayloads")]
    external_payloads: Option<Vec<DetailsForm<'a>>>,
}

#[derive(Deserialize)]
struct Base64<'a>(#[serde(borrow)] Cow<'a, str>);

#[derive(Deserialize)]
struct DetailsForm<'a> {
    /// A number, or a string of one.
    #[serde(borrow, alias = "sizeBytes")]
    size_bytes: Option<&'a RawValue>,
}

const LENIENT: GeneralPurposeConfig =
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent);
const URL_SAFE: GeneralPurpose = GeneralPurpose::new(&base64::alphabet::URL_SAFE, LENIENT);

#[cfg(any(target_arch = "x86_64", all(target_arch = "aarch64", target_feature = "neon")))]
static STANDARD: LazyLock<base64::engine::Simd> =
    LazyLock::new(|| base64::engine::Simd::standard(LENIENT));
#[cfg(not(any(target_arch = "x86_64", all(target_arch = "aarch64", target_feature = "neon"))))]
static STANDARD: LazyLock<GeneralPurpose> =
    LazyLock::new(|| GeneralPurpose::new(&base64::alphabet::STANDARD, LENIENT));

/// Reads either alphabet, padded or not, as protobuf's JSON allows.
pub(crate) fn decode_base64(text: &str) -> Option<Vec<u8>> {
    STANDARD.decode(text).or_else(|_| URL_SAFE.decode(text)).ok()
}

pub(crate) fn encode_base64(bytes: &[u8]) -> String {
    STANDARD.encode(bytes)
}

pub(crate) fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// Reads a JSON object. By itself, serde would also take an array for a struct.
fn object<'a, T: Deserialize<'a>>(json: &'a [u8], what: &str) -> Result<T, Error> {
    let wrong = |place: String| Error::malformed(format!("the text is not {what} in JSON{place}"));
    match serde_json::from_slice(json) {
        Ok(form) if json.trim_ascii_start().starts_with(b"{") => Ok(form),
        Ok(_) => Err(wrong(String::new())),
        Err(error) => Err(wrong(format!(", at line {}, column {}", error.line(), error.column()))),
    }
}

impl Payload {
    /// Reads `{"metadata": {"encoding": "<base64>"}, "data": "<base64>"}`.
    ///
    /// # Errors
    /// If the text is not that.
    pub fn from_json(json: &[u8]) -> Result<Payload, Error> {
        let form: PayloadForm<'_> = object(json, "a Payload")?;
        let (metadata, details) =
            (form.metadata.unwrap_or_default(), form.external_payloads.unwrap_or_default());
        if metadata.len() + details.len() >= MAX_FIELDS {
            return Err(too_many(MAX_FIELDS, "fields in one payload"));
        }
        let bytes = |Base64(text): Base64<'_>, what: &str| {
            decode_base64(&text).ok_or_else(|| Error::malformed(format!("{what} is not base64")))
        };
        let mut payload = Payload::default();
        for (key, value) in metadata {
            payload.metadata.insert(key, bytes(value, "a metadata value")?);
        }
        payload.data = form.data.map_or(Ok(Vec::new()), |data| bytes(data, "the data"))?;
        for DetailsForm { size_bytes } in details {
            let size = size_bytes.map_or(Ok(0), |size| size.get().trim_matches('"').parse());
            let size_bytes = size.map_err(|_| Error::malformed("sizeBytes is not an integer"))?;
            payload.external_payloads.push(ExternalPayloadDetails { size_bytes });
        }
        Ok(payload)
    }

    /// The JSON form. Empty fields are left out, as protobuf does.
    pub fn to_json(&self) -> String {
        let mut json = String::new();
        self.write_json(&mut json);
        json
    }

    fn write_json(&self, out: &mut String) {
        let key = |out: &mut String, key: &str| {
            out.extend([if out.ends_with('{') { "" } else { "," }, &quoted(key), ":"])
        };
        let bytes = |out: &mut String, bytes: &[u8]| {
            out.push('"');
            STANDARD.encode_string(bytes, out);
            out.push('"');
        };
        out.push('{');
        if !self.metadata.is_empty() {
            out.push_str("\"metadata\":{");
            for (name, value) in &self.metadata {
                key(out, name);
                bytes(out, value);
            }
            out.push('}');
        }
        if !self.data.is_empty() {
            key(out, "data");
            bytes(out, &self.data);
        }
        if !self.external_payloads.is_empty() {
            let sizes = self.external_payloads.iter().map(|details| details.size_bytes);
            let sizes = sizes.map(|size| format!(r#"{{"sizeBytes":"{size}"}}"#));
            key(out, "externalPayloads");
            out.extend(["[", &sizes.collect::<Vec<_>>().join(","), "]"]);
        }
        out.push('}');
    }
}

impl Payloads {
    /// Reads `{"payloads": [...]}`, the body of a codec server's requests and replies.
    ///
    /// # Errors
    /// If the text is not that, or has more than 100,000 payloads.
    pub fn from_json(json: &[u8]) -> Result<Payloads, Error> {
        let members = object::<ListForm<'_>>(json, "a Payloads")?.payloads;
        // An empty list may leave its member out, but something else must not pass for one.
        let is_other = || {
            object::<BTreeMap<String, &RawValue>>(json, "")
                .is_ok_and(|all| all.keys().any(|key| key != "payloads"))
        };
        if members.is_none() && is_other() {
            return Err(Error::malformed("the object has no `payloads`"));
        }
        Payloads::from_members(&members.unwrap_or_default())
    }

    pub(crate) fn from_members(members: &[&RawValue]) -> Result<Payloads, Error> {
        let mut list = Collector::default();
        for (position, member) in members.iter().enumerate() {
            let payload = Payload::from_json(member.get().as_bytes());
            list.push(payload.map_err(|error| error.at_argument(position, None))?)?;
        }
        Ok(list.payloads.into())
    }

    /// The JSON form.
    pub fn to_json(&self) -> String {
        let size: usize =
            self.payloads.iter().map(|payload| payload.data.len() / 3 * 4 + 128).sum();
        let mut json = String::with_capacity(size + 16);
        json.push_str("{\"payloads\":[");
        for payload in &self.payloads {
            json.push_str(if json.ends_with('[') { "" } else { "," });
            payload.write_json(&mut json);
        }
        json + "]}"
    }
}
