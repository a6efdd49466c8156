//! The views of a chain. None counts as nothing what was not read.

use rowcast_table::{TableSchema, View};

use super::accounts::NO_CODE;
use super::guards;
use crate::ChainState;
use crate::context::EVM_STORE;

#[derive(Clone, Copy, PartialEq)]
enum Sql {
    Sqlite,
    Postgres,
}

/// `unknown_stake` says why staking's tables do not have the chain's stake.
pub(super) fn all(
    schema: &TableSchema,
    chain: &ChainState,
    unknown_stake: Option<String>,
) -> Vec<View> {
    let has = |table: &str| schema.find(table).is_some();
    let view = |name: &str, computes_amounts: bool, query: &dyn Fn(Sql) -> String| {
        let mut view = View::new(name, query(Sql::Sqlite), query(Sql::Postgres));
        view.computes_amounts = computes_amounts;
        view
    };
    let mut views = Vec::new();
    if has("staking_delegations") {
        views.push(view("staking_delegation_tokens", true, &|_| DELEGATION_TOKENS.to_owned()));
    }
    if has("auth_accounts") && has("bank_balances") {
        let context = &chain.details.context;
        let left_out = |stores: &[&str]| {
            let store = chain.stores_left_out.iter().find(|it| stores.contains(&it.as_str()))?;
            Some(format!("store `{store}` was left out"))
        };
        let unknown_stake = left_out(&["staking"]).or(unknown_stake);
        let unknown_kind = left_out(&["ibc", "wasm"])
            .or(context.evm_code_prefix.and(left_out(&[EVM_STORE])))
            .or_else(|| chain.details.export.as_ref()?.unknown_kind());
        let kind = match unknown_kind {
            Some(_) => "CAST({unread kind} AS text)".to_owned(),
            None => kind(&has, context.account_prefix.as_deref().unwrap_or_default()),
        };
        let kind = match guards::condition(schema, "`kind` of holdings", &KIND_TABLES) {
            Some(condition) => format!("CASE WHEN {condition} THEN {kind} END"),
            None => kind,
        };
        let mut holdings =
            view("holdings", true, &|sql| holdings(sql, &has, &kind, unknown_stake.is_none()));
        let reasons =
            [("kind", &unknown_kind), ("staked", &unknown_stake), ("unbonding", &unknown_stake)];
        holdings.unread = reasons
            .into_iter()
            .filter_map(|(column, reason)| Some((column.to_owned(), reason.clone()?)))
            .collect();
        views.push(holdings);
    }
    if has("transfer_denoms") && has("ibc_channels") {
        views.push(view("ibc_denoms", false, &ibc_denoms));
    }
    guards::add(schema, &mut views, |view, table| {
        view == "holdings" && KIND_TABLES.contains(&table)
    });
    views
}

/// The tables that only the `kind` of `holdings` needs.
const KIND_TABLES: [&str; 3] = ["auth_accounts", "wasm_contracts", "ibc_escrow_accounts"];

/// The SDK rounds the quotient to 18 decimals, and only then cuts it to a whole number.
const DELEGATION_TOKENS: &str = "
SELECT d.delegator_address, d.validator_address, d.shares,
    div(d.shares * v.tokens + v.delegator_shares * 0.0000000000000000005, nullif(v.delegator_shares, 0)) AS tokens
FROM {staking_delegations} AS d
LEFT JOIN {staking_validators} AS v ON v.operator_address = d.validator_address";

/// The first hop of a path is this chain's own end of the channel, or in IBC v2 its client.
fn ibc_denoms(sql: Sql) -> String {
    // SQLite has `->>` only from 3.38.
    let (chain_id, first_hop) = match sql {
        Sql::Sqlite => (
            "json_extract(l.client_state, '$.chain_id')",
            "json_extract(c.connection_hops, '$[0]')",
        ),
        Sql::Postgres => ("l.client_state ->> 'chain_id'", "c.connection_hops ->> 0"),
    };
    format!(
        "SELECT d.denom, d.base_denom, d.path, d.path || '/' || d.base_denom AS full_path, e.port_id, e.channel_id,
    {chain_id} AS from_chain_id
FROM {{transfer_denoms}} AS d
LEFT JOIN {{ibc_escrow_accounts}} AS e
    ON substr(d.path || '/', 1, length(e.port_id || e.channel_id) + 2) = e.port_id || '/' || e.channel_id || '/'
LEFT JOIN {{ibc_channels}} AS c ON c.port_id = e.port_id AND c.channel_id = e.channel_id
LEFT JOIN {{ibc_connections}} AS n ON n.connection_id = {first_hop}
LEFT JOIN {{ibc_clients}} AS l ON l.client_id = coalesce(n.client_id, e.channel_id)"
    )
}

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

fn holdings(sql: Sql, has: &dyn Fn(&str) -> bool, kind: &str, knows_stake: bool) -> String {
    let (rows, stake) = if knows_stake {
        (format!("(\n    {}\n)", totals(sql, has)), "h.liquid, h.staked, h.unbonding")
    } else {
        let stake =
            "h.amount AS liquid, {unread staked} AS staked, {unread unbonding} AS unbonding";
        ("{bank_balances}".to_owned(), stake)
    };
    format!(
        "SELECT h.address, {} AS address_hex,
    {kind} AS kind,
    h.denom, {stake}
FROM {rows} AS h
LEFT JOIN {{auth_accounts}} AS a ON a.address = h.address",
        if sql == Sql::Sqlite { "bech32_hex(h.address)" } else { POSTGRES_HEX },
    )
}

fn totals(sql: Sql, has: &dyn Fn(&str) -> bool) -> String {
    let zero = "CAST(0 AS numeric)";
    let mut parts = vec![format!(
        "SELECT address, denom, amount AS liquid, {zero} AS staked, {zero} AS unbonding FROM {{bank_balances}}"
    )];
    if has("staking_delegations") {
        let denom = "(SELECT bond_denom FROM {staking_params})";
        let entries = if sql == Sql::Sqlite { "json_each" } else { "jsonb_array_elements" };
        parts.push(format!("SELECT delegator_address, {denom}, {zero}, tokens, {zero} FROM {{staking_delegation_tokens}}"));
        parts.push(format!(
            "SELECT delegator_address, {denom}, {zero}, {zero}, CAST(e.value ->> 'balance' AS numeric)
        FROM {{staking_unbonding_delegations}} AS u, {entries}(u.entries) AS e"
        ));
    }
    format!(
        "SELECT p.address, p.denom, sum(p.liquid) AS liquid,
        CASE WHEN count(p.staked) = count(*) THEN sum(p.staked) END AS staked, sum(p.unbonding) AS unbonding
    FROM (
        {}
    ) AS p
    GROUP BY p.address, p.denom",
        parts.join("\n        UNION ALL ")
    )
}

/// The kind of holder `h`, whose account is `a`. It is a user only where all that is known says so.
fn kind(has: &dyn Fn(&str) -> bool, prefix: &str) -> String {
    let with_code = format!(" WHERE code_hash <> '{NO_CODE}'");
    let listed = [
        ("wasm_contracts", "", "contract"),
        ("evm_code_hashes", &with_code, "contract"),
        ("ibc_escrow_accounts", "", "ibc_escrow"),
    ];
    let mut cases = String::new();
    for (table, only, kind) in listed.into_iter().filter(|(table, ..)| has(table)) {
        cases += &format!(
            "\n        WHEN h.address IN (SELECT address FROM {{{table}}}{only}) THEN '{kind}'"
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
