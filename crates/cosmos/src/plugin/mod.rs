//! The ABCI listener that a node of SDK 0.50 or later launches through hashicorp/go-plugin.

mod service;
mod writer;

use std::convert::Infallible;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::parent_id;
use std::path::Path;
use std::sync::atomic::Ordering;
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use hyper::server::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use rowcast_engine::Shutdown;
use tokio::net::UnixListener;
use tokio::task::JoinSet;

use crate::{Error, Remedy, Result};
use service::Service;
use writer::SpoolWriter;

const COOKIE: (&str, &str) = ("ABCI_LISTENER_PLUGIN", "ef78114d-7bdf-411c-868f-347c99a78345");
const TICK: Duration = Duration::from_millis(100);
/// A service manager signals the node and its plugin together, and the node may yet commit a block.
const GRACE: Duration = Duration::from_secs(20);
const WINDOW_BYTES: u32 = 8 << 20;

/// Takes a node's blocks, and has each on the disk before it answers. A
/// [`NodeSource`](crate::NodeSource) reads the spool.
pub struct Plugin(Arc<Service>);

impl Plugin {
    /// Makes the `spool` folder. If it cannot, blocks are refused until it can.
    ///
    /// # Errors
    /// If this process was not launched by a node.
    pub fn new(spool: &Path) -> Result<Plugin> {
        if std::env::var(COOKIE.0).ok().as_deref() != Some(COOKIE.1) {
            return Err(
                Error::settings("the plugin is for a node to launch").with(Remedy::LaunchFromNode)
            );
        }
        let writer = SpoolWriter::new(spool);
        if let Err(error) = writer.create() {
            tracing::error!("cannot make the spool {}: {error}", spool.display());
        }
        let (is_dismissed, has_warned) = Default::default();
        Ok(Plugin(Arc::new(Service { writer: writer.into(), is_dismissed, has_warned })))
    }

    /// Tells the node where to call, on `stdout`, and serves it until it is gone. After `shutdown`,
    /// it waits for that only a little longer.
    ///
    /// # Errors
    /// If it cannot listen, or ends with a block that it could not write.
    pub fn serve(self, stdout: &mut dyn Write, shutdown: &Shutdown) -> Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let served = runtime.and_then(|runtime| runtime.block_on(self.listen(stdout, shutdown)));
        served.map_err(|error| failure!(Io, "cannot listen for the node: {error}"))?;
        let flushed = self.0.writer.lock().unwrap_or_else(PoisonError::into_inner).flush();
        flushed.map_err(|error| {
            failure!(
                Io,
                "the last block could not be spooled, and is left to the node's database: {error}"
            )
        })
    }

    async fn listen(&self, stdout: &mut dyn Write, shutdown: &Shutdown) -> io::Result<()> {
        // There is no authentication, so only this user may reach the socket.
        let private = PermissionsExt::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("rowcast-").permissions(private).tempdir()?;
        let (socket, parent) = (folder.path().join("abci"), parent_id());
        let listener = UnixListener::bind(&socket)?;
        writeln!(stdout, "1|1|unix|{}|grpc", socket.display())?;
        stdout.flush()?;

        let mut connections = JoinSet::new();
        let (mut stopped_at, mut probed_at) = (None, Instant::now());
        loop {
            if let Ok(accepted) = tokio::time::timeout(TICK, listener.accept()).await {
                let service = Arc::clone(&self.0);
                let answer = hyper::service::service_fn(move |request| {
                    let service = Arc::clone(&service);
                    async move { Ok::<_, Infallible>(service.answer(request).await) }
                });
                let mut builder = http2::Builder::new(TokioExecutor::new());
                builder.initial_stream_window_size(WINDOW_BYTES);
                builder.initial_connection_window_size(WINDOW_BYTES);
                connections.spawn(builder.serve_connection(TokioIo::new(accepted?.0), answer));
            }
            while connections.try_join_next().is_some() {}
            if shutdown.is_stopped() {
                stopped_at.get_or_insert_with(Instant::now);
            }
            // A node does not stop its plugin, and an idle one hangs up. It is gone if we have a new
            // parent or, where a shell stands in between, if nothing reads our output any more.
            let mut is_output_closed = || {
                if probed_at.elapsed() <= 10 * TICK {
                    return false;
                }
                probed_at = Instant::now();
                stdout.write_all(b"\n").and_then(|()| stdout.flush()).is_err()
            };
            let is_gone = connections.is_empty()
                && (stopped_at.is_some() || parent_id() != parent || is_output_closed());
            if is_gone || stopped_at.is_some_and(|since| since.elapsed() > GRACE) {
                return Ok(());
            } else if self.0.is_dismissed.load(Ordering::Relaxed) {
                // The answer to that call must leave first.
                tokio::time::sleep(TICK).await;
                return Ok(());
            }
        }
    }
}
