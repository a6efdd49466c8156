//! A follower's Prometheus metrics and health, and the server for them.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Router, routing::any};
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use rowcast_engine::Event;
use rowcast_serve::{Running, Server, listen_address};

use crate::Error;

const TEXT: [(header::HeaderName, &str); 1] = [(header::CONTENT_TYPE, "text/plain")];

/// Dropping it stops its server.
#[derive(Default)]
pub(crate) struct Monitor {
    status: Arc<Mutex<Status>>,
    _server: Option<Running>,
}

#[derive(Default)]
struct Status {
    heights: BTreeMap<String, u64>,
    tips: BTreeMap<String, u64>,
    committed_at: u64,
    rows: u64,
    errors: u64,
    is_failing: bool,
}

impl Monitor {
    /// With an address, it serves from a thread of its own.
    pub(crate) fn start(address: Option<&str>) -> Result<Monitor, Error> {
        let Some(address) = address else { return Ok(Monitor::default()) };
        let threads = tokio::runtime::Builder::new_current_thread();
        let server = Server::bind(listen_address(address.trim())?, threads)?;
        tracing::info!("Serving /metrics and /health at http://{}", server.address());
        let status = Arc::default();
        let router = Router::new()
            .route("/metrics", any(metrics))
            .route("/health", any(health))
            .route("/healthz", any(health))
            .fallback((StatusCode::NOT_FOUND, TEXT, "there are /metrics and /health\n"))
            .with_state(Arc::clone(&status));
        Ok(Monitor { status, _server: Some(server.spawn(router)?) })
    }

    pub(crate) fn observe(&self, stream: &str, event: Event<'_>) {
        let mut status = lock(&self.status);
        match event {
            Event::Wrote(rows) => status.rows += rows,
            Event::Committed(checkpoint) => {
                status.committed_at =
                    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
                status.heights.extend(checkpoint.height.map(|height| (stream.to_owned(), height)));
                status.is_failing = false;
            }
            Event::Tip(height) => _ = status.tips.insert(stream.to_owned(), height),
            _ => {}
        }
    }

    pub(crate) fn set_failing(&self, is_failing: bool) {
        let mut status = lock(&self.status);
        status.errors += u64::from(is_failing);
        status.is_failing = is_failing;
    }
}

fn lock(status: &Mutex<Status>) -> MutexGuard<'_, Status> {
    status.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The cause of a failure is in the log, and is not for whoever can reach the port.
async fn health(State(status): State<Arc<Mutex<Status>>>) -> impl IntoResponse {
    if lock(&status).is_failing {
        return (StatusCode::SERVICE_UNAVAILABLE, TEXT, "failing\n");
    }
    (StatusCode::OK, TEXT, "ok\n")
}

async fn metrics(State(status): State<Arc<Mutex<Status>>>) -> Response {
    type ByStream = Family<[(&'static str, String); 1], Gauge>;
    let status = lock(&status);
    let (heights, lags) = (ByStream::default(), ByStream::default());
    for (stream, height) in &status.heights {
        heights.get_or_create(&[("stream", stream.clone())]).set(height.cast_signed());
    }
    for (stream, tip) in &status.tips {
        let lag = tip.saturating_sub(status.heights.get(stream).copied().unwrap_or_default());
        lags.get_or_create(&[("stream", stream.clone())]).set(lag.cast_signed());
    }
    let mut registry = Registry::with_prefix("rowcast");
    registry.register("height", "The height that the tables are at", heights);
    let help = "The blocks that the source had beyond that when it was last looked at";
    registry.register("lag_blocks", help, lags);
    let time = ConstGauge::new(status.committed_at.cast_signed());
    registry.register("last_commit_timestamp_seconds", "The time of the last commit", time);
    registry.register("rows", "Rows inserted, changed or deleted", ConstCounter::new(status.rows));
    let errors = ConstCounter::new(status.errors);
    registry.register("errors", "Failures that were followed by another try", errors);
    rowcast_serve::metrics(&registry)
}
