//! The row that an entry should give, worked out without layouts or our definitions.

use cosmos_sdk_proto::Any;
use cosmos_sdk_proto::prost::Message as _;
use ibc_proto::ibc::applications::interchain_accounts;
use rowcast_testkit::chain::bech32;
use serde_json::{Value, json};

use crate::chain::Entries;
use crate::compare::{any, message, unscale};
use crate::structs::snake_case;

type Row = (&'static str, Value);

/// No crate has these two.
#[derive(prost::Message)]
struct CapabilityOwners {
    #[prost(message, repeated, tag = "1")]
    owners: Vec<Owner>,
}

#[derive(prost::Message)]
struct Owner {
    #[prost(string, tag = "1")]
    module: String,
    #[prost(string, tag = "2")]
    name: String,
}

/// The rows of `entries`, on a chain whose addresses have `prefix`.
pub(crate) fn rows(entries: &Entries, prefix: &str) -> Vec<Row> {
    let is = |module: &str, version: u64| {
        let key = ("upgrade".to_owned(), [b"\x02", module.as_bytes()].concat());
        entries.get(&key).is_some_and(|value| number(value) == version)
    };
    let (is_legacy_gov, is_legacy_upgrade) = (is("gov", 2), is("upgrade", 1));
    let reader = |key, value| Reader { prefix, is_legacy_gov, is_legacy_upgrade, key, value };
    entries.iter().filter_map(|((store, key), value)| reader(key, value).row(store)).collect()
}

fn number(bytes: &[u8]) -> u64 {
    u64::from_be_bytes(bytes.try_into().unwrap())
}

fn text(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).unwrap()
}

fn unpack(bytes: &[u8]) -> Value {
    let Any { type_url, value } = Any::decode(bytes).unwrap();
    any(&type_url, &value)
}

fn counter(table: &'static str, name: &str, value: u64) -> Row {
    (table, json!({ "name": name, "value": value }))
}

struct Reader<'a> {
    prefix: &'a str,
    is_legacy_gov: bool,
    is_legacy_upgrade: bool,
    /// What is still unread.
    key: &'a [u8],
    value: &'a [u8],
}

impl<'a> Reader<'a> {
    fn take(&mut self, count: usize) -> &'a [u8] {
        self.key.split_off(..count).unwrap()
    }

    fn number(&mut self) -> u64 {
        number(self.take(8))
    }

    /// An address after its length.
    fn address(&mut self, suffix: &str) -> String {
        let length = self.take(1)[0];
        bech32(&format!("{}{suffix}", self.prefix), self.take(length.into()))
    }

    fn validator(&mut self) -> Value {
        json!({ "validator_address": self.address("valoper") })
    }

    /// The value's fields, and over them the key's.
    fn fields(&self, name: &str, key: Value) -> Value {
        let mut row = message(name, self.value);
        key.as_object().into_iter().flatten().for_each(|(name, part)| row[name] = part.clone());
        row
    }

    fn row(mut self, store: &str) -> Option<Row> {
        let (whole, value) = (self.key, self.value);
        let first = self.take(1)[0];
        let rest = self.key;
        let (table, name, key) = match (store, first) {
            ("acc", 0) => ("auth_params", "cosmos.auth.v1beta1.Params", json!({})),
            ("acc", 1) => return Some(("auth_accounts", self.account())),
            ("acc", 2) => {
                return Some(counter("auth_counters", "next_account_number", number(value)));
            }
            ("acc", b'g') => {
                return Some(counter(
                    "auth_counters",
                    "next_account_number",
                    u64::decode(value).unwrap(),
                ));
            }
            ("acc", 0x5a) => {
                let timeout = self.number() - (1 << 63);
                let row = json!({ "timeout_unix_nanos": timeout, "address": bech32(self.prefix, self.key) });
                return Some(("auth_unordered_nonces", row));
            }
            ("authz", 1) => {
                let (granter, grantee) = (self.address(""), self.address(""));
                let key = json!({ "granter": granter, "grantee": grantee, "msg_type_url": text(self.key) });
                ("authz_grants", "cosmos.authz.v1beta1.Grant", key)
            }
            ("bank", _) => return self.bank(first),
            ("capability", b'i') => {
                return Some(counter("capability_counters", "next_index", number(value)));
            }
            ("capability", b'c') => {
                let owners = <CapabilityOwners as prost::Message>::decode(value).unwrap().owners;
                let owners: Value = owners
                    .iter()
                    .map(|it| json!({ "module": it.module, "name": it.name }))
                    .collect();
                let id = number(whole.strip_prefix(b"capability_index")?);
                return Some(("capability_owners", json!({ "id": id, "owners": owners })));
            }
            ("consensus", b'C') => {
                ("consensus_params", "tendermint.types.ConsensusParams", json!({}))
            }
            ("crisis", 1) => ("crisis_constant_fee", "cosmos.base.v1beta1.Coin", json!({})),
            ("distribution", _) => return self.distribution(first),
            ("evidence", 0) => {
                let row = json!({ "hash": hex::encode_upper(rest), "evidence": unpack(value) });
                return Some(("evidence_records", row));
            }
            ("feegrant", 0) => {
                let key = json!({ "grantee": self.address(""), "granter": self.address("") });
                ("feegrant_allowances", "cosmos.feegrant.v1beta1.Grant", key)
            }
            ("gov", _) => return self.gov(first),
            ("group", 0x01) => {
                return Some(counter("group_counters", "last_group_id", number(value)));
            }
            ("group", 0x21) => {
                return Some(counter("group_counters", "last_policy_sequence", number(value)));
            }
            ("group", 0x31) => {
                return Some(counter("group_counters", "last_proposal_id", number(value)));
            }
            ("ibc", _) => return self.ibc(str::from_utf8(whole).ok()?),
            ("mint", 0) => ("mint_minter", "cosmos.mint.v1beta1.Minter", json!({})),
            ("mint", 1) => ("mint_params", "cosmos.mint.v1beta1.Params", json!({})),
            ("params", _) => {
                let (subspace, name) = text(whole).split_once('/')?;
                let value: Value = serde_json::from_slice(value).unwrap();
                return Some((
                    "params_entries",
                    json!({ "subspace": subspace, "name": name, "value": value }),
                ));
            }
            ("slashing", 0) => ("slashing_params", "cosmos.slashing.v1beta1.Params", json!({})),
            ("slashing", 1) => {
                let key = json!({ "address": self.address("valcons") });
                ("slashing_signing_infos", "cosmos.slashing.v1beta1.ValidatorSigningInfo", key)
            }
            ("icacontroller", _) if whole == b"params" => {
                let enabled = interchain_accounts::controller::v1::Params::decode(value)
                    .ok()?
                    .controller_enabled;
                return Some(("icacontroller_params", json!({ "controller_enabled": enabled })));
            }
            ("icahost", _) if whole == b"params" => {
                let params = interchain_accounts::host::v1::Params::decode(value).ok()?;
                return Some((
                    "icahost_params",
                    json!({ "host_enabled": params.host_enabled, "allow_messages": params.allow_messages }),
                ));
            }
            ("icahost", b'p') => {
                return Some((
                    "icahost_ports",
                    json!({ "port_id": text(whole).strip_prefix("port/")?, "_marker": value[0] }),
                ));
            }
            ("staking", _) => return self.staking(first),
            ("transfer", 1) => return Some(("transfer_port", json!({ "port_id": text(value) }))),
            ("transfer", b'p') => {
                ("transfer_params", "ibc.applications.transfer.v1.Params", json!({}))
            }
            ("transfer", b't') => {
                let denom = text(whole).strip_prefix("totalEscrowForDenom/")?;
                let amount = &message("cosmos.base.v1beta1.IntProto", value)["int"];
                return Some((
                    "transfer_total_escrows",
                    json!({ "denom": denom, "amount": amount }),
                ));
            }
            ("upgrade", _) => return self.upgrade(first),
            ("wasm", _) => return self.wasm(first),
            _ => return None,
        };
        Some((table, self.fields(name, key)))
    }

    fn account(&self) -> Value {
        let Any { type_url, value } = Any::decode(self.value).unwrap();
        let depth = match type_url.as_str() {
            "/cosmos.auth.v1beta1.BaseAccount" => 0,
            url if url.starts_with("/cosmos.vesting.") => 2,
            _ => 1,
        };
        // A BytesValue is field 1 of whatever it is read from.
        let base = (0..depth).fold(value, |outer, _| Vec::<u8>::decode(&outer[..]).unwrap());
        let mut row = message("cosmos.auth.v1beta1.BaseAccount", &base);
        if depth > 0 {
            row["_account"] = unpack(self.value);
            row["name"] = row["_account"]["name"].clone();
        }
        row["address"] = bech32(self.prefix, self.key).into();
        if type_url.ends_with(".EthAccount") {
            row["_code_hash"] = text(&self.value[self.value.len() - 64..]).into();
        }
        row["type"] = type_url.into();
        row
    }

    fn bank(mut self, first: u8) -> Option<Row> {
        let value = self.value;
        Some(match first {
            0 => ("bank_supply", json!({ "denom": text(self.key), "amount": text(value) })),
            1 => ("bank_denom_metadata", message("cosmos.bank.v1beta1.Metadata", value)),
            2 => {
                let amount = match value[0] {
                    0x0a => message("cosmos.base.v1beta1.Coin", value)["amount"].take(),
                    _ => text(value).into(),
                };
                let address = self.address("");
                (
                    "bank_balances",
                    json!({ "address": address, "denom": text(self.key), "amount": amount }),
                )
            }
            4 => (
                "bank_send_enabled",
                json!({ "denom": text(self.key), "enabled": bool::decode(value).unwrap() }),
            ),
            5 => ("bank_params", message("cosmos.bank.v1beta1.Params", value)),
            _ => return None,
        })
    }

    fn staking(mut self, first: u8) -> Option<Row> {
        let value = self.value;
        let mut parties = || json!({ "delegator_address": self.address(""), "validator_address": self.address("valoper") });
        let (table, name, key) = match first {
            0x31 => ("staking_delegations", "Delegation", parties()),
            0x32 => ("staking_unbonding_delegations", "UnbondingDelegation", parties()),
            0x11 => {
                let row = json!({ "operator_address": self.address("valoper"), "power": i64::decode(value).unwrap() });
                return Some(("staking_last_validator_powers", row));
            }
            0x12 => {
                let power = &message("cosmos.base.v1beta1.IntProto", value)["int"];
                return Some(("staking_last_total_power", json!({ "power": power })));
            }
            0x21 => (
                "staking_validators",
                "Validator",
                json!({ "operator_address": self.address("valoper") }),
            ),
            0x34 => {
                let key = json!({
                    "delegator_address": self.address(""),
                    "validator_src_address": self.address("valoper"),
                    "validator_dst_address": self.address("valoper"),
                });
                ("staking_redelegations", "Redelegation", key)
            }
            0x37 => return Some(counter("staking_counters", "last_unbonding_id", number(value))),
            0x51 => ("staking_params", "Params", json!({})),
            0x61 => ("staking_validator_updates", "ValidatorUpdates", json!({})),
            _ => return None,
        };
        Some((table, self.fields(&format!("cosmos.staking.v1beta1.{name}"), key)))
    }

    fn distribution(mut self, first: u8) -> Option<Row> {
        let mut key = if matches!(first, 2 | 4..=8) { self.validator() } else { json!({}) };
        let (table, name) = match first {
            0 => ("distribution_fee_pool", "FeePool"),
            1 => {
                let address = Vec::<u8>::decode(self.value).unwrap();
                let address = (!address.is_empty())
                    .then(|| bech32(&format!("{}valcons", self.prefix), &address));
                return Some(("distribution_previous_proposer", json!({ "address": address })));
            }
            2 => ("distribution_outstanding_rewards", "ValidatorOutstandingRewards"),
            3 => {
                let row = json!({ "delegator_address": self.address(""), "withdraw_address": bech32(self.prefix, self.value) });
                return Some(("distribution_withdraw_addresses", row));
            }
            4 => {
                key["delegator_address"] = self.address("").into();
                ("distribution_starting_infos", "DelegatorStartingInfo")
            }
            5 => {
                key["period"] = self.number().swap_bytes().into();
                ("distribution_historical_rewards", "ValidatorHistoricalRewards")
            }
            6 => ("distribution_current_rewards", "ValidatorCurrentRewards"),
            7 => ("distribution_commissions", "ValidatorAccumulatedCommission"),
            8 => {
                key["height"] = self.number().into();
                ("distribution_slash_events", "ValidatorSlashEvent")
            }
            9 => ("distribution_params", "Params"),
            _ => return None,
        };
        Some((table, self.fields(&format!("cosmos.distribution.v1beta1.{name}"), key)))
    }

    fn gov(self, first: u8) -> Option<Row> {
        let package = if self.is_legacy_gov { "cosmos.gov.v1beta1" } else { "cosmos.gov.v1" };
        let read = |name: &str| message(&format!("{package}.{name}"), self.value);
        let remove =
            |row: &mut Value, name: &str| row.as_object_mut().unwrap().remove(name).unwrap();
        Some(match first {
            0x00 if self.is_legacy_gov => {
                let mut row = read("Proposal");
                row["id"] = remove(&mut row, "proposal_id");
                let tally = row["final_tally_result"].as_object().unwrap().clone().into_iter();
                row["final_tally_result"] =
                    tally.map(|(name, votes)| (name + "_count", votes)).collect();
                ("gov_proposals", row)
            }
            0x20 if self.is_legacy_gov => {
                let mut row = read("Vote");
                assert_eq!(remove(&mut row, "option"), "Unspecified");
                for option in row["options"].as_array_mut().unwrap() {
                    option["weight"] = unscale(&option["weight"]);
                }
                ("gov_votes", row)
            }
            0x00 => ("gov_proposals", read("Proposal")),
            0x03 => counter("gov_counters", "next_proposal_id", number(self.value)),
            0x10 => ("gov_deposits", read("Deposit")),
            0x20 => ("gov_votes", read("Vote")),
            0x30 => ("gov_params", read("Params")),
            0x31 => ("gov_constitution", json!({ "constitution": text(self.value) })),
            _ => return None,
        })
    }

    fn upgrade(mut self, first: u8) -> Option<Row> {
        let value = self.value;
        Some(match first {
            0 => ("upgrade_plan", message("cosmos.upgrade.v1beta1.Plan", value)),
            1 if self.is_legacy_upgrade => (
                "upgrade_applied_plans",
                json!({ "name": text(self.key), "height": number(value) }),
            ),
            1 => (
                "upgrade_applied_plans",
                json!({ "height": self.number(), "name": text(self.key), "_marker": 1 }),
            ),
            2 => (
                "upgrade_module_versions",
                json!({ "module": text(self.key), "version": number(value) }),
            ),
            3 => counter("upgrade_counters", "protocol_version", number(value)),
            b'C' => {
                ("upgrade_consensus_params", message("tendermint.types.ConsensusParams", value))
            }
            _ => match text(self.key).split('/').collect::<Vec<_>>()[1..] {
                [height, "upgradedClient"] => (
                    "upgrade_client_states",
                    json!({ "height": height, "client_state": unpack(value) }),
                ),
                [height, "upgradedConsState"] => (
                    "upgrade_consensus_states",
                    json!({ "height": height, "consensus_state": unpack(value) }),
                ),
                _ => return None,
            },
        })
    }

    fn wasm(mut self, first: u8) -> Option<Row> {
        let (table, name, key) = match first {
            0x01 => ("wasm_codes", "CodeInfo", json!({ "code_id": self.number() })),
            0x02 => (
                "wasm_contracts",
                "ContractInfo",
                json!({ "address": bech32(self.prefix, self.key) }),
            ),
            0x04 => {
                let name =
                    if self.key == b"lastCodeId" { "next_code_id" } else { "next_contract_id" };
                return Some(counter("wasm_counters", name, number(self.value)));
            }
            0x05 => {
                let key = json!({ "contract": bech32(self.prefix, self.take(32)), "position": self.number() });
                ("wasm_contract_history", "ContractCodeHistoryEntry", key)
            }
            0x07 => {
                return Some((
                    "wasm_pinned_codes",
                    json!({ "code_id": self.number(), "_marker": 1 }),
                ));
            }
            0x08 => {
                return Some((
                    "wasm_tx_counter",
                    json!({ "height_and_count": hex::encode_upper(self.value) }),
                ));
            }
            0x10 => ("wasm_params", "Params", json!({})),
            0x11 => {
                return Some((
                    "wasm_async_packets",
                    message("ibc.core.channel.v1.Packet", self.value),
                ));
            }
            _ => return None,
        };
        Some((table, self.fields(&format!("cosmwasm.wasm.v1.{name}"), key)))
    }

    fn ibc(self, path: &str) -> Option<Row> {
        let value = self.value;
        let core = |name: &str, key: Value| self.fields(&format!("ibc.core.{name}"), key);
        Some(match path.split('/').collect::<Vec<_>>()[..] {
            ["clients", id, "clientState"] => {
                ("ibc_clients", json!({ "client_id": id, "client_state": unpack(value) }))
            }
            ["clients", id, "consensusStates", height, ref rest @ ..] => {
                let (revision, height) = height.split_once('-')?;
                let (table, column, cell) = match rest {
                    [] => ("ibc_consensus_states", "consensus_state", unpack(value)),
                    ["processedTime"] => {
                        ("ibc_processed_times", "processed_unix_nanos", number(value).into())
                    }
                    _ => ("ibc_processed_heights", "processed_height", text(value).into()),
                };
                (
                    table,
                    json!({ "client_id": id, "revision_number": revision, "revision_height": height, column: cell }),
                )
            }
            ["connections", id] => (
                "ibc_connections",
                core("connection.v1.ConnectionEnd", json!({ "connection_id": id })),
            ),
            [kind, "ports", port, "channels", channel, "sequences", sequence] => {
                let (table, column, cell) = match kind {
                    "commitments" => ("ibc_packet_commitments", "hash", hex::encode_upper(value)),
                    "acks" => ("ibc_packet_acknowledgements", "hash", hex::encode_upper(value)),
                    _ => ("ibc_packet_receipts", "_marker", value[0].to_string()),
                };
                (
                    table,
                    json!({ "port_id": port, "channel_id": channel, "sequence": sequence, column: cell }),
                )
            }
            [.., kind, "ports", port, "channels", channel] => {
                let mut key = json!({ "port_id": port, "channel_id": channel });
                match kind {
                    "channelEnds" => ("ibc_channels", core("channel.v1.Channel", key)),
                    "upgrades" => ("ibc_channel_upgrades", core("channel.v1.Upgrade", key)),
                    "counterpartyUpgrade" => {
                        ("ibc_channel_counterparty_upgrades", core("channel.v1.Upgrade", key))
                    }
                    "upgradeError" => {
                        ("ibc_channel_upgrade_errors", core("channel.v1.ErrorReceipt", key))
                    }
                    _ => {
                        (key["name"], key["value"]) =
                            (snake_case(kind).into(), number(value).into());
                        ("ibc_channel_counters", key)
                    }
                }
            }
            ["clientParams"] => ("ibc_client_params", core("client.v1.Params", json!({}))),
            ["connectionParams"] => {
                ("ibc_connection_params", core("connection.v1.Params", json!({})))
            }
            ["channelParams"] => ("ibc_channel_params", core("channel.v1.Params", json!({}))),
            [name] if name.starts_with("next") => {
                counter("ibc_counters", &snake_case(name), number(value))
            }
            _ => return None,
        })
    }
}
