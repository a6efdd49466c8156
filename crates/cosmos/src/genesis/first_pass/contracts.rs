//! The first pass over wasm's contracts. A layout applies by a contract's code and by the keys that it has.

use std::collections::BTreeSet;

use rowcast_proto::{JsonNode, names_field};

use super::{FirstPass, SAMPLE};
use crate::Result;
use crate::contracts::STATE_PREFIX;
use crate::genesis::convert::Role;
use crate::genesis::scanner::Scanner;
use crate::genesis::wasm;

impl FirstPass<'_> {
    /// Returns about how many entries they have.
    pub(super) fn contracts(&mut self, scanner: &mut Scanner) -> Result<u64> {
        if !self.is_list(scanner, wasm::CONTRACTS)? {
            return Ok(1);
        }
        let mut entries = 0;
        self.found.present.extend([wasm::STATE, wasm::HISTORY]);
        scanner.elements(&mut |scanner, position| {
            if scanner.peek()? == b'{' {
                return self.contract(scanner, position, &mut entries);
            }
            self.note_mismatch(wasm::CONTRACTS, Some(position), "expected an object");
            scanner.skip().map(drop)
        })?;
        Ok(entries)
    }

    fn contract(&mut self, scanner: &mut Scanner, position: u64, entries: &mut u64) -> Result<()> {
        let (mut address, mut code_id, mut items) = (None, None, BTreeSet::new());
        let (mut is_late, mut has_state, mut has_history) = (false, false, false);
        scanner.members(&mut |scanner, name| {
            if names_field(name, "contract_address") {
                let json = scanner.value()?;
                self.found.note_prefix(Role::Account, Some(json));
                address = json.text().and_then(|text| bech32::decode(&text).ok()).map(|it| it.1);
                return Ok(());
            }
            is_late |= address.is_none();
            if names_field(name, "contract_info") {
                let json = scanner.value()?;
                code_id = json.get("code_id").and_then(|id| id.integer().ok());
                self.try_converting(wasm::CONTRACTS, Some(position), |to| {
                    wasm::info(to, &[], json)
                });
            } else if names_field(name, wasm::STATE.1) {
                has_state = true;
                if self.is_list(scanner, wasm::STATE)? {
                    self.contract_state(scanner, &mut items, entries)?;
                }
            } else if names_field(name, wasm::HISTORY.1) {
                if self.is_list(scanner, wasm::HISTORY)? {
                    has_history = 0 < scanner.elements(&mut |scanner, _| {
                        let json = scanner.value()?;
                        self.try_converting(wasm::HISTORY, None, |to| wasm::history(to, &[], json));
                        Ok(())
                    })?;
                }
            } else {
                scanner.skip()?;
            }
            Ok(())
        })?;
        *entries += 2;
        for (list, is_there) in [(wasm::STATE, has_state), (wasm::HISTORY, has_history)] {
            if !is_there {
                self.found.present.remove(&list);
            }
        }
        let (Some(address), Some(_)) = (address, code_id) else {
            let problem = "it lacks a Bech32 `contract_address`, or `contract_info.code_id`";
            self.note_mismatch(wasm::CONTRACTS, Some(position), problem);
            return Ok(());
        };
        self.survey.contracts.note_code(&address, code_id);
        for item in items {
            let key = [&[STATE_PREFIX][..], &address, &self.survey.contracts.items[item]].concat();
            self.survey.contracts.observe(&key, Some(&[]));
        }
        self.found.contract_addresses.extend(is_late.then_some((position, address)));
        Ok(())
    }

    /// Adds to `items` the positions of the survey's items that are keys of the state.
    fn contract_state(
        &mut self,
        scanner: &mut Scanner,
        items: &mut BTreeSet<usize>,
        entries: &mut u64,
    ) -> Result<()> {
        let wanted: Vec<String> = self.survey.contracts.items.iter().map(hex::encode).collect();
        let mut each = |scanner: &mut Scanner, _| {
            let json = scanner.value()?;
            let key = json.get("key").and_then(JsonNode::text).unwrap_or_default();
            items.extend(wanted.iter().position(|item| item.eq_ignore_ascii_case(&key)));
            if *entries < SAMPLE {
                self.try_converting(wasm::STATE, None, |to| wasm::state(to, &[], json));
            }
            *entries += 1;
            Ok(())
        };
        scanner.elements(&mut each).map(drop)
    }
}
