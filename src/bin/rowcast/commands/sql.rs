//! `rowcast sql`.

use std::io::Write;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use rowcast::settings::Format;
use rowcast::{Error, Remedy, Settings};
use rowcast_cosmos::{BLOCK_TABLES, BLOCK_VIEWS, CHAIN_STREAM, ChainState};
use rowcast_sql::{CancelHandle, Csv, Reader};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::blocks::BlockReport;
use crate::cli::SqlFlags;
use crate::input::Input;
use crate::render::{Json, Printer, Table};

/// A request that arrives between two statements cancels nothing, so it is repeated.
const CANCEL_TRIES: usize = 10;
const CANCEL_INTERVAL: Duration = Duration::from_millis(200);

pub(super) fn run(flags: &SqlFlags, settings: &Settings, out: &mut dyn Write) -> Result<(), Error> {
    let query = if flags.query == "-" { Input::read(None)?.text()? } else { flags.query.clone() };
    let mut printer: Box<dyn Printer> = match settings.format {
        Some(Format::Json) => Box::new(Json::new(out)),
        Some(Format::Csv) => Box::new(Csv::new(out)),
        Some(Format::ExactCsv) => Box::new(Csv::exact(out)),
        _ => Box::new(Table::new(out)),
    };
    let mut reader = Reader::open(&settings.target()?)?;
    let stream = reader.streams()?.remove(CHAIN_STREAM);
    let has_chain = stream.is_some();
    if let Some(stream) = stream
        && let Ok(chain) = ChainState::from_checkpoint(&stream.checkpoint)
        && let Some(first) = chain.incomplete_since()
        && flags.at.is_none_or(|height| height >= first)
    {
        tracing::warn!(
            "the chain's tables are incomplete from height {first}, as blocks were passed; see `rowcast status`"
        );
    }
    if words(&query).any(|word| is_block_table(&word)) {
        block_report(&mut reader)
            .iter()
            .flat_map(BlockReport::holes)
            .for_each(|hole| tracing::warn!("{hole}"));
    }
    for (table, reason) in reader.newer_modules()?.incomplete {
        if words(&query).any(|word| word == table) {
            tracing::warn!("table {table} lacks entries that are in raw_entries: {reason}");
        }
    }
    let server = reader.cancel_handle();
    let mut ask = || match flags.at {
        Some(height) => reader.query_at(&query, height, &mut *printer),
        None => reader.query(&query, &mut *printer),
    };
    let answered = match server {
        Some(server) => cancel_on_signals(server, ask)?,
        None => ask(),
    };
    answered.map_err(|error| {
        match remedy(&error, has_chain, block_report(&mut reader).is_some()) {
            Some(remedy) => Error::from(error).with(remedy),
            None => error.into(),
        }
    })?;
    Ok(printer.finish()?)
}

fn block_report(reader: &mut Reader) -> Option<BlockReport> {
    rowcast::stored_blocks(reader).ok().flatten().map(BlockReport::new)
}

fn words(text: &str) -> impl Iterator<Item = String> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').map(str::to_ascii_lowercase)
}

fn is_block_table(name: &str) -> bool {
    BLOCK_TABLES.contains(&name) || BLOCK_VIEWS.contains(&name)
}

/// Says where a missing table would come from, in a database that has only half of a chain.
fn remedy(error: &rowcast_sql::Error, has_state: bool, has_blocks: bool) -> Option<Remedy> {
    let message = error.to_string();
    let is_missing = message.contains("no such table")
        || message.contains("relation") && message.contains("does not exist");
    match (has_state, has_blocks) {
        (true, false) if is_missing && words(&message).any(|word| is_block_table(&word)) => {
            Some(Remedy::ReadTransactions)
        }
        (false, true) if is_missing => Some(Remedy::ReadState),
        _ => None,
    }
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
                tracing::warn!("{error}");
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
