//! What decoding must know of a chain beyond one entry, and how the state reveals it.

use std::collections::BTreeMap;

use rowcast_proto::wire;
use serde::{Deserialize, Serialize};

use crate::address::prefix_of;
use crate::contracts::{self, Contracts};
use crate::legacy_params::LegacyParams;
use crate::{Error, Options, modules};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Context {
    pub(crate) account_prefix: Option<String>,
    pub(crate) validator_prefix: Option<String>,
    #[serde(default)]
    pub(crate) consensus_prefix: Option<String>,
    pub(crate) module_versions: BTreeMap<String, u64>,
    #[serde(default)]
    pub(crate) auth_version_by_keys: Option<u64>,
    /// Whether the `staking` store is another module's, once a validator has shown it.
    #[serde(default)]
    pub(crate) has_own_staking: Option<bool>,
    /// Whether bank's keys are those from before SDK 0.43, which records no versions.
    #[serde(default)]
    pub(crate) is_before_043: bool,
    /// The first byte of the `evm` store's keys that give a contract's code hash, once one has shown it.
    #[serde(default)]
    pub(crate) evm_code_prefix: Option<u8>,
}

/// The modules whose keys SDK 0.43 changed, in their version 2.
const REKEYED_MODULES: [&str; 5] = ["bank", "distribution", "gov", "slashing", "staking"];

impl Context {
    /// The prefixes of validators' and of consensus addresses. One that the state does not show
    /// follows the SDK's convention, unless the other shows that the chain does not.
    pub(crate) fn validator_prefixes(&self) -> [Option<String>; 2] {
        let shown = [(&self.validator_prefix, "valoper"), (&self.consensus_prefix, "valcons")];
        let stem = match shown.iter().find_map(|(prefix, end)| Some((prefix.as_ref()?, end))) {
            Some((prefix, end)) => prefix.strip_suffix(end),
            None => self.account_prefix.as_deref(),
        };
        shown.map(|(prefix, end)| prefix.clone().or_else(|| Some(format!("{}{end}", stem?))))
    }

    /// As recorded or set; or else, where it matters, as it is in the SDK release that auth is from.
    pub(crate) fn version(&self, module: &str) -> Option<u64> {
        // No later version's layout fits those keys, whatever is set.
        if self.is_before_043 && REKEYED_MODULES.contains(&module) {
            return Some(1);
        }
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
        self.consensus_prefix = self.consensus_prefix.take().or(shown.consensus_prefix);
        self.evm_code_prefix = self.evm_code_prefix.or(shown.evm_code_prefix);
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
    pub(crate) prefix: &'static [u8],
    /// How many of its entries are worth reading.
    pub(crate) enough: usize,
    /// Whether the latest height would tell the same as an older one.
    pub(crate) is_timeless: bool,
    /// Whether the decoding of other stores may go wrong without it.
    pub(crate) is_vital: bool,
    note: fn(&mut Survey, key: &[u8], value: &[u8]) -> Option<()>,
}

/// A key of the auth store, the `auth` version that it first or last appears in, by falling certainty.
const AUTH_SIGNS: [(&[u8], u64); 4] =
    [(&[0x02], 5), (&[0x00], 4), (b"accountNumber", 3), (b"globalAccountNumber", 2)];

/// The modules whose keys change their meaning, and their versions beside `auth` 2, 3, 4 and 5.
pub(crate) const AMBIGUOUS_MODULES: [(&str, [u64; 4]); 3] =
    [("gov", [2, 3, 4, 5]), ("slashing", [2, 2, 3, 4]), ("upgrade", [1, 2, 2, 2])];

impl Clue {
    const fn new(
        store: &'static str,
        prefix: &'static [u8],
        enough: usize,
        note: fn(&mut Survey, &[u8], &[u8]) -> Option<()>,
    ) -> Clue {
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
    Clue::new("acc", AUTH_SIGNS[position].0, 1, Survey::note_auth_sign).vital()
}

pub(crate) const CLUES: [Clue; 12] = [
    auth_sign(0),
    auth_sign(1),
    auth_sign(2),
    auth_sign(3),
    Clue::new("acc", &[0x01], 100, Survey::note_account).vital().timeless(),
    Clue::new("staking", &[0x21], 10, Survey::note_validator).vital().timeless(),
    Clue::new("staking", &[0x50], 1, Survey::note_header).vital().timeless(),
    Clue::new("upgrade", &[0x02], 10_000, Survey::note_version).vital(),
    Clue::new("slashing", &[0x01], 10, Survey::note_signing_info).timeless(),
    Clue::new("bank", b"balances", 1, Survey::note_early_balance),
    // The first is that of Evmos and cosmos/evm, the second Sei's.
    Clue::new(EVM_STORE, &[0x04], 1, Survey::note_code_hash),
    Clue::new(EVM_STORE, &[0x08], 1, Survey::note_code_hash),
];

pub(crate) const EVM_STORE: &str = "evm";

/// Gathers a [`Context`] from entries.
#[derive(Default)]
pub(crate) struct Survey {
    seen: [usize; CLUES.len()],
    account_votes: BTreeMap<String, usize>,
    validator_votes: BTreeMap<String, usize>,
    consensus_votes: BTreeMap<String, usize>,
    module_versions: BTreeMap<String, u64>,
    auth_version: Option<u64>,
    has_own_staking: Option<bool>,
    is_before_043: bool,
    evm_code_prefix: Option<u8>,
    pub(crate) chain_id: Option<String>,
    pub(crate) contracts: Contracts,
    pub(crate) params: LegacyParams,
}

impl Survey {
    pub(crate) fn new(options: &Options) -> Result<Survey, Error> {
        Ok(Survey { contracts: Contracts::new(&modules::layouts(options)?)?, ..Survey::default() })
    }

    pub(crate) fn observe(&mut self, store: &str, key: &[u8], value: &[u8]) {
        if store == contracts::STORE {
            self.contracts.observe(key, Some(value));
        }
        self.params.observe(store, key, Some(value));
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
        Context {
            account_prefix: winner(&self.account_votes).or_else(by_convention),
            validator_prefix,
            consensus_prefix: winner(&self.consensus_votes),
            is_before_043: self.is_before_043,
            evm_code_prefix: self.evm_code_prefix,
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
        *self.validator_votes.entry(prefix_in(key, validator)?).or_default() += 1;
        Some(())
    }

    fn note_signing_info(&mut self, key: &[u8], info: &[u8]) -> Option<()> {
        *self.consensus_votes.entry(prefix_in(key, info)?).or_default() += 1;
        Some(())
    }

    fn note_early_balance(&mut self, _: &[u8], _: &[u8]) -> Option<()> {
        self.is_before_043 = true;
        Some(())
    }

    /// Other EVM modules keep other things under the same first byte.
    fn note_code_hash(&mut self, key: &[u8], hash: &[u8]) -> Option<()> {
        if (key.len(), hash.len()) == (21, 32) {
            self.evm_code_prefix.get_or_insert(key[0]);
        }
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

/// The prefix in field 1 of `message`, which repeats the address in `key`. From SDK 0.43 that has its
/// length before it.
fn prefix_in(key: &[u8], message: &[u8]) -> Option<String> {
    let text = wire::bytes_field(message, 1)?;
    [2, 1].into_iter().find_map(|start| prefix_of(text, key.get(start..)?))
}
