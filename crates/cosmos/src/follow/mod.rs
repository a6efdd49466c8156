//! Bringing a chain's tables up to date, block by block, from whichever source has each block.
//!
//! A database's trees are preferred for the writes, as they are proven and leave no store out. A
//! stream adds the transactions, and is the source of writes where there are no trees.

mod consume;
mod follower;
mod load;
mod seen;
mod start;
mod trees;

use rowcast_engine::{Block, Feed, Gap};

use follower::Changes;
pub(crate) use follower::Follower;
pub(crate) use load::Load;
use trees::Difference;

use crate::genesis::Genesis;
use crate::locate::Located;
use crate::stream::{BlockInfo, Next, Stream, Streamed};
use crate::{ChainState, Error, ErrorKind, Options, redecode};

/// A stream this far behind its node has stopped, as when the plugin has died.
const MAX_STREAM_LAG: u64 = 4;
/// Further behind, `--resync` without `--history` goes straight to the last state.
const MAX_BLOCKS_BEHIND: u64 = 100_000;

pub(crate) const EARLIER_HEIGHTS: &str = "--app-hash proves only the last height; earlier ones are checked against the node's own records";

#[derive(Default)]
pub(crate) struct Sources {
    pub(crate) snapshot: Option<Located>,
    /// A node's database.
    pub(crate) node: Option<Located>,
    /// Whether the user named it. Otherwise it was found near the stream, and only serves that.
    pub(crate) is_node_given: bool,
    pub(crate) stream: Option<Stream>,
}

impl Sources {
    fn initial_height(&self) -> u64 {
        let genesis = self.stream.as_ref().and_then(|stream| {
            Genesis::near(stream.folder()).or_else(|| self.node.as_ref()?.genesis())
        });
        genesis.map_or(1, |genesis| genesis.initial_height())
    }

    fn latest_of_node(&mut self) -> Option<u64> {
        Some(self.node.as_mut()?.state.database()?.latest)
    }
}

/// One read.
pub(crate) struct Run<'a> {
    pub(crate) options: &'a Options,
    pub(crate) warnings: &'a mut Vec<String>,
    pub(crate) shutdown: rowcast_engine::Shutdown,
    /// How often a node has pruned a state while it was being read.
    pub(crate) times_overtaken: u32,
    pub(crate) has_stream: bool,
    pub(crate) has_fed: bool,
}

impl Run<'_> {
    fn check_stop(&self) -> Result<(), Error> {
        match self.shutdown.is_stopped() {
            true => Err(Error::new(ErrorKind::Stopped, "stopped")),
            false => Ok(()),
        }
    }

    /// `known` is where the last read left off, if the sink still stands there.
    pub(crate) fn catch_up(
        &mut self,
        sources: &mut Sources,
        held: Option<ChainState>,
        known: Option<Follower>,
        feed: &mut Feed,
    ) -> Result<Option<Follower>, Error> {
        let (options, is_first) = (self.options, known.is_none());
        // The stream is listed first, so that the database has whatever it has.
        sources.stream.iter_mut().try_for_each(Stream::refresh)?;
        if let Some(database) = sources.node.as_mut().and_then(|node| node.state.database()) {
            database.refresh()?;
        }
        let last_streamed =
            sources.stream.as_ref().and_then(|stream| stream.heights().last().copied());
        feed.report_tip(last_streamed.max(sources.latest_of_node()).unwrap_or_default())?;
        if let Some(node) = sources
            .node
            .as_mut()
            .filter(|_| (is_first || options.app_hash.is_some()) && !self.has_stream)
        {
            // What is wrong with the last height is said before any other is written.
            self.outline(node, options, held.as_ref())?;
        }
        if let Some((stream, held)) = sources.stream.as_mut().zip(held.as_ref()) {
            seen::check(stream, held, is_first, options.consume_spool, feed)?;
        }

        let rereads = options.resync && !options.follow && !self.has_stream;
        let mut follower = match (known, &held) {
            (Some(follower), _) => follower,
            (None, Some(held)) if rereads && self.is_far_behind(sources, held) => {
                self.resync(sources, held, None, feed)?
            }
            (None, Some(held)) => self.resume(sources, held, feed)?,
            (None, None) => match self.start(sources, feed)? {
                Some(follower) => follower,
                None => return Ok(None),
            },
        };
        let has_loaded = self.has_fed;
        let is_before_last =
            options.height.or(sources.latest_of_node()) > Some(follower.state.height);
        if options.app_hash.is_some() && self.has_stream && !has_loaded {
            self.warnings.push("--app-hash was not used, as the snapshot was not needed".into());
        } else if options.app_hash.is_some() && !self.has_stream && is_before_last {
            self.warnings.push(EARLIER_HEIGHTS.into());
        }
        if let Some((stream, held)) =
            sources.stream.as_mut().zip(held.as_ref()).filter(|_| options.consume_spool)
        {
            consume::consume(stream, held.height, &follower, self.warnings, feed)?;
        }
        while options.height.is_none_or(|last| follower.state.height < last)
            && self.check_stop().is_ok()
        {
            if !self.advance(sources, &mut follower, feed)? {
                break;
            }
        }
        if let Some(last) = options
            .height
            .filter(|last| follower.state.height != *last && self.check_stop().is_ok())
        {
            let message =
                format!("the sources lead to height {}, and not to {last}", follower.state.height);
            return Err(Error::new(ErrorKind::HeightUnavailable, message));
        }

        let is_in_doubt = follower.state.incomplete_since().is_some();
        let has_tree = sources.latest_of_node() >= Some(follower.state.height);
        if let Some(node) = sources.node.as_mut().filter(|_| {
            has_tree && options.resync && (is_in_doubt || !options.follow && !has_loaded)
        }) {
            let height = Some(follower.state.height);
            follower = self.load(
                node,
                Load { held: Some(&follower.state), height, streamed: None },
                feed,
            )?;
        } else if is_first && !self.has_fed && held.is_some() {
            // This builds what the settings have added, such as indexes and histories.
            feed.block(&follower.decoder, Block::new(), follower.state.to_checkpoint()?)?;
        }
        Ok(Some(follower).filter(|_| held.is_some() || self.has_fed))
    }

    fn is_far_behind(&self, sources: &mut Sources, held: &ChainState) -> bool {
        !self.options.history
            && self.options.height.or(sources.latest_of_node())
                > Some(held.height + MAX_BLOCKS_BEHIND)
    }

    /// Takes one step towards the tip. Returns false if there is none to take.
    fn advance(
        &mut self,
        sources: &mut Sources,
        follower: &mut Follower,
        feed: &mut Feed,
    ) -> Result<bool, Error> {
        let (options, height) = (self.options, follower.state.height + 1);
        let next =
            sources.stream.as_mut().map_or(Ok(Next::Waiting), |stream| stream.next(height))?;
        let (mut streamed, later) = match next {
            Next::Ready(block) => (Some(block), None),
            Next::Missing(later) => (None, Some(later)),
            Next::Waiting
                if self.has_stream
                    && options.follow
                    && sources.latest_of_node() >= Some(height + MAX_STREAM_LAG) =>
            {
                self.warnings.push("the stream has fallen behind its node, so blocks are read from the node's database, without their transactions".to_owned());
                (None, None)
            }
            // The stream's files are about to come, with the transactions.
            Next::Waiting if self.has_stream && (options.follow || !sources.is_node_given) => {
                return Ok(false);
            }
            Next::Waiting if sources.latest_of_node() < Some(height) => return Ok(false),
            Next::Waiting => (None, None),
        };
        if let Some(block) = &mut streamed {
            seen::check_link(&follower.state, block)?;
        }
        if self.read_trees(sources, follower, streamed.as_deref_mut(), feed)? {
            return Ok(true);
        }

        match (streamed, sources.stream.as_mut().zip(later)) {
            (Some(block), _) => {
                follower.state.source = sources
                    .stream
                    .iter()
                    .map(|stream| stream.folder().display().to_string())
                    .collect();
                self.read_streamed(follower, &block, feed)?;
            }
            (None, Some((stream, later))) if !options.resync => {
                let gap = Gap::before(height, later);
                if let Some(gap) = gap.filter(|_| !options.gap_policy.allow_gaps) {
                    let way = match &sources.node {
                        Some(node) => format!(", and {} does not have that either. Pass --resync to reconcile the tables with a newer state", node.path.display()),
                        None => ". Also give the node's home to have that read from its database, or with --resync a newer state".to_owned(),
                    };
                    let (folder, held) = (stream.folder().display(), height - 1);
                    let message = format!(
                        "the tables stay at height {held}, as {folder} lacks {gap}{way}; or pass --allow-gaps to go on without those changes"
                    );
                    return Err(Error::new(ErrorKind::Gap, message));
                }
                // Until a block after it is whole, its own may yet come.
                let Some(next) = stream.first_whole(later)? else { return Ok(false) };
                follower.state.pass(Gap::before(height, next));
            }
            (None, _) => {
                *follower = self.resync(sources, &follower.state, later, feed)?;
                if follower.state.height < height {
                    return Err(Error::new(
                        ErrorKind::Gap,
                        format!("no source has block {height} or a state after it"),
                    ));
                }
            }
        }
        Ok(true)
    }

    /// Returns whether the node's database had the next block.
    fn read_trees(
        &mut self,
        sources: &mut Sources,
        follower: &mut Follower,
        streamed: Option<&mut Streamed>,
        feed: &mut Feed,
    ) -> Result<bool, Error> {
        let Some(node) = sources.node.as_mut().filter(|_| follower.modules.records.is_some())
        else {
            return Ok(false);
        };
        let Some(database) = node.state.database() else { return Ok(false) };
        let height = follower.state.height + 1;
        if database.latest < height {
            database.refresh()?;
        }
        let Some((from, to)) = database.commit_info(height - 1)?.zip(database.commit_info(height)?)
        else {
            return Ok(false);
        };
        if follower.state.app_hash.is_some_and(|held| held != from.app_hash()) {
            if follower.state.has_certain_hash() {
                return Err(follower.state.another_chain(None, Some(from.app_hash())));
            }
            // An unverified snapshot's hash may lack a memory store. Or its rows are not the chain's.
            *follower = self.load(
                node,
                Load { held: Some(&follower.state), height: Some(height - 1), streamed: None },
                feed,
            )?;
            return Ok(true);
        }
        let mut own = BlockInfo::at(height);
        let (info, counted) =
            streamed.map_or((&mut own, None), |block| (&mut block.info, Some(&block.writes[..])));
        seen::check_hash(info, to.app_hash(), &database.place())?;
        info.app_hash = Some(to.app_hash());
        info.time = info.time.or(to.time);

        match trees::difference(database, &from, &to, &self.options.only)? {
            Difference::Pruned => return Ok(false),
            Difference::NeedsState => {
                let streamed = counted
                    .map(|writes| Streamed { info: std::mem::take(info), writes: writes.to_vec() });
                *follower = self.load(
                    node,
                    Load {
                        held: Some(&follower.state),
                        height: Some(height),
                        streamed: streamed.as_ref(),
                    },
                    feed,
                )?;
            }
            Difference::Writes(writes) => {
                follower.state.source = database.place();
                let contract_entries = &mut |_: &mut Feed, _: &Follower, address: &[u8]| {
                    trees::contract_entries(database, &to, address)
                };
                let changes = Changes { writes: &writes, are_proven: true, contract_entries };
                follower.apply(
                    info,
                    counted.unwrap_or(&writes),
                    changes,
                    self.options,
                    self.warnings,
                    feed,
                )?;
                self.has_fed = true;
            }
        }
        Ok(true)
    }

    fn read_streamed(
        &mut self,
        follower: &mut Follower,
        block: &Streamed,
        feed: &mut Feed,
    ) -> Result<(), Error> {
        // The SDK's distribution module records each block's proposer.
        const BUSY_STORE: &str = "distribution";
        let is_expected =
            follower.state.private.stores_read.iter().any(|store| store == BUSY_STORE);
        if block.writes.is_empty()
            || is_expected && block.writes.iter().all(|write| write.store != BUSY_STORE)
        {
            self.warnings.push(
                "a streamed block lacks writes that blocks normally have. Unless `keys` in the node's app.toml is [\"*\"], the tables of the stores that it leaves out go stale".to_owned(),
            );
        }
        feed.backdate(
            follower.modules.records.is_some()
                && crate::modules::decodes_all(&follower.state, self.options),
        );
        let changes = Changes {
            writes: &block.writes,
            are_proven: false,
            contract_entries: &mut redecode::contract_entries,
        };
        self.has_fed = true;
        follower.apply(&block.info, &block.writes, changes, self.options, self.warnings, feed)
    }
}
