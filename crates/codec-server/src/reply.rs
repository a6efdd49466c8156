//! Replies: their headers, and the memory that they keep until they are sent.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes};
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use rowcast_payload::Reservation;
use rowcast_serve::Connection;

/// How long a client may take to read a reply while other requests wait for its reservation.
const READ_GRACE: Duration = Duration::from_secs(10);

/// A reply's body, which keeps its part of the process's budget until it has been sent.
struct Unsent {
    json: String,
    reservation: Arc<Reservation>,
}

impl AsRef<[u8]> for Unsent {
    fn as_ref(&self) -> &[u8] {
        self.json.as_bytes()
    }
}

pub(crate) fn json(json: String, reservation: Option<Reservation>, to: &Connection) -> Response {
    let bytes = match reservation {
        None => Bytes::from(json),
        Some(mut reservation) => {
            reservation.shrink_to(json.len());
            let unsent = Unsent { json, reservation: Arc::new(reservation) };
            let (kept, since) = (Arc::downgrade(&unsent.reservation), Instant::now());
            to.close_when(move || {
                since.elapsed() > READ_GRACE && kept.upgrade().is_some_and(|it| it.is_contended())
            });
            Bytes::from_owner(unsent)
        }
    };
    let content_type = [(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))];
    (content_type, Body::from(bytes)).into_response()
}

pub(crate) fn preflight() -> Response {
    let allowed = "content-type, x-namespace, authorization, authorization-extras";
    let headers = [
        ("access-control-allow-methods", "POST, OPTIONS"),
        ("access-control-allow-headers", allowed),
        ("access-control-allow-private-network", "true"),
        ("access-control-max-age", "600"),
    ];
    (headers, "").into_response()
}

/// Refusals get these too, or a page could not tell one from a server that is down.
pub(crate) fn add_common_headers(reply: &mut Response, origin: Option<HeaderValue>) {
    let is_unauthenticated = reply.status() == StatusCode::UNAUTHORIZED;
    let headers = reply.headers_mut();
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(header::VARY, HeaderValue::from_static("Origin"));
    if is_unauthenticated {
        headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    if let Some(origin) = origin {
        headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        headers.insert(header::ACCESS_CONTROL_ALLOW_CREDENTIALS, HeaderValue::from_static("true"));
    }
}
