//! The line in the log and the metrics that each request leaves.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use serde::Serialize;

/// Who asked for what, and how it went. It never holds a value, a token or a secret key id.
#[derive(Default, Serialize)]
pub(crate) struct Audit {
    /// When it arrived, in RFC 3339.
    time: String,
    peer: Option<SocketAddr>,
    pub(crate) principal: Option<String>,
    pub(crate) operation: &'static str,
    pub(crate) namespace: Option<String>,
    pub(crate) payloads: usize,
    /// The keys of the payloads' outermost layers.
    pub(crate) keys: BTreeSet<String>,
    pub(crate) status: u16,
    /// Why it was refused. Temporal's CLI does not show replies, so users look here.
    pub(crate) error: Option<String>,
    pub(crate) microseconds: u128,
}

impl Audit {
    pub(crate) fn begin(peer: SocketAddr) -> Audit {
        let time = format!("{:.3}", jiff::Timestamp::now());
        Audit { time, peer: Some(peer), operation: "other", ..Audit::default() }
    }
}

type ByOperation<M, C = fn() -> M> = Family<[(&'static str, &'static str); 1], M, C>;

/// No label comes from a request, so no caller can make the series grow.
pub(crate) struct Auditor {
    requests: Family<[(&'static str, String); 2], Counter>,
    payloads: ByOperation<Counter>,
    seconds: ByOperation<Histogram>,
}

impl Auditor {
    pub(crate) fn new(registry: &mut Registry) -> Auditor {
        let (requests, payloads) = (Family::default(), Family::default());
        let seconds: ByOperation<Histogram> =
            Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.0001, 4.0, 9)));
        registry.register("requests", "Requests, by operation and status", requests.clone());
        registry.register("payloads", "Payloads in requests that succeeded", payloads.clone());
        let help = "Time from a request's head to its reply";
        registry.register("request_seconds", help, seconds.clone());
        Auditor { requests, payloads, seconds }
    }

    pub(crate) fn record(&self, audit: &Audit) {
        let operation = [("operation", audit.operation)];
        let outcome = [("operation", audit.operation.into()), ("status", audit.status.to_string())];
        self.requests.get_or_create(&outcome).inc();
        self.seconds.get_or_create(&operation).observe(audit.microseconds as f64 / 1e6);
        if audit.error.is_none() && audit.payloads > 0 {
            self.payloads.get_or_create(&operation).inc_by(audit.payloads as u64);
        }
        if let Ok(line) = serde_json::to_string(audit) {
            tracing::info!(target: "rowcast::request", "{line}");
        }
    }
}
