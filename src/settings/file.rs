//! Reading `rowcast.toml`.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use rowcast_engine::History;
use rowcast_temporal::Values;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

pub(super) use rowcast_serve::setting::{comma_separated, keyrings, one_or_many};

use super::parse_period;

type Parsed<'de, T, D> = Result<T, <D as Deserializer<'de>>::Error>;

/// A path as a file in `folder` means it. `~` is the home folder.
pub(super) fn resolve(folder: &Path, written: &Path) -> PathBuf {
    match (written.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => folder.join(written),
    }
}

pub(super) fn parsed<'de, T: FromStr<Err: Display>, D: Deserializer<'de>>(
    input: D,
) -> Parsed<'de, Option<T>, D> {
    String::deserialize(input)?.parse().map(Some).map_err(D::Error::custom)
}

pub(super) fn period<'de, D: Deserializer<'de>>(input: D) -> Parsed<'de, Option<Duration>, D> {
    parse_period(&String::deserialize(input)?).map(Some).map_err(D::Error::custom)
}

/// An empty list keeps no path.
pub(super) fn values<'de, D: Deserializer<'de>>(input: D) -> Parsed<'de, Option<Values>, D> {
    let paths: Vec<String> = one_or_many(input)?;
    let text = if paths.is_empty() { "none".to_owned() } else { paths.join(",") };
    text.parse().map(Some).map_err(D::Error::custom)
}

pub(super) fn history<'de, D: Deserializer<'de>>(input: D) -> Parsed<'de, Option<History>, D> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected true, false, or a list of names in quotes")]
    enum Choice {
        All(bool),
        Named(#[serde(deserialize_with = "comma_separated")] Vec<String>),
    }
    Ok(match Choice::deserialize(input)? {
        Choice::All(is_on) => is_on.then_some(History::All),
        Choice::Named(names) if names.is_empty() => None,
        Choice::Named(names) => Some(History::named(names)),
    })
}
