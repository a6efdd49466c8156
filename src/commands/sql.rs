//! `rowcast sql`.

use std::io::Write;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use rowcast_cosmos::{CHAIN_STREAM, ChainState};
use rowcast_sql::{CancelHandle, Reader, Target};
use rowcast_table::document;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::cli::{RowFormat, SqlFlags};
use crate::config::Config;
use crate::inputs::Input;
use crate::progress;
use crate::render::{Csv, Json, Printer, Table};

/// A request that arrives between two statements cancels nothing, so it is repeated.
const CANCEL_TRIES: usize = 10;
const CANCEL_INTERVAL: Duration = Duration::from_millis(200);

pub(crate) fn run(
    flags: SqlFlags,
    config: &Config,
    target: &Target,
    out: &mut dyn Write,
) -> anyhow::Result<()> {
    let mut query = flags.query;
    if query == "-" {
        query = document::text("the query", &Input::read(None)?.bytes)?;
    }
    let mut printer: Box<dyn Printer> = match flags.format.or(config.format()).unwrap_or_default() {
        RowFormat::Table => Box::new(Table::new(out)),
        RowFormat::Json => Box::new(Json::new(out)),
        RowFormat::Csv => Box::new(Csv::new(out)),
        RowFormat::ExactCsv => Box::new(Csv::exact(out)),
    };
    let mut reader = Reader::open(target)?;
    let chain = reader
        .streams()?
        .remove(CHAIN_STREAM)
        .and_then(|chain| ChainState::from_checkpoint(&chain.checkpoint).ok());
    if let Some(first) = chain
        .and_then(|chain| chain.incomplete_since())
        .filter(|first| flags.at.is_none_or(|height| height >= *first))
    {
        progress::warn(&format!(
            "the chain's tables are incomplete from height {first}, as blocks were passed; see `rowcast status`"
        ));
    }
    let server = reader.cancel_handle();
    let mut ask = || match flags.at {
        Some(height) => reader.query_at(&query, height, &mut *printer),
        None => reader.query(&query, &mut *printer),
    };
    match server {
        Some(server) => cancel_on_signals(server, ask)??,
        None => ask()?,
    }
    Ok(printer.finish()?)
}

/// Runs `query`. A signal cancels it on the server, and then ends the process as it would have.
fn cancel_on_signals<T>(server: CancelHandle, query: impl FnOnce() -> T) -> std::io::Result<T> {
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    let (running, ended) = mpsc::channel::<()>();
    let (interrupted, was_interrupted) = mpsc::channel();
    let watcher = thread::spawn(move || {
        let Some(signal) = signals.forever().next() else { return };
        let _ = interrupted.send(());
        for _ in 0..CANCEL_TRIES {
            if let Err(error) = server.cancel() {
                progress::warn(&error.to_string());
                break;
            } else if ended.recv_timeout(CANCEL_INTERVAL) != Err(RecvTimeoutError::Timeout) {
                break;
            }
        }
        let _ = signal_hook::low_level::emulate_default_handler(signal);
    });
    let result = query();
    drop(running);
    if was_interrupted.try_recv().is_ok() {
        let _ = watcher.join();
    }
    Ok(result)
}
