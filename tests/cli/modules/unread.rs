//! A table that was not read fails with the reason, and never passes for empty.

use std::path::{Path, PathBuf};

use rowcast_testkit::chain::Chain;
use rowcast_testkit::ledger::{Form, Ledger, State};
use rowcast_testkit::proto::Message;
use rowcast_testkit::{TestDb, shared};
use serde_json::json;

use crate::follow::{Node, Running};
use crate::harness::{Outcome, index, lines, reader, rowcast, rows, sample, status, write};

#[track_caller]
pub(super) fn assert_unread(db: &TestDb, sql: &str, reason: &str) {
    let message = rowcast(&["sql", "--db", &db.address, sql]).fails(&["not read", reason]);
    assert!(
        !message.contains("[rowcast]") && !message.trim_end().ends_with(['"', '\'']),
        "{message}"
    );
}

#[test]
fn stake_in_a_forks_own_module_fails_and_balances_do_not() {
    let Some(set) = shared("cosmos/berachain-046-snapshots") else { return };
    for db in TestDb::each() {
        index(&db, &set.join("snapshots"), &[]).succeeds();
        let airdrop =
            "select address from holdings where kind = 'user' and liquid + staked + unbonding > 0";
        assert_unread(&db, airdrop, "staking module is not the SDK's");
        assert_unread(&db, "select * from staking_validators", "not the SDK's");
        assert_unread(&db, "select * from epochs_infos", "fields that its definition lacks");
        let supply = rows(&db, "select denom, amount from bank_supply");
        assert_eq!(rows(&db, "select denom, sum(liquid) from holdings group by 1"), supply);
    }
}

#[test]
fn a_layout_for_a_misspelt_store_fails_until_it_is_mended() {
    let folder = tempfile::tempdir().unwrap();
    let [log, layout] = ["changes.jsonl", "layout.toml"].map(|name| folder.path().join(name));
    let header = r#"{"format": "rowcast-changes", "version": 1, "stream": "game"}"#;
    let block = r#"{"height": 1, "changes": [{"store": "guestbook", "key_hex": "02", "value_hex": "0000000000000003"}]}"#;
    write(&log, [header, block].join("\n"));
    let with = |store: &str, value: &str| {
        write(
            &layout,
            format!(
                "store = '{store}'\nentry = [{{ table = 'notes', key = '0x02', value = 'total:{value}' }}]"
            ),
        );
        ["--layout", layout.to_str().unwrap()]
    };
    for source in [sample(), log] {
        for db in TestDb::each() {
            index(&db, &source, &with("guestbok", "text")).succeeds();
            assert_unread(&db, "select * from notes", "`guestbok`");
            index(&db, &source, &with("guestbook", "u64")).succeeds();
            assert_eq!(rows(&db, "select total from notes"), ["3"]);
            assert_eq!(status(&db)["unread_tables"], json!({}));
        }
    }
}

/// A minter that is a fork's at heights 2 and 3, and the SDK's from 4.
fn with_minters() -> Node {
    let mut first = State::of(Chain { holders: 2, accounts: 2 }.stores());
    first.version("mint", 2).set("mint", &[&[1]], mint_params());
    let mut ledger = Ledger::new(first);
    let forks = |at: u64| Message::new().bytes(1, "1").number(9, at);
    ledger.push(|state| _ = state.set("mint", &[&[0]], forks(2)));
    ledger.push(|state| _ = state.set("mint", &[&[0]], forks(3)));
    ledger.push(|state| _ = state.set("mint", &[&[0]], Message::new().bytes(1, "0").bytes(2, "0")));
    Node::new(ledger)
}

fn mint_params() -> Message {
    (2..=5).fold(Message::new().bytes(1, "usample"), |params, field| params.bytes(field, "0"))
}

#[test]
fn blocks_hide_a_table_and_bring_it_back_with_what_users_built_on_it() {
    let node = with_minters();
    for source in [node.database(1..=4), node.stream(Form::Sized(1), 1..=4)] {
        for db in TestDb::each() {
            let up_to =
                |height: &str| index(&db, &source, &["--history", "--height", height]).succeeds();
            up_to("1");
            db.execute(
                "CREATE VIEW earlier AS SELECT inflation FROM mint_minter;
                 CREATE INDEX by_inflation ON mint_minter (_id)",
            );
            assert!(rows(&db, "select * from earlier").is_empty());

            up_to("3");
            db.execute("CREATE VIEW later AS SELECT inflation FROM mint_minter");
            for relation in ["mint_minter", "mint_minter_history", "earlier", "later"] {
                assert_unread(&db, &format!("select * from {relation}"), "could be decoded");
            }
            assert!(
                lines(&mut reader(&db).unwrap(), "select * from mint_minter", Some(3)).is_err()
            );

            up_to("4");
            for relation in ["mint_minter", "earlier", "later"] {
                assert_eq!(rows(&db, &format!("select inflation from {relation}")), ["0"]);
            }
            let at_4 =
                lines(&mut reader(&db).unwrap(), "select inflation from mint_minter", Some(4));
            assert_eq!(at_4.unwrap(), ["0"]);
            assert!(
                lines(&mut reader(&db).unwrap(), "select * from mint_minter", Some(3)).is_err()
            );
            db.execute("DROP INDEX by_inflation");
        }
    }
}

/// A change log whose blocks each set the one key of `bans` to a value, or delete it, and its layout.
fn bans(folder: &Path, values: &[Option<&str>]) -> (PathBuf, [String; 3]) {
    let [log, layout] = ["changes.jsonl", "game.toml"].map(|name| folder.join(name));
    write(
        &layout,
        "store = 'game'
         entry = [{ table = 'bans', key = \"'ban'\", value = 'days:int' }, { table = 'scores', key = \"'top'\", value = 'int' }]",
    );
    let block = |(height, value): (u64, &Option<&str>)| {
        let ban = match value {
            Some(value) => json!({"store": "game", "key": "ban", "value": value}),
            None => json!({"store": "game", "key": "ban", "delete": true}),
        };
        let top = json!({"store": "game", "key": "top", "value": "1"});
        format!("{}\n", json!({"height": height, "changes": [ban, top]}))
    };
    let header =
        "{\"format\": \"rowcast-changes\", \"version\": 1, \"stream\": \"game\"}\n".to_owned();
    write(&log, header + &(1..).zip(values).map(block).collect::<String>());
    (log, ["--history".into(), "--layout".into(), layout.display().to_string()])
}

#[test]
fn history_begins_with_the_first_row_however_the_blocks_are_batched() {
    let (folder, values) =
        (tempfile::tempdir().unwrap(), [Some("x"), Some("y"), Some("z"), Some("7")]);
    for runs in [&[4][..], &[2, 4]] {
        for db in TestDb::each() {
            for blocks in runs {
                let (log, flags) = bans(folder.path(), &values[..*blocks]);
                index(&db, &log, &[]).args(flags).succeeds();
            }
            assert_eq!(status(&db)["history"]["tables"]["bans"], 4);
        }
    }
}

#[test]
fn a_follower_hides_and_restores_a_table_without_a_restart() {
    let (folder, values) = (tempfile::tempdir().unwrap(), [Some("7"), Some("x"), None]);
    for db in TestDb::each() {
        let (log, flags) = bans(folder.path(), &values[..1]);
        let mut follower = Running::start(index(&db, &log, &["--follow"]).args(flags));
        follower.reaches(&db, 1);
        bans(folder.path(), &values[..2]);
        follower.reaches(&db, 2);
        assert_unread(&db, "select * from bans", "not an integer");
        bans(folder.path(), &values);
        follower.reaches(&db, 3);
        assert_eq!(rows(&db, "select count(*) from bans"), ["0"]);
        follower.terminate();
    }
}

#[test]
fn a_hidden_table_is_touched_only_by_sql_after_a_schema_change() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("after.sql");
    write(&file, "CREATE INDEX IF NOT EXISTS by_days ON bans (days)");
    for db in TestDb::each() {
        // Each change of a table's definition or name changes this.
        let version = match db.schema() {
            None => "select schema_version from pragma_schema_version".to_owned(),
            Some(schema) => {
                format!("select xmin::text from pg_class where oid = '{schema}.bans'::regclass")
            }
        };
        let [first, second] = [1, 2].map(|blocks| {
            let (log, flags) = bans(folder.path(), &[Some("x"); 2][..blocks]);
            index(&db, &log, &["--after-schema-change"]).arg(&file).args(flags).succeeds();
            assert_unread(&db, "select * from bans", "not an integer");
            rows(&db, &version)
        });
        assert_eq!(first, second);
        db.execute("DROP INDEX by_days");
    }
}
