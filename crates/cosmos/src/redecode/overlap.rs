//! Whether a user's layout takes keys whose entries a built-in one has read, and so are no longer raw.

use rowcast_engine::{Feed, Select};
use rowcast_table::{Layout, TableSchema};

use crate::{ChainState, Options, Result, layouts};

/// Such a key, in words. `schema` has the chain's tables.
pub(super) fn find(
    state: &ChainState,
    options: &Options,
    schema: &TableSchema,
    feed: &mut Feed,
) -> Result<Option<String>> {
    let mut overlaps = state.new_overlaps(options)?;
    let built_in = layouts::all(options)?.split_off(options.layouts.len());
    for own in &options.layouts {
        let mut has_read = false;
        for other in &built_in {
            has_read = has_read || may_have_read(other, own, schema, feed)?;
        }
        if !has_read {
            let harmless: Vec<String> = layouts::overlaps_of(own, &built_in).collect();
            overlaps.retain(|key| !harmless.contains(key));
        }
    }
    Ok(overlaps.into_iter().next())
}

/// Whether `built_in` may have had an entry that `own` takes. A skipped one leaves no trace.
fn may_have_read(
    built_in: &Layout,
    own: &Layout,
    schema: &TableSchema,
    feed: &mut Feed,
) -> Result<bool> {
    for key in built_in.overlaps(own) {
        let entries = built_in.entries().filter(|it| it.key.split_whitespace().eq(key.split(' ')));
        let tables: Vec<_> = entries.filter_map(|entry| schema.find(entry.table)).collect();
        if tables.is_empty() {
            return Ok(true);
        }
        for id in tables {
            for table in [schema[id].clone(), schema[id].history()?] {
                if !feed.select(Select::new(table, Vec::new()).limit(1))?.is_empty() {
                    return Ok(true);
                }
            }
        }
    }
    Ok(false)
}
