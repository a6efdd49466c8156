//! The forms that releases of the SDK, of wasmd and of their forks write.

use rowcast_testkit::chain::bech32;
use serde_json::{Value, json};

use super::{File, TIME, account, base_account, coins, export_with, query_fails, typed, validator};
use crate::harness::rows;

fn legacy_gov(proposal: Value, vote: Value) -> Value {
    json!({"gov": {
        "starting_proposal_id": "4", "proposals": [proposal], "votes": [vote],
        "deposits": [{"proposal_id": "3", "depositor": account(1), "amount": coins("5")}],
        "deposit_params": {"min_deposit": coins("10"), "max_deposit_period": "172800s"},
        "voting_params": {"voting_period": "0.5s"},
        "tally_params": {"quorum": "0.334000000000000000", "threshold": "0.5", "veto_threshold": "0.334"},
    }})
}

const GOV_PARAMS: &str =
    "select voting_period, quorum, min_deposit -> 0 ->> 'amount', burn_vote_veto from gov_params";
const VOTES: &str =
    "select proposal_id, options -> 0 ->> 'option', options -> 0 ->> 'weight' from gov_votes";

#[test]
fn gov_v1beta1_has_the_rows_of_its_database_with_either_form_of_vote() {
    let proposal = json!({
        "proposal_id": "3", "status": "PROPOSAL_STATUS_VOTING_PERIOD", "submit_time": TIME, "deposit_end_time": TIME,
        "content": {"@type": "/cosmos.gov.v1beta1.TextProposal", "title": "Hedge", "description": ""},
        "final_tally_result": {"yes": "8", "abstain": "0", "no": "0", "no_with_veto": "2"},
        "voting_start_time": "0001-01-01T00:00:00Z", "total_deposit": coins("5"),
    });
    let before_043 = json!({"proposal_id": "3", "voter": account(1), "option": "VOTE_OPTION_NO"});
    let mut weighted = before_043.clone();
    weighted["options"] = json!([{"option": "VOTE_OPTION_NO", "weight": "1.000000000000000000"}]);
    for vote in [before_043, weighted] {
        let db = File::of(&export_with(&legacy_gov(proposal.clone(), vote))).indexed();
        let sql = "select id, content ->> 'title', final_tally_result ->> 'no_with_veto_count', voting_start_time from gov_proposals";
        assert_eq!(rows(&db, sql), ["3|Hedge|2|0001-01-01T00:00:00.000000Z"]);
        assert_eq!(rows(&db, VOTES), ["3|VOTE_OPTION_NO|1"]);
        assert_eq!(rows(&db, "select json_array_length(options) from gov_votes"), ["1"]);
        assert_eq!(rows(&db, GOV_PARAMS), ["0.5|0.334|10|null"]);
        assert_eq!(rows(&db, "select * from gov_counters"), ["next_proposal_id|4"]);
    }
}

#[test]
fn gov_v1_has_its_parameters_in_three_members_and_then_in_one() {
    let message = json!({"@type": "/own.v1.MsgPlant", "tree": "oak"});
    let proposal =
        json!({"id": "3", "messages": [message], "submit_time": TIME, "deposit_end_time": TIME});
    let options = json!([{"option": "VOTE_OPTION_YES", "weight": "0.700000000000000000"}]);
    let vote = json!({"proposal_id": "3", "voter": account(1), "options": options, "metadata": ""});
    let mut modules = legacy_gov(proposal, vote);
    let db = File::of(&export_with(&modules)).indexed();
    assert_eq!(rows(&db, VOTES), ["3|VOTE_OPTION_YES|0.7"]);
    assert_eq!(rows(&db, GOV_PARAMS), ["0.5|0.334|10|null"]);
    assert_eq!(
        rows(&db, "select messages -> 0 ->> '@type' from gov_proposals"),
        ["/own.v1.MsgPlant"]
    );
    let kept = "select position, value -> 'messages' -> 0 ->> 'tree' from genesis_json where path = 'proposals'";
    assert_eq!(rows(&db, kept), ["0|oak"]);

    modules["gov"]["votes"][0]["option"] = "VOTE_OPTION_UNSPECIFIED".into();
    let db = File::of(&export_with(&modules)).indexed();
    assert_eq!(rows(&db, "select json_array_length(messages) from gov_proposals"), ["1"]);

    modules["gov"]["params"] = json!({"min_deposit": coins("11"), "voting_period": "9s", "quorum": "0.4", "burn_vote_veto": true});
    assert_eq!(rows(&File::of(&export_with(&modules)).indexed(), GOV_PARAMS), ["9|0.4|11|true"]);
}

#[test]
fn bank_has_its_send_flags_in_either_place_and_sums_an_absent_supply() {
    let flags = json!([{"denom": "b", "enabled": false}, {"denom": "a", "enabled": true}]);
    let huge = format!("1{}", "0".repeat(70));
    let balances = [(2, &huge[..]), (1, "70")]
        .map(|(it, amount)| json!({"address": account(it), "coins": coins(amount)}));
    for bank in [
        json!({"params": {"send_enabled": flags}, "balances": balances, "supply": []}),
        json!({"params": {"send_enabled": []}, "balances": balances, "send_enabled": flags}),
    ] {
        let db = File::of(&export_with(&json!({"bank": bank}))).indexed();
        assert_eq!(rows(&db, "select * from bank_send_enabled"), ["a|true", "b|false"]);
        assert_eq!(
            rows(&db, "select denom, amount from bank_supply"),
            [format!("stake|{}70", &huge[..69])]
        );
    }
}

#[test]
fn slashing_and_distribution_have_their_keys_columns() {
    let consensus = bech32("cosmosvalcons", &[8; 20]);
    let missed = [(1, true), (2, false), (256, true), (1030, true)]
        .map(|(index, missed)| json!({"index": index.to_string(), "missed": missed}));
    let event = json!({"validator_period": "6", "fraction": "0.010000000000000000"});
    let db = File::of(&export_with(&json!({
        "slashing": {"params": slashing_params(2000), "missed_blocks": [{"address": consensus, "missed_blocks": missed}]},
        "distribution": {
            "previous_proposer": consensus,
            "outstanding_rewards": [{"validator_address": validator(), "outstanding_rewards": coins("1.5")}],
            "validator_slash_events": [{"validator_address": validator(), "height": "30", "period": "6", "validator_slash_event": event}],
        },
    })))
    .indexed();
    assert_eq!(
        rows(&db, "select chunk, window_index from slashing_missed_blocks"),
        ["0|1", "0|256", "1|1030"]
    );
    assert_eq!(rows(&db, "select address from distribution_previous_proposer"), [consensus]);
    assert_eq!(
        rows(&db, "select rewards -> 0 ->> 'amount' from distribution_outstanding_rewards"),
        ["1.5"]
    );
    assert_eq!(
        rows(&db, "select height, validator_period, fraction from distribution_slash_events"),
        ["30|6|0.01"]
    );
}

fn slashing_params(window: u64) -> Value {
    json!({"signed_blocks_window": window.to_string(), "min_signed_per_window": "0.5", "downtime_jail_duration": "1s"})
}

#[test]
fn a_missed_block_has_a_row_only_where_its_index_is_certain() {
    let file = |window, top_member: &str| {
        let missed = [5, 1030].map(|index| json!({"index": index, "missed": true}));
        let list = json!([{"address": bech32("cosmosvalcons", &[8; 20]), "missed_blocks": missed}]);
        let slashing = json!({"params": slashing_params(window), "missed_blocks": list});
        let mut whole = export_with(&json!({"slashing": slashing}));
        whole[top_member] = json!({});
        File::of(&whole).indexed()
    };
    let sql = "select window_index from slashing_missed_blocks";
    for db in [file(10_000, "consensus_params"), file(2048, "consensus")] {
        assert_eq!(rows(&db, sql), ["1030", "5"]);
    }
    // The second block may be 1,030, or 2,054 after a chunk without a bitmap.
    let db = file(2049, "consensus");
    query_fails(&db, sql, "miscounts the indexes");
    let kept = "select value -> 'missed_blocks' -> 1 ->> 'index' from genesis_json where module = 'slashing'";
    assert_eq!(rows(&db, kept), ["1030"]);
}

#[test]
fn a_rotated_key_has_its_row_and_one_for_a_bar_that_still_holds() {
    let old_keys = [1, 2].map(|byte| bech32("cosmosvalcons", &[byte; 20]));
    let history = [(&old_keys[0], TIME), (&old_keys[1], "0001-01-01T00:00:00Z")].map(|(old, maturity)| {
        json!({
            "validator_address": validator(), "old_consensus_address": old, "maturity_time": maturity,
            "evidence_expiry_time": "2027-01-21T09:59:08Z", "evidence_expiry_height": "100061",
        })
    });
    let mut whole = export_with(&json!({}));
    whole["app_state"]["staking"]["consensus_key_rotation_history"] = json!(history);
    let db = File::of(&whole).indexed();
    assert_eq!(
        rows(&db, "select maturity_time, validator_address from staking_key_rotations"),
        [format!("2026-03-01T12:00:00.500000Z|{}", validator())]
    );
    let sql = "select old_consensus_address, validator_address, expiry_time, expiry_height from staking_rotated_keys";
    let mut expected =
        old_keys.map(|old| format!("{old}|{}|2027-01-21T09:59:08.000000Z|100061", validator()));
    expected.sort();
    assert_eq!(rows(&db, sql), expected);
}

#[test]
fn a_launch_file_has_its_fee_pool_and_no_number_that_the_node_changes() {
    let launch = |numbers: [u64; 2], top_member: &str| {
        let accounts = [0, 1].map(|it| {
            typed(
                "/cosmos.auth.v1beta1.BaseAccount",
                base_account(&account(it as u8 + 1), numbers[it]),
            )
        });
        let mut whole = export_with(&json!({
            "auth": {"accounts": accounts}, "genutil": {"gen_txs": [{}]},
            "distribution": {"fee_pool": {"community_pool": coins("2.5")}},
        }));
        whole[top_member] = json!({});
        File::of(&whole).indexed()
    };
    let sql = "select account_number from auth_accounts";
    assert_eq!(rows(&launch([4, 9], "consensus"), sql), ["4", "9"]);
    assert_eq!(rows(&launch([4, 9], "consensus_params"), sql), ["null", "null"]);
    let db = launch([0, 0], "consensus");
    assert_eq!(rows(&db, sql), ["null", "null"]);
    let pool = "select community_pool -> 0 ->> 'amount' from distribution_fee_pool";
    assert_eq!(rows(&db, pool), ["2.5"]);
}

#[test]
fn a_grant_has_the_message_type_of_its_authorization() {
    let grants = [
        json!({"@type": "/cosmos.authz.v1beta1.GenericAuthorization", "msg": "/cosmos.gov.v1.MsgVote"}),
        json!({"@type": "/cosmos.staking.v1beta1.StakeAuthorization", "authorization_type": "AUTHORIZATION_TYPE_REDELEGATE"}),
        json!({"@type": "/own.v1.Permit", "n": 1}),
        json!({"@type": "/own.v1.Permit", "n": 2}),
    ]
    .map(|it| json!({"granter": account(1), "grantee": account(2), "authorization": it, "expiration": null}));
    let db = File::of(&export_with(&json!({"authz": {"authorization": grants}}))).indexed();
    let expected = [
        "/cosmos.gov.v1.MsgVote",
        "/cosmos.staking.v1beta1.MsgBeginRedelegate",
        "unknown 2",
        "unknown 3",
    ];
    assert_eq!(rows(&db, "select msg_type_url from authz_grants"), expected);
}

#[test]
fn early_wasmd_gives_contracts_and_tokens_but_no_history() {
    let contract = bech32("cosmos", &[5; 20]);
    // `{"name":"N","symbol":"S"}` and `{"owner":"me"}`.
    let state = [
        ("nft_info", "eyJuYW1lIjoiTiIsInN5bWJvbCI6IlMifQ=="),
        ("\0\x06tokens7", "eyJvd25lciI6Im1lIn0="),
    ]
    .map(|(key, value)| json!({"key": hex::encode_upper(key), "value": value}));
    let access = json!({"permission": "OnlyAddress", "address": account(1)});
    let wasm = json!({
        "codes": [{"code_id": "1", "code_info": {"code_hash": "AQI=", "instantiate_config": access}, "code_bytes": "AA==", "pinned": true}],
        "contracts": [{"contract_state": state, "contract_info": {"code_id": "1", "created": null}, "zz": contract}],
        "sequences": [{"id_key": "BGxhc3RDb2RlSWQ=", "value": "2"}],
    });
    // The address comes last.
    let db = File::new(
        export_with(&json!({"wasm": wasm})).to_string().replace("\"zz\"", "\"contract_address\""),
    )
    .indexed();
    assert_eq!(
        rows(&db, "select instantiate_config ->> 'permission' from wasm_codes"),
        ["ACCESS_TYPE_ONLY_ADDRESS"]
    );
    assert_eq!(rows(&db, "select code_id from wasm_pinned_codes"), ["1"]);
    assert_eq!(rows(&db, "select * from wasm_counters"), ["next_code_id|2"]);
    assert_eq!(
        rows(&db, "select contract, token_id, owner from cw721_tokens"),
        [format!("{contract}|7|me")]
    );
    query_fails(&db, "select * from wasm_contract_history", "lacks `wasm.contract_code_history`");
}

#[test]
fn a_forks_accounts_and_fields_give_their_rows_and_lose_nothing() {
    let mut signer = base_account(&account(1), 1);
    signer["pub_key"] = json!({"@type": "/ethermint.crypto.v1.ethsecp256k1.PubKey", "key": "AQI="});
    let no_code = "0xc5d2460186f7233c927e7db2dcc703c0e500b653ca82273b7bfad8045d85a470";
    let accounts = [
        typed(
            "/ethermint.types.v1.EthAccount",
            json!({"base_account": signer, "code_hash": no_code}),
        ),
        typed(
            "/injective.types.v1beta1.EthAccount",
            json!({"base_account": base_account(&account(2), 2), "code_hash": format!("{}=", "A".repeat(43))}),
        ),
        typed(
            "/own.v1.Clawback",
            json!({"base_vesting_account": {"base_account": base_account(&account(3), 3)}, "funder": "x"}),
        ),
    ];
    let balances = [1, 2, 3].map(|it| json!({"address": account(it), "coins": coins("1")}));
    let mint = json!({"minter": {"annual_provisions": "1.0", "bond_denom": "stake"}});
    let mut whole = export_with(
        &json!({"auth": {"accounts": accounts}, "bank": {"balances": balances}, "mint": mint}),
    );
    whole["app_state"]["staking"]["delegations"][0]["validator_bond"] = true.into();
    let db = File::of(&whole).indexed();
    let sql = "select account_number, sequence, pub_key ->> 'value', kind from auth_accounts join holdings using (address)";
    assert_eq!(rows(&db, sql), ["1|3|CgIBAg==|user", "2|3|null|contract", "3|3|null|unknown"]);
    assert_eq!(rows(&db, "select shares from staking_delegations"), ["50"]);
    let kept = "select module, path, position from genesis_json where module <> 'genutil'";
    assert_eq!(rows(&db, kept), ["auth|accounts|2", "mint|minter|-1", "staking|delegations|0"]);
    query_fails(&db, "select * from mint_minter", "genesis_json");
}

#[test]
fn the_amino_era_is_refused_as_that() {
    let accounts = json!([{"type": "cosmos-sdk/Account", "value": {"address": account(1), "coins": coins("1")}}]);
    for modules in [json!({"auth": {"accounts": accounts}}), json!({"accounts": [], "distr": {}})] {
        File::of(&json!({"genesis_time": TIME, "app_state": modules}))
            .is_refused(&[], &["Amino era"]);
    }
}
