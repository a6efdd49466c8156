//! Comparing the tables with a node's state, and one state with another.

use std::path::PathBuf;

use rowcast_cosmos::{AppHash, CHAIN_STREAM, ChainState, Diff, NodeSource, Options};
use rowcast_engine::Engine;
use rowcast_sql::{Comparison, Reader, Verifier};

use crate::decoding::Decoding;
use crate::{Error, ErrorKind, Progress, Settings, runner, stored};

/// How the tables compare with a node's state at their height.
#[non_exhaustive]
pub struct Verification {
    /// The database's height.
    pub height: u64,
    /// The hash of the node's state there.
    pub app_hash: Option<AppHash>,
    /// One for each table.
    pub tables: Vec<Comparison>,
}

/// Compares every row of the chain's tables with the first source, a node's home or a snapshot.
///
/// # Errors
/// If the source lacks the database's height or is another chain's, or either cannot be read.
pub fn verify(
    settings: &Settings,
    mut watch: impl FnMut(Progress<'_>),
) -> Result<Verification, Error> {
    let mut options = Decoding::load(settings)?.options(settings)?;
    let Some(path) = settings.source.first() else {
        return Err(Error::settings("give a node's home, or a snapshot"));
    };
    if NodeSource::is_stream(path, &Options::default()) {
        return Err(Error::settings(format!(
            "{} is a stream, which cannot be rehashed; give a node's home or a snapshot",
            path.display()
        )));
    }
    let target = settings.target()?;
    let mut verifier = Verifier::open(&target)?;
    let Some(stream) = verifier.stream(CHAIN_STREAM) else {
        return Err(Error::new(ErrorKind::Database, format!("{target} holds no chain")));
    };
    let stored = ChainState::from_checkpoint(&stream.checkpoint)?;
    stored.narrow(&mut options);
    options.app_hash = settings.app_hash;
    options.memory_stores.clone_from(&settings.memory_store);

    let mut source = NodeSource::open(path, options)?;
    let step = format!("Reading {} at height {}", source.path().display(), stored.height);
    watch(Progress::Began(&step));
    let engine = Engine::new().watch(|event| watch(Progress::Engine(event)));
    let read = engine.run(&mut source, &mut verifier);
    for warning in source.take_warnings() {
        watch(Progress::Warning(&warning.widen()));
    }
    let read = read.map_err(|error| runner::explain(error, settings))?;
    let found = ChainState::from_checkpoint(&read.checkpoint.unwrap_or_default())?;
    stored.check_against(&found)?;
    Ok(Verification { height: stored.height, app_hash: found.app_hash, tables: verifier.finish()? })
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
    let diff = Diff::open([(&a, a_height), (b.as_ref().unwrap_or(&a), b_height)], &options)?;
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
