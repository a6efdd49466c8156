//! Blocking calls of Temporal's services, with back-off.

use std::error::Error as _;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use bytes::{Buf, BufMut, Bytes};
use prost::Message;
use rowcast_proto::DecodeError;
use tokio::runtime::Runtime;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::metadata::{AsciiMetadataKey, MetadataMap};
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity};
use tonic::{Code, Request, Status};

use crate::Connection;
use crate::ConnectionError::{self, Invalid};

const WORKFLOW_SERVICE: &str = "temporal.api.workflowservice.v1.WorkflowService";
const OPERATOR_SERVICE: &str = "temporal.api.operatorservice.v1.OperatorService";

/// Temporal Cloud routes calls by it.
const NAMESPACE_HEADER: &str = "temporal-namespace";

/// As in Temporal's Go SDK.
const MAX_REPLY_BYTES: usize = 128 << 20;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const CALL_TIMEOUT: Duration = Duration::from_secs(60);

const CANCEL_POLL_INTERVAL: Duration = Duration::from_millis(100);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// How long one call is retried: under a rate limit, through an outage, and after an error that is
/// the server's own or comes before it ever answered. A caller with no loop of its own, such as a
/// single pass or an audit, thus outlasts a server's restart.
const RETRY_THROTTLED: Duration = Duration::from_secs(600);
const RETRY_OUTAGE: Duration = Duration::from_secs(60);
const RETRY_BRIEFLY: Duration = Duration::from_secs(2);

/// Why a call failed, after any retries.
#[derive(Debug, thiserror::Error)]
pub enum CallError {
    /// The server has no such thing.
    #[error("{0}")]
    NotFound(String),
    /// The server will not give this one thing, or its reply cannot be read.
    #[error("{1}")]
    Denied(Code, String),
    /// The server failed or ran out of time at this one thing, and may do better later.
    #[error("{0}")]
    Transient(String),
    /// The server at this URL refuses the credentials, for this reason.
    #[error("{0} refuses the credentials: {1}")]
    Unauthenticated(String, String),
    /// The server cannot be reached, or stays over its rate limit.
    #[error("{0}")]
    Unavailable(String),
    /// [`Client::cancel`] was set.
    #[error("the call was cancelled")]
    Cancelled,
}

impl CallError {
    /// Whether other calls are likely to fail too.
    pub fn is_fatal(&self) -> bool {
        !matches!(self, CallError::NotFound(_) | CallError::Denied(..) | CallError::Transient(_))
    }
}

impl From<DecodeError> for CallError {
    fn from(error: DecodeError) -> CallError {
        CallError::Denied(Code::DataLoss, format!("the server's reply cannot be read: {error}"))
    }
}

/// A blocking client of one namespace. Clones share the connection.
#[derive(Clone)]
pub struct Client {
    /// Once this is set, a call that is under way or waiting ends with [`CallError::Cancelled`].
    pub cancel: Arc<AtomicBool>,
    connection: Connection,
    channel: Channel,
    metadata: MetadataMap,
    has_answered: Arc<AtomicBool>,
    runtime: Arc<Runtime>,
}

/// The outer errors of the transport say only that it failed.
fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

impl Client {
    /// A client that connects at its first call.
    ///
    /// # Errors
    /// If the address, a certificate or a header cannot be used.
    pub fn new(connection: &Connection) -> Result<Client, ConnectionError> {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = runtime.map_err(|error| unusable(connection, &error))?;
        let endpoint = endpoint(connection)?;
        let client = Client {
            cancel: Arc::default(),
            connection: connection.clone(),
            channel: runtime.block_on(async { endpoint.connect_lazy() }),
            metadata: metadata(connection)?,
            has_answered: Arc::default(),
            runtime: Arc::new(runtime),
        };
        Ok(client.with_namespace(&connection.namespace))
    }

    /// A client of another namespace of the same server.
    pub fn with_namespace(&self, namespace: &str) -> Client {
        let mut client = self.clone();
        client.connection.namespace = namespace.to_owned();
        if self.connection.metadata.iter().all(|(name, _)| name != NAMESPACE_HEADER) {
            match namespace.parse() {
                Ok(name) if namespace.is_ascii() => client.metadata.insert(NAMESPACE_HEADER, name),
                _ => client.metadata.remove(NAMESPACE_HEADER),
            };
        }
        client
    }

    /// Its server and namespace.
    pub fn connection(&self) -> &Connection {
        &self.connection
    }

    /// Calls a method of the workflow service. The reply keeps the fields that a newer server adds.
    pub fn call_raw(&self, method: &str, request: &impl Message) -> Result<Bytes, CallError> {
        self.retry(&format!("/{WORKFLOW_SERVICE}/{method}"), request)
    }

    /// The same, with the reply decoded.
    pub fn call<R: Message + Default>(
        &self,
        method: &str,
        request: &impl Message,
    ) -> Result<R, CallError> {
        Ok(R::decode(self.call_raw(method, request)?).map_err(DecodeError::from)?)
    }

    /// Calls a method of the operator service, which many servers and roles are without.
    pub fn call_operator(&self, method: &str, request: &impl Message) -> Result<Bytes, CallError> {
        self.retry(&format!("/{OPERATOR_SERVICE}/{method}"), request)
    }

    fn retry(&self, path: &str, request: &impl Message) -> Result<Bytes, CallError> {
        let request = Bytes::from(request.encode_to_vec());
        let (started, mut pause) = (Instant::now(), FIRST_PAUSE);
        loop {
            let (error, retry_for) = match self.block_on(self.attempt(path, request.clone()))? {
                Ok(reply) => return Ok(reply),
                Err(status) => self.classify(&status),
            };
            if started.elapsed() >= retry_for {
                return Err(error);
            }
            // Random, so that the calls which were refused together do not come back together.
            let jitter = 0.5 + (RandomState::new().hash_one(()) % 1000) as f64 / 2000.0;
            self.block_on(async { tokio::time::sleep(pause.mul_f64(jitter)).await })?;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// The error, and how long a call that gets it is retried.
    fn classify(&self, status: &Status) -> (CallError, Duration) {
        let (server, is_transport) = (self.connection.to_string(), status.source().is_some());
        let reason = status.source().map_or_else(|| status.message().to_owned(), root_cause);
        let unavailable = |what| CallError::Unavailable(format!("{server} {what}: {reason}"));
        match status.code() {
            Code::NotFound => (CallError::NotFound(reason), Duration::ZERO),
            Code::Unauthenticated => (CallError::Unauthenticated(server, reason), Duration::ZERO),
            Code::ResourceExhausted if !is_transport && !reason.contains("larger than max") => {
                (unavailable("stays over its rate limit"), RETRY_THROTTLED)
            }
            code if is_transport || matches!(code, Code::Unavailable | Code::Cancelled) => {
                let has_answered = self.has_answered.load(Ordering::Relaxed);
                let retry_for = if has_answered { RETRY_OUTAGE } else { RETRY_BRIEFLY };
                (unavailable("cannot be reached"), retry_for)
            }
            Code::DeadlineExceeded | Code::Aborted | Code::Internal | Code::Unknown => {
                (CallError::Transient(reason), RETRY_BRIEFLY)
            }
            code => (CallError::Denied(code, reason), Duration::ZERO),
        }
    }

    async fn attempt(&self, path: &str, message: Bytes) -> Result<Bytes, Status> {
        let path = path.parse().map_err(|_| Status::invalid_argument("not a method's name"))?;
        let mut request = Request::new(message);
        request.metadata_mut().clone_from(&self.metadata);
        request.set_timeout(CALL_TIMEOUT);
        let mut grpc = tonic::client::Grpc::new(self.channel.clone())
            .max_decoding_message_size(MAX_REPLY_BYTES);
        grpc.ready().await.map_err(|error| Status::from_error(error.into()))?;
        let reply = grpc.unary(request, path, RawCodec).await?;
        self.has_answered.store(true, Ordering::Relaxed);
        Ok(reply.into_inner())
    }

    fn block_on<T>(&self, work: impl Future<Output = T>) -> Result<T, CallError> {
        self.runtime.block_on(async {
            let mut work = std::pin::pin!(work);
            while !self.cancel.load(Ordering::Relaxed) {
                if let Ok(result) = tokio::time::timeout(CANCEL_POLL_INTERVAL, &mut work).await {
                    return Ok(result);
                }
            }
            Err(CallError::Cancelled)
        })
    }
}

fn unusable(connection: &Connection, error: &dyn std::error::Error) -> ConnectionError {
    Invalid(format!("cannot use {connection}: {}", root_cause(error)))
}

fn endpoint(connection: &Connection) -> Result<Endpoint, ConnectionError> {
    let scheme = if connection.uses_tls() { "https" } else { "http" };
    let endpoint = Endpoint::from_shared(format!("{scheme}://{}", connection.address))
        .map_err(|error| unusable(connection, &error))?
        .connect_timeout(CONNECT_TIMEOUT)
        .http2_keep_alive_interval(Duration::from_secs(30))
        .keep_alive_timeout(Duration::from_secs(15));
    if !connection.uses_tls() {
        return Ok(endpoint);
    }
    let mut tls = match &connection.ca_certificate {
        Some(authority) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(authority)),
        None => ClientTlsConfig::new().with_native_roots(),
    };
    if let Some(name) = &connection.server_name {
        tls = tls.domain_name(name);
    }
    match (&connection.client_certificate, &connection.client_key) {
        (Some(certificate), Some(key)) => tls = tls.identity(Identity::from_pem(certificate, key)),
        (None, None) => {}
        _ => return Err(Invalid("a client certificate and its key go together".into())),
    }
    endpoint.tls_config(tls.timeout(CONNECT_TIMEOUT)).map_err(|error| unusable(connection, &error))
}

fn metadata(connection: &Connection) -> Result<MetadataMap, ConnectionError> {
    let bearer = |key| ("authorization".to_owned(), format!("Bearer {key}"));
    let mut metadata = MetadataMap::new();
    for (name, value) in connection.api_key.iter().map(bearer).chain(connection.metadata.clone()) {
        let (Ok(key), Ok(value)) = (name.parse::<AsciiMetadataKey>(), value.parse()) else {
            return Err(Invalid(format!("what was given for `{name}` cannot be a gRPC header")));
        };
        metadata.insert(key, value);
    }
    Ok(metadata)
}

/// Passes messages through as bytes.
struct RawCodec;

impl Codec for RawCodec {
    type Encode = Bytes;
    type Decode = Bytes;
    type Encoder = RawCodec;
    type Decoder = RawCodec;

    fn encoder(&mut self) -> RawCodec {
        RawCodec
    }

    fn decoder(&mut self) -> RawCodec {
        RawCodec
    }
}

impl Encoder for RawCodec {
    type Item = Bytes;
    type Error = Status;

    fn encode(&mut self, message: Bytes, out: &mut EncodeBuf<'_>) -> Result<(), Status> {
        out.put(message);
        Ok(())
    }
}

impl Decoder for RawCodec {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, message: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(message.copy_to_bytes(message.remaining())))
    }
}
