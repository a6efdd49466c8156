//! The first pass over an export, for all that must be known before an element is converted.
//!
//! It parses the first elements of each list and the keys of contracts, and skips the rest.

use std::collections::{BTreeMap, BTreeSet};

use rowcast_proto::{JsonNode, names_field};

use super::convert::{Role, Traits};
use super::members::{Form, Module, store_of};
use super::recognise::WRAPPERS;
use super::scanner::Scanner;
use super::{accounts, records, wasm};
use crate::contracts::STATE_PREFIX;
use crate::survey::Survey;
use crate::{Options, Result, legacy_params, options};

/// The elements of a list that are looked at.
const SAMPLE: u64 = 100;
const MAX_MODULES: usize = 1000;
/// A node's log may follow the document.
const MAX_TRAILER: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Overview {
    pub(super) has_app_state: bool,
    pub(super) chain_id: Option<String>,
    pub(super) initial_height: Option<u64>,
    /// Each module's name and offset, in the file's order.
    pub(super) modules: Vec<(String, u64)>,
    /// About how many entries the selected ones have.
    pub(super) entries: u64,
    /// The prefix of each [`Role`].
    pub(super) prefixes: [Option<String>; 3],
    pub(super) traits: Traits,
    /// The tables whose rows are all in the file.
    pub(super) listed_tables: BTreeSet<&'static str>,
    pub(super) has_pending_gentxs: bool,
    pub(super) is_exported: bool,
    pub(super) has_amino_accounts: bool,
    pub(super) has_eth_accounts: bool,
    pub(super) has_evm_state: bool,
    lacks_contract_history: bool,
    /// By its position, the address of each contract that does not begin with it.
    pub(super) late_addresses: BTreeMap<u64, Vec<u8>>,
}

struct FirstPass<'a> {
    found: Overview,
    survey: &'a mut Survey,
    options: &'a Options,
}

impl Overview {
    /// Of the document that `scanner` is at. `survey` learns of contracts and legacy parameters.
    pub(super) fn of(
        scanner: &mut Scanner,
        survey: &mut Survey,
        options: &Options,
    ) -> Result<Overview> {
        let mut pass = FirstPass { found: Overview::default(), survey, options };
        pass.document(scanner, &WRAPPERS)?;
        let is_log = |rest: &[u8]| memchr::memmem::find(rest, b"\"app_state\"").is_none();
        if !scanner.rest(MAX_TRAILER)?.is_some_and(is_log) {
            return Err(scanner.damaged("the document ends, and another follows"));
        }
        if pass.found.lacks_contract_history {
            pass.found.listed_tables.remove(wasm::HISTORY_TABLE);
        }
        Ok(pass.found)
    }

    pub(super) fn has(&self, module: &str) -> bool {
        self.modules.iter().any(|(name, _)| name == module)
    }

    fn note_prefix(&mut self, role: Role, address: Option<JsonNode>) {
        let prefix = &mut self.prefixes[role as usize];
        if prefix.is_none() {
            let decoded = address.and_then(|address| bech32::decode(&address.text()?).ok());
            *prefix = decoded.map(|(prefix, _)| prefix.to_lowercase());
        }
    }

    fn note_element(&mut self, module: &str, list: &str, json: JsonNode) {
        for name in ["delegator_address", "depositor", "granter", "voter"] {
            self.note_prefix(Role::Account, json.get(name));
        }
        self.note_prefix(
            Role::Validator,
            json.get("operator_address").or(json.get("validator_address")),
        );
        match (module, list) {
            ("auth", _) => {
                let type_url = json.get("@type").and_then(JsonNode::text);
                self.has_amino_accounts |= type_url.is_none() && json.get("type").is_some();
                self.has_eth_accounts |= type_url.is_some_and(|url| accounts::is_eth_account(&url));
                self.note_prefix(
                    Role::Account,
                    accounts::base_of(json).and_then(|it| it.get("address")),
                );
            }
            ("bank", "balances") => self.note_prefix(Role::Account, json.get("address")),
            ("bank", "supply") => self.traits.has_supply = true,
            ("bank", "send_enabled") => self.traits.has_own_send_enabled = true,
            ("gov", "proposals") => {
                self.traits.is_gov_v1beta1 |=
                    json.get("content").or(json.get("proposal_id")).is_some()
            }
            ("gov", "votes") => self.traits.is_gov_v1beta1 |= json.get("option").is_some(),
            ("slashing", _) => self.note_prefix(Role::Consensus, json.get("address")),
            ("wasm", "codes") => self
                .note_prefix(Role::Account, json.get("code_info").and_then(|it| it.get("creator"))),
            _ => {}
        }
    }
}

impl FirstPass<'_> {
    fn document(&mut self, scanner: &mut Scanner, wrappers: &[&str]) -> Result<()> {
        let mut each = |scanner: &mut Scanner, name: &str| {
            match (name, wrappers.iter().position(|wrapper| *wrapper == name)) {
                ("chain_id", _) => self.found.chain_id = scanner.value()?.text().map(String::from),
                ("initial_height", _) => {
                    let height =
                        scanner.value()?.integer::<i64>().ok().and_then(|it| it.try_into().ok());
                    let wrong = || scanner.damaged("`initial_height` is not a height");
                    self.found.initial_height = Some(height.ok_or_else(wrong)?);
                }
                ("app_state", _) => {
                    self.found.has_app_state |=
                        scanner.members(&mut |it, name| self.module(it, name))? > 0;
                }
                (_, Some(at)) if scanner.peek()? == b'{' => {
                    self.document(scanner, &wrappers[at + 1..])?
                }
                _ => _ = scanner.skip()?,
            }
            Ok(())
        };
        scanner.members(&mut each).map(drop)
    }

    fn module(&mut self, scanner: &mut Scanner, name: &str) -> Result<()> {
        if self.found.modules.len() == MAX_MODULES {
            return Err(scanner.beyond_limit(format!("over {MAX_MODULES} modules")));
        } else if self.found.modules.iter().any(|(other, _)| store_of(other) == store_of(name)) {
            return Err(scanner.damaged(format!("there is a second module {name:?}")));
        }
        self.found.modules.push((name.to_owned(), scanner.offset()));
        let (known, mut entries, mut has_list) = (Module::named(name), 0, false);
        let count = if matches!(scanner.peek()?, b'{' | b'n') {
            scanner.members(&mut |scanner, member| {
                let known = known.and_then(|module| module.member(member));
                has_list |= known.is_some_and(|member| !member.tables.is_empty());
                entries += match known.map(|member| (member.name, member.form)) {
                    Some((list, Form::List(_))) if scanner.peek()? == b'[' => {
                        self.list(scanner, name, list)?
                    }
                    Some((_, Form::Contracts)) => self.contracts(scanner)?,
                    _ => self.other(scanner, name, member)?,
                };
                Ok(())
            })?
        } else {
            scanner.skip().map(|_| 1)?
        };
        if options::is_selected(store_of(name), &self.options.only) {
            self.found.entries += entries;
        }
        // An absent list is an empty one, unless the module is another under the same name.
        if let Some(module) = known.filter(|_| has_list || count == 0) {
            self.found.listed_tables.extend(module.members.iter().flat_map(|member| member.tables));
        } else if name == "ibc" {
            self.found.listed_tables.extend(records::ESCROW_LISTS.map(|(_, table, _)| table));
        }
        Ok(())
    }

    /// Returns about how many entries the list has, as the next two do.
    fn list(&mut self, scanner: &mut Scanner, module: &str, list: &str) -> Result<u64> {
        let mut coins = 0;
        let count = scanner.elements(&mut |scanner, position| {
            if position < SAMPLE {
                let json = scanner.value()?;
                self.found.note_element(module, list, json);
                coins += json.get("coins").and_then(JsonNode::elements).map_or(0, Iterator::count)
                    as u64;
            } else {
                coins += scanner.skip()?.nested;
            }
            Ok(())
        })?;
        Ok(if list == "balances" { coins } else { count })
    }

    fn other(&mut self, scanner: &mut Scanner, module: &str, member: &str) -> Result<u64> {
        let found = &mut self.found;
        match (module, member) {
            ("genutil", "gen_txs" | "gentxs" | "genTxs") => {
                found.has_pending_gentxs = scanner.skip()?.elements > 0
            }
            ("staking", "exported") => found.is_exported = scanner.value()?.source() == "true",
            ("distribution", "previous_proposer") => {
                found.note_prefix(Role::Consensus, Some(scanner.value()?))
            }
            ("gov", "deposit_params" | "voting_params" | "tally_params") => {
                if let Some((key, amino)) = records::legacy_gov_params(member, scanner.value()?) {
                    self.survey.observe(legacy_params::STORE, key.as_bytes(), amino.as_bytes());
                }
            }
            ("gov", "params") => {
                if !scanner.value()?.is_null() {
                    self.survey.params.own.insert("gov_params");
                }
            }
            _ => {
                let count = scanner.skip()?.elements;
                found.has_evm_state |=
                    module == "evm" && matches!(member, "accounts" | "codes") && count > 0;
                return Ok(count.max(1));
            }
        }
        Ok(1)
    }

    fn contracts(&mut self, scanner: &mut Scanner) -> Result<u64> {
        let is_read = options::is_selected("wasm", &self.options.only);
        let items = self.survey.contracts.items.clone();
        let items_in_hex: Vec<String> = items.iter().map(hex::encode).collect();
        let mut entries = 0;
        scanner.elements(&mut |scanner, position| {
            let (mut address, mut code_id, mut own_items) = (None, None, BTreeSet::new());
            let (mut is_late, mut has_history) = (false, false);
            scanner.members(&mut |scanner, name| {
                if names_field(name, "contract_address") {
                    let json = scanner.value()?;
                    self.found.note_prefix(Role::Account, Some(json));
                    address =
                        json.text().and_then(|text| bech32::decode(&text).ok()).map(|it| it.1);
                    return Ok(());
                }
                is_late |= address.is_none();
                if names_field(name, "contract_info") {
                    code_id = scanner.value()?.get("code_id").and_then(|id| id.integer().ok());
                } else if names_field(name, "contract_state") && is_read {
                    entries += scanner.elements(&mut |scanner, _| {
                        let key = scanner
                            .value()?
                            .get("key")
                            .and_then(JsonNode::text)
                            .unwrap_or_default();
                        own_items.extend(
                            items_in_hex.iter().position(|it| it.eq_ignore_ascii_case(&key)),
                        );
                        Ok(())
                    })?;
                } else {
                    has_history |=
                        scanner.skip()?.elements > 0 && names_field(name, "contract_code_history");
                }
                Ok(())
            })?;
            let address = address
                .ok_or_else(|| scanner.damaged("a contract ends that has no Bech32 address"))?;
            self.survey.contracts.note_code(&address, code_id);
            for item in own_items {
                let key = [&[STATE_PREFIX][..], &address, &items[item]].concat();
                self.survey.contracts.observe(&key, Some(&[]));
            }
            self.found.lacks_contract_history |= !has_history;
            self.found.late_addresses.extend(is_late.then_some((position, address)));
            entries += 2;
            Ok(())
        })?;
        Ok(entries)
    }
}
