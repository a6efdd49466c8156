//! Real nodes' files give the same rows from an archive as from a folder.

use rowcast_testkit::{TestDb, shared};
use serde_json::json;

use super::Desk;
use crate::harness::{assert_same, state};

#[test]
fn states_in_both_sinks() {
    for (name, packer) in
        [("gaia-045", "lz4"), ("gaia-047", "zstd"), ("warden-050-wasm", "gzip -1")]
    {
        let (Some(desk), Some(set)) = (Desk::new(&["lz4", "zstd", "gzip"]), shared("cosmos"))
        else {
            return;
        };
        desk.run(&format!(
            "mkdir -p .node/data; tar -xzf '{}/{name}/application.db.tar.gz' -C .node/data; tar -cf - .node | {packer} > a",
            set.display()
        ));
        let plain = TestDb::sqlite();
        let expected = desk.json(&format!("index .node --db '{}'", plain.address));
        for db in TestDb::each() {
            let report = desk.json(&format!("index a --db '{}'", db.address));
            for field in ["height", "app_hash", "verified", "chain_id", "stores"] {
                assert_eq!(report[field], expected[field], "{name}");
            }
            if db.file().is_some() {
                assert_same(&state(&db, None), &state(&plain, None));
            }
        }
    }
}

#[test]
fn blocks_come_when_they_are_asked_for_and_from_then_on() {
    let (Some(desk), Some(set)) = (Desk::new(&["lz4"]), shared("cosmos/gaia-045")) else { return };
    desk.run(&format!(
        "cp '{}'/*.tar.gz .; mkdir data; for a in *.tar.gz; do tar -xzf $a -C data; done; tar -cf - data | lz4 > a",
        set.display()
    ));
    assert_eq!(desk.json("index a --only bank")["blocks"], json!(null));
    let report = desk.json("index a --only bank --transactions --from 1250 --height 1255");
    assert_eq!(report["blocks"]["heights"], json!([[1250, 1255]]));
    assert_eq!(report["blocks"]["source"], desk.path("a").to_str().unwrap());
    let report = desk.json("rowcast index --format json a --only bank");
    assert_eq!(report["blocks"]["heights"], json!([[1250, 1264]]));
    assert_eq!(desk.json("rowcast verify --format json a")["ledger"]["adds_up"], true);

    let report = desk
        .json("index application.db.tar.gz blocks.tar.gz --only bank --transactions --from 1260");
    assert_eq!(report["blocks"]["heights"], json!([[1260, 1264]]));
    desk.fails("index blocks.tar.gz", &["blocks, and no state", "--transactions"]);
    desk.fails("index blocks.tar.gz --transactions --only bank", &["has only blocks"]);
    #[cfg(feature = "lake")]
    {
        let manifest = desk
            .json("rowcast export --format json a --only bank --transactions --from 1260 --to out");
        assert_eq!(manifest["blocks"]["heights"], json!([[1260, 1264]]));
    }
}
