//! A genesis export of any size, with the mix that a large chain's has.

use std::io::{self, Write};

use crate::Random;
use crate::chain::bech32;

const PREFIX: &str = "cosmos";
const VALIDATORS: u64 = 100;
/// A prime, so that stepping by it visits every position of a shorter list once.
const STRIDE: u64 = 1_000_000_007;

/// Each holder has an account and one or two balances. Every second one delegates, and every fourth has
/// a cw20 token. That takes some 610 bytes.
#[derive(Clone, Copy, Debug)]
pub struct Export {
    /// Their number.
    pub holders: u64,
    /// Whether the lists are out of key order, which no node's are.
    pub is_shuffled: bool,
}

fn address(seed: u64, rank: u64, of: u64) -> Vec<u8> {
    let mut random = Random(seed ^ rank);
    let words = [u64::MAX / of * rank, random.number(), random.number()];
    words.iter().flat_map(|word| word.to_be_bytes()).take(20).collect()
}

fn validator(rank: u64) -> String {
    bech32("cosmosvaloper", &address(1 << 60, rank, VALIDATORS))
}

fn base64(bytes: &[u8]) -> String {
    use base64::Engine;
    base64::engine::general_purpose::STANDARD.encode(bytes)
}

fn amount(holder: u64) -> u64 {
    let mut random = Random(holder);
    let digits = 3 + random.below(10) as u32;
    1 + random.below(10_u64.pow(digits))
}

fn list(out: &mut dyn Write, name: &str, elements: impl Iterator<Item = String>) -> io::Result<()> {
    write!(out, "\"{name}\":[")?;
    for (position, element) in elements.enumerate() {
        write!(out, "{}{element}", if position == 0 { "" } else { "," })?;
    }
    write!(out, "]")
}

impl Export {
    /// The height of its state.
    pub const HEIGHT: u64 = 100_000;

    fn holder(self, holder: u64) -> String {
        bech32(PREFIX, &address(0, holder, self.holders))
    }

    /// Every `step`th holder.
    fn every(self, step: u64) -> impl Iterator<Item = u64> + Clone {
        let (count, stride) =
            (self.holders.div_ceil(step), if self.is_shuffled { STRIDE } else { 1 });
        (0..count).map(move |position| position * stride % count * step)
    }

    /// The sum of all balances in `uatom`.
    pub fn supply(self) -> u128 {
        (0..self.holders).map(|holder| u128::from(amount(holder))).sum()
    }

    /// Writes it on one line, with sorted members as the SDK before 0.50 does.
    ///
    /// # Errors
    /// If `out` fails.
    pub fn write(self, out: &mut dyn Write) -> io::Result<()> {
        write!(out, r#"{{"app_hash":"","app_state":{{"auth":{{"#)?;
        list(out, "accounts", self.every(1).map(|holder| self.account(holder)))?;
        write!(out, r#"}},"bank":{{"#)?;
        self.bank(out)?;
        write!(out, r#"}},"distribution":{{"#)?;
        let of_validator =
            |rank| self.every(2).filter(move |holder| holder / 2 % VALIDATORS == rank);
        let starting_info = |holder: u64| {
            format!(
                r#"{{"delegator_address":"{}","starting_info":{{"height":"{}","previous_period":"{}","stake":"{}.000000000000000000"}},"validator_address":"{}"}}"#,
                self.holder(holder),
                holder % Export::HEIGHT,
                holder % 5000,
                amount(!holder),
                validator(holder / 2 % VALIDATORS)
            )
        };
        list(
            out,
            "delegator_starting_infos",
            (0..VALIDATORS).flat_map(of_validator).map(starting_info),
        )?;
        write!(out, r#"}},"genutil":{{"gen_txs":[]}},"staking":{{"#)?;
        self.staking(out)?;
        write!(out, r#"}},"wasm":{{"#)?;
        self.wasm(out)?;
        let next = Export::HEIGHT + 1;
        writeln!(
            out,
            r#"}}}},"chain_id":"generated-1","genesis_time":"2026-01-01T00:00:00Z","initial_height":"{next}"}}"#
        )
    }

    fn account(self, holder: u64) -> String {
        let key = base64(&[&[2][..], &address(2 << 60, holder, 1 << 40), &[7; 12]].concat());
        let key = match holder % 5 {
            0 => "null".to_owned(),
            _ => format!(r#"{{"@type":"/cosmos.crypto.secp256k1.PubKey","key":"{key}"}}"#),
        };
        format!(
            r#"{{"@type":"/cosmos.auth.v1beta1.BaseAccount","account_number":"{holder}","address":"{}","pub_key":{key},"sequence":"{}"}}"#,
            self.holder(holder),
            holder % 5 * (holder % 97)
        )
    }

    fn bank(self, out: &mut dyn Write) -> io::Result<()> {
        let voucher = format!("ibc/{}", "27394FB0".repeat(8));
        let coin =
            |denom: &str, amount: u128| format!(r#"{{"amount":"{amount}","denom":"{denom}"}}"#);
        let balance = |holder: u64| {
            let other =
                if holder.is_multiple_of(4) { coin(&voucher, 1000) + "," } else { String::new() };
            let own = coin("uatom", amount(holder).into());
            format!(r#"{{"address":"{}","coins":[{other}{own}]}}"#, self.holder(holder))
        };
        list(out, "balances", self.every(1).map(balance))?;
        let vouchers = coin(&voucher, u128::from(self.holders.div_ceil(4)) * 1000);
        write!(out, r#","supply":[{vouchers},{}]"#, coin("uatom", self.supply()))
    }

    fn staking(self, out: &mut dyn Write) -> io::Result<()> {
        let mut tokens = [0_u128; VALIDATORS as usize];
        let delegation = |holder: u64| {
            tokens[(holder / 2 % VALIDATORS) as usize] += u128::from(amount(!holder));
            format!(
                r#"{{"delegator_address":"{}","shares":"{}.000000000000000000","validator_address":"{}"}}"#,
                self.holder(holder),
                amount(!holder),
                validator(holder / 2 % VALIDATORS)
            )
        };
        list(out, "delegations", self.every(2).map(delegation))?;
        write!(
            out,
            r#","exported":true,"params":{{"bond_denom":"uatom","unbonding_time":"1814400s"}},"redelegations":[],"unbonding_delegations":[],"#
        )?;
        let validators = (0..).zip(tokens).map(|(rank, tokens)| {
            format!(
                r#"{{"commission":{{"update_time":"2026-01-01T00:00:00Z"}},"delegator_shares":"{tokens}.000000000000000000","description":{{"moniker":"v{rank}"}},"operator_address":"{}","status":"BOND_STATUS_BONDED","tokens":"{tokens}","unbonding_time":"1970-01-01T00:00:00Z"}}"#,
                validator(rank)
            )
        });
        list(out, "validators", validators)
    }

    fn wasm(self, out: &mut dyn Write) -> io::Result<()> {
        let (contract, creator) = (bech32(PREFIX, &[9; 32]), self.holder(0));
        write!(
            out,
            r#""contracts":[{{"contract_address":"{contract}","contract_info":{{"code_id":"1","creator":"{creator}","label":"token"}},"#
        )?;
        let model = |key: &str, value: &str| {
            format!(
                r#"{{"key":"{}","value":"{}"}}"#,
                hex::encode_upper(key),
                base64(value.as_bytes())
            )
        };
        let mut owners: Vec<String> = self.every(4).map(|holder| self.holder(holder)).collect();
        if !self.is_shuffled {
            owners.sort_unstable();
        }
        let info = format!(
            r#"{{"name":"Token","symbol":"TOK","decimals":6,"total_supply":"{}"}}"#,
            25 * owners.len()
        );
        let balances = owners.iter().map(|owner| model(&format!("\0\x07balance{owner}"), "\"25\""));
        list(out, "contract_state", balances.chain([model("token_info", &info)]))?;
        write!(out, "}}]")
    }
}
