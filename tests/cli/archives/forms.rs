//! Every way to pack a node gives its state.

use std::fs;
use std::path::Path;

use rowcast_cosmos::{Archive, Needs, Probed};
use rowcast_engine::Shutdown;
use rowcast_testkit::{Random, interop, write_database, write_snapshot};

use super::{Desk, HEIGHT, stores};
use crate::harness::{files, write};

/// What is unpacked of `archive`, under the folder that is then read, with each file's content.
fn unpacked(archive: &Path, needs: Needs) -> Vec<(String, Vec<u8>)> {
    let Probed::Archive(archive) = Archive::probe(archive).unwrap() else { panic!("no archive") };
    let unpacked = archive.unpack(needs, &Shutdown::new(), &mut |_| {}).unwrap();
    content(unpacked.path().parent().unwrap())
}

fn content(folder: &Path) -> Vec<(String, Vec<u8>)> {
    let name = |path: &Path| path.strip_prefix(folder).unwrap().display().to_string();
    files(folder).into_iter().map(|(path, (bytes, _))| (name(&path), bytes)).collect()
}

#[test]
fn any_folders_on_top_and_any_order() {
    let Some(desk) = Desk::new(&[]) else { return };
    let long = "long".repeat(40);
    for (tar, has_genesis) in [
        ("-C home .", true),
        ("-C home data wasm", false),
        ("-C home/data .", false),
        ("-C home/data/application.db .", false),
        ("--transform 's,^home,home/user/.osmosisd,' home", true),
        ("--no-recursion $(find home -type f | sort -r)", true),
        (&format!("--format gnu --transform 's,^,{long}/,' home"), true),
        (&format!("--format pax --pax-option note=all --transform 's,^,{long}/,' home"), true),
    ] {
        let report = desk.reads_home(&format!("tar -cf download {tar}; index download"));
        assert_eq!(report["chain_id"] == "packed-1", has_genesis, "{tar}");
        assert_eq!(report["source"], desk.path("download").to_str().unwrap());
    }
}

#[test]
fn stray_files_and_backups_do_not_hide_the_node() {
    let Some(desk) = Desk::new(&[]) else { return };
    for backup in ["data-backup-2026-1-1", "data-backup-2026-2-2", "data.old"] {
        let data = desk.path("home").join(backup);
        write_database(&data.join("application.db"), 50, stores(3), |_, _| {});
        write_snapshot(&data.join("snapshots"), 40, stores(3));
    }
    desk.run("cd home; touch CURRENT_HEIGHT.txt 20260101.log 0");
    for order in ["sort", "sort -r"] {
        desk.run(&format!("cd home; tar -cf ../a $(find . -type f | {order})"));
        desk.reads_home("index - < a");
        let files = unpacked(&desk.path("a"), Needs::default());
        assert!(
            files.iter().all(|(name, _)| !name.contains("backup") && !name.contains("old")),
            "{order}"
        );
    }
    desk.fails("tar -cf a home/data-backup-*; index a", &["is ambiguous"]);
    // What the live folder has comes before a backup's database.
    let hash = write_snapshot(&desk.path("home/data/snapshots"), 80, stores(5));
    let script = "tar -cf a home/data.old home/data/snapshots; index a";
    assert_eq!(desk.json(script)["app_hash"], hash);
}

#[test]
fn any_compression_and_any_frames() {
    let Some(desk) = Desk::new(&["lz4", "zstd", "gzip"]) else { return };
    // Random bytes grow when they are compressed, and these fill one block of the legacy format.
    let mut random = Random(1);
    let noise = (0..1_100_000).flat_map(|_| random.below(u64::MAX).to_le_bytes());
    write(&desk.path("home/data/application.db/000900.ldb"), noise.collect::<Vec<_>>());
    write(&desk.path("home/data/application.db/000901.ldb"), "repeated ".repeat(100_000));
    desk.run(r"tar -cf a.tar -C home data/application.db; split -n 3 a.tar; printf 'P*M\030\3\0\0\0abc' > skip");
    let mut expected = content(&desk.path("home"));
    expected.retain(|(name, _)| name.starts_with("data/application.db"));
    for pack in [
        "lz4 < a.tar",
        "lz4 -BD -B4 -BX --content-size -c a.tar",
        "lz4 -l < a.tar",
        "for part in xa?; do lz4 -l < $part; done",
        "for part in xa?; do cat skip; lz4 < $part; lz4 < /dev/null; done; cat skip",
        "zstd --long=31 < a.tar",
        "for part in xa?; do cat skip; zstd < $part; done",
        "for part in xa?; do gzip -1 < $part; done; head -c 3001 /dev/zero",
        "for file in home/data/application.db/*; do tar -cf - -C home ${file#home/} | lz4; done",
    ] {
        desk.run(&format!("({pack}) > download"));
        assert!(unpacked(&desk.path("download"), Needs::default()) == expected, "{pack}");
    }
}

#[test]
fn sparse_files_have_their_holes_again() {
    let Some(desk) = Desk::new(&["truncate"]) else { return };
    desk.run(
        "mkdir -p node/data/application.db; cd node/data/application.db
         for size in 100000 200000 300000 400000 500000 600000; do echo $size >> 1.log; truncate -s $size 1.log; done",
    );
    for format in
        ["gnu", "pax --sparse-version 0.0", "pax --sparse-version 0.1", "pax --sparse-version 1.0"]
    {
        desk.run(&format!("tar --sparse --format {format} -cf download -C node data"));
        assert!(
            unpacked(&desk.path("download"), Needs::default()) == content(&desk.path("node")),
            "{format}"
        );
    }
    desk.fails(
        "truncate -s 2G node/data/application.db/2.log; tar --sparse -cf download node; index download",
        &["more than 1 GiB of holes"],
    );
}

#[test]
fn only_what_the_run_needs_is_unpacked() {
    let Some(desk) = Desk::new(&[]) else { return };
    write_snapshot(&desk.path("home/data/snapshots"), HEIGHT, stores(40));
    for file in [
        "blockstore.db/CURRENT",
        "state.db/CURRENT",
        "application.db/._CURRENT",
        "application.db/LOG",
    ] {
        write(&desk.path("home/data").join(file), "x");
    }
    let names = |blocks: bool| {
        let mut needs = Needs::default();
        needs.blocks = blocks;
        Vec::from_iter(unpacked(&desk.path("download"), needs).into_iter().map(|(name, _)| name))
    };
    let state = [
        "config/genesis.json",
        "data/application.db/000001.log",
        "data/application.db/CURRENT",
        "data/application.db/MANIFEST-000000",
    ];
    for order in ["sort", "sort -r"] {
        desk.run(&format!("cd home; tar -cf ../download $(find . -type f | {order})"));
        assert_eq!(names(false), state);
        assert_eq!(
            names(true),
            [&state[..], &["data/blockstore.db/CURRENT", "data/state.db/CURRENT"]].concat()
        );
    }
}

#[test]
fn pipes() {
    let Some(desk) = Desk::new(&["lz4", "gzip", "mkfifo"]) else { return };
    let report = desk.reads_home("tar -cf - home | lz4 | index -");
    assert!(report["source"] == "standard input" && report["chain_id"] == "packed-1");
    desk.reads_home("index <(tar -cf - home)");
    desk.reads_home("tar -czf a home; (head -c 1 a; sleep 0.1; tail -c +2 a) | index -");
    let report = desk.reads_home("mkfifo named; tar -czf - home > named & index named");
    assert_eq!(report["source"], "named");
}

#[test]
fn histories_still_come_through_pipes() {
    let Some(desk) = Desk::new(&["gzip", "mkfifo"]) else { return };
    let history = |id: u32| {
        let attributes = format!(
            r#"{{"workflowId": "w{id}", "originalExecutionRunId": "r", "identity": "{}"}}"#,
            "x".repeat(200_000)
        );
        format!(
            r#"{{"events": [{{"eventId": 1, "eventTime": "2024-01-01T00:00:00Z", "eventType": "WorkflowExecutionStarted",
                "workflowExecutionStartedEventAttributes": {attributes}}}]}}"#
        )
    };
    (1..=2).for_each(|id| write(&desk.path(&format!("{id}.json")), history(id)));
    let count =
        "> /dev/null; rowcast sql --format csv 'select count(*) as runs from temporal_workflows'";
    for script in [
        "cat 1.json 2.json | index -",
        "gzip -c 1.json | index - <(cat 2.json)",
        "mkfifo a b; (cat 1.json > a; cat 2.json > b) & index a b",
        // As any other file that is no history, it fails the run and does not stop it.
        "tar -czf other.tar.gz home/wasm; ! index 1.json other.tar.gz 2.json",
    ] {
        assert_eq!(desk.run(&format!("{script} {count}")).lines().last(), Some("2"), "{script}");
    }
    desk.fails(
        "tar -czf runs.tar.gz ?.json; index runs.tar.gz",
        &["runs.tar.gz holds neither", "Temporal's histories"],
    );
}

#[test]
fn packed_snapshots() {
    let Some(desk) = Desk::new(&["zstd", "gzip"]) else { return };
    let hash = write_snapshot(&desk.path("snapshots"), HEIGHT, stores(40));
    write_snapshot(&desk.path("snapshots"), 10, stores(40));
    for tar in [
        "-C snapshots/90 3",
        "-C snapshots/90/3 .",
        "--transform s,^,a/b/, snapshots/90/3",
        "--transform s,^snapshots,a/b/state, snapshots/90",
        "--transform s,^,a/b/gaia-, snapshots",
        "snapshots",
        "-C snapshots .",
    ] {
        assert_eq!(desk.json(&format!("tar -cf - {tar} | zstd > a; index a"))["app_hash"], hash);
    }
    assert_eq!(desk.json("index a --height 10")["height"], 10);
    desk.fails("index a --height 11", &["no snapshot of height 11", "10, 90"]);

    let Some(dump) = interop("chains/snapshots/dump.tar.gz") else { return };
    fs::copy(dump, desk.path("dump")).unwrap();
    // From a file it is read in place, and needs no scratch folder.
    let hash = desk.json("TMPDIR=/absent index dump")["app_hash"].take();
    for script in ["index - < dump", "gzip -dc dump | zstd > a; index a"] {
        let report = desk.json(script);
        assert!(report["height"] == 50 && report["app_hash"] == hash, "{script}");
    }
}

#[test]
fn a_genesis_export_in_a_pipe_or_an_archive() {
    let Some(desk) = Desk::new(&["zstd", "gzip"]) else { return };
    let coins = |amount: u32| format!(r#"[{{"denom": "stake", "amount": "{amount}"}}]"#);
    let address = "cosmos1qyqszqgpqyqszqgpqyqszqgpqyqszqgpjnp7du";
    write(
        &desk.path("export.json"),
        format!(
            r#"{{"chain_id": "packed-1", "initial_height": "8", {} "app_state": {{"bank": {{
                "balances": [{{"address": "{address}", "coins": {coins}}}], "supply": {coins}}}}}}}"#,
            " ".repeat(100_000),
            coins = coins(25),
        ),
    );
    for (script, source) in [
        ("cat export.json | index -", "standard input"),
        ("(echo INF exporting; cat export.json) | gzip | index -", "standard input"),
        ("zstd < export.json > a.zst; index a.zst", "a.zst"),
        ("tar -czf a.tar.gz home/config export.json; index a.tar.gz", "a.tar.gz"),
        ("mkdir b; gzip < export.json > b/genesis.json.gz; tar -cf a b; index a", "/a"),
        ("touch b/SHA256SUMS; index b", "genesis.json.gz"),
        ("cp export.json home/config/genesis.json; tar -cf a home/config; index a", "/a"),
    ] {
        let report = desk.json(script);
        assert!(
            report["chain_id"] == "packed-1"
                && report["source"].as_str().unwrap().ends_with(source),
            "{report}"
        );
        let rows = desk.run("rowcast sql --format csv 'select address, amount from bank_balances'");
        assert_eq!(rows.lines().last().unwrap(), format!("{address},25"));
    }
    desk.fails("head -c -9 export.json | index -", &["standard input"]);
}
