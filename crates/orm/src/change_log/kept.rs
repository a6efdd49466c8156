//! Entries that an earlier run kept in `raw_entries`, such as values whose key it lacked.

use std::sync::Arc;

use rowcast_engine::{Block, Checkpoint, Condition, Feed, Select, raw_table};
use rowcast_table::{Entry, Key, Outcome, SchemaError, TableDecoder, Updates, Value};

use super::ChangeLogError;
use crate::Error;

const PAGE_ROWS: usize = 500;

fn select(store: &str) -> Result<Select, SchemaError> {
    let table = raw_table()?;
    let columns = vec![table.column("value")?, table.column("_long_key")?];
    Ok(Select::new(table, columns).among([Key(vec![store.into()])]).limit(PAGE_ROWS))
}

/// Feeds again those that decode now. They are the store's values as of `checkpoint`, which
/// therefore stays where it is.
pub(super) fn redecode(
    store: &str,
    decoder: &Arc<dyn TableDecoder>,
    checkpoint: &Checkpoint,
    feed: &mut Feed,
) -> Result<(), ChangeLogError> {
    let first = select(store).map_err(|error| Error::Schema(crate::SchemaError::new(error)))?;
    let mut rows = feed.select(first.clone())?;
    while let Some(last) = rows.last() {
        let mut block = Block::new();
        for row in &rows {
            let ([_, _, Value::Bytes(value), Value::Bytes(key)]
            | [_, Value::Bytes(key), Value::Bytes(value), _]) = &row[..]
            else {
                continue;
            };
            let mut updates = Updates::new();
            let outcome = decoder.decode(Entry::set(store, key, value), &mut updates);
            if outcome.is_ok_and(|outcome| outcome != Outcome::Unknown)
                && updates.iter().all(|it| it.change.check(&decoder.schema()[it.table]).is_ok())
            {
                block.set(store, key, value);
            }
        }
        if !block.is_empty() {
            feed.block(decoder, block, checkpoint.clone())?;
        }
        let after = Condition::After(Key(last.iter().take(2).cloned().collect()));
        rows = feed.select(first.clone().and(after))?;
    }
    Ok(())
}
