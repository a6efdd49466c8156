//! The values of settings that are written as text, in a file and on a command line alike.

use std::str::FromStr;
use std::time::Duration;

use crate::Error;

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
