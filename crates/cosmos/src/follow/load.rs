//! A whole state, from a database or a snapshot.

use std::mem::take;

use rowcast_engine::{Feed, Gap, Part};

use super::{Follower, Run, seen};
use crate::chain::Private;
use crate::locate::Located;
use crate::modules::{self, Modules};
use crate::state::Outline;
use crate::stream::{BlockInfo, Streamed};
use crate::{ChainState, Error, ErrorKind, Options};

/// What a load is for.
#[derive(Clone, Copy, Default)]
pub(crate) struct Load<'a> {
    pub(crate) held: Option<&'a ChainState>,
    /// By default the latest.
    pub(crate) height: Option<u64>,
    /// Its block, if a stream has that.
    pub(crate) streamed: Option<&'a Streamed>,
}

impl Run<'_> {
    /// Looks a state over, and checks that it is of the chain that is `held`.
    pub(crate) fn outline(
        &mut self,
        located: &mut Located,
        options: &Options,
        held: Option<&ChainState>,
    ) -> Result<(Outline, ChainState), Error> {
        let mut outline = located.state.outline(options, self.warnings)?;
        outline.survey.chain_id =
            outline.survey.chain_id.or_else(|| located.genesis().map(|genesis| genesis.chain_id));
        let mut context = outline.survey.context();
        context.apply(options, self.warnings)?;
        if let Some(held) = held {
            let recorded = located.state.recorded_hash(held.height)?;
            held.check_successor(
                &outline,
                context.account_prefix.as_deref(),
                recorded,
                self.warnings,
            )?;
        }
        for layout in options
            .layouts
            .iter()
            .filter(|layout| !outline.stores.iter().any(|store| store == layout.store()))
        {
            self.warnings.push(format!(
                "{} is for store `{}`, which the chain does not have",
                layout.name(),
                layout.store()
            ));
        }

        let earlier =
            held.map(|held| modules::stores(held, options)).transpose()?.unwrap_or_default();
        let private = Private {
            stores_read: outline.selected.clone(),
            stores_removed: earlier
                .into_iter()
                .filter(|store| !outline.stores.contains(store))
                .collect(),
            context,
            entries_of_all_parts: (options.part != Part::WHOLE).then_some(outline.entries),
            has_transactions: self.has_stream
                || held.is_some_and(|held| held.private.has_transactions),
            ..Private::new(options)?
        };
        let repaired = |gap: &Gap| gap.repaired(outline.height);
        let chain = ChainState {
            chain_id: outline
                .survey
                .chain_id
                .clone()
                .or(held.and_then(|held| held.chain_id.clone())),
            source: located.path.display().to_string(),
            stores_left_out: outline
                .stores
                .iter()
                .filter(|store| !outline.selected.contains(store))
                .cloned()
                .collect(),
            is_rehashed: true,
            gaps: held.iter().flat_map(|held| held.gaps.iter().map(repaired)).collect(),
            ..ChainState::unread(outline.height, private)
        };
        Ok((outline, chain))
    }

    pub(crate) fn load(
        &mut self,
        located: &mut Located,
        load: Load<'_>,
        feed: &mut Feed,
    ) -> Result<Follower, Error> {
        let Load { held, height, streamed } = load;
        // A database's trusted hash is that of the last height, and was checked at the start.
        let app_hash = self.options.app_hash.filter(|_| located.state.database().is_none());
        let options = &Options { height, app_hash, ..self.options.clone() };
        let (mut outline, mut chain) = self.outline(located, options, held)?;
        if let Some(held) = held {
            if let Some(gap) =
                Gap::before(held.height + 1, chain.height).filter(|_| !options.resync)
            {
                let message = format!(
                    "the database is at height {}, and {} at {}, which leaves out {gap}. Pass --resync to reconcile the tables with it; their history then has a hole",
                    held.height, chain.source, chain.height
                );
                return Err(Error::new(ErrorKind::Gap, message));
            }
            modules::check_versions(held, &chain, options, options.follow)?;
        }
        feed.backdate(held.is_some_and(|held| {
            held.private.settings_hash == chain.private.settings_hash
                && modules::decodes_all(held, options)
        }));
        let modules = Modules::new(&chain, options, self.warnings)?;
        let (contracts, params) =
            (take(&mut outline.survey.contracts), take(&mut outline.survey.params));
        let mut follower = Follower::new(chain.clone(), modules, contracts, params)?;
        let legacy_rows = follower.legacy_rows();
        let share = options.part.of(outline.entries);
        let mut state = feed.state(&follower.decoder, Some(share.end - share.start))?;
        if let Some(held) = held {
            let mut restarted = held.private.meanings.withdrawn(&chain.private.meanings);
            if held.has_made_up_prefix(&chain.private.context) {
                restarted.extend(modules::CONSENSUS_TABLES.map(str::to_owned));
            }
            // Revision 0 left these tables empty. Decoding again, which clears the hash, mends their past.
            if held.private.revision == 0 && held.private.settings_hash.is_some() {
                let schema = follower.decoder.schema();
                restarted
                    .extend(legacy_rows.iter().map(|(table, _)| schema[*table].name().to_owned()));
            }
            state.restart_history(restarted);
            state.wrong_since(held.incomplete_since());
        }
        if options.part.index() == 0 {
            legacy_rows.into_iter().try_for_each(|(table, row)| state.derive(table, row))?;
        }
        let proof = located.state.read(&outline, options, &mut |store, key, value| {
            self.check_stop()?;
            Ok(state.put(store, key, value)?)
        })?;

        (chain.app_hash, chain.verified) = (Some(proof.app_hash), proof.verified);
        if let Some(held) =
            held.filter(|held| held.height == outline.height && held.app_hash.is_some())
        {
            if held.app_hash != chain.app_hash && (held.has_certain_hash() || !proof.verified) {
                return Err(held.another_chain(outline.survey.chain_id.as_deref(), chain.app_hash));
            }
            // A stream's hash is the node's too.
            chain.verified |= held.has_certain_hash();
        }
        let info = BlockInfo {
            app_hash: chain.app_hash.filter(|_| chain.verified),
            time: outline.time,
            ..BlockInfo::at(outline.height)
        };
        let records = match streamed {
            Some(block) => {
                seen::check_hash(&block.info, proof.app_hash, &chain.source)?;
                follower.records(&block.info, Some(&block.writes))
            }
            None => follower.records(&info, None),
        };
        records.into_iter().try_for_each(|(table, row)| state.add(table, row))?;
        state.finish(chain.to_checkpoint()?, outline.selected)?;
        follower.state = chain;
        self.has_fed = true;
        Ok(follower)
    }
}
