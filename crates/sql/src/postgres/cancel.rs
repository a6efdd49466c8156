//! Cancel requests. The driver's own close their connection as soon as they are sent, and PgBouncer
//! then drops the request, or even crashes. These wait for the server to close it, as libpq's do.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::TryFutureExt;
use futures_util::future::{MapOk, join_all};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpStream, UnixStream, lookup_host};
use tokio_postgres::config::Host;
use tokio_postgres::tls::{ChannelBinding, MakeTlsConnect, TlsConnect, TlsStream};
use tokio_postgres::{CancelToken, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{Postgres, describe};
use crate::{Error, ErrorKind};

const TIME_LIMIT: Duration = Duration::from_secs(5);

/// Cancels a [`Reader`](crate::Reader)'s query on its server, from any thread.
pub struct CancelHandle {
    token: CancelToken,
    host: Config,
    tls: MakeRustlsConnect,
}

impl CancelHandle {
    pub(super) fn new(db: &Postgres) -> CancelHandle {
        CancelHandle { token: db.client.cancel_token(), host: db.host.clone(), tls: db.tls.clone() }
    }

    /// Asks the server to end the statement that is running, if any. That query then fails.
    ///
    /// # Errors
    /// If the server cannot be reached.
    pub fn cancel(&self) -> Result<(), Error> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.map_err(failed)?.block_on(self.send())
    }

    pub(super) async fn send(&self) -> Result<(), Error> {
        let port = self.host.get_ports().first().copied().unwrap_or(5432);
        let (name, addresses) =
            match (self.host.get_hosts().first(), self.host.get_hostaddrs().first()) {
                (Some(Host::Unix(folder)), None) => {
                    return self
                        .send_over(
                            UnixStream::connect(folder.join(format!(".s.PGSQL.{port}"))),
                            "localhost",
                        )
                        .await;
                }
                (Some(Host::Tcp(name)), None) => (
                    name.clone(),
                    lookup_host((name.as_str(), port)).await.map_err(failed)?.collect(),
                ),
                (Some(Host::Tcp(name)), Some(address)) => {
                    (name.clone(), vec![SocketAddr::new(*address, port)])
                }
                (_, Some(address)) => (address.to_string(), vec![SocketAddr::new(*address, port)]),
                (None, None) => (String::new(), Vec::new()),
            };
        // The driver does not tell which address it took. A server ignores a key that is not its own.
        let requests =
            addresses.into_iter().map(|address| self.send_over(TcpStream::connect(address), &name));
        let sent = join_all(requests).await.into_iter().reduce(Result::or);
        sent.unwrap_or_else(|| Err(failed("the server has no address")))
    }

    async fn send_over<S>(
        &self,
        connecting: impl Future<Output = io::Result<S>>,
        name: &str,
    ) -> Result<(), Error>
    where
        S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        let request = async {
            let tls = MakeTlsConnect::<Lingering<S>>::make_tls_connect(&mut self.tls.clone(), name);
            let (socket, tls) = (connecting.await.map_err(failed)?, tls.map_err(failed)?);
            let sent = self.token.cancel_query_raw(Lingering(socket), LingeringTls(tls)).await;
            sent.map_err(|error| failed(describe(&error)))
        };
        tokio::time::timeout(TIME_LIMIT, request).await.map_err(failed)?
    }
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unavailable, format!("cannot cancel the query: {cause}"))
}

/// A stream whose shutdown waits for the other side to close it.
struct Lingering<S>(S);

impl<S: AsyncRead + Unpin> AsyncRead for Lingering<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(context, buffer)
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncWrite for Lingering<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(context)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        // A request gets no reply, so the read ends when the connection does, cleanly or not.
        let _ = ready!(self.poll_read(context, &mut ReadBuf::new(&mut [0])));
        Poll::Ready(Ok(()))
    }
}

impl<S: TlsStream + Unpin> TlsStream for Lingering<S> {
    fn channel_binding(&self) -> ChannelBinding {
        self.0.channel_binding()
    }
}

/// TLS has a goodbye of its own, which must be held back too.
struct LingeringTls<T>(T);

impl<S, T: TlsConnect<S>> TlsConnect<S> for LingeringTls<T> {
    type Stream = Lingering<T::Stream>;
    type Error = T::Error;
    type Future = MapOk<T::Future, fn(T::Stream) -> Self::Stream>;

    fn connect(self, stream: S) -> Self::Future {
        self.0.connect(stream).map_ok(Lingering)
    }
}
