//! The accounts that a module leaves behind. They show that a chain has it, though its export does not.

use std::collections::HashSet;
use std::ops::Range;

use memchr::memmem::{self, Finder};
use sha2::{Digest, Sha256};

use super::scanner::Scanner;
use crate::Result;
use crate::address::Bech32;

/// The first contract is looked for among the addresses that so many codes would give it.
const CODES: u64 = 1000;
/// No text that is looked for is longer.
const OVERLAP: usize = 256;

#[derive(Default)]
pub(super) struct Traces {
    pub(super) has_module_accounts: bool,
    pub(super) has_bonded_pool: bool,
    pub(super) has_transfer_account: bool,
    pub(super) has_contract: bool,
}

/// wasmd's address for a chain's first contract, which is of `code`.
fn first_contract(code: u64) -> [u8; 32] {
    let name = Sha256::new().chain_update(Sha256::digest("module")).chain_update("wasm\0");
    name.chain_update(code.to_be_bytes()).chain_update(1_u64.to_be_bytes()).finalize().into()
}

/// The addresses that the first contract may have. Early releases cut them to 20 bytes.
fn first_contracts(format: &Bech32) -> HashSet<Vec<u8>> {
    let addresses = (1..=CODES).map(first_contract);
    let texts = addresses.flat_map(|it| [20, 32].map(|length| format.encode(&it[..length])));
    texts.filter_map(|text| Some(text.ok()?.as_str().into())).collect()
}

impl Traces {
    /// Of the `accounts` at these offsets. Contracts are looked for if their `prefix` is given.
    ///
    /// It searches the text, which is many times as fast as parsing it. A false find only makes a column fail.
    pub(super) fn of(
        scanner: &mut Scanner,
        accounts: Range<u64>,
        prefix: Option<&str>,
    ) -> Result<Traces> {
        let contracts = prefix.and_then(Bech32::new).map(|format| first_contracts(&format));
        let address_start = format!("\"{}1", prefix.unwrap_or_default());
        let (mut found, addresses) = (Traces::default(), Finder::new(&address_start));
        scanner.windows(accounts, OVERLAP, &mut |text| {
            // Only a module's account has a name, so most windows need one search.
            if memmem::find(text, b"\"name\"").is_some() {
                let has = |name: &[u8]| memmem::find(text, name).is_some();
                found.has_module_accounts = true;
                found.has_bonded_pool |= has(b"\"bonded_tokens_pool\"");
                found.has_transfer_account |= has(b"\"transfer\"");
                found.has_contract |= has(b"\"wasm\"");
            }
            if let Some(contracts) = &contracts {
                found.has_contract |= addresses.find_iter(text).any(|quote| {
                    let rest = &text[quote + 1..];
                    memchr::memchr(b'"', rest).is_some_and(|end| contracts.contains(&rest[..end]))
                });
            }
        })?;
        Ok(found)
    }
}
