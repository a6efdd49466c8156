//! Payloads that unpack to far more than their size.

use rowcast_payload::{Codec, Codecs, Compression, Payload};
use serde_json::Value;

use super::{Desk, history, plain, run_of};
use crate::harness::Outcome;

fn packed(letters: usize) -> Payload {
    let value = plain(&format!("\"{}\"", "a".repeat(letters)));
    Codecs::new().compress(Compression::Zstd).encode(value).unwrap()
}

fn start(workflow_id: &str, input: &[Payload]) -> Vec<Value> {
    run_of(workflow_id, input)[..1].to_vec()
}

#[test]
fn every_value_is_stored_whatever_it_unpacks_to() {
    let desk = Desk::new();
    for (name, letters) in [("a", 100), ("b", 1 << 20), ("c", 5 << 20), ("d", 17 << 20)] {
        desk.save(&format!("all/{name}.json"), history(&start(name, &[packed(letters)])));
    }
    let lengths = "select length(value) - 2, error, length(input) > length(value)
        from temporal_payloads join temporal_workflows using (workflow_id) order by workflow_id";
    for (command, count) in [("index all", "added"), ("redecode", "updated")] {
        let report = desk.run(&format!("{command} --format json")).json();
        assert_eq!([&report["runs"][count], &report["unreadable_payloads"]], [4, 0]);
        assert_eq!(
            desk.text(lengths),
            "100|NULL|true; 1048576|NULL|true; 5242880|NULL|true; 17825792|NULL|false"
        );
    }
    let input = desk.text("select input from temporal_workflows where workflow_id = 'd'");
    assert!(input.starts_with(r#"[{"_unavailable":"too large to repeat"#), "{input}");
}

#[test]
fn many_such_histories_take_turns_and_all_are_stored() {
    let (desk, input) = (Desk::new(), [packed(2 << 20)]);
    let runs = (0..12).map(|number| history(&start(&format!("w{number}"), &input)));
    desk.save("a.json", runs.collect::<String>());
    desk.run("index a.json").succeeds();
    assert_eq!(desk.text("select count(value) from temporal_payloads"), "12");
}
