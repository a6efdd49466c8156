use cosmos_sdk_proto::cosmos::auth::v1beta1::{self as auth, BaseAccount};
use cosmos_sdk_proto::cosmos::authz::v1beta1 as authz;
use cosmos_sdk_proto::cosmos::bank::v1beta1 as bank;
use cosmos_sdk_proto::cosmos::base::v1beta1::{DecCoin, IntProto};
use cosmos_sdk_proto::cosmos::crypto::ed25519::PubKey;
use cosmos_sdk_proto::cosmos::distribution::v1beta1 as distribution;
use cosmos_sdk_proto::cosmos::evidence::v1beta1::Equivocation;
use cosmos_sdk_proto::cosmos::feegrant::v1beta1 as feegrant;
use cosmos_sdk_proto::cosmos::mint::v1beta1 as mint;
use cosmos_sdk_proto::cosmos::slashing::v1beta1 as slashing;
use cosmos_sdk_proto::cosmos::staking::v1beta1::{self as staking, stake_authorization};
use cosmos_sdk_proto::cosmos::upgrade::v1beta1::Plan;
use cosmos_sdk_proto::cosmos::vesting::v1beta1 as vesting;
use cosmos_sdk_proto::tendermint::google::protobuf::Duration;
use cosmos_sdk_proto::tendermint::v0_38::types::{BlockParams, ConsensusParams};
use rowcast_table::Layout;
use serde_json::json;

use super::*;
use crate::compare::{assert_same, message};

const DAY: Option<Duration> = Some(Duration { seconds: 86_400, nanos: 0 });

pub(super) fn accounts() -> Made {
    let base = |byte: u8| {
        let address = account(&[byte; 20]);
        Some(vesting::BaseVestingAccount {
            base_account: Some(BaseAccount {
                address,
                pub_key: None,
                account_number: byte.into(),
                sequence: 3,
            }),
            original_vesting: coins(9),
            delegated_free: coins(2),
            delegated_vesting: coins(1),
            end_time: 1_800_000_000,
        })
    };
    let (start_time, vesting_periods) =
        (1_700_000_000, vec![vesting::Period { length: 60, amount: coins(9) }]);
    let accounts = [
        pack(vesting::ContinuousVestingAccount { base_vesting_account: base(0), start_time }),
        pack(vesting::DelayedVestingAccount { base_vesting_account: base(1) }),
        pack(vesting::PeriodicVestingAccount {
            base_vesting_account: base(2),
            start_time,
            vesting_periods,
        }),
        pack(vesting::PermanentLockedAccount { base_vesting_account: base(3) }),
    ];
    let mut made = Made::new(&[("auth", 5), ("bank", 4)]);
    for (byte, any) in (0..).zip(accounts) {
        made.store("acc").message(&[&[0x01], &[byte; 20]], any);
    }
    made.message(&[&[0x00]], auth::Params { tx_sig_limit: 7, ..Default::default() });
    made.put(&[&[0x02]], be(4)).skip(&[b"accountNumber", &be(1)], [1; 20]);
    let nonce = json!({ "timeout_unix_nanos": 5, "address": account(A) });
    made.row(&[&[0x5a], &be(1 << 63 | 5), A], "", "auth_unordered_nonces", nonce);

    made.store("bank").put(&[b"\x00stake"], "9").put(&[&[0x02], &lp(A), b"stake"], "9");
    made.message(&[b"\x01stake"], bank::Metadata { base: "stake".into(), ..Default::default() });
    made.skip(&[b"\x03stake\0", &lp(A)], "").skip(&[b"\x03stake\0", &lp(B)], [0]);
    made.message(&[b"\x04stake"], false).message(&[b"\x04gold"], true);
    made.message(&[&[0x05]], bank::Params { default_send_enabled: true, ..Default::default() });
    made
}

fn bonded() -> staking::Validator {
    staking::Validator {
        operator_address: validator(V),
        consensus_pubkey: Some(pack(PubKey { key: vec![7; 32] })),
        status: 3,
        tokens: "1".into(),
        delegator_shares: QUARTER.into(),
        description: Some(Default::default()),
        unbonding_time: TIME,
        commission: Some(Default::default()),
        unbonding_ids: vec![1, u64::MAX],
        ..Default::default()
    }
}

fn history() -> Vec<u8> {
    let mut info = staking::HistoricalInfo { header: None, valset: vec![bonded()] };
    info.header.get_or_insert_default().chain_id = "made".into();
    info.encode_to_vec()
}

pub(super) fn staking() -> Made {
    let unbonding = staking::UnbondingDelegation {
        delegator_address: account(B),
        validator_address: validator(V),
        entries: vec![
            staking::UnbondingDelegationEntry {
                creation_height: 5,
                completion_time: TIME,
                initial_balance: "10".into(),
                balance: "9".into(),
                unbonding_id: 1,
                unbonding_on_hold_ref_count: 2,
            };
            2
        ],
    };
    let redelegation = staking::Redelegation {
        delegator_address: account(B),
        validator_src_address: validator(V),
        validator_dst_address: validator(W),
        entries: vec![staking::RedelegationEntry {
            creation_height: 5,
            completion_time: TIME,
            initial_balance: "10".into(),
            shares_dst: QUARTER.into(),
            unbonding_id: 2,
            unbonding_on_hold_ref_count: 0,
        }],
    };
    let delegation = staking::Delegation {
        delegator_address: account(B),
        validator_address: validator(V),
        shares: QUARTER.into(),
    };
    let (b, v, w) = (&lp(B), &lp(V), &lp(W));

    let mut made = Made::new(&[("staking", 5)]);
    made.store("staking").message(&[&[0x11], v], 1_i64);
    made.message(&[&[0x12]], IntProto { int: "1".into() }).message(&[&[0x21], v], bonded());
    made.skip(&[&[0x22], w], V).skip(&[&[0x23], &be(1), v], V);
    made.message(&[&[0x31], b, v], delegation).skip(&[&[0x71], v, B], "");
    made.message(&[&[0x32], b, v], unbonding).skip(&[&[0x33], v, b], "");
    made.message(&[&[0x34], b, v, w], redelegation);
    made.skip(&[&[0x35], v, b, w], "").skip(&[&[0x36], w, b, v], "");
    made.put(&[&[0x37]], be(2)).skip(&[&[0x38], &be(1)], [&[0x32][..], b, v].concat());
    made.skip(&[&[0x39], &be(1)], be(1));
    made.skip(&[&[0x41], TIME_KEY], "").skip(&[&[0x42], TIME_KEY], "");
    made.skip(&[&[0x43], &be(29), TIME_KEY, &be(5)], "");
    // A height of eight digits is as long as a binary one.
    made.skip(&[b"\x5012345678"], history()).skip(&[&[0x50], &be(9)], history());
    made.message(&[&[0x51]], staking::Params { unbonding_time: DAY, ..Default::default() });
    made.put(&[&[0x61]], "");
    made
}

pub(super) fn distribution() -> Made {
    let rewards = || vec![DecCoin { denom: "stake".into(), amount: QUARTER.into() }];
    let (v, stake, fraction) = (&lp(V), QUARTER.into(), QUARTER.into());
    let mut made = Made::new(&[("distribution", 3)]);
    made.store("distribution")
        .message(&[&[0]], distribution::FeePool { community_pool: rewards() });
    made.message(&[&[1]], W.to_vec()).put(&[&[3], &lp(A)], B);
    made.message(&[&[2], v], distribution::ValidatorOutstandingRewards { rewards: rewards() });
    made.message(
        &[&[4], v, &lp(A)],
        distribution::DelegatorStartingInfo { previous_period: 2, stake, height: 5 },
    );
    made.message(
        &[&[5], v, &258_u64.to_le_bytes()],
        distribution::ValidatorHistoricalRewards {
            cumulative_reward_ratio: rewards(),
            reference_count: 2,
        },
    );
    made.message(
        &[&[6], v],
        distribution::ValidatorCurrentRewards { rewards: rewards(), period: 259 },
    );
    made.message(
        &[&[7], v],
        distribution::ValidatorAccumulatedCommission { commission: rewards() },
    );
    made.message(
        &[&[8], v, &be(5), &be(258)],
        distribution::ValidatorSlashEvent { validator_period: 258, fraction },
    );
    made.message(
        &[&[9]],
        distribution::Params { community_tax: QUARTER.into(), ..Default::default() },
    );
    made
}

pub(super) fn grants() -> Made {
    let validators = stake_authorization::Validators { address: vec![validator(V)] };
    let authorizations = [
        pack(authz::GenericAuthorization { msg: "/cosmos.gov.v1.MsgVote".into() }),
        pack(bank::SendAuthorization { spend_limit: coins(5), allow_list: vec![account(V)] }),
        pack(staking::StakeAuthorization {
            max_tokens: coins(5).pop(),
            authorization_type: 1,
            validators: Some(stake_authorization::Policy::DenyList(validators)),
        }),
    ];
    let (a, b) = (&lp(A), &lp(B));
    let mut made = Made::new(&[("authz", 2), ("feegrant", 2)]);
    for (any, expiration) in authorizations.into_iter().zip([None, TIME, TIME]) {
        let url = any.type_url.replace("Authorization", "Msg");
        made.store("authz").message(
            &[&[1], a, b, url.as_bytes()],
            authz::Grant { authorization: Some(any), expiration },
        );
    }
    let queued = authz::GrantQueueItem { msg_type_urls: vec!["/a.Msg".into()] };
    made.skip(&[&[2], TIME_KEY, a, b], queued.encode_to_vec());

    let basic = feegrant::BasicAllowance { spend_limit: coins(5), expiration: TIME };
    let periodic = pack(feegrant::PeriodicAllowance {
        basic: Some(basic.clone()),
        period: DAY,
        period_spend_limit: coins(2),
        period_can_spend: coins(1),
        period_reset: TIME,
    });
    let limited = feegrant::AllowedMsgAllowance {
        allowance: Some(periodic),
        allowed_messages: vec!["/a.Msg".into()],
    };
    for (grantee, granter, any) in [(A, B, pack(basic)), (B, V, pack(limited))] {
        let grant = feegrant::Grant {
            granter: account(granter),
            grantee: account(grantee),
            allowance: Some(any),
        };
        made.store("feegrant").message(&[&[0], &lp(grantee), &lp(granter)], grant);
    }
    made.skip(&[&[1], TIME_KEY, a, b], "").skip(&[&[1], TIME_KEY, b, &lp(V)], [1]);
    made
}

pub(super) fn small_stores() -> Made {
    let quarter = || QUARTER.to_owned();
    let mut made = Made::new(&[("slashing", 4), ("upgrade", 2)]);
    let params = slashing::Params {
        min_signed_per_window: QUARTER.into(),
        downtime_jail_duration: DAY,
        ..Default::default()
    };
    let tombstoned = slashing::ValidatorSigningInfo {
        address: consensus(W),
        jailed_until: Some(Timestamp { seconds: 253_402_300_799, nanos: 0 }),
        tombstoned: true,
        ..Default::default()
    };
    made.store("slashing").message(&[&[0]], params).message(&[&[1], &lp(W)], tombstoned);
    made.skip(&[&[3], &lp(W)], pack(PubKey { key: vec![7; 32] }).encode_to_vec());

    let evidence =
        Equivocation { height: 5, time: TIME, power: 3, consensus_address: consensus(W) };
    made.store("evidence").message(&[&[0], B], pack(evidence));

    let params = mint::Params {
        mint_denom: "stake".into(),
        inflation_rate_change: quarter(),
        inflation_max: quarter(),
        inflation_min: "0".into(),
        goal_bonded: quarter(),
        blocks_per_year: 9,
    };
    made.store("mint").message(&[&[1]], params);
    made.message(&[&[0]], mint::Minter { inflation: quarter(), annual_provisions: "0".into() });

    let params = ConsensusParams {
        block: Some(BlockParams { max_bytes: 9, max_gas: -1 }),
        ..Default::default()
    };
    made.store("consensus").message(&[b"Consensus"], params.clone());
    made.store("upgrade").message(&[b"Consensus"], params);
    made.message(&[&[0]], Plan { name: "v3".into(), height: 99, ..Default::default() });
    made.put(&[&[1], &be(5), b"v2"], [1]).put(&[&[3]], be(1));
    made.store("crisis").message(&[&[1]], coins(5).remove(0));
    made.store("params").put(&[b"bank/DefaultSendEnabled"], "true");
    made
}

pub(super) fn old_stores() -> Made {
    let mut made = Made::new(&[("auth", 2), ("bank", 2), ("upgrade", 1)]);
    made.store("upgrade").put(&[b"\x01a name of over eight bytes"], be(5));
    made.store("acc").message(&[b"globalAccountNumber"], 4_u64);
    made.store("bank").message(&[&[0x02], &lp(A), b"stake"], coins(9).remove(0));
    made.message(
        &[b"\x01stakestake"],
        bank::Metadata { base: "stake".into(), ..Default::default() },
    );
    made
}

#[test]
fn vesting_accounts_and_bank() {
    assert_eq!(accounts().check().rows("auth_accounts").len(), 4);
}

#[test]
fn unbondings_and_redelegations() {
    let tables = staking().check();
    assert_eq!(tables.rows("staking_redelegations")[0]["entries"][0]["shares_dst"], "0.25");
}

#[test]
fn historical_info_has_rows_on_request_under_both_keys() {
    let text = include_str!("../../../layouts/staking_historical_info.toml");
    let mut options = Options::default();
    options.layouts.push(Layout::parse("history", text).unwrap());
    let tables = staking().index(options);
    let rows = tables.rows("staking_historical_info");
    assert_eq!(rows.len(), 2);
    for (row, height) in rows.iter().zip([9, 12_345_678]) {
        let mut expected = message("cosmos.staking.v1beta1.HistoricalInfo", &history());
        expected["height"] = height.into();
        assert_same(row, &expected, "history");
    }
}

#[test]
fn rewards_and_slash_events() {
    assert_eq!(distribution().check().rows("distribution_slash_events")[0]["fraction"], "0.25");
}

#[test]
fn grants_and_allowances() {
    grants().check();
}

#[test]
fn evidence_upgrades_and_parameters() {
    small_stores().check();
}

#[test]
fn the_keys_of_sdk_0_45() {
    old_stores().check();
}
