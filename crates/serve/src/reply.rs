//! Replies that the servers have in common.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use prometheus_client::registry::Registry;

/// A request that is not served.
#[derive(Debug)]
pub struct Refusal {
    /// The reply's status.
    pub status: StatusCode,
    /// The reason, for the client and the log.
    pub message: String,
}

impl Refusal {
    /// A refusal with this status and reason.
    pub fn new(status: StatusCode, message: impl ToString) -> Refusal {
        Refusal { status, message: message.to_string() }
    }

    /// A 401: the caller is not known.
    pub fn unauthenticated(message: impl ToString) -> Refusal {
        Refusal::new(StatusCode::UNAUTHORIZED, message)
    }

    /// A 403: the caller may not do this.
    pub fn forbidden(message: impl ToString) -> Refusal {
        Refusal::new(StatusCode::FORBIDDEN, message)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.status, self.message).into_response()
    }
}

/// The reply to Prometheus.
pub fn metrics(registry: &Registry) -> Response {
    const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    let mut text = String::new();
    let _ = prometheus_client::encoding::text::encode(&mut text, registry);
    ([(header::CONTENT_TYPE, OPEN_METRICS)], text).into_response()
}
