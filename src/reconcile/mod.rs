//! Reconciling the ledger: a balance at one verified height, plus its changes, must be the balance at
//! another.
//!
//! `sources` finds the heights that have verified balances, `plan` cuts the ledger into spans between
//! them, and `execute` has the database check each span.

mod execute;
mod plan;
mod sources;

use std::collections::BTreeMap;

use rowcast_cosmos::{BALANCES_TABLE, HeightSet};
use rowcast_sql::{Ledger, LedgerTables, Mismatch};

pub(crate) use sources::Request;

use crate::{Error, ErrorKind, Progress};
use execute::Executor;
use plan::{Method, Origin, Step};
use sources::{Sources, Watch};

pub(crate) const TABLES: LedgerTables =
    LedgerTables { blocks: "blocks", changes: "balance_changes", balances: BALANCES_TABLE };

/// How far a ledger was reconciled, and what was found. It keeps a transaction open until it is dropped.
#[non_exhaustive]
pub struct Reconciliation {
    /// The blocks whose changes were checked against the balances before and after them. Errors that
    /// cancel out between two heights that were compared do not show.
    pub reconciled: HeightSet,
    /// Those of them for which the balances' history stood in for a node or a snapshot.
    pub by_history: HeightSet,
    /// How many changes those blocks have.
    pub changes: u64,
    /// The other heights between the database's first block and its last block or state, by the reason.
    pub unchecked: BTreeMap<Unchecked, HeightSet>,
    /// The heights that have lost or gained rows since they were indexed.
    pub damaged: HeightSet,
    /// How many [mismatches](Reconciliation::mismatches) there are.
    pub mismatch_count: u64,
    ledger: Ledger,
}

/// Why a block was not reconciled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unchecked {
    /// It is before the first that was asked for.
    LeftOut,
    /// It is block 1. The balances before it are in the genesis file, and no hash covers them.
    Genesis,
    /// It was not read, or has no results, or lacks the events for a ledger.
    NoLedger,
    /// No unbroken ledger leads to it from verified balances.
    NoOpeningBalances,
    /// No unbroken ledger leads from it to verified balances.
    NoClosingBalances,
}

impl Reconciliation {
    /// Whether the heights that were [reconciled](Reconciliation::reconciled) add up, and none is
    /// damaged. `None` if nothing is wrong, but no height could be reconciled.
    pub fn adds_up(&self) -> Option<bool> {
        if self.mismatch_count > 0 || !self.damaged.is_empty() {
            return Some(false);
        }
        (!self.reconciled.is_empty()).then_some(true)
    }

    /// Each balance that does not add up, by height, address and denom, in the smallest span that the
    /// sources allow. They are read from the database a few at a time.
    pub fn mismatches(&mut self) -> impl Iterator<Item = Result<Mismatch, Error>> {
        self.ledger.mismatches().map(|mismatch| Ok(mismatch?))
    }
}

/// `None` if no transactions were read.
pub(crate) fn run(
    mut ledger: Ledger,
    request: &Request,
    watch: Watch,
) -> Result<Option<Reconciliation>, Error> {
    let kept = ledger.pruned_before()?;
    let (indexed, stored) =
        (request.coverage.since(kept), HeightSet::from_iter(ledger.heights(kept)?));
    if stored.is_empty() && indexed.blocks.is_empty() {
        return Ok(None);
    }
    if let Some(from) = request.from.filter(|from| *from > request.height) {
        let message =
            format!("the first height, {from}, is after the database's last, {}", request.height);
        return Err(Error::settings(message).with(rowcast_cosmos::Remedy::CheckFrom.into()));
    }
    check_trusted_hash(&mut ledger, request)?;
    watch(Progress::Began("Reconciling the ledger"));
    let first = kept.max(request.from.unwrap_or_default()).min(i64::MAX.cast_unsigned());
    let heights = stored.within(first..=u64::MAX);
    let mut damaged = indexed.ledger.within(first..=u64::MAX).without(&heights);
    damaged.extend(ledger.miscounted(first)?);

    let mut sources = Sources::open(request, &mut ledger, watch)?;
    let steps = Executor::new(&mut ledger, &mut sources, watch).run(&heights)?;
    let blocks = |step: &Step| step.span[0] + 1..=step.span[1];
    let reconciled = HeightSet::from_iter(steps.iter().map(blocks));
    let by_history =
        HeightSet::from_iter(steps.iter().filter(|step| uses_history(step)).map(blocks));
    let changes: Result<u64, _> = steps.iter().map(|step| ledger.change_count(step.span)).sum();

    let known = HeightSet::from_iter(indexed.blocks.ranges().chain(stored.ranges()));
    let last = known.last().unwrap_or_default().max(request.height);
    let all = HeightSet::from_iter(known.first().map(|first| first..=last));
    let unchecked = reasons(&all.without(&reconciled), first, &heights, &sources.all_heights());
    Ok(Some(Reconciliation {
        reconciled,
        by_history,
        changes: changes?,
        unchecked,
        damaged,
        mismatch_count: ledger.mismatch_count()?,
        ledger,
    }))
}

fn uses_history(step: &Step) -> bool {
    match step.method {
        Method::Diff(_) => false,
        Method::History => true,
        Method::States(origins) => origins.contains(&Origin::History),
    }
}

/// Without a state, a hash that the user trusts is that of the last block, which covers all before it.
fn check_trusted_hash(ledger: &mut Ledger, request: &Request) -> Result<(), Error> {
    let (Some(trusted), None) = (request.options.app_hash, request.app_hash) else { return Ok(()) };
    let height = request.height;
    let stored = ledger.last_app_hash(height..=height)?.map(|(_, hash)| hash);
    if stored == Some(trusted.to_string()) {
        return Ok(());
    }
    let stored = stored.as_deref().unwrap_or("none");
    let message =
        format!("the database has app hash {stored} at height {height}, not the trusted {trusted}");
    let remedy = rowcast_cosmos::Remedy::GiveAppHash(height + 1);
    Err(Error::new(ErrorKind::Source, message).with(remedy.into()))
}

/// Why the heights of `rest` were not reconciled. `ledger` is those from `first` on that have one.
fn reasons(
    rest: &HeightSet,
    first: u64,
    ledger: &HeightSet,
    with_balances: &HeightSet,
) -> BTreeMap<Unchecked, HeightSet> {
    let mut reasons = BTreeMap::<Unchecked, HeightSet>::new();
    let mut add = |reason, heights: &HeightSet| {
        heights.ranges().for_each(|stretch| reasons.entry(reason).or_default().insert(stretch));
    };
    let asked = rest.within(first..=u64::MAX);
    add(Unchecked::LeftOut, &rest.without(&asked));
    let lacking = asked.without(ledger);
    add(Unchecked::NoLedger, &lacking);
    let with_ledger = asked.without(&lacking);
    add(Unchecked::Genesis, &with_ledger.within(0..=1));
    for stretch in with_ledger.within(2..=u64::MAX).ranges() {
        // It has balances at one height at most, or it would have been reconciled.
        let (start, end) = stretch.into_inner();
        let opened = with_balances.within(start - 1..=end).first().unwrap_or(end);
        add(Unchecked::NoOpeningBalances, &(start..=opened).into());
        add(Unchecked::NoClosingBalances, &(opened + 1..=end).into());
    }
    reasons
}
