use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rowcast_engine::{Checkpoint, Feed, Source};
use rowcast_payload::Renderer;
use rowcast_table::{Descriptors, Layout};

use crate::chain::Private;
use crate::database::Database;
use crate::follow::{Advance, Follower};
use crate::locate::{self, Located};
use crate::modules::{self, Modules};
use crate::{AppHash, CHAIN_STREAM, ChainState, Error, ErrorKind};

/// Further behind, reading the whole state is the quicker way.
const MAX_BLOCKS_BEHIND: u64 = 100_000;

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
    /// Also decode staking's copy of the header and the validators of each recent block.
    pub historical_info: bool,
    /// Have the decoder fail on a key that is unknown in a store that has a layout, for a
    /// [strict](rowcast_engine::Engine::strict) run.
    pub strict: bool,
    /// Catch up block by block, by comparing a database's trees; to follow its node, read again.
    pub follow: bool,
}

/// A node's `application.db` or state-sync snapshot, as a source of verified state.
///
/// Nothing under its path is ever written to or locked.
pub struct NodeSource {
    located: Located,
    options: Options,
    warnings: Vec<String>,
    /// Where the last read left off.
    follower: Option<Follower>,
    stop: Arc<AtomicBool>,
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
            follower: None,
            stop: Arc::default(),
        })
    }

    /// The database or snapshot that was found.
    pub fn path(&self) -> &Path {
        &self.located.path
    }

    /// What the user should know of the reading since the last call.
    pub fn take_warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.warnings)
    }

    /// Once `flag` is set, following ends after the block that is being read.
    pub fn stop_on(&mut self, flag: Arc<AtomicBool>) {
        self.stop = flag;
    }
}

impl Source for NodeSource {
    type Error = Error;

    fn stream(&self) -> &str {
        CHAIN_STREAM
    }

    fn read(&mut self, resume: Option<&Checkpoint>, feed: &mut Feed) -> Result<(), Error> {
        let held = resume.map(ChainState::from_checkpoint).transpose()?;
        match self.options.follow {
            true => self.follow(held, feed),
            false => self.load(held, self.options.height, feed).map(drop),
        }
    }
}

impl NodeSource {
    /// Feeds each block after `held`. Whatever changes the layouts, and whatever is too much for one
    /// block or can no longer be had as one, is read as a whole state instead.
    fn follow(&mut self, held: Option<ChainState>, feed: &mut Feed) -> Result<(), Error> {
        let latest =
            self.database().and_then(|database| database.refresh().map(|()| database.latest))?;
        let known = self.follower.take().filter(|follower| Some(&follower.state) == held.as_ref());
        let mut follower = match (known, &held) {
            (Some(follower), _) => follower,
            (None, Some(state)) if let Some(follower) = self.resume(state)? => follower,
            (None, _) => self.load(held, None, feed)?,
        };
        while follower.state.height < latest && !self.stop.load(Ordering::Relaxed) {
            let height = follower.state.height + 1;
            follower = match follower.advance(self.database()?, feed)? {
                Advance::Done => follower,
                Advance::NeedsState => self.load(Some(follower.state), Some(height), feed)?,
                Advance::Pruned => self.load(Some(follower.state), None, feed)?,
            };
        }
        self.follower = Some(follower);
        Ok(())
    }

    fn database(&mut self) -> Result<&mut Database, Error> {
        let place = self.located.path.display();
        self.located.state.database().ok_or_else(|| {
            Error::settings(format!(
                "{place} is a snapshot; only a node's database can be followed"
            ))
        })
    }

    /// A follower that goes on from `held`, if that is this node's state under these options.
    fn resume(&mut self, held: &ChainState) -> Result<Option<Follower>, Error> {
        let is_near = self
            .database()?
            .latest
            .checked_sub(held.height)
            .is_some_and(|behind| behind <= MAX_BLOCKS_BEHIND);
        if !is_near
            || held.private.settings_hash != Some(modules::settings_hash(&self.options)?)
            || self.located.state.recorded_hash(held.height)? != Some(held.app_hash)
        {
            return Ok(None);
        }
        let options = Options { height: Some(held.height), ..self.options.clone() };
        let outline = match self.located.state.outline(&options, &mut self.warnings) {
            Err(error) if error.kind() == ErrorKind::HeightUnavailable => return Ok(None),
            outline => outline?,
        };
        let modules = Modules::new(held, &self.options, &mut self.warnings)?;
        Follower::new(held.clone(), modules, outline.survey.contracts).map(Some)
    }

    /// Feeds the whole state at `height`, or at the latest.
    fn load(
        &mut self,
        held: Option<ChainState>,
        height: Option<u64>,
        feed: &mut Feed,
    ) -> Result<Follower, Error> {
        let NodeSource { located, options, warnings, .. } = self;
        let options = &Options { height, ..options.clone() };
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

        let earlier = held.as_ref().map(ChainState::stores).unwrap_or_default();
        let private = Private {
            stores_read: outline.selected.clone(),
            stores_removed: earlier
                .into_iter()
                .filter(|store| !outline.stores.contains(store))
                .collect(),
            context,
            settings_hash: Some(modules::settings_hash(options)?),
            ..Private::default()
        };
        let mut chain = ChainState {
            chain_id: outline
                .survey
                .chain_id
                .clone()
                .or(held.as_ref().and_then(|held| held.chain_id.clone())),
            source: located.path.display().to_string(),
            stores_left_out: outline
                .stores
                .iter()
                .filter(|store| !outline.selected.contains(store))
                .cloned()
                .collect(),
            ..ChainState::unread(outline.height, private)
        };
        if let Some(held) = &held {
            modules::check_versions(held, &chain, options)?;
        }
        let modules = Modules::new(&chain, options, warnings)?;
        let mut follower =
            Follower::new(chain.clone(), modules, std::mem::take(&mut outline.survey.contracts))?;
        let mut state = feed.state(&follower.decoder, Some(outline.entries))?;
        let proof = located
            .state
            .read(&outline, options, &mut |store, key, value| Ok(state.put(store, key, value)?))?;

        (chain.app_hash, chain.verified) = (proof.app_hash, proof.verified);
        if let Some(held) = held.as_ref().filter(|held| held.height == outline.height) {
            if held.app_hash != proof.app_hash && (held.verified || !proof.verified) {
                return Err(
                    held.another_chain(outline.survey.chain_id.as_deref(), Some(proof.app_hash))
                );
            }
            chain.verified |= held.verified;
        }
        state.finish(chain.to_checkpoint()?, outline.selected)?;
        follower.state = chain;
        Ok(follower)
    }
}
