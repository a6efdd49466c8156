//! What decoding must know of a chain beyond one entry, and how the state reveals it.

use std::collections::BTreeMap;

use rowcast_table::wire;
use serde::{Deserialize, Serialize};

use crate::address::prefix_of;
use crate::contracts::{self, Contracts};
use crate::{Error, Options, modules};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Context {
    pub(crate) account_prefix: Option<String>,
    pub(crate) validator_prefix: Option<String>,
    pub(crate) module_versions: BTreeMap<String, u64>,
    #[serde(default)]
    pub(crate) auth_version_by_keys: Option<u64>,
    /// Whether the `staking` store is another module's, once a validator has shown it.
    #[serde(default)]
    pub(crate) has_own_staking: Option<bool>,
}

impl Context {
    /// As recorded or set; or else, where it matters, as it is in the SDK release that auth is from.
    pub(crate) fn version(&self, module: &str) -> Option<u64> {
        self.module_versions.get(module).copied().or_else(|| {
            let auth = self.module_versions.get("auth").copied().or(self.auth_version_by_keys)?;
            let (_, versions) = AMBIGUOUS_MODULES.iter().find(|(name, _)| *name == module)?;
            versions.get(usize::try_from(auth.checked_sub(2)?).ok()?).copied()
        })
    }

    /// Takes in what a block shows. Only one that `is_whole_state` shows which keys there are not.
    pub(crate) fn absorb(&mut self, shown: Context, is_whole_state: bool) {
        self.account_prefix = self.account_prefix.take().or(shown.account_prefix);
        self.validator_prefix = self.validator_prefix.take().or(shown.validator_prefix);
        self.has_own_staking = self.has_own_staking.or(shown.has_own_staking);
        self.module_versions.extend(shown.module_versions);
        if is_whole_state {
            self.auth_version_by_keys = shown.auth_version_by_keys;
        }
    }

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
        if options.module_versions.contains_key("staking") {
            self.has_own_staking = Some(false);
        }
        let layouts = if options.module_versions.is_empty() {
            Vec::new()
        } else {
            modules::layouts(options)?
        };
        for module in options
            .module_versions
            .keys()
            .filter(|module| !layouts.iter().any(|layout| layout.module() == *module))
        {
            warnings.push(format!("--module-version names `{module}`, which no layout is for"));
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

/// A key of the auth store, the `auth` version that it first or last appears in, by falling certainty.
const AUTH_SIGNS: [(&[u8], u64); 4] =
    [(&[0x02], 5), (&[0x00], 4), (b"accountNumber", 3), (b"globalAccountNumber", 2)];

/// The modules whose keys change their meaning, and their versions beside `auth` 2, 3, 4 and 5.
pub(crate) const AMBIGUOUS_MODULES: [(&str, [u64; 4]); 3] =
    [("gov", [2, 3, 4, 5]), ("slashing", [2, 2, 3, 4]), ("upgrade", [1, 2, 2, 2])];

const fn auth_sign(position: usize) -> Clue {
    Clue {
        store: "acc",
        first_byte: AUTH_SIGNS[position].0[0],
        enough: 1,
        is_timeless: false,
        note: Survey::note_auth_sign,
    }
}

pub(crate) const CLUES: [Clue; 8] = [
    auth_sign(0),
    auth_sign(1),
    auth_sign(2),
    auth_sign(3),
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
    auth_version: Option<u64>,
    has_own_staking: Option<bool>,
    pub(crate) chain_id: Option<String>,
    pub(crate) contracts: Contracts,
}

impl Survey {
    pub(crate) fn new(options: &Options) -> Result<Survey, Error> {
        Ok(Survey { contracts: Contracts::new(&modules::layouts(options)?)?, ..Survey::default() })
    }

    pub(crate) fn observe(&mut self, store: &str, key: &[u8], value: &[u8]) {
        if store == contracts::STORE {
            self.contracts.observe(key, Some(value));
        }
        let Some(&first_byte) = key.first() else { return };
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
            auth_version_by_keys: self.auth_version,
            has_own_staking: self.has_own_staking,
        }
    }

    /// An account repeats its key as text, in field 1 of itself or of what it wraps.
    fn note_account(&mut self, key: &[u8], any: &[u8]) -> Option<()> {
        let nested = std::iter::successors(wire::bytes_field(any, 2), |message| {
            wire::bytes_field(message, 1)
        });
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
        self.has_own_staking = Some(!is_sdks && self.has_own_staking != Some(false));
        let prefix = prefix_of(wire::bytes_field(validator, 1)?, key.get(2..)?)?;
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

    fn note_auth_sign(&mut self, key: &[u8], _: &[u8]) -> Option<()> {
        let is_sign = |sign: &[u8]| key == sign || sign.len() > 1 && key.starts_with(sign);
        self.auth_version =
            self.auth_version.max(Some(AUTH_SIGNS.iter().find(|(sign, _)| is_sign(sign))?.1));
        Some(())
    }

    fn note_version(&mut self, key: &[u8], version: &[u8]) -> Option<()> {
        self.module_versions.insert(
            str::from_utf8(key.get(1..)?).ok()?.into(),
            u64::from_be_bytes(version.try_into().ok()?),
        );
        Some(())
    }
}
