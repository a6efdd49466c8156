//! The `*_params` tables of a chain from before SDK 0.47 and ibc-go 8, whose modules keep each
//! parameter as Amino JSON in the `params` store. One row needs several entries, so no decoder can
//! make it.

use std::collections::{BTreeMap, BTreeSet};

use rowcast_table::{
    Change, ColumnType, Decimal, Json, Key, Row, TableId, TableInfo, TableSchema, TableUpdate,
    Value,
};
use serde_json::{Value as Amino, json};

use crate::context::Context;

pub(crate) const STORE: &str = "params";
/// It has the entries of that store.
pub(crate) const TABLE: &str = "params_entries";
const SEND_ENABLED: &str = "bank_send_enabled";

/// Rows, each with its table.
pub(crate) type Rows = Vec<(TableId, Row)>;

/// One table of parameters.
pub(crate) struct Params {
    pub(crate) table: &'static str,
    module: &'static str,
    /// From this version the module keeps them itself, and the copies in the `params` store go stale.
    moved_in: u64,
    /// The store and key that it then uses.
    pub(crate) own_key: (&'static str, &'static [u8]),
    /// What their keys in the `params` store start with.
    pub(crate) subspace: &'static str,
    /// Each column's parameter, and after a `/` the member of it. One with a `?` may be missing.
    columns: &'static [(&'static str, &'static str)],
}

#[rustfmt::skip]
pub(crate) const ALL: [Params; 13] = [
    Params { table: "auth_params", module: "auth", moved_in: 4, own_key: ("acc", &[0x00]), subspace: "auth/", columns: &[
        ("max_memo_characters", "MaxMemoCharacters"), ("tx_sig_limit", "TxSigLimit"),
        ("tx_size_cost_per_byte", "TxSizeCostPerByte"), ("sig_verify_cost_ed25519", "SigVerifyCostED25519"),
        ("sig_verify_cost_secp256k1", "SigVerifyCostSecp256k1"),
    ] },
    Params { table: "bank_params", module: "bank", moved_in: 4, own_key: ("bank", &[0x05]), subspace: "bank/", columns: &[
        ("send_enabled", "SendEnabled"), ("default_send_enabled", "DefaultSendEnabled"),
    ] },
    Params { table: "staking_params", module: "staking", moved_in: 4, own_key: ("staking", &[0x51]), subspace: "staking/", columns: &[
        ("unbonding_time", "UnbondingTime?"), ("max_validators", "MaxValidators?"), ("max_entries", "MaxEntries?"),
        ("historical_entries", "HistoricalEntries?"), ("bond_denom", "BondDenom"),
        ("min_commission_rate", "MinCommissionRate?"),
    ] },
    Params { table: "slashing_params", module: "slashing", moved_in: 3, own_key: ("slashing", &[0x00]), subspace: "slashing/", columns: &[
        ("signed_blocks_window", "SignedBlocksWindow"), ("min_signed_per_window", "MinSignedPerWindow"),
        ("downtime_jail_duration", "DowntimeJailDuration"), ("slash_fraction_double_sign", "SlashFractionDoubleSign"),
        ("slash_fraction_downtime", "SlashFractionDowntime"),
    ] },
    Params { table: "mint_params", module: "mint", moved_in: 2, own_key: ("mint", &[0x01]), subspace: "mint/", columns: &[
        ("mint_denom", "MintDenom"), ("inflation_rate_change", "InflationRateChange"), ("inflation_max", "InflationMax"),
        ("inflation_min", "InflationMin"), ("goal_bonded", "GoalBonded"), ("blocks_per_year", "BlocksPerYear"),
    ] },
    Params { table: "distribution_params", module: "distribution", moved_in: 3, own_key: ("distribution", &[0x09]), subspace: "distribution/", columns: &[
        ("community_tax", "communitytax"), ("base_proposer_reward", "baseproposerreward"),
        ("bonus_proposer_reward", "bonusproposerreward"), ("withdraw_addr_enabled", "withdrawaddrenabled"),
    ] },
    Params { table: "gov_params", module: "gov", moved_in: 4, own_key: ("gov", &[0x30]), subspace: "gov/", columns: &[
        ("min_deposit", "depositparams/min_deposit?"), ("max_deposit_period", "depositparams/max_deposit_period"),
        ("voting_period", "votingparams/voting_period"), ("quorum", "tallyparams/quorum"),
        ("threshold", "tallyparams/threshold"), ("veto_threshold", "tallyparams/veto_threshold"),
    ] },
    Params { table: "ibc_client_params", module: "ibc", moved_in: 5, own_key: ("ibc", b"clientParams"), subspace: "ibc/", columns: &[
        ("allowed_clients", "AllowedClients"),
    ] },
    Params { table: "ibc_connection_params", module: "ibc", moved_in: 5, own_key: ("ibc", b"connectionParams"), subspace: "ibc/", columns: &[
        ("max_expected_time_per_block", "MaxExpectedTimePerBlock"),
    ] },
    Params { table: "transfer_params", module: "transfer", moved_in: 4, own_key: ("transfer", b"params"), subspace: "transfer/", columns: &[
        ("send_enabled", "SendEnabled"), ("receive_enabled", "ReceiveEnabled"),
    ] },
    Params { table: "icahost_params", module: "interchainaccounts", moved_in: 3, own_key: ("icahost", b"params"), subspace: "icahost/", columns: &[
        ("host_enabled", "HostEnabled"), ("allow_messages", "AllowMessages"),
    ] },
    Params { table: "icacontroller_params", module: "interchainaccounts", moved_in: 3, own_key: ("icacontroller", b"params"), subspace: "icacontroller/", columns: &[
        ("controller_enabled", "ControllerEnabled"),
    ] },
    Params { table: "wasm_params", module: "wasm", moved_in: 3, own_key: ("wasm", &[0x10]), subspace: "wasm/", columns: &[
        ("code_upload_access", "uploadAccess"), ("instantiate_default_permission", "instantiateAccess"),
    ] },
];

/// No module's own key for its parameters is longer.
const LONGEST_OWN_KEY: usize = 16;

impl Params {
    /// Whether the module's version leaves it possible that they are in the `params` store.
    pub(crate) fn may_be_legacy(&self, context: &Context) -> bool {
        context.version(self.module).is_none_or(|version| version < self.moved_in)
    }
}

/// The legacy parameters that a state has.
#[derive(Clone, Default)]
pub(crate) struct LegacyParams {
    entries: BTreeMap<String, Amino>,
    /// The tables that their modules' own entries fill.
    pub(crate) own: BTreeSet<&'static str>,
}

impl LegacyParams {
    /// Takes in an entry of any store; `None` is a deletion.
    #[inline]
    pub(crate) fn observe(&mut self, store: &str, key: &[u8], value: Option<&[u8]>) {
        if store == STORE {
            self.set(key, value);
        } else if key.len() <= LONGEST_OWN_KEY && value.is_some() {
            let own = ALL.iter().find(|params| params.own_key == (store, key));
            self.own.extend(own.map(|params| params.table));
        }
    }

    fn set(&mut self, key: &[u8], value: Option<&[u8]>) {
        let Ok(key) = str::from_utf8(key) else { return };
        if ALL.iter().any(|params| key.starts_with(params.subspace)) {
            match value.and_then(|value| serde_json::from_slice(value).ok()) {
                Some(value) => self.entries.insert(key.to_owned(), value),
                None => self.entries.remove(key),
            };
        }
    }

    /// Takes in a row of [`TABLE`].
    pub(crate) fn observe_row(&mut self, row: &[Value]) {
        if let [Value::Text(subspace), Value::Text(name), Value::Json(value)] = row {
            self.set(format!("{subspace}/{name}").as_bytes(), Some(value.as_str().as_bytes()));
        }
    }

    /// The rows of all tables.
    pub(crate) fn rows(&self, context: &Context, schema: &TableSchema) -> Rows {
        // Only a store that is read has a table, and is kept up to date.
        let is_read = schema.find(TABLE).is_some();
        let legacy = ALL.iter().filter(|params| is_read && params.may_be_legacy(context));
        legacy.flat_map(|params| self.rows_of(params, schema)).collect()
    }

    /// The row of `params`, unless a fork's module has other parameters; for bank, also its list's.
    pub(crate) fn rows_of(&self, params: &Params, schema: &TableSchema) -> Rows {
        let Some(id) = schema.find(params.table) else { return Vec::new() };
        let row = self.row(params, &schema[id]);
        let Some(row) = row.filter(|_| !self.own.contains(params.table)) else { return Vec::new() };
        let mut rows = vec![(id, row)];
        if params.module == "bank"
            && let Some(id) = schema.find(SEND_ENABLED)
        {
            // The first of a denom's entries counts.
            let list = self.entries.get("bank/SendEnabled").and_then(Amino::as_array);
            let flags: BTreeMap<&str, bool> = (list.into_iter().flatten().rev())
                .filter_map(|entry| Some((entry["denom"].as_str()?, entry["enabled"] == true)))
                .collect();
            rows.extend(
                flags.into_iter().map(|(denom, flag)| (id, vec![denom.into(), flag.into()])),
            );
        }
        rows
    }

    fn row(&self, params: &Params, table: &TableInfo) -> Option<Row> {
        let mut row = vec![Value::Null; table.columns().len()];
        row[0] = Value::Int(1);
        for (column, path) in params.columns {
            let (name, member) = path.trim_end_matches('?').split_once('/').unzip();
            let name = name.unwrap_or(path.trim_end_matches('?'));
            let parameter = self.entries.get(&format!("{}{name}", params.subspace));
            match parameter.and_then(|it| member.map_or(Some(it), |member| it.get(member))) {
                None if path.ends_with('?') => {}
                found => {
                    let position = table.column(column).ok()?.index();
                    row[position] = cell(column, table.columns()[position].ty, found?)?;
                }
            }
        }
        Some(row)
    }
}

/// What takes a table from the rows `before` to the rows `after`.
pub(crate) fn updates(schema: &TableSchema, before: Rows, after: Rows) -> Vec<TableUpdate> {
    let gone = before.iter().filter(|row| !after.contains(row)).map(|(table, row)| {
        let key = Key(row[..schema[*table].key_columns().len()].to_vec());
        TableUpdate { table: *table, change: Change::Delete(key) }
    });
    let new = after.iter().filter(|row| !before.contains(row)).cloned();
    gone.chain(new.map(|(table, row)| TableUpdate { table, change: Change::Replace(row) }))
        .collect()
}

/// The value that the module's own entry would give the column.
fn cell(column: &str, ty: ColumnType, amino: &Amino) -> Option<Value> {
    // Amino quotes 64-bit numbers, and not smaller ones.
    let digits = || amino.as_str().map_or_else(|| amino.to_string(), str::to_owned);
    let is_duration = ["_time", "_period", "_duration"].iter().any(|end| column.ends_with(end));
    Some(match ty {
        ColumnType::Bool => amino.as_bool()?.into(),
        ColumnType::Int32 | ColumnType::Int64 => digits().parse::<i64>().ok()?.into(),
        ColumnType::Uint64 => digits().parse::<u64>().ok()?.into(),
        ColumnType::Decimal if is_duration => {
            Decimal::from_scaled(digits().as_bytes(), 9).ok()?.into()
        }
        ColumnType::Decimal => digits().parse::<Decimal>().ok()?.into(),
        ColumnType::Text if column == "instantiate_default_permission" => {
            access_type(amino)?.into()
        }
        ColumnType::Text => amino.as_str()?.into(),
        ColumnType::Json => {
            Json::parse(as_protobuf_json(column, amino)?.to_string().as_bytes()).ok()?.into()
        }
        _ => return None,
    })
}

/// Amino leaves out what is false or empty, and writes an empty list as null.
fn as_protobuf_json(column: &str, amino: &Amino) -> Option<Amino> {
    let list =
        |amino: &Amino| if amino.is_null() { Some(Vec::new()) } else { amino.as_array().cloned() };
    let flag = |entry: Amino| json!({"denom": entry["denom"], "enabled": entry["enabled"] == true});
    Some(match column {
        "send_enabled" => list(amino)?.into_iter().map(flag).collect(),
        "code_upload_access" => json!({
            "permission": access_type(&amino["permission"])?,
            "address": amino["address"].as_str().unwrap_or_default(),
            "addresses": list(&amino["addresses"])?,
        }),
        _ => list(amino)?.into(),
    })
}

fn access_type(amino: &Amino) -> Option<&'static str> {
    Some(match amino.as_str()? {
        "Nobody" => "ACCESS_TYPE_NOBODY",
        "OnlyAddress" => "ACCESS_TYPE_ONLY_ADDRESS",
        "Everybody" => "ACCESS_TYPE_EVERYBODY",
        "AnyOfAddresses" => "ACCESS_TYPE_ANY_OF_ADDRESSES",
        _ => return None,
    })
}
