//! Starting and running the server.

use std::io::{self, Write};
use std::net::{Ipv4Addr, Ipv6Addr};
use std::num::NonZero;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use rowcast_serve::{Server, listen_address, until_set};
use rowcast_sql::{Reader, Target};
use serde::Deserialize;
use tempfile::NamedTempFile;

use crate::access::{Access, new_token};
use crate::answers::Database;
use crate::{Error, routes};

const DEFAULT_ADDRESS: &str = "127.0.0.1:7878";
const DEFAULT_SECONDS: u32 = 30;
/// More wait their turn.
const QUERIES_AT_ONCE: usize = 4;

/// How an [`Explorer`] behaves: the section `[explore]` of `rowcast.toml`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the manual's page on the explorer describes each key")]
pub struct Settings {
    pub listen: Option<String>,
    pub time_limit: Option<NonZero<u32>>,
    #[serde(deserialize_with = "rowcast_serve::setting::comma_separated")]
    pub allow_host: Vec<String>,
    pub allow_unauthenticated: bool,
}

/// An explorer that is bound to its address.
pub struct Explorer {
    server: Server,
    access: Access,
    database: Database,
}

impl Explorer {
    /// `explain` words an error for the page, as only the program knows what it calls each remedy.
    ///
    /// # Errors
    /// If the database cannot be read, or the address cannot be bound.
    pub fn bind(
        target: Target,
        settings: &Settings,
        explain: fn(Error) -> String,
    ) -> Result<Explorer, Error> {
        let address = listen_address(settings.listen.as_deref().unwrap_or(DEFAULT_ADDRESS))?;
        // A problem with the database is reported at once, and not only on the page.
        Reader::open(&target)?;
        let mut threads = tokio::runtime::Builder::new_current_thread();
        threads.max_blocking_threads(QUERIES_AT_ONCE);
        let server = Server::bind(address, threads)?;
        if !address.ip().is_loopback() {
            tracing::warn!(
                "the page's traffic crosses the network in clear; an SSH tunnel to loopback hides it"
            );
        }
        let token = if settings.allow_unauthenticated { None } else { Some(new_token()?) };
        let access = Access { hosts: settings.allow_host.clone(), token };
        let seconds = settings.time_limit.map_or(DEFAULT_SECONDS, u32::from);
        let time_limit = Duration::from_secs(seconds.into());
        Ok(Explorer { server, access, database: Database { target, time_limit, explain } })
    }

    /// Where a browser on this machine finds the page, with the token if there is one.
    pub fn link(&self) -> String {
        let mut address = self.server.address();
        if address.ip().is_unspecified() && address.is_ipv4() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        } else if address.ip().is_unspecified() {
            address.set_ip(Ipv6Addr::LOCALHOST.into());
        }
        match &self.access.token {
            Some(token) => format!("http://{address}/?token={token}"),
            None => format!("http://{address}"),
        }
    }

    /// A private page that leads to the link. A terminal opens a link by passing it to a browser as
    /// an argument, where other users can see it; this file's name tells them nothing.
    ///
    /// # Errors
    /// If no temporary file can be written.
    pub fn redirect_file(&self) -> io::Result<NamedTempFile> {
        let mut file = tempfile::Builder::new().prefix("rowcast-").suffix(".html").tempfile()?;
        let link = self.link();
        writeln!(file, r#"<!doctype html><meta http-equiv="refresh" content="0; url={link}">"#)?;
        Ok(file)
    }

    /// Serves until `stop` is set. Queries only read, so those under way are not waited for.
    pub fn run(self, stop: &AtomicBool) {
        self.server.run(routes::router(self.access, self.database), until_set(stop));
    }
}
