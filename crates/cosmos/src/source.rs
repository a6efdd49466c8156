use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use rowcast_engine::{Checkpoint, Feed, Source};
use rowcast_payload::Renderer;
use rowcast_table::{Descriptors, Layout, TableDecoder};

use crate::locate::{self, Located};
use crate::{AppHash, CHAIN_STREAM, ChainState, Error, modules};

/// What to read of a node, and how. The default is its latest state, whole.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Read this height.
    pub height: Option<u64>,
    /// Accept only the state with this hash, taken from a trusted header.
    pub app_hash: Option<AppHash>,
    /// The app's own memory stores, which SDK 0.45 and 0.46 hash but leave out of snapshots.
    pub memory_stores: Vec<String>,
    /// Read only these stores.
    pub only: Vec<String>,
    /// The prefix of account addresses, for a state that does not show it.
    pub bech32_prefix: Option<String>,
    /// Module versions, in place of those that the state records.
    pub module_versions: BTreeMap<String, u64>,
    /// Layouts for the chain's own modules. They are tried before the built-in ones.
    pub layouts: Vec<Layout>,
    /// Protobuf definitions for those layouts, and for the content of `Any` fields.
    pub descriptors: Vec<Descriptors>,
    /// What reads the values that those layouts declare as `payload`.
    pub renderer: Renderer,
}

/// A node's `application.db` or state-sync snapshot, as a source of one whole, verified state.
///
/// Nothing under its path is ever written to or locked.
pub struct NodeSource {
    located: Located,
    options: Options,
    warnings: Vec<String>,
}

impl NodeSource {
    /// Finds the state under `path`: a node's home or data folder, its `application.db`, its
    /// `snapshots` folder or any level of that, or an archive from `snapshots dump`.
    ///
    /// # Errors
    /// If there is none, or it is in a form that cannot be read.
    pub fn open(path: impl AsRef<Path>, options: Options) -> Result<NodeSource, Error> {
        let mut warnings = Vec::new();
        Ok(NodeSource {
            located: locate::locate(path.as_ref(), options.height, &mut warnings)?,
            options,
            warnings,
        })
    }

    /// The database or snapshot that was found.
    pub fn path(&self) -> &Path {
        &self.located.path
    }

    /// What the user should know of the reading so far.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

impl Source for NodeSource {
    type Error = Error;

    fn stream(&self) -> &str {
        CHAIN_STREAM
    }

    fn read(&mut self, resume: Option<&Checkpoint>, feed: &mut Feed) -> Result<(), Error> {
        let NodeSource { located, options, warnings } = self;
        let held = resume.map(ChainState::from_checkpoint).transpose()?;

        let mut outline = located.state.outline(options, warnings)?;
        outline.survey.chain_id = outline.survey.chain_id.or_else(|| located.genesis_chain_id());
        let mut context = outline.survey.context();
        context.apply(options, warnings)?;
        if let Some(held) = &held {
            let recorded = located.state.recorded_hash(held.height)?;
            held.check_successor(&outline, context.account_prefix.as_deref(), recorded, warnings)?;
        }
        for layout in options
            .layouts
            .iter()
            .filter(|layout| !outline.stores.iter().any(|store| store == layout.store()))
        {
            warnings.push(format!(
                "{} is for store `{}`, which the chain does not have",
                layout.name(),
                layout.store()
            ));
        }

        let decoder: Arc<dyn TableDecoder> =
            Arc::new(modules::decoder(&context, &outline.selected, options, warnings)?);
        let mut state = feed.state(&decoder, Some(outline.entries))?;
        let mut proof = located
            .state
            .read(&outline, options, &mut |store, key, value| Ok(state.put(store, key, value)?))?;

        if let Some(held) = held.as_ref().filter(|held| held.height == outline.height) {
            if held.app_hash != proof.app_hash && (held.verified || !proof.verified) {
                return Err(
                    held.another_chain(outline.survey.chain_id.as_deref(), Some(proof.app_hash))
                );
            }
            proof.verified |= held.verified;
        }
        let chain = ChainState {
            chain_id: outline.survey.chain_id.or(held.and_then(|held| held.chain_id)),
            height: outline.height,
            app_hash: proof.app_hash,
            verified: proof.verified,
            source: located.path.display().to_string(),
            stores_left_out: outline
                .stores
                .into_iter()
                .filter(|store| !outline.selected.contains(store))
                .collect(),
            stores_read: outline.selected.clone(),
            context,
        };
        Ok(state.finish(chain.into_checkpoint()?, outline.selected)?)
    }
}
