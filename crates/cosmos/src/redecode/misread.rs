//! The rows that were made of keys from before SDK 0.43 as if they were later ones. Decoding again
//! cannot mend them, as they have no raw entry.

use rowcast_engine::{Feed, Select};
use rowcast_table::{TableInfo, TableSchema, Value};

use crate::context::{Context, EARLY_ADDRESS_LENGTH};
use crate::{Remedy, Result};

/// Revision 0 read the keys from before SDK 0.43 as later ones, in which an address may pass for a
/// length and a shorter address. In these tables no value repeats the address, so that gave rows.
const MISREAD_TABLES: [&str; 9] = [
    "distribution_commissions",
    "distribution_current_rewards",
    "distribution_historical_rewards",
    "distribution_outstanding_rewards",
    "distribution_slash_events",
    "distribution_starting_infos",
    "distribution_withdraw_addresses",
    "slashing_missed_blocks",
    "staking_last_validator_powers",
];

/// The tables of `schema` whose history is false if revision 0 wrote it of a chain from before SDK 0.43.
/// `shown` is what the raw entries show, which are gone once they were decoded again.
pub(super) fn false_histories(
    schema: &TableSchema,
    stored: &Context,
    shown: &Context,
) -> Vec<String> {
    let is_false = |id, name: &str| {
        let store = schema.origin(id).store.as_deref();
        store.is_some_and(|store| shown.has_early_keys(store))
            || stored.is_before_043 && MISREAD_TABLES.contains(&name)
    };
    let tables = schema.iter().filter(|(id, table)| is_false(*id, table.name()));
    tables.map(|(_, table)| table.name().to_owned()).collect()
}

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
