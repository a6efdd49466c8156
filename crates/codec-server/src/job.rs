//! The work of one request, and where it runs once there is memory for it.
//!
//! A request waits first for its body's budget, then for a reservation of the process's, and never
//! for either while it has a reservation. So requests cannot deadlock, and none is refused for load.

use std::collections::BTreeSet;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, mpsc};

use axum::body::Bytes;
use axum::http::StatusCode;
use rowcast_payload::{Codec, Codecs, ErrorKind, MessageTypes, Payloads, Renderer, Reservation};
use rowcast_serve::{Refusal, UNRESERVED_BYTES};
use tokio::sync::oneshot;

use crate::route::Operation;

const MAX_AUDITED_KEYS: usize = 16;

pub(crate) struct Job {
    pub(crate) operation: Operation,
    pub(crate) codecs: Arc<Codecs>,
    pub(crate) types: MessageTypes,
    pub(crate) body: Bytes,
}

/// What the log says of a job, even if it fails.
#[derive(Default)]
pub(crate) struct Seen {
    pub(crate) payloads: usize,
    pub(crate) keys: BTreeSet<String>,
}

pub(crate) struct Outcome {
    pub(crate) json: Result<String, Refusal>,
    pub(crate) seen: Seen,
    /// The part of the process's budget that `json` takes up.
    pub(crate) reservation: Option<Reservation>,
}

impl Job {
    /// `None` if it needs more than `limit` bytes, and may ask for more.
    fn run_within(&self, limit: usize, reservation: Option<Reservation>) -> Option<Outcome> {
        let mut seen = Seen::default();
        let json = match self.transform(limit, &mut seen) {
            Ok(list) => Ok(list.to_json()),
            Err(error) if error.kind() != ErrorKind::TooLarge => {
                Err(Refusal::new(StatusCode::BAD_REQUEST, error))
            }
            Err(_) if limit < Reservation::LARGE_BYTES => return None,
            Err(error) => Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, error)),
        };
        Some(Outcome { json, seen, reservation })
    }

    fn transform(&self, limit: usize, seen: &mut Seen) -> Result<Payloads, rowcast_payload::Error> {
        let codecs = (*self.codecs).clone().max_bytes(limit);
        let list = Payloads::from_json(&self.body)?;
        seen.payloads = list.payloads.len();
        let mut note_keys = |list: &Payloads| {
            for key in list.payloads.iter().filter_map(|payload| codecs.outer_layer(payload)?.key) {
                if seen.keys.len() < MAX_AUDITED_KEYS {
                    seen.keys.insert(key);
                }
            }
        };
        if self.operation == Operation::Encode {
            return codecs.encode_all(list).inspect(note_keys);
        }
        note_keys(&list);
        match self.operation {
            Operation::Display => Renderer::new(codecs).types(self.types.clone()).for_display(list),
            _ => codecs.decode_all(list),
        }
    }
}

/// Runs each job within higher and higher limits, as its size shows only by unpacking.
pub(crate) struct Runner {
    /// Large jobs run one at a time, and all on one thread. An allocator reuses what that thread has
    /// freed, where it would keep as much again for each other thread.
    large: mpsc::Sender<Box<dyn FnOnce() + Send>>,
}

impl Runner {
    pub(crate) fn new() -> std::io::Result<Runner> {
        let (large, queue) = mpsc::channel::<Box<dyn FnOnce() + Send>>();
        let serve = move || {
            for work in queue {
                // A panic then fails one request, as it does on the runtime's threads.
                let _ = panic::catch_unwind(AssertUnwindSafe(work));
            }
        };
        std::thread::Builder::new().spawn(serve)?;
        Ok(Runner { large })
    }

    pub(crate) async fn run(&self, job: Job) -> Result<Outcome, Refusal> {
        if job.body.len() <= UNRESERVED_BYTES
            && let Some(outcome) = job.run_within(UNRESERVED_BYTES, None)
        {
            return Ok(outcome);
        }
        if job.body.len() <= Reservation::ORDINARY_BYTES {
            let reservation = Reservation::acquire(Reservation::ORDINARY_BYTES).await;
            let work = || job.run_within(Reservation::ORDINARY_BYTES, Some(reservation));
            if let Some(outcome) = tokio::task::block_in_place(work) {
                return Ok(outcome);
            }
        }
        let reservation = Reservation::acquire(Reservation::LARGE_BYTES).await;
        let (done, outcome) = oneshot::channel();
        let work = move || job.run_within(Reservation::LARGE_BYTES, Some(reservation));
        let _ = self.large.send(Box::new(move || drop(done.send(work()))));
        let failed =
            || Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, "the request could not be run");
        outcome.await.ok().flatten().ok_or_else(failed)
    }
}
