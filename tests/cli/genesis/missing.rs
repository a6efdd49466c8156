//! Modules, lists and elements that a file lacks. None passes for empty.

use rowcast_testkit::chain::bech32;
use serde_json::{Value, json};

use super::{
    File, account, base_account, coins, contract, export, export_with, query_fails, typed, without,
};
use crate::harness::{rows, status};

const HOLDINGS: &str = "select kind, liquid, staked from holdings";
const STAKED: &str = "select staked from holdings";
const KIND: &str = "select kind from holdings";

fn with_account(mut whole: Value, account: Value) -> Value {
    whole["app_state"]["auth"]["accounts"].as_array_mut().unwrap().push(account);
    whole
}

fn module_account(name: &str) -> Value {
    let account = json!({"base_account": base_account(&account(2), 8), "name": name});
    typed("/cosmos.auth.v1beta1.ModuleAccount", account)
}

#[test]
fn a_chain_without_staking_has_no_stake() {
    let consumer = without(export_with(&json!({"ccvconsumer": {}})), &["genutil", "staking"]);
    let other = with_account(without(export(), &["staking"]), module_account("fee_collector"));
    for whole in [consumer, other] {
        assert_eq!(rows(&File::of(&whole).indexed(), HOLDINGS), ["user|70|0"]);
    }
}

#[test]
fn stake_that_the_file_lacks_is_not_zero() {
    let consumer = without(export_with(&json!({"ccvconsumer": {}})), &["staking"]);
    for (whole, reason) in [
        (with_account(consumer, module_account("bonded_tokens_pool")), "the bonded pool"),
        (without(export(), &["staking"]), "nothing shows that the chain has no stake"),
        (export_with(&json!({"staking": null})), "lacks `staking.delegations`"),
        (export_with(&json!({"staking": {}})), "lacks `staking.delegations`"),
        (without(export(), &["staking/delegations"]), "lacks `staking.delegations`"),
        (without(export(), &["staking/unbonding_delegations"]), "lacks `staking.unbonding"),
        (without(export(), &["staking/params"]), "lacks `staking.params`"),
    ] {
        let db = File::of(&whole).indexed();
        assert_eq!(rows(&db, "select kind, liquid from holdings"), ["user|70"]);
        query_fails(&db, STAKED, reason);
    }
}

#[test]
fn an_account_shows_that_contracts_or_escrows_were_removed() {
    // wasmd gives these addresses to the first contract of code 1, now and in early releases.
    let [long, short] = [
        "cosmos14hj2tavq8fpesdwxxcu44rty3hh90vhujrvcmstl4zr3txmfvw9s4hmalr",
        "cosmos14hj2tavq8fpesdwxxcu44rty3hh90vhuc53mp6",
    ]
    .map(|address| typed("/cosmos.auth.v1beta1.BaseAccount", base_account(address, 9)));
    for (whole, reason) in [
        (with_account(export(), long), "no module `wasm`"),
        (with_account(export(), short), "no module `wasm`"),
        (with_account(export(), module_account("transfer")), "no module `ibc`"),
        (export_with(&json!({"transfer": {}})), "no module `ibc`"),
        (export_with(&json!({"wasm": null})), "lacks `wasm.contracts`"),
        (export_with(&json!({"ibc": {"client_genesis": {}}})), "lacks `ibc.channels`"),
        (without(export(), &["auth/accounts"]), "lacks `auth.accounts`"),
        (export_with(&json!({"compute": {"contracts": [{}]}})), "Secret contracts"),
    ] {
        let db = File::of(&whole).indexed();
        assert_eq!(rows(&db, "select liquid, staked from holdings"), ["70|25"]);
        query_fails(&db, KIND, reason);
    }
}

#[test]
fn a_removed_list_has_no_table() {
    let db = File::of(&export_with(&json!({"bank": {"denom_metadata": []}}))).indexed();
    assert_eq!(rows(&db, "select count(*) from bank_denom_metadata"), ["0"]);
    for table in ["bank_balances", "bank_supply", "holdings"] {
        query_fails(&db, &format!("select * from {table}"), "lacks `bank.balances`");
    }

    let contracts = [5, 6].map(|byte| contract(&bech32("cosmos", &[byte; 32]), &json!({})));
    let whole = export_with(&json!({"wasm": {"contracts": contracts}}));
    let removed = ["wasm/contracts/0/contract_state", "wasm/contracts/1/contract_code_history"];
    let db = File::of(&without(whole, &removed)).indexed();
    assert_eq!(rows(&db, "select count(*) from wasm_contracts"), ["2"]);
    query_fails(&db, "select * from wasm_contract_history", "lacks `wasm.contract_code_history`");
    for table in ["wasm_contract_state", "cw20_balances"] {
        query_fails(&db, &format!("select * from {table}"), "lacks `wasm.contract_state`");
    }
    let kept = "select path from genesis_json where module = 'wasm'";
    assert_eq!(
        rows(&db, kept),
        ["contracts[0].contract_code_history", "contracts[1].contract_state"]
    );
}

#[test]
fn balances_are_summed_against_the_supply_and_a_zero_has_no_row() {
    let most = u128::MAX.to_string();
    let zero = |denom| json!({"denom": denom, "amount": "0"});
    let coin = json!({"denom": "stake", "amount": most});
    let balances =
        [1, 2].map(|it| json!({"address": account(it), "coins": [zero("a"), coin, zero("z")]}));
    let twice = "680564733841876926926749214863536422910";
    let with_supply = |supply| {
        let bank = json!({"balances": balances, "supply": coins(supply)});
        File::of(&export_with(&json!({"bank": bank}))).indexed_with(&[])
    };
    let (db, warnings) = with_supply(twice);
    assert!(!warnings.contains("supply"), "{warnings}");
    let stake = format!("stake|{most}");
    assert_eq!(rows(&db, "select denom, amount from bank_balances"), [stake.clone(), stake]);
    let (_, warnings) = with_supply("7");
    assert!(warnings.contains(&format!("add up to {twice} and the supply is 7")), "{warnings}");
}

#[test]
fn the_report_names_what_was_left_out_and_what_is_only_json() {
    let bank_only = without(export(), &["auth", "genutil", "staking"]);
    let report = status(&File::of(&bank_only).indexed());
    assert_eq!(report["stores_left_out"], json!(["acc", "ibc", "staking", "wasm"]));
    let mut whole = export_with(&json!({"gamm": {"pools": [{"id": 1}]}, "upgrade": {}}));
    whole["app_state"]["staking"]["tokenize_share_records"] = json!([{"id": 1}]);
    let report = status(&File::of(&whole).indexed());
    assert_eq!(report["kept_as_json"], json!(["gamm", "staking.tokenize_share_records"]));
}
