//! Payloads by name: memos, headers and search attributes.

use std::collections::BTreeMap;

use prost::Message;

use crate::envelope::SEARCH_TYPE;
use crate::{DataConverter, Error, FromPayload, Payload, ToPayload};

macro_rules! payload_map {
    ($(#[$docs:meta])* $name:ident) => {
        $(#[$docs])*
        #[derive(Clone, PartialEq, Eq, Message)]
        #[non_exhaustive]
        pub struct $name {
            /// The payloads, by name.
            #[prost(btree_map = "string, message", tag = "1")]
            pub fields: BTreeMap<String, Payload>,
        }

        impl $name {
            /// Sets `key` to `value`.
            ///
            /// # Errors
            /// If the value cannot be encoded; the error names the key.
            pub fn insert(&mut self, converter: &DataConverter, key: &str, value: &impl ToPayload) -> Result<(), Error> {
                self.fields.insert(key.to_owned(), converter.encode(value).map_err(in_field(key))?);
                Ok(())
            }

            /// The value of `key`, if it has one.
            ///
            /// # Errors
            /// If it cannot be decoded as a `T`; the error names the key.
            pub fn get<T: FromPayload>(&self, converter: &DataConverter, key: &str) -> Result<Option<T>, Error> {
                self.fields.get(key).map(|payload| converter.decode(payload).map_err(in_field(key))).transpose()
            }
        }
    };
}

payload_map!(
    /// Notes on a workflow, which listings show.
    Memo
);
payload_map!(
    /// Context that travels with a call, such as a trace.
    Header
);

fn in_field(key: &str) -> impl Fn(Error) -> Error {
    move |error| error.within(format_args!("field `{key}`"))
}

/// Values that Temporal's server indexes. It must read them, so they never pass through a codec.
#[derive(Clone, PartialEq, Eq, Message)]
#[non_exhaustive]
pub struct SearchAttributes {
    /// The payloads, by name.
    #[prost(btree_map = "string, message", tag = "1")]
    pub indexed_fields: BTreeMap<String, Payload>,
}

/// A search attribute's value, with the type that the server indexes it as.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum SearchValue {
    /// Text that is searched by its words.
    Text(String),
    /// Text that is matched whole.
    Keyword(String),
    /// An integer.
    Int(i64),
    /// A float.
    Double(f64),
    /// True or false.
    Bool(bool),
    /// An instant, in RFC 3339.
    Datetime(String),
    /// Several keywords.
    KeywordList(Vec<String>),
}

impl SearchAttributes {
    /// Sets `key` to `value`.
    ///
    /// # Errors
    /// If it is a float that JSON cannot hold.
    pub fn insert(&mut self, key: &str, value: &SearchValue) -> Result<(), Error> {
        let plain = DataConverter::new();
        let (ty, payload) = match value {
            SearchValue::Text(text) => ("Text", plain.encode(text)),
            SearchValue::Keyword(text) => ("Keyword", plain.encode(text)),
            SearchValue::Int(number) => ("Int", plain.encode(number)),
            SearchValue::Double(number) => ("Double", plain.encode(number)),
            SearchValue::Bool(flag) => ("Bool", plain.encode(flag)),
            SearchValue::Datetime(text) => ("Datetime", plain.encode(text)),
            SearchValue::KeywordList(texts) => ("KeywordList", plain.encode(texts)),
        };
        let payload = payload.map_err(in_field(key))?.with(SEARCH_TYPE, ty);
        self.indexed_fields.insert(key.to_owned(), payload);
        Ok(())
    }

    /// The value of `key`, if it has one. Not every writer states a type, so the caller does.
    ///
    /// # Errors
    /// If it is not a `T`; the error names the key.
    pub fn get<T: FromPayload>(&self, key: &str) -> Result<Option<T>, Error> {
        let Some(payload) = self.indexed_fields.get(key) else { return Ok(None) };
        DataConverter::new().decode(payload).map(Some).map_err(in_field(key))
    }
}
