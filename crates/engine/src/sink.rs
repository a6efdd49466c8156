use std::collections::BTreeSet;
use std::convert::Infallible;

use rowcast_table::{Row, TableId, TableSchema};

use crate::{Batch, Checkpoint, Select, Tally};

/// Where rows go.
///
/// Every row has passed [`Change::check`](rowcast_table::Change::check) against its schema, which
/// always includes [`RAW_TABLE`](crate::RAW_TABLE). A sink creates the tables that it lacks. Each
/// commit is atomic: rows, tables and checkpoint together, or nothing.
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

    /// Applies whole blocks.
    ///
    /// # Errors
    /// If they cannot be committed.
    fn commit(&mut self, stream: &str, batch: Batch<'_>) -> Result<(), Self::Error>;

    /// Reads committed rows back.
    ///
    /// # Errors
    /// If they cannot be read.
    fn select(&mut self, select: &Select) -> Result<Vec<Row>, Self::Error>;

    /// Those of `stores` that may have rows in the raw table. Each write to one of them comes with a
    /// deletion from there.
    ///
    /// # Errors
    /// If the sink cannot be read.
    fn raw_stores(&mut self, stores: BTreeSet<String>) -> Result<BTreeSet<String>, Self::Error> {
        Ok(stores)
    }

    /// Waits until no other writer is in a turn called `name`, and keeps them out until
    /// [`Sink::end_turn`], or until the sink is dropped. A sink with one writer needs nothing here.
    ///
    /// # Errors
    /// If the sink cannot be reached.
    fn begin_turn(&mut self, _name: &str) -> Result<(), Self::Error> {
        Ok(())
    }

    /// Lets other writers take their turn.
    ///
    /// # Errors
    /// If the sink cannot be reached.
    fn end_turn(&mut self, _name: &str) -> Result<(), Self::Error> {
        Ok(())
    }
}

/// A load in progress. Dropping it undoes it.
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

/// What a whole state shows about the heights before it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct HistoryAmendments {
    /// Rows for the tables that keep [everything](rowcast_table::Keeps::Everything).
    pub added: Vec<(TableId, Row)>,
    /// The tables whose history no longer holds, and begins again.
    pub restarted: Vec<String>,
    /// The height since which all tables have been wrong. History gets a hole from there.
    pub wrong_since: Option<u64>,
}

/// A sink that keeps nothing, for verifying a source or timing the pipeline alone.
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
