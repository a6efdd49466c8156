//! Which layouts apply to which CosmWasm contracts. A key alone does not say, nor even how long its
//! contract's address is.

use std::collections::{HashMap, HashSet};

use rowcast_proto::wire::{self, Wire};
use rowcast_table::document::{self, DocumentError};
use rowcast_table::{Layout, Scope};
use serde::Deserialize;

use crate::Result;

pub(crate) const STORE: &str = "wasm";
pub(crate) const INFO_PREFIX: u8 = 0x02;
pub(crate) const STATE_PREFIX: u8 = 0x03;

/// Keys of the store, each with its value.
pub(crate) type Entries = Vec<(Vec<u8>, Vec<u8>)>;

/// wasmd makes the long ones; some older chains have the short ones too.
const LONG_ADDRESS: usize = 32;
const SHORT_ADDRESS: usize = 20;
/// The field of a `ContractInfo`.
const CODE_ID: u32 = 1;

/// A layout's `[contract]`: the contracts whose own keys it describes. Any one match is enough.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Section {
    addresses: Vec<String>,
    code_ids: Vec<u64>,
    /// Keys that a contract has.
    items: Vec<String>,
}

fn section(name: &str, text: &str) -> Result<Option<Section>, DocumentError> {
    #[derive(Deserialize)]
    struct File {
        contract: Option<Section>,
    }
    let file: File = document::from_toml(name, text, &["columns", "constants", "rename"])?;
    Ok(file.contract)
}

/// Reads a chain's layout file, which may have a `[contract]` section, as a layout for each store.
///
/// # Errors
/// If the text is not a layout.
pub fn parse_layouts(name: &str, text: &str) -> Result<Vec<Layout>, DocumentError> {
    let scope = section(name, text)?.map(|Section { addresses, code_ids, items }| {
        let selectors =
            addresses.into_iter().chain(items).chain(code_ids.iter().map(u64::to_string));
        Scope { name: "contract", key_type: "account(lp)", selectors: selectors.collect() }
    });
    Layout::parse_all(name, text, scope)
}

#[derive(Clone, Default)]
pub(crate) struct Contracts {
    /// One for each layout.
    selectors: Vec<Selector>,
    /// The keys whose presence selects a layout.
    pub(crate) items: Vec<Vec<u8>>,
    short: HashSet<Vec<u8>>,
    /// What is known of each contract that some selector cares about.
    facts: HashMap<Vec<u8>, Facts>,
}

#[derive(Clone)]
struct Selector {
    addresses: HashSet<Vec<u8>>,
    code_ids: Vec<u64>,
    items: Vec<usize>,
}

#[derive(Clone, Default, PartialEq)]
struct Facts {
    code_id: Option<u64>,
    items: Vec<usize>,
}

impl Contracts {
    /// For those of `layouts` that are for contracts, in their order.
    pub(crate) fn new(layouts: &[Layout]) -> Result<Contracts> {
        let mut contracts = Contracts::default();
        for layout in layouts.iter().filter(|layout| layout.is_scoped()) {
            let Section { addresses, code_ids, items } =
                section(layout.name(), layout.text())?.unwrap_or_default();
            let wrong = |problem: &str| failure!(Settings, "{}: {problem}", layout.name());
            if layout.store() != STORE || addresses.len() + code_ids.len() + items.len() == 0 {
                let problem = "`contract` needs store = \"wasm\", and addresses, code_ids or items";
                return Err(wrong(problem));
            }
            let address = |text: &String| match bech32::decode(text.trim()) {
                Ok((_, bytes)) => Ok(bytes),
                Err(_) => Err(wrong(&format!("`{text}` is not a Bech32 address"))),
            };
            let first = contracts.items.len();
            contracts.items.extend(items.iter().map(|item| item.as_bytes().to_vec()));
            contracts.selectors.push(Selector {
                addresses: addresses.iter().map(address).collect::<Result<_, _>>()?,
                code_ids,
                items: (first..contracts.items.len()).collect(),
            });
        }
        Ok(contracts)
    }

    /// A key of contract state, as its contract and the contract's own key.
    pub(crate) fn split<'k>(&self, key: &'k [u8]) -> Option<(&'k [u8], &'k [u8])> {
        let rest = key.strip_prefix(&[STATE_PREFIX])?;
        let is_short =
            rest.get(..SHORT_ADDRESS).is_some_and(|address| self.short.contains(address));
        rest.split_at_checked(if is_short { SHORT_ADDRESS } else { LONG_ADDRESS })
    }

    /// The positions of the layouts that apply to a contract.
    pub(crate) fn layouts_of(&self, address: &[u8]) -> impl Iterator<Item = usize> {
        let facts = self.facts.get(address);
        let applies = move |selector: &Selector| {
            selector.addresses.contains(address)
                || facts.is_some_and(|facts| {
                    facts.code_id.is_some_and(|code| selector.code_ids.contains(&code))
                        || facts.items.iter().any(|item| selector.items.contains(item))
                })
        };
        (0..self.selectors.len()).filter(move |position| applies(&self.selectors[*position]))
    }

    /// Takes in an entry of the store. Returns its contract, if what is known of that changed.
    pub(crate) fn observe<'k>(&mut self, key: &'k [u8], value: Option<&[u8]>) -> Option<&'k [u8]> {
        if let Some(address) = key.strip_prefix(&[INFO_PREFIX]) {
            let code_id = wire::fields(value.unwrap_or_default()).find_map(|field| {
                if let Ok((CODE_ID, Wire::Varint(id))) = field { Some(id) } else { None }
            });
            return self.note_code(address, code_id).then_some(address);
        }
        let (address, own) = self.split(key)?;
        let same: Vec<usize> =
            (0..self.items.len()).filter(|item| self.items[*item] == own).collect();
        let has_changed = !same.is_empty()
            && self.update(address, |facts| {
                facts.items.retain(|item| !same.contains(item));
                facts.items.extend(same.iter().filter(|_| value.is_some()));
                facts.items.sort_unstable();
            });
        has_changed.then_some(address)
    }

    /// Returns whether that changes what is known.
    pub(crate) fn note_code(&mut self, address: &[u8], code_id: Option<u64>) -> bool {
        let is_new_short = address.len() == SHORT_ADDRESS && self.short.insert(address.to_vec());
        let code_id = code_id
            .filter(|code| self.selectors.iter().any(|selector| selector.code_ids.contains(code)));
        self.update(address, |facts| facts.code_id = code_id) || is_new_short
    }

    fn update(&mut self, address: &[u8], change: impl FnOnce(&mut Facts)) -> bool {
        let before = self.facts.remove(address).unwrap_or_default();
        let mut after = before.clone();
        change(&mut after);
        let has_changed = after != before;
        if after != Facts::default() {
            self.facts.insert(address.to_vec(), after);
        }
        has_changed
    }
}
