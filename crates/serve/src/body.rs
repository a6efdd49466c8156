//! Reading request bodies within limits of size, time and shared memory.

use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::http::StatusCode;
use http_body_util::BodyExt;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout, timeout_at};

use crate::Refusal;

/// A request of this size waits for no budget. The number of connections bounds the sum.
pub const UNRESERVED_BYTES: usize = 64 << 10;
const BUDGET_BYTES: usize = 64 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
const DISCARD_TIMEOUT: Duration = Duration::from_secs(2);

/// The memory that all large bodies share. A request waits for its part, and is not refused.
pub struct BodyBudget(Semaphore);

/// A request's body, which keeps its part of the budget until it is dropped.
pub struct Received<'a> {
    /// The whole body.
    pub bytes: Bytes,
    _permit: Option<SemaphorePermit<'a>>,
}

impl Default for BodyBudget {
    fn default() -> BodyBudget {
        BodyBudget(Semaphore::new(BUDGET_BYTES))
    }
}

impl BodyBudget {
    /// Reads all of `body`.
    ///
    /// # Errors
    /// If it is larger than `limit`, is cut short, or takes longer than 30 seconds.
    pub async fn read(&self, body: &mut Body, limit: usize) -> Result<Received<'_>, Refusal> {
        let too_large = || {
            let message = format!("the body is larger than {limit} bytes");
            Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, message)
        };
        let late =
            |_| Refusal::new(StatusCode::REQUEST_TIMEOUT, "the body took too long to arrive");
        let cut = |_| Refusal::new(StatusCode::BAD_REQUEST, "the body was cut short");
        let expected = body.size_hint().exact().unwrap_or(limit as u64);
        if expected > limit as u64 {
            return Err(too_large());
        }
        let (mut bytes, mut permit) = (Vec::new(), None);
        let mut deadline = Instant::now() + BODY_TIMEOUT;
        while let Some(frame) = timeout_at(deadline, body.frame()).await.map_err(late)? {
            let data = frame.map_err(cut)?.into_data().unwrap_or_default();
            let received = bytes.len() + data.len();
            if received > limit {
                return Err(too_large());
            }
            if received > UNRESERVED_BYTES && permit.is_none() {
                let wanted = BUDGET_BYTES.min(expected as usize);
                permit = self.0.acquire_many(wanted as u32).await.ok();
                bytes.reserve_exact(wanted.saturating_sub(bytes.len()));
                // The wait was not the client's fault.
                deadline = Instant::now() + BODY_TIMEOUT;
            }
            bytes.extend_from_slice(&data);
        }
        Ok(Received { bytes: bytes.into(), _permit: permit })
    }
}

/// Reads on in a refused body for a moment. If the connection closed at once, a client that is
/// still sending would see a reset and not the refusal.
pub fn discard(mut body: Body) {
    let read = async move { while let Some(Ok(_)) = body.frame().await {} };
    tokio::spawn(timeout(DISCARD_TIMEOUT, read));
}
