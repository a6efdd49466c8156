//! Decides which tables an export fills, and why it does not fill the others. A table has all of its
//! list or none of it, and a list that is missing never counts as an empty one.

use std::collections::BTreeSet;

use super::ibc::ESCROW_LISTS;
use super::members::MODULES;
use super::overview::{MemberName, Overview};
use super::traces::Traces;
use super::wasm;
use crate::exported::{Export, store_of};

/// Modules without balances or tables. Nobody selects one when leaving modules out.
const IN_A_WHOLE_FILE: [&str; 5] = ["capability", "ccvconsumer", "genutil", "params", "upgrade"];
/// The modules whose absence `holdings` must account for.
const OPTIONAL_MODULES: [&str; 3] = ["ibc", "staking", "wasm"];
/// What `holdings` reads of staking.
const STAKE: [&str; 4] = ["delegations", "validators", "unbonding_delegations", "params"];

const PENDING_GENTXS: &str = "the file's gentxs, which create the first validators, have not run";
const UNKNOWN_INDEXES: &str = "from SDK 0.50 an export miscounts the indexes after 1,024 blocks without a miss, and this one may have. \
    The list is in genesis_json, and slashing_signing_infos has each validator's count";

#[derive(Default)]
pub(super) struct Coverage {
    /// What the sink remembers.
    pub(super) export: Export,
    /// The members that are not converted, and stay JSON.
    pub(super) kept: BTreeSet<MemberName>,
    /// Why modules that a whole file lacks are taken to be the chain's all the same.
    pub(super) removed: Vec<String>,
}

/// Whether the file has all of its chain's modules, as far as their names show.
fn is_whole(found: &Overview) -> bool {
    found.has("auth") && IN_A_WHOLE_FILE.iter().any(|module| found.has(module))
}

/// Whether only the accounts can tell if the chain has a module that the file lacks.
pub(super) fn needs_traces(found: &Overview) -> bool {
    is_whole(found) && !OPTIONAL_MODULES.iter().all(|module| found.has(module))
}

/// Why the tables of a member are not filled.
fn why_unread(found: &Overview, name: MemberName) -> Option<String> {
    let (module, member) = name;
    let is_of_stake = matches!(module, "distribution" | "slashing" | "staking");
    if found.has_pending_gentxs && is_of_stake && !matches!(member, "params" | "fee_pool") {
        return Some(PENDING_GENTXS.to_owned());
    } else if let Some(mismatch) = found.mismatches.get(&name) {
        return Some(format!("the export does not fit at {mismatch}. See genesis_json"));
    }
    let inherited = match name {
        // A node sums an absent supply, and has the flags among its parameters before SDK 0.47.
        ("bank", "supply") if !found.features.has_supply => {
            return why_unread(found, ("bank", "balances"));
        }
        ("bank", "send_enabled") if !found.features.has_own_send_enabled => {
            let is_param = found.features.has_send_enabled_param && !found.is_from_050;
            if is_param {
                return why_unread(found, ("bank", "params"));
            }
            None
        }
        // IBC v2 came with ibc-go 10.
        ("ibc", "counterparty_infos") if !found.present.contains(&("ibc", "client_v2_genesis")) => {
            return why_unread(found, ("ibc", "channels"));
        }
        ("slashing", "missed_blocks")
            if !found.is_surely_before_050() && !found.missed_chunks.are_contiguous() =>
        {
            Some(UNKNOWN_INDEXES.to_owned())
        }
        wasm::STATE | wasm::HISTORY => why_unread(found, wasm::CONTRACTS),
        _ => None,
    };
    let absent = || format!("the genesis export lacks `{module}.{member}`");
    inherited.or_else(|| (!found.present.contains(&name)).then(absent))
}

/// What shows that the chain has `module`, which its whole file lacks.
fn evidence_of(module: &str, found: &Overview, traces: &Traces) -> Option<&'static str> {
    // A launch file has no module accounts yet.
    let would_show_pool = traces.has_module_accounts && !found.is_launch_file();
    Some(match module {
        _ if found.accounts.is_none() => "it lacks the accounts that would show one",
        "staking" if traces.has_bonded_pool => "it has the account of the bonded pool",
        "staking" if found.has_starting_infos => "distribution has delegators",
        "staking" if !found.has("ccvconsumer") && !would_show_pool => {
            "nothing shows that the chain has no stake"
        }
        "ibc" if found.has("transfer") => "it has module `transfer`",
        "ibc" if traces.has_transfer_account => "it has the account of module `transfer`",
        "wasm" if traces.has_contract => "it has an account that wasm made",
        _ => return None,
    })
}

impl Coverage {
    pub(super) fn of(found: &Overview, traces: &Traces) -> Coverage {
        let mut coverage = Coverage::default();
        for module in MODULES.iter().filter(|module| found.has(module.name)) {
            for member in module.members {
                let name = (module.name, member.name);
                coverage.decide(name, member.tables, why_unread(found, name));
            }
        }
        coverage.decide(
            wasm::HISTORY,
            &["wasm_contract_history"],
            why_unread(found, wasm::HISTORY),
        );
        let unread_contracts = why_unread(found, wasm::STATE);
        coverage.decide(wasm::STATE, &[], unread_contracts.clone());
        // The escrows are from both lists, so neither is converted without the other.
        let lists = ESCROW_LISTS.each_ref().map(|list| (("ibc", list.member.name), &list.member));
        let unread_escrows = lists.iter().find_map(|(name, _)| why_unread(found, *name));
        for (name, member) in lists {
            let tables = [member.tables, &["ibc_escrow_accounts"]].concat();
            coverage.decide(name, &tables, unread_escrows.clone());
        }

        let optional: &[&str] = if is_whole(found) { &[] } else { &OPTIONAL_MODULES };
        let left_out = ["auth", "bank"].iter().chain(optional).filter(|module| !found.has(module));
        let mut unless_absent = |module: &str, reason: Option<String>| {
            if found.has(module) {
                return reason;
            }
            let evidence = evidence_of(module, found, traces).filter(|_| is_whole(found))?;
            let reason = format!("the export has no module `{module}`, and {evidence}");
            coverage.removed.push(reason.clone());
            Some(reason)
        };
        let unread_stake = STAKE.iter().find_map(|member| why_unread(found, ("staking", member)));
        let unknown_stake = unless_absent("staking", unread_stake);
        let unknown_kinds = [
            unless_absent("auth", why_unread(found, ("auth", "accounts"))),
            unless_absent("ibc", unread_escrows),
            unless_absent("wasm", why_unread(found, wasm::CONTRACTS)),
            hidden_contracts(found),
        ];

        let mismatched =
            found.mismatches.keys().map(|(module, member)| format!("{module}.{member}"));
        let kept_as_json: BTreeSet<_> =
            found.without_tables.iter().cloned().chain(mismatched).collect();
        coverage.export = Export {
            absent_stores: left_out.map(|module| store_of(module).to_owned()).collect(),
            unknown_stake,
            unknown_kind: unknown_kinds.into_iter().flatten().next(),
            unread_contracts,
            // From SDK 0.50, a node changes only the numbers that repeat.
            has_placeholder_numbers: found.is_launch_file()
                && (found.is_surely_before_050() || found.repeats_account_number),
            kept_as_json: kept_as_json.into_iter().collect(),
            digest: Some(found.checksum.clone()),
            ..coverage.export
        };
        coverage
    }

    fn decide(&mut self, member: MemberName, tables: &[&str], why_unread: Option<String>) {
        let tables = tables.iter().map(|table| (*table).to_owned());
        match why_unread {
            None => self.export.listed_tables.extend(tables),
            Some(reason) => {
                self.kept.insert(member);
                self.export.unread_tables.extend(tables.map(|table| (table, reason.clone())));
            }
        }
    }
}

/// Why some contracts cannot be told from users.
fn hidden_contracts(found: &Overview) -> Option<String> {
    let (kind, module) = if found.has_evm_state && !found.has_eth_accounts {
        ("EVM", "evm")
    } else if found.has_secret_contracts {
        ("Secret", "compute")
    } else {
        return None;
    };
    Some(format!(
        "the export's {kind} contracts have plain accounts; see module `{module}` in genesis_json"
    ))
}
