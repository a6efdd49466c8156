//! What decoding must know of a chain beyond one entry.

use std::collections::BTreeMap;

use rowcast_table::Layout;
use serde::{Deserialize, Serialize};

use crate::{Options, Remedy, Result, Warning, Warnings, layouts};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Context {
    pub(crate) account_prefix: Option<String>,
    pub(crate) validator_prefix: Option<String>,
    pub(crate) consensus_prefix: Option<String>,
    pub(crate) module_versions: BTreeMap<String, u64>,
    pub(crate) auth_version_by_keys: Option<u64>,
    /// Whether the `staking` store is another module's, once a validator has shown it.
    pub(crate) has_own_staking: Option<bool>,
    /// Whether bank's keys are those from before SDK 0.43, which records no versions.
    pub(crate) is_before_043: bool,
    /// The first byte of the `evm` store's keys that give a contract's code hash, once one has shown it.
    pub(crate) evm_code_prefix: Option<u8>,
    /// The denom that staking's own parameters last had, for when they cannot be read whole.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) bond_denom: Option<String>,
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

    /// A module's version, as recorded or set. Otherwise an ambiguous module has that of the SDK release
    /// which auth's version belongs to.
    pub(crate) fn version(&self, module: &str) -> Option<u64> {
        // No later version's layout fits those keys, whatever is set.
        if self.has_early_keys(module) {
            return Some(1);
        }
        self.module_versions.get(module).copied().or_else(|| {
            let auth = self.module_versions.get("auth").copied().or(self.auth_version_by_keys)?;
            let (_, versions) = AMBIGUOUS_MODULES.iter().find(|(name, _)| *name == module)?;
            versions.get(usize::try_from(auth.checked_sub(2)?).ok()?).copied()
        })
    }

    /// The version in which `layout` reads its store. The built-in ones get the entries from before
    /// SDK 0.43 in the form that it gave them.
    pub(crate) fn version_for(&self, layout: &Layout) -> Option<u64> {
        let is_migrated = self.has_early_keys(layout.module()) && layouts::is_built_in(layout);
        if is_migrated { Some(2) } else { self.version(layout.module()) }
    }

    /// Whether the chain is from before SDK 0.43, and that release changed the keys of `module`.
    pub(crate) fn has_early_keys(&self, module: &str) -> bool {
        self.is_before_043 && REKEYED_MODULES.contains(&module)
    }

    /// Takes in what some entries show. That leaves out what only the absence of keys can show.
    pub(crate) fn absorb(&mut self, shown: Context) {
        self.absorb_prefixes(&shown);
        self.evm_code_prefix = self.evm_code_prefix.or(shown.evm_code_prefix);
        self.has_own_staking = self.has_own_staking.or(shown.has_own_staking);
        self.bond_denom = shown.bond_denom.or(self.bond_denom.take());
        // Only SDK 0.43 and later record versions.
        self.is_before_043 &= !shown.module_versions.contains_key("bank");
        self.module_versions.extend(shown.module_versions);
        self.is_before_043 |= shown.is_before_043 && !self.module_versions.contains_key("bank");
    }

    pub(crate) fn absorb_prefixes(&mut self, shown: &Context) {
        for (own, shown) in [
            (&mut self.account_prefix, &shown.account_prefix),
            (&mut self.validator_prefix, &shown.validator_prefix),
            (&mut self.consensus_prefix, &shown.consensus_prefix),
        ] {
            if own.is_none() {
                own.clone_from(shown);
            }
        }
    }

    /// Takes in the prefix that the user has set.
    pub(crate) fn apply_prefix(&mut self, options: &Options) -> Result<()> {
        if let Some(given) = options.bech32_prefix.as_ref().map(|prefix| prefix.to_lowercase()) {
            let shown = self.account_prefix.get_or_insert_with(|| given.clone());
            if *shown != given {
                let error = failure!(
                    Settings,
                    "the given prefix is `{given}`, but the chain's own addresses have `{shown}`"
                );
                return Err(error.with(Remedy::SetPrefix));
            }
        }
        Ok(())
    }

    /// Takes in what the user has set.
    pub(crate) fn apply(&mut self, options: &Options, warnings: &mut Warnings) -> Result<()> {
        self.apply_prefix(options)?;
        if options.module_versions.contains_key("staking") {
            self.has_own_staking = Some(false);
        }
        if options.module_versions.is_empty() {
            return Ok(());
        }
        let layouts = layouts::all(options)?;
        for (name, version) in &options.module_versions {
            // Reports name a module by its store, as `acc` for `auth`.
            let layout = layouts.iter().find(|layout| layout.module() == name);
            let layout = layout.or_else(|| layouts.iter().find(|layout| layout.store() == name));
            let module = layout.map_or(name.as_str(), Layout::module);
            if layout.is_none() {
                let message =
                    format!("a version is set for module `{module}`, which no layout is for");
                warnings.push(Warning::new(message).with(Remedy::CheckModuleVersions));
            }
            self.module_versions.insert(module.to_owned(), *version);
        }
        Ok(())
    }
}

/// The modules whose keys change their meaning, and their versions beside `auth` 2 to 7.
pub(crate) const AMBIGUOUS_MODULES: [(&str, [u64; 6]); 3] = [
    ("gov", [2, 3, 4, 5, 5, 5]),
    ("slashing", [2, 2, 3, 4, 4, 4]),
    ("upgrade", [1, 2, 2, 2, 2, 2]),
];

/// Before SDK 0.43, every address has so many bytes, and no key says so.
pub(crate) const EARLY_ADDRESS_LENGTH: u8 = 20;
/// Before SDK 0.43, the one key of bank that has the supply of all denoms, and the prefix of its balances.
pub(crate) const EARLY_SUPPLY: &[u8] = &[0x00];
pub(crate) const EARLY_BALANCES: &[u8] = b"balances";

/// The key of staking's parameters, and their field with the bond denom.
pub(crate) const STAKING_PARAMS: &[u8] = &[0x51];
pub(crate) const BOND_DENOM_FIELD: u32 = 5;

pub(crate) const EVM_STORE: &str = "evm";
