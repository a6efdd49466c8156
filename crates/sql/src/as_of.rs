//! Which heights the histories answer for.

use std::collections::BTreeMap;

use rowcast_engine::RAW_TABLE;
use rowcast_table::{Retention, TableInfo};

use crate::{Error, Remedy, Result};

/// The heights that a table's history answers for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Recorded {
    /// The stream whose heights they are.
    pub stream: String,
    /// The first.
    pub since: u64,
    /// The last, which is where the stream stands.
    pub until: u64,
    /// The first and last height of each stretch between them whose blocks were not seen.
    pub holes: Vec<[u64; 2]>,
}

impl Recorded {
    /// Why it has no answer for `height`.
    fn why_not_at(&self, height: u64) -> Option<String> {
        let Recorded { since, until, holes, .. } = self;
        match holes.iter().find(|[first, last]| (*first..=*last).contains(&height)) {
            Some([first, last]) => Some(format!("its history has a hole from {first} to {last}")),
            None => (!(*since..=*until).contains(&height))
                .then(|| format!("its history covers {since} to {until}")),
        }
    }
}

/// A query's view of the database as of one height.
pub(crate) struct AsOf {
    pub(crate) height: u64,
    pub(crate) recorded: BTreeMap<String, Recorded>,
    /// The tables that only grow, by a key column `height`, each with the height that it was pruned before.
    pub(crate) by_height: BTreeMap<String, u64>,
    /// Whether the raw table has rows of several streams.
    pub(crate) is_raw_shared: bool,
}

impl AsOf {
    /// Checks that some table has the height, even if the query reads none.
    pub(crate) fn check(&self) -> Result<()> {
        let height = self.height;
        if self.recorded.values().any(|recorded| recorded.why_not_at(height).is_none()) {
            return Ok(());
        }
        let longest = self.recorded.values().min_by_key(|recorded| recorded.since);
        let Some(reason) = longest.and_then(|recorded| recorded.why_not_at(height)) else {
            let error = Error::not_recorded("the database keeps no history");
            return Err(error.with(Remedy::KeepHistory));
        };
        let message = format!("height {height} is not recorded in the database: {reason}");
        Err(Error::not_recorded(message))
    }

    pub(crate) fn check_table(&self, table: &str) -> Result<()> {
        let height = self.height;
        let refusal = |reason: &str| {
            Error::not_recorded(format!("height {height} of {table} is not recorded: {reason}"))
        };
        if table == RAW_TABLE && self.is_raw_shared {
            return Err(refusal("several streams share it, each with its own heights"));
        }
        let reason = match (self.recorded.get(table), self.by_height.get(table)) {
            (Some(recorded), _) => recorded.why_not_at(height),
            (None, Some(first)) => {
                (height < *first).then(|| format!("it was pruned before {first}"))
            }
            (None, None) => return Err(refusal("it keeps no history").with(Remedy::KeepHistory)),
        };
        reason.map_or(Ok(()), |reason| Err(refusal(&reason)))
    }

    /// Whether `table` had other rows at other heights. A history has the same for all.
    pub(crate) fn varies(&self, table: &TableInfo) -> bool {
        table.retention() != Retention::Everything || self.by_height.contains_key(table.name())
    }
}

/// The rows of the relation `history` as of `height`, which is an expression.
pub(crate) fn rows_at(history: &str, columns: &str, height: &str) -> String {
    let holds = format!("_from <= {height} AND (_to IS NULL OR _to > {height})");
    format!("SELECT {columns} FROM {history} WHERE {holds}")
}
