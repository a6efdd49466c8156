//! Bounds what all requests hold together: their bodies, what those unpack to, and unsent replies.
//!
//! A request waits first for room for its body, then for a share of the process's budget, and never
//! for either while it holds a share. So requests cannot deadlock, and none is refused for load.

use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::StatusCode;
use hyper::body::{Body, Incoming};
use rowcast_payload::Reservation;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::refusal::Refusal;

/// A request that stays within this waits for nothing. The number of connections bounds the sum.
pub(crate) const UNRESERVED_BYTES: usize = 64 << 10;
const BODIES_BYTES: usize = 64 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a client may take to read a reply while other requests wait for its share.
const REPLY_GRACE: Duration = Duration::from_secs(10);
const REPLY_CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// The room for request bodies.
pub(crate) struct Bodies(Semaphore);

/// A request's body, which takes up its room until it is dropped.
pub(crate) struct Received<'a> {
    pub(crate) bytes: Bytes,
    _room: Option<SemaphorePermit<'a>>,
}

impl Bodies {
    pub(crate) fn new() -> Bodies {
        Bodies(Semaphore::new(BODIES_BYTES))
    }

    pub(crate) async fn read(
        &self,
        body: &mut Incoming,
        limit: usize,
    ) -> Result<Received<'_>, Refusal> {
        let too_large = || {
            Refusal::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("the body is larger than {limit} bytes"),
            )
        };
        let length = body.size_hint().exact();
        if length.is_some_and(|length| length > limit as u64) {
            return Err(too_large());
        }
        let (mut bytes, mut room) = (Vec::new(), None);
        let mut deadline = tokio::time::Instant::now() + BODY_TIMEOUT;
        while let Some(data) = next_data(body, deadline).await? {
            let received = bytes.len() + data.len();
            if received > limit {
                return Err(too_large());
            }
            if received > UNRESERVED_BYTES && room.is_none() {
                let wanted = length.map_or(limit, |length| length as usize).min(BODIES_BYTES);
                room = self.0.acquire_many(wanted as u32).await.ok();
                bytes.reserve_exact(wanted.saturating_sub(bytes.len()));
                // The wait was not the client's fault.
                deadline = tokio::time::Instant::now() + BODY_TIMEOUT;
            }
            bytes.extend_from_slice(&data);
        }
        Ok(Received { bytes: bytes.into(), _room: room })
    }
}

async fn next_data(
    body: &mut Incoming,
    deadline: tokio::time::Instant,
) -> Result<Option<Bytes>, Refusal> {
    match tokio::time::timeout_at(deadline, body.frame()).await {
        Ok(None) => Ok(None),
        Ok(Some(Ok(frame))) => Ok(Some(frame.into_data().unwrap_or_default())),
        Ok(Some(Err(_))) => Err(Refusal::new(StatusCode::BAD_REQUEST, "the body was cut short")),
        Err(_) => {
            Err(Refusal::new(StatusCode::REQUEST_TIMEOUT, "the body took too long to arrive"))
        }
    }
}

/// A reply's body, which keeps its share of the budget until it has been sent.
struct Unsent {
    json: String,
    share: Option<Reservation>,
    since: Instant,
}

struct SharedUnsent(Arc<Unsent>);

impl AsRef<[u8]> for SharedUnsent {
    fn as_ref(&self) -> &[u8] {
        self.0.json.as_bytes()
    }
}

/// The reply that one connection is sending.
#[derive(Default)]
pub(crate) struct Outbox(Mutex<Weak<Unsent>>);

impl Outbox {
    /// The body for `json`, which holds on to `share` until it has been sent.
    pub(crate) fn send(&self, json: String, mut share: Option<Reservation>) -> Bytes {
        if let Some(share) = &mut share {
            share.shrink_to(json.len());
        }
        let unsent = Arc::new(Unsent { json, share, since: Instant::now() });
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Arc::downgrade(&unsent);
        Bytes::from_owner(SharedUnsent(unsent))
    }

    /// Returns when the client has kept others waiting for too long, and is to be disconnected.
    pub(crate) async fn overdue(&self) {
        while !self.is_overdue() {
            tokio::time::sleep(REPLY_CHECK_INTERVAL).await;
        }
    }

    fn is_overdue(&self) -> bool {
        let unsent = self.0.lock().unwrap_or_else(PoisonError::into_inner).upgrade();
        unsent.is_some_and(|unsent| {
            unsent.since.elapsed() > REPLY_GRACE
                && unsent.share.as_ref().is_some_and(Reservation::is_contended)
        })
    }
}
