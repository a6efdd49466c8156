//! The rows that were made of keys from before SDK 0.43 as if they were later ones. Decoding again
//! cannot mend them, as they have no raw entry.

use rowcast_engine::{Feed, Select};
use rowcast_table::{TableInfo, TableSchema, Value};

use crate::context::{EARLY_ADDRESS_LENGTH, MISREAD_TABLES};
use crate::{Remedy, Result};

/// Fails if the tables of such a chain have one, or had.
pub(super) fn refuse(schema: &TableSchema, feed: &mut Feed) -> Result<()> {
    for id in MISREAD_TABLES.iter().filter_map(|name| schema.find(name)) {
        refuse_in(schema[id].clone(), feed)?;
        refuse_in(schema[id].history()?, feed)?;
    }
    Ok(())
}

fn refuse_in(table: TableInfo, feed: &mut Feed) -> Result<()> {
    let name = table.name().to_owned();
    feed.pages(&Select::new(table, Vec::new()), |_, keys| {
        if !keys.iter().flatten().any(is_cut_address) {
            return Ok(());
        }
        let error = failure!(
            Conflict,
            "{name} has rows whose keys, from before SDK 0.43, an earlier rowcast misread"
        );
        Err(error.with(Remedy::IndexState))
    })
}

fn is_cut_address(value: &Value) -> bool {
    let Value::Text(text) = value else { return false };
    bech32::decode(text.as_str())
        .is_ok_and(|(_, address)| address.len() != usize::from(EARLY_ADDRESS_LENGTH))
}
