//! The SDK's `ABCIListenerService`. Its requests are stored as they come, so gRPC is only framing here.

use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Body, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use hyper::{Request, Response};
use tonic::Status;

use super::writer::SpoolWriter;
use crate::messages::{self, ListenCommitRequest};

const FINALIZE: &str = "/cosmos.store.streaming.abci.ABCIListenerService/ListenFinalizeBlock";
const COMMIT: &str = "/cosmos.store.streaming.abci.ABCIListenerService/ListenCommit";
const SHUTDOWN: &str = "/plugin.GRPCController/Shutdown";
const HEALTH: &str = "/grpc.health.v1.Health/Check";
/// A `HealthCheckResponse` with the status `SERVING`.
const SERVING: &[u8] = &[0x08, 0x01];
/// The bytes before each message: a flag and a length.
const FRAME: usize = 5;
/// All that a node can send.
const MAX_REQUEST_BYTES: usize = i32::MAX as usize + FRAME;

pub(super) struct Service {
    pub(super) writer: Mutex<SpoolWriter>,
    /// Whether the node has asked the plugin to end.
    pub(super) is_dismissed: AtomicBool,
    pub(super) has_warned: AtomicBool,
}

impl Service {
    pub(super) async fn answer(
        &self,
        request: Request<Incoming>,
    ) -> Response<impl Body<Data = Bytes, Error = Infallible> + use<>> {
        let frame =
            |message: &[u8]| [&[0][..], &(message.len() as u32).to_be_bytes(), message].concat();
        let (message, status) = match self.call(request).await {
            Ok(message) => (frame(message), Status::ok("")),
            Err(status) => (Vec::new(), status),
        };
        let mut trailers = HeaderMap::new();
        let _ = status.add_header(&mut trailers);
        let body = Full::from(message).with_trailers(std::future::ready(Some(Ok(trailers))));
        let mut response = Response::new(body);
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
        response
    }

    async fn call(&self, request: Request<Incoming>) -> Result<&'static [u8], Status> {
        let method = request.uri().path().to_owned();
        if ![FINALIZE, COMMIT, SHUTDOWN, HEALTH].contains(&&*method) {
            return Err(Status::unimplemented(""));
        }
        let body = Limited::new(request.into_body(), MAX_REQUEST_BYTES).collect().await;
        let body = body.map_err(|error| Status::aborted(error.to_string()))?.to_bytes();
        let message = match body.first_chunk::<FRAME>() {
            Some([0, length @ ..])
                if u32::from_be_bytes(*length) as usize == body.len() - FRAME =>
            {
                body.slice(FRAME..)
            }
            _ => return Err(Status::invalid_argument("expected one uncompressed message")),
        };
        // The node makes one call at a time, so waiting for the disk here holds nothing else up.
        let mut writer = self.writer.lock().unwrap_or_else(PoisonError::into_inner);
        let folder = writer.folder.display().to_string();
        match &*method {
            FINALIZE => writer.finalize(message).map_err(|error| {
                let problem = format!("cannot write the spool {folder}: {error}. The block is refused, so that it is not lost");
                tracing::error!("{problem}");
                Status::unavailable(problem)
            })?,
            COMMIT => {
                let ListenCommitRequest { block_height: height, change_set } = messages::read(&message);
                if change_set.is_empty() && !self.has_warned.swap(true, Ordering::Relaxed) {
                    let hint = "is `keys` empty? Set keys = [\"*\"] under [streaming.abci] in app.toml";
                    tracing::warn!("block {height} came with no changes: {hint}");
                }
                if let Err(error) = writer.commit(height, message) {
                    tracing::error!("cannot write block {height} to the spool {folder}: {error}. It is kept in memory for now");
                }
            }
            SHUTDOWN => self.is_dismissed.store(true, Ordering::Relaxed),
            _ => return Ok(SERVING),
        }
        Ok(&[])
    }
}
