//! The views of a chain. Each is offered only if all that it would count is decoded.

use rowcast_table::{TableSchema, View};

#[derive(Clone, Copy, PartialEq)]
enum Sql {
    Sqlite,
    Postgres,
}

/// `is_left_out` says whether the chain has a store that is not decoded. Unless it
/// `knows_stake`, staking's tables are empty whatever the chain has.
pub(super) fn all(
    schema: &TableSchema,
    is_left_out: impl Fn(&str) -> bool,
    knows_stake: bool,
) -> Vec<View> {
    let has = |table: &str| schema.find(table).is_some();
    let view = |name: &str, query: &dyn Fn(Sql) -> String| {
        View::new(name, query(Sql::Sqlite), query(Sql::Postgres))
    };
    let mut views = Vec::new();
    if has("staking_delegations") {
        views.push(view("staking_delegation_tokens", &|_| DELEGATION_TOKENS.to_owned()));
    }
    if has("auth_accounts")
        && has("bank_balances")
        && !["staking", "params", "ibc", "wasm"].into_iter().any(&is_left_out)
    {
        views.push(view("holdings", &|sql| holdings(sql, &has, knows_stake)));
    }
    if has("transfer_denoms") && has("ibc_channels") {
        views.push(view("ibc_denoms", &|_| IBC_DENOMS.to_owned()));
    }
    views
}

/// The SDK rounds the quotient to 18 decimals, and only then cuts it to a whole number.
const DELEGATION_TOKENS: &str = "
SELECT d.delegator_address, d.validator_address, d.shares,
    div(d.shares * v.tokens + v.delegator_shares * 0.0000000000000000005, nullif(v.delegator_shares, 0)) AS tokens
FROM {staking_delegations} AS d
LEFT JOIN {staking_validators} AS v ON v.operator_address = d.validator_address";

/// The first hop of a path is this chain's own end of the channel, or in IBC v2 its client.
const IBC_DENOMS: &str = "
SELECT d.denom, d.base_denom, d.path, d.path || '/' || d.base_denom AS full_path, e.port_id, e.channel_id,
    l.client_state ->> 'chain_id' AS from_chain_id
FROM {transfer_denoms} AS d
LEFT JOIN {ibc_escrow_accounts} AS e
    ON substr(d.path || '/', 1, length(e.port_id || e.channel_id) + 2) = e.port_id || '/' || e.channel_id || '/'
LEFT JOIN {ibc_channels} AS c ON c.port_id = e.port_id AND c.channel_id = e.channel_id
LEFT JOIN {ibc_connections} AS n ON n.connection_id = c.connection_hops ->> 0
LEFT JOIN {ibc_clients} AS l ON l.client_id = coalesce(n.client_id, e.channel_id)";

/// Five bits for each character between the last `1` and the checksum. A function would need a
/// privilege beyond making tables.
const POSTGRES_HEX: &str = "(
    SELECT encode(substring(varbit_send(string_agg((strpos('qpzry9x8gf2tvdw0s3jn54khce6mua7l', digit) - 1)::bit(5)::text, '' ORDER BY place)::varbit)
        FROM 5 FOR count(*)::int * 5 / 8), 'hex')
    FROM unnest(string_to_array(substring(h.address FROM '1([^1]*)......$'), NULL)) WITH ORDINALITY AS digits (digit, place))";

fn holdings(sql: Sql, has: &dyn Fn(&str) -> bool, knows_stake: bool) -> String {
    let pick = |sqlite: &'static str, postgres: &'static str| {
        if sql == Sql::Sqlite { sqlite } else { postgres }
    };
    let zero = "CAST(0 AS numeric)";
    let stake = if knows_stake { zero } else { "CAST(NULL AS numeric)" };
    let mut parts = vec![format!(
        "SELECT address, denom, amount AS liquid, {stake} AS staked, {stake} AS unbonding FROM {{bank_balances}}"
    )];
    if has("staking_delegations") {
        // Before SDK 0.47, parameters are in a store of their own, where stale copies then stay.
        let older = match has("params_entries") {
            true => format!(
                "(SELECT value {} FROM {{params_entries}} WHERE subspace = 'staking' AND name = 'BondDenom')",
                pick("->> '$'", "#>> '{}'")
            ),
            false => "NULL".to_owned(),
        };
        let denom = format!("coalesce((SELECT bond_denom FROM {{staking_params}}), {older})");
        parts.push(format!("SELECT delegator_address, {denom}, {zero}, tokens, {zero} FROM {{staking_delegation_tokens}}"));
        parts.push(format!(
            "SELECT delegator_address, {denom}, {zero}, {zero}, CAST(e.value ->> 'balance' AS numeric)\n    FROM {{staking_unbonding_delegations}} AS u, {}(u.entries) AS e",
            pick("json_each", "jsonb_array_elements")
        ));
    }
    let kinds = [
        ("wasm_contracts", "", "contract"),
        ("ibc_escrow_accounts", "", "ibc_escrow"),
        ("auth_accounts", " WHERE type LIKE '%ModuleAccount'", "module"),
    ];
    let kinds = kinds.into_iter().filter(|(table, ..)| has(table));
    let kinds: String = kinds
        .map(|(table, only, kind)| {
            format!(
                "\n        WHEN h.address IN (SELECT address FROM {{{table}}}{only}) THEN '{kind}'"
            )
        })
        .collect();
    format!(
        "SELECT h.address, {} AS address_hex,
    CASE{kinds}
        ELSE 'user' END AS kind,
    h.denom, sum(h.liquid) AS liquid, CASE WHEN count(h.staked) = count(*) THEN sum(h.staked) END AS staked, sum(h.unbonding) AS unbonding
FROM (
    {}
) AS h
GROUP BY h.address, h.denom",
        pick("bech32_hex(h.address)", POSTGRES_HEX),
        parts.join("\n    UNION ALL ")
    )
}
