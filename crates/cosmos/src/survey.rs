//! Gathers a chain's [`Context`] from its entries.

use std::collections::BTreeMap;

use rowcast_proto::wire;

use crate::address::prefix_of;
use crate::context::{
    BOND_DENOM_FIELD, Context, EARLY_BALANCES, EARLY_SUPPLY, EVM_STORE, STAKING_PARAMS,
};
use crate::contracts::{self, Contracts};
use crate::legacy_params::LegacyParams;
use crate::messages::Header;
use crate::{Options, Result, layouts};

/// Takes in an entry, unless it is not what was expected.
type Note = fn(&mut Survey, key: &[u8], value: &[u8]) -> Option<()>;

/// A range of keys that says something about the chain.
#[derive(Clone, Copy)]
pub(crate) struct Clue {
    pub(crate) store: &'static str,
    pub(crate) prefix: &'static [u8],
    /// How many of its entries are worth reading.
    pub(crate) enough: usize,
    /// Whether the latest height would tell the same as an older one.
    pub(crate) is_timeless: bool,
    /// Whether the decoding of other stores may go wrong without it.
    pub(crate) is_vital: bool,
    note: Note,
}

/// The keys of the auth store that only some of its versions have: the counter of version 5, the
/// parameters from 4, the index of numbers from 3, and the counter up to 4.
const AUTH_SIGNS: [&[u8]; 4] = [&[0x02], &[0x00], b"accountNumber", b"globalAccountNumber"];

/// The version of an auth store that has these of [`AUTH_SIGNS`]. Version 7 has the keys of 6.
fn auth_version(signs: [bool; AUTH_SIGNS.len()]) -> Option<u64> {
    Some(match signs {
        [true, ..] => 5,
        [_, true, _, false] => 6,
        [_, true, _, true] => 4,
        [_, _, true, _] => 3,
        [.., true] => 2,
        _ => return None,
    })
}

impl Clue {
    const fn new(store: &'static str, prefix: &'static [u8], enough: usize, note: Note) -> Clue {
        Clue { store, prefix, enough, is_timeless: false, is_vital: false, note }
    }

    const fn vital(self) -> Clue {
        Clue { is_vital: true, ..self }
    }

    const fn timeless(self) -> Clue {
        Clue { is_timeless: true, ..self }
    }
}

const fn auth_sign(position: usize) -> Clue {
    Clue::new("acc", AUTH_SIGNS[position], 1, Survey::note_auth_sign).vital()
}

pub(crate) const CLUES: [Clue; 14] = [
    auth_sign(0),
    auth_sign(1),
    auth_sign(2),
    auth_sign(3),
    Clue::new("acc", &[0x01], 100, Survey::note_account).vital().timeless(),
    Clue::new("staking", &[0x21], 10, Survey::note_validator).vital().timeless(),
    Clue::new("staking", &[0x50], 1, Survey::note_header).vital().timeless(),
    Clue::new("staking", STAKING_PARAMS, 1, Survey::note_bond_denom),
    Clue::new("upgrade", &[0x02], 10_000, Survey::note_version).vital(),
    Clue::new("slashing", &[0x01], 10, Survey::note_signing_info).timeless(),
    Clue::new("bank", EARLY_SUPPLY, 1, Survey::note_early_bank).timeless(),
    Clue::new("bank", EARLY_BALANCES, 1, Survey::note_early_bank).timeless(),
    // The first is that of Evmos and cosmos/evm, the second Sei's.
    Clue::new(EVM_STORE, &[0x04], 1, Survey::note_code_hash),
    Clue::new(EVM_STORE, &[0x08], 1, Survey::note_code_hash),
];

#[derive(Default)]
pub(crate) struct Survey {
    seen: [usize; CLUES.len()],
    auth_signs: [bool; AUTH_SIGNS.len()],
    account_votes: BTreeMap<String, usize>,
    validator_votes: BTreeMap<String, usize>,
    consensus_votes: BTreeMap<String, usize>,
    /// All of the context but the prefixes, which are voted on, and auth's version.
    shown: Context,
    pub(crate) chain_id: Option<String>,
    pub(crate) contracts: Contracts,
    pub(crate) params: LegacyParams,
}

impl Survey {
    pub(crate) fn new(options: &Options) -> Result<Survey> {
        Ok(Survey { contracts: Contracts::new(&layouts::all(options)?)?, ..Survey::default() })
    }

    pub(crate) fn observe(&mut self, store: &str, key: &[u8], value: &[u8]) {
        if store == contracts::STORE {
            self.contracts.observe(key, Some(value));
        }
        self.params.observe(store, key, Some(value));
        // Comparing the first byte alone rules out most clues cheaply.
        let found = CLUES.iter().position(|clue| {
            key.first() == clue.prefix.first()
                && clue.store == store
                && key.starts_with(clue.prefix)
        });
        if let Some(clue) = found.filter(|&clue| self.seen[clue] < CLUES[clue].enough) {
            self.seen[clue] += 1;
            (CLUES[clue].note)(self, key, value);
        }
    }

    pub(crate) fn context(&self) -> Context {
        let winner = |votes: &BTreeMap<String, usize>| {
            Some(votes.iter().max_by_key(|(_, count)| **count)?.0.clone())
        };
        let validator_prefix = winner(&self.validator_votes);
        let by_convention = || Some(validator_prefix.as_ref()?.strip_suffix("valoper")?.to_owned());
        // A key that a migration has left behind counts for less than the version that it recorded.
        let is_migrated = self.shown.module_versions.get("bank").is_some_and(|it| *it > 1);
        Context {
            is_before_043: self.shown.is_before_043 && !is_migrated,
            auth_version_by_keys: auth_version(self.auth_signs),
            account_prefix: winner(&self.account_votes).or_else(by_convention),
            validator_prefix,
            consensus_prefix: winner(&self.consensus_votes),
            ..self.shown.clone()
        }
    }

    /// An account repeats its key as text, in field 1 of itself or of what it wraps.
    fn note_account(&mut self, key: &[u8], any: &[u8]) -> Option<()> {
        let account = wire::bytes_field(any, 2);
        let nested = std::iter::successors(account, |message| wire::bytes_field(message, 1));
        let prefix = nested.take(8).find_map(|text| prefix_of(text, key.get(1..)?))?;
        *self.account_votes.entry(prefix).or_default() += 1;
        Some(())
    }

    fn note_validator(&mut self, key: &[u8], validator: &[u8]) -> Option<()> {
        // The SDK always writes the tokens, shares, description, unbonding time and commission.
        let is_number = |field: u32| {
            wire::bytes_field(validator, field)
                .is_some_and(|digits| digits.iter().all(u8::is_ascii_digit))
        };
        let is_sdks = [5, 6].into_iter().all(is_number)
            && [7, 9, 10].iter().all(|field| wire::bytes_field(validator, *field).is_some());
        self.shown.has_own_staking = Some(!is_sdks && self.shown.has_own_staking != Some(false));
        *self.validator_votes.entry(prefix_in(key, validator)?).or_default() += 1;
        Some(())
    }

    fn note_bond_denom(&mut self, key: &[u8], params: &[u8]) -> Option<()> {
        let denom = str::from_utf8(wire::bytes_field(params, BOND_DENOM_FIELD)?).ok()?;
        let is_denom = denom.starts_with(|c: char| c.is_ascii_alphabetic())
            && denom.len() <= 128
            && denom.chars().all(|c| c.is_ascii_alphanumeric() || "/:._-".contains(c));
        self.shown.bond_denom = (key == STAKING_PARAMS && is_denom).then(|| denom.to_owned());
        Some(())
    }

    fn note_signing_info(&mut self, key: &[u8], info: &[u8]) -> Option<()> {
        *self.consensus_votes.entry(prefix_in(key, info)?).or_default() += 1;
        Some(())
    }

    fn note_early_bank(&mut self, key: &[u8], _: &[u8]) -> Option<()> {
        self.shown.is_before_043 |= key == EARLY_SUPPLY || key.starts_with(EARLY_BALANCES);
        Some(())
    }

    /// Other EVM modules keep other things under the same first byte.
    fn note_code_hash(&mut self, key: &[u8], hash: &[u8]) -> Option<()> {
        if (key.len(), hash.len()) == (21, 32) {
            self.shown.evm_code_prefix.get_or_insert(key[0]);
        }
        Some(())
    }

    /// Staking keeps recent block headers, the only place where state names its chain.
    fn note_header(&mut self, _: &[u8], historical_info: &[u8]) -> Option<()> {
        self.chain_id = Some(Header::of_historical_info(historical_info).chain_id()?);
        Some(())
    }

    fn note_auth_sign(&mut self, key: &[u8], _: &[u8]) -> Option<()> {
        let is_sign = |sign: &&[u8]| key == *sign || sign.len() > 1 && key.starts_with(sign);
        self.auth_signs[AUTH_SIGNS.iter().position(is_sign)?] = true;
        Some(())
    }

    fn note_version(&mut self, key: &[u8], version: &[u8]) -> Option<()> {
        let module = str::from_utf8(key.get(1..)?).ok()?.to_owned();
        self.shown.module_versions.insert(module, u64::from_be_bytes(version.try_into().ok()?));
        Some(())
    }
}

/// The prefix in field 1 of `message`, which repeats the address in `key`. From SDK 0.43 that has its
/// length before it.
fn prefix_in(key: &[u8], message: &[u8]) -> Option<String> {
    let text = wire::bytes_field(message, 1)?;
    [2, 1].into_iter().find_map(|start| prefix_of(text, key.get(start..)?))
}
