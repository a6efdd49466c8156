//! Settings that are written as text. The functions that take a deserializer are for serde's
//! `deserialize_with`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Deserializer};

use crate::Error;

/// The keyring of each namespace, and under `None` that of all others.
pub type Keyrings = BTreeMap<Option<String>, PathBuf>;

/// Reads keyrings, each written as `FILE` or `NAMESPACE=FILE`, and refuses two for one namespace.
/// A file whose name has a `=` is written `./a=b`.
pub fn parse_keyrings(written: &[String]) -> Result<Keyrings, Error> {
    let mut keyrings = Keyrings::new();
    for keyring in written {
        let (namespace, file) = match keyring.split_once('=') {
            Some((namespace, file)) if !namespace.contains('/') => (Some(namespace), file),
            _ => (None, keyring.as_str()),
        };
        if keyrings.insert(namespace.map(str::to_owned), file.into()).is_some() {
            let which = namespace.map_or("all namespaces".into(), |it| format!("namespace `{it}`"));
            return Err(Error::TwoKeyrings(which));
        }
    }
    Ok(keyrings)
}

/// Takes one keyring or a list, as [`parse_keyrings`] reads them.
pub fn keyrings<'de, D: Deserializer<'de>>(input: D) -> Result<Keyrings, D::Error> {
    parse_keyrings(&one_or_many(input)?).map_err(serde::de::Error::custom)
}

/// Takes one string or a list.
pub fn one_or_many<'de, T: From<String>, D: Deserializer<'de>>(
    input: D,
) -> Result<Vec<T>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected text in quotes, or a list of such")]
    enum OneOrMany {
        One(String),
        Many(Vec<String>),
    }
    Ok(match OneOrMany::deserialize(input)? {
        OneOrMany::One(one) => vec![one.into()],
        OneOrMany::Many(many) => many.into_iter().map(T::from).collect(),
    })
}

/// Takes one string or a list, and splits each at its commas.
pub fn comma_separated<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    let items: Vec<String> = one_or_many(input)?;
    Ok(items.iter().flat_map(|item| item.split(',')).map(|name| name.trim().to_owned()).collect())
}
