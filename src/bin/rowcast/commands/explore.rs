//! `rowcast explore`: one page, which asks its questions in read-only SQL.

use std::io::Write;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::time::Duration;

use rowcast::{Error, Settings};
use rowcast_explorer::{Access, Database, Token, redirect_file, serve};
use rowcast_sql::Reader;

const DEFAULT_ADDRESS: &str = "127.0.0.1:7878";
const DEFAULT_SECONDS: u32 = 30;

pub(super) fn run(settings: &Settings, out: &mut dyn Write) -> Result<(), Error> {
    let (own, target) = (&settings.explore, settings.target()?);
    let address = rowcast_serve::listen_address(own.listen.as_deref().unwrap_or(DEFAULT_ADDRESS))
        .map_err(Error::settings)?;
    // What is wrong with the database is said here, and not only on the page.
    Reader::open(&target)?;
    let listener = TcpListener::bind(address)
        .map_err(Error::within(format!("cannot listen on {address}; give another --listen")))?;
    let origin = origin(listener.local_addr()?);
    let is_open = own.allow_unauthenticated;
    let token = if is_open { None } else { Some(Token::generate().map_err(Error::settings)?) };
    let link = token.as_ref().map_or(origin.clone(), |token| token.link(&origin));
    // The link works without the file, so a read-only disk is no reason to stop.
    let redirect = token.as_ref().and_then(|_| redirect_file(&link).ok());
    let stop = super::stop_on_signals(false)?.flag();
    if !address.ip().is_loopback() {
        tracing::warn!(
            "the page's traffic crosses the network in clear; an SSH tunnel to loopback hides it"
        );
    }
    writeln!(out, "Exploring {target} at {link}")?;
    if let Some(file) = &redirect {
        writeln!(
            out,
            "To keep the token out of process lists, paste that link, or click file://{}",
            file.path().display()
        )?;
    }
    out.flush()?;

    let hosts = own.allow_host.clone();
    let seconds = own.time_limit.map_or(DEFAULT_SECONDS, u32::from);
    let database = Database { target, time_limit: Duration::from_secs(seconds.into()) };
    Ok(serve(listener, Access { hosts, token }, database, &stop)?)
}

/// Where a browser on this machine finds a server that listens on `address`.
fn origin(mut address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    format!("http://{address}")
}
