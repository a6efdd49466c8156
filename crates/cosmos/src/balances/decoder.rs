//! Reads balances from the bank module's entries, by its built-in layout.

use rowcast_table::{
    Change, Entry, Layout, LayoutDecoder, Outcome, Row, TableDecoder, Text, Updates,
};

use crate::context::{Context, EARLY_BALANCES};
use crate::{Error, Options, Result, layouts, modules};

pub(super) const STORE: &str = "bank";
/// The table that a chain's balances are in.
pub const BALANCES_TABLE: &str = "bank_balances";

/// What the keys of balances begin with, from SDK 0.43 on.
const PREFIX: u8 = 0x02;

/// Every version that the layout describes has the same rules for balances, so one decoder serves on
/// both sides of an upgrade.
pub(super) struct BalanceDecoder(LayoutDecoder);

fn layout() -> Result<Layout> {
    let layout = layouts::all(&Options::default())?.into_iter().find(|it| it.store() == STORE);
    layout.ok_or_else(|| Error::settings("there is no layout for the bank module"))
}

/// Whether the layout describes the bank module of a chain.
pub(super) fn describes(context: &Context) -> Result<bool> {
    let layout = layout()?;
    Ok(context.version(STORE).is_none_or(|version| layout.describes(version)))
}

/// The key that a balance would have, if `address` is one at all.
pub(super) fn key(address: &Text, denom: &Text) -> Option<Vec<u8>> {
    let (_, address) = bech32::decode(address.as_str()).ok()?;
    Some([&[PREFIX, address.len().try_into().ok()?], &address[..], &denom.to_bytes()].concat())
}

impl BalanceDecoder {
    /// `place` names the state that `context` is of.
    pub(super) fn new(context: &Context, place: &str) -> Result<BalanceDecoder> {
        if !describes(context)? {
            return Err(failure!(
                UnknownVersion,
                "the bank module of {place} has a version that no layout describes"
            ));
        }
        let types = modules::user_types(context, &Options::default())?;
        Ok(BalanceDecoder(layout()?.decoder(&types, context.version(STORE))?))
    }

    /// The address, denom and amount in an entry. `None` if it is not a balance.
    pub(super) fn decode(&self, key: &[u8], value: &[u8]) -> Result<Option<Row>> {
        if key.first() != Some(&PREFIX) && !key.starts_with(EARLY_BALANCES) {
            return Ok(None);
        }
        let mut updates = Updates::new();
        let outcome = self.0.decode(Entry::set(STORE, key, value), &mut updates);
        // Passing over a balance that cannot be read would make it count as unchanged.
        let change = updates.drain().next().map(|update| update.change);
        match (outcome, change) {
            (Ok(Outcome::Decoded), Some(Change::Replace(row))) => Ok(Some(row)),
            _ => Err(failure!(
                UnknownVersion,
                "the balance with the key {} is not in a form that the SDK writes",
                hex::encode(key)
            )),
        }
    }
}
