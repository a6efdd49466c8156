//! One POST to one address.

use std::io::{self, Read};
use std::time::Duration;

use flate2::read::MultiGzDecoder;
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use ureq::http::header;

use super::address::Address;
use super::budget::Lease;
use super::fault::{Cause, Fault};

const MAX_REPLY_BYTES: usize = 256 << 20;
const LARGE_REPLY_BYTES: usize = 31 << 20;
const CHUNK_BYTES: u64 = 256 << 10;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a server may send nothing.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct Client {
    pub(super) address: Address,
    agent: ureq::Agent,
}

pub(super) struct Reply {
    pub(super) status: u16,
    pub(super) retry_after: Option<Duration>,
    pub(super) body: Vec<u8>,
}

/// What one request may take.
pub(super) struct Limits<'a> {
    pub(super) time: Duration,
    /// It grows with the body.
    pub(super) memory: &'a mut Lease,
    /// Whether to read on when the budget is spent.
    pub(super) may_overdraw: bool,
}

impl Client {
    pub(super) fn new(address: Address, connections: usize) -> Client {
        // On loopback, compressing takes longer than sending.
        let encoding = if rowcast_http::is_loopback(&address.uri) { "identity" } else { "gzip" };
        let config = rowcast_http::config(&address.uri)
            .user_agent(concat!("rowcast/", env!("CARGO_PKG_VERSION")))
            .accept_encoding(encoding)
            .max_idle_connections(connections)
            .max_idle_connections_per_host(connections)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_per_read(Some(SILENCE_TIMEOUT));
        Client { agent: config.build().new_agent(), address }
    }

    /// With `reconnects` it uses no connection that was kept alive.
    pub(super) fn post(
        &self,
        json: &str,
        reconnects: bool,
        limits: Limits<'_>,
    ) -> Result<Reply, Fault> {
        let request = self.agent.post(&self.address.uri).content_type("application/json");
        let config = request.config().timeout_global(Some(limits.time));
        let mut request =
            if reconnects { config.max_idle_age(Duration::ZERO) } else { config }.build();
        for (name, value) in &self.address.headers {
            request = request.header(name, value);
        }
        let (head, body) = request.send(json).map_err(unanswered)?.into_parts();
        let text = |name| head.headers.get(name).and_then(|value| value.to_str().ok());
        let (status, retry_after) =
            (head.status.as_u16(), text(header::RETRY_AFTER).and_then(delay));
        // Only these may come with a JSON-RPC response.
        let body = if !matches!(status, 200 | 400 | 500) {
            return Err(Fault::of_status(status, retry_after));
        } else if text(header::CONTENT_ENCODING).is_some_and(|it| it.eq_ignore_ascii_case("gzip")) {
            read(MultiGzDecoder::new(body.into_reader()), limits)?
        } else {
            read(body.into_reader(), limits)?
        };
        Ok(Reply { status, retry_after, body })
    }
}

fn read(mut reader: impl Read, limits: Limits<'_>) -> Result<Vec<u8>, Fault> {
    let mut body = Vec::new();
    loop {
        let bytes = reader.by_ref().take(CHUNK_BYTES).read_to_end(&mut body).map_err(cut_short)?;
        // Growing by doubling would leave each earlier copy in memory for a while. Unused pages cost nothing.
        if body.len() as u64 == CHUNK_BYTES * 4 {
            body.reserve(LARGE_REPLY_BYTES);
        }
        if bytes == 0 {
            return Ok(body);
        } else if !limits.memory.grow(bytes) && !limits.may_overdraw {
            return Err(Fault::new(Cause::OverBudget, "gives more than fits in memory"));
        } else if body.len() > MAX_REPLY_BYTES {
            return Err(Fault::invalid(format!("it is larger than {} MiB", MAX_REPLY_BYTES >> 20)));
        }
    }
}

fn cut_short(error: io::Error) -> Fault {
    match ureq::Error::from(error) {
        error @ ureq::Error::Timeout(_) => unanswered(error),
        _ => Fault::new(Cause::Outage, "gives a reply that is cut short"),
    }
}

/// Only errors whose text cannot hold the URL are quoted.
fn unanswered(error: ureq::Error) -> Fault {
    let problem = match error {
        ureq::Error::Io(error) => format!("cannot be reached: {error}"),
        ureq::Error::Rustls(error) => format!("cannot be reached: {error}"),
        ureq::Error::HostNotFound => "cannot be reached: the host is unknown".to_owned(),
        ureq::Error::ConnectProxyFailed(_) => "cannot be reached through the proxy".to_owned(),
        ureq::Error::Timeout(_) => "does not answer in time".to_owned(),
        ureq::Error::Protocol(_) => "does not answer in HTTP/1.1".to_owned(),
        _ => "cannot be reached".to_owned(),
    };
    Fault::new(Cause::Unreachable, problem)
}

/// Reads `Retry-After`, which is a number of seconds or a date.
fn delay(text: &str) -> Option<Duration> {
    if let Ok(seconds) = text.trim().parse() {
        return Some(Duration::from_secs(seconds));
    }
    let date = DateTimeParser::new().parse_timestamp(text).ok()?;
    date.duration_since(Timestamp::now()).try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_delay_is_seconds_or_a_date_to_come() {
        assert_eq!(delay(" 7"), Some(Duration::from_secs(7)));
        assert!(delay("Thu, 31 Dec 9998 23:59:59 GMT").is_some());
        assert_eq!((delay("Thu, 01 Jan 1970 00:00:00 GMT"), delay("-1")), (None, None));
    }
}
