//! The ledger of real nodes.

use std::fs;

use rowcast_testkit::{TestDb, shared, unpack};

use crate::harness::{Outcome, index, rows};

fn indexed(set: &str, db: TestDb) -> Option<TestDb> {
    let set = shared(set)?;
    let (data, blocks) =
        (unpack(&set.join("application.db.tar.gz")), unpack(&set.join("blocks.tar.gz")));
    for name in ["blockstore.db", "state.db"] {
        fs::rename(blocks.path().join(name), data.path().join(name)).unwrap();
    }
    index(&db, data.path(), &["--transactions"]).succeeds();
    let none = |sql: &str| assert_eq!(rows(&db, sql), [""; 0], "{sql}");
    none("select height from blocks where tx_count is not null and balance_change_count is null");
    // Each payment is a change for both its parties, and a transaction names whose balance it changes.
    none(
        "select height, sender, denom, -amount from transfers
         union select height, recipient, denom, amount from transfers
         except select height, address, denom, amount from balance_changes",
    );
    none(
        "select address, height, tx_index from balance_changes where tx_index is not null
         except select address, height, tx_index from transaction_addresses",
    );
    none(
        "select height, tx_index from transactions
         except select height, tx_index from transaction_addresses",
    );
    Some(db)
}

#[test]
fn both_ends_of_a_channel_agree_with_their_messages() {
    for (set, db) in [("gaia-047", TestDb::postgres()), ("nucleus-046", Some(TestDb::sqlite()))] {
        let Some(db) = db.and_then(|db| indexed(&format!("cosmos/{set}"), db)) else { continue };
        let successful = "messages join transactions using (height, tx_index) where code = 0";
        let same = |of_packets: &str, of_messages: &str, kind: &str| {
            let expected =
                format!("select {of_messages} from {successful} and type like '%.{kind}'");
            let found = rows(&db, &format!("select {of_packets}"));
            assert_eq!(found, rows(&db, &expected), "{set}");
            found.len()
        };
        let sent = same(
            "sent_height, sender, receiver, amount from ibc_packets where sent_height is not null",
            "height, message ->> 'sender', message ->> 'receiver', message -> 'token' ->> 'amount'",
            "MsgTransfer",
        );
        let sequence = "height, message -> 'packet' ->> 'sequence'";
        let relayed = [
            ("received_height", "received", "MsgRecvPacket"),
            ("timed_out_height", "timed_out", "MsgTimeout"),
            ("acknowledged_height", "acknowledged", "MsgAcknowledgement"),
        ]
        .map(|(height, status, kind)| {
            let packets = format!("{height}, sequence from ibc_packets where status = '{status}'");
            same(&packets, sequence, kind)
        });
        assert!(sent > 0 && relayed.iter().sum::<usize>() > 0, "{set}");
    }
}

#[test]
fn an_ethereum_transaction_names_its_sender() {
    let Some(db) = indexed("cosmos-evm/imua-047", TestDb::sqlite()) else { return };
    let senders = "select count(*), count(a.address) from events e
        left join transaction_addresses a on a.height = e.height and a.tx_index = e.tx_index
            and lower(e.attributes) like '%\"0x' || bech32_hex(a.address) || '\"%'
        where e.type = 'message' and e.attributes like '%\"txType\"%'";
    let [counts] = &rows(&db, senders)[..] else { panic!() };
    let (all, named) = counts.split_once('|').unwrap();
    assert!(all == named && all != "0", "{counts}");
}
