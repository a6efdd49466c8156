//! Starting and running the server.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use axum::handler::Handler;
use rowcast_payload::{Compression, MessageTypes};
use rowcast_serve::{Limits, Reloader, listen_address, until_set, watch_certificate};
use tokio::runtime::Builder;

use crate::service::{Service, answer};
use crate::{Error, Settings};

const DEFAULT_ADDRESS: &str = "127.0.0.1:8081";
const LIMITS: Limits = Limits {
    // Under the usual limit of 1,024 open files.
    connections: Some(900),
    head_bytes: Some(64 << 10),
    write_timeout: Some(Duration::from_secs(30)),
    shutdown_timeout: Duration::from_secs(10),
};

/// A codec server that is bound to its address.
pub struct Server {
    http: rowcast_serve::Server,
    service: Service,
    reloader: Reloader,
}

impl Server {
    /// Reads the files that `settings` name, which it then follows, and binds. `compression` is for
    /// `/encode`, and `types` are the messages that the display routes show as JSON.
    ///
    /// # Errors
    /// If the settings are unsafe or wrong, a file cannot be used, or the address cannot be bound.
    pub fn bind(
        mut settings: Settings,
        compression: Compression,
        types: MessageTypes,
    ) -> Result<Server, Error> {
        let address = listen_address(settings.listen.as_deref().unwrap_or(DEFAULT_ADDRESS))?;
        settings.check(address)?;
        let reloader = Reloader::default();
        let tls = match (settings.tls_cert.clone(), settings.tls_key.clone()) {
            (Some(chain), Some(key)) => Some(watch_certificate(chain, key, &reloader)?),
            (None, None) => None,
            _ => return Err(Error::IncompleteTls),
        };
        let service = Service::new(settings, address, compression, types, &reloader)?;
        let mut http = rowcast_serve::Server::bind(address, Builder::new_multi_thread())?;
        http.limits = LIMITS;
        http.tls = tls;
        Ok(Server { http, service, reloader })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.http.address()
    }

    /// Setting this reads everything again, changed or not, which also reruns keys' commands.
    pub fn reload_flag(&self) -> Arc<AtomicBool> {
        self.reloader.flag()
    }

    /// Serves until `stop` is set. Requests under way then get up to 10 seconds to finish.
    pub fn run(self, stop: &AtomicBool) {
        let scheme = if self.http.tls.is_some() { "https" } else { "http" };
        let (address, prefix) = (self.address(), self.service.settings.display_prefix());
        tracing::info!("Listening on {scheme}://{address} (for the UI, add /{prefix})");
        // Routes are known by how their paths end, which axum's router cannot match.
        self.http.run(answer.with_state(Arc::new(self.service)), until_set(stop));
    }
}
