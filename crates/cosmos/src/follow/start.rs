//! Where a run begins: with a first state, with a stream's first block, or with what the sink holds.

use rowcast_engine::{Feed, Gap};

use super::{Follower, Load, Run, Sources};
use crate::chain::Private;
use crate::locate::Located;
use crate::modules::{self, Modules};
use crate::{ChainState, Error, ErrorKind, Options, redecode};

impl Run<'_> {
    /// For a sink that holds nothing. `None` if the stream has no block yet.
    pub(super) fn start(
        &mut self,
        sources: &mut Sources,
        feed: &mut Feed,
    ) -> Result<Option<Follower>, Error> {
        let (options, initial) = (self.options, sources.initial_height());
        let from = options.from.unwrap_or_default();
        let first = sources
            .stream
            .as_ref()
            .and_then(|stream| stream.heights().range(from..).next().copied());
        if let Some(snapshot) = sources.snapshot.as_mut() {
            if options.from.is_some() {
                return Err(Error::settings(format!(
                    "{} is a snapshot, of one height; --from needs a node's database",
                    snapshot.path.display()
                )));
            }
            let height = options.height.filter(|_| !self.has_stream);
            return self.load(snapshot, Load { height, ..Load::default() }, feed).map(Some);
        }
        if let Some(node) =
            sources.node.as_mut().filter(|_| first.is_some() || sources.is_node_given)
        {
            let wanted = options.from.or(first.filter(|_| !options.history));
            let height = self.base_height(node, wanted, options.from.is_some(), options.history)?;
            // Without its tree, the first block is as good as a state.
            if first != Some(initial) || height == initial || options.from.is_some() {
                let streamed = sources
                    .stream
                    .as_mut()
                    .map(|stream| stream.block(height))
                    .transpose()?
                    .flatten();
                return self
                    .load(
                        node,
                        Load { held: None, height: Some(height), streamed: streamed.as_deref() },
                        feed,
                    )
                    .map(Some);
            }
        }

        let (Some(stream), Some(first)) = (&sources.stream, first) else { return Ok(None) };
        let gap = Gap::before(initial, first);
        if let Some(gap) = gap.filter(|_| !options.gap_policy.allow_partial) {
            let message = format!(
                "{} would be read from height {first}, and there is no state for it to build on: it lacks {gap}. Also give the node's home or a snapshot, or pass --allow-partial for tables of only what changes from there on",
                stream.folder().display()
            );
            return Err(Error::new(ErrorKind::Gap, message));
        }
        let private =
            Private { has_transactions: true, has_unseen_stores: true, ..Private::new(options)? };
        let state = ChainState {
            gaps: gap.into_iter().collect(),
            ..ChainState::unread(first - 1, private)
        };
        Follower::blank(state, options).map(Some)
    }

    /// The height to read a database's whole state at. That is `wanted`, if it is retained or
    /// `is_firm`; else the oldest one if it `wants_past`, and the last one otherwise.
    pub(super) fn base_height(
        &mut self,
        node: &mut Located,
        wanted: Option<u64>,
        is_firm: bool,
        wants_past: bool,
    ) -> Result<u64, Error> {
        let Some(database) = node.state.database() else { return Ok(0) };
        let last = self
            .options
            .height
            .filter(|height| !self.has_stream || *height < database.latest)
            .unwrap_or(database.latest);
        match wanted {
            Some(from) if is_firm && from > self.options.height.unwrap_or(u64::MAX) => {
                Err(Error::settings(format!("--from {from} is after --height {last}")))
            }
            Some(from) if is_firm => Ok(from),
            None if !wants_past => Ok(last),
            _ => {
                let oldest = database.oldest_before(last, &self.options.only)?;
                // A running node prunes the oldest next, so each failed try moves halfway to the last.
                let oldest =
                    last - (last - oldest).checked_shr(self.times_overtaken).unwrap_or_default();
                Ok(wanted.map_or(oldest, |wanted| {
                    if wanted < oldest && !wants_past { last } else { wanted.clamp(oldest, last) }
                }))
            }
        }
    }

    /// For a sink that holds `held`.
    pub(super) fn resume(
        &mut self,
        sources: &mut Sources,
        held: &ChainState,
        feed: &mut Feed,
    ) -> Result<Follower, Error> {
        let options = self.options;
        if let Some(height) = options.height.filter(|height| *height < held.height) {
            return Err(held.too_new(height));
        }
        let is_as_before = held.private.settings_hash == Some(modules::settings_hash(options)?)
            && feed.lost_tables().is_empty();
        let (needs_state, mut held) =
            (held.needs_state(options, feed.lost_tables())?, held.clone());
        if let Some(node) = &mut sources.node {
            let recorded = node.state.recorded_hash(held.height)?;
            let is_other = recorded.zip(held.app_hash).is_some_and(|(theirs, ours)| theirs != ours);
            if is_other && held.has_certain_hash() {
                return Err(held.another_chain(None, recorded));
            }
            let there = Options { height: Some(held.height), app_hash: None, ..options.clone() };
            match self.outline(node, &there, Some(&held)) {
                // An unverified snapshot's hash may lack a memory store.
                Ok(_) if !is_as_before || is_other => {
                    if needs_state.is_none() && !is_other && redecode::has_past(feed)? {
                        // Only this carries the past along.
                        held = redecode::run(held, options, self.warnings, feed)?.0.state;
                    }
                    return self.load(
                        node,
                        Load { held: Some(&held), height: there.height, streamed: None },
                        feed,
                    );
                }
                Ok((outline, _)) => {
                    held.verified |= held.is_rehashed;
                    held.private.has_transactions |= self.has_stream;
                    let modules = Modules::new(&held, options, self.warnings)?;
                    let survey = outline.survey;
                    return Follower::new(held, modules, survey.contracts, survey.params);
                }
                Err(error) if error.kind() == ErrorKind::HeightUnavailable => {}
                Err(error) => return Err(error),
            }
        }

        let made_up = held.has_made_up_prefix(&held.private.context);
        let needs_state = needs_state.or_else(|| {
            made_up.then(|| "the tables have consensus addresses with a wrong prefix".to_owned())
        });
        if !self.has_stream || needs_state.is_some() && options.resync {
            return self.resync(sources, &held, None, feed);
        } else if let Some(change) = needs_state {
            let message = format!(
                "{change}, and a stream cannot make up for that. Also give the node's home or a snapshot, with --resync"
            );
            return Err(Error::new(ErrorKind::Conflict, message));
        }
        held.private.has_transactions = true;
        let mut follower = match is_as_before {
            true => redecode::follower(held, options, self.warnings, feed)?,
            false => redecode::run(held, options, self.warnings, feed)?.0,
        };
        follower.state.private.settings_hash = Some(modules::settings_hash(options)?);
        Ok(follower)
    }

    /// Leaves the blocks after `held` out, if the user allows it, for a newer state. `next` is the
    /// height that the stream goes on with.
    pub(super) fn resync(
        &mut self,
        sources: &mut Sources,
        held: &ChainState,
        next: Option<u64>,
        feed: &mut Feed,
    ) -> Result<Follower, Error> {
        let options = self.options;
        let wants_past = !self.is_far_behind(sources, held);
        if let Some(node) = &mut sources.node {
            let height = self.base_height(node, next, false, wants_past)?.max(held.height);
            if let Some(database) = node.state.database().filter(|_| !options.resync) {
                let oldest = database.oldest_before(height, &options.only)?;
                let gap = Gap::before(held.height + 1, oldest.max(held.height + 1) + 1)
                    .map_or(String::new(), |gap| gap.to_string());
                let message = format!(
                    "the database is at height {}, and {} has pruned what it takes to read {gap}. Pass --resync to reconcile the tables with a newer state; their history then has a hole",
                    held.height,
                    database.place()
                );
                return Err(Error::new(ErrorKind::Gap, message));
            }
            let streamed =
                sources.stream.as_mut().map(|stream| stream.block(height)).transpose()?.flatten();
            return self.load(
                node,
                Load { held: Some(held), height: Some(height), streamed: streamed.as_deref() },
                feed,
            );
        }
        let snapshot = sources.snapshot.as_mut().ok_or_else(|| {
            Error::settings(
                "--resync needs a newer state: also give the node's home, or a snapshot",
            )
        })?;
        self.load(
            snapshot,
            Load {
                held: Some(held),
                height: options.height.filter(|_| !self.has_stream),
                streamed: None,
            },
            feed,
        )
    }
}
