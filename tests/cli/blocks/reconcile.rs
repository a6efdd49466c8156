//! `rowcast verify` checks that a balance plus its changes is the later balance.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::Command;

use rowcast_testkit::blocks::{Block, Blocks, Event};
use rowcast_testkit::chain::{Chain, PREFIX, balance_entry, bech32};
use rowcast_testkit::ledger::{CHAIN_ID, Form, Ledger, State};
use rowcast_testkit::proto::Message;
use rowcast_testkit::{TestDb, shared, unpack, write_records};
use serde_json::{Value, json};

use super::home;
use crate::follow::Node;
use crate::harness::{Outcome, files, index, rowcast, rows, write};

const ALICE: u16 = 1;
const BOB: u16 = 2;
const CAROL: u16 = 3;

fn bytes(holder: u16) -> Vec<u8> {
    holder.to_be_bytes().repeat(10)
}

fn address(holder: u16) -> String {
    bech32(PREFIX, &bytes(holder))
}

/// A block in the making: the state after it, and its events.
struct Draft<'a> {
    state: &'a mut State,
    events: Vec<Event>,
}

impl Draft<'_> {
    /// Writes a balance, without an event.
    fn set(&mut self, holder: u16, denom: &str, value: impl AsRef<[u8]>) -> &mut Self {
        self.state.set("bank", &[&balance_entry(&bytes(holder), denom, 0).0], value);
        self
    }

    fn received(&mut self, address: &str, coins: &str) -> &mut Self {
        self.events.push(Event::new("coin_received", &[("receiver", address), ("amount", coins)]));
        self
    }
}

/// A chain in which Alice pays Bob one `ucoin` in each block, and `edit` does the rest.
fn chain(last: u64, edit: impl Fn(u64, &mut Draft<'_>)) -> (Node, Blocks) {
    let draft = |height: u64, state: &mut State| {
        let events = Event::payment(&address(ALICE), &address(BOB), "1ucoin");
        let mut draft = Draft { state, events };
        draft.set(ALICE, "ucoin", (1000 - height).to_string()).set(
            BOB,
            "ucoin",
            height.to_string(),
        );
        edit(height, &mut draft);
        draft.events
    };
    let mut first = State::of(Chain { holders: 5, accounts: 5 }.stores());
    let mut events = vec![draft(1, &mut first)];
    let mut ledger = Ledger::new(first);
    for height in 2..=last {
        ledger.push(|state| events.push(draft(height, state)));
    }
    let mut blocks = Blocks::new(CHAIN_ID);
    for (height, events) in (1..).zip(events) {
        let app_hash = hex::decode(ledger.app_hash(height)).unwrap().try_into().unwrap();
        blocks.push(Block { events, app_hash, ..Block::default() });
    }
    (Node::new(ledger), blocks)
}

/// Carol gets 7 `ugift` in this block, and no event says so.
fn gift_at(block: u64) -> impl Fn(u64, &mut Draft<'_>) {
    move |height, draft| {
        if height == block {
            draft.set(CAROL, "ugift", "7");
        }
    }
}

fn gift_between(opening: u64, closing: u64) -> [String; 1] {
    [format!("{} ugift {opening} {closing}: 0 0 7 7", address(CAROL))]
}

/// A data folder that has only these blocks.
fn block_store(node: &Node, blocks: &Blocks, heights: RangeInclusive<u64>) -> PathBuf {
    blocks.write(&node.path("blocks"), heights);
    node.path("blocks")
}

/// A database of each kind, with the transactions of `source`.
fn indexed(source: &Path) -> Vec<TestDb> {
    let all = TestDb::each();
    all.iter().for_each(|db| _ = index(db, source, &["--transactions"]).succeeds());
    all
}

fn verify(db: &TestDb, sources: &[&Path]) -> Command {
    let mut command = rowcast(&["verify", "--db", &db.address]);
    command.args(sources);
    command
}

struct Verdict {
    report: Value,
    stderr: String,
}

impl Verdict {
    #[track_caller]
    fn of(command: &mut Command, code: i32) -> Verdict {
        let output = command.args(["--format", "json"]).output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(code), "{stderr}");
        let report = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{stderr}"));
        Verdict { report, stderr }
    }

    fn ledger(&self, member: &str) -> &Value {
        &self.report["ledger"][member]
    }

    /// The heights that were reconciled, and the others by their reasons.
    fn heights(&self) -> Value {
        let unchecked = self.ledger("unchecked").as_array().unwrap().iter();
        let unchecked = unchecked.map(|it| (it["reason"].as_str().unwrap(), it["heights"].clone()));
        unchecked.chain([("reconciled", self.ledger("reconciled").clone())]).collect()
    }

    /// Each as `address denom from to: opening changes closing unexplained`.
    fn mismatches(&self) -> Vec<String> {
        let all = self.ledger("mismatches").as_array().unwrap();
        assert_eq!(self.ledger("mismatch_count"), all.len());
        let line = |it: &Value| {
            let text = |member: &str| it[member].as_str().unwrap();
            let amounts = ["opening", "changes", "closing", "unexplained"].map(text).join(" ");
            let (from, to) = (&it["opening_height"], &it["closing_height"]);
            format!("{} {} {from} {to}: {amounts}", text("address"), text("denom"))
        };
        all.iter().map(line).collect()
    }
}

fn text_of(command: &mut Command) -> String {
    String::from_utf8(command.output().unwrap().stdout).unwrap()
}

#[test]
fn the_events_of_real_nodes_explain_every_balance() {
    for name in ["cosmos/gaia-045", "cosmos/nucleus-046", "cosmos/gaia-047", "cosmos-evm/imua-047"]
    {
        let Some(set) = shared(name) else { return };
        let [state, blocks] =
            ["application.db.tar.gz", "blocks.tar.gz"].map(|it| unpack(&set.join(it)));
        let figures = std::fs::read(set.join("blocks.json")).unwrap();
        let last = &serde_json::from_slice::<Value>(&figures).unwrap()["last_height"];
        for db in indexed(blocks.path()) {
            let found = Verdict::of(&mut verify(&db, &[state.path()]), 0);
            assert_eq!(found.heights(), json!({"genesis": [[1, 1]], "reconciled": [[2, last]]}));
            assert_eq!(found.ledger("adds_up"), true, "{name}");
            let changes = rows(&db, "select count(*) from balance_changes where height > 1");
            assert_eq!([found.ledger("changes").to_string()], *changes);

            let height: u64 =
                rows(&db, "select max(height) from balance_changes where height < 600")[0]
                    .parse()
                    .unwrap();
            db.execute(&format!("update balance_changes set denom = 'other' where height = {height} and change_index = 0"));
            let found = Verdict::of(&mut verify(&db, &[state.path()]), 1).mismatches();
            let span = format!(" {} {height}: ", height - 1);
            assert!(found.len() == 2 && found.iter().all(|it| it.contains(&span)), "{found:?}");
        }
    }
}

#[test]
fn a_ledger_that_adds_up_passes_and_nothing_is_written() {
    let node = Node::generated(20);
    let home = home(&node, &Blocks::of(&node.ledger), 1..=20, 1..=20);
    let before = files(&home);
    for db in indexed(&home) {
        let contents = db.contents();
        let found = Verdict::of(&mut verify(&db, &[&home]), 0);
        assert_eq!((&found.report["equal"], found.ledger("adds_up")), (&json!(true), &json!(true)));
        assert_eq!(found.heights(), json!({"genesis": [[1, 1]], "reconciled": [[2, 20]]}));
        let text = verify(&db, &[&home]).succeeds();
        assert!(
            text.contains("at heights 2 to 20: they explain every balance\nUnchecked 1: "),
            "{text}"
        );
        assert!(db.contents() == contents);
    }
    assert!(files(&home) == before);

    let db = TestDb::sqlite();
    index(&db, &home, &[]).succeeds();
    assert_eq!(Verdict::of(&mut verify(&db, &[&home]), 0).report["ledger"], Value::Null);
}

#[test]
fn each_block_that_does_not_add_up_is_found_with_its_amounts() {
    let (node, blocks) = chain(24, |height, draft| match height {
        1 => {
            _ = draft.set(CAROL, "ugift", "50").set(CAROL, "ustill", "9").set(
                CAROL,
                "unonesuch",
                "4",
            )
        }
        2 => _ = draft.set(CAROL, "ugift", "55"),
        7 => _ = draft.set(CAROL, "ugift", "65").received(&address(CAROL), "10ugift"),
        11 => _ = draft.received(&address(CAROL), "2unone,3ustill").received("nobody", "1ucoin"),
        12 => _ = draft.set(CAROL, "ugift", "60").received(&address(CAROL), "1ugift"),
        24 => _ = draft.state.delete("bank", &[&balance_entry(&bytes(CAROL), "ugift", 0).0]),
        _ => {}
    });
    let (home, carol) = (home(&node, &blocks, 1..=24, 1..=24), address(CAROL));
    let expected = [
        format!("{carol} ugift 1 2: 50 0 55 5"),
        "nobody ucoin 10 11: 0 1 0 -1".to_owned(),
        format!("{carol} unone 10 11: 0 2 0 -2"),
        format!("{carol} ustill 10 11: 9 3 9 -3"),
        format!("{carol} ugift 11 12: 65 1 60 -6"),
        format!("{carol} ugift 23 24: 60 0 0 -60"),
    ];
    for db in indexed(&home) {
        let found = Verdict::of(&mut verify(&db, &[&home]), 1);
        assert_eq!(found.mismatches(), expected);
        assert_eq!(
            (&found.report["equal"], found.ledger("adds_up")),
            (&json!(true), &json!(false))
        );
        assert!(
            found.stderr.contains("without the right events") && !found.stderr.contains("differ")
        );
        let text = text_of(&mut verify(&db, &[&home]));
        let line = "ugift, in block 12\n    65 at height 11, changes of 1, 60 at height 12: -6 unexplained";
        assert!(text.contains(line) && text.contains("do NOT add up, with 6 mismatches"), "{text}");

        let later = Verdict::of(verify(&db, &[&home]).args(["--from", "12"]), 1);
        assert_eq!(later.heights(), json!({"left_out": [[1, 11]], "reconciled": [[12, 24]]}));
        assert_eq!(later.mismatches(), expected[4..]);
        let rows_only = Verdict::of(verify(&db, &[&home]).arg("--no-ledger"), 0);
        assert_eq!(rows_only.report["ledger"], Value::Null);
    }

    // The history gives the same, after the node has pruned.
    let histories = TestDb::each();
    histories
        .iter()
        .for_each(|db| _ = index(db, &home, &["--history", "bank_balances"]).succeeds());
    node.database(20..=24);
    for db in histories {
        let found = Verdict::of(&mut verify(&db, &[&home]), 1);
        assert_eq!(found.mismatches(), expected);
        assert_eq!(found.heights(), json!({"genesis": [[1, 1]], "reconciled": [[2, 24]]}));
        assert_eq!(found.ledger("by_history"), &json!([[2, 20]]));

        // Tables that differ from the node vouch for nothing. A plain SQLite client cannot change this one.
        if db.file().is_some() {
            continue;
        }
        db.execute("delete from bank_balances where denom = 'ustill'");
        let found = Verdict::of(&mut verify(&db, &[&home]), 1);
        assert_eq!(
            (found.ledger("reconciled"), found.ledger("by_history")),
            (&json!([[21, 24]]), &json!([]))
        );
    }
}

#[test]
fn amounts_of_256_bits_are_exact_across_an_upgrade_of_their_format() {
    let huge = |last: &str| format!("1{}{last}", "0".repeat(75));
    let coin = |amount: &str| Message::new().bytes(1, "wei").bytes(2, amount).0;
    let (node, blocks) = chain(8, |height, draft| match height {
        1 => {
            _ = draft
                .set(CAROL, "wei", coin("3"))
                .set(BOB, "wei", coin("8"))
                .state
                .version("bank", 2)
        }
        3 => {
            _ = draft
                .set(CAROL, "wei", coin(&huge("4")))
                .received(&address(CAROL), &format!("{}wei", huge("1")))
        }
        5 => _ = draft.set(CAROL, "wei", huge("4")).set(BOB, "wei", "8").state.version("bank", 4),
        7 => _ = draft.set(CAROL, "wei", huge("5")),
        _ => {}
    });
    let home = home(&node, &blocks, 1..=8, 1..=8);
    for db in indexed(&home) {
        let expected = format!("{} wei 6 7: {} 0 {} 1", address(CAROL), huge("4"), huge("5"));
        assert_eq!(Verdict::of(&mut verify(&db, &[&home]), 1).mismatches(), [expected]);
    }
}

#[test]
fn an_upgrade_that_writes_many_balances_has_all_listed_in_one_order() {
    let holders = 10..2510;
    let (node, blocks) = chain(4, |height, draft| {
        holders
            .clone()
            .filter(|_| height == 4)
            .for_each(|holder| _ = draft.set(holder, "Uair", "1"));
        if height == 4 {
            draft.set(CAROL, "Z", "1").set(CAROL, "a/b", "1").set(CAROL, "a-c", "1");
        }
    });
    let balances =
        holders.map(|holder| (holder, "Uair")).chain(["Z", "a/b", "a-c"].map(|it| (CAROL, it)));
    let mut expected: Vec<_> =
        balances.map(|(who, denom)| format!("{} {denom} 3 4: 0 0 1 1", address(who))).collect();
    expected.sort();
    let state = node.database(1..=4);
    for db in indexed(&block_store(&node, &blocks, 1..=4)) {
        assert_eq!(Verdict::of(&mut verify(&db, &[&state]), 1).mismatches(), expected);
        assert!(text_of(&mut verify(&db, &[&state])).contains("... and 2,403 more; --format json"));
    }
}

#[test]
fn a_pruned_node_reconciles_what_it_and_other_sources_have() {
    let (node, blocks) = chain(20, gift_at(8));
    let home = home(&node, &blocks, 1..=20, 15..=20);
    node.ledger.write_database(&node.path("backup/application.db"), 6..=9);
    for db in indexed(&home) {
        let found = Verdict::of(&mut verify(&db, &[&home]), 0);
        let expected = json!({"genesis": [[1, 1]], "no_opening_balances": [[2, 15]], "reconciled": [[16, 20]]});
        assert_eq!(found.heights(), expected);

        let (early, late) = (node.snapshot(3), node.snapshot(10));
        let found = Verdict::of(&mut verify(&db, &[&home, &late, &early]), 1);
        assert_eq!(
            (found.ledger("reconciled"), found.mismatches()),
            (&json!([[4, 20]]), gift_between(3, 10).into())
        );
        let found = Verdict::of(&mut verify(&db, &[&home, &early, &node.path("backup")]), 1);
        assert_eq!(
            (found.ledger("reconciled"), found.mismatches()),
            (&json!([[4, 20]]), gift_between(7, 8).into())
        );
        let found = Verdict::of(&mut verify(&db, &[&node.snapshot(20), &late]), 0);
        assert_eq!(found.ledger("reconciled"), &json!([[11, 20]]));
        verify(&db, &[&home, &node.path("misspelt")]).fails(&["misspelt"]);
    }
}

#[test]
fn the_snapshots_of_a_home_are_used_and_an_unfinished_one_is_passed_over() {
    let (node, blocks) = chain(12, gift_at(6));
    let home = home(&node, &blocks, 1..=12, 12..=12);
    let all = indexed(&home);
    for db in &all {
        let found = Verdict::of(&mut verify(db, &[&home]), 0);
        assert_eq!(
            (found.ledger("adds_up"), found.ledger("reconciled")),
            (&Value::Null, &json!([]))
        );
        assert!(found.stderr.contains("no height of the ledger was reconciled"));
        let text = verify(db, &[&home]).succeeds();
        assert!(
            text.contains("Ledger    NOT reconciled at any height") && !text.contains("explain"),
            "{text}"
        );
    }
    let snapshots = home.join("data/snapshots");
    [4, 8].into_iter().for_each(|height| node.ledger.write_snapshot(&snapshots, height));
    let chunk = snapshots.join("8/3/0");
    let whole = std::fs::read(&chunk).unwrap();
    write(&chunk, &whole[..whole.len() - 20]);
    for db in &all {
        let found = Verdict::of(&mut verify(db, &[&home]), 1);
        assert_eq!(
            (found.ledger("reconciled"), found.mismatches()),
            (&json!([[5, 12]]), gift_between(4, 12).into())
        );
        assert!(found.stderr.contains("snapshots/8 are not used"), "{}", found.stderr);
    }
}

/// Deletes a node from deep in the `bank` tree of `height`, as pruning does before it deletes the root.
fn prune_partly(home: &Path, height: u64) {
    let folder = home.join("data/application.db");
    let node = [&b"s/k:bank/s"[..], &height.to_be_bytes(), &6_u32.to_be_bytes()].concat();
    let mut db = rowcast_kv::open(&folder).unwrap();
    let records = db.scan(&[]).unwrap().map(Result::unwrap).filter(|(key, _)| *key != node);
    write_records(&folder, records.collect());
}

#[test]
fn no_mismatch_is_lost_to_a_node_that_is_pruning() {
    let (node, blocks) = chain(12, gift_at(9));
    for db in indexed(&block_store(&node, &blocks, 1..=12)) {
        let home = node.database(1..=12);
        prune_partly(&home, 1);
        let found = Verdict::of(&mut verify(&db, &[&home]), 1);
        assert_eq!(
            (found.ledger("reconciled"), found.mismatches()),
            (&json!([[3, 12]]), gift_between(8, 9).into())
        );
        assert!(found.stderr.contains("going on from 2"), "{}", found.stderr);

        prune_partly(&home, 8);
        let found = Verdict::of(&mut verify(&db, &[&home]), 1);
        assert_eq!(found.mismatches(), gift_between(2, 12));
        assert!(found.stderr.contains("not narrowed down"), "{}", found.stderr);
    }
}

#[test]
fn each_stretch_between_holes_is_reconciled_by_itself() {
    let (node, blocks) = chain(20, |height, draft| {
        if [6, 15].contains(&height) {
            draft.set(CAROL, "ugift", height.to_string());
        }
    });
    let lacking = ["abciResponsesKey:6", "abciResponsesKey:7", "abciResponsesKey:12"];
    blocks.write_edited(&node.path("blocks"), 3..=20, |key, _| !lacking.contains(&key));
    let state = node.database(1..=18);
    for db in indexed(&node.path("blocks")) {
        let found = Verdict::of(&mut verify(&db, &[&state]), 1);
        assert_eq!(
            found.heights(),
            json!({
                "reconciled": [[3, 5], [8, 11], [13, 18]],
                "no_ledger": [[6, 7], [12, 12]],
                "no_closing_balances": [[19, 20]],
            })
        );
        assert_eq!(found.mismatches(), [format!("{} ugift 14 15: 6 0 15 9", address(CAROL))]);
    }
}

#[test]
fn rows_that_were_deleted_or_altered_show() {
    let (node, blocks) = chain(12, |height, draft| {
        if height == 9 {
            draft.events.extend(Event::payment(&address(BOB), &address(BOB), "4ucoin"));
        }
    });
    let home = home(&node, &blocks, 1..=12, 1..=12);
    for db in indexed(&home) {
        // These two cancel out, so only their count shows them.
        db.execute("delete from balance_changes where height = 9 and change_index >= 2");
        let found = Verdict::of(&mut verify(&db, &[&home]), 1);
        assert_eq!((found.ledger("damaged"), found.mismatches().len()), (&json!([[9, 9]]), 0));

        db.execute(
            "delete from balance_changes where height = 3 and change_index = 0;
             update balance_changes set amount = '2' where height = 5 and change_index = 1;
             delete from balance_changes where height = 7; delete from blocks where height = 7",
        );
        let found = Verdict::of(&mut verify(&db, &[&home]), 1);
        assert_eq!(found.ledger("damaged"), &json!([[3, 3], [7, 7], [9, 9]]));
        assert_eq!(found.ledger("reconciled"), &json!([[2, 6], [8, 12]]));
        assert_eq!(
            found.mismatches(),
            [
                format!("{} ucoin 2 3: 998 0 997 -1", address(ALICE)),
                format!("{} ucoin 4 5: 4 2 5 -1", address(BOB)),
            ]
        );

        // What was pruned on purpose is not damage.
        rowcast(&["prune", "--db", &db.address, "--before", "10"]).succeeds();
        assert_eq!(
            Verdict::of(&mut verify(&db, &[&home]), 0).heights(),
            json!({"reconciled": [[10, 12]]})
        );
        let cascade = if db.schema().is_some() { "cascade" } else { "" };
        db.execute(&format!("drop table balance_changes {cascade}"));
        assert_eq!(
            Verdict::of(&mut verify(&db, &[&home]), 1).ledger("damaged"),
            &json!([[10, 12]])
        );
    }
}

#[test]
fn blocks_without_a_state_pass_only_against_their_own_chain() {
    let ((node, blocks), (other, _)) = (chain(10, |_, _| {}), chain(10, gift_at(2)));
    for db in indexed(&block_store(&node, &blocks, 3..=10)) {
        let state = node.database(1..=10);
        let found = Verdict::of(&mut verify(&db, &[&state]), 0);
        assert_eq!((&found.report["equal"], &found.report["height"]), (&Value::Null, &json!(10)));
        assert_eq!(found.heights(), json!({"reconciled": [[3, 10]]}));
        verify(&db, &[&state]).args(["--app-hash", &node.ledger.app_hash(10)]).succeeds();
        verify(&db, &[&state])
            .args(["--app-hash", &node.ledger.app_hash(9)])
            .fails(&["not the trusted"]);
        verify(&db, &[&state]).arg("--no-ledger").fails(&["nothing to verify"]);

        // With one height, nothing at all is checked.
        let found = Verdict::of(&mut verify(&db, &[&node.database(10..=10)]), 1);
        assert_eq!(found.ledger("adds_up"), &Value::Null);
        // No block of the database vouches for the first of these.
        let found = Verdict::of(
            &mut verify(&db, &[&node.snapshot(2), &node.snapshot(5), &node.snapshot(9)]),
            0,
        );
        let expected = json!({"no_opening_balances": [[3, 5]], "reconciled": [[6, 9]], "no_closing_balances": [[10, 10]]});
        assert_eq!(found.heights(), expected);

        verify(&db, &[&other.database(1..=10)]).fails(&["different chains"]);
        verify(&db, &[&state, &other.snapshot(4)]).fails(&["has app hash"]);
    }
}

#[test]
fn balances_that_cannot_be_decoded_are_never_said_to_add_up() {
    let early_key = [&b"balances"[..], &bytes(CAROL), b"ugift"].concat();
    let (node, blocks) = chain(12, |height, draft| match height {
        // The version map comes with the upgrade that changes the keys.
        1 => _ = draft.state.delete("upgrade", &[b"\x02bank"]).set("bank", &[&early_key], "1"),
        2..=3 => _ = draft.state.set("bank", &[&early_key], height.to_string()),
        4 => {
            draft.set(CAROL, "ugift", "3").state.delete("bank", &[&early_key]).version("bank", 4);
        }
        10 => _ = draft.state.version("bank", 99),
        _ => {}
    });
    let db = &indexed(&block_store(&node, &blocks, 1..=12))[0];
    assert_eq!(
        Verdict::of(&mut verify(db, &[&node.database(1..=12)]), 0).heights(),
        json!({
            "genesis": [[1, 1]],
            "no_opening_balances": [[2, 4]],
            "reconciled": [[5, 9]],
            "no_closing_balances": [[10, 12]],
        })
    );

    let (node, blocks) =
        chain(4, |height, draft| _ = draft.set(CAROL, "ugift", format!("many{height}")));
    let db = &indexed(&block_store(&node, &blocks, 1..=4))[0];
    let found = Verdict::of(&mut verify(db, &[&node.database(1..=4)]), 1);
    assert_eq!(found.ledger("adds_up"), &Value::Null);
    assert!(found.stderr.contains("not in a form that the SDK writes"), "{}", found.stderr);
}

#[test]
fn the_history_of_a_stream_does_not_stand_in_for_a_node() {
    let node = Node::generated(6);
    let db = TestDb::sqlite();
    index(&db, &node.stream(Form::Sized(1), 1..=6), &["--history"]).succeeds();
    let found = Verdict::of(&mut verify(&db, &[&node.snapshot(6)]), 0);
    assert_eq!((found.ledger("adds_up"), found.ledger("reconciled")), (&Value::Null, &json!([])));
}
