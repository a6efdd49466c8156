//! SDK 0.40 to 0.42. Their entries are given the form that the migration to 0.43 gives them, so that
//! the same layouts read both. Balances of zero, which that migration deletes, keep their rows.

use rowcast_proto::wire::{self, Wire};
use rowcast_table::{
    Change, DecodeError, Entry, Key, Outcome, Row, TableDecoder, TableId, TableSchema, TableUpdate,
    Updates, Value,
};

use crate::context::{Context, EARLY_ADDRESS_LENGTH, EARLY_BALANCES, EARLY_SUPPLY};

const BALANCES: u8 = 0x02;
const VOTES: u8 = 0x20;
const SUPPLY_TABLE: &str = "bank_supply";
const SUPPLY_TYPE: &[u8] = b"/cosmos.bank.v1beta1.Supply";
/// One, times 10^18.
const WHOLE_WEIGHT: &[u8] = b"1000000000000000000";

/// A built-in layout's decoder, for the entries as its chain writes them.
pub(super) struct Migrated<D> {
    later: D,
    is_early: bool,
}

impl<D: TableDecoder> Migrated<D> {
    pub(super) fn new(later: D, context: &Context) -> Migrated<D> {
        // Each of the modules that changed has the name of its store.
        let is_early = later.store().is_some_and(|store| context.has_early_keys(store));
        Migrated { later, is_early }
    }

    /// One entry has the supply of all denoms, and lacks those that have none left.
    fn decode_supply(&self, entry: Entry<'_>, out: &mut Updates) -> Result<Outcome, DecodeError> {
        let Some(table) = self.schema().find(SUPPLY_TABLE) else { return Ok(Outcome::Unknown) };
        if !entry.is_initial {
            out.push(TableUpdate { table, change: Change::DeletePrefix(Key::default()) });
        }
        let Some(any) = entry.value else { return Ok(Outcome::Decoded) };
        let coins = supply(any).ok_or(DecodeError::new("bank_supply: not the SDK's Supply"))?;
        for [denom, amount] in coins {
            let (key, mut entry) = ([EARLY_SUPPLY, denom].concat(), entry);
            (entry.key, entry.value) = (&key, Some(amount));
            match self.later.decode(entry, out)? {
                Outcome::Decoded => {}
                other => return Ok(other),
            }
        }
        Ok(Outcome::Decoded)
    }
}

impl<D: TableDecoder> TableDecoder for Migrated<D> {
    fn schema(&self) -> &TableSchema {
        self.later.schema()
    }

    fn store(&self) -> Option<&str> {
        self.later.store()
    }

    #[inline]
    fn decode(&self, entry: Entry<'_>, out: &mut Updates) -> Result<Outcome, DecodeError> {
        if !self.is_early || self.store() != Some(entry.store) {
            return self.later.decode(entry, out);
        } else if (entry.store, entry.key) == ("bank", EARLY_SUPPLY) {
            return self.decode_supply(entry, out);
        }
        let Some(key) = later_key(entry.store, entry.key) else { return Ok(Outcome::Unknown) };
        let vote = entry.value.filter(|_| entry.store == "gov" && key[0] == VOTES);
        let vote = vote.map(weighted_vote).transpose()?;
        let mut later = entry;
        (later.key, later.value) = (&key, vote.as_deref().or(entry.value));
        self.later.decode(later, out)
    }

    fn redo(&self, table: TableId, row: &[Value], original: &[u8]) -> Option<Row> {
        self.later.redo(table, row, original)
    }
}

/// `key` with a length before each address. `None` if the SDK of that time has no such key: a
/// fork's own may have a prefix that the SDK took later.
fn later_key(store: &str, key: &[u8]) -> Option<Vec<u8>> {
    let (&prefix, rest) = key.split_first()?;
    let (prefix, mut rest, offset, addresses) = match (store, prefix) {
        ("bank", b'b') => (BALANCES, key.strip_prefix(EARLY_BALANCES)?, 0, 1),
        ("bank", 0x01)
        | ("distribution", 0x00 | 0x01)
        | ("gov", 0x00..=0x03)
        | ("staking", 0x12 | 0x41..=0x43 | 0x50) => (prefix, rest, 0, 0),
        ("distribution", 0x02 | 0x03 | 0x05..=0x08)
        | ("slashing", 0x01 | 0x03)
        | ("staking", 0x11 | 0x21 | 0x22) => (prefix, rest, 0, 1),
        ("distribution", 0x04) | ("staking", 0x31..=0x33) => (prefix, rest, 0, 2),
        ("staking", 0x34..=0x36) => (prefix, rest, 0, 3),
        // A proposal's id or a validator's power comes first.
        ("gov", 0x10 | VOTES) | ("staking", 0x23) => (prefix, rest, size_of::<u64>(), 1),
        _ => return None,
    };
    let mut later = Vec::with_capacity(key.len() + addresses);
    later.push(prefix);
    later.extend(rest.split_off(..offset)?);
    for _ in 0..addresses {
        later.push(EARLY_ADDRESS_LENGTH);
        later.extend(rest.split_off(..usize::from(EARLY_ADDRESS_LENGTH))?);
    }
    later.extend(rest);
    Some(later)
}

/// The two fields of an `Any` or a `Coin`, if `message` has no others.
fn pair(message: &[u8]) -> Option<[&[u8]; 2]> {
    wire::fields(message).try_fold([&[][..]; 2], |[first, second], field| match field.ok()? {
        (1, Wire::Bytes(first)) => Some([first, second]),
        (2, Wire::Bytes(second)) => Some([first, second]),
        _ => None,
    })
}

/// The denoms and amounts in an `Any` of a `Supply`.
fn supply(any: &[u8]) -> Option<Vec<[&[u8]; 2]>> {
    let [SUPPLY_TYPE, supply] = pair(any)? else { return None };
    let coins = wire::fields(supply).map(|field| match field.ok()? {
        (1, Wire::Bytes(coin)) => pair(coin),
        _ => None,
    });
    coins.collect()
}

/// A vote whose one option has become a list of that option, with all of the weight. Any other is
/// left as it is, as some forks had weighted votes already.
fn weighted_vote(vote: &[u8]) -> Result<Vec<u8>, DecodeError> {
    const OPTION: u32 = 3;
    const OPTIONS: u32 = 4;
    let is_weighted = wire::bytes_field(vote, OPTIONS).is_some();
    let mut later = Vec::new();
    for field in wire::fields(vote) {
        match field.map_err(|error| error.within("gov_votes"))? {
            (OPTION, option @ Wire::Varint(_)) if !is_weighted => {
                let mut weighted = Vec::new();
                wire::put_field(&mut weighted, 1, option);
                wire::put_field(&mut weighted, 2, Wire::Bytes(WHOLE_WEIGHT));
                wire::put_field(&mut later, OPTIONS, Wire::Bytes(&weighted));
            }
            (OPTION, _) if !is_weighted => {
                return Err(DecodeError::new("gov_votes: the option is not the SDK's"));
            }
            (number, value) => wire::put_field(&mut later, number, value),
        }
    }
    Ok(later)
}
