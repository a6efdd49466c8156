//! Comparing the tables with a node's state, and one state with another.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rowcast_cosmos::{
    AppHash, BlockState, CHAIN_STREAM, ChainState, Diff, HeightSet, Needs, NodeSource, Options,
};
use rowcast_engine::{Checkpoint, Engine};
use rowcast_sql::{Comparison, Reader, Verifier};

use crate::decoding::Decoding;
use crate::index::sources;
use crate::reconcile::{self, Reconciliation, Request};
use crate::{Error, ErrorKind, Progress, Settings, archives, runner, stored};

/// How the tables compare with a node's state at their height, and whether their ledger adds up.
#[non_exhaustive]
pub struct Verification {
    /// The database's height: that of its state, or else of its last block.
    pub height: u64,
    /// The hash of the node's state there. `None` if the database has only blocks.
    pub app_hash: Option<AppHash>,
    /// One for each table of the state.
    pub tables: Vec<Comparison>,
    /// `None` if the database has no ledger, or that was not asked for.
    pub ledger: Option<Reconciliation>,
}

/// Compares every row of the chain's state with the first source, a node's home, an archive or a snapshot. Then it
/// reconciles the ledger with the balances that any source has: from the height `from` on if that is
/// set, and not at all if `transactions` is set to false.
///
/// # Errors
/// If the source lacks the database's height or is another chain's, or either cannot be read.
pub fn verify(
    settings: &Settings,
    mut watch: impl FnMut(Progress<'_>),
) -> Result<Verification, Error> {
    let mut options = Decoding::load(settings)?.options(settings)?;
    crate::drafts::mark(&mut options.layouts, settings)?;
    options.app_hash = settings.app_hash;
    options.memory_stores.clone_from(&settings.memory_store);
    let mut paths = state_paths(settings)?;
    // The database is tried before any unpacking, and is not held open through it.
    drop(Reader::open(&settings.target()?)?);
    let _unpacked =
        archives::unpack_all(&mut paths, Needs::default(), &mut options.aliases, &mut watch)?;
    let aliases = options.aliases.clone();
    verify_with(settings, options, &paths, &mut archives::renaming(&mut watch, &aliases))
        .map_err(|error| archives::renamed(error, &aliases))
}

fn verify_with(
    settings: &Settings,
    mut options: Options,
    paths: &[PathBuf],
    mut watch: archives::Watch,
) -> Result<Verification, Error> {
    let target = settings.target()?;
    let mut verifier = Verifier::open(&target)?;
    let streams = verifier.streams().iter();
    let checkpoints: BTreeMap<_, _> =
        streams.map(|(name, it)| (name.clone(), it.checkpoint.clone())).collect();
    let blocks = BlockState::from_checkpoints(&checkpoints)?;

    let (height, app_hash) = match checkpoints.get(CHAIN_STREAM) {
        Some(checkpoint) => {
            let stored = ChainState::from_checkpoint(checkpoint)?;
            stored.check_verifiable(
                &paths[0].display().to_string(),
                NodeSource::is_genesis(&paths[0]),
            )?;
            stored.narrow(&mut options);
            let found = compare(&mut verifier, &paths[0], &options, settings, &mut watch)?;
            stored.check_against(&found)?;
            (stored.height, found.app_hash)
        }
        None => match blocks.as_ref().and_then(|blocks| blocks.coverage.blocks.last()) {
            Some(last) => (last, None),
            None => {
                return Err(Error::new(ErrorKind::Database, format!("{target} holds no chain")));
            }
        },
    };

    let is_wanted = settings.transactions != Some(false);
    let (tables, ledger) = match blocks.filter(|_| is_wanted) {
        Some(BlockState { coverage, .. }) => {
            let (tables, ledger) = verifier.into_ledger(reconcile::TABLES)?;
            let request = Request {
                paths,
                options: &options,
                height,
                app_hash,
                tables: &tables,
                streamed: streamed_heights(&checkpoints)?,
                coverage,
                from: settings.from,
            };
            let ledger = reconcile::run(ledger, &request, &mut watch)?;
            (tables, ledger)
        }
        None => (verifier.finish()?, None),
    };
    if app_hash.is_none() && ledger.is_none() {
        let ledger = if is_wanted { "its blocks have no ledger" } else { "its ledger is left out" };
        let message =
            format!("{target} holds no state, and {ledger}, so there is nothing to verify");
        return Err(Error::new(ErrorKind::Database, message));
    }
    Ok(Verification { height, app_hash, tables, ledger })
}

/// The sources that may have a state. There is at least one. The settings of an indexer serve here too,
/// so its addresses, and a stream after the node, are passed over.
fn state_paths(settings: &Settings) -> Result<Vec<PathBuf>, Error> {
    let is_stream = |path: &Path| NodeSource::is_stream(path, &Options::default());
    let mut paths = sources::paths(settings);
    paths.retain(|path| !path.to_string_lossy().contains("://"));
    match paths.first() {
        None => return Err(Error::settings("give a node's home, or a snapshot")),
        Some(path) if is_stream(path) => {
            return Err(Error::settings(format!(
                "{} is a stream, which cannot be rehashed; give a node's home or a snapshot",
                path.display()
            )));
        }
        Some(_) => paths.retain(|path| !is_stream(path)),
    }
    Ok(paths)
}

/// Gives `verifier` the state at the options' height, and returns what that turned out to be.
fn compare(
    verifier: &mut Verifier,
    path: &Path,
    options: &Options,
    settings: &Settings,
    mut watch: impl FnMut(Progress<'_>),
) -> Result<ChainState, Error> {
    let mut source = NodeSource::open(path, options.clone())?;
    let height = options.height.unwrap_or_default();
    watch(Progress::Began(&format!("Reading {} at height {height}", source.path().display())));
    let engine = Engine::new().watch(|event| watch(Progress::Engine(event)));
    let read = engine.run(&mut source, verifier);
    for warning in source.take_warnings() {
        watch(Progress::Warning(&warning.widen()));
    }
    let read = read.map_err(|error| runner::explain(error, settings))?;
    Ok(ChainState::from_checkpoint(&read.checkpoint.unwrap_or_default())?)
}

/// The heights whose blocks came with the state, from a stream.
fn streamed_heights(checkpoints: &BTreeMap<String, Checkpoint>) -> Result<HeightSet, Error> {
    let mut of_state = checkpoints.clone();
    of_state.retain(|stream, _| stream == CHAIN_STREAM);
    Ok(BlockState::from_checkpoints(&of_state)?.map(|it| it.coverage.blocks).unwrap_or_default())
}

/// Opens two states of nodes for comparing, each a path and a height. A state without a path takes
/// the other's, or else the first source, or else the node that the database was indexed from.
///
/// # Errors
/// If there is no node, or it lacks a height.
pub fn diff(
    settings: &Settings,
    [(a, a_height), (b, b_height)]: [(Option<PathBuf>, Option<u64>); 2],
    mut watch: impl FnMut(Progress<'_>),
) -> Result<Diff, Error> {
    let mut options = Decoding::load(settings)?.options(settings)?;
    options.only.clone_from(&settings.only);
    let named = a.or(b.clone()).or(settings.source.first().cloned());
    let Some(a) = named.or_else(|| indexed_node(settings)) else {
        return Err(Error::settings("name the node, as in ~/.gaia@100 and ~/.gaia@200"));
    };
    let mut paths = [a.clone(), b.unwrap_or(a)];
    let unpacked =
        archives::unpack_all(&mut paths, Needs::default(), &mut options.aliases, &mut watch)?;
    let diff =
        Diff::open([(&paths[0], a_height), (&paths[1], b_height)], &options)?.keeping(unpacked);
    for (position, warning) in diff.warnings().iter().enumerate() {
        if !diff.warnings()[..position].contains(warning) {
            watch(Progress::Warning(&warning.clone().widen()));
        }
    }
    Ok(diff)
}

fn indexed_node(settings: &Settings) -> Option<PathBuf> {
    let mut reader = Reader::open(&settings.target().ok()?).ok()?;
    Some(stored::chain(&mut reader).ok()??.source.into())
}
