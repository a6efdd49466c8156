//! The listener, its connections, the reloading of files, and stopping.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use rustls::ServerConfig;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::{Notify, Semaphore};
use tokio_rustls::TlsAcceptor;

use crate::service::Service;
use crate::watched::{Reload, Watched};
use crate::{Error, Event, Settings, tls};

const WATCH_INTERVAL: Duration = Duration::from_millis(250);
/// Under the usual limit of 1,024 open files. Further clients wait their turn.
const MAX_CONNECTIONS: usize = 900;
/// For a handshake, and for a request's head; so also how long an idle connection is kept.
const HEAD_TIMEOUT: Duration = Duration::from_secs(30);
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(10);

/// A codec server that is bound to its address.
pub struct Server {
    listener: std::net::TcpListener,
    address: SocketAddr,
    shared: Arc<Shared>,
    handle: Handle,
    orders: mpsc::Receiver<Order>,
}

struct Shared {
    service: Service,
    tls: Option<Watched<ServerConfig>>,
}

enum Order {
    Reload,
    Stop,
}

/// Steers a [`Server`] from another thread.
#[derive(Clone, Debug)]
pub struct Handle {
    stop: Arc<Notify>,
    orders: mpsc::Sender<Order>,
}

impl Handle {
    /// Reads everything again, whether or not a file has changed, as for keys from a command.
    pub fn reload(&self) {
        let _ = self.orders.send(Order::Reload);
    }

    /// Stops taking connections. Requests under way get up to 10 seconds to finish.
    pub fn stop(&self) {
        self.stop.notify_one();
        let _ = self.orders.send(Order::Stop);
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
        let (sender, orders) = mpsc::channel();
        Ok(Server {
            listener,
            address,
            shared,
            handle: Handle { stop: Arc::default(), orders: sender },
            orders,
        })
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
        let Server { listener, shared, handle, orders, .. } = self;
        let runtime =
            tokio::runtime::Builder::new_multi_thread().enable_all().build().map_err(Error::new)?;
        // Not waited for: a key's command may hang, and must not keep the server from stopping.
        let watching = Arc::clone(&shared);
        std::thread::Builder::new()
            .spawn(move || watching.follow_files(&orders))
            .map_err(Error::new)?;
        runtime.block_on(async {
            let listener = listener
                .set_nonblocking(true)
                .and_then(|()| TcpListener::from_std(listener))
                .map_err(Error::new)?;
            let connections = GracefulShutdown::new();
            tokio::select! {
                () = accept(listener, &shared, &connections) => {}
                () = handle.stop.notified() => {}
            }
            let _ = tokio::time::timeout(SHUTDOWN_TIMEOUT, connections.shutdown()).await;
            Ok(())
        })
    }
}

impl Shared {
    fn follow_files(&self, orders: &mpsc::Receiver<Order>) {
        loop {
            let forced = match orders.recv_timeout(WATCH_INTERVAL) {
                Ok(Order::Reload) => true,
                Err(RecvTimeoutError::Timeout) => false,
                Ok(Order::Stop) | Err(RecvTimeoutError::Disconnected) => return,
            };
            for watched in
                self.service.reloadable().chain(self.tls.iter().map(|tls| tls as &dyn Reload))
            {
                match watched.reload(forced) {
                    Some(Ok(())) => self.service.record(Event::Reloaded(watched.name())),
                    Some(Err(error)) => self.service.record(Event::ReloadFailed(&error)),
                    None => {}
                }
            }
        }
    }

    async fn converse(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + 'static,
        peer: SocketAddr,
        watcher: Watcher,
    ) {
        let service = service_fn(|request| async move {
            Ok::<_, Infallible>(self.service.answer(request, peer).await)
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIMEOUT)
            .serve_connection(TokioIo::new(stream), service);
        // A connection that breaks is the client's affair.
        let _ = watcher.watch(connection).await;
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
