//! Blocking calls of Temporal's services, with back-off.
//!
//! Replies stay bytes: generated types would drop the fields that a newer server adds.

use std::error::Error as _;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use bytes::{Buf, BufMut, Bytes};
use tokio::runtime::Runtime;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::metadata::{MetadataKey, MetadataMap};
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity};
use tonic::{Code, Request, Status};

use super::Connection;
use crate::{Error, ErrorKind};

const WORKFLOW_SERVICE: &str = "temporal.api.workflowservice.v1.WorkflowService";
const OPERATOR_SERVICE: &str = "temporal.api.operatorservice.v1.OperatorService";

/// Temporal Cloud routes calls by it.
const NAMESPACE_HEADER: &str = "temporal-namespace";

/// As in Temporal's Go SDK.
const MAX_REPLY_BYTES: usize = 128 << 20;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const CALL_TIMEOUT: Duration = Duration::from_secs(60);

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// How long one call is tried again: under a rate limit, through an outage, and after an error
/// that is the server's own or comes before it ever answered.
const PATIENCE_WHEN_LIMITED: Duration = Duration::from_secs(600);
const PATIENCE_WHEN_DOWN: Duration = Duration::from_secs(60);
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("{0}")]
    NotFound(String),
    /// The server will not give this one thing.
    #[error("{0}")]
    Denied(String),
    /// The server failed or ran out of time at this one thing, and may do better later.
    #[error("{0}")]
    Transient(String),
    /// Nothing else is likely to work either.
    #[error("{0}")]
    Fatal(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure::Fatal(error)
    }
}

/// Clones share the connection.
#[derive(Clone)]
pub(super) struct Client {
    channel: Channel,
    metadata: MetadataMap,
    name: String,
    has_answered: Arc<AtomicBool>,
    pub(super) stop: Arc<AtomicBool>,
    runtime: Arc<Runtime>,
}

/// The innermost cause is the one that says something.
fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

impl Client {
    pub(super) fn new(connection: &Connection) -> Result<Client, Error> {
        let wrong = |error: &dyn std::error::Error| {
            Error::settings(format!("cannot use {connection}: {}", root_cause(error)))
        };
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = runtime.map_err(|error| wrong(&error))?;
        let scheme = if connection.uses_tls() { "https" } else { "http" };
        let mut endpoint = Endpoint::from_shared(format!("{scheme}://{}", connection.address))
            .map_err(|error| wrong(&error))?
            .connect_timeout(CONNECT_TIMEOUT)
            .http2_keep_alive_interval(Duration::from_secs(30))
            .keep_alive_timeout(Duration::from_secs(15));
        if connection.uses_tls() {
            endpoint = endpoint.tls_config(tls(connection)?).map_err(|error| wrong(&error))?;
        }

        let authorization = connection
            .api_key
            .as_ref()
            .map(|key| ("authorization".to_owned(), format!("Bearer {key}")));
        let mut metadata = MetadataMap::new();
        for (name, value) in authorization.iter().chain(&connection.metadata) {
            let (key, value) = MetadataKey::from_bytes(name.as_bytes())
                .ok()
                .zip(value.parse().ok())
                .ok_or_else(|| {
                    Error::settings(format!("what was given for `{name}` cannot be a gRPC header"))
                })?;
            metadata.insert::<MetadataKey<tonic::metadata::Ascii>>(key, value);
        }
        let channel = runtime.block_on(async { endpoint.connect_lazy() });
        let client = Client {
            channel,
            metadata,
            name: String::new(),
            has_answered: Arc::default(),
            stop: Arc::default(),
            runtime: Arc::new(runtime),
        };
        Ok(client.for_namespace(connection))
    }

    /// A client of the namespace of `connection`, which must be on the same server.
    pub(super) fn for_namespace(&self, connection: &Connection) -> Client {
        let mut client = Client { name: connection.to_string(), ..self.clone() };
        if connection.metadata.iter().all(|(name, _)| name != NAMESPACE_HEADER) {
            match connection.namespace.parse().ok().filter(|_| connection.namespace.is_ascii()) {
                Some(name) => client.metadata.insert(NAMESPACE_HEADER, name),
                None => client.metadata.remove(NAMESPACE_HEADER),
            };
        }
        client
    }

    pub(super) fn call(
        &self,
        method: &str,
        request: &impl prost::Message,
    ) -> Result<Bytes, Failure> {
        let answer = self.exchange(&format!("/{WORKFLOW_SERVICE}/{method}"), request, &[])?;
        answer.map_err(|status| Failure::Denied(status.message().to_owned()))
    }

    /// Nothing if the server calls the request invalid, as an older one may.
    pub(super) fn call_if_valid(
        &self,
        method: &str,
        request: &impl prost::Message,
    ) -> Result<Option<Bytes>, Failure> {
        let path = format!("/{WORKFLOW_SERVICE}/{method}");
        Ok(self.exchange(&path, request, &[Code::InvalidArgument])?.ok())
    }

    /// Many servers and roles are without the operator service, so its refusals are answers.
    pub(super) fn call_operator(
        &self,
        method: &str,
        request: &impl prost::Message,
    ) -> Result<Result<Bytes, Status>, Failure> {
        let refusals =
            [Code::Unimplemented, Code::NotFound, Code::PermissionDenied, Code::Unauthenticated];
        self.exchange(&format!("/{OPERATOR_SERVICE}/{method}"), request, &refusals)
    }

    /// A status with one of the codes in `answers` is returned as it is.
    fn exchange(
        &self,
        path: &str,
        request: &impl prost::Message,
        answers: &[Code],
    ) -> Result<Result<Bytes, Status>, Failure> {
        let (request, started, mut pause) =
            (Bytes::from(request.encode_to_vec()), Instant::now(), FIRST_PAUSE);
        loop {
            let status = match self.runtime.block_on(self.attempt(path, request.clone()))? {
                Ok(reply) => {
                    self.has_answered.store(true, Ordering::Relaxed);
                    return Ok(Ok(reply));
                }
                Err(status) if answers.contains(&status.code()) => return Ok(Err(status)),
                Err(status) => status,
            };
            let said = status.source().map_or_else(|| status.message().to_owned(), root_cause);
            let fatal = |kind: ErrorKind, what: &str| {
                Failure::Fatal(Error::new(kind, format!("{} {what}: {said}", self.name)))
            };
            let (patience, failure) = match status.code() {
                Code::NotFound => return Err(Failure::NotFound(said)),
                Code::Unauthenticated => {
                    return Err(fatal(ErrorKind::Refused, "refuses the credentials"));
                }
                Code::ResourceExhausted
                    if status.source().is_none() && !said.contains("larger than max") =>
                {
                    (
                        PATIENCE_WHEN_LIMITED,
                        fatal(ErrorKind::Unavailable, "stays over its rate limit"),
                    )
                }
                code if status.source().is_some()
                    || matches!(code, Code::Unavailable | Code::Cancelled) =>
                {
                    let has_answered = self.has_answered.load(Ordering::Relaxed);
                    (
                        if has_answered { PATIENCE_WHEN_DOWN } else { PATIENCE },
                        fatal(ErrorKind::Unavailable, "cannot be reached"),
                    )
                }
                Code::DeadlineExceeded | Code::Aborted | Code::Internal | Code::Unknown => {
                    (PATIENCE, Failure::Transient(said))
                }
                _ => return Err(Failure::Denied(said)),
            };
            if started.elapsed() >= patience {
                return Err(failure);
            }
            // Random, so that the calls which were refused together do not come back together.
            let share = 0.5 + (RandomState::new().hash_one(()) % 1000) as f64 / 2000.0;
            self.runtime.block_on(
                self.unless_stopped(async { tokio::time::sleep(pause.mul_f64(share)).await }),
            )?;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    async fn attempt(&self, path: &str, message: Bytes) -> Result<Result<Bytes, Status>, Error> {
        let path = path.parse().map_err(Error::settings)?;
        let mut request = Request::new(message);
        request.metadata_mut().clone_from(&self.metadata);
        request.set_timeout(CALL_TIMEOUT);
        let mut grpc = tonic::client::Grpc::new(self.channel.clone())
            .max_decoding_message_size(MAX_REPLY_BYTES);
        self.unless_stopped(async {
            grpc.ready().await.map_err(|error| Status::from_error(error.into()))?;
            Ok(grpc.unary(request, path, Unparsed).await?.into_inner())
        })
        .await
    }

    async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Result<T, Error> {
        let mut work = std::pin::pin!(work);
        while !self.stop.load(Ordering::Relaxed) {
            if let Ok(result) = tokio::time::timeout(Duration::from_millis(100), &mut work).await {
                return Ok(result);
            }
        }
        Err(rowcast_engine::Stopped.into())
    }
}

fn tls(connection: &Connection) -> Result<ClientTlsConfig, Error> {
    let config = match &connection.ca_certificate {
        Some(authority) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(authority)),
        None => ClientTlsConfig::new().with_native_roots(),
    };
    let config = connection
        .server_name
        .iter()
        .fold(config, ClientTlsConfig::domain_name)
        .timeout(CONNECT_TIMEOUT);
    match (&connection.client_certificate, &connection.client_key) {
        (Some(certificate), Some(key)) => Ok(config.identity(Identity::from_pem(certificate, key))),
        (None, None) => Ok(config),
        _ => Err(Error::settings("a client certificate and its key go together")),
    }
}

struct Unparsed;

impl Codec for Unparsed {
    type Encode = Bytes;
    type Decode = Bytes;
    type Encoder = Unparsed;
    type Decoder = Unparsed;

    fn encoder(&mut self) -> Unparsed {
        Unparsed
    }

    fn decoder(&mut self) -> Unparsed {
        Unparsed
    }
}

impl Encoder for Unparsed {
    type Item = Bytes;
    type Error = Status;

    fn encode(&mut self, message: Bytes, out: &mut EncodeBuf<'_>) -> Result<(), Status> {
        out.put(message);
        Ok(())
    }
}

impl Decoder for Unparsed {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, message: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(message.copy_to_bytes(message.remaining())))
    }
}
