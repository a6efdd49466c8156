//! The listener, its connections, the reloading of files, and stopping.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use rustls::ServerConfig;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::{Notify, Semaphore};
use tokio_io_timeout::TimeoutWriter;
use tokio_rustls::TlsAcceptor;

use crate::memory::Outbox;
use crate::service::Service;
use crate::watched::{Reload, Watched};
use crate::{Error, Event, Settings, tls};

const WATCH_INTERVAL: Duration = Duration::from_millis(250);
/// Under the usual limit of 1,024 open files. Further clients wait their turn.
const MAX_CONNECTIONS: usize = 900;
/// For a handshake, a request's head, and a client that has stopped reading.
const HEAD_TIMEOUT: Duration = Duration::from_secs(30);
/// Also the most that a connection reads ahead.
const MAX_HEAD_BYTES: usize = 64 << 10;
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(10);

/// A codec server that is bound to its address.
pub struct Server {
    listener: std::net::TcpListener,
    address: SocketAddr,
    shared: Arc<Shared>,
    handle: Handle,
}

struct Shared {
    service: Service,
    tls: Option<Watched<ServerConfig>>,
}

/// Steers a [`Server`] from another thread.
#[derive(Clone, Debug, Default)]
pub struct Handle(Arc<Orders>);

#[derive(Debug, Default)]
struct Orders {
    reloads: AtomicU64,
    is_stopping: AtomicBool,
    stop: Notify,
}

impl Handle {
    /// Reads everything again, whether or not a file has changed, as for keys from a command.
    pub fn reload(&self) {
        self.0.reloads.fetch_add(1, Ordering::Relaxed);
    }

    /// Stops taking connections. Requests under way get up to 10 seconds to finish.
    pub fn stop(&self) {
        self.0.is_stopping.store(true, Ordering::Relaxed);
        self.0.stop.notify_one();
    }
}

impl Server {
    /// Reads the files that `settings` name, and binds. `log` is called on many threads.
    ///
    /// # Errors
    /// If the settings are unsafe or wrong, a file cannot be used, or the address cannot be bound.
    pub fn bind(
        settings: Settings,
        log: impl Fn(Event<'_>) + Send + Sync + 'static,
    ) -> Result<Server, Error> {
        let settings = settings.checked()?;
        let (listen, tls) = (settings.listen, settings.tls.clone().map(tls::watch).transpose()?);
        let shared = Arc::new(Shared { service: Service::new(settings, Box::new(log))?, tls });
        let bound = std::net::TcpListener::bind(listen)
            .and_then(|listener| Ok((listener.local_addr()?, listener)));
        let (address, listener) =
            bound.map_err(|error| Error(format!("cannot listen on {listen}: {error}")))?;

        Ok(Server { listener, address, shared, handle: Handle::default() })
    }

    /// Where it listens, such as `http://127.0.0.1:8081`.
    pub fn url(&self) -> String {
        format!("{}://{}", if self.shared.tls.is_some() { "https" } else { "http" }, self.address)
    }

    /// A handle to stop it with.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Serves, on threads of its own, until [`Handle::stop`].
    ///
    /// # Errors
    /// If those threads cannot be started.
    pub fn run(self) -> Result<(), Error> {
        let Server { listener, shared, handle, .. } = self;
        let runtime =
            tokio::runtime::Builder::new_multi_thread().enable_all().build().map_err(Error::new)?;
        // A thread each, and none is waited for: a key's command may hang, and must hold up neither
        // the revoking of a token nor stopping.
        for position in 0..shared.reloadable().count() {
            let (shared, Handle(orders)) = (Arc::clone(&shared), handle.clone());
            let follow = move || {
                shared.reloadable().nth(position).map(|watched| shared.follow(watched, &orders))
            };
            std::thread::Builder::new().spawn(follow).map_err(Error::new)?;
        }
        runtime.block_on(async {
            let listener = listener
                .set_nonblocking(true)
                .and_then(|()| TcpListener::from_std(listener))
                .map_err(Error::new)?;
            let connections = GracefulShutdown::new();
            tokio::select! {
                () = accept(listener, &shared, &connections) => {}
                () = handle.0.stop.notified() => {}
            }
            let _ = tokio::time::timeout(SHUTDOWN_TIMEOUT, connections.shutdown()).await;
            Ok(())
        })
    }
}

impl Shared {
    fn reloadable(&self) -> impl Iterator<Item = &dyn Reload> {
        self.service.reloadable().chain(self.tls.iter().map(|tls| tls as &dyn Reload))
    }

    fn follow(&self, watched: &dyn Reload, orders: &Orders) {
        let mut obeyed = 0;
        while !orders.is_stopping.load(Ordering::Relaxed) {
            let reloads = orders.reloads.load(Ordering::Relaxed);
            match watched.reload(std::mem::replace(&mut obeyed, reloads) != reloads) {
                Some(Ok(())) => self.service.record(Event::Reloaded(watched.name())),
                Some(Err(error)) => self.service.record(Event::ReloadFailed(&error)),
                None => {}
            }
            std::thread::sleep(WATCH_INTERVAL);
        }
    }

    async fn converse(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + 'static,
        peer: SocketAddr,
        watcher: Watcher,
    ) {
        let outbox = &Outbox::default();
        let service = service_fn(|request| async move {
            Ok::<_, Infallible>(self.service.answer(request, peer, outbox).await)
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIMEOUT)
            .max_buf_size(MAX_HEAD_BYTES)
            .serve_connection(TokioIo::new(stream), service);
        tokio::select! {
            // A connection that breaks is the client's affair.
            _ = watcher.watch(connection) => {}
            () = outbox.overdue() => {}
        }
    }
}

async fn accept(listener: TcpListener, shared: &Arc<Shared>, connections: &GracefulShutdown) {
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(place) = Arc::clone(&places).acquire_owned().await {
        let Ok((stream, peer)) = listener.accept().await else {
            // Such as too many open files, which passes.
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        let _ = stream.set_nodelay(true);
        let mut stream = TimeoutWriter::new(stream);
        stream.set_timeout(Some(HEAD_TIMEOUT));
        let stream = Box::pin(stream);
        let (shared, watcher) = (Arc::clone(shared), connections.watcher());
        tokio::spawn(async move {
            match &shared.tls {
                None => shared.converse(stream, peer, watcher).await,
                Some(tls) => {
                    if let Ok(Ok(stream)) = tokio::time::timeout(
                        HEAD_TIMEOUT,
                        TlsAcceptor::from(tls.get()).accept(stream),
                    )
                    .await
                    {
                        shared.converse(stream, peer, watcher).await;
                    }
                }
            }
            drop(place);
        });
    }
}
