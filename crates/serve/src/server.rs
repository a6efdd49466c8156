//! Listening, accepting and stopping.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use hyper_util::server::graceful::GracefulShutdown;
use rustls::ServerConfig;
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{Notify, Semaphore};
use tokio::time::{sleep, timeout};
use tokio_io_timeout::TimeoutWriter;
use tokio_rustls::TlsAcceptor;

use crate::connection::HEAD_TIMEOUT;
use crate::{App, Connection, Error, Limits, Watched};

const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// An HTTP server that is bound to its address.
pub struct Server {
    /// What clients may take up.
    pub limits: Limits,
    /// With a certificate it serves HTTPS.
    pub tls: Option<Watched<ServerConfig>>,
    address: SocketAddr,
    listener: TcpListener,
    runtime: Runtime,
}

impl Server {
    /// Binds `address`. Requests will run on the runtime that `threads` builds.
    ///
    /// # Errors
    /// If the address cannot be bound, or the threads cannot be started.
    pub fn bind(address: SocketAddr, mut threads: Builder) -> Result<Server, Error> {
        let unusable = |error| Error::Listen(address, error);
        let listener = std::net::TcpListener::bind(address).map_err(unusable)?;
        listener.set_nonblocking(true).map_err(unusable)?;
        let address = listener.local_addr().map_err(unusable)?;
        let runtime = threads.enable_all().build().map_err(Error::Threads)?;
        let _context = runtime.handle().enter();
        let listener = TcpListener::from_std(listener).map_err(unusable)?;
        Ok(Server { limits: Limits::default(), tls: None, address, listener, runtime })
    }

    /// Where it listens, with the port that the system chose for port 0.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves until `stop` completes, and then waits for requests as long as its limits say.
    pub fn run(self, app: impl App, stop: impl Future<Output = ()>) {
        let Server { limits, tls, listener, runtime, .. } = self;
        runtime.block_on(async {
            let connections = GracefulShutdown::new();
            tokio::select! {
                () = accept(listener, app, limits, tls, &connections) => {}
                () = stop => {}
            }
            let _ = timeout(limits.shutdown_timeout, connections.shutdown()).await;
        });
        runtime.shutdown_background();
    }

    /// Serves from a thread of its own.
    ///
    /// # Errors
    /// If that cannot be started.
    pub fn spawn(self, app: impl App) -> Result<Running, Error> {
        let stop = Arc::new(Notify::new());
        let stopped = Arc::clone(&stop).notified_owned();
        let thread = thread::Builder::new().spawn(move || self.run(app, stopped));
        Ok(Running { stop, thread: Some(thread.map_err(Error::Threads)?) })
    }
}

/// A [spawned](Server::spawn) server. Dropping it stops the server, and waits until the port is free.
pub struct Running {
    stop: Arc<Notify>,
    thread: Option<JoinHandle<()>>,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.stop.notify_one();
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

/// Completes once `flag` is set. It polls, as a signal handler can do no more than set a flag.
pub async fn until_set(flag: &AtomicBool) {
    while !flag.load(Ordering::Relaxed) {
        sleep(POLL_INTERVAL).await;
    }
}

async fn accept(
    listener: TcpListener,
    app: impl App,
    limits: Limits,
    tls: Option<Watched<ServerConfig>>,
    connections: &GracefulShutdown,
) {
    let permits = Arc::new(Semaphore::new(limits.connections.unwrap_or(Semaphore::MAX_PERMITS)));
    while let Ok(permit) = Arc::clone(&permits).acquire_owned().await {
        let Ok((stream, peer)) = listener.accept().await else {
            // The cause, such as too many open files, is temporary.
            sleep(POLL_INTERVAL).await;
            continue;
        };
        let _ = stream.set_nodelay(true);
        let mut stream = TimeoutWriter::new(stream);
        stream.set_timeout(limits.write_timeout);
        let tls = tls.as_ref().map(|config| TlsAcceptor::from(config.get()));
        let (app, shutdown) = (app.clone(), connections.watcher());
        tokio::spawn(async move {
            let (connection, stream) = (Connection::new(peer), Box::pin(stream));
            if let Some(tls) = tls {
                let Ok(Ok(stream)) = timeout(HEAD_TIMEOUT, tls.accept(stream)).await else {
                    return;
                };
                connection.serve(stream, app, limits, shutdown).await;
            } else {
                connection.serve(stream, app, limits, shutdown).await;
            }
            drop(permit);
        });
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::TcpStream;

    use axum::Router;

    use super::*;

    #[test]
    fn dropping_a_running_server_closes_its_connections_and_frees_its_port() {
        let bind = |address| Server::bind(address, Builder::new_current_thread()).unwrap();
        let server = bind(crate::listen_address("0").unwrap());
        let address = server.address();
        let running = server.spawn(Router::new().fallback("ok")).unwrap();
        let (mut client, mut status) = (TcpStream::connect(address).unwrap(), [0; 12]);
        client.write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
        client.read_exact(&mut status).unwrap();
        assert_eq!(&status, b"HTTP/1.1 200");

        drop(running);
        client.read_to_end(&mut Vec::new()).unwrap();
        bind(address);
    }
}
