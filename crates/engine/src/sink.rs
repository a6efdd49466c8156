//! What a sink is.

use std::collections::BTreeSet;
use std::convert::Infallible;

use rowcast_table::{Row, TableId, TableSchema};

use crate::{Batch, Checkpoint, HistoryAmendments, ReadBack, Select, Tally};

/// Where rows go. A sink that only writes implements `claim`, `load` and `commit`.
///
/// The engine promises:
/// - Calls come from one thread, in the order of the source, and none follows an error in that run.
/// - Every row has passed [`Change::check`](rowcast_table::Change::check) against its schema, which
///   includes [`RAW_TABLE`](crate::RAW_TABLE), and may gain tables and columns from call to call.
///
/// A sink promises:
/// - It creates the tables and columns that it lacks.
/// - A commit is atomic: readers get its rows, tables and checkpoint together, or none of them.
/// - A commit that has returned is durable. After one that has failed, the next `claim` tells
///   whether it took effect. The source goes on from there, so a sink never removes duplicates.
/// - Streams are independent. Each has its own checkpoint, and one sink may claim several. A stream
///   called `a/b` shares with stream `a` the tables that keep [everything](rowcast_table::Retention::Everything).
pub trait Sink {
    /// How the sink fails.
    type Error: std::error::Error;

    /// Makes the caller the only writer of `stream` for as long as the sink lives, and returns
    /// where the stream stands. It comes before any other call for that stream.
    ///
    /// # Errors
    /// If another writer has the stream, or the sink cannot be read.
    fn claim(&mut self, stream: &str) -> Result<Option<StreamState>, Self::Error>;

    /// Starts to load a whole state. At the commit it becomes all that the tables of `schema`
    /// hold, whatever they held before; [`LoadEnd`] has the exceptions.
    ///
    /// # Errors
    /// If the tables cannot be made or used.
    fn load<'a>(
        &'a mut self,
        stream: &'a str,
        schema: &'a TableSchema,
    ) -> Result<Box<dyn Loader<Error = Self::Error> + 'a>, Self::Error>;

    /// Applies whole blocks, which follow the stream's checkpoint.
    ///
    /// # Errors
    /// If they cannot be committed.
    fn commit(&mut self, stream: &str, batch: Batch<'_>) -> Result<(), Self::Error>;

    /// Offers reading back. Without it, a source that needs it ends the run with
    /// [`Error::WriteOnlySink`](crate::Error::WriteOnlySink).
    fn read_back(&mut self) -> Option<&mut dyn ReadBack<Error = Self::Error>> {
        None
    }
}

/// A load in progress. The source has not verified its rows yet, so no reader may see one before
/// [`Loader::commit`], or after the loader is dropped without it. Until then the sink may keep them
/// as it likes: in one transaction, or in many on tables of its own.
pub trait Loader {
    /// How the sink fails.
    type Error;

    /// Takes rows, in no particular order.
    ///
    /// # Errors
    /// If they cannot be written. Two rows with one key are an error, here or at the commit.
    fn write(&mut self, rows: Vec<(TableId, Row)>) -> Result<(), Self::Error>;

    /// Builds keys and indexes, and makes the state visible.
    ///
    /// # Errors
    /// If it cannot be committed.
    fn commit(self: Box<Self>, end: &LoadEnd) -> Result<(), Self::Error>;
}

/// What a sink remembers of a stream.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StreamState {
    /// The last checkpoint committed.
    pub checkpoint: Checkpoint,
    /// The entries of the last state that was loaded whole, or kept count of.
    pub stores: Tally,
    /// The stream's tables that someone has dropped. Only a whole state can fill them again.
    pub lost_tables: Vec<String>,
}

impl StreamState {
    /// A state as a sink read it back.
    pub fn new(checkpoint: Checkpoint, stores: Tally) -> StreamState {
        StreamState { checkpoint, stores, lost_tables: Vec::new() }
    }
}

/// The end of a load.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LoadEnd {
    /// What to remember.
    pub state: StreamState,
    /// All streams share the raw table. The load replaces only the rows of these stores.
    pub raw_stores: BTreeSet<String>,
    /// What the source has to say of the past.
    pub past: HistoryAmendments,
    /// See [`Feed::backdate`](crate::Feed::backdate).
    pub is_backdated: bool,
}

/// A sink that keeps nothing, and so reads nothing back: for verifying a source or timing the pipeline.
#[derive(Clone, Copy, Debug)]
pub struct Discard;

impl Sink for Discard {
    type Error = Infallible;

    fn claim(&mut self, _: &str) -> Result<Option<StreamState>, Infallible> {
        Ok(None)
    }

    fn load(
        &mut self,
        _: &str,
        _: &TableSchema,
    ) -> Result<Box<dyn Loader<Error = Infallible>>, Infallible> {
        Ok(Box::new(Discard))
    }

    fn commit(&mut self, _: &str, _: Batch<'_>) -> Result<(), Infallible> {
        Ok(())
    }

    fn read_back(&mut self) -> Option<&mut dyn ReadBack<Error = Infallible>> {
        Some(self)
    }
}

impl ReadBack for Discard {
    type Error = Infallible;

    fn select(&mut self, _: &Select) -> Result<Vec<Row>, Infallible> {
        Ok(Vec::new())
    }

    fn raw_stores(&mut self, _: BTreeSet<String>) -> Result<BTreeSet<String>, Infallible> {
        Ok(BTreeSet::new())
    }
}

impl Loader for Discard {
    type Error = Infallible;

    fn write(&mut self, _: Vec<(TableId, Row)>) -> Result<(), Infallible> {
        Ok(())
    }

    fn commit(self: Box<Self>, _: &LoadEnd) -> Result<(), Infallible> {
        Ok(())
    }
}
