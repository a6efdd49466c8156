//! The block tables as Parquet, whole and in parts by height.

use std::fs::File;
use std::path::{Path, PathBuf};

use parquet::file::reader::SerializedFileReader;
use parquet::record::Field;
use rowcast_cosmos::BLOCK_TABLES;
use rowcast_table::Value as Cell;
use rowcast_testkit::blocks::{Blocks, Event};
use rowcast_testkit::chain::{PREFIX, bech32};
use rowcast_testkit::ledger::Form;
use rowcast_testkit::{TestDb, shared, unpack};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::home;
use super::rpc::server::RpcNode;
use crate::export::export;
use crate::follow::Node;
use crate::harness::{Dump, Outcome, assert_same, files, index, reader, rowcast, write};

struct Export {
    folder: TempDir,
    manifest: Value,
}

impl Export {
    fn new(source: &Path, parts: u32, flags: &[&str]) -> Export {
        let folder = TempDir::new().unwrap();
        for part in 0..parts {
            let part = format!("{part}/{parts}");
            export(source, folder.path(), flags).args(["--part", &part]).succeeds();
        }
        Export { manifest: export(source, folder.path(), &["--finish"]).json(), folder }
    }

    /// Each row of the table `name`, with the exact number where a column has overflowed.
    fn rows_of(&self, name: &str) -> Vec<String> {
        let table = &self.manifest["tables"][name];
        let columns = table["columns"].as_array().unwrap();
        let overflow =
            |column: &Value| columns.iter().position(|it| it["name"] == column["overflow"]);
        let own = columns.len() - columns.iter().filter_map(overflow).count();
        let mut rows = Vec::new();
        for file in table["files"].as_array().unwrap() {
            let file = File::open(self.folder.path().join(file["path"].as_str().unwrap())).unwrap();
            for row in SerializedFileReader::new(file).unwrap() {
                let fields = row.unwrap().into_columns();
                let cell = |position: usize| {
                    let exact = overflow(&columns[position]).map(|exact| &fields[exact].1);
                    field_text(
                        exact.filter(|it| **it != Field::Null).unwrap_or(&fields[position].1),
                    )
                };
                rows.push(Vec::from_iter((0..own).map(cell)).join("|"));
            }
        }
        rows.sort();
        rows
    }

    fn rows(&self, is_wanted: impl Fn(&str) -> bool) -> Dump {
        let names = self.manifest["tables"].as_object().unwrap().keys();
        names.filter(|name| is_wanted(name)).map(|it| (it.clone(), self.rows_of(it))).collect()
    }

    fn block_rows(&self) -> Dump {
        self.rows(|name| BLOCK_TABLES.contains(&name))
    }
}

fn field_text(field: &Field) -> String {
    match field {
        Field::Str(text) => text.clone(),
        Field::Bytes(bytes) => hex::encode(bytes.data()),
        Field::TimestampMicros(micros) => micros.to_string(),
        Field::Decimal(number) => {
            let (first, rest) = number.data().split_first().unwrap();
            let digit = |sum: i128, byte: &u8| sum << 8 | i128::from(*byte);
            rest.iter().fold(first.cast_signed().into(), digit).to_string()
        }
        other => other.to_string(),
    }
}

fn cell_text(cell: &Cell) -> String {
    match cell {
        Cell::Null => "null".to_owned(),
        Cell::Bool(flag) => flag.to_string(),
        Cell::Int(number) => number.to_string(),
        Cell::Uint(number) => number.to_string(),
        Cell::Decimal(number) => number.as_str().to_owned(),
        Cell::Text(text) => text.as_str().to_owned(),
        Cell::Json(json) => json.as_str().to_owned(),
        Cell::Bytes(bytes) => hex::encode(bytes),
        Cell::Time(time) => {
            let (seconds, nanos) = time.to_unix();
            (seconds * 1_000_000 + i64::from(nanos / 1000)).to_string()
        }
        other => panic!("no block table has {other:?}"),
    }
}

/// Checks that an export in each number of `parts` has the block tables of an index, and that all
/// have the same state. Returns the last.
#[track_caller]
fn check(source: &Path, parts: &[u32], flags: &[&str]) -> Export {
    let db = TestDb::sqlite();
    let report = index(&db, source, flags).json();
    let (mut reader, mut expected) = (reader(&db).unwrap(), Dump::new());
    for table in reader.tables().unwrap().iter().filter(|it| BLOCK_TABLES.contains(&it.name())) {
        let rows = expected.entry(table.name().to_owned()).or_default();
        let add = |row: Vec<Cell>| {
            rows.push(Vec::from_iter(row.iter().map(cell_text)).join("|"));
            Ok::<_, rowcast_sql::Error>(())
        };
        reader.scan(table, add).unwrap();
        rows.sort();
    }
    let unread = reader.unread().unwrap();

    let mut exports = Vec::from_iter(parts.iter().map(|parts| Export::new(source, *parts, flags)));
    for export in &exports {
        assert_same(&export.block_rows(), &expected);
        assert_same(&export.rows(|_| true), &exports[0].rows(|_| true));
        for member in ["chain_id", "heights", "ledger", "without_results", "without_coin_events"] {
            assert_eq!(export.manifest["blocks"][member], report["blocks"][member], "{member}");
        }
        for table in BLOCK_TABLES {
            assert_eq!(export.manifest["unread"][table], json!(unread.get(*table)), "{table}");
        }
    }
    exports.pop().unwrap()
}

fn block_store(node: &Node, blocks: &Blocks, name: &str, first: u64) -> PathBuf {
    blocks.write(&node.path(name), first..=blocks.height());
    node.path(name)
}

#[test]
fn a_state_is_split_by_entries_and_its_blocks_by_height() {
    let node = Node::generated(8);
    let home = home(&node, &Blocks::of(&node.ledger), 2..=8, 6..=8);
    let all = check(&home, &[1, 3], &["--transactions"]);
    assert_eq!(all.manifest["blocks"]["ledger"], json!([[2, 8]]));
    assert!(!all.rows_of("balance_changes").is_empty() && !all.rows_of("bank_balances").is_empty());

    let flags = ["--transactions", "--from", "5", "--height", "7", "--only", "bank"];
    let Export { manifest, .. } = check(&home, &[4], &flags);
    assert_eq!([&manifest["content"], &manifest["height"]], [&json!("state"), &json!(7)]);
    assert_eq!(manifest["blocks"]["heights"], json!([[5, 7]]));
}

#[test]
fn a_history_has_the_transactions_of_its_heights_unless_told_otherwise() {
    let node = Node::generated(9);
    let home = home(&node, &Blocks::of(&node.ledger), 1..=9, 7..=9);
    let heights = |export: Export| export.manifest["blocks"]["heights"].clone();
    assert_eq!(heights(check(&home, &[1, 4], &["--history", "--only", "bank"])), json!([[7, 9]]));
    // Some of these parts have earlier blocks and no height of the history.
    let flags = ["--history", "--transactions", "--only", "bank"];
    assert_eq!(heights(check(&home, &[1, 5], &flags)), json!([[1, 9]]));

    let changes = Export::new(&home, 1, &["--from", "8", "--only", "bank"]);
    assert_eq!(changes.manifest["tables"]["bank_balances_changes"]["first_height"], 8);
    assert_eq!(heights(changes), json!([[8, 9]]));
    for flags in [&["--history", "--no-transactions", "--only", "bank"][..], &["--only", "bank"]] {
        let Export { manifest, .. } = Export::new(&home, 1, flags);
        assert!(manifest["blocks"].is_null() && manifest["tables"]["transactions"].is_null());
    }
}

#[test]
fn a_history_that_is_older_than_the_block_store_says_what_it_lacks() {
    let node = Node::generated(6);
    let home = home(&node, &Blocks::of(&node.ledger), 5..=6, 1..=6);
    let export = check(&home, &[3], &["--history", "--only", "bank"]);
    assert_eq!(export.manifest["blocks"]["heights"], json!([[5, 6]]));
    assert_eq!(export.rows_of("blocks").len(), 6);
    assert!(export.manifest["warnings"].to_string().contains("blocks 1 to 4 are left out"));
}

#[test]
fn a_snapshot_and_a_stream_have_blocks_up_to_their_height() {
    let node = Node::generated(6);
    Blocks::of(&node.ledger).write(&node.path("home/data"), 1..=6);
    let snapshots = node.path("home/data/snapshots");
    node.ledger.write_snapshot(&snapshots, 4);
    let fixed = check(&snapshots, &[2], &["--transactions", "--height", "4", "--only", "bank"]);
    let open = Export::new(&snapshots, 1, &["--transactions", "--only", "bank"]);
    assert_same(&open.rows(|_| true), &fixed.rows(|_| true));

    let streamed = check(&node.stream(Form::Sized(1), 1..=3), &[1], &["--history"]);
    assert_eq!(streamed.manifest["blocks"]["heights"], json!([[1, 3]]));
}

#[test]
fn a_block_store_alone_gives_only_the_block_tables() {
    let node = Node::generated(7);
    let store = block_store(&node, &Blocks::of(&node.ledger), "blocks", 1);
    let export = check(&store, &[1, 2, 7], &["--from", "2", "--height", "6"]);
    assert_eq!(export.manifest["content"], "blocks");
    assert_eq!(export.manifest["blocks"]["heights"], json!([[2, 6]]));
    assert_same(&export.rows(|_| true), &export.block_rows());
}

#[test]
fn an_rpc_is_split_at_fixed_heights_and_its_key_is_never_written() {
    let node = Node::generated(12);
    let server = RpcNode::new(&Blocks::of(&node.ledger), "0.38.21", 3..=12).serve();
    let (url, to) = (format!("{}/s3cr3t?key=s3cr3t", server.address()), node.path("out"));
    for flags in [&[][..], &["--from", "4"], &["--height", "9"]] {
        export(url.as_ref(), &to, flags).args(["--part", "0/2"]).fails(&["--from and --height"]);
    }
    assert!(server.requests().is_empty());
    let flags = ["--from", "4", "--height", "9"];
    export(url.as_ref(), &to, &flags).args(["--part", "0/3"]).succeeds();
    let mut asked = server.calls("block_results");
    asked.dedup();
    assert_eq!(asked, [4, 5, 9]);
    assert_eq!(check(url.as_ref(), &[3], &flags).manifest["blocks"]["ledger"], json!([[4, 9]]));

    // The RPC's last block waits for the next, so this manifest has a warning that names the RPC.
    let home = node.database(12..=12);
    let flags = [home.to_str().unwrap(), "--from", "4", "--only", "bank"];
    let Export { folder, manifest } = Export::new(url.as_ref(), 2, &flags);
    assert_eq!(
        [&manifest["content"], &manifest["blocks"]["heights"]],
        [&json!("state"), &json!([[4, 11]])]
    );
    assert!(manifest["warnings"].to_string().contains(server.address()));
    for (file, (bytes, _)) in files(folder.path()) {
        assert!(!String::from_utf8_lossy(&bytes).contains("s3cr3t"), "{}", file.display());
    }
    let message = export(url.as_ref(), &to, &["--from", "1"]).fails(&["lacks blocks 1 to 2"]);
    assert!(!message.contains("s3cr3t"));
}

#[test]
fn a_real_block_store_gives_the_rows_of_an_index() {
    let Some(archive) = shared("cosmos/nucleus-046/blocks.tar.gz") else { return };
    let export = check(unpack(&archive).path(), &[3], &[]);
    assert!(
        !export.rows_of("messages").is_empty() && !export.rows_of("balance_changes").is_empty()
    );
}

#[test]
fn every_part_knows_the_prefix_that_one_block_shows() {
    let node = Node::generated(6);
    let silent_but = |shown: u64| {
        Blocks::edited(&node.ledger, |height, block| {
            let address = bech32(PREFIX, &[1; 20]);
            block.transactions.clear();
            block.events = Event::payment(&address, &address, "1stake");
            block.events.retain(|_| height == shown);
        })
    };
    let export = check(&block_store(&node, &silent_but(1), "first", 1), &[1, 3], &[]);
    assert!(export.rows_of("blocks").iter().all(|row| row.contains("valcons1")));
    let export = Export::new(&block_store(&node, &silent_but(0), "none", 1), 1, &[]);
    assert!(export.manifest["warnings"].to_string().contains("prefix"));
}

#[test]
fn results_that_the_node_has_not_kept_are_a_stated_hole() {
    let node = Node::generated(6);
    let (blocks, home) = (Blocks::of(&node.ledger), node.database(1..=6));
    let keep_results_from = |data: &Path, first: u64| {
        blocks.write_edited(data, 1..=6, |key, _| {
            key.strip_prefix("abciResponsesKey:")
                .is_none_or(|it| it.parse::<u64>().unwrap() >= first)
        })
    };
    keep_results_from(&home.join("data"), 4);
    let some = check(&home, &[2], &["--history", "--only", "bank"]);
    assert_eq!(some.manifest["blocks"]["without_results"], json!([[1, 3]]));
    assert!(!some.rows_of("events").is_empty());
    let report = rowcast(&["export", "--finish", "--to"]).arg(some.folder.path()).succeeds();
    assert!(
        report.contains("Ledger    4 to 6\nHole      heights 1 to 3 have no results"),
        "{report}"
    );

    let none = check(&home, &[2], &["--history", "--only", "bank", "--height", "3"]);
    for table in ["events", "balance_changes"] {
        assert!(none.manifest["unread"][table].as_str().unwrap().contains("results"));
        assert!(!none.folder.path().join(table).exists());
    }
}

#[test]
fn amounts_of_either_sign_stay_exact_when_only_all_parts_together_are_too_large() {
    let node = Node::generated(4);
    let amount = format!("4{}", "0".repeat(37));
    let blocks = Blocks::edited(&node.ledger, |height, block| {
        if height % 2 == 0 {
            let [from, to] = [1, 2].map(|byte| bech32(PREFIX, &[byte; 20]));
            block.events.extend(Event::payment(&from, &to, &format!("{amount}wei")));
        }
    });
    let store = block_store(&node, &blocks, "blocks", 1);
    for (last, ty) in [("3", "decimal(38,0)"), ("4", "double")] {
        let export = check(&store, &[2], &["--height", last]);
        let columns = export.manifest["tables"]["balance_changes"]["columns"].as_array().unwrap();
        assert_eq!(columns.iter().find(|it| it["name"] == "amount").unwrap()["type"], ty);
        let spent = format!("|wei|-{amount}");
        assert!(export.rows_of("balance_changes").iter().any(|row| row.contains(&spent)));
    }
}

#[test]
fn an_export_needs_every_block_that_was_asked_for() {
    let node = Node::generated(8);
    let (blocks, to) = (Blocks::of(&node.ledger), node.path("out"));
    let store = block_store(&node, &blocks, "pruned", 4);
    export(&store, &to, &["--from", "2"]).fails(&["lacks blocks 2 to 3", "--from 4"]);
    export(&store, &to, &["--height", "9"]).fails(&["has blocks 4 to 8"]);
    export(&store, &to, &["--height", "3"]).fails(&["begin after height 3"]);
    export(&store, &to, &["--from", "7", "--height", "5"]).fails(&["check --from"]);
    assert!(!to.exists());

    blocks.write_edited(&node.path("damaged"), 1..=8, |key, _| key != "P:3:0");
    export(&node.path("damaged"), &to, &["--part", "0/2"]).fails(&["block 3"]);
    export(&node.path("damaged"), &to, &["--part", "1/2"]).succeeds();
    export(&store, &to, &["--finish"]).fails(&["lacks 1 of its 2 parts"]);
}

#[test]
fn parts_of_other_heights_or_chains_are_not_published() {
    let node = Node::generated(8);
    let blocks = Blocks::of(&node.ledger);
    let fork = Blocks::edited(&node.ledger, |_, block| block.transactions.truncate(1));
    let [whole, pruned, forked] =
        [(&blocks, "whole", 1), (&blocks, "pruned", 3), (&fork, "forked", 1)]
            .map(|(blocks, name, first)| block_store(&node, blocks, name, first));
    let state = node.database(8..=8);
    let finish = |stores: [&Path; 2], has_state: bool, flags: &[&str]| {
        let to = TempDir::new_in(node.path("")).unwrap().keep();
        for (store, part) in stores.into_iter().zip(["0/2", "1/2"]) {
            let mut command = export(store, &to, flags);
            command.args(has_state.then_some(&state)).args(["--part", part]).succeeds();
        }
        export(&whole, &to, &["--finish"])
    };
    finish([&whole, &pruned], false, &[]).fails(&["heights 1 to 8", "heights 3 to 8", "--from"]);
    finish([&whole, &forked], false, &[]).fails(&["their sources differ"]);
    // The first part has what the node has pruned since.
    finish([&whole, &pruned], false, &["--from", "1"]).succeeds();

    let flags = ["--only", "bank"];
    finish([&whole, &pruned], true, &flags).fails(&["blocks 1 to 8", "blocks 3 to 8", "--from"]);
    finish([&whole, &forked], true, &flags)
        .fails(&["block 5 of part 1 does not follow block 4 of part 0"]);
}

#[test]
fn a_layout_cannot_take_the_name_of_the_ledger() {
    let mut node = Node::generated(1);
    node.ledger.push(|state| _ = state.set("game", &[b"ada"], "1"));
    let home = home(&node, &Blocks::of(&node.ledger), 1..=2, 1..=2);
    let layout = node.path("game.toml");
    write(
        &layout,
        "store = 'game'\nentry = [{ table = 'balance', key = 'who:text', value = 'int' }]",
    );
    export(&home, &node.path("out"), &["--history", "--layout"])
        .arg(layout)
        .fails(&["two tables would be called balance_changes"]);
}
