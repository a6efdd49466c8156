//! Carries out the plan's steps, and narrows down what does not add up.

use std::ops::Range;

use rowcast_cosmos::ErrorKind::{PrunedDuringRead, UnknownVersion};
use rowcast_cosmos::HeightSet;
use rowcast_sql::{Ledger, Side};

use super::plan::{self, Method, Origin, Span, Step};
use super::sources::{Sources, Watch, check_hash, warn};
use crate::{Error, Progress};

/// Why a step did not get to its end.
enum Failure {
    /// The balances that were being read cannot be had, perhaps only at that height.
    Source(rowcast_cosmos::Error),
    Fatal(Error),
}

impl From<rowcast_cosmos::Error> for Failure {
    fn from(error: rowcast_cosmos::Error) -> Failure {
        Failure::Source(error)
    }
}

impl From<rowcast_sql::Error> for Failure {
    fn from(error: rowcast_sql::Error) -> Failure {
        Failure::Fatal(error.into())
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure::Fatal(error)
    }
}

pub(super) struct Executor<'a> {
    ledger: &'a mut Ledger,
    sources: &'a mut Sources,
    watch: Watch<'a>,
    /// The height whose balances are all on the closing side. The next step may open with them.
    closed_at: Option<u64>,
    /// How far to stay above what a node has pruned. It grows until a read outruns the pruning.
    margin: u64,
}

impl<'a> Executor<'a> {
    pub(super) fn new(ledger: &'a mut Ledger, sources: &'a mut Sources, watch: Watch<'a>) -> Self {
        Executor { ledger, sources, watch, closed_at: None, margin: 0 }
    }

    /// Checks all that can be of `heights`, leaves the mismatches in the ledger, and returns the steps.
    pub(super) fn run(mut self, heights: &HeightSet) -> Result<Vec<Step>, Error> {
        let (mut steps, mut done) = (Vec::new(), 0);
        while let Some(step) = plan::next(heights, &self.sources.available, done) {
            // A step that fails takes heights from a source, so the next plan is another.
            if self.take(step)? {
                (done, self.margin) = (step.span[1], 0);
                steps.push(step);
            }
        }
        Ok(steps)
    }

    /// Returns whether the span was checked.
    fn take(&mut self, Step { span, method }: Step) -> Result<bool, Error> {
        match method {
            Method::History => _ = self.ledger.record_by_history(span)?,
            Method::Diff(node) => {
                self.closed_at = None;
                if let Err(failure) = self.check_trees(node, span) {
                    return self.give_up(Origin::Trees(node), span, failure).map(|()| false);
                }
            }
            Method::States([opening, closing]) => {
                if self.closed_at.take() == Some(span[0]) {
                    self.ledger.swap_sides()?;
                } else if !self.load(Side::Opening, opening, span[0])? {
                    return Ok(false);
                }
                if !self.load(Side::Closing, closing, span[1])? {
                    return Ok(false);
                }
                self.ledger.record(span)?;
                self.closed_at = Some(span[1]);
            }
        }
        Ok(true)
    }

    /// Puts all balances of a height on a side. Returns whether they could be had.
    fn load(&mut self, side: Side, origin: Origin, height: u64) -> Result<bool, Error> {
        self.ledger.clear(side)?;
        let read: Result<(), Failure> = match origin {
            Origin::Table => return Ok(self.ledger.add_stored(side, None).map(|()| true)?),
            Origin::History => {
                return Ok(self.ledger.add_stored(side, Some(height)).map(|()| true)?);
            }
            Origin::Trees(node) => {
                self.check_chain(node, height)?;
                let node = &mut self.sources.nodes[node];
                let place = node.path().display();
                (self.watch)(Progress::Began(&format!("Reading {place} at height {height}")));
                node.read(height, |balance| Ok(self.ledger.add(side, balance)?))
            }
            Origin::Snapshot(number) => {
                let app_hash = self.sources.app_hash(height, self.ledger)?;
                let snapshot = &mut self.sources.snapshots[number];
                let place = snapshot.path().display();
                let Some(app_hash) = app_hash else {
                    let finding =
                        format!("cannot be verified, as the database lacks block {height}");
                    warn(self.watch, format!("{place} {finding}. Its balances are not used"));
                    self.sources.give_up_before(origin, u64::MAX);
                    return Ok(false);
                };
                (self.watch)(Progress::Began(&format!("Reading {place} at height {height}")));
                snapshot.read(app_hash, |balance| Ok(self.ledger.add(side, balance)?))
            }
        };
        match read {
            Ok(()) => Ok(true),
            Err(failure) => self.give_up(origin, [height; 2], failure).map(|()| false),
        }
    }

    /// Takes from `origin` the heights that `failure` in a span shows it to lack, or ends the run.
    fn give_up(&mut self, origin: Origin, [from, to]: Span, failure: Failure) -> Result<(), Error> {
        let error = match failure {
            Failure::Source(error) => error,
            Failure::Fatal(error) => return Err(error),
        };
        // A step may have been cut short while it was sending balances.
        self.ledger.clear(Side::Closing)?;
        let (place, is_needed) = match origin {
            Origin::Trees(node) if error.kind() == PrunedDuringRead => {
                let node = &mut self.sources.nodes[node];
                let oldest = node.heights()?.first().unwrap_or(u64::MAX);
                let first =
                    oldest.max(from + 1).saturating_add(self.margin).min(to + 1).max(oldest);
                let place = node.path().display();
                warn(
                    self.watch,
                    format!(
                        "{place} lacks heights that were being read, as pruning leaves it; going on from {first}"
                    ),
                );
                self.sources.give_up_before(origin, first);
                self.margin = self.margin.saturating_mul(4).max(1);
                return Ok(());
            }
            Origin::Trees(node) => (self.sources.nodes[node].path(), true),
            Origin::Snapshot(number) => {
                let snapshot = &self.sources.snapshots[number];
                (snapshot.path(), snapshot.is_named())
            }
            Origin::Table | Origin::History => return Err(error.into()),
        };
        if is_needed && error.kind() != UnknownVersion {
            return Err(error.into());
        }
        warn(self.watch, format!("the balances of {} are not used: {error}", place.display()));
        self.sources.give_up_before(origin, u64::MAX);
        Ok(())
    }

    fn check_chain(&mut self, node: usize, height: u64) -> Result<(), Error> {
        if let Some((_, known)) = self.ledger.last_app_hash(height..=height)? {
            check_hash(&mut self.sources.nodes[node], height, &known)?;
        }
        Ok(())
    }

    /// The mismatches of the whole span are kept until they are narrowed down, so that none is lost if
    /// the node prunes meanwhile.
    fn check_trees(&mut self, node: usize, span: Span) -> Result<(), Failure> {
        let (first, retained) =
            (self.ledger.next_number(), self.sources.heights(Origin::Trees(node)));
        let whole = match self.record(node, span) {
            Ok(whole) => whole,
            Err(failure) => return self.discard_from(first, failure),
        };
        if whole.is_empty() || plan::middle(&retained, span).is_none() {
            return Ok(());
        }
        let blocks = format!("blocks {} to {}", span[0] + 1, span[1]);
        (self.watch)(Progress::Began(&format!("Searching {blocks} for what does not add up")));
        match self.narrow(node, &retained, span) {
            Ok(()) => self.ledger.discard(whole)?,
            Err(Failure::Source(error))
                if matches!(error.kind(), PrunedDuringRead | UnknownVersion) =>
            {
                warn(
                    self.watch,
                    format!("the mismatches of {blocks} are not narrowed down: {error}"),
                );
                self.ledger.discard(whole.end..self.ledger.next_number())?;
            }
            Err(failure) => return Err(failure),
        }
        Ok(())
    }

    /// Forgets the mismatches from the number `first` on, which `failure` has left unfinished.
    fn discard_from(&mut self, first: u64, failure: Failure) -> Result<(), Failure> {
        if let Failure::Source(_) = failure {
            self.ledger.discard(first..self.ledger.next_number())?;
        }
        Err(failure)
    }

    /// Records the mismatches of a span that is known to have some, in the smallest spans that the
    /// `retained` heights allow. All balances are bisected together.
    fn narrow(&mut self, node: usize, retained: &HeightSet, span: Span) -> Result<(), Failure> {
        let Some(middle) = plan::middle(retained, span) else {
            return self.record(node, span).map(drop);
        };
        if self.search(node, retained, [span[0], middle])? {
            self.search(node, retained, [middle, span[1]]).map(drop)
        } else {
            self.narrow(node, retained, [middle, span[1]])
        }
    }

    /// The same for any span. Returns whether it has a mismatch.
    fn search(&mut self, node: usize, retained: &HeightSet, span: Span) -> Result<bool, Failure> {
        if plan::middle(retained, span).is_none() {
            return Ok(!self.record(node, span)?.is_empty());
        }
        self.diff(node, span)?;
        if self.ledger.adds_up(span)? {
            return Ok(false);
        }
        self.narrow(node, retained, span).map(|()| true)
    }

    /// Records the mismatches of a span as a whole, and returns their numbers.
    fn record(&mut self, node: usize, span: Span) -> Result<Range<u64>, Failure> {
        self.diff(node, span)?;
        let numbers = self.ledger.record(span)?;
        let mut look_up = self.sources.nodes[node].look_up(span[1])?;
        self.ledger.fill_unchanged(numbers.clone(), |address, denom| {
            look_up(address, denom).map_err(Failure::Source)
        })?;
        Ok(numbers)
    }

    /// Puts the balances that differ between the ends of a span on the ledger's sides.
    fn diff(&mut self, node: usize, span: Span) -> Result<(), Failure> {
        const SIDES: [Side; 2] = [Side::Opening, Side::Closing];
        for (side, height) in SIDES.into_iter().zip(span) {
            self.ledger.clear(side)?;
            self.check_chain(node, height)?;
        }
        self.sources.nodes[node].diff(span, |balances| {
            for (side, balance) in SIDES.into_iter().zip(balances) {
                balance.map_or(Ok(()), |balance| self.ledger.add(side, balance))?;
            }
            Ok(())
        })
    }
}
