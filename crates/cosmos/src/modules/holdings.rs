//! The view `holdings`. Each column fails by itself while what it needs was not read.

use rowcast_proto::wire::{self, Wire};
use rowcast_table::{TableSchema, View};
use sha2::{Digest, Sha256};

use super::accounts::NO_CODE;
use super::guards::{Guards, failure, guarded, literal};
use crate::address::Bech32;
use crate::context::{BOND_DENOM_FIELD, EVM_STORE, STAKING_PARAMS};
use crate::{ChainState, legacy_params};

pub(super) const DELEGATIONS: &str = "staking_delegations";
pub(super) const VALIDATORS: &str = "staking_validators";
const UNBONDINGS: &str = "staking_unbonding_delegations";
const ACCOUNTS: &str = "auth_accounts";
const KIND_TABLES: [&str; 3] = [ACCOUNTS, "wasm_contracts", "ibc_escrow_accounts"];

/// The tokens of delegation `d` to validator `v`. The SDK rounds the quotient to 18 decimals, and only
/// then cuts it to a whole number.
pub(super) const TOKENS: &str = "div(d.shares * v.tokens + v.delegator_shares * 0.0000000000000000005, nullif(v.delegator_shares, 0))";

/// Five bits for each character between the last `1` and the checksum. A function would need a
/// privilege beyond making tables.
const POSTGRES_HEX: &str = "(
    SELECT encode(substring(varbit_send(string_agg((strpos('qpzry9x8gf2tvdw0s3jn54khce6mua7l', digit) - 1)::bit(5)::text, '' ORDER BY place)::varbit)
        FROM 5 FOR count(*)::int * 5 / 8), 'hex')
    FROM unnest(string_to_array(substring(h.address FROM '1([^1]*)......$'), NULL)) WITH ORDINALITY AS digits (digit, place))";

/// The types of account that a person's key controls. An `EthAccount` without code is one too.
const USER_TYPES: &str = "'/cosmos.auth.v1beta1.BaseAccount', '/cosmos.vesting.v1beta1.BaseVestingAccount',
            '/cosmos.vesting.v1beta1.ContinuousVestingAccount', '/cosmos.vesting.v1beta1.DelayedVestingAccount',
            '/cosmos.vesting.v1beta1.PeriodicVestingAccount', '/cosmos.vesting.v1beta1.PermanentLockedAccount'";

/// The characters that follow the prefix in an address of 20 bytes.
const KEY_ADDRESS_LENGTH: usize = 39;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sql {
    Sqlite,
    Postgres,
}

impl Sql {
    fn bytes(self, bytes: &[u8]) -> String {
        match self {
            Sql::Sqlite => format!("x'{}'", hex::encode(bytes)),
            Sql::Postgres => format!("decode('{}', 'hex')", hex::encode(bytes)),
        }
    }
}

/// Why the tables do not have the chain's stake, or its accounts.
pub(super) struct Unknown {
    pub(super) stake: Option<String>,
    pub(super) accounts: Option<String>,
}

pub(super) fn view(schema: &TableSchema, chain: &ChainState, unknown: Unknown) -> View {
    let (guards, context) = (Guards { schema, view: "holdings" }, &chain.details.context);
    let left_out = |stores: &[&str]| {
        let store = chain.stores_left_out.iter().find(|it| stores.contains(&it.as_str()))?;
        Some(format!("store `{store}` was left out"))
    };
    let unknown_stake = left_out(&["staking"]).or(unknown.stake);
    let unknown_kind = (unknown.accounts.or(left_out(&["ibc", "wasm"])))
        .or(context.evm_code_prefix.and(left_out(&[EVM_STORE])))
        .or_else(|| chain.details.export.as_ref()?.unknown_kind());

    let (kind, accounts) = match unknown_kind {
        Some(_) => ("CAST({unread kind} AS text) AS kind".to_owned(), String::new()),
        None => {
            let kind = kind(guards, context.account_prefix.as_deref().unwrap_or_default());
            let join =
                format!("\nLEFT JOIN {} AS a ON a.address = h.address", guards.table(ACCOUNTS));
            (guards.column("kind", &KIND_TABLES, &kind), join)
        }
    };
    let [sqlite, postgres] = [Sql::Sqlite, Sql::Postgres].map(|sql| {
        let (amounts, rows, filter) = if unknown_stake.is_some() {
            let amounts =
                "h.amount AS liquid, {unread staked} AS staked, {unread unbonding} AS unbonding";
            (amounts.to_owned(), "{bank_balances}".to_owned(), "\nWHERE h.amount <> 0")
        } else {
            let stake = Stake { sql, guards, chain };
            (stake.amounts(), format!("(\n    {}\n)", stake.totals()), "")
        };
        let hex = if sql == Sql::Sqlite { "bech32_hex(h.address)" } else { POSTGRES_HEX };
        let query = format!(
            "SELECT h.address, {hex} AS address_hex,
    {kind},
    h.denom, {amounts}
FROM {rows} AS h{accounts}{filter}"
        );
        guards.rows("bank_balances", query)
    });

    let mut view = View::new(guards.view, sqlite, postgres);
    view.computes_amounts = true;
    let reasons =
        [("kind", &unknown_kind), ("staked", &unknown_stake), ("unbonding", &unknown_stake)];
    view.unread = reasons
        .into_iter()
        .filter_map(|(column, reason)| Some((column.to_owned(), reason.clone()?)))
        .collect();
    view
}

/// Writes the parts of the query that add stake to balances.
struct Stake<'a> {
    sql: Sql,
    guards: Guards<'a>,
    chain: &'a ChainState,
}

impl Stake<'_> {
    /// The columns of the amounts, given the [totals](Stake::totals) as `h`.
    fn amounts(&self) -> String {
        let guards = self.guards;
        let mut staked = guards.conditions("staked", &[DELEGATIONS, VALIDATORS]);
        let (subject, proof) = (guards.subject("unbonding"), self.has_no_unbonding());
        let mut unbonding =
            Vec::from_iter(guards.condition(&subject, UNBONDINGS, proof.as_deref()));
        if self.may_lack_denom() {
            let denom = self.denom();
            for (column, conditions) in [("staked", &mut staked), ("unbonding", &mut unbonding)] {
                let subject = guards.subject(column);
                let message = literal(&format!(
                    "{subject} was not read: the bond denom is unknown, as staking_params was not read"
                ));
                conditions.push(failure(&format!(
                    "SELECT {message} || coalesce(denom, '') AS message FROM (SELECT {denom} AS denom LIMIT 1) AS bond WHERE denom IS NULL"
                )));
            }
        }
        let [staked, unbonding] =
            [guarded(&staked, "h.staked"), guarded(&unbonding, "h.unbonding")];
        format!("h.liquid, {staked} AS staked, {unbonding} AS unbonding")
    }

    /// A row for each address and denom. Stake that was not read has none, and its column fails.
    fn totals(&self) -> String {
        let (guards, zero) = (self.guards, "CAST(0 AS numeric)");
        let mut parts = vec![format!(
            "SELECT address, denom, amount AS liquid, {zero} AS staked, {zero} AS unbonding FROM {{bank_balances}}"
        )];
        if guards.has(DELEGATIONS) {
            let [delegations, validators, unbondings] =
                [DELEGATIONS, VALIDATORS, UNBONDINGS].map(|table| guards.table(table));
            let denom = self.denom();
            let filter = if self.may_lack_denom() {
                format!(" WHERE {denom} IS NOT NULL")
            } else {
                String::new()
            };
            let entries =
                if self.sql == Sql::Sqlite { "json_each" } else { "jsonb_array_elements" };
            parts.push(format!(
                "SELECT d.delegator_address, {denom}, {zero}, {TOKENS}, {zero}
        FROM {delegations} AS d LEFT JOIN {validators} AS v ON v.operator_address = d.validator_address{filter}"
            ));
            parts.push(format!(
                "SELECT delegator_address, {denom}, {zero}, {zero}, CAST(e.value ->> 'balance' AS numeric)
        FROM {unbondings} AS u, {entries}(u.entries) AS e{filter}"
            ));
        }
        format!(
            "SELECT p.address, p.denom, sum(p.liquid) AS liquid,
        CASE WHEN count(p.staked) = count(*) THEN sum(p.staked) END AS staked, sum(p.unbonding) AS unbonding
    FROM (
        {}
    ) AS p
    GROUP BY p.address, p.denom
    HAVING sum(p.liquid) <> 0 OR sum(p.staked) <> 0 OR sum(p.unbonding) <> 0 OR count(p.staked) < count(*)",
            parts.join("\n        UNION ALL ")
        )
    }

    /// Whether `staking_params` may be unread though the stake is not.
    fn may_lack_denom(&self) -> bool {
        let lacks_params = self.chain.stores_left_out.iter().any(|it| it == legacy_params::STORE);
        self.guards.has(DELEGATIONS) && (lacks_params || self.guards.is_newer(DELEGATIONS))
    }

    /// The bond denom. Parameters that are raw for a new field still show it in the field that is known.
    fn denom(&self) -> String {
        if !self.may_lack_denom() {
            return "(SELECT bond_denom FROM {staking_params})".to_owned();
        }
        let typed = "(SELECT bond_denom FROM {staking_params?})";
        let seen = self.chain.details.context.bond_denom.as_ref();
        let Some(denom) = seen.filter(|_| self.guards.is_newer(DELEGATIONS)) else {
            return typed.to_owned();
        };
        // At another height the parameters may have had another denom.
        let mut field = Vec::new();
        wire::put_field(&mut field, BOND_DENOM_FIELD, Wire::Bytes(denom.as_bytes()));
        let [key, field] = [STAKING_PARAMS, &field].map(|bytes| self.sql.bytes(bytes));
        let position = match self.sql {
            Sql::Sqlite => format!("instr(value, {field})"),
            Sql::Postgres => format!("position({field} IN value)"),
        };
        format!(
            "coalesce({typed},
            (SELECT {} FROM {{raw_entries}} WHERE store = 'staking' AND key = {key} AND {position} > 0))",
            literal(denom)
        )
    }

    /// A condition that shows that nothing is unbonding, whatever a store's unknown keys hold: staking's
    /// two pools have just the validators' tokens.
    fn has_no_unbonding(&self) -> Option<String> {
        let addresses = Bech32::new(self.chain.bech32_prefix()?)?;
        let [bonded, not_bonded] = ["bonded_tokens_pool", "not_bonded_tokens_pool"]
            .map(|name| addresses.encode(&Sha256::digest(name)[..20]).ok());
        Some(format!(
            "(SELECT sum(amount) FROM {{bank_balances}} WHERE address IN ('{}', '{}') AND denom = {})
            = (SELECT sum(tokens) FROM {})",
            bonded?,
            not_bonded?,
            self.denom(),
            self.guards.table(VALIDATORS)
        ))
    }
}

/// The kind of holder `h`, whose account is `a`. It is a user only where all that is known says so.
fn kind(guards: Guards, prefix: &str) -> String {
    let with_code = format!(" WHERE code_hash <> '{NO_CODE}'");
    let listed = [
        ("wasm_contracts", "", "contract"),
        ("evm_code_hashes", &with_code, "contract"),
        ("ibc_escrow_accounts", "", "ibc_escrow"),
    ];
    let mut cases = String::new();
    for (table, only, kind) in listed.into_iter().filter(|(table, ..)| guards.has(table)) {
        let table = guards.table(table);
        cases += &format!(
            "\n        WHEN h.address IN (SELECT address FROM {table}{only}) THEN '{kind}'"
        );
    }
    // A module derives addresses of 32 bytes, such as that of a liquid-staking share. The few keys
    // whose addresses are that long show themselves with their first transaction.
    let key_length = prefix.len() + KEY_ADDRESS_LENGTH;
    format!(
        "CASE{cases}
        WHEN a.type LIKE '%.ModuleAccount' THEN 'module'
        WHEN a.type LIKE '%.InterchainAccount' THEN 'interchain_account'
        WHEN a._code_hash <> '{NO_CODE}' THEN 'contract'
        WHEN a.pub_key ->> '@type' = '/cosmos.auth.v1beta1.ModuleCredential'
            THEN CASE WHEN a.pub_key ->> 'module_name' = 'group' THEN 'group_policy' ELSE 'derived' END
        WHEN a._code_hash IS NULL AND a.type NOT IN ({USER_TYPES}) THEN 'unknown'
        WHEN a.pub_key IS NULL AND length(h.address) <> {key_length} THEN 'derived'
        ELSE 'user' END"
    )
}
