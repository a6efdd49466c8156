//! What SDK 0.54 and 0.55 have added, written field by field.

use rowcast_testkit::proto::Message;
use serde_json::json;

use super::{
    A, B, Made, Options, QUARTER, TIME_KEY, TIME_TEXT, V, W, account, be, consensus, lp, validator,
};

fn new() -> Message {
    Message::new()
}

fn staking_params() -> Message {
    new().bytes(1, new().number(1, 60)).bytes(5, "stake")
}

pub(super) fn parameters() -> Made {
    let mut made = Made::new(&[("auth", 7), ("mint", 3), ("staking", 6), ("consensus", 1)]);
    let row = json!({ "tx_sig_limit": 7, "sig_verify_cost_mldsa65": 750 });
    made.store("acc").row(&[&[0]], new().number(2, 7).number(6, 750), "auth_params", row);

    let cap = "1".repeat(30);
    let params = (2..=5).fold(new().bytes(1, "stake"), |params, field| params.bytes(field, "0"));
    let row = json!({ "mint_denom": "stake", "max_supply": cap });
    made.store("mint").row(&[&[1]], params.bytes(7, cap), "mint_params", row);

    let params = staking_params().bytes(7, new().bytes(1, "stake").bytes(2, "9"));
    let fee = json!({ "denom": "stake", "amount": "9" });
    let row = json!({ "unbonding_time": 60, "bond_denom": "stake", "key_rotation_fee": fee });
    made.store("staking").row(&[&[0x51]], params, "staking_params", row);

    let params = new().bytes(6, new().bytes(1, account(A)));
    let row = json!({ "authority": { "authority": account(A) } });
    made.store("consensus").row(&[b"Consensus"], params, "consensus_params", row);
    made
}

pub(super) fn rotations() -> Made {
    let mut made = Made::new(&[("staking", 6)]);
    made.store("staking");
    for (height, name) in [(7, "bls12_381"), (8, "mldsa65"), (9, "secp256k1eth")] {
        let url = format!("/cosmos.crypto.{name}.PubKey");
        let row = json!({
            "apply_height": height, "validator_address": validator(V),
            "new_pubkey": { "@type": url, "key": B },
        });
        let key = Message::any(&url, new().bytes(1, B));
        made.row(&[&[0x94], &be(height), &lp(V)], key, "staking_pending_key_rotations", row);
    }
    let row = json!({
        "maturity_time": TIME_TEXT, "_maturity_time_nanos": 0, "validator_address": validator(V),
    });
    made.row(&[&[0x91], TIME_KEY, &lp(V)], "", "staking_key_rotations", row);

    let time = new().number(1, 1_700_000_000).number(2, 1007);
    let row = json!({
        "expiry_time": TIME_TEXT, "_expiry_time_nanos": 7, "old_consensus_address": consensus(W),
        "validator_address": validator(V), "expiry_height": 99,
    });
    let key: [&[u8]; 3] = [&[0x95], b"2023-11-14T22:13:20.000001007", &lp(W)];
    made.row(&key, new().bytes(1, V).bytes(2, time).number(3, 99), "staking_rotated_keys", row);
    made.skip(&[&[0x92], &lp(V)], "").skip(&[&[0x93], &lp(W)], [&[1][..], &lp(V)].concat());
    made
}

#[test]
fn new_parameters_have_columns() {
    parameters().check();
}

#[test]
fn key_rotations_to_each_new_type_of_key() {
    rotations().check();
}

#[test]
fn a_forks_field_is_not_taken_for_the_one_that_the_sdk_added() {
    for staking in [5, 6] {
        let mut made = Made::new(&[("auth", 5), ("staking", staking)]);
        made.store("acc").skip(&[&[0]], new().number(2, 7).number(6, 1));
        made.store("staking").skip(&[&[0x51]], staking_params().bytes(7, QUARTER));
        let synchrony = new().bytes(1, new().number(1, 1)).bytes(2, new().number(1, 15));
        made.store("consensus").skip(&[b"Consensus"], new().bytes(6, synchrony));
        let tables = made.index(Options::default());
        for (table, column) in [
            ("auth_params", "sig_verify_cost_mldsa65"),
            ("staking_params", "key_rotation_fee"),
            ("consensus_params", "authority"),
        ] {
            let row = &tables.rows(table)[0];
            assert!(row[column].is_null() && row["_raw"].is_string(), "{row}");
        }
        assert_eq!(tables.rows("staking_params")[0]["bond_denom"], "stake");
    }
}

#[test]
fn a_forks_proposal_for_its_parameters_stays_readable() {
    let params = new().bytes(2, staking_params().bytes(7, QUARTER));
    let update = Message::any("/cosmos.staking.v1beta1.MsgUpdateParams", params);
    let mut made = Made::new(&[("gov", 5)]);
    let proposal = new().number(1, 1).bytes(2, update).bytes(5, "").bytes(6, "");
    made.store("gov").skip(&[&[0], &be(1)], proposal);
    let tables = made.index(Options::default());
    let row = &tables.rows("gov_proposals")[0];
    assert_eq!(row["messages"][0]["params"]["bond_denom"], "stake");
    assert!(row["messages"][0]["params"].get("key_rotation_fee").is_none());
    assert!(row["_raw"].is_string());
}

#[test]
fn without_recorded_versions_the_keys_of_auth_tell_how_slashing_reads() {
    let bitmap = [&be(1024)[..], &be(1 << 6), &[0; 120]].concat();
    let (params, counter, early_counter) = (&[0][..], &[2][..], &b"globalAccountNumber"[..]);
    for (keys, missed, index) in [
        (&[params, early_counter][..], &[8, 1][..], 1),
        (&[params, counter], &bitmap, 1030),
        (&[params], &bitmap, 1030),
    ] {
        let mut made = Made::new(&[]);
        keys.iter().for_each(|key| _ = made.store("acc").skip(&[key], ""));
        made.store("slashing").skip(&[&[2], &lp(W), &1_u64.to_le_bytes()], missed);
        let tables = made.index(Options::default());
        assert_eq!(tables.rows("slashing_missed_blocks")[0]["window_index"], index);
    }
}
