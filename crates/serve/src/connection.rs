//! One client's connection, and the limits on it.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::response::Response;
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::Watcher;
use tokio::io::{AsyncRead, AsyncWrite};
use tower::{Service, ServiceExt};

/// For a TLS handshake, for a request's head, and so also for an idle connection.
pub(crate) const HEAD_TIMEOUT: Duration = Duration::from_secs(30);
const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// What answers requests, such as an axum router.
pub trait App:
    Service<Request<Incoming>, Response = Response, Error = Infallible, Future: Send>
    + Clone
    + Send
    + 'static
{
}

impl<S> App for S where
    S: Service<Request<Incoming>, Response = Response, Error = Infallible, Future: Send>
        + Clone
        + Send
        + 'static
{
}

/// What clients may take up. Whatever these are, a request's head must arrive within 30 seconds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    /// Further clients wait their turn.
    pub connections: Option<usize>,
    /// The largest head, and the most that a connection reads ahead; otherwise hyper's 408 KiB.
    pub head_bytes: Option<usize>,
    /// A client that reads nothing for so long is disconnected.
    pub write_timeout: Option<Duration>,
    /// How long requests under way get to finish when the server stops.
    pub shutdown_timeout: Duration,
}

type Condition = Box<dyn Fn() -> bool + Send>;

/// The connection that a request came on. Each request has it as an extension.
#[derive(Clone)]
pub struct Connection {
    /// The client's address.
    pub peer: SocketAddr,
    should_close: Arc<Mutex<Option<Condition>>>,
}

impl Connection {
    pub(crate) fn new(peer: SocketAddr) -> Connection {
        Connection { peer, should_close: Arc::default() }
    }

    /// Disconnects the client once `condition` holds, which is checked every second. It replaces
    /// any earlier condition.
    pub fn close_when(&self, condition: impl Fn() -> bool + Send + 'static) {
        *self.condition() = Some(Box::new(condition));
    }

    fn condition(&self) -> MutexGuard<'_, Option<Condition>> {
        self.should_close.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) async fn serve(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + 'static,
        app: impl App,
        limits: Limits,
        shutdown: Watcher,
    ) {
        let service = hyper::service::service_fn(move |mut request: Request<Incoming>| {
            request.extensions_mut().insert(self.clone());
            app.clone().oneshot(request)
        });
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT);
        if let Some(bytes) = limits.head_bytes {
            http.max_buf_size(bytes);
        }
        let closed = async {
            while !self.condition().as_ref().is_some_and(|holds| holds()) {
                tokio::time::sleep(CHECK_INTERVAL).await;
            }
        };
        tokio::select! {
            // A broken connection concerns only its client, so the error is not logged.
            _ = shutdown.watch(http.serve_connection(TokioIo::new(stream), service)) => {}
            () = closed => {}
        }
    }
}
