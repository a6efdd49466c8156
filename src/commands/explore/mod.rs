//! `rowcast explore`: one page, which asks its questions in read-only SQL.

mod access;
mod answers;
mod server;
mod token;

use std::io::Write;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use anyhow::Context;
use rowcast_sql::{Reader, Target};
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::cli::{ExploreFlags, listen_address};
use crate::config::Config;
use crate::progress;
use access::Access;
use answers::Database;
use token::Token;

const DEFAULT_ADDRESS: &str = "127.0.0.1:7878";
const DEFAULT_SECONDS: u32 = 30;

pub(crate) fn run(
    flags: ExploreFlags,
    config: &Config,
    target: Target,
    out: &mut dyn Write,
) -> anyhow::Result<()> {
    let file = &config.explore;
    let address = listen_address(
        flags.listen.as_deref().or(file.listen.as_deref()).unwrap_or(DEFAULT_ADDRESS),
    )?;
    // What is wrong with the database is said here, and not only on the page.
    Reader::open(&target)?;
    let listener = TcpListener::bind(address)
        .with_context(|| format!("cannot listen on {address}; give another --listen"))?;
    let origin = origin(listener.local_addr()?);
    let is_open = flags.allow_unauthenticated || file.allow_unauthenticated;
    let token = if is_open { None } else { Some(Token::generate()?) };
    let link = token.as_ref().map_or(origin.clone(), |token| token.link(&origin));
    // The link works without the file, so a read-only disk is no reason to stop.
    let redirect = token.as_ref().and_then(|_| token::redirect_file(&link).ok());
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&stop))?;
    }
    if !address.ip().is_loopback() {
        progress::warn(
            "the page's traffic crosses the network in clear; an SSH tunnel to loopback hides it",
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

    let hosts =
        if flags.allow_host.is_empty() { file.allow_host.clone() } else { flags.allow_host };
    let seconds = flags.time_limit.or(file.time_limit).map_or(DEFAULT_SECONDS, u32::from);
    let database = Database { target, time_limit: Duration::from_secs(seconds.into()) };
    Ok(server::serve(listener, Access { hosts, token }, database, &stop)?)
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
