//! A home whose backend cannot be read gives its newest snapshot, or advice that works for it.

use std::fs;

use rowcast_testkit::proto::Message;
use rowcast_testkit::{write_records, write_snapshot};
use serde_json::Value;

use crate::archives::{Desk, HEIGHT, stores};
use crate::harness::write;

/// A file that shows each backend, and its name. The goleveldb beside it is stale.
const BACKENDS: [(&str, &str); 4] = [
    ("application.db/IDENTITY", "RocksDB"),
    ("memiavl.db/snapshot-7/bank/kvs", "memiavl"),
    ("committer.db/changelog/1", "SeiDB"),
    ("state_commit/memiavl/changelog/1", "SeiDB"),
];

/// Returns its app hash, which is not the database's.
fn snapshot(desk: &Desk, folder: &str, height: u64) -> String {
    write_snapshot(&desk.path(folder), height, stores(7))
}

fn warnings(report: &Value) -> String {
    report["warnings"].to_string()
}

#[test]
fn the_newest_snapshot_is_read_and_the_stale_database_is_not() {
    for (file, backend) in BACKENDS {
        let Some(desk) = Desk::new(&[]) else { return };
        write(&desk.path("home/data").join(file), "");
        let [older, newest] =
            [40, HEIGHT].map(|height| snapshot(&desk, "home/data/snapshots", height));
        let own = file.split('/').next().unwrap();
        for source in ["home", "home/data/application.db", &format!("home/data/{own}")] {
            let report = desk.json(&format!("index {source}"));
            assert!(report["app_hash"] == newest && report["verified"] == false, "{report}");
            assert!(
                warnings(&report).contains(backend)
                    && warnings(&report).contains("snapshot of height 90")
            );
            assert_eq!(report["chain_id"], "packed-1");
        }
        assert_eq!(desk.json("index home/data/snapshots")["app_hash"], newest);
        assert_eq!(desk.json("index home --height 40")["app_hash"], older);
        desk.fails("index home --height 41", &["40, 90", backend]);
    }
}

#[test]
fn so_it_is_in_an_archive_whatever_comes_first() {
    for (file, backend) in &BACKENDS[..2] {
        let Some(desk) = Desk::new(&[]) else { return };
        let file = format!("home/data/{file}");
        write(&desk.path(&file), "");
        let hash = snapshot(&desk, "home/data/snapshots", HEIGHT);
        let (database, snapshots) = ("home/data/application.db/[0CM]*", "home/data/snapshots");
        for order in [
            [database, snapshots, &file],
            [snapshots, database, &file],
            [&file, database, snapshots],
        ] {
            desk.run(&format!("tar -cf a {}", order.join(" ")));
            for script in ["index a", "index - < a"] {
                let report = desk.json(script);
                assert!(
                    report["app_hash"] == hash && warnings(&report).contains(backend),
                    "{order:?}: {report}"
                );
            }
        }
        desk.fails(
            "rm -r home/data/snapshots; tar -cf a home; index a",
            &[backend, "no state-sync snapshot"],
        );
    }
}

#[test]
fn the_link_that_memiavl_keeps_is_passed_over() {
    let Some(desk) = Desk::new(&[]) else { return };
    let hash = snapshot(&desk, "home/data/snapshots", HEIGHT);
    let script = "mkdir home/data/committer.db; ln -s snapshot-7 home/data/committer.db/current; tar -cf - home | index -";
    assert_eq!(desk.json(script)["app_hash"], hash);
}

#[test]
fn a_format_of_pebble_that_is_not_read() {
    let Some(desk) = Desk::new(&[]) else { return };
    desk.run(
        "cd home/data/application.db; rm *
         touch MANIFEST-000001 marker.manifest.000001.MANIFEST-000001 marker.format-version.000001.099",
    );
    desk.fails("index home", &["Pebble", "snapshots export"]);
    let hash = snapshot(&desk, "home/data/snapshots", HEIGHT);
    for script in ["index home", "tar -cf a home/data/application.db home/data/snapshots; index a"]
    {
        assert_eq!(desk.json(script)["app_hash"], hash);
    }
}

#[test]
fn an_unfinished_snapshot_is_known_without_the_nodes_records() {
    let Some(desk) = Desk::new(&[]) else { return };
    for database in ["application.db", "snapshots/metadata.db"] {
        write(&desk.path("home/data").join(database).join("IDENTITY"), "");
    }
    let [whole, _] = [40, 50].map(|height| snapshot(&desk, "home/data/snapshots", height));
    assert_eq!(desk.json("index home")["height"], 50);
    let chunk = desk.path("home/data/snapshots/50/3/0");
    let bytes = fs::read(&chunk).unwrap();
    fs::write(chunk, &bytes[..bytes.len() - 1]).unwrap();
    fs::create_dir_all(desk.path("home/data/snapshots/60/3")).unwrap();
    let report = desk.json("index home");
    assert!(
        report["app_hash"] == whole && warnings(&report).contains("50/3 was passed over"),
        "{report}"
    );
    desk.fails("index home --height 50", &["incomplete"]);
    desk.fails("rm -r home/data/snapshots/40; index home", &["incomplete"]);
}

#[test]
fn sei_may_keep_its_trees_and_snapshots_elsewhere() {
    let Some(desk) = Desk::new(&[]) else { return };
    write(&desk.path("fast/data/committer.db/changelog/1"), "");
    let hash = snapshot(&desk, "large", HEIGHT);
    let [large, fast] = ["large", "fast"].map(|name| desk.path(name));
    write(
        &desk.path("home/config/app.toml"),
        format!(
            "pruning = 'default'\n[state-sync]\nsnapshot-directory = {large:?}\n[state-commit]\nsc-enable = true\nsc-directory = {fast:?}\n"
        ),
    );
    assert_eq!(desk.json("index home")["app_hash"], hash);
    // An archive's settings lead to nothing on this machine.
    desk.fails(
        "mkdir home/data/committer.db; touch home/data/committer.db/LOCK; tar -cf a home; index a",
        &["no state-sync snapshot"],
    );
}

/// A block store that has only the record of its last height.
fn blocks_up_to(desk: &Desk, height: u64) {
    let record = Message::new().number(1, 1).number(2, height).as_ref().to_vec();
    write_records(&desk.path("home/data/blockstore.db"), vec![(b"blockStore".into(), record)]);
}

#[test]
fn trees_that_the_node_has_left_do_not_hide_its_database() {
    for (trees, switch) in
        [("memiavl.db", "[memiavl]\nenable"), ("state_commit/memiavl", "[state-commit]\nsc-enable")]
    {
        let Some(desk) = Desk::new(&[]) else { return };
        snapshot(&desk, "home/data/snapshots", 40);
        let heights = |change: &str| {
            desk.run(&format!("{change}; tar -cf a --no-recursion $(find home | sort); tar -cf b --no-recursion $(find home | sort -r)"));
            let height = |source| desk.json(&format!("index {source}"))["height"].as_u64().unwrap();
            ["home", "home/data/application.db", "a", "- < b"].map(height)
        };
        let set = |value: bool| format!("echo '{switch} = {value}' > home/config/app.toml");
        let trees_at = |height: u64| format!("home/data/{trees}/snapshot-{height:020}");

        let own = trees.split('/').next().unwrap();
        assert_eq!(heights(&format!("mkdir home/data/{own}; {}", set(true))), [HEIGHT; 4]);
        assert_eq!(heights(&format!("mkdir -p {}", trees_at(70))), [40; 4]);
        assert_eq!(heights(&set(false)), [HEIGHT; 4]);
        // A flag may have turned them on all the same.
        assert_eq!(heights(&format!("mkdir {}", trees_at(HEIGHT + 1))), [40; 4]);
        desk.run(&format!("rmdir {}", trees_at(HEIGHT + 1)));
        blocks_up_to(&desk, HEIGHT + 2);
        assert_eq!(desk.json("index home")["height"], 40);

        // Without the setting, only the block store can vouch for the database.
        desk.run("rm home/config/app.toml");
        for (last_block, height) in
            [(HEIGHT + 2, 40), (HEIGHT + 1, HEIGHT), (HEIGHT - 1, 40), (HEIGHT, HEIGHT)]
        {
            blocks_up_to(&desk, last_block);
            assert_eq!(desk.json("index home")["height"], height, "{last_block}");
        }
        snapshot(&desk, "home/data/snapshots", HEIGHT + 10);
        assert_eq!(desk.json("index home")["height"], HEIGHT + 10);
    }
}

#[test]
fn rocksdb_is_known_by_its_options_and_its_block_store_is_named_once() {
    let Some(desk) = Desk::new(&[]) else { return };
    let hash = snapshot(&desk, "home/data/snapshots", 40);
    write(&desk.path("home/data/application.db/000900.sst"), vec![1; 2 << 20]);
    for database in ["application.db", "blockstore.db"] {
        write(
            &desk.path("home/data").join(database).join("OPTIONS-000007"),
            "[Version]\n  rocksdb_version=8.1.1\n",
        );
    }
    let warned = warnings(&desk.json("index home"));
    assert!(
        warned.matches("blockstore.db").count() == 1 && warned.contains("no time or hash"),
        "{warned}"
    );
    // Its table is larger than a file may be.
    let script = "tar -cf a --no-recursion $(find home | sort -r); ulimit -f 2000; index a";
    assert_eq!(desk.json(script)["app_hash"], hash);
}

#[test]
fn without_snapshots_the_advice_suits_the_node() {
    for (file, backend) in BACKENDS {
        let Some(desk) = Desk::new(&[]) else { return };
        write(&desk.path("home/data").join(file), "");
        // A node makes its records whether or not it takes snapshots.
        write(&desk.path("home/data/snapshots/metadata.db/CURRENT"), "");
        let phrases = [backend, "snapshot-interval", "`<node binary> export`"];
        let message = desk.fails("index home", &phrases);
        assert_eq!(message.contains("snapshots export"), backend != "SeiDB");
        write(&desk.path("home/config/genesis.json"), r#"{"chain_id": "dydx-mainnet-1"}"#);
        assert!(
            !desk.fails("index home/data/application.db", &phrases).contains("snapshots export")
        );
        assert!(!desk.path("rowcast.db").exists());
    }
}

#[test]
fn following_is_refused_with_a_remedy_that_works() {
    let Some(desk) = Desk::new(&[]) else { return };
    write(&desk.path("home/data/application.db/IDENTITY"), "");
    snapshot(&desk, "home/data/snapshots", 40);
    desk.fails(
        "index home --follow",
        &["cannot be followed", "RocksDB", "leave out --follow", "--resync"],
    );
    desk.fails("rowcast diff home@40 home@40", &["RocksDB", "no trees"]);
    assert_eq!(desk.json("index home")["height"], 40);
    snapshot(&desk, "home/data/snapshots", 80);
    assert_eq!(desk.json("rowcast index --format json home --resync")["height"], 80);
}
