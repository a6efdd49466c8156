//! The views of a chain. None counts as nothing what was not read.

use rowcast_table::{TableSchema, View};

use super::guards::Guards;
use super::holdings::{self, DELEGATIONS, Sql, Unknown, VALIDATORS};
use crate::ChainState;

pub(super) fn all(schema: &TableSchema, chain: &ChainState, unknown: Unknown) -> Vec<View> {
    let has = |table: &str| schema.find(table).is_some();
    let mut views = Vec::new();
    if has(DELEGATIONS) {
        let guards = Guards { schema, view: "staking_delegation_tokens" };
        let query = delegation_tokens(guards);
        let mut view = View::new(guards.view, query.clone(), query);
        view.computes_amounts = true;
        views.push(view);
    }
    if has("bank_balances") {
        views.push(holdings::view(schema, chain, unknown));
    }
    if has("transfer_denoms") && has("ibc_channels") {
        let guards = Guards { schema, view: "ibc_denoms" };
        let [sqlite, postgres] = [Sql::Sqlite, Sql::Postgres].map(|sql| ibc_denoms(sql, guards));
        views.push(View::new(guards.view, sqlite, postgres));
    }
    views
}

fn delegation_tokens(guards: Guards) -> String {
    let tokens = guards.column("tokens", &[VALIDATORS], holdings::TOKENS);
    let query = format!(
        "SELECT d.delegator_address, d.validator_address, d.shares,
    {tokens}
FROM {{{DELEGATIONS}}} AS d
LEFT JOIN {} AS v ON v.operator_address = d.validator_address",
        guards.table(VALIDATORS)
    );
    guards.rows(DELEGATIONS, query)
}

/// The first hop of a path is this chain's own end of the channel, or in IBC v2 its client.
fn ibc_denoms(sql: Sql, guards: Guards) -> String {
    // SQLite has `->>` only from 3.38.
    let (chain_id, first_hop) = match sql {
        Sql::Sqlite => (
            "json_extract(l.client_state, '$.chain_id')",
            "json_extract(c.connection_hops, '$[0]')",
        ),
        Sql::Postgres => ("l.client_state ->> 'chain_id'", "c.connection_hops ->> 0"),
    };
    let tables = ["ibc_escrow_accounts", "ibc_channels", "ibc_connections", "ibc_clients"];
    let [escrows, channels, connections, clients] = tables.map(|table| guards.table(table));
    let [port, channel] =
        ["port_id", "channel_id"].map(|it| guards.column(it, &tables[..1], &format!("e.{it}")));
    let chain_id = guards.column("from_chain_id", &tables, chain_id);
    let query = format!(
        "SELECT d.denom, d.base_denom, d.path, d.path || '/' || d.base_denom AS full_path, {port}, {channel},
    {chain_id}
FROM {{transfer_denoms}} AS d
LEFT JOIN {escrows} AS e
    ON substr(d.path || '/', 1, length(e.port_id || e.channel_id) + 2) = e.port_id || '/' || e.channel_id || '/'
LEFT JOIN {channels} AS c ON c.port_id = e.port_id AND c.channel_id = e.channel_id
LEFT JOIN {connections} AS n ON n.connection_id = {first_hop}
LEFT JOIN {clients} AS l ON l.client_id = coalesce(n.client_id, e.channel_id)"
    );
    guards.rows("transfer_denoms", query)
}
