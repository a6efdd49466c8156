//! The values of settings that are written as text, in a file and on a command line alike.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use crate::Error;

/// The keyring of each namespace, and under `None` that of all others.
pub type Keyrings = BTreeMap<Option<String>, PathBuf>;

/// Reads keyrings, each written as `FILE` or `NAMESPACE=FILE`. A file whose name has a `=` is
/// written `./a=b`.
///
/// # Errors
/// If two are for the same namespace.
pub fn parse_keyrings(written: &[String]) -> Result<Keyrings, Error> {
    let mut keyrings = Keyrings::new();
    for keyring in written {
        let (namespace, file) = match keyring.split_once('=') {
            Some((namespace, file)) if !namespace.contains('/') => (Some(namespace), file),
            _ => (None, keyring.as_str()),
        };
        if keyrings.insert(namespace.map(str::to_owned), file.into()).is_some() {
            let which = namespace.map_or("all namespaces".into(), |it| format!("namespace `{it}`"));
            return Err(Error::settings(format!("there are two keyrings for {which}")));
        }
    }
    Ok(keyrings)
}

/// Reads a period such as `30d`. `forever` is [`Duration::MAX`].
///
/// # Errors
/// If it is no period, or is shorter than a second.
pub fn parse_period(text: &str) -> Result<Duration, Error> {
    let text = text.trim().to_ascii_lowercase();
    let parse = || {
        let span: jiff::Span = text.parse().ok()?;
        span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
    };
    match parse() {
        _ if text == "forever" => Ok(Duration::MAX),
        // Whoever writes `6m` for six months would lose all but the last six minutes.
        Some(period) if period >= Duration::from_secs(1) && !text.ends_with('m') => Ok(period),
        _ => Err(Error::settings(
            "expected `forever`, or weeks, days, hours, minutes or seconds, as in 30d, 12h or 90min",
        )),
    }
}

/// A form of output. A command that does not offer it prints its usual one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Format {
    Table,
    Json,
    Csv,
    ExactCsv,
    Sql,
    Proto,
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(text: &str) -> Result<Format, Error> {
        match text.to_ascii_lowercase().as_str() {
            "table" | "text" => Ok(Format::Table),
            "json" => Ok(Format::Json),
            "csv" => Ok(Format::Csv),
            "exact-csv" => Ok(Format::ExactCsv),
            "sql" => Ok(Format::Sql),
            "proto" | "protobuf" => Ok(Format::Proto),
            _ => Err(Error::settings("`format` must be table, json, csv, exact-csv, sql or proto")),
        }
    }
}
