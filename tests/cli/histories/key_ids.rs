//! A key id is stored as it came, unless it is the key.

use std::fs;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use rowcast_payload::{Codec, Codecs, Compression, Payload, Payloads, key_id};
use rowcast_sql::Cell;
use rowcast_testkit::unpack;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Desk, Frontend, event, full, history, plain, run_of, sealed};
use crate::harness::{Outcome, repository};

/// As in Temporal's Java sample, this id is its key.
const KEY: &str = "0123456789abcdef0123456789ABCDE!";
const NAME: &str = "orders-prod-2026";

fn contains(bytes: &[u8], part: impl AsRef<[u8]>) -> bool {
    bytes.windows(part.as_ref().len()).any(|window| window == part.as_ref())
}

/// Whether `secret` is in `bytes`, under up to `depth` rounds of base64.
fn reveals(bytes: &[u8], secret: &[u8], depth: usize) -> bool {
    let in_base64 = |shift: usize| {
        let text = STANDARD.encode([&vec![0; shift], secret].concat());
        reveals(bytes, &text.as_bytes()[4..text.len() - 4], depth - 1)
    };
    contains(bytes, secret) || depth > 0 && (0..3).any(in_base64)
}

fn holds_key(desk: &Desk) -> bool {
    let all = [desk.db.contents().concat(), desk.dump(&[]).into_bytes()].concat();
    reveals(&all, KEY.as_bytes(), 2)
}

fn stored(desk: &Desk, workflow_id: &str) -> Vec<u8> {
    let sql = format!("select history from temporal_histories where workflow_id = '{workflow_id}'");
    let Cell::Bytes(history) = desk.rows(&sql).remove(0).remove(0) else { panic!("no history") };
    history
}

#[test]
fn a_name_of_a_keys_length_is_stored_as_it_came() {
    let names = [NAME, "orders-production-2026q4", "0f8fad5bd9cb469fa16570867728950f"];
    let input = names.map(|name| sealed("1", "k1").with("encryption-key-id", name));
    let desk = Desk::new();
    desk.run("index").arg(desk.save("a.json", history(&run_of("w", &input)))).succeeds();
    assert!(input.iter().all(|payload| contains(&stored(&desk, "w"), payload.to_bytes())));
}

/// Runs that each have a payload whose id is its key, in another place.
fn hiding_places() -> Vec<Vec<Value>> {
    let java = || sealed(&format!("{:?}", "padding ".repeat(20)), KEY);
    let text = |text: String| plain(&Value::from(text).to_string());
    let roomy = java().with("note", "compressible ".repeat(20));
    let packed = Codecs::new().compress(Compression::Zlib).encode(roomy.clone()).unwrap();
    let packed_value = plain(&json!({ "a": full(&roomy), "b": "b".repeat(900) }).to_string());
    let inputs = [
        java(),
        packed,
        Codecs::new().compress(Compression::Zstd).encode(packed_value).unwrap(),
        Payload::new("binary/plain", Payloads::from(vec![java()]).to_bytes()),
        Payload::new("binary/protobuf", java().to_bytes()),
        plain(&json!({ "inner": full(&java()) }).to_string()),
        text(java().to_json()),
        text(STANDARD.encode(java().to_bytes())),
        text(format!("v1-{}", URL_SAFE_NO_PAD.encode(java().to_json()))),
        sealed(&json!({ "inner": full(&java()) }).to_string(), "k1"),
    ];
    let mut runs: Vec<Vec<Value>> =
        (0..).zip(inputs).map(|(number, input)| run_of(&format!("w{number}"), &[input])).collect();
    let mut unknown = run_of("unknown", &[]);
    unknown[4] = event(5, "WorkflowTeleported", json!({ "luggage": full(&java()) }));
    // Go's sample also names the key in a clear header.
    let mut header = run_of("header", &[java()]);
    header[0]["workflowExecutionStartedEventAttributes"]["header"]["fields"]["encryption"] =
        full(&plain(&json!({ "keyId": KEY }).to_string()));
    runs.extend([unknown, header]);
    runs
}

#[test]
fn an_id_that_is_the_key_is_concealed_wherever_it_lies() {
    for desk in Desk::each() {
        let runs = hiding_places();
        for (number, run) in runs.iter().enumerate() {
            desk.save(&format!("all/{number}.json"), history(run));
            desk.save(&format!("open/{number}.json"), history(&run[..1]));
        }
        desk.run("index open --keyring keys.toml").succeeds();
        for count in ["updated", "unchanged"] {
            let report = desk.run("index all --keyring keys.toml --format json").json();
            assert_eq!(report["runs"][count], runs.len());
            assert!(!holds_key(&desk));
        }

        // A keyring still opens them, also under a layer that had to be made again.
        desk.keyring("java.toml", &["k1", KEY]);
        desk.run("redecode --keyring java.toml").succeeds();
        assert_eq!(desk.text("select count(error) from temporal_payloads"), "0");
        assert!(!holds_key(&desk));
        let history = stored(&desk, "w1");
        let deflated = history.windows(2).position(|start| start == [0x78, 0x9c]).unwrap();
        let mut inner = Vec::new();
        std::io::copy(&mut flate2::read::ZlibDecoder::new(&history[deflated..]), &mut inner)
            .unwrap();
        assert!(contains(&inner, key_id::concealed(KEY.as_bytes())));
    }
}

#[test]
fn a_key_is_told_by_ciphertext_that_is_cut_or_has_its_tag_first() {
    let (desk, mut cut, mut tag_first) = (Desk::new(), sealed("1", KEY), sealed("1", KEY));
    cut.data.truncate(30);
    tag_first.data[12..].rotate_right(16);
    for (name, payload) in [("cut", cut), ("tag-first", tag_first)] {
        desk.save(&format!("all/{name}.json"), history(&run_of(name, &[payload])));
    }
    desk.run("index all").succeeds();
    assert!(!holds_key(&desk));
}

#[test]
fn a_key_that_was_stored_as_a_hash_is_not_put_back() {
    let (mut stub, mut garbled) = (sealed("1", KEY), sealed("1", KEY));
    stub.data.truncate(14);
    garbled.data[0] ^= 1;
    // Nothing can be tried on the first. The second proves nothing, but the run after it does.
    for payloads in [vec![stub], vec![garbled, sealed("1", KEY)]] {
        let desk = Desk::new();
        for (number, payload) in payloads.iter().enumerate() {
            let hashed =
                payload.clone().with("encryption-key-id", key_id::concealed(KEY.as_bytes()));
            for (folder, payload) in [("old", hashed), ("source", payload.clone())] {
                let run = run_of(&format!("w{number}"), &[payload]);
                desk.save(&format!("{folder}/{number}.json"), history(&run));
            }
        }
        desk.run("index old").succeeds();
        assert_eq!(
            desk.run("index source --format json").json()["runs"]["unchanged"],
            payloads.len()
        );
        assert!(!holds_key(&desk));
    }
}

#[test]
fn the_keyring_tells_an_id_that_no_payload_proves() {
    let (desk, mut damaged) = (Desk::new(), sealed("1", KEY));
    damaged.data[0] ^= 1;
    desk.keyring("java.toml", &[KEY]);
    desk.save("a.json", history(&run_of("w", &[damaged])));
    desk.run("index a.json --keyring java.toml").succeeds();
    assert!(!holds_key(&desk));
}

/// What version 0.1.0 made of `index named.json java.json` with both keys, and those files.
pub(super) fn released() -> (Desk, TempDir) {
    let (desk, files) = (Desk::new(), unpack(&repository("tests/fixtures/0.1.0/key-ids.tar.gz")));
    fs::copy(files.path().join("rowcast.db"), desk.db.file().unwrap()).unwrap();
    desk.keyring("both.toml", &[NAME, KEY]);
    assert!(contains(&stored(&desk, "named"), key_id::concealed(NAME.as_bytes())));
    assert!(holds_key(&desk));
    (desk, files)
}

#[test]
fn what_the_first_release_stored_is_repaired() {
    let (fresh, (by_keyring, files)) = (Desk::new(), released());
    let sources = ["named.json", "java.json"].map(|name| files.path().join(name));
    fresh.keyring("both.toml", &[NAME, KEY]);
    fresh.run("index --keyring both.toml").args(&sources).succeeds();
    assert!(contains(&stored(&fresh, "named"), NAME));

    by_keyring.run("redecode --keyring both.toml").succeeds();
    assert_eq!(by_keyring.dump(&[]), fresh.dump(&[]));
    assert!(!holds_key(&by_keyring));

    // The source names the id without a key, and no value is lost.
    let by_source = released().0;
    let report = by_source.run("index --format json").arg(&sources[0]).json();
    assert_eq!([&report["runs"]["updated"], &report["runs"]["unchanged"]], [1, 0]);
    assert_eq!(stored(&by_source, "named"), stored(&fresh, "named"));
    by_source.run("index --keyring both.toml").arg(&sources[1]).succeeds();
    assert_eq!(by_source.dump(&[]), fresh.dump(&[]));
    assert!(!holds_key(&by_source));
}

#[test]
fn an_id_is_put_back_on_either_database() {
    let whole = sealed("1", NAME);
    let hashed = whole.clone().with("encryption-key-id", key_id::concealed(NAME.as_bytes()));
    for desk in Desk::each() {
        for (name, payload) in [("hashed.json", &hashed), ("whole.json", &whole)] {
            let file = desk.save(name, history(&run_of("w", std::slice::from_ref(payload))));
            desk.run("index").arg(file).succeeds();
            assert!(contains(&stored(&desk, "w"), payload.to_bytes()));
        }
        let size = desk.text("select size from temporal_histories");
        assert_eq!(size, stored(&desk, "w").len().to_string());
    }
}

#[test]
fn a_server_names_the_id_for_all_runs_that_use_it() {
    let (desk, whole) = (Desk::new(), sealed("1", NAME));
    let hashed = [whole.clone().with("encryption-key-id", key_id::concealed(NAME.as_bytes()))];
    // A file has the run that the server no longer has. The other is stored as closed.
    desk.run("index").arg(desk.save("a.json", history(&run_of("z", &hashed)))).succeeds();
    desk.run("index").arg(desk.save("b.json", history(&run_of("w", &hashed)))).succeeds();
    desk.db
        .execute("UPDATE temporal_histories SET server_state = 'CLOSED' WHERE workflow_id = 'w'");
    let frontend = Frontend::start(&[("w", run_of("w", std::slice::from_ref(&whole)))]);
    desk.run(&format!("index {}", frontend.url)).succeeds();
    assert!(["w", "z"].iter().all(|id| contains(&stored(&desk, id), whole.to_bytes())));
}
