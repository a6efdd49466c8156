//! `rowcast explore`: one page, which asks its questions in read-only SQL.

mod access;
mod answers;
mod server;

use std::io::Write;
use std::net::TcpListener;
use std::time::Duration;

use anyhow::{Context, bail};
use rowcast_sql::{Reader, Target};

use crate::cli::{ExploreFlags, listen_address};
use crate::config::Config;
use access::Access;
use answers::Database;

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
    if !(address.ip().is_loopback() || flags.allow_unauthenticated || file.allow_unauthenticated) {
        bail!(
            "whoever reaches {address} could read the whole database, as there is no login. Use an SSH tunnel to loopback, or pass --allow-unauthenticated"
        );
    }
    // What is wrong with the database is said here, and not only on the page.
    Reader::open(&target)?;
    let listener = TcpListener::bind(address)
        .with_context(|| format!("cannot listen on {address}; give another --listen"))?;
    writeln!(out, "Exploring {target} at http://{}", listener.local_addr()?)?;
    out.flush()?;

    let hosts =
        if flags.allow_host.is_empty() { file.allow_host.clone() } else { flags.allow_host };
    let seconds = flags.time_limit.or(file.time_limit).map_or(DEFAULT_SECONDS, u32::from);
    let database = Database { target, time_limit: Duration::from_secs(seconds.into()) };
    Ok(server::serve(listener, Access { hosts }, database)?)
}
