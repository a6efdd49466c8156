//! Decoding again whatever the database holds, without its sources.

use rowcast_change_log::LogCursor;
use rowcast_cosmos::{BLOCKS_STREAM, CHAIN_STREAM, RedecodeBlocks};
use rowcast_engine::Redecoded;
use rowcast_sql::Reader;
use rowcast_temporal::Maintenance;
use serde::Serialize;

use crate::decoding::{Decoding, log_decoding};
use crate::forget::no_histories;
use crate::runner::Runner;
use crate::stored::has_histories;
use crate::{Error, Progress, Remedy, Report, Settings, drafts, unmatched_layouts};

/// What [`redecode`] did to the entries of a chain and of change logs.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct RedecodedEntries {
    /// Entries of `raw_entries` that became typed rows, or were skipped.
    pub moved: u64,
    /// Those of them whose layout is a guess, and which so stay there too.
    pub guessed: u64,
    /// Entries that are still undecoded.
    pub raw: u64,
    /// Rows that no longer need their `_raw`.
    pub completed: u64,
    /// Contracts' entries that were decoded again.
    pub contract_entries: u64,
}

impl RedecodedEntries {
    fn add(&mut self, done: Redecoded) {
        self.moved += done.moved;
        self.guessed += done.guessed;
        self.raw += done.raw;
        self.completed += done.completed;
    }
}

/// Applies the settings' layouts, definitions and keys to what is indexed. The entries are `None`
/// if the database has only histories.
///
/// # Errors
/// If the settings would change what stored rows mean, or the database fails.
pub fn redecode(
    settings: &Settings,
    mut watch: impl FnMut(Progress<'_>),
) -> Result<(Option<RedecodedEntries>, Report), Error> {
    // No history begins here, where there are no blocks to fill it.
    let mut settings = settings.clone();
    settings.history = None;
    let mut runner = Runner::new(&settings, settings.target()?, &mut watch);
    let decoding = Decoding::load(&settings)?;
    runner.stores_plaintext = decoding.decrypts();
    let mut options = decoding.options(&settings)?;
    drafts::mark(&mut options.layouts, &settings)?;

    let mut reader = Reader::open(&runner.target)?;
    let (streams, has_histories) = (reader.streams()?, has_histories(&mut reader)?);
    drop(reader);
    let mut logs = Vec::new();
    for (name, stream) in &streams {
        if let Some(cursor) = LogCursor::from_checkpoint(name, &stream.checkpoint)? {
            logs.push((name, cursor));
        }
    }
    if let Some(store) = streams.keys().find(|name| name.starts_with("orm-")) {
        let message = format!("`{store}` is a table store, which is decoded again from its file");
        let error = Error::settings(message).with(Remedy::IndexWithKeys);
        if streams.keys().all(|name| name.starts_with("orm-")) {
            return Err(error);
        }
        runner.warn(error.diagnostic);
    }
    let has_chain = streams.contains_key(CHAIN_STREAM);
    let has_blocks = streams.contains_key(BLOCKS_STREAM);
    let has_entries = has_chain || has_blocks || !logs.is_empty();
    if !has_entries && !has_histories {
        return Err(no_histories(&runner.target));
    }

    let mut entries = RedecodedEntries::default();
    for (stream, cursor) in logs {
        // A log that has the database to itself may have layouts for stores that it has yet to write.
        let is_own = |store: Option<&str>| {
            streams.len() == 1 || store.is_some_and(|store| cursor.has_store(store))
        };
        let mut own = options.clone();
        own.layouts = options.layouts.extract_if(.., |it| is_own(Some(it.store()))).collect();
        own.decoders = options.decoders.extract_if(.., |it| is_own(it.decoder.store())).collect();
        let mut source = rowcast_change_log::Redecode::new(stream.clone(), log_decoding(&own)?);
        runner.begin(&format!("Decoding {stream} again"));
        runner.read_store(&mut source)?;
        entries.add(source.done);
    }
    if has_blocks {
        let mut source = RedecodeBlocks::new(options.clone());
        runner.begin("Decoding transactions again");
        runner.reads_blocks = true;
        runner.read_blocks(&mut source)?;
        entries.add(source.done);
    }
    if has_chain {
        let mut source = rowcast_cosmos::Redecode::new(options);
        runner.begin("Decoding the chain again");
        let result = runner.read_store(&mut source);
        let done = source.into_report();
        done.warnings.into_iter().for_each(|warning| runner.warn(warning.widen()));
        result?;
        entries.add(done.entries);
        entries.contract_entries = done.contract_entries;
    }
    if has_histories {
        runner.begin("Decoding histories again");
        runner.maintain(Maintenance::redecode(decoding.histories))?;
    }
    unmatched_layouts(&settings)?.into_iter().for_each(|warning| runner.warn(warning));
    Ok((has_entries.then_some(entries), runner.report))
}
