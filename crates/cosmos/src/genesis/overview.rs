//! What the first pass learns of an export: all that must be known before an element is converted.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rowcast_proto::JsonNode;

use super::accounts;
use super::convert::{Features, Role};
use super::slashing::MissedChunks;

/// A module's name, and that of one of its members.
pub(super) type MemberName = (&'static str, &'static str);

#[derive(Default)]
pub(super) struct Overview {
    pub(super) has_app_state: bool,
    pub(super) chain_id: Option<String>,
    pub(super) initial_height: Option<u64>,
    /// Tells it from other files.
    pub(super) checksum: String,
    /// Each module's name and offset, in the file's order.
    pub(super) modules: Vec<(String, u64)>,
    /// The offsets of the list of accounts.
    pub(super) accounts: Option<Range<u64>>,
    /// About how many entries the selected ones have.
    pub(super) entries: u64,
    /// The prefix of each [`Role`].
    pub(super) prefixes: [Option<String>; 3],
    pub(super) features: Features,
    /// The members with tables that the file has.
    pub(super) present: BTreeSet<MemberName>,
    /// Those of them that do not fit their definitions, each with the first place and problem.
    pub(super) mismatches: BTreeMap<MemberName, String>,
    /// The selected modules without tables, and the other selected ones' own lists.
    pub(super) without_tables: BTreeSet<String>,
    /// Whether it has a member that came with SDK 0.50.
    pub(super) is_from_050: bool,
    has_consensus_params: bool,
    pub(super) has_pending_gentxs: bool,
    /// Staking's `exported`.
    pub(super) is_exported: Option<bool>,
    pub(super) has_amino_accounts: bool,
    pub(super) has_eth_accounts: bool,
    pub(super) has_evm_state: bool,
    /// Secret's module `compute` has its contracts.
    pub(super) has_secret_contracts: bool,
    account_numbers: BTreeSet<u64>,
    pub(super) repeats_account_number: bool,
    pub(super) has_starting_infos: bool,
    /// Whether distribution has a reward or a height, of which an export for height zero has none.
    pub(super) has_rewards_or_heights: bool,
    pub(super) missed_chunks: MissedChunks,
    /// By its position, the address of each contract that does not begin with it.
    pub(super) contract_addresses: BTreeMap<u64, Vec<u8>>,
}

impl Overview {
    pub(super) fn has(&self, module: &str) -> bool {
        self.modules.iter().any(|(name, _)| name == module)
    }

    /// The height whose state the file has. It is 0 if that is no block's, or is not given.
    pub(super) fn height(&self) -> u64 {
        self.initial_height.unwrap_or(1).saturating_sub(1)
    }

    /// Whether a chain was launched with the file, as opposed to a node having exported it.
    pub(super) fn is_launch_file(&self) -> bool {
        self.has_pending_gentxs || !self.is_exported.unwrap_or(self.height() > 0)
    }

    pub(super) fn is_surely_before_050(&self) -> bool {
        self.has_consensus_params && !self.is_from_050
    }

    /// Takes in the name of a member of the document, or of gov.
    pub(super) fn note_name(&mut self, name: &str) {
        self.is_from_050 |= matches!(name, "app_name" | "consensus" | "constitution");
        self.has_consensus_params |= name == "consensus_params";
    }

    pub(super) fn note_prefix(&mut self, role: Role, address: Option<JsonNode>) {
        let prefix = &mut self.prefixes[role as usize];
        if prefix.is_none() {
            let decoded = address.and_then(|address| bech32::decode(&address.text()?).ok());
            *prefix = decoded.map(|(prefix, _)| prefix.to_lowercase());
        }
    }

    pub(super) fn note_element(&mut self, list: MemberName, json: JsonNode) {
        for name in ["delegator_address", "depositor", "granter", "voter"] {
            self.note_prefix(Role::Account, json.get(name));
        }
        let validator = json.get("operator_address").or(json.get("validator_address"));
        self.note_prefix(Role::Validator, validator);
        let has = |json: JsonNode, name| json.get(name).is_some_and(|it| !it.is_default());
        match list {
            ("auth", _) => self.note_account(json),
            ("bank", "balances") => self.note_prefix(Role::Account, json.get("address")),
            ("bank", "supply") => self.features.has_supply = true,
            ("bank", "send_enabled") => self.features.has_own_send_enabled = true,
            ("distribution", "delegator_starting_infos") => {
                self.has_starting_infos = true;
                self.has_rewards_or_heights |= json
                    .get("starting_info")
                    .is_some_and(|info| has(info, "height") || has(info, "creation_height"));
            }
            ("distribution", "outstanding_rewards") => {
                self.has_rewards_or_heights |= has(json, "outstanding_rewards")
            }
            // The proposals decide, as a fork of v1 may keep the votes' `option`.
            ("gov", "proposals") => {
                let is_legacy = json.get("content").or(json.get("proposal_id")).is_some();
                self.features.is_gov_v1beta1 = is_legacy;
            }
            ("gov", "votes") if !self.features.is_gov_v1beta1 => {
                self.features.is_gov_v1beta1 = has(json, "option") && !has(json, "options");
            }
            ("slashing", name) => {
                self.note_prefix(Role::Consensus, json.get("address"));
                if name == "missed_blocks" {
                    self.missed_chunks.note_validator(json);
                }
            }
            ("wasm", "codes") => {
                let creator = json.get("code_info").and_then(|info| info.get("creator"));
                self.note_prefix(Role::Account, creator);
            }
            _ => {}
        }
    }

    fn note_account(&mut self, json: JsonNode) {
        let type_url = json.get("@type").and_then(JsonNode::text);
        self.has_amino_accounts |= type_url.is_none() && json.get("type").is_some();
        self.has_eth_accounts |= type_url.is_some_and(|url| accounts::is_eth_account(&url));
        let Some(base) = accounts::base_of(json) else { return };
        self.note_prefix(Role::Account, base.get("address"));
        let number = base.get("account_number").and_then(|it| it.integer().ok());
        self.repeats_account_number |= !self.account_numbers.insert(number.unwrap_or(0));
    }
}
