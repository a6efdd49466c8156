//! What decoding must know of a chain beyond one entry, and how the state reveals it.

use std::collections::BTreeMap;

use rowcast_table::wire;
use serde::{Deserialize, Serialize};

use crate::address::prefix_of;
use crate::{Error, Options};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Context {
    pub(crate) account_prefix: Option<String>,
    pub(crate) validator_prefix: Option<String>,
    pub(crate) module_versions: BTreeMap<String, u64>,
}

impl Context {
    /// Takes in what the user has set.
    pub(crate) fn apply(
        &mut self,
        options: &Options,
        warnings: &mut Vec<String>,
    ) -> Result<(), Error> {
        if let Some(given) = options.bech32_prefix.as_ref().map(|prefix| prefix.to_lowercase()) {
            let shown = self.account_prefix.get_or_insert_with(|| given.clone());
            if *shown != given {
                return Err(Error::settings(format!(
                    "--bech32-prefix is `{given}`, but the chain's own addresses have `{shown}`"
                )));
            }
        }
        for module in options
            .module_versions
            .keys()
            .filter(|module| !self.module_versions.contains_key(*module))
        {
            warnings.push(format!(
                "--module-version names `{module}`, of which the state records no version"
            ));
        }
        self.module_versions.extend(options.module_versions.clone());
        Ok(())
    }
}

/// A range of keys that says something about the chain.
#[derive(Clone, Copy)]
pub(crate) struct Clue {
    pub(crate) store: &'static str,
    pub(crate) first_byte: u8,
    /// How many of its entries are worth reading.
    pub(crate) enough: usize,
    /// Whether the latest height would tell the same as an older one.
    pub(crate) is_timeless: bool,
    note: fn(&mut Survey, key: &[u8], value: &[u8]) -> Option<()>,
}

pub(crate) const CLUES: [Clue; 4] = [
    Clue {
        store: "acc",
        first_byte: 0x01,
        enough: 100,
        is_timeless: true,
        note: Survey::note_account,
    },
    Clue {
        store: "staking",
        first_byte: 0x21,
        enough: 10,
        is_timeless: true,
        note: Survey::note_validator,
    },
    Clue {
        store: "staking",
        first_byte: 0x50,
        enough: 1,
        is_timeless: true,
        note: Survey::note_header,
    },
    Clue {
        store: "upgrade",
        first_byte: 0x02,
        enough: 10_000,
        is_timeless: false,
        note: Survey::note_version,
    },
];

/// Gathers a [`Context`] from entries.
#[derive(Default)]
pub(crate) struct Survey {
    seen: [usize; CLUES.len()],
    account_votes: BTreeMap<String, usize>,
    validator_votes: BTreeMap<String, usize>,
    module_versions: BTreeMap<String, u64>,
    pub(crate) chain_id: Option<String>,
}

impl Survey {
    pub(crate) fn observe(&mut self, store: &str, key: &[u8], value: &[u8]) {
        let Some((&first_byte, key)) = key.split_first() else { return };
        let found =
            CLUES.iter().position(|clue| clue.first_byte == first_byte && clue.store == store);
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
        Context {
            account_prefix: winner(&self.account_votes).or_else(by_convention),
            validator_prefix,
            module_versions: self.module_versions.clone(),
        }
    }

    /// An account repeats its key as text, in field 1 of itself or of what it wraps.
    fn note_account(&mut self, address: &[u8], any: &[u8]) -> Option<()> {
        let nested = std::iter::successors(wire::bytes_field(any, 2), |message| {
            wire::bytes_field(message, 1)
        });
        let prefix = nested.take(8).find_map(|text| prefix_of(text, address))?;
        *self.account_votes.entry(prefix).or_default() += 1;
        Some(())
    }

    fn note_validator(&mut self, key: &[u8], validator: &[u8]) -> Option<()> {
        let prefix = prefix_of(wire::bytes_field(validator, 1)?, key.get(1..)?)?;
        *self.validator_votes.entry(prefix).or_default() += 1;
        Some(())
    }

    /// Staking keeps recent block headers, the only place where state names its chain.
    fn note_header(&mut self, _: &[u8], historical_info: &[u8]) -> Option<()> {
        let id =
            str::from_utf8(wire::bytes_field(wire::bytes_field(historical_info, 1)?, 2)?).ok()?;
        self.chain_id = Some(id.to_owned()).filter(|id| !id.contains(char::is_control));
        Some(())
    }

    fn note_version(&mut self, module: &[u8], version: &[u8]) -> Option<()> {
        self.module_versions.insert(
            str::from_utf8(module).ok()?.into(),
            u64::from_be_bytes(version.try_into().ok()?),
        );
        Some(())
    }
}
