//! A follower's Prometheus metrics and health, and the server for them.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use hyper::server::conn::http1;
use hyper::{Response, StatusCode, header};
use hyper_util::rt::{TokioIo, TokioTimer};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use rowcast_engine::Event;

use crate::Error;

const METRICS_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type ByStream = Family<[(&'static str, String); 1], Gauge>;

#[derive(Default)]
pub(crate) struct Monitor {
    rows: Counter,
    errors: Counter,
    committed_at: Gauge,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    heights: BTreeMap<String, u64>,
    tips: BTreeMap<String, u64>,
    is_failing: bool,
}

impl Monitor {
    /// With an address, it serves from a thread of its own.
    pub(crate) fn start(address: Option<&str>) -> Result<Arc<Monitor>, Error> {
        let monitor = Arc::new(Monitor::default());
        let Some(address) = address.map(str::trim) else { return Ok(monitor) };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let address = rowcast_serve::listen_address(address).map_err(Error::settings)?;
        let listener = runtime
            .block_on(tokio::net::TcpListener::bind(&address))
            .map_err(Error::within(format!("cannot listen on {address}")))?;
        let address = listener.local_addr()?;
        tracing::info!("Serving /metrics and /health at http://{address}");
        let served = Arc::clone(&monitor);
        std::thread::spawn(move || runtime.block_on(served.serve(listener)));
        Ok(monitor)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn observe(&self, stream: &str, event: Event<'_>) {
        match event {
            Event::Wrote(rows) => drop(self.rows.inc_by(rows)),
            Event::Committed(checkpoint) => {
                self.committed_at.set(
                    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs().cast_signed(),
                );
                self.state()
                    .heights
                    .extend(checkpoint.height.map(|height| (stream.to_owned(), height)));
                self.set_failing(false);
            }
            Event::Tip(height) => drop(self.state().tips.insert(stream.to_owned(), height)),
            _ => {}
        }
    }

    pub(crate) fn set_failing(&self, is_failing: bool) {
        self.errors.inc_by(is_failing.into());
        self.state().is_failing = is_failing;
    }

    fn metrics(&self) -> String {
        let (heights, lags, state) = (ByStream::default(), ByStream::default(), self.state());
        for (stream, height) in &state.heights {
            heights.get_or_create(&[("stream", stream.clone())]).set(height.cast_signed());
        }
        for (stream, tip) in &state.tips {
            let lag = tip.saturating_sub(state.heights.get(stream).copied().unwrap_or_default());
            lags.get_or_create(&[("stream", stream.clone())]).set(lag.cast_signed());
        }
        let (mut registry, mut text) = (Registry::with_prefix("rowcast"), String::new());
        registry.register("height", "The height that the tables are at", heights);
        registry.register(
            "lag_blocks",
            "The blocks that the source had beyond that when it was last looked at",
            lags,
        );
        registry.register(
            "last_commit_timestamp_seconds",
            "The time of the last commit",
            self.committed_at.clone(),
        );
        registry.register("rows", "Rows inserted, changed or deleted", self.rows.clone());
        registry.register(
            "errors",
            "Failures that were followed by another try",
            self.errors.clone(),
        );
        let _ = prometheus_client::encoding::text::encode(&mut text, &registry);
        text
    }

    /// What failed is in the log, and is not for whoever can reach the port.
    fn answer(&self, path: &str) -> Response<String> {
        let (status, content_type, body) = match path {
            "/metrics" => (StatusCode::OK, METRICS_TYPE, self.metrics()),
            "/health" | "/healthz" if self.state().is_failing => {
                (StatusCode::SERVICE_UNAVAILABLE, "text/plain", "failing\n".into())
            }
            "/health" | "/healthz" => (StatusCode::OK, "text/plain", "ok\n".into()),
            _ => (StatusCode::NOT_FOUND, "text/plain", "there are /metrics and /health\n".into()),
        };
        let mut response = Response::new(body);
        *response.status_mut() = status;
        response
            .headers_mut()
            .insert(header::CONTENT_TYPE, header::HeaderValue::from_static(content_type));
        response
    }

    async fn serve(self: Arc<Self>, listener: tokio::net::TcpListener) {
        loop {
            let Ok((socket, _)) = listener.accept().await else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let monitor = Arc::clone(&self);
            let answer = hyper::service::service_fn(move |request: hyper::Request<_>| {
                std::future::ready(Ok::<_, Infallible>(monitor.answer(request.uri().path())))
            });
            tokio::spawn(
                http1::Builder::new()
                    .timer(TokioTimer::new())
                    .serve_connection(TokioIo::new(socket), answer),
            );
        }
    }
}
