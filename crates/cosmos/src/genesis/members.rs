//! The members of each module's `GenesisState` that have tables, and their keys in its store.

use rowcast_proto::JsonNode;
use rowcast_proto::wire::Wire;

use super::convert::KeyPart::{self, Address, BigEndian, LittleEndian};
use super::convert::Role::{Account, Consensus, Validator};
use super::convert::{Convert, require, require_within, required};
use super::{accounts, bank, gov, grants, singles, slashing, staking, wasm};

#[derive(Clone, Copy)]
pub(super) enum Form {
    /// One value. If it does not fit, the module is a fork's, and the value stays JSON.
    Single(Convert),
    /// A list. If one of its first elements does not fit, it is a fork's, and stays JSON.
    List(Convert),
    /// A list of coins. No fork changes those, so one that does not fit is damaged.
    Coins(Convert),
    /// wasm's contracts, each of which may be too large to hold.
    Contracts,
}

pub(super) struct Member {
    pub(super) name: &'static str,
    pub(super) form: Form,
    /// The tables whose rows are all in this list.
    pub(super) tables: &'static [&'static str],
}

pub(super) struct Module {
    pub(super) name: &'static str,
    /// The version whose layout the entries have.
    pub(super) version: u64,
    pub(super) members: &'static [Member],
}

const fn single(name: &'static str, convert: Convert) -> Member {
    Member { name, form: Form::Single(convert), tables: &[] }
}

pub(super) const fn list(
    name: &'static str,
    tables: &'static [&'static str],
    convert: Convert,
) -> Member {
    Member { name, form: Form::List(convert), tables }
}

/// The version of gov that stores v1beta1's messages.
pub(super) const GOV_V1BETA1: u64 = 2;

const DELEGATOR: KeyPart = Address(Account, "delegator_address");
const VALIDATOR: KeyPart = Address(Validator, "validator_address");

#[rustfmt::skip]
pub(super) static MODULES: [Module; 10] = [
    Module { name: "auth", version: 7, members: &[
        single("params", |to, json| to.append(&[0x00]).message("cosmos.auth.v1beta1.Params", json, &[])),
        list("accounts", &["auth_accounts"], accounts::account),
    ] },
    Module { name: "authz", version: 2, members: &[list("authorization", &["authz_grants"], grants::grant)] },
    Module { name: "bank", version: 4, members: &[
        single("params", bank::params),
        Member { name: "balances", form: Form::Coins(bank::balance), tables: &["bank_balances"] },
        Member { name: "supply", form: Form::Coins(bank::supply), tables: &["bank_supply"] },
        list("send_enabled", &["bank_send_enabled"], bank::send_enabled),
        list("denom_metadata", &["bank_denom_metadata"], |to, json| {
            let base = json.get("base").map(JsonNode::string).transpose()?.unwrap_or_default();
            to.append(&[0x01]).append(base.as_bytes()).message("cosmos.bank.v1beta1.Metadata", json, &[])
        }),
    ] },
    Module { name: "distribution", version: 3, members: &[
        single("params", |to, json| {
            require(json, &["community_tax"])?;
            to.append(&[0x09]).message("cosmos.distribution.v1beta1.Params", json, &[])
        }),
        single("fee_pool", |to, json| to.append(&[0x00]).message("cosmos.distribution.v1beta1.FeePool", json, &[])),
        single("previous_proposer", singles::previous_proposer),
        list("outstanding_rewards", &["distribution_outstanding_rewards"], |to, json| {
            to.key(0x02, json, &[VALIDATOR])?
                .message("cosmos.distribution.v1beta1.ValidatorOutstandingRewards", json, &["validator_address"])
        }),
        list("delegator_withdraw_infos", &["distribution_withdraw_addresses"], |to, json| {
            to.expect_only(json, &["delegator_address", "withdraw_address"])?;
            to.key(0x03, json, &[DELEGATOR])?.value(|to| to.address(Account, required(json, "withdraw_address")?))
        }),
        list("delegator_starting_infos", &["distribution_starting_infos"], |to, json| {
            let members = ["delegator_address", "validator_address", "starting_info"];
            require_within(json, "starting_info", &["stake"])?;
            to.key(0x04, json, &[VALIDATOR, DELEGATOR])?
                .member_message("cosmos.distribution.v1beta1.DelegatorStartingInfo", json, &members)
        }),
        list("validator_historical_rewards", &["distribution_historical_rewards"], |to, json| {
            let members = ["validator_address", "period", "rewards"];
            to.key(0x05, json, &[VALIDATOR, LittleEndian("period")])?
                .member_message("cosmos.distribution.v1beta1.ValidatorHistoricalRewards", json, &members)
        }),
        list("validator_current_rewards", &["distribution_current_rewards"], |to, json| {
            to.key(0x06, json, &[VALIDATOR])?
                .member_message("cosmos.distribution.v1beta1.ValidatorCurrentRewards", json, &["validator_address", "rewards"])
        }),
        list("validator_accumulated_commissions", &["distribution_commissions"], |to, json| {
            let members = ["validator_address", "accumulated"];
            to.key(0x07, json, &[VALIDATOR])?
                .member_message("cosmos.distribution.v1beta1.ValidatorAccumulatedCommission", json, &members)
        }),
        list("validator_slash_events", &["distribution_slash_events"], |to, json| {
            let members = ["validator_address", "height", "period", "validator_slash_event"];
            require_within(json, "validator_slash_event", &["fraction"])?;
            to.key(0x08, json, &[VALIDATOR, BigEndian("height"), BigEndian("period")])?
                .member_message("cosmos.distribution.v1beta1.ValidatorSlashEvent", json, &members)
        }),
    ] },
    Module { name: "feegrant", version: 2, members: &[
        list("allowances", &["feegrant_allowances"], |to, json| {
            require(json, &["allowance"])?;
            to.key(0x00, json, &[Address(Account, "grantee"), Address(Account, "granter")])?
                .message("cosmos.feegrant.v1beta1.Grant", json, &[])
        }),
    ] },
    Module { name: "gov", version: 5, members: &[
        single("params", |to, json| {
            require(json, &["voting_period", "quorum"])?;
            to.append(&[0x30]).message("cosmos.gov.v1.Params", json, &[])
        }),
        single("constitution", |to, json| json.string().map(|text| to.out.push(&[&[0x31]], text.as_bytes()))),
        single("starting_proposal_id", |to, json| json.integer().map(|id: u64| to.out.push(&[&[0x03]], &id.to_be_bytes()))),
        list("proposals", &["gov_proposals"], gov::proposal),
        list("votes", &["gov_votes"], gov::vote),
        list("deposits", &["gov_deposits"], |to, json| {
            to.key(0x10, json, &[BigEndian("proposal_id"), Address(Account, "depositor")])?
                .message("cosmos.gov.v1.Deposit", json, &[])
        }),
    ] },
    Module { name: "mint", version: 3, members: &[
        single("minter", |to, json| {
            singles::mint(to, 0x00, "cosmos.mint.v1beta1.Minter", json, &["inflation", "annual_provisions"])
        }),
        single("params", |to, json| {
            let members = ["inflation_rate_change", "inflation_max", "inflation_min", "goal_bonded"];
            singles::mint(to, 0x01, "cosmos.mint.v1beta1.Params", json, &members)
        }),
    ] },
    // This version has an entry for each missed block, as an export has an element.
    Module { name: "slashing", version: 3, members: &[
        single("params", |to, json| {
            require(json, &["min_signed_per_window", "downtime_jail_duration"])?;
            to.append(&[0x00]).message("cosmos.slashing.v1beta1.Params", json, &[])
        }),
        list("missed_blocks", &["slashing_missed_blocks"], slashing::missed_blocks),
        list("signing_infos", &["slashing_signing_infos"], |to, json| {
            require_within(json, "validator_signing_info", &["jailed_until"])?;
            to.key(0x01, json, &[Address(Consensus, "address")])?
                .member_message("cosmos.slashing.v1beta1.ValidatorSigningInfo", json, &["address", "validator_signing_info"])
        }),
    ] },
    Module { name: "staking", version: 6, members: &[
        single("params", |to, json| {
            require(json, &["unbonding_time", "bond_denom"])?;
            to.append(&[0x51]).message("cosmos.staking.v1beta1.Params", json, &[])
        }),
        // It only tells a node whether to run its hooks.
        single("exported", |_, _| Ok(())),
        single("last_total_power", |to, json| {
            let mut digits = Vec::new();
            json.put_scaled(0, &mut digits).map(|()| to.append(&[0x12]).wrapper(Wire::Bytes(&digits)))
        }),
        list("last_validator_powers", &["staking_last_validator_powers"], |to, json| {
            to.expect_only(json, &["address", "power"])?;
            let power = json.get("power").map_or(Ok(0), JsonNode::integer::<i64>)?;
            to.key(0x11, json, &[Address(Validator, "address")])?.wrapper(Wire::Varint(power.cast_unsigned()));
            Ok(())
        }),
        list("validators", &["staking_validators"], |to, json| {
            require(json, &["tokens", "delegator_shares", "description", "unbonding_time", "commission"])?;
            to.key(0x21, json, &[Address(Validator, "operator_address")])?
                .message("cosmos.staking.v1beta1.Validator", json, &[])
        }),
        list("delegations", &["staking_delegations"], |to, json| {
            require(json, &["shares"])?;
            to.key(0x31, json, &[DELEGATOR, VALIDATOR])?.message("cosmos.staking.v1beta1.Delegation", json, &[])
        }),
        list("unbonding_delegations", &["staking_unbonding_delegations"], |to, json| {
            to.key(0x32, json, &[DELEGATOR, VALIDATOR])?.message("cosmos.staking.v1beta1.UnbondingDelegation", json, &[])
        }),
        list("redelegations", &["staking_redelegations"], |to, json| {
            let [from, onto] = ["validator_src_address", "validator_dst_address"].map(|name| Address(Validator, name));
            to.key(0x34, json, &[DELEGATOR, from, onto])?.message("cosmos.staking.v1beta1.Redelegation", json, &[])
        }),
        // The pending ones have no table, as the export moves their heights.
        list("consensus_key_rotation_history", &["staking_key_rotations", "staking_rotated_keys"], staking::rotation),
    ] },
    Module { name: "wasm", version: 4, members: &[
        single("params", |to, json| {
            require(json, &["code_upload_access"])?;
            to.append(&[0x10]).message("cosmwasm.wasm.v1.Params", json, &[])
        }),
        list("codes", &["wasm_codes", "wasm_pinned_codes"], wasm::code),
        list("sequences", &[], wasm::sequence),
        Member { name: "contracts", form: Form::Contracts, tables: &["wasm_contracts"] },
    ] },
];

impl Module {
    pub(super) fn named(name: &str) -> Option<&'static Module> {
        MODULES.iter().find(|module| module.name == name)
    }

    pub(super) fn member(&self, name: &str) -> Option<&'static Member> {
        self.members.iter().find(|member| rowcast_proto::names_field(name, member.name))
    }
}
