use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::Event;

pub(crate) const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type ByOperation<M, C = fn() -> M> = Family<[(&'static str, &'static str); 1], M, C>;

/// No label comes from a request, so no caller can make the series grow.
pub(crate) struct Metrics {
    registry: Registry,
    requests: Family<[(&'static str, String); 2], Counter>,
    payloads: ByOperation<Counter>,
    seconds: ByOperation<Histogram>,
    reloads: Counter,
    reload_failures: Counter,
}

impl Metrics {
    pub(crate) fn new() -> Metrics {
        let mut metrics = Metrics {
            registry: Registry::with_prefix("rowcast_codec"),
            requests: Family::default(),
            payloads: Family::default(),
            seconds: Family::new_with_constructor(|| {
                Histogram::new(exponential_buckets(0.0001, 4.0, 9))
            }),
            reloads: Counter::default(),
            reload_failures: Counter::default(),
        };
        metrics.registry.register(
            "requests",
            "Requests, by operation and status",
            metrics.requests.clone(),
        );
        metrics.registry.register(
            "payloads",
            "Payloads in requests that succeeded",
            metrics.payloads.clone(),
        );
        metrics.registry.register(
            "request_seconds",
            "Time from a request's head to its reply",
            metrics.seconds.clone(),
        );
        metrics.registry.register(
            "reloads",
            "Files and key sets that were read again",
            metrics.reloads.clone(),
        );
        metrics.registry.register(
            "reload_failures",
            "Those that could not be",
            metrics.reload_failures.clone(),
        );
        metrics
    }

    pub(crate) fn count(&self, event: Event<'_>) {
        match event {
            Event::Request(audit) => {
                let operation = [("operation", audit.operation)];
                self.requests
                    .get_or_create(&[
                        ("operation", audit.operation.to_owned()),
                        ("status", audit.status.to_string()),
                    ])
                    .inc();
                self.seconds.get_or_create(&operation).observe(audit.microseconds as f64 / 1e6);
                if audit.error.is_none() && audit.payloads > 0 {
                    self.payloads.get_or_create(&operation).inc_by(audit.payloads as u64);
                }
            }
            Event::Reloaded(_) => drop(self.reloads.inc()),
            Event::ReloadFailed(_) => drop(self.reload_failures.inc()),
        }
    }

    pub(crate) fn text(&self) -> String {
        let mut text = String::new();
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}
