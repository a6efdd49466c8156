use cosmos_sdk_proto::cosmos::gov::{v1, v1beta1};
use cosmos_sdk_proto::cosmos::params::v1beta1::{ParamChange, ParameterChangeProposal};
use cosmos_sdk_proto::cosmos::{bank, staking};
use cosmos_sdk_proto::cosmwasm::wasm::v1::MsgExecuteContract;
use cosmos_sdk_proto::tendermint::google::protobuf::Duration;
use serde_json::json;

use super::*;

fn content() -> Option<Any> {
    let change =
        ParamChange { subspace: "staking".into(), key: "MaxEntries".into(), value: "9".into() };
    Some(pack(ParameterChangeProposal {
        title: "Grüße".into(),
        description: "a \"b\"\nc".into(),
        changes: vec![change],
    }))
}

pub(super) fn v1beta1() -> Made {
    let year_one = Some(Timestamp { seconds: -62_135_596_800, nanos: 0 });
    let [yes, abstain, no, no_with_veto] = ["4", "3", "2", "1"].map(String::from);
    let proposal = v1beta1::Proposal {
        proposal_id: 7,
        content: content(),
        status: 1,
        final_tally_result: Some(v1beta1::TallyResult { yes, abstain, no, no_with_veto }),
        submit_time: TIME,
        deposit_end_time: TIME,
        total_deposit: coins(5),
        voting_start_time: year_one,
        voting_end_time: year_one,
    };
    let options = [(1, QUARTER), (4, "750000000000000000")]
        .map(|(option, weight)| v1beta1::WeightedVoteOption { option, weight: weight.into() });
    let vote = v1beta1::Vote {
        proposal_id: 7,
        voter: account(A),
        options: options.into(),
        ..Default::default()
    };
    let deposit = v1beta1::Deposit { proposal_id: 7, depositor: account(B), amount: coins(5) };

    let mut made = Made::new(&[("gov", 2)]);
    made.store("gov").message(&[&[0x00], &be(7)], proposal);
    made.message(&[&[0x10], &be(7), &lp(B)], deposit);
    made.message(&[&[0x20], &be(7), &lp(A)], vote);
    made.skip(&[&[0x02], TIME_KEY, &be(7)], be(7));
    made
}

fn vote(voter: &[u8], weights: [&str; 2]) -> v1::Vote {
    let option = |option, weight: &str| v1::WeightedVoteOption { option, weight: weight.into() };
    let options = vec![option(1, weights[0]), option(4, weights[1])];
    v1::Vote { proposal_id: 7, voter: account(voter), options, metadata: "why".into() }
}

pub(super) fn v1() -> Made {
    let params =
        staking::v1beta1::Params { min_commission_rate: QUARTER.into(), ..Default::default() };
    let messages = vec![
        pack(bank::v1beta1::MsgSend {
            from_address: account(A),
            to_address: account(B),
            amount: coins(u128::MAX),
        }),
        pack(staking::v1beta1::MsgUpdateParams { authority: account(A), params: Some(params) }),
        pack(v1::MsgExecLegacyContent { content: content(), authority: account(A) }),
        pack(MsgExecuteContract {
            sender: account(A),
            contract: account(B),
            msg: br#"{"burn":{}}"#.into(),
            funds: coins(1),
        }),
    ];
    let [yes_count, abstain_count, no_count, no_with_veto_count] =
        ["4", "3", "2", "1"].map(String::from);
    let proposal = v1::Proposal {
        id: 7,
        messages,
        status: 2,
        final_tally_result: Some(v1::TallyResult {
            yes_count,
            abstain_count,
            no_count,
            no_with_veto_count,
        }),
        submit_time: TIME,
        deposit_end_time: TIME,
        total_deposit: coins(5),
        title: "Title".into(),
        proposer: account(A),
        expedited: true,
        ..Default::default()
    };
    let params = v1::Params {
        voting_period: Some(Duration { seconds: 90, nanos: 5 }),
        quorum: "0.334000000000000000".into(),
        ..Default::default()
    };

    let mut made = Made::new(&[("gov", 5)]);
    made.store("gov").message(&[&[0x00], &be(7)], proposal);
    made.skip(&[&[0x01], TIME_KEY, &be(7)], be(7)).skip(&[&[0x04], &be(7)], [1]);
    made.put(&[&[0x03]], be(8)).message(&[&[0x30]], params).put(&[&[0x31]], "We the stakers");
    made.message(
        &[&[0x10], &be(7), &lp(B)],
        v1::Deposit { proposal_id: 7, depositor: account(B), amount: coins(5) },
    );
    made.message(
        &[&[0x20], &be(7), &lp(A)],
        vote(A, ["0.250000000000000000", "0.750000000000000000"]),
    );
    made
}

#[test]
fn proposals_and_votes_read_alike_in_both_versions() {
    let mut migrated_early = Made::new(&[("gov", 3)]);
    let scaled = vote(A, [QUARTER, "750000000000000000"]);
    migrated_early.store("gov").message(&[&[0x20], &be(7), &lp(A)], scaled);
    let all = [v1beta1().check(), v1().check(), migrated_early.index(Options::default())];

    let options = json!([
        { "option": "VOTE_OPTION_YES", "weight": "0.25" },
        { "option": "VOTE_OPTION_NO_WITH_VETO", "weight": "0.75" },
    ]);
    for tables in &all {
        assert_eq!(tables.rows("gov_votes")[0]["options"], options);
    }
    let [old, new] = [0, 1].map(|at| &all[at].rows("gov_proposals")[0]);
    assert!(old.as_object().unwrap().keys().eq(new.as_object().unwrap().keys()));
    assert_eq!(old["final_tally_result"], new["final_tally_result"]);
    assert_eq!(old["content"], new["messages"][2]["content"]);
    assert_eq!(new["messages"][1]["params"]["min_commission_rate"], "0.25");
    assert_eq!(new["messages"][3]["msg"], json!({ "burn": {} }));
}
