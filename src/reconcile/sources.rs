//! The balances that are at hand, and the checks that they are of the chain whose blocks the tables have.

use std::path::PathBuf;

use rowcast_cosmos::ErrorKind::{UnknownVersion, Unrecognised};
use rowcast_cosmos::{
    AppHash, BALANCES_TABLE, BalanceSnapshot, BalanceTrees, Balances, Coverage, HeightSet, Options,
};
use rowcast_sql::{Comparison, Ledger};

use super::plan::{Available, Origin};
use crate::{Diagnostic, Error, ErrorKind, Progress};

pub(super) type Watch<'a> = &'a mut dyn FnMut(Progress<'_>);

/// What to reconcile, and what is known so far.
pub(crate) struct Request<'a> {
    /// Nodes and snapshots. The rows of a state were compared with the first.
    pub(crate) paths: &'a [PathBuf],
    pub(crate) options: &'a Options,
    /// The database's height.
    pub(crate) height: u64,
    /// The verified hash there, if the database has a state.
    pub(crate) app_hash: Option<AppHash>,
    pub(crate) tables: &'a [Comparison],
    /// The heights whose state came from a stream, and so was never rehashed.
    pub(crate) streamed: HeightSet,
    /// What was indexed, by the checkpoints.
    pub(crate) coverage: Coverage,
    /// The first block to reconcile.
    pub(crate) from: Option<u64>,
}

#[derive(Default)]
pub(super) struct Sources {
    pub(super) available: Available,
    /// Only nodes that are known to be of the chain.
    pub(super) nodes: Vec<BalanceTrees>,
    pub(super) snapshots: Vec<BalanceSnapshot>,
    /// The state that the rows were compared with.
    state: Option<(u64, AppHash)>,
}

pub(super) fn warn(watch: Watch, message: impl std::fmt::Display) {
    watch(Progress::Warning(&Diagnostic::new(message)));
}

/// Fails if `node` has another app hash for `height` than the `known` one. Returns whether it has any.
pub(super) fn check_hash(node: &mut BalanceTrees, height: u64, known: &str) -> Result<bool, Error> {
    let Some(found) = node.recorded_hash(height)? else { return Ok(false) };
    if found.to_string() == known {
        return Ok(true);
    }
    let message = format!(
        "at height {height}, the database has app hash {known}, and {} has {found}. They are different chains",
        node.path().display()
    );
    Err(Error::new(ErrorKind::Source, message))
}

impl Sources {
    pub(super) fn open(
        request: &Request,
        ledger: &mut Ledger,
        watch: Watch,
    ) -> Result<Sources, Error> {
        let state = request.app_hash.map(|hash| (request.height, hash));
        let mut sources = Sources { state, ..Sources::default() };
        let are_tables_right = request.tables.iter().any(|it| {
            it.table.name() == BALANCES_TABLE && it.missing + it.different + it.extra == 0
        });
        if are_tables_right {
            sources.available.push((Origin::Table, (request.height..=request.height).into()));
        }

        let mut options = request.options.clone();
        for (position, path) in request.paths.iter().enumerate() {
            let found = match Balances::find(path, &options) {
                // The settings may also name sources that are not a chain's.
                Err(error) if position > 0 && error.kind() == Unrecognised => {
                    warn(watch, format!("{} has no balances, and is passed over", path.display()));
                    continue;
                }
                found => found?,
            };
            options.height = None;
            sources.snapshots.extend(found.snapshots);
            if let Some(node) = found.trees {
                sources.add_node(node, ledger, watch)?;
            }
        }

        if are_tables_right && let Some(recorded) = ledger.history()? {
            let mut unproven = request.streamed.clone();
            unproven.extend(recorded.holes.iter().map(|&[first, last]| first..=last));
            let heights = HeightSet::from(recorded.since..=recorded.until).without(&unproven);
            sources.available.push((Origin::History, heights));
        }
        for (number, snapshot) in sources.snapshots.iter().enumerate() {
            let heights = (snapshot.height()..=snapshot.height()).into();
            sources.available.push((Origin::Snapshot(number), heights));
        }
        Ok(sources)
    }

    fn add_node(
        &mut self,
        mut node: BalanceTrees,
        ledger: &mut Ledger,
        watch: Watch,
    ) -> Result<(), Error> {
        let latest = node.latest();
        let at_latest = self.app_hash(latest, ledger)?.map(|hash| (latest, hash.to_string()));
        let of_state = self.state.map(|(height, hash)| (height, hash.to_string()));
        let mut is_of_chain = false;
        for (height, known) in
            [ledger.last_app_hash(0..=latest)?, of_state, at_latest].iter().flatten()
        {
            is_of_chain |= check_hash(&mut node, *height, known)?;
        }
        if !is_of_chain {
            let place = node.path().display();
            let finding = "has no app hash in common with the database, so nothing shows that it is the same chain";
            warn(watch, format!("{place} {finding}. Its balances are not used"));
            return Ok(());
        }
        match node.heights() {
            Err(error) if error.kind() == UnknownVersion => warn(watch, error),
            heights => self.available.push((Origin::Trees(self.nodes.len()), heights?)),
        }
        self.nodes.push(node);
        Ok(())
    }

    /// The chain's app hash at `height`, if the tables or a node know it.
    pub(super) fn app_hash(
        &mut self,
        height: u64,
        ledger: &mut Ledger,
    ) -> Result<Option<AppHash>, Error> {
        if let Some((_, stored)) = ledger.last_app_hash(height..=height)?
            && let Ok(hash) = stored.parse()
        {
            return Ok(Some(hash));
        }
        for node in &mut self.nodes {
            if let Some(hash) = node.recorded_hash(height)? {
                return Ok(Some(hash));
            }
        }
        Ok(self.state.filter(|(own, _)| *own == height).map(|(_, hash)| hash))
    }

    pub(super) fn heights(&self, origin: Origin) -> HeightSet {
        let found = self.available.iter().find(|(own, _)| *own == origin);
        found.map(|(_, heights)| heights.clone()).unwrap_or_default()
    }

    /// Has `origin` give no balances below `height`.
    pub(super) fn give_up_before(&mut self, origin: Origin, height: u64) {
        for (_, heights) in self.available.iter_mut().filter(|(own, _)| *own == origin) {
            *heights = heights.within(height..=u64::MAX);
        }
    }

    /// The heights at which anything has balances.
    pub(super) fn all_heights(&self) -> HeightSet {
        HeightSet::from_iter(self.available.iter().flat_map(|(_, heights)| heights.ranges()))
    }
}
