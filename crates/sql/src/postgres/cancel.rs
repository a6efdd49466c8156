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

use super::connection::{Postgres, describe};
use crate::{Error, Result};

const TIME_LIMIT: Duration = Duration::from_secs(5);

pub(super) struct Canceller {
    token: CancelToken,
    host: Config,
    tls: MakeRustlsConnect,
}

impl Canceller {
    pub(super) fn new(db: &Postgres) -> Canceller {
        Canceller { token: db.client.cancel_token(), host: db.host.clone(), tls: db.tls.clone() }
    }

    pub(super) fn cancel(&self) -> Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.map_err(failed)?.block_on(self.send())
    }

    pub(super) async fn send(&self) -> Result<()> {
        let port = self.host.get_ports().first().copied().unwrap_or(5432);
        let (host, address) = (self.host.get_hosts().first(), self.host.get_hostaddrs().first());
        let name = match host {
            Some(Host::Tcp(name)) => name.clone(),
            Some(Host::Unix(folder)) if address.is_none() => {
                let socket = UnixStream::connect(folder.join(format!(".s.PGSQL.{port}")));
                return self.send_over(socket, "localhost").await;
            }
            _ => address.map(ToString::to_string).unwrap_or_default(),
        };
        let addresses = match address {
            Some(address) => vec![SocketAddr::new(*address, port)],
            None => lookup_host((name.as_str(), port)).await.map_err(failed)?.collect(),
        };
        // The driver does not tell which address it took. A server ignores a key that is not its own.
        let requests =
            addresses.into_iter().map(|address| self.send_over(TcpStream::connect(address), &name));
        let sent = join_all(requests).await.into_iter().reduce(Result::or);
        sent.unwrap_or_else(|| Err(failed("the server has no address")))
    }

    async fn send_over<S: AsyncRead + AsyncWrite + Unpin + Send + 'static>(
        &self,
        connecting: impl Future<Output = io::Result<S>>,
        name: &str,
    ) -> Result<()> {
        let request = async {
            let tls = MakeTlsConnect::<Lingering<S>>::make_tls_connect(&mut self.tls.clone(), name);
            let (socket, tls) = (connecting.await.map_err(failed)?, tls.map_err(failed)?);
            let sent = self.token.cancel_query_raw(Lingering(socket), Lingering(tls)).await;
            sent.map_err(|error| failed(describe(&error)))
        };
        tokio::time::timeout(TIME_LIMIT, request).await.map_err(failed)?
    }
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::unavailable(format!("cannot cancel the query: {cause}"))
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

/// TLS sends a closing message of its own, which must wait too.
impl<S, T: TlsConnect<S>> TlsConnect<S> for Lingering<T> {
    type Stream = Lingering<T::Stream>;
    type Error = T::Error;
    type Future = MapOk<T::Future, fn(T::Stream) -> Self::Stream>;

    fn connect(self, stream: S) -> Self::Future {
        self.0.connect(stream).map_ok(Lingering)
    }
}
