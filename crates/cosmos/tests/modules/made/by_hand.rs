//! Messages that no crate has, written field by field.

use rowcast_testkit::proto::Message;
use serde_json::json;

use super::{A, B, Made, QUARTER, TIME_KEY, TIME_TEXT, account, be, lp};

fn new() -> Message {
    Message::new()
}

fn time() -> Message {
    new().number(1, 1_700_000_000).number(2, 1000)
}

pub(super) fn ibc_v2() -> Made {
    let id = "07-tendermint-1";
    let (client, own) = (id.as_bytes(), b"clients/07-tendermint-1/");
    let mut made = Made::new(&[("ibc", 8)]);
    made.store("ibc").row(
        &[own, b"creator"],
        A,
        "ibc_client_creators",
        json!({ "client_id": id, "creator": account(A) }),
    );
    let row =
        json!({ "client_id": id, "merkle_prefix": [b"ibc", ""], "counterparty_client_id": "c-2" });
    made.row(
        &[own, b"counterparty"],
        new().bytes(1, "ibc").bytes(1, "").bytes(2, "c-2"),
        "ibc_client_counterparties",
        row,
    );
    let row = json!({ "client_id": id, "allowed_relayers": [account(A)] });
    made.row(&[own, b"config"], new().bytes(1, account(A)), "ibc_client_configs", row);
    let row = json!({ "name": "next_sequence_send", "client_id": id, "value": 48 });
    made.row(&[b"nextSequenceSend/", client], be(48), "ibc_client_counters", row);

    let hashed = json!({ "client_id": id, "sequence": 47, "hash": "B2".repeat(32) });
    made.row(&[client, &[1], &be(47)], B, "ibc_v2_packet_commitments", hashed.clone());
    made.row(&[client, &[3], &be(47)], B, "ibc_v2_packet_acknowledgements", hashed);
    let row = json!({ "client_id": id, "sequence": 47, "_marker": 2 });
    made.row(&[client, &[2], &be(47)], [2], "ibc_v2_packet_receipts", row);

    let payload = new().bytes(1, "from").bytes(2, "to").bytes(3, "v").bytes(4, "json").bytes(5, A);
    let packet = new().number(1, 47).bytes(2, "c-2").bytes(3, id).number(4, 99).bytes(5, payload);
    let row = json!({
        "client_id": id, "sequence": 47, "source_client": "c-2", "destination_client": id,
        "timeout_timestamp": 99,
        "payloads": [{
            "source_port": "from", "destination_port": "to", "version": "v", "encoding": "json",
            "value": A,
        }],
    });
    made.row(&[client, b"async_packet", &be(47)], packet, "ibc_v2_async_packets", row);
    made
}

pub(super) fn group() -> Made {
    let (a, b, one, five) = (&account(A), &account(B), &be(1), &be(5));
    let mut made = Made::new(&[("group", 2)]);
    let group = new().number(1, 1).bytes(2, a).bytes(3, "m").number(4, 2).bytes(5, "1.5");
    let row = json!({
        "id": 1, "admin": a, "metadata": "m", "version": 2, "total_weight": "1.5",
        "created_at": TIME_TEXT,
    });
    made.store("group").row(&[&[0x00, 0], one], group.bytes(6, time()), "group_groups", row);

    let member = new().bytes(1, a).bytes(2, "1.5").bytes(3, "m").bytes(4, time());
    let row = json!({
        "group_id": 1, "address": a,
        "member": { "address": a, "weight": "1.5", "metadata": "m", "added_at": TIME_TEXT },
    });
    made.row(&[&[0x10, 0], one, A], new().number(1, 1).bytes(2, member), "group_members", row);

    let url = "/cosmos.group.v1.PercentageDecisionPolicy";
    let windows = new().bytes(1, new().number(1, 60)).bytes(2, new().number(1, 9));
    let rule = Message::any(url, new().bytes(1, "0.5").bytes(2, windows));
    let policy = new().bytes(1, b).number(2, 1).bytes(3, a).bytes(4, "m").number(5, 3);
    let row = json!({
        "address": b, "group_id": 1, "admin": a, "metadata": "m", "version": 3,
        "created_at": TIME_TEXT,
        "decision_policy": {
            "@type": url, "percentage": "0.5",
            "windows": { "voting_period": "60s", "min_execution_period": "9s" },
        },
    });
    made.row(&[&[0x20, 0], &lp(B)], policy.bytes(6, rule).bytes(7, time()), "group_policies", row);

    let url = "/cosmos.group.v1.MsgLeaveGroup";
    let tally = new().bytes(1, "1.5").bytes(2, "2").bytes(3, "3").bytes(4, "4");
    let proposal = new().number(1, 5).bytes(2, b).bytes(3, "m").bytes(4, a).bytes(5, time());
    let proposal = proposal.number(6, 2).number(7, 3).number(8, 2).bytes(9, tally);
    let proposal = proposal.bytes(10, time()).number(11, 3).bytes(13, "t").bytes(14, "s");
    let proposal = proposal.bytes(12, Message::any(url, new().bytes(1, a).number(2, 1)));
    let row = json!({
        "id": 5, "group_policy_address": b, "metadata": "m", "proposers": [a],
        "submit_time": TIME_TEXT, "group_version": 2, "group_policy_version": 3,
        "status": "PROPOSAL_STATUS_ACCEPTED", "voting_period_end": TIME_TEXT,
        "final_tally_result": {
            "yes_count": "1.5", "abstain_count": "2", "no_count": "3", "no_with_veto_count": "4",
        },
        "executor_result": "PROPOSAL_EXECUTOR_RESULT_FAILURE", "title": "t", "summary": "s",
        "messages": [{ "@type": url, "address": a, "group_id": 1 }],
    });
    made.row(&[&[0x30, 0], five], proposal, "group_proposals", row);

    let vote = new().number(1, 5).bytes(2, a).number(3, 3).bytes(4, "m").bytes(5, time());
    let row = json!({
        "proposal_id": 5, "voter": a, "option": "VOTE_OPTION_NO", "metadata": "m",
        "submit_time": TIME_TEXT,
    });
    made.row(&[&[0x40, 0], five, A], vote, "group_votes", row);

    made.put(&[&[0x01, 1]], one).put(&[&[0x21, 1]], be(2)).put(&[&[0x31, 1]], five);
    made.skip(&[&[0x02], &lp(A), one], "");
    made.skip(&[&[0x11], one, one, A], "").skip(&[&[0x12], &lp(A), one, A], "");
    made.skip(&[&[0x22], one, &lp(B)], "").skip(&[&[0x23], &lp(A), &lp(B)], "");
    made.skip(&[&[0x32], &lp(B), five], "").skip(&[&[0x33], &lp(TIME_KEY), five], "");
    made.skip(&[&[0x41], five, five, A], "").skip(&[&[0x42], &lp(A), five, A], "");
    made
}

pub(super) fn small_stores() -> Made {
    let a = &account(A);
    let mut made = Made::new(&[("nft", 1), ("epochs", 1), ("protocolpool", 1), ("circuit", 1)]);
    let class = new().bytes(1, "ibc/A").bytes(2, "n").bytes(3, "s").bytes(4, "d").bytes(5, "u");
    let row = json!({
        "id": "ibc/A", "name": "n", "symbol": "s", "description": "d", "uri": "u", "uri_hash": "h",
    });
    made.store("nft").row(&[b"\x01ibc/A"], class.bytes(6, "h"), "nft_classes", row);
    let token = new().bytes(1, "ibc/A").bytes(2, "cat").bytes(3, "u").bytes(4, "h");
    let row = json!({ "class_id": "ibc/A", "id": "cat", "uri": "u", "uri_hash": "h" });
    made.row(&[b"\x02ibc/A\0cat"], token, "nft_tokens", row);
    made.skip(&[&[3], &lp(A), b"\0ibc/A\0cat"], [1]);
    made.row(
        &[b"\x04ibc/A\0cat"],
        A,
        "nft_owners",
        json!({ "class_id": "ibc/A", "id": "cat", "owner": a }),
    );
    made.row(&[b"\x05ibc/A"], be(1), "nft_supplies", json!({ "class_id": "ibc/A", "supply": 1 }));

    let epoch = new().bytes(1, "day").bytes(2, time()).bytes(3, new().number(1, 86_400));
    let epoch = epoch.number(4, 2).bytes(5, time()).number(6, 1).number(8, 9);
    let row = json!({
        "identifier": "day", "start_time": TIME_TEXT, "duration": 86_400, "current_epoch": 2,
        "current_epoch_start_time": TIME_TEXT, "epoch_counting_started": true,
        "current_epoch_start_height": 9,
    });
    made.store("epochs").row(&[b"\x01day"], epoch, "epochs_infos", row);

    let fund = new().bytes(1, a).bytes(2, QUARTER).bytes(3, time());
    let row = json!({ "recipient": a, "percentage": "0.25", "expiry": TIME_TEXT });
    made.store("protocolpool").row(&[&[3], A], fund, "protocolpool_continuous_funds", row);
    let row = json!({ "enabled_distribution_denoms": ["stake"], "distribution_frequency": 4 });
    made.row(&[&[8]], new().bytes(1, "stake").number(2, 4), "protocolpool_params", row);

    let row = json!({ "address": a, "level": "LEVEL_SOME_MSGS", "limit_type_urls": ["/a.Msg"] });
    made.store("circuit").row(
        &[&[1], A],
        new().number(1, 1).bytes(2, "/a.Msg"),
        "circuit_permissions",
        row,
    );
    made.row(
        &[b"\x02/a.Msg"],
        "",
        "circuit_disabled_messages",
        json!({ "msg_type_url": "/a.Msg" }),
    );
    made
}

#[test]
fn ibc_v2_keys_are_known_by_their_end() {
    ibc_v2().check();
}

#[test]
fn groups_with_their_proposals() {
    group().check();
}

#[test]
fn nft_epochs_protocolpool_and_circuit() {
    small_stores().check();
}

pub(super) fn interchain_accounts() -> Made {
    let mut made = Made::new(&[("interchainaccounts", 3)]);
    let with = |name: &str, value: serde_json::Value| json!({ "port_id": "p", "connection_id": "connection-1", name: value });
    for (store, [accounts, channels, ports]) in [
        ("icahost", ["icahost_accounts", "icahost_active_channels", "icahost_ports"]),
        (
            "icacontroller",
            ["icacontroller_accounts", "icacontroller_active_channels", "icacontroller_ports"],
        ),
    ] {
        made.store(store).row(
            &[b"owner/p/connection-1"],
            account(A),
            accounts,
            with("address", json!(account(A))),
        );
        made.row(
            &[b"activeChannel/p/connection-1"],
            "channel-2",
            channels,
            with("channel_id", json!("channel-2")),
        );
        made.row(&[b"port/p"], [1], ports, json!({ "port_id": "p", "_marker": 1 }));
    }
    made.row(
        &[b"isMiddlewareEnabled/p/connection-1"],
        [2],
        "icacontroller_middleware",
        with("flag", json!(2)),
    );
    made.row(
        &[b"params"],
        new().number(1, 1),
        "icacontroller_params",
        json!({ "_id": 1, "controller_enabled": true }),
    );
    let params = json!({ "_id": 1, "host_enabled": true, "allow_messages": ["*"] });
    made.store("icahost").row(
        &[b"params"],
        new().number(1, 1).bytes(2, "*"),
        "icahost_params",
        params,
    );
    made
}

#[test]
fn interchain_accounts_on_both_sides() {
    interchain_accounts().check();
}
