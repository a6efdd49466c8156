use cosmos_sdk_proto::cosmos::base::v1beta1::IntProto;
use cosmos_sdk_proto::cosmwasm::wasm::v1 as wasm;
use ibc_proto::ibc::applications::transfer::v1 as transfer;
use ibc_proto::ibc::core::{
    channel::v1 as channel, client::v1 as client, connection::v1 as connection,
};
use ibc_proto::ibc::lightclients::{localhost, solomachine, tendermint, wasm as wasm_client};
use rowcast_testkit::proto;
use serde_json::json;

use super::*;

pub(super) fn classic() -> Made {
    let latest_height = Some(client::Height { revision_number: 1, revision_height: 47 });
    let state = pack(tendermint::v1::ClientState {
        chain_id: "other-1".into(),
        latest_height,
        ..Default::default()
    });
    let root = pack(tendermint::v1::ConsensusState {
        timestamp: TIME,
        root: None,
        next_validators_hash: B.into(),
    });
    let mut made = Made::new(&[("ibc", 6), ("transfer", 5)]);
    made.store("upgrade").message(&[b"upgradedIBCState/9/upgradedClient"], state.clone());
    made.message(&[b"upgradedIBCState/9/upgradedConsState"], root.clone());

    for (id, state) in [
        ("07-tendermint-0", state),
        (
            "06-solomachine-1",
            pack(solomachine::v3::ClientState { sequence: 2, ..Default::default() }),
        ),
        (
            "08-wasm-2",
            pack(wasm_client::v1::ClientState {
                data: A.into(),
                checksum: B.into(),
                latest_height,
            }),
        ),
        ("09-localhost", pack(localhost::v2::ClientState { latest_height })),
    ] {
        made.store("ibc").message(&[b"clients/", id.as_bytes(), b"/clientState"], state);
    }
    let (own, at) = (b"clients/07-tendermint-0/", b"consensusStates/1-47");
    made.message(&[own, at], root).put(&[own, at, b"/processedTime"], be(5));
    made.put(&[own, at, b"/processedHeight"], "0-9");
    // 47 is `/`, and the other revision ends in what marks an IBC v2 receipt.
    for revision in [1, 2] {
        made.skip(&[own, b"iterateConsensusStates", &be(revision), &be(47)], at);
    }
    let paths = connection::ClientPaths { paths: vec!["connection-0".into()] };
    made.skip(&[own, b"connections"], paths.encode_to_vec());
    let end = connection::ConnectionEnd {
        state: 3,
        counterparty: Some(Default::default()),
        ..Default::default()
    };
    made.message(&[b"connections/connection-0"], end);

    let path = b"/ports/transfer/channels/channel-10";
    let end = channel::Channel {
        state: 5,
        counterparty: Some(Default::default()),
        upgrade_sequence: 2,
        ..Default::default()
    };
    let upgrade =
        |next_sequence_send| channel::Upgrade { next_sequence_send, ..Default::default() };
    made.message(&[b"channelEnds", path], end);
    made.message(&[b"channelUpgrades/upgrades", path], upgrade(1));
    made.message(&[b"channelUpgrades/counterpartyUpgrade", path], upgrade(2));
    made.message(
        &[b"channelUpgrades/upgradeError", path],
        channel::ErrorReceipt { sequence: 2, message: "no".into() },
    );
    for (name, value) in [("commitments", B), ("acks", &[7; 32]), ("receipts", &[1])] {
        made.put(&[name.as_bytes(), path, b"/sequences/12"], value);
    }
    let names = [
        "nextSequenceSend",
        "nextSequenceRecv",
        "nextSequenceAck",
        "recvStartSequence",
        "pruningSequenceStart",
    ];
    for (name, value) in names.into_iter().zip(1..) {
        made.put(&[name.as_bytes(), path], be(value));
    }
    made.put(&[b"nextClientSequence"], be(3)).put(&[b"nextConnectionSequence"], be(1));
    made.put(&[b"nextChannelSequence"], be(11));
    made.message(&[b"clientParams"], client::Params { allowed_clients: vec!["*".into()] });
    made.message(&[b"connectionParams"], connection::Params { max_expected_time_per_block: 9 });
    made.message(
        &[b"channelParams"],
        channel::Params { upgrade_timeout: Some(Default::default()) },
    );

    made.store("transfer").put(&[&[1]], "transfer");
    made.message(&[b"totalEscrowForDenom/ibc/AB"], IntProto { int: "5".into() });
    made.message(&[b"params"], transfer::Params { send_enabled: true, receive_enabled: false });
    made.store("capability").put(&[b"index"], be(2));
    let owner = proto::Message::new().bytes(1, "ibc").bytes(2, "ports/transfer");
    made.put(&[b"capability_index", &be(1)], proto::Message::new().bytes(1, owner));
    made
}

pub(super) fn wasm() -> Made {
    let access = || Some(wasm::AccessConfig { permission: 4, addresses: vec![account(A)] });
    let created = Some(wasm::AbsoluteTxPosition { block_height: 5, tx_index: 6 });
    let code =
        wasm::CodeInfo { code_hash: B.into(), creator: account(A), instantiate_config: access() };
    let contract = wasm::ContractInfo {
        code_id: 1,
        creator: account(A),
        created: created.clone(),
        ..Default::default()
    };
    let history = wasm::ContractCodeHistoryEntry {
        operation: 1,
        code_id: 1,
        updated: created,
        msg: br#"{"count":1}"#.into(),
    };
    let packet = channel::Packet {
        sequence: 12,
        destination_port: format!("wasm.{}", account(B)),
        destination_channel: "channel-3".into(),
        data: A.into(),
        ..Default::default()
    };

    let mut made = Made::new(&[("wasm", 4)]);
    made.store("wasm").message(&[&[0x01], &be(1)], code).message(&[&[0x02], B], contract.clone());
    made.put(&[b"\x04lastCodeId"], be(2)).put(&[b"\x04lastContractId"], be(3));
    made.message(&[&[0x05], B, &be(1)], history).put(&[&[0x07], &be(1)], [1]);
    made.skip(&[&[0x06], &be(1), &be(5), &be(6), B], "");
    made.put(&[&[0x08]], [&be(9)[..], &[0, 0, 0, 2]].concat());
    made.skip(&[&[0x09], &lp(A), &be(5), &be(6), B], "");
    made.message(
        &[&[0x10]],
        wasm::Params { code_upload_access: access(), instantiate_default_permission: 3 },
    );
    let port = packet.destination_port.clone();
    made.message(&[&[0x11], port.as_bytes(), b"\0\0\0\x09channel-3", &be(12)], packet);

    // wasmd v0.61.0 has this in field 7, where others have an Any.
    let swapped = proto::Message(contract.encode_to_vec()).bytes(7, "wasm2abc");
    let row = json!({
        "address": account(V), "code_id": 1, "creator": account(A),
        "created": { "block_height": 5, "tx_index": 6 }, "ibc2_port_id": "wasm2abc",
    });
    made.row(&[&[0x02], V], swapped, "wasm_contracts", row);
    made
}

#[test]
fn clients_channels_and_packets() {
    classic().check();
}

#[test]
fn codes_and_contracts() {
    wasm().check();
}
