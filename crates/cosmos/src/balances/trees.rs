//! The balances in a node's database, at each height that it retains.

use std::path::Path;

use rowcast_table::{Row, Text, Value};

use super::decoder::{self, BalanceDecoder, STORE};
use super::state;
use crate::context::Context;
use crate::database::{CommitInfo, Database};
use crate::iavl::WalkError;
use crate::input::{Input, StateSource};
use crate::{AppHash, Error, ErrorKind, HeightSet, Options, Result, heights};

/// The `bank` trees of a node's database. Each balance is proven against the app hash that the node
/// recorded for its height.
///
/// A method that reads a height fails with [`ErrorKind::PrunedDuringRead`] if that is gone, and with
/// [`ErrorKind::UnknownVersion`] if its balances cannot be decoded.
pub struct BalanceTrees {
    database: Database,
    options: Options,
    decoder: Option<BalanceDecoder>,
}

impl BalanceTrees {
    pub(super) fn new(database: Database, options: Options) -> BalanceTrees {
        BalanceTrees { database, options, decoder: None }
    }

    /// The database.
    pub fn path(&self) -> &Path {
        self.database.path()
    }

    /// The node's height.
    pub fn latest(&self) -> u64 {
        self.database.latest
    }

    /// The app hash that the node recorded for `height`. It may outlive the trees.
    ///
    /// # Errors
    /// If the database cannot be read.
    pub fn recorded_hash(&mut self, height: u64) -> Result<Option<AppHash>> {
        self.database.recorded_hash(height)
    }

    /// The heights whose balances the node has by now, in a form that can be decoded.
    ///
    /// # Errors
    /// If the database cannot be read, or it has no such height.
    pub fn heights(&mut self) -> Result<HeightSet> {
        self.database.refresh()?;
        let mut retained = HeightSet::default();
        retained.extend(self.database.retained_heights(STORE)?);
        let (place, count) = (self.database.place(), retained.len());
        let nth = |rank: u64| retained.ranges().flatten().nth(rank as usize).unwrap_or(u64::MAX);
        let mut context = |rank: u64| -> Result<Option<Context>> {
            let options = Options { height: Some(nth(rank)), ..self.options.clone() };
            match state::outline(&mut self.database, &options) {
                Err(error) if is_gone(&error) => Ok(None),
                found => Ok(Some(found?.1)),
            }
        };

        // A root can outlive its tree, and the oldest trees may have the keys from before SDK 0.43.
        let ranks = count.checked_sub(1).map(|last| 0..=last);
        let is_readable = |rank| Ok(context(rank)?.is_some_and(|it| !it.is_before_043));
        let first = ranks.map(|ranks| first_where(ranks, is_readable)).transpose()?.flatten();
        let Some(first) = first else {
            return Err(failure!(
                UnknownVersion,
                "{place} has no balances in the form of SDK 0.43 or later"
            ));
        };
        // The newest may be from after an upgrade to a version that no layout describes.
        let mut is_unknown = |rank| -> Result<bool> {
            context(rank)?.map_or(Ok(false), |context| Ok(!decoder::describes(&context)?))
        };
        let mut last = count - 1;
        if is_unknown(last)? {
            let unknown = first_where(first..=last, is_unknown)?;
            last = unknown.unwrap_or(last).saturating_sub(1).max(first);
        }
        let Some(context) = context(last)? else { return Err(pruned(&self.database)) };
        self.decoder = Some(BalanceDecoder::new(&context, &place)?);
        Ok(retained.within(nth(first)..=nth(last)))
    }

    /// Visits every balance at `height`: its address, denom and amount.
    ///
    /// # Errors
    /// Also if `visit` fails.
    pub fn read<E: From<Error>>(
        &mut self,
        height: u64,
        visit: impl FnMut(Row) -> Result<(), E>,
    ) -> Result<(), E> {
        let options = Options { height: Some(height), ..self.options.clone() };
        let read = state::outline(&mut self.database, &options)
            .and_then(|outline| state::read(&mut self.database, outline, &options, visit));
        read.map_err(|error| if is_gone(&error) { pruned(&self.database) } else { error })?
    }

    /// Visits each balance that differs between two heights, as it is at each. That costs only as much
    /// as has changed.
    ///
    /// # Errors
    /// Also if `visit` fails.
    pub fn diff<E: From<Error>>(
        &mut self,
        heights: [u64; 2],
        mut visit: impl FnMut([Option<Row>; 2]) -> Result<(), E>,
    ) -> Result<(), E> {
        let commits = [self.commit(heights[0])?, self.commit(heights[1])?];
        let (database, decoder) = self.parts()?;
        let mut compare = |key: &[u8], values: [Option<&[u8]>; 2]| {
            let [old, new] =
                values.map(|value| value.map_or(Ok(None), |it| decoder.decode(key, it)));
            let rows = [old?, new?];
            if rows[0] == rows[1] { Ok(()) } else { visit(rows) }
        };
        let mut visited = Ok(());
        let walked = database.diff(None, commits.each_ref(), STORE, &mut |key, old, new| {
            if old != new {
                visited = compare(key, [old, new]);
            }
            visited.is_ok()
        });
        walked.map_err(|error| database.walk_failed(error))?;
        visited
    }

    /// A function that gives the amount of one balance at `height`, from its address and denom.
    ///
    /// # Errors
    /// If the height cannot be read.
    pub fn look_up(
        &mut self,
        height: u64,
    ) -> Result<impl FnMut(&Text, &Text) -> Result<Option<Value>>> {
        let commit = self.commit(height)?;
        let (database, decoder) = self.parts()?;
        Ok(move |address: &Text, denom: &Text| {
            let Some(key) = decoder::key(address, denom) else { return Ok(None) };
            let mut found = Ok(None);
            let walked = database.range(&commit, (STORE, &key), &mut |key, value| {
                found = decoder.decode(key, value);
                false
            });
            walked.map_err(|error| database.walk_failed(error))?;
            // The key may only begin the same, or the address may have another chain's prefix.
            let wanted = [address, denom].map(|text| Value::from(text.clone()));
            Ok(found?.filter(|row| row.starts_with(&wanted)).and_then(|mut row| row.pop()))
        })
    }

    fn commit(&mut self, height: u64) -> Result<CommitInfo> {
        self.database.commit_info(height)?.ok_or_else(|| pruned(&self.database))
    }

    fn parts(&mut self) -> Result<(&mut Database, &BalanceDecoder)> {
        if self.decoder.is_none() {
            self.heights()?;
        }
        let decoder = self.decoder.as_ref().ok_or_else(|| pruned(&self.database))?;
        Ok((&mut self.database, decoder))
    }
}

/// As [`heights::first_where`], and quick in the usual case that the first holds.
fn first_where(
    ranks: std::ops::RangeInclusive<u64>,
    mut holds: impl FnMut(u64) -> Result<bool>,
) -> Result<Option<u64>> {
    if holds(*ranks.start())? {
        Ok(Some(*ranks.start()))
    } else {
        heights::first_where(ranks, holds)
    }
}

fn is_gone(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::HeightUnavailable | ErrorKind::PrunedDuringRead)
}

fn pruned(database: &Database) -> Error {
    database.walk_failed(WalkError::Pruned)
}
